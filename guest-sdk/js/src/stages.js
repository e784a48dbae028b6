// The loops that turn a call for each item into a call for each chunk.

import { fields, lines } from "#host";

import { parse } from "./documents.js";
import { Failure, ask, call, toWire } from "./failure.js";
import { Output } from "./files.js";
import { Role } from "./roles.js";
import { Shape } from "./sheets.js";
import { t } from "./types.js";

/** @typedef {import("./sheets.js").Sheet} Sheet */
/** @typedef {{ item: number, error: import("./failure.js").Wire }} Failed */

/** Throws the error instead if the host must undo what the item did, to the state or to the database. */
function failed(/** @type {number} */ item, /** @type {unknown} */ thrown) {
  const error = toWire(thrown);
  if (error.kind === "plugin.trap" || call.changedAt === item) throw thrown;
  return { item, error };
}

const inOrder = (/** @type {Failed[]} */ failures) => failures.sort((a, b) => a.item - b.item);

function passedOver(/** @type {Failed[]} */ failures) {
  return failures.length > 0 ? new Set(failures.map(({ item }) => item)) : null;
}

/** The items that a processor has returned. Returning nothing is more likely a slip than a filter. */
function listed(/** @type {any} */ result, /** @type {boolean} */ filters) {
  if (filters && typeof result === "boolean") return result ? [{}] : [];
  if (filters) throw new TypeError(`with no \`gives\`, a processor returns true or false, and not ${result}`);
  if (typeof result === "object") return Array.isArray(result) ? result : result === null ? [] : [result];
  throw new TypeError(`a processor returns an item, an array of them or null, and not ${result}`);
}

export function processor(/** @type {any} */ options, /** @type {Function} */ main) {
  const role = new Role(options, "if-any");
  const [takes, gives] = [options.takes && new Shape(options.takes), new Shape(options.gives ?? {})];
  const [{ context }, filters] = [role, !options.gives];
  return role.define("sheet-processor", main, {
    takes: () => takes?.wanted ?? null,
    process(/** @type {Sheet} */ items, /** @type {Failed[]} */ failures) {
      const [get, skipped] = [(takes ?? Shape.of(items)).reader(items), passedOver(failures)];
      const { put, sheet } = gives.writer();
      const [origins, len, current] = [/** @type {number[]} */ ([]), items.len, call];
      let count = 0;
      for (let row = 0; row < len; row++) {
        if (skipped?.has(row)) continue;
        current.item = row;
        try {
          const result = main(get(row), context);
          if (result?.constructor === Object && !filters) {
            put(result, count);
            origins[count++] = row;
            continue;
          }
          for (const item of listed(result, filters)) {
            put(item, count);
            origins[count++] = row;
          }
        } catch (error) {
          failures.push(failed(row, error));
        }
      }
      return { items: sheet(count), origins, failures: inOrder(failures), keep: Boolean(options.keep) || filters };
    },
    finish() {
      const { put, sheet } = (options.finishGives ? new Shape(options.finishGives) : gives).writer();
      const items = listed(options.finish?.(context) ?? null, false);
      items.forEach(put);
      return sheet(items.length);
    },
  });
}

export function writer(/** @type {any} */ options, /** @type {Function} */ main) {
  // That a state was saved shows that `start` has run.
  const [role, takes] = [new Role(options, "always"), options.takes && new Shape(options.takes)];
  const output = new Output();
  const context = Object.assign(role.context, { output });
  return role.define("writer", main, {
    open(/** @type {string} */ settings, /** @type {string?} */ state) {
      role.open(settings, parse(state ?? "null"));
      if (state === null) options.start?.(context);
      output.handOver();
    },
    write(/** @type {unknown} */ chunk) {
      const [items, failures] = ask(() => fields.toSheet(chunk, takes?.wanted ?? null));
      const [get, skipped] = [(takes ?? Shape.of(items)).reader(items), passedOver(failures)];
      for (let row = 0; row < items.len; row++) {
        if (skipped?.has(row)) continue;
        const before = output.pending.length;
        call.item = row;
        try {
          if (main(get(row), context) instanceof Promise) throw new TypeError("nothing would await a writer's promise");
        } catch (error) {
          output.pending.length = before;
          failures.push(failed(row, error));
        }
      }
      output.handOver();
      return inOrder(failures);
    },
    finish() {
      options.finish?.(context);
      output.handOver();
    },
  });
}

export function reader(/** @type {any} */ options, /** @type {Function} */ main) {
  if (!options.gives) throw new TypeError("a reader needs `gives`, so that its columns are known");
  const [role, gives] = [new Role(options, "always"), new Shape(options.gives)];
  const { context } = role;
  const { input } = context;
  const progress = () => `${input.lineNumber} ${role.state()}`;
  let records = 0;
  // Whether the function has ended the current file. It is then not asked again, wherever the chunk ends.
  let ended = false;
  return role.define("reader", main, {
    open(/** @type {string} */ settings, /** @type {string?} */ state) {
      const saved = parse(state ?? "null");
      role.open(settings, saved?.get("state"));
      if (!saved) return;
      const { file, offset, lines: before } = Object.fromEntries(saved.get("input"));
      [records, ended, input.lineNumber] = [saved.get("records"), saved.has("ended"), before];
      lines.seek({ file, offset: BigInt(offset), lines: BigInt(before) });
    },
    checkpoint() {
      const { file, offset, lines: before } = lines.tell();
      const place = `{"file":${file},"offset":${offset},"lines":${before}}`;
      return `{"records":${records},"input":${place},"state":${role.state()}${ended ? ',"ended":true' : ""}}`;
    },
    read(/** @type {number} */ maxRecords, /** @type {number} */ maxBytes) {
      const { put, sheet, columns } = gives.writer();
      const [places, unreadable] = /** @type {any[][]} */ ([[], []]);
      let [count, size, hasFailed] = [0, 0, false];
      while (places.length < maxRecords && size < maxBytes) {
        // A function that is stuck fails again at once. So it is enough to watch the call after a failure, and the
        // chunk's last call, which has none after it.
        const before = hasFailed || places.length + 1 === maxRecords ? progress() : null;
        try {
          const item = ended ? null : main(context);
          hasFailed = false;
          if (item === null) {
            ended = places.length > 0 || !input.nextFile();
            if (ended) break;
            continue;
          }
          if (typeof item !== "object") throw new TypeError(`a reader returns an item or null, and not ${item}`);
          put(item, count);
          for (const column of columns) size += column[count]?.length ?? 8;
          count++;
        } catch (thrown) {
          const [error, [name, text]] = [toWire(thrown), lines.last() ?? ["", null]];
          if (!error.kind.startsWith("data") || before === progress()) {
            // A record that has failed twice was counted the first time.
            const number = records + (hasFailed && unreadable.at(-1).error.message === error.message ? 0 : 1);
            const place = name ? `${name} line ${input.lineNumber}` : `record ${number}`;
            throw new Failure(error.kind, `${place}: ${error.message}`, error.field);
          }
          unreadable.push({ index: places.length, error, content: JSON.stringify(text) });
          [hasFailed, size] = [true, size + (text?.length ?? 0)];
        }
        records++;
        places.push({ place: input.lineNumber || records });
      }
      const source = lines.last()?.[0] ?? "";
      const where = new Shape({ place: t.int.column(source ? "line" : "record") }).writer();
      places.forEach(where.put);
      const [items, placed] = [sheet(count), where.sheet(places.length)].map((each) =>
        ask(() => fields.fromSheet(each)),
      );
      return { items, unreadable, source, places: placed.columns[0] };
    },
  });
}
