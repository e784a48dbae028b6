//! What the standard plugins share.

pub mod json;
mod reader;
mod record;
pub mod rules;
mod split;
mod stream;
pub mod title;

use std::collections::BTreeMap;

use batchbox_sdk::{
    Chunk, Column, Error, InputFile, Piece, Records, Result, Span, Unreadable, Values, Written, open_input,
};

pub use reader::{Format, FormatReader, LineFormat, LinePlace};
pub use record::{Record, Typing, is_same};
pub use split::slices;
pub use stream::{Offset, Stream};

pub const MAX_COLUMNS: usize = 16_384;

/// How deep a record's values may nest.
pub const MAX_DEPTH: usize = 100;

pub fn input(index: u32) -> Result<InputFile> {
    open_input(index).ok_or_else(|| wrong("the reader was given no `input`"))
}

pub fn wrong(message: impl std::fmt::Display) -> Error {
    Error::new("job.settings", message)
}

/// A fault in a file that no reader could get past.
pub fn broken(message: impl std::fmt::Display) -> Error {
    Error::new("job.input", message)
}

pub fn too_deep() -> String {
    format!("its values nest deeper than the limit of {MAX_DEPTH}")
}

/// `all` has a row for each of `places`, the bad ones too.
pub fn records(all: Chunk, bad: BTreeMap<u32, Unreadable>, source: String, unit: &str, places: Vec<i64>) -> Records {
    let good = || (0..all.len).filter(|row| !bad.contains_key(row)).collect::<Vec<_>>();
    let items = if bad.is_empty() { all } else { all.take(&good()) };
    let places = Column { name: unit.to_owned(), values: Values::Int(places), validity: Vec::new() };
    Records { items, unreadable: bad.into_values().collect(), source, places }
}

/// The columns that a writer's `columns` names, or all.
pub fn chosen<'a>(items: &'a Chunk, names: &[String]) -> Result<Vec<&'a Column>> {
    if names.is_empty() {
        return Ok(items.columns.iter().collect());
    }
    names.iter().filter_map(|name| items.column(name, false).transpose()).collect()
}

/// The rows of a column of text that have a special byte.
#[inline]
pub fn rows_with(column: &Column, is_special: impl Fn(u8) -> bool) -> Vec<usize> {
    let (Values::Text(texts) | Values::Json(texts)) = &column.values else { return Vec::new() };
    let (mut rows, mut row) = (Vec::new(), 0);
    // With no early exit, a block is tested at once.
    let has_any = |(_, block): &(usize, &[u8])| block.iter().fold(false, |any, &byte| any | is_special(byte));
    for (number, block) in texts.data.as_bytes().chunks(32).enumerate().filter(has_any) {
        for (at, _) in (32 * number..).zip(block).filter(|(_, byte)| is_special(**byte)) {
            row += texts.offsets[row + 1..].iter().take_while(|&&end| end as usize <= at).count();
            rows.extend((rows.last() != Some(&row)).then_some(row));
        }
    }
    rows
}

/// The pieces of a file that has all of each partition's, one after the other.
pub fn concatenated(partitions: &[Written]) -> Vec<Piece> {
    enclosed(partitions, 0, 0)
}

/// The same for files that each start and end with so many bytes, which the whole has once.
pub fn enclosed(partitions: &[Written], start: u64, end: u64) -> Vec<Piece> {
    let last = partitions.len() as u32 - 1;
    let piece = |(file, written): (u32, &Written)| {
        Piece::Copy(Span {
            file,
            start: if file == 0 { 0 } else { start },
            end: written.size - if file == last { 0 } else { end },
        })
    };
    (0..).zip(partitions).map(piece).collect()
}
