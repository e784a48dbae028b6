// Items on their way from and to the host, which sends each column as one text.

import { fields } from "#host";

import { Failure, ask } from "./failure.js";
import { NOT_WHOLE, isWhole } from "./text.js";
import { SCALARS, t, typeOf } from "./types.js";

/** @typedef {import("./types.js").Type} Type */
/** @typedef {import("./types.js").Scalar} Scalar */
/** @typedef {{ tag: "joined", val: string } | { tag: "listed", val: (string | null)[] }} Cells */
/** @typedef {{ len: number, columns: { name: string, type: string, cells: Cells }[] }} Sheet */

const quoted = JSON.stringify;

/** A plugin may give the values of these column types as a `Uint8Array` or a `Date`. */
const MUTABLE_TYPES = ["bytes", "date", "timestamp"];

/** Items are encoded when their chunk ends, and by then the plugin may have reused a buffer or advanced a date. */
function copyMutableValue(/** @type {unknown} */ value) {
  if (typeof value !== "object") return value;
  return value instanceof Uint8Array ? new Uint8Array(value) : value instanceof Date ? new Date(value) : value;
}

/** The fields of an item. */
export class Shape {
  constructor(/** @type {Record<string, Type>} */ members) {
    this.fields = Object.entries(members).map(([key, type]) => {
      if (!type?.scalar) throw new TypeError(`the item's field ${key} needs a type of one value, such as t.text`);
      return { key, name: type.name ?? key, type, scalar: type.scalar };
    });
    this.wanted = this.fields.map(({ name, type, scalar }) => {
      return { name, type: scalar.column, nullable: type.isNullable, optional: Boolean(type.fallback) };
    });
    // An interpreter runs code that spells out the fields twice as fast as a loop over them.
    const names = this.fields.map((_, index) => `c${index}`);
    const pushes = this.fields.map(({ key, scalar }, index) => {
      const value = `item[${quoted(key)}]`;
      return `c${index}[row] = ${MUTABLE_TYPES.includes(scalar.column) ? `copy(${value})` : value};`;
    });
    const createPusher = new Function("copy", ...names, `return (item, row) => { ${pushes.join(" ")} }`);
    /** @type {(...columns: any[][]) => (item: object, row: number) => void} */
    this.pusher = createPusher.bind(null, copyMutableValue);
    /** @type {Map<string, Function>} */
    this.getters = new Map();
  }

  /** For a function that takes whatever columns there are. */
  static of(/** @type {Sheet} */ sheet) {
    const typed = sheet.columns.map(({ name, type }) => [name, t[type === "int" ? "bigint" : type].nullable()]);
    return new Shape(Object.fromEntries(typed));
  }

  /**
   * Returns what makes the item of a row.
   * @returns {(row: number) => any}
   */
  reader(/** @type {Sheet} */ sheet) {
    const parts = this.fields.map(({ key, name, type, scalar: { read } }, index) => {
      const cells = sheet.columns.find((column) => column.name === name)?.cells;
      const [cell, start] = [`c${index}[row]`, `${key === "__proto__" ? `[${quoted(key)}]` : quoted(key)}: `];
      if (!cells) return { code: `${start}c${index}`, values: [type.fallback?.value, read] };
      const code =
        read === String ? cell : `${cells.tag === "listed" ? `${cell} === null ? null : ` : ""}r${index}(${cell})`;
      return { code: start + code, values: [cells.tag === "joined" ? cells.val.split("\0") : cells.val, read] };
    });
    const code = `return (row) => ({ ${parts.map((part) => part.code).join(", ")} })`;
    const getter =
      this.getters.get(code) ?? new Function(...parts.flatMap((_, index) => [`c${index}`, `r${index}`]), code);
    this.getters.set(code, getter);
    return getter(...parts.flatMap((part) => part.values));
  }

  /** Gathers items: `put` takes each with its row, and `sheet` the number of rows. */
  writer() {
    const columns = this.fields.map(() => /** @type {any[]} */ ([]));
    const sheet = (/** @type {number} */ len) => {
      const written = this.fields.map(({ name, type, scalar }, index) => {
        columns[index].length = len;
        return { name, type: scalar.column, cells: cellsOf(columns[index], name, type, scalar) };
      });
      return { len, columns: written };
    };
    return { put: this.pusher(...columns), sheet, columns };
  }
}

/** @returns {Cells} */
function cellsOf(
  /** @type {any[]} */ values,
  /** @type {string} */ name,
  /** @type {Type} */ type,
  /** @type {Scalar} */ scalar,
) {
  const texts = values.map(scalar.write);
  const joined = texts.join("\0");
  // Any other value is spelled in ASCII, with no U+0000.
  const isString = scalar.read === String;
  if (isString && !isWhole(joined)) throw new Failure("plugin.invalid", NOT_WHOLE, name);
  if (!texts.includes(undefined) && texts.length > 0 && !(isString && texts.join("").includes("\0"))) {
    return { tag: "joined", val: joined };
  }
  const cell = (/** @type {string | undefined} */ text, /** @type {number} */ row) => {
    if (text !== undefined || (type.isNullable && (values[row] ?? null) === null)) return text ?? null;
    throw new Failure("plugin.invalid", `${String(values[row])} is no ${scalar.column}`, name);
  };
  return { tag: "listed", val: texts.map(cell) };
}

/** Of objects whose values tell their types. */
export function chunkOf(/** @type {Record<string, any>[]} */ items) {
  const typed = [...new Set(items.flatMap(Object.keys))].map((key) => {
    const types = items.filter((item) => (item[key] ?? null) !== null).map((item) => typeOf(item[key]));
    return [key, (types.find((type) => type.scalar !== SCALARS.bigint) ?? types[0] ?? t.text).nullable()];
  });
  const { put, sheet } = new Shape(Object.fromEntries(typed)).writer();
  items.forEach(put);
  return ask(() => fields.fromSheet(sheet(typed.length > 0 ? items.length : 0)));
}
