//! A whole column as text, for writers of text formats.

use crate::append::{PADDING, copy_padded};
use crate::digits::{ASCII, spread};
use crate::{Column, Date, Texts, Values};

/// What [`Value::print`](crate::Value::print) gives for each value of a column.
pub struct Printed {
    bytes: Vec<u8>,
    /// The start and the length of each value. All lie within `bytes`, and none overlap.
    spans: Vec<(u32, u32)>,
}

/// The room for one number or date.
type Slot = [u8; 32];

impl Column {
    pub fn print(&self) -> Printed {
        let mut printed = match &self.values {
            Values::Text(Texts { data, offsets }) | Values::Json(Texts { data, offsets }) => {
                let mut bytes = Vec::with_capacity(data.len() + PADDING);
                bytes.extend(data.as_bytes());
                // The offsets are public, so nothing else vouches for them.
                let mut start = 0;
                let span = |&end: &u32| {
                    let end = end.min(data.len() as u32).max(start);
                    (start, end - std::mem::replace(&mut start, end))
                };
                Printed { spans: offsets.iter().skip(1).map(span).collect(), bytes }
            }
            Values::Int(values) => self.in_slots(values, |value, slot| number(value, 0, slot)),
            Values::Decimal(decimals) if decimals.high.is_empty() && matches!(decimals.scales[..], [0..=7]) => {
                let scale = decimals.scales[0] as usize;
                self.in_slots(&decimals.low, |units, slot| number(units, scale, slot))
            }
            Values::Date(values) => self.in_slots(values, |days, slot| {
                slot[..10].copy_from_slice(&Date(days).text());
                Some((0, 10))
            }),
            _ => {
                let mut printed = Printed::blank(self.len());
                (0..self.len()).for_each(|row| printed.replace(row, |out| self.get(row).print(out)));
                printed
            }
        };
        for row in (0..self.len().min(32 * self.validity.len())).filter(|&row| self.is_null(row)) {
            printed.spans[row].1 = 0;
        }
        printed
    }

    /// `print` returns where in its slot it put a value, or `None` to leave it to the general way.
    #[inline(never)]
    fn in_slots<T: Copy>(&self, values: &[T], print: impl Fn(T, &mut Slot) -> Option<(usize, usize)>) -> Printed {
        let (mut bytes, mut unusual) = (vec![0; (values.len() + 1) * size_of::<Slot>()], Vec::new());
        let spans = bytes.as_chunks_mut().0.iter_mut().zip(values).enumerate().map(|(row, (slot, &value))| {
            let (start, end) = print(value, slot).unwrap_or_else(|| {
                unusual.push(row);
                (0, 0)
            });
            ((row * size_of::<Slot>() + start) as u32, (end - start) as u32)
        });
        let mut printed = Printed { spans: spans.collect(), bytes };
        unusual.into_iter().for_each(|row| printed.replace(row, |out| self.get(row).print(out)));
        printed
    }
}

/// Prints up to 16 digits, of which `scale` (at most 7) stand behind the point.
#[inline(always)]
fn number(units: i64, scale: usize, slot: &mut Slot) -> Option<(usize, usize)> {
    const EIGHT_DIGITS: u64 = 100_000_000;
    let mut put = |at: usize, word: u64| slot[at..at + 8].copy_from_slice(&word.to_le_bytes());
    let (magnitude, scale) = (units.unsigned_abs(), scale & 7);
    // The digits end at 17. The one before the point is printed even if it is a zero.
    let (low, start) = if magnitude < EIGHT_DIGITS {
        let low = spread(magnitude as u32);
        (low, 9 + (low | 1 << (56 - 8 * scale)).trailing_zeros() as usize / 8)
    } else if magnitude < EIGHT_DIGITS * EIGHT_DIGITS {
        let high = spread((magnitude / EIGHT_DIGITS) as u32);
        put(1, high ^ ASCII);
        (spread((magnitude % EIGHT_DIGITS) as u32), 1 + high.trailing_zeros() as usize / 8)
    } else {
        return None;
    };
    put(9, low ^ ASCII);
    put(17 - scale, (low ^ ASCII) >> (56 - 8 * scale) & !0xff | u64::from(b'.'));
    slot[start - 1] = b'-';
    Some((start - usize::from(units < 0), 17 + usize::from(scale > 0)))
}

impl Printed {
    /// So many values with no text.
    pub fn blank(rows: usize) -> Self {
        Self { bytes: Vec::new(), spans: vec![(0, 0); rows] }
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        let (start, length) = self.spans[row];
        &self.bytes[start as usize..][..length as usize]
    }

    /// Makes a value whatever `write` appends.
    #[inline]
    pub fn replace(&mut self, row: usize, write: impl FnOnce(&mut Vec<u8>)) {
        // If `write` panics or takes bytes away, no span is left to point at them.
        let (mut bytes, mut spans) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.spans));
        let start = bytes.len();
        write(&mut bytes);
        spans[row] = (start as u32, bytes.len().checked_sub(start).expect("`write` only appends") as u32);
        *self = Self { bytes, spans };
    }

    /// Appends the rows of `columns`, with each column's byte after each of its values.
    #[inline(never)]
    pub fn interleave(mut columns: Vec<(Self, u8)>, out: &mut Vec<u8>) {
        let rows = columns.iter().map(|(column, _)| column.spans.len()).min().unwrap_or(0);
        let mut size = 0_u64;
        for (column, _) in &mut columns {
            column.bytes.extend([0; PADDING]);
            size += (column.bytes.len() + rows) as u64;
        }
        out.reserve(usize::try_from(size + PADDING as u64).unwrap_or(usize::MAX));
        let (to, mut length) = (out.as_mut_ptr(), out.len());
        for row in 0..rows {
            for (column, after) in &columns {
                // SAFETY: every column has this row, its span lies within its bytes, which were
                // padded, and `out` has room for all spans, their separators and the padding.
                unsafe {
                    let &(start, count) = column.spans.get_unchecked(row);
                    copy_padded(column.bytes.as_ptr().add(start as usize), to.add(length), count as usize);
                    length += count as usize + 1;
                    to.add(length - 1).write(*after);
                }
            }
        }
        // SAFETY: all up to `length` was written.
        unsafe { out.set_len(length) };
    }
}
