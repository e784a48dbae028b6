//! Values in the server's binary format.

use std::fmt::Write;

use batchbox_items::{Column, Date, Decimal, Timestamp, Type, Value, Values, append};

/// The server counts from the year 2000.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

const SMALLINT: u32 = 21;
const INTEGER: u32 = 23;
const REAL: u32 = 700;
pub const MONEY: u32 = 790;
const JSONB: u32 = 3802;

/// The types that go in binary. Any other goes as text.
#[derive(Clone, Copy)]
pub enum Binary {
    Text,
    Int,
    Float,
    Bool,
    Numeric,
    Date,
    Timestamp,
    Bytes,
    Json,
    Jsonb,
    /// It is only read, as a count of the currency's minor units.
    Money {
        scale: u8,
    },
}

impl Binary {
    pub fn of(oid: u32) -> Option<Self> {
        Some(match oid {
            19 | 25 | 1042 | 1043 => Self::Text,
            20 | SMALLINT | INTEGER => Self::Int,
            REAL | 701 => Self::Float,
            16 => Self::Bool,
            1700 => Self::Numeric,
            1082 => Self::Date,
            1114 | 1184 => Self::Timestamp,
            17 => Self::Bytes,
            114 => Self::Json,
            JSONB => Self::Jsonb,
            _ => return None,
        })
    }

    pub fn ty(self) -> Type {
        match self {
            Self::Text => Type::Text,
            Self::Int => Type::Int,
            Self::Float => Type::Float,
            Self::Bool => Type::Bool,
            Self::Numeric | Self::Money { .. } => Type::Decimal(None),
            Self::Date => Type::Date,
            Self::Timestamp => Type::Timestamp,
            Self::Bytes => Type::Bytes,
            Self::Json | Self::Jsonb => Type::Json,
        }
    }

    /// A value that the type lacks is text, in `scratch` if need be. `None` for a date before the year 1 or after 9999.
    #[inline]
    pub fn decode<'a>(self, bytes: &'a [u8], scratch: &'a mut String) -> Option<Value<'a>> {
        Some(match self {
            Self::Text => Value::Text(str::from_utf8(bytes).ok()?),
            Self::Int => Value::Int(int(bytes)?),
            // The float that has the same digits: 0.1 is not to become 0.10000000149.
            Self::Float if let Ok(bytes) = bytes.try_into() => {
                Value::Float(f32::from_be_bytes(bytes).to_string().parse().ok()?)
            }
            Self::Float => Value::Float(f64::from_be_bytes(bytes.try_into().ok()?)),
            Self::Bool => Value::Bool(bytes == [1]),
            Self::Numeric => numeric(bytes, scratch)?,
            Self::Money { scale } => Value::Decimal(Decimal::new(int(bytes)?.into(), scale)),
            Self::Date => match int(bytes)? as i32 {
                i32::MAX => Value::Text("infinity"),
                i32::MIN => Value::Text("-infinity"),
                days => Value::Date(Date::from_days(days.checked_add(EPOCH_DAYS)?)?),
            },
            Self::Timestamp => match int(bytes)? {
                i64::MAX => Value::Text("infinity"),
                i64::MIN => Value::Text("-infinity"),
                micros => Value::Timestamp(Timestamp::from_micros(micros.checked_add(EPOCH_MICROS)?)?),
            },
            Self::Bytes => Value::Bytes(bytes),
            Self::Json => Value::Json(str::from_utf8(bytes).ok()?),
            Self::Jsonb => Value::Json(str::from_utf8(bytes.strip_prefix(&[1])?).ok()?),
        })
    }
}

#[inline]
fn int(bytes: &[u8]) -> Option<i64> {
    let wide = bytes.try_into().map(i64::from_be_bytes);
    let narrow = || {
        bytes.try_into().map(i32::from_be_bytes).or_else(|_| bytes.try_into().map(i16::from_be_bytes).map(i32::from))
    };
    wide.or_else(|_| narrow().map(i64::from)).ok()
}

/// A header, and then digits in base 10,000 of which the first has the exponent `weight`.
fn numeric<'a>(bytes: &[u8], text: &'a mut String) -> Option<Value<'a>> {
    let [_, weight, sign, scale, digits @ ..] = bytes.as_chunks().0 else { return None };
    let (weight, scale) = (i32::from(i16::from_be_bytes(*weight)), u16::from_be_bytes(*scale));
    let negative = match u16::from_be_bytes(*sign) {
        0 => false,
        0x4000 => true,
        0xd000 => return Some(Value::Text("Infinity")),
        0xf000 => return Some(Value::Text("-Infinity")),
        _ => return Some(Value::Text("NaN")),
    };
    let digit = |exponent: i32| digits.get((weight - exponent) as usize).copied().map_or(0, u16::from_be_bytes);
    let lowest = -i32::from(scale.div_ceil(4));
    let exponents = (lowest..=weight.max(0)).rev();
    let spare = scale.next_multiple_of(4) - scale;
    if weight.max(0) - lowest < 4 {
        let units =
            exponents.fold(0, |units, exponent| units * 10_000 + i64::from(digit(exponent))) / 10_i64.pow(spare.into());
        return Some(Value::Decimal(Decimal::new(if negative { -units } else { units }.into(), scale as u8)));
    }
    text.clear();
    text.push_str(if negative { "-" } else { "" });
    for (index, exponent) in exponents.enumerate() {
        let (point, width) = (if exponent == -1 { "." } else { "" }, if index == 0 { 1 } else { 4 });
        write!(text, "{point}{:0width$}", digit(exponent)).ok()?;
    }
    text.truncate(text.len() - usize::from(spare));
    Some(text.parse().map_or(Value::Text(text), Value::Decimal))
}

/// Writes a column's values as those of a table's column.
pub struct Encoder<'a> {
    oid: u32,
    column: &'a Column,
}

impl<'a> Encoder<'a> {
    /// `None` unless the column has the type that `oid` stands for, and its values are in the usual range.
    pub fn new(oid: u32, column: &'a Column) -> Option<Self> {
        let ty = Binary::of(oid)?.ty();
        let fits = match (&column.values, oid) {
            (Values::Int(values), SMALLINT) => values.iter().all(|&value| i16::try_from(value).is_ok()),
            (Values::Int(values), INTEGER) => values.iter().all(|&value| i32::try_from(value).is_ok()),
            (Values::Decimal(values), _) => {
                values.high.is_empty() && values.low.iter().all(|units| units.unsigned_abs() < 10_u64.pow(16))
            }
            (_, oid) => oid != REAL,
        };
        (fits && ty.is_like(column.ty())).then_some(Self { oid, column })
    }

    /// Appends a value after its length.
    #[inline]
    pub fn encode(&self, row: usize, out: &mut Vec<u8>) {
        let mut put = |bytes: &[u8]| {
            out.extend((bytes.len() as i32).to_be_bytes());
            append(out, bytes);
        };
        match (self.column.get(row), self.oid) {
            (Value::Null, _) => out.extend((-1_i32).to_be_bytes()),
            (Value::Json(text), JSONB) => put(&[&[1], text.as_bytes()].concat()),
            (Value::Text(text) | Value::Json(text), _) => put(text.as_bytes()),
            (Value::Int(value), SMALLINT) => put(&(value as i16).to_be_bytes()),
            (Value::Int(value), INTEGER) => put(&(value as i32).to_be_bytes()),
            (Value::Int(value), _) => put(&value.to_be_bytes()),
            (Value::Float(value), _) => put(&value.to_be_bytes()),
            (Value::Bool(value), _) => put(&[value.into()]),
            (Value::Decimal(value), _) => put(short_numeric(value).as_flattened()),
            (Value::Date(value), _) => put(&(value.days() - EPOCH_DAYS).to_be_bytes()),
            (Value::Timestamp(value), _) => put(&(value.micros() - EPOCH_MICROS).to_be_bytes()),
            (Value::Bytes(bytes), _) => put(bytes),
        }
    }
}

/// Up to 16 digits, as five in base 10,000 of which the server drops the leading zeros.
#[inline]
fn short_numeric(value: Decimal) -> [[u8; 2]; 9] {
    let (scale, sign) = (u16::from(value.scale()), if value.units() < 0 { 0x4000 } else { 0 });
    let mut units = value.units().unsigned_abs() as u64 * 10_u64.pow((scale.next_multiple_of(4) - scale).into());
    let mut words = [5, 4_u16.wrapping_sub(scale.div_ceil(4)), sign, scale, 0, 0, 0, 0, 0];
    for digit in words[4..].iter_mut().rev() {
        (*digit, units) = ((units % 10_000) as u16, units / 10_000);
    }
    words.map(u16::to_be_bytes)
}
