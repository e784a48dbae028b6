// The types of fields, settings and state, and their spelling as text.

import { Decimal, readDecimal } from "./decimal.js";
import { Failure } from "./failure.js";

/**
 * @typedef {object} Scalar
 * @property {string} column The type of its column.
 * @property {object} schema
 * @property {(text: string) => any} read
 * @property {(value: any) => string | undefined} write Gives nothing for a value of another type.
 * @property {any} zero
 */

export class Type {
  /** @type {Scalar | undefined} */ scalar;
  /** @type {Type | undefined} */ element;
  /** @type {Record<string, Type> | undefined} */ members;
  isMap = false;
  isNullable = false;
  /** @type {{ value: any } | undefined} */ fallback;
  /** @type {string | undefined} */ description;
  /** @type {string | undefined} */ name;

  /** @param {Partial<Type>} changes */
  with(changes) {
    return Object.assign(new Type(), this, changes);
  }

  nullable() {
    return this.with({ isNullable: true });
  }

  default(/** @type {any} */ value) {
    return this.with({
      fallback: { value: this.scalar === SCALARS.decimal && value !== null ? Decimal.from(value) : value },
    });
  }

  about(/** @type {string} */ description) {
    return this.with({ description });
  }

  column(/** @type {string} */ name) {
    return this.with({ name });
  }
}

function readInt(/** @type {string} */ text) {
  const value = Number(text);
  if (!Number.isSafeInteger(value))
    throw new Failure("data.parse", `${text} is too large for t.int; t.bigint holds it`);
  return value;
}

const ifText = (/** @type {any} */ value) => (typeof value === "string" ? value : undefined);
const ifInt = (/** @type {any} */ value) =>
  typeof value === "bigint" || Number.isSafeInteger(value) ? `${value}` : undefined;
const ifDate = (/** @type {any} */ value) => (value instanceof Date ? value.toISOString() : ifText(value));

/** @returns {Scalar} */
function textual(/** @type {string} */ column, write = ifText, zero = "") {
  return {
    column,
    schema: { type: "string", format: column === "text" ? undefined : column },
    read: String,
    write,
    zero,
  };
}

/** @type {Record<string, Scalar>} */
export const SCALARS = {
  text: textual("text"),
  int: { column: "int", schema: { type: "integer" }, read: readInt, write: ifInt, zero: 0 },
  bigint: {
    column: "int",
    schema: { type: ["string", "integer"], format: "int" },
    read: BigInt,
    write: ifInt,
    zero: 0n,
  },
  float: {
    column: "float",
    schema: { type: "number" },
    read: (text) => Number(text.replace("inf", "Infinity")),
    write: (value) => (typeof value !== "number" ? undefined : Object.is(value, -0) ? "-0" : `${value}`),
    zero: 0,
  },
  bool: {
    column: "bool",
    schema: { type: "boolean" },
    read: (text) => text === "true",
    write: (value) => (typeof value === "boolean" ? `${value}` : undefined),
    zero: false,
  },
  decimal: {
    column: "decimal",
    schema: { type: ["string", "number"], format: "decimal" },
    read: readDecimal,
    write: (value) => (value instanceof Decimal ? value.toString() : ifInt(value)),
    zero: new Decimal(0n, 0),
  },
  date: textual("date", ifDate, "1970-01-01"),
  timestamp: textual("timestamp", ifDate, "1970-01-01T00:00:00Z"),
  bytes: {
    column: "bytes",
    schema: { type: "string" },
    read: (text) => Uint8Array.from(text.match(/../g) ?? [], (pair) => parseInt(pair, 16)),
    write: (value) =>
      value instanceof Uint8Array
        ? Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join("")
        : undefined,
    zero: new Uint8Array(),
  },
  json: textual("json", ifText, "null"),
};

/** @type {any} */
export const t = {
  ...Object.fromEntries(Object.entries(SCALARS).map(([name, scalar]) => [name, new Type().with({ scalar })])),
  list: (/** @type {Type} */ element) => new Type().with({ element }),
  map: (/** @type {Type} */ element) => new Type().with({ element, isMap: true }),
  object: (/** @type {Record<string, Type>} */ members) => new Type().with({ members }),
};

/** The type that a value is taken for where none is declared. */
export function typeOf(/** @type {any} */ value) {
  if (value instanceof Date) return t.timestamp;
  const name = ["text", "bigint", "float", "bool", "decimal", "bytes"].find(
    (name) => SCALARS[name].write(value) !== undefined,
  );
  if (!name) throw new TypeError(`no column can hold ${value}`);
  return t[name];
}
