//! Exact decimal numbers.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use crate::append;

/// An exact number of up to 38 digits, which remembers its scale: 1.5 equals 1.50, and each prints
/// as it was written.
///
/// Nothing rounds unless asked to. `+`, `-` and `*` are exact and panic past 38 digits, which fails
/// the item at hand; the `checked_` methods return `None` instead.
#[derive(Clone, Copy, Default)]
pub struct Decimal {
    units: i128,
    scale: u8,
}

/// Which way a number goes when it loses digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// To the nearest; a tie goes to the even digit, as banks round.
    HalfEven,
    /// To the nearest; a tie goes away from zero.
    HalfUp,
    /// Toward zero.
    Down,
    /// Away from zero.
    Up,
}

const POWERS: [u128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

const OVERFLOW: &str = "a decimal needs more than 38 digits";

impl Decimal {
    /// The most digits that a decimal has, and the most behind its point.
    pub const DIGITS: u8 = 38;
    pub const ZERO: Self = Self::new(0, 0);

    /// `units` with its last `scale` digits behind the point: `new(1250, 2)` is 12.50.
    #[inline(always)]
    pub const fn new(units: i128, scale: u8) -> Self {
        Self::checked_new(units, scale).expect(OVERFLOW)
    }

    #[inline(always)]
    pub const fn checked_new(units: i128, scale: u8) -> Option<Self> {
        let fits = units as i64 as i128 == units || units.unsigned_abs() < POWERS[Self::DIGITS as usize];
        if fits && scale <= Self::DIGITS { Some(Self { units, scale }) } else { None }
    }

    /// For parts that are known to be in range.
    #[inline(always)]
    pub(crate) const fn from_parts(units: i128, scale: u8) -> Self {
        Self { units, scale }
    }

    #[inline(always)]
    pub const fn units(self) -> i128 {
        self.units
    }

    #[inline(always)]
    pub const fn scale(self) -> u8 {
        self.scale
    }

    pub const fn abs(self) -> Self {
        Self { units: self.units.abs(), ..self }
    }

    /// The same number at another scale, or `None` if that would cost a digit.
    #[inline]
    pub fn rescale(self, scale: u8) -> Option<Self> {
        match scale.checked_sub(self.scale) {
            Some(0) => Some(self),
            Some(more) => Self::checked_new(multiply(self.units, *POWERS.get(more as usize)? as i128)?, scale),
            None => Some(self.round(scale, Rounding::Down)).filter(|shorter| *shorter == self),
        }
    }

    /// The same number with no trailing zeros behind its point.
    pub fn normalize(mut self) -> Self {
        while self.scale > 0 && self.units % 10 == 0 {
            self = Self { units: self.units / 10, scale: self.scale - 1 };
        }
        self
    }

    /// The number with exactly `scale` digits behind its point.
    #[inline(always)]
    pub fn round(self, scale: u8, rounding: Rounding) -> Self {
        if scale >= self.scale {
            return self.rescale(scale).expect(OVERFLOW);
        }
        Self { units: divide(self.units, POWERS[usize::from(self.scale - scale)], rounding), scale }
    }

    /// The quotient, rounded once to `scale`. Panics if `divisor` is zero.
    pub fn divide(self, divisor: Self, scale: u8, rounding: Rounding) -> Self {
        self.checked_divide(divisor, scale, rounding)
            .expect("a decimal was divided by zero, or needs more than 38 digits")
    }

    pub fn checked_divide(self, divisor: Self, scale: u8, rounding: Rounding) -> Option<Self> {
        let shift = i32::from(scale) + i32::from(divisor.scale) - i32::from(self.scale);
        let shifted = |units, by: i32| multiply(units, *POWERS.get(by.max(0) as usize)? as i128);
        let (dividend, divisor) = (shifted(self.units, shift)?, shifted(divisor.units, -shift)?);
        if divisor == 0 {
            return None;
        }
        Self::checked_new(divide(dividend * divisor.signum(), divisor.unsigned_abs(), rounding), scale)
    }

    #[inline]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Self::checked_new(self.rescale(scale)?.units.checked_add(other.rescale(scale)?.units)?, scale)
    }

    #[inline]
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    #[inline(always)]
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        Self::checked_new(multiply(self.units, other.units)?, self.scale + other.scale)
    }

    #[inline(always)]
    pub(crate) fn print(self, out: &mut Vec<u8>) {
        if self.units < 0 {
            out.push(b'-');
        }
        let mut buffer = itoa::Buffer::new();
        let magnitude = self.units.unsigned_abs();
        let digits = match u64::try_from(magnitude) {
            Ok(small) => buffer.format(small),
            Err(_) => buffer.format(magnitude),
        };
        let scale = usize::from(self.scale);
        let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
        append(out, if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            out.push(b'.');
            (fraction.len()..scale).for_each(|_| out.push(b'0'));
            append(out, fraction);
        }
    }
}

// WebAssembly has no 128-bit multiplication or division, so both try 64 bits first.

#[inline(always)]
fn multiply(a: i128, b: i128) -> Option<i128> {
    match (i32::try_from(a), i32::try_from(b)) {
        (Ok(a), Ok(b)) => Some((i64::from(a) * i64::from(b)).into()),
        _ => a.checked_mul(b),
    }
}

#[inline(always)]
fn divide(dividend: i128, divisor: u128, rounding: Rounding) -> i128 {
    macro_rules! rounded {
        ($magnitude:expr, $divisor:expr, $int:ty) => {{
            let (quotient, remainder) = ($magnitude / $divisor, $magnitude % $divisor);
            let away = match rounding {
                Rounding::HalfEven => remainder + (quotient & 1) > $divisor - remainder,
                Rounding::HalfUp => remainder >= $divisor - remainder,
                Rounding::Down => false,
                Rounding::Up => remainder > 0,
            };
            let rounded = quotient as $int + <$int>::from(away);
            if dividend < 0 { rounded.wrapping_neg() } else { rounded }
        }};
    }
    match (i64::try_from(dividend), u64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor)) => rounded!(dividend.unsigned_abs(), divisor, i64).into(),
        _ => rounded!(dividend.unsigned_abs(), divisor, i128),
    }
}

impl From<i64> for Decimal {
    #[inline(always)]
    fn from(value: i64) -> Self {
        Self { units: value.into(), scale: 0 }
    }
}

impl Neg for Decimal {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { units: -self.units, ..self }
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $checked:ident),*) => {$(
        impl $operator for Decimal {
            type Output = Self;

            #[inline(always)]
            #[track_caller]
            fn $method(self, other: Self) -> Self {
                self.$checked(other).expect(OVERFLOW)
            }
        }
    )*};
}

operators!(Add add checked_add, Sub sub checked_sub, Mul mul checked_mul);

impl AddAssign for Decimal {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Decimal {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Decimal {
    fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
        values.fold(Self::ZERO, Add::add)
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        // One that no longer fits at the common scale is the further from zero.
        match (self.rescale(scale), other.rescale(scale)) {
            (Some(a), Some(b)) => a.units.cmp(&b.units),
            (None, _) => self.units.cmp(&0),
            (_, None) => 0.cmp(&other.units),
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { units, scale } = self.normalize();
        (units, scale).hash(state);
    }
}
