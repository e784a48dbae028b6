// This plugin converts each payment to euros and charges a fee on it.
package main

import (
	"strings"

	"batchbox"
)

type Settler struct {
	Settings struct {
		FeeRate batchbox.Decimal `json:"fee-rate" about:"The share of each payment that is charged."`
	}
}

type Payment struct {
	ID       int64
	Account  string
	Booked   batchbox.Date
	Amount   batchbox.Decimal
	Currency string
	Merchant string
	Status   string
}

type Settled struct {
	ID       int64
	Account  string
	Booked   batchbox.Date
	Eur      batchbox.Decimal
	Fee      batchbox.Decimal
	Merchant string
}

func (s *Settler) Settle(p Payment) (Settled, error) {
	if p.Status == "VOID" {
		return Settled{}, batchbox.ErrDrop
	}
	var rate batchbox.Decimal
	switch p.Currency {
	case "EUR":
		rate = batchbox.NewDecimal(1, 0)
	case "USD":
		rate = batchbox.NewDecimal(92, 2)
	case "GBP":
		rate = batchbox.NewDecimal(117, 2)
	case "JPY":
		rate = batchbox.NewDecimal(62, 4)
	default:
		return Settled{}, batchbox.Errorf("data.currency", "%q has no rate", p.Currency).InField("currency")
	}
	eur := p.Amount.Mul(rate).Round(2, batchbox.HalfEven)
	fee := eur.Mul(s.Settings.FeeRate).Round(2, batchbox.HalfEven)
	// Go's own upper case leaves ß as it is, where Unicode and the other languages give SS.
	merchant := strings.ReplaceAll(strings.ToUpper(p.Merchant), "ß", "SS")
	return Settled{p.ID, p.Account, p.Booked, eur, fee, merchant}, nil
}

func init() {
	batchbox.Export("settle", "0.1.0", batchbox.Processor((*Settler).Settle))
}

func main() {}
