//! An item as bytes in a spool. A restart reads them, so this is a released format.
//!
//! A row is its length and that of its key, as 32 bits each; its key; and then cells to its end. The first
//! cell is its place, and each value that is not null has one. A cell is a number that holds its type and
//! its field or label, and then its value.

use std::cmp::Ordering;

use batchbox_items::{Date, Decimal, Timestamp, Value};

pub const HEAD: usize = 8;

/// Starts a row. [`end`] must follow its cells.
pub fn begin(key: &[u8], out: &mut Vec<u8>) {
    out.extend(((key.len() as u64) << 32).to_le_bytes());
    out.extend_from_slice(key);
}

pub fn end(row: &mut [u8]) {
    let length = row.len() as u32;
    row[..4].copy_from_slice(&length.to_le_bytes());
}

fn word(bytes: &[u8]) -> usize {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]) as usize
}

/// Of the row that `bytes` start with, of which they have at least the head.
pub fn length(bytes: &[u8]) -> usize {
    word(bytes)
}

pub fn key(row: &[u8]) -> &[u8] {
    &row[HEAD..HEAD + word(&row[4..])]
}

/// As much of a key as decides most comparisons.
#[derive(Clone, Copy, Default)]
pub struct Prefix([u64; 2], bool);

impl Prefix {
    #[inline(always)]
    pub fn of(key: &[u8]) -> Self {
        let mut bytes = [0; 16];
        bytes[..key.len().min(16)].copy_from_slice(&key[..key.len().min(16)]);
        let whole = u128::from_be_bytes(bytes);
        Self([(whole >> 64) as u64, whole as u64], key.len() > 16)
    }

    /// `rows` gives those of the two, if their keys must be looked at.
    #[inline(always)]
    pub fn compare<'a>(&self, other: &Self, rows: impl FnOnce() -> [&'a [u8]; 2]) -> Ordering {
        match (self.0[0], self.0[1]).cmp(&(other.0[0], other.0[1])) {
            Ordering::Equal if self.1 => {
                let [a, b] = rows();
                key(a).cmp(key(b))
            }
            order => order,
        }
    }
}

/// Seven bits to a byte.
#[inline(always)]
fn number(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
fn signed(value: i64, out: &mut Vec<u8>) {
    number(((value << 1) ^ (value >> 63)) as u64, out);
}

#[inline(always)]
pub fn cell(index: usize, value: Value<'_>, out: &mut Vec<u8>) {
    let (tag, first, bytes): (u64, i64, &[u8]) = match value {
        Value::Null => (0, 0, &[]),
        Value::Text(text) => (1, text.len() as i64, text.as_bytes()),
        Value::Json(text) => (2, text.len() as i64, text.as_bytes()),
        Value::Bytes(bytes) => (3, bytes.len() as i64, bytes),
        Value::Int(value) => (4, value, &[]),
        Value::Float(value) => (5, value.to_bits() as i64, &[]),
        Value::Bool(value) => (6, value.into(), &[]),
        Value::Date(value) => (7, value.days().into(), &[]),
        Value::Timestamp(value) => (8, value.micros(), &[]),
        Value::Decimal(value) => (9, value.units() as i64, &[]),
    };
    number((index as u64) << 4 | tag, out);
    signed(first, out);
    if let Value::Decimal(value) = value {
        signed((value.units() >> 64) as i64, out);
        out.push(value.scale());
    } else if !bytes.is_empty() {
        batchbox_items::append(out, bytes);
    }
}

#[inline(always)]
fn text(bytes: &[u8]) -> Option<&str> {
    // SAFETY: ASCII is UTF-8. For short texts this test is several times quicker than the full one.
    if bytes.is_ascii() { Some(unsafe { str::from_utf8_unchecked(bytes) }) } else { str::from_utf8(bytes).ok() }
}

/// The cells of a row.
pub struct Cells<'a>(&'a [u8]);

impl<'a> Cells<'a> {
    pub fn of(row: &'a [u8]) -> Self {
        Self(&row[HEAD + key(row).len()..])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline(always)]
    fn signed(&mut self) -> Option<i64> {
        self.number().map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }

    /// `None` if the row is damaged.
    #[inline(always)]
    pub fn cell(&mut self) -> Option<(usize, Value<'a>)> {
        let (head, first) = (self.number()?, self.signed()?);
        let value = match head & 15 {
            0 => Value::Null,
            1 => Value::Text(text(self.0.split_off(..first as usize)?)?),
            2 => Value::Json(text(self.0.split_off(..first as usize)?)?),
            3 => Value::Bytes(self.0.split_off(..first as usize)?),
            4 => Value::Int(first),
            5 => Value::Float(f64::from_bits(first as u64)),
            6 => Value::Bool(first != 0),
            7 => Value::Date(Date::from_days(first as i32)?),
            8 => Value::Timestamp(Timestamp::from_micros(first)?),
            _ => {
                let units = i128::from(self.signed()?) << 64 | i128::from(first as u64);
                Value::Decimal(Decimal::checked_new(units, *self.0.split_off_first()?)?)
            }
        };
        Some(((head >> 4) as usize, value))
    }
}
