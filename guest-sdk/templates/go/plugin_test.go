package main

import (
	"testing"

	"batchbox"
)

func charge(cents int64) (Fee, error) {
	var charger Charger
	charger.Settings.FeeRate = batchbox.NewDecimal(15, 3)
	return charger.Charge(Payment{batchbox.NewDecimal(cents, 2)})
}

func TestATieGoesToTheEvenCent(t *testing.T) {
	if fee, err := charge(300); err != nil || fee.Fee.String() != "0.04" {
		t.Errorf("got %v, %v", fee, err)
	}
}

func TestANegativeAmountIsAnError(t *testing.T) {
	if _, err := charge(-100); err == nil {
		t.Error("it was charged")
	}
}
