// After the first build, run these with `npm test`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Decimal } from "batchbox-sdk";

import { charge } from "./plugin.js";

const settings = { feeRate: Decimal.from("0.015") };

test("a tie goes to the even cent", () => {
  assert.equal(`${charge({ amount: Decimal.from("3.00") }, { settings }).fee}`, "0.04");
});

test("a negative amount is an error", () => {
  assert.throws(() => charge({ amount: Decimal.from(-1) }, { settings }), { kind: "data.amount" });
});
