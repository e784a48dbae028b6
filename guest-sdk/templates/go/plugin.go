// This plugin charges a fee on each payment. `go test` runs its tests.
package main

import "batchbox"

type Charger struct {
	Settings struct {
		FeeRate batchbox.Decimal `json:"fee-rate" about:"The share of each payment that is charged."`
	}
}

type Payment struct {
	Amount batchbox.Decimal
}

type Fee struct {
	Fee batchbox.Decimal
}

func (c *Charger) Charge(payment Payment) (Fee, error) {
	if payment.Amount.Sign() < 0 {
		return Fee{}, batchbox.Errorf("data.amount", "it is negative").InField("amount")
	}
	return Fee{payment.Amount.Mul(c.Settings.FeeRate).Round(2, batchbox.HalfEven)}, nil
}

func init() {
	batchbox.Export("my-plugin", "0.1.0", batchbox.Processor((*Charger).Charge).Keep())
}

func main() {}
