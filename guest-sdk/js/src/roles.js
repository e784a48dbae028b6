// What every role has, and the way from roles to the component's exports.

import { seedRandom } from "#host";

import { dashed, dump, load, parse, schema } from "./documents.js";
import { Failure, call, toWire } from "./failure.js";
import { Input } from "./files.js";
import { t } from "./types.js";

/** @type {Map<string, { role: Role, calls: Record<string, Function> }>} */
export const defined = new Map();

export class Role {
  /**
   * @param {any} options
   * @param {"never" | "if-any" | "always"} saves When its state is saved.
   */
  constructor(options, saves) {
    this.options = options;
    this.isStateless = saves === "never" || (saves === "if-any" && !options.state);
    this.settingsType = t.object(options.settings ?? {});
    this.stateType = t.object(options.state ?? {});
    this.context = { settings: {}, state: {}, input: new Input() };
  }

  /** `state` is as `parse` gives it. */
  open(/** @type {string} */ settings, /** @type {any} */ state) {
    seedRandom();
    const read = (/** @type {string} */ kind, /** @type {string} */ why, /** @type {() => any} */ work) => {
      try {
        return work();
      } catch (error) {
        throw new Failure(kind, why + toWire(error).message);
      }
    };
    this.context.settings = read("job.settings", "", () => load(this.settingsType, parse(settings), dashed));
    const why = "this version of the plugin cannot read the saved state: ";
    this.context.state = read("job.state", why, () => load(this.stateType, state ?? undefined));
  }

  /** As JSON. */
  state() {
    return this.options.state ? dump(this.stateType, this.context.state) : "null";
  }

  /**
   * Makes it the plugin's for an interface, whose other functions are `calls`. Returns `main` as it is.
   * @param {string} name
   * @param {Function} main
   * @param {Record<string, Function>} calls
   */
  define(name, main, calls) {
    if (defined.has(name)) throw new TypeError(`the plugin has two functions as its ${name}`);
    for (const each of [main, this.options.start, this.options.finish]) {
      if (/Async|Generator/.test(each?.constructor.name)) {
        throw new TypeError(
          "a plugin's function cannot be async or a generator, as nothing would await it or iterate over it",
        );
      }
    }
    const open = (/** @type {string} */ settings, /** @type {string?} */ state) =>
      this.open(settings, parse(state ?? "null"));
    defined.set(name, { role: this, calls: { open, checkpoint: () => this.state(), ...calls } });
    return main;
  }
}

/** The object that componentize-qjs looks for. */
export function exported(/** @type {string} */ name, /** @type {string} */ plugin, /** @type {string} */ version) {
  const { role, calls } = /** @type {any} */ (defined.get(name));
  const guarded = Object.entries(calls).map(([key, work]) => {
    const guard = (/** @type {unknown[]} */ ...values) => {
      call.item = call.changedAt = -1;
      try {
        return work(...values);
      } catch (error) {
        throw toWire(error);
      }
    };
    return [key, guard];
  });
  const { needs = [], stateVersion = 1 } = role.options;
  const settingsSchema = JSON.stringify(schema(role.settingsType));
  const describe = () => ({ name: plugin, version, settingsSchema, needs, stateVersion, stateless: role.isStateless });
  return { ...Object.fromEntries(guarded), describe };
}
