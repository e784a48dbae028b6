// What the SDK does with no host. `tests/languages.rs` runs it.

import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";

import { toWire } from "../../../guest-sdk/js/src/failure.js";
import { Decimal, Failure, Input, batchlet, decider, reader, t, writer } from "../../../guest-sdk/js/src/index.js";
import { defined } from "../../../guest-sdk/js/src/roles.js";

beforeEach(() => defined.clear());

test("a state comes back as it was, with its maps in their order", () => {
  const state = { sums: t.map(t.decimal), notes: t.list(t.text), real: t.float, constructor: t.bigint.default(7n) };
  batchlet({ state }, () => {});
  const { role, calls } = defined.get("batchlet");
  calls.open("{}", null);
  const keys = ["b", "10", "2", '":', "__proto__", ""];
  keys.forEach((key) => role.context.state.sums.set(key, Decimal.from("1.50")));
  Object.assign(role.context.state, { notes: ['"a": \\', ":"], real: -0 });
  const before = role.context.state;
  calls.open("{}", calls.checkpoint());
  assert.deepEqual(role.context.state, before);
  assert.deepEqual([...role.context.state.sums.keys()], keys);
});

test("a scale is not negative", () => {
  assert.throws(() => Decimal.from("1250").round(-2, "down"), /a scale is a whole number from 0, and not -2/);
  assert.throws(() => Decimal.from("1250").dividedBy("1.000", -2, "down"), /a scale is/);
});

test("a given input has the lines that the host would find", () => {
  assert.deepEqual([...new Input("a\r\n\nb\rc\u2028d\n")], ["a", "", "b", "c\u2028d"]);
  assert.deepEqual([...new Input("")], []);
});

test("a role that could not hand over an output has none", () => {
  decider({}, (_, context) => Object.keys(context).join());
  assert.equal(defined.get("decider").calls.decide([]), "settings,state,input");
});

test("a function that would never run, or give no columns, is refused", () => {
  assert.throws(() => writer({}, function* () {}), /generator/);
  assert.throws(() => reader({}, () => null), /a reader needs `gives`/);
});

test("a message may have half of a character", () => {
  assert.equal(toWire(new Failure("data.bad", "a🥞".slice(0, 2))).message, "a\ufffd");
});

test("a published integer keeps its digits", () => {
  let seen;
  decider({}, ([{ published }]) => void (seen = published));
  const published = '{"id":-9007199254740993,"text":"9007199254740993","rest":[7,0.12345678901234568,1e+21]}';
  defined.get("decider").calls.decide([{ counts: {}, published }]);
  assert.deepEqual(seen, { id: -9007199254740993n, text: "9007199254740993", rest: [7, 0.12345678901234568, 1e21] });
});
