// The roles whose work is one call.

import { step } from "#host";

import { parseUntyped, stringify } from "./documents.js";
import { MAX_U32 } from "./failure.js";
import { Output } from "./files.js";
import { Role } from "./roles.js";

const numbers = (/** @type {object} */ wire) =>
  Object.fromEntries(Object.entries(wire).map(([key, value]) => [key, Number(value)]));

const outcome = (/** @type {any} */ wire) => ({
  ...wire,
  counts: numbers(wire.counts),
  published: parseUntyped(wire.published),
});

function status(/** @type {unknown} */ result) {
  if (typeof (result ?? "") !== "string") throw new TypeError(`an exit status is text, and not ${result}`);
  return result ?? null;
}

function count(/** @type {unknown} */ result) {
  if (typeof result !== "number" || Number.isNaN(result)) throw new TypeError(`a count is a number, and not ${result}`);
  return Math.trunc(Math.max(0, Math.min(result, MAX_U32)));
}

export function batchlet(/** @type {any} */ options, /** @type {Function} */ main) {
  const role = new Role(options, "if-any");
  const context = Object.assign(role.context, { output: new Output(), save: () => step.save(role.state()) });
  // Whenever the function saves its state, all that it has written is with the host.
  context.output.isBuffered = false;
  return role.define("batchlet", main, { run: () => status(main(context)) });
}

/**
 * @param {string} name Of its interface.
 * @param {string} call Of its function there.
 * @param {(wire: any) => unknown} question
 * @param {(result: any) => unknown} answer
 */
function asked(name, call, question, answer) {
  return (/** @type {any} */ options, /** @type {Function} */ main) => {
    const role = new Role(options, "never");
    const ask = (/** @type {unknown} */ wire) => answer(main(question(wire), role.context));
    return role.define(name, main, { [call]: ask, events: () => options.events });
  };
}

const event = (/** @type {any} */ wire) => ({
  ...wire,
  outcome: outcome(wire.outcome),
  reject: parseUntyped(wire.reject),
});

function partitionOutcome(/** @type {any} */ { number, values, outcome: ended, states }) {
  return {
    number,
    values: parseUntyped(values),
    outcome: outcome(ended),
    states: states.map((/** @type {any} */ state) => parseUntyped(state)),
  };
}

export const decider = asked("decider", "decide", (steps) => steps.map(outcome), status);
export const listener = asked("listener", "notify", event, status);
export const checkpointPolicy = asked("checkpoint-policy", "more", numbers, count);
export const partitioner = asked("partitioner", "plan", Number, (plan) => plan.map(stringify));
export const reducer = asked("reducer", "reduce", (partitions) => partitions.map(partitionOutcome), status);
