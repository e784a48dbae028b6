//! Filling a column from many spans of one text, for readers of text formats.

use std::ops::Range;

use crate::append::{PADDING, copy_padded};
use crate::digits::number_before;
use crate::{Column, Notation, Texts, Type, Values, date};

impl Column {
    /// Does what [`Self::push_parsed`] does for each of `spans`, several times faster, for as long as
    /// they are spelt in the usual way. Returns how many it pushed, which may be none; the caller
    /// deals with the next one and calls again.
    #[inline(always)]
    pub fn extend_usual(
        &mut self,
        text: &str,
        spans: impl ExactSizeIterator<Item = Range<usize>>,
        ty: Type,
        notation: Notation,
    ) -> usize {
        let bytes = text.as_bytes();
        match (&mut self.values, ty) {
            (Values::Text(texts), _) => extend_texts(texts, text, spans),
            (Values::Int(values), _) => {
                extend(values, spans, move |span| signed(bytes, span, |end, count| number_before(bytes, end, count)))
            }
            (Values::Date(values), _) => extend(values, spans, move |span| Some(date::iso(bytes.get(span)?)?.0)),
            (Values::Decimal(decimals), Type::Decimal(Some(scale @ 1..=8)))
                if decimals.high.is_empty() && decimals.scales == [scale as i8] =>
            {
                let (places, unit) = (usize::from(scale), 10_u64.pow(scale.into()));
                let marks = b".,"
                    .map(|mark| if notation.decimal_mark.admits(mark, places) { u16::from(mark) } else { u16::MAX });
                extend(&mut decimals.low, spans, move |span| {
                    signed(bytes, span, |end, count| {
                        let whole = count.checked_sub(places + 1).filter(|&whole| whole <= 10)?;
                        let mark = u16::from(*bytes.get(end - places - 1)?);
                        let units =
                            number_before(bytes, end - places - 1, whole)? * unit + number_before(bytes, end, places)?;
                        (mark == marks[0] || mark == marks[1]).then_some(units)
                    })
                })
            }
            _ => 0,
        }
    }
}

/// `magnitude` gets the end and the length of what follows the sign.
#[inline(always)]
fn signed(bytes: &[u8], span: Range<usize>, magnitude: impl Fn(usize, usize) -> Option<u64>) -> Option<i64> {
    let negative = *bytes.get(span.start)? == b'-';
    let magnitude = magnitude(span.end, span.end.wrapping_sub(span.start + usize::from(negative)))? as i64;
    Some(if negative { -magnitude } else { magnitude })
}

/// Keeps the length in a register, where `push` would load and store it for each value. Each
/// type's loop is a function of its own, which leaves it the most registers.
#[inline(never)]
fn extend<T>(
    values: &mut Vec<T>,
    spans: impl ExactSizeIterator<Item = Range<usize>>,
    mut parse: impl FnMut(Range<usize>) -> Option<T>,
) -> usize {
    values.reserve(spans.len());
    let mut count = 0;
    for (slot, span) in values.spare_capacity_mut().iter_mut().zip(spans) {
        let Some(value) = parse(span) else { break };
        slot.write(value);
        count += 1;
    }
    // SAFETY: that many slots were written.
    unsafe { values.set_len(values.len() + count) };
    count
}

#[inline(always)]
fn extend_texts(texts: &mut Texts, text: &str, spans: impl ExactSizeIterator<Item = Range<usize>>) -> usize {
    // SAFETY: only whole `str`s are appended.
    let data = unsafe { texts.data.as_mut_vec() };
    data.reserve(2 * PADDING);
    let (to, room, mut length) = (data.as_mut_ptr(), data.capacity() - PADDING, data.len());
    let last = text.len().saturating_sub(PADDING);
    let count = extend(&mut texts.offsets, spans, move |span| {
        let value = text.get(span.clone()).filter(|value| span.end < last && length + value.len() <= room)?;
        // SAFETY: both ends were just checked to have the padding after them.
        unsafe { copy_padded(text.as_ptr().add(span.start), to.add(length), value.len()) };
        length += value.len();
        Some(length as u32)
    });
    if count > 0 {
        // SAFETY: all up to the last offset was just copied.
        unsafe { data.set_len(texts.offsets[texts.offsets.len() - 1] as usize) };
    }
    count
}
