// Errors on their way from and to the host.

import { mended } from "./text.js";

/** @typedef {{ kind: string, message: string, field: string | null }} Wire */

export class Failure extends Error {
  constructor(/** @type {string} */ kind, /** @type {string} */ message, /** @type {string | null} */ field = null) {
    super(message);
    this.name = "Failure";
    this.kind = kind;
    this.field = field;
  }
}

/** The call at hand: the index of its item, and of the one that last changed the database. */
export const call = { item: -1, changedAt: -1 };

/** The most that the host takes as a count. */
export const MAX_U32 = 2 ** 32 - 1;

/** These say that the code is wrong, and not the item. */
const BUGS = ["TypeError", "ReferenceError", "InternalError"];

/** @returns {Wire} */
export function toWire(/** @type {any} */ error) {
  if (error instanceof Failure) return { kind: error.kind, message: mended(error.message), field: error.field };
  const isBug = BUGS.includes(error?.name) || error?.message === "Maximum call stack size exceeded";
  const message = error?.name === "Error" ? error.message : String(error);
  return { kind: isBug ? "plugin.trap" : "data.invalid", message: mended(message), field: null };
}

export function fromWire(/** @type {Wire} */ { kind, message, field }) {
  return new Failure(kind, message, field);
}

/**
 * Calls a function of the host that may fail.
 * @template T
 * @param {() => T} work
 */
export function ask(work) {
  try {
    return work();
  } catch (/** @type {any} */ error) {
    const wire = error?.payload ?? error;
    throw wire?.kind ? fromWire(wire) : error;
  }
}
