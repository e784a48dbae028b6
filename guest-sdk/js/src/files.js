// The files that a plugin's `input` and `output` keys grant.

import { files, lines } from "#host";

import { Failure, MAX_U32, ask } from "./failure.js";
import { NOT_WHOLE, decode, isWhole } from "./text.js";

/**
 * Hands a resource to `work`, and then back to the host.
 * @template T
 * @param {any} resource
 * @param {(resource: any) => T} work
 */
function using(resource, work) {
  try {
    return work(resource);
  } finally {
    resource[/** @type {any} */ (Symbol).dispose]();
  }
}

export class Input {
  lineNumber = 0;
  /** @type {string[] | undefined} */
  #given;

  /** @param {string} [text] */
  constructor(text) {
    this.#given = text?.split(/\r\n|\n|\r/);
    if (this.#given?.at(-1) === "") this.#given.pop();
  }

  /** @returns {string | null} */
  line() {
    try {
      const line = this.#given ? (this.#given[this.lineNumber] ?? null) : ask(() => lines.next());
      if (line !== null) this.lineNumber++;
      return line;
    } catch (error) {
      if (error instanceof Failure && error.kind === "data.encoding") this.lineNumber++;
      throw error;
    }
  }

  *[Symbol.iterator]() {
    for (let line = this.line(); line !== null; line = this.line()) yield line;
  }

  nextFile() {
    const more = !this.#given && lines.nextFile();
    if (more) this.lineNumber = 0;
    return more;
  }

  files() {
    return Array.from({ length: files.inputCount() }, (_, index) => ({
      ...using(files.openInput(index), (file) => ({ index, name: file.name(), size: Number(file.size()) })),
      read: (/** @type {number} */ offset, /** @type {number} */ length) =>
        using(files.openInput(index), (file) => file.read(BigInt(offset), Math.min(length, MAX_U32))),
    }));
  }
}

export class Output {
  /** @type {(string | Uint8Array)[]} */
  pending = [];
  isBuffered = true;

  write(/** @type {string | Uint8Array} */ data) {
    if (typeof data !== "string" && !(data instanceof Uint8Array))
      throw new TypeError(`${data} is neither text nor bytes`);
    this.pending.push(typeof data === "string" ? data : data.slice());
    if (!this.isBuffered) this.handOver();
  }

  toString() {
    return this.pending.map((part) => (typeof part === "string" ? part : decode(part))).join("");
  }

  handOver() {
    if (this.pending.length === 0) return;
    const [output, parts] = [files.openOutput(), this.pending.splice(0)];
    if (!output) throw new Failure("job.settings", "the plugin was given no `output`");
    using(output, (file) => {
      const joined = parts.every((part) => typeof part === "string") ? [parts.join("")] : parts;
      for (const part of joined) {
        if (typeof part !== "string") file.append(part);
        else if (isWhole(part)) file.appendText(part);
        else throw new Failure("plugin.invalid", NOT_WHOLE);
      }
    });
  }
}
