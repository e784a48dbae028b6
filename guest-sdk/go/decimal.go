package batchbox

import (
	"fmt"
	"math/big"
	"strings"
)

// A Decimal is an exact number of up to 38 digits, which remembers its scale. Its zero value is 0.
//
// Only Round and Div round. A result with more digits is a panic, which fails the item at hand.
type Decimal struct {
	// Keeps == from comparing how they are stored.
	_     [0]func()
	units int64
	// In place of units, if they do not fit there.
	wide  *big.Int
	scale uint8
}

// Rounding says which way a number goes when it loses digits.
type Rounding int

const (
	// HalfEven goes to the nearest, and in a tie to the even digit, as banks round.
	HalfEven Rounding = iota
	// HalfUp goes to the nearest, and in a tie away from zero.
	HalfUp
	// Down goes toward zero.
	Down
	// Up goes away from zero.
	Up
)

const maxDigits = 38

var powers = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// NewDecimal puts the last scale digits of units behind the point: NewDecimal(1250, 2) is 12.50.
func NewDecimal(units int64, scale int) Decimal {
	if uint(scale) > maxDigits {
		panic("a decimal has from 0 to 38 digits behind its point")
	}
	return Decimal{units: units, scale: uint8(scale)}
}

// ParseDecimal reads text such as -12.50.
func ParseDecimal(text string) (Decimal, error) {
	whole, fraction, _ := strings.Cut(text, ".")
	units, ok := new(big.Int).SetString(whole+fraction, 10)
	if !ok || strings.ContainsAny(fraction, "+-") || len(fraction) > maxDigits || units.CmpAbs(power(maxDigits)) >= 0 {
		return Decimal{}, Errorf("data.parse", "%q is not a number of up to 38 digits", text)
	}
	return fromBig(units, len(fraction)), nil
}

func power(exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}

func fromBig(units *big.Int, scale int) Decimal {
	decimal := NewDecimal(units.Int64(), scale)
	if !units.IsInt64() {
		if units.CmpAbs(power(maxDigits)) >= 0 {
			panic("a decimal needs more than 38 digits")
		}
		decimal.wide = units
	}
	return decimal
}

// big returns its units at a scale that is no smaller than its own.
func (d Decimal) big(scale int) *big.Int {
	units := d.wide
	if units == nil {
		units = big.NewInt(d.units)
	}
	return new(big.Int).Mul(units, power(scale-d.Scale()))
}

func fromHalves(high, low int64, scale uint8) Decimal {
	units := new(big.Int).Lsh(big.NewInt(high), 64)
	return fromBig(units.Add(units, new(big.Int).SetUint64(uint64(low))), int(scale))
}

func (d Decimal) halves() (high, low int64) {
	units := d.big(d.Scale())
	return new(big.Int).Rsh(units, 64).Int64(), int64(units.And(units, new(big.Int).SetUint64(1<<64-1)).Uint64())
}

// Scale is how many digits stand behind its point.
func (d Decimal) Scale() int {
	return int(d.scale)
}

// Sign is -1, 0 or 1.
func (d Decimal) Sign() int {
	if d.wide != nil {
		return d.wide.Sign()
	}
	return int(max(-1, min(d.units, 1)))
}

// small returns its units at a scale that is no smaller than its own, if two such can be added.
func (d Decimal) small(scale uint8) (int64, bool) {
	more := scale - d.scale
	if d.wide != nil || more > 17 || d.units >= powers[18-more] || d.units <= -powers[18-more] {
		return 0, false
	}
	return d.units * powers[more], true
}

// Add returns the exact sum.
func (d Decimal) Add(other Decimal) Decimal {
	scale := max(d.scale, other.scale)
	if a, ok := d.small(scale); ok {
		if b, ok := other.small(scale); ok {
			return Decimal{units: a + b, scale: scale}
		}
	}
	return fromBig(new(big.Int).Add(d.big(int(scale)), other.big(int(scale))), int(scale))
}

// Neg returns it with the other sign.
func (d Decimal) Neg() Decimal {
	return d.Mul(Decimal{units: -1})
}

// Sub returns the exact difference.
func (d Decimal) Sub(other Decimal) Decimal {
	return d.Add(other.Neg())
}

// Cmp is -1, 0 or 1 as it is less than, equal to or more than the other. 1.5 equals 1.50.
func (d Decimal) Cmp(other Decimal) int {
	scale := max(d.scale, other.scale)
	if a, ok := d.small(scale); ok {
		if b, ok := other.small(scale); ok {
			return int(max(-1, min(a-b, 1)))
		}
	}
	return d.big(int(scale)).Cmp(other.big(int(scale)))
}

// Mul returns the exact product.
func (d Decimal) Mul(other Decimal) Decimal {
	a, b, scale := d.units, other.units, d.scale+other.scale
	fits := uint64(a+1<<31)|uint64(b+1<<31) < 1<<32 || uint64(a+1<<46) < 1<<47 && uint64(b+1<<16) < 1<<17
	if fits && d.wide == nil && other.wide == nil && scale <= maxDigits {
		return Decimal{units: a * b, scale: scale}
	}
	return fromBig(new(big.Int).Mul(d.big(d.Scale()), other.big(other.Scale())), int(scale))
}

// goesAway says whether a quotient moves away from zero. half compares its remainder with half of the divisor.
func (r Rounding) goesAway(isExact bool, half int, isOdd bool) bool {
	return !isExact && (r == Up || r != Down && (half > 0 || half == 0 && (r == HalfUp || isOdd)))
}

// Round returns it with exactly scale digits behind its point.
func (d Decimal) Round(scale int, rounding Rounding) Decimal {
	fewer := int(d.scale) - scale
	if d.wide != nil || scale < 0 || uint(fewer) >= uint(len(powers)) {
		return d.Div(Decimal{units: 1}, scale, rounding)
	}
	divisor, sign := powers[fewer], d.units>>63|1
	quotient := d.units / divisor
	remainder := (d.units - quotient*divisor) * sign
	if rounding.goesAway(remainder == 0, int(max(-1, min(2*remainder-divisor, 1))), quotient&1 == 1) {
		quotient += sign
	}
	return Decimal{units: quotient, scale: uint8(scale)}
}

// Div returns the quotient, rounded once to scale.
func (d Decimal) Div(other Decimal, scale int, rounding Rounding) Decimal {
	NewDecimal(0, scale)
	dividend, divisor := d.big(d.Scale()+other.Scale()+scale), other.big(other.Scale()+d.Scale())
	quotient, remainder := new(big.Int).QuoRem(dividend, divisor, new(big.Int))
	if rounding.goesAway(remainder.Sign() == 0, remainder.Lsh(remainder, 1).CmpAbs(divisor), quotient.Bit(0) == 1) {
		quotient.Add(quotient, big.NewInt(int64(dividend.Sign()*divisor.Sign())))
	}
	return fromBig(quotient, scale)
}

func (d Decimal) String() string {
	digits := fmt.Sprint(d.units)
	if d.wide != nil {
		digits = d.wide.String()
	}
	digits, isNegative := strings.CutPrefix(digits, "-")
	if d.scale > 0 {
		digits = strings.Repeat("0", max(0, d.Scale()+1-len(digits))) + digits
		digits = digits[:len(digits)-d.Scale()] + "." + digits[len(digits)-d.Scale():]
	}
	if isNegative {
		return "-" + digits
	}
	return digits
}

// MarshalText makes it a string in JSON, so that no reader rounds it.
func (d Decimal) MarshalText() ([]byte, error) {
	return []byte(d.String()), nil
}

// UnmarshalText is [ParseDecimal].
func (d *Decimal) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDecimal(string(text))
	return err
}
