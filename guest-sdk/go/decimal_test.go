package batchbox

import (
	"math/big"
	"math/rand/v2"
	"testing"
)

func rational(t *testing.T, d Decimal) *big.Rat {
	r, ok := new(big.Rat).SetString(d.String())
	if !ok {
		t.Fatalf("%q is no number", d)
	}
	return r
}

func TestDecimalsAgreeWithRationals(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() Decimal { return NewDecimal(int64(random.Uint64())>>random.IntN(64), random.IntN(12)) }
	for range 20_000 {
		a, b := some(), some()
		x, y := rational(t, a), rational(t, b)
		if rational(t, a.Add(b)).Cmp(new(big.Rat).Add(x, y)) != 0 || a.Cmp(b) != x.Cmp(y) ||
			rational(t, a.Sub(b)).Cmp(new(big.Rat).Sub(x, y)) != 0 ||
			rational(t, a.Mul(b)).Cmp(new(big.Rat).Mul(x, y)) != 0 {
			t.Fatalf("%v and %v", a, b)
		}
		scale := random.IntN(12)
		if want, _ := new(big.Rat).SetString(x.FloatString(scale)); rational(t, a.Round(scale, HalfUp)).Cmp(want) != 0 {
			t.Fatalf("%v at %d is %v", a, scale, a.Round(scale, HalfUp))
		}
		rounding := Rounding(random.IntN(4))
		if a.Round(scale, rounding).String() != a.Div(NewDecimal(10, 1), scale, rounding).String() {
			t.Fatalf("%v at %d by %d", a, scale, rounding)
		}
		high, low := a.Mul(b).halves()
		if fromHalves(high, low, a.scale+b.scale).Cmp(a.Mul(b)) != 0 {
			t.Fatalf("the halves of %v", a.Mul(b))
		}
	}
}
