//! The rules of `wit/types.wit`, for data that a plugin returned. Once a value has passed, nothing
//! else in this crate panics on it.

use std::collections::HashSet;

use serde::de::IgnoredAny;

use crate::{
    Blobs, Chunk, Column, Date, Decimal, Decimals, Failure, Piece, Processed, Records, Slice, Span, Texts, Timestamp,
    Values, Written,
};

/// What is wrong, if anything is.
type Checked = Result<(), String>;

fn require(holds: bool, fault: &str) -> Checked {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

/// Like `Iterator::all`, but with no early exit, so that it vectorises.
fn every<T>(values: impl IntoIterator<Item = T>, holds: impl Fn(T) -> bool) -> bool {
    values.into_iter().fold(true, |all, value| all & holds(value))
}

fn never_fall(values: &[u32]) -> bool {
    every(values.iter().zip(values.iter().skip(1)), |(a, b)| a <= b)
}

fn rise_below(indexes: impl Iterator<Item = u32>, len: usize) -> bool {
    indexes.map(|index| index as usize).chain([len]).is_sorted_by(|a, b| a < b)
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

impl Chunk {
    pub fn check(&self) -> Checked {
        require(self.len == 0 || !self.columns.is_empty(), "the items have no fields")?;
        let mut names = HashSet::with_capacity(self.columns.len());
        self.columns.iter().try_for_each(|column| {
            require(names.insert(&column.name), "it stands twice")
                .and_then(|()| column.check(self.len as usize))
                .map_err(|fault| format!("column {:?}: {fault}", column.name))
        })
    }
}

impl Column {
    fn check(&self, len: usize) -> Checked {
        if self.len() != len {
            return Err(format!("it has {} values for {len} items", self.len()));
        }
        match &self.values {
            Values::Int(_) | Values::Float(_) | Values::Bool(_) => Ok(()),
            Values::Text(texts) => texts.check(),
            Values::Json(texts) => {
                texts.check()?;
                require((0..len).all(|row| self.is_null(row) || is_json(texts.get(row))), "a value is not JSON")
            }
            Values::Bytes(Blobs { data, offsets }) => check_offsets(offsets, data.len()),
            Values::Decimal(decimals) => decimals.check(),
            Values::Date(days) => require(every(days, |day| Date::DAYS.contains(day)), "a date is out of range"),
            Values::Timestamp(micros) => {
                require(every(micros, |micro| Timestamp::MICROS.contains(micro)), "a timestamp is out of range")
            }
        }
    }
}

fn check_offsets(offsets: &[u32], size: usize) -> Checked {
    let span_the_data = offsets.first() == Some(&0) && offsets.last() == Some(&(size as u32));
    require(span_the_data && never_fall(offsets), "its offsets are out of range or out of order")
}

impl Texts {
    fn check(&self) -> Checked {
        check_offsets(&self.offsets, self.data.len())?;
        let whole = self.data.is_ascii() || every(&self.offsets, |&at| self.data.is_char_boundary(at as usize));
        require(whole, "an offset cuts a character")
    }
}

impl Decimals {
    fn check(&self) -> Checked {
        let len = self.low.len();
        require([0, len].contains(&self.high.len()), "its high and low words differ in number")?;
        require([1, len].contains(&self.scales.len()), "its scales and values differ in number")?;
        require(every(&self.scales, |&scale| scale as u8 <= Decimal::DIGITS), "a scale is out of range")?;
        let fit = (0..self.high.len()).all(|row| Decimal::checked_new(self.units(row), 0).is_some());
        require(fit, "a decimal has more than 38 digits")
    }
}

impl Records {
    pub fn check(&self, max_records: u32) -> Checked {
        self.items.check()?;
        let met = self.items.len as usize + self.unreadable.len();
        require(met <= max_records as usize, "there are more records than were asked for")?;
        self.places.check(met).map_err(|fault| format!("the places: {fault}"))?;
        let in_order = rise_below(self.unreadable.iter().map(|bad| bad.index), met);
        require(in_order, "the unreadable records are out of range or out of order")?;
        require(self.unreadable.iter().all(|bad| is_json(&bad.content)), "an unreadable record's content is not JSON")
    }
}

impl Processed {
    /// `given` is the number of items that the processor was given.
    pub fn check(&self, given: u32) -> Checked {
        // With `keep`, a processor that only filters needs no columns of its own.
        if !(self.keep && self.items.columns.is_empty()) {
            self.items.check()?;
        }
        require(self.origins.len() == self.items.len as usize, "the origins and items differ in number")?;
        let in_order = never_fall(&self.origins) && self.origins.last().is_none_or(|&last| last < given);
        require(in_order, "the origins are out of range or out of order")?;
        Failure::check_all(&self.failures, given)?;
        let apart = self.failures.iter().all(|failure| self.origins.binary_search(&failure.item).is_err());
        require(apart, "an item both failed and has an output")
    }
}

impl Failure {
    /// `given` is the number of items that the plugin was given.
    pub fn check_all(failures: &[Self], given: u32) -> Checked {
        let in_order = rise_below(failures.iter().map(|failure| failure.item), given as usize);
        require(in_order, "the failures are out of range or out of order")
    }
}

impl Slice {
    /// `count` were asked for, of inputs with these sizes.
    pub fn check_all(slices: &[Self], count: u32, sizes: &[u64]) -> Checked {
        require((1..=count as usize).contains(&slices.len()), "there are no slices, or more than were asked for")?;
        let mut next = (0, 0);
        for (number, slice) in slices.iter().enumerate() {
            require(slice.spans.is_sorted_by(|a, b| a.file < b.file), "a slice has two spans of one file")?;
            for &Span { file, start, end } in &slice.spans {
                let size = sizes.get(file as usize).copied().filter(|&size| start <= end && end <= size);
                let size = size.ok_or(format!("partition {number} lies outside the input"))?;
                if (file, start) != next {
                    let fault = if (file, start) > next { "leaves a gap" } else { "overlaps the one" };
                    return Err(format!("partition {number} {fault} before it"));
                }
                next = if end == size { (file + 1, 0) } else { (file, end) };
            }
        }
        require(next == (sizes.len() as u32, 0), "the last partition leaves a gap after it")
    }
}

impl Piece {
    pub fn check_all(pieces: &[Self], partitions: &[Written]) -> Checked {
        let exists = |span: &Span| {
            partitions.get(span.file as usize).is_some_and(|file| span.start <= span.end && span.end <= file.size)
        };
        require(
            pieces.iter().all(|piece| !matches!(piece, Self::Copy(span) if !exists(span))),
            "a piece lies outside its file",
        )
    }
}
