// Charges a fee on each payment.

import { Failure, processor, t } from "batchbox-sdk";

export const charge = processor(
  {
    settings: { feeRate: t.decimal.about("The share of each payment that is charged.") },
    takes: { amount: t.decimal },
    gives: { fee: t.decimal },
    keep: true,
  },
  (payment, { settings }) => {
    if (payment.amount.compare(0) < 0) throw new Failure("data.amount", "it is negative", "amount");
    return { fee: payment.amount.times(settings.feeRate).round(2, "half-even") };
  },
);
