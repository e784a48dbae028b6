// Settings and state, as JSON.

import { SCALARS } from "./types.js";

/** @typedef {import("./types.js").Type} Type */

export const dashed = (/** @type {string} */ name) => name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);

/** @returns {object} */
export function schema(/** @type {Type} */ { scalar, element, isMap, members = {}, description }) {
  if (scalar) return { ...scalar.schema, description };
  if (element && isMap) return { type: "object", additionalProperties: schema(element), description };
  if (element) return { type: "array", items: schema(element), description };
  const entries = Object.entries(members);
  const properties = Object.fromEntries(entries.map(([name, type]) => [dashed(name), schema(type)]));
  const required = entries.filter(([, type]) => !type.fallback && !type.isNullable).map(([name]) => dashed(name));
  return { type: "object", properties, required, additionalProperties: false, description };
}

/**
 * Reads JSON with each object as a Map. An object would put the keys that are whole numbers first, and so a map in the
 * state would have another order after a restart.
 * @returns {any}
 */
export function parse(/** @type {string} */ json) {
  const padded = json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?/g, (text, isKey) =>
    isKey ? `" ${text.slice(1)}` : text,
  );
  return JSON.parse(padded, (_, value) =>
    value?.constructor === Object ? new Map(Object.entries(value).map(([key, inner]) => [key.slice(1), inner])) : value,
  );
}

/**
 * Takes what `parse` gives. What is left out gets its default, or else null or its type's zero.
 * @param {Type} type
 * @param {any} value
 * @param {(name: string) => string} keyOf
 * @returns {any}
 */
export function load(type, value, keyOf = String) {
  const { scalar, element, members = {}, fallback } = type;
  if (value === undefined && fallback) return load(type, parse(dump(type, fallback.value)));
  if ((value === undefined || value === null) && type.isNullable) return null;
  if (scalar && value === undefined) return scalar.zero;
  const text = typeof value === "string" ? value : scalar?.write(value);
  if (scalar && text !== undefined) return scalar.read(text);
  const isList = Boolean(element && !type.isMap);
  value = value === undefined ? (isList ? [] : new Map()) : value;
  if (scalar || !(value instanceof (isList ? Array : Map)))
    throw new RangeError(`${stringify(value)} is of another type`);
  if (element && isList) return Array.from(value, (inner) => load(element, inner, keyOf));
  const entries = /** @type {Map<string, unknown>} */ (value);
  if (element) return new Map(Array.from(entries, ([key, inner]) => [key, load(element, inner, keyOf)]));
  const known = Object.keys(members).map(keyOf);
  const unknown = [...entries.keys()].find((key) => !known.includes(key));
  if (unknown !== undefined) throw new RangeError(`it has no place for \`${unknown}\``);
  const loaded = Object.entries(members).map(([name, inner]) => [name, load(inner, entries.get(keyOf(name)), keyOf)]);
  // Sealed, so that setting a member that would not be saved is an error.
  return Object.seal(Object.fromEntries(loaded));
}

const NOT_A_MAP = "a map in the state is a Map with text for its keys";

const member = (/** @type {string} */ key, /** @type {string} */ json) => `${JSON.stringify(key)}:${json}`;

/**
 * As JSON, with the keys of a map in their order.
 * @returns {string}
 */
export function dump(
  /** @type {Type} */ { scalar, element, isMap, members = {}, isNullable },
  /** @type {any} */ value,
) {
  if (value === null && isNullable) return "null";
  if (scalar) {
    const text = scalar.write(value);
    if (text === undefined) throw new TypeError(`the state holds ${value} in place of its ${scalar.column}`);
    const isBare = typeof value === "boolean" || (Number.isFinite(value) && scalar !== SCALARS.decimal);
    return isBare ? text : JSON.stringify(text);
  }
  if (element && isMap) {
    // A key of another type, or a property, would not come back as it was.
    if (!(value instanceof Map) || Object.keys(value).length > 0) throw new TypeError(NOT_A_MAP);
    const entries = [];
    for (const [key, inner] of value) {
      if (typeof key !== "string") throw new TypeError(NOT_A_MAP);
      entries.push(member(key, dump(element, inner)));
    }
    return `{${entries}}`;
  }
  if (element && !Array.isArray(value)) throw new TypeError("a list in the state is an array");
  if (element) return `[${Array.from(value, (inner) => dump(element, inner))}]`;
  const unknown = Object.keys(value).find((key) => !Object.hasOwn(members, key));
  if (unknown !== undefined) throw new TypeError(`the state has no place for \`${unknown}\``);
  return `{${Object.entries(members).map(([name, inner]) => member(name, dump(inner, value[name])))}}`;
}

/** A value of no declared type, as JSON. */
export function stringify(/** @type {unknown} */ value) {
  const plain = (/** @type {string} */ _, /** @type {unknown} */ inner) => {
    if (typeof inner === "bigint") return Number.isSafeInteger(Number(inner)) ? Number(inner) : `${inner}`;
    return inner instanceof Map ? Object.fromEntries(inner) : inner;
  };
  return JSON.stringify(value ?? null, plain);
}

/** Reads JSON of no declared type. An integer that a number would round is a bigint. */
export function parseUntyped(/** @type {string?} */ json) {
  const marked = String(json).replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `{"\\u0000":"${token}"}` : token,
  );
  return JSON.parse(marked, (_, value) => (value?.["\0"] ? BigInt(value["\0"]) : value));
}
