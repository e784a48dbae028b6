// Converts each payment to euros and charges a fee on it.

import { Decimal, Failure, processor, t } from "batchbox-sdk";

const RATES = new Map([
  ["EUR", Decimal.from("1")],
  ["USD", Decimal.from("0.92")],
  ["GBP", Decimal.from("1.17")],
  ["JPY", Decimal.from("0.0062")],
]);

export const settle = processor(
  {
    settings: { feeRate: t.decimal.about("The share of each payment that is charged.") },
    takes: {
      id: t.bigint,
      account: t.text,
      booked: t.date,
      amount: t.decimal,
      currency: t.text,
      merchant: t.text,
      status: t.text,
    },
    gives: { id: t.bigint, account: t.text, booked: t.date, eur: t.decimal, fee: t.decimal, merchant: t.text },
  },
  ({ id, account, booked, amount, currency, merchant, status }, { settings }) => {
    if (status === "VOID") return null;
    const rate = RATES.get(currency);
    if (!rate) throw new Failure("data.currency", `"${currency}" has no rate`, "currency");
    const eur = amount.times(rate).round(2, "half-even");
    const fee = eur.times(settings.feeRate).round(2, "half-even");
    return { id, account, booked, eur, fee, merchant: merchant.toUpperCase() };
  },
);
