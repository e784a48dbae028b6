//! Reading a spool's runs back as one, in order.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use batchbox_items::{Chunk, Error, Value};

use super::Spool;
use super::gather::Gather;
use super::rows::{self, Cells, Prefix};
use crate::capability::files::Staged;
use crate::sandbox::MemoryReservation;

/// How much of all runs is read ahead, unless they are very many.
const READ_AHEAD: usize = 8 << 20;

pub struct Runs {
    cursors: BinaryHeap<Cursor>,
    block: usize,
    /// This charges the buffers of the cursors to a tenant.
    reservation: MemoryReservation,
}

/// At a row that it holds all of.
struct Cursor {
    left: Range<u64>,
    buffer: Vec<u8>,
    at: usize,
    prefix: Prefix,
}

impl Cursor {
    fn row(&self) -> &[u8] {
        &self.buffer[self.at..][..rows::length(&self.buffer[self.at..])]
    }

    fn load(&mut self, file: &Staged, block: usize, reservation: &mut MemoryReservation) -> Result<(), Error> {
        loop {
            let held = &self.buffer[self.at..];
            let needed = if held.len() < rows::HEAD { rows::HEAD } else { rows::length(held) };
            let left = (self.left.end - self.left.start) as usize;
            if needed > left || needed < rows::HEAD {
                return Err(damaged());
            } else if held.len() >= needed {
                self.prefix = Prefix::of(rows::key(held));
                return Ok(());
            }
            let length = needed.max(block).min(left);
            reservation.grow(length.saturating_sub(self.buffer.capacity()))?;
            self.buffer.reserve_exact(length.saturating_sub(self.buffer.len()));
            self.buffer.resize(length, 0);
            self.at = 0;
            file.read_at(&mut self.buffer, self.left.start)?;
        }
    }
}

/// The greatest is the next: the least key and, of equal ones, the earlier run.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        other.prefix.compare(&self.prefix, || [other.row(), self.row()]).then(other.left.start.cmp(&self.left.start))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.left == other.left
    }
}

impl Eq for Cursor {}

fn damaged() -> Error {
    Error::new("io.disk", "the file that the step's items wait in is damaged")
}

/// Returns false if a value of `row` needs another type than its field has in `items`, so that the chunk must end.
fn adapt_columns(items: &mut Gather, spool: &Spool, row: &[u8]) -> Result<bool, Error> {
    let mut cells = Cells::of(row);
    cells.cell().ok_or_else(damaged)?;
    while !cells.is_empty() {
        let (slot, value) = cells.cell().ok_or_else(damaged)?;
        if !items.adapt(&spool.state.fields, slot, value) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Runs {
    pub fn open(spool: &Spool) -> Result<Self, Error> {
        let block = (READ_AHEAD / spool.state.runs.len().max(32)).max(16 << 10);
        let mut reservation = spool.reservation.create_sibling("merging the sorted runs");
        let open = |left: &Range<u64>| {
            let mut cursor = Cursor { left: left.clone(), buffer: Vec::new(), at: 0, prefix: Prefix::default() };
            cursor.load(&spool.file, block, &mut reservation).map(|()| cursor)
        };
        let cursors = spool.state.runs.iter().filter(|run| !run.is_empty()).map(open).collect::<Result<_, _>>()?;
        Ok(Self { cursors, block, reservation })
    }

    pub fn left(&self) -> Vec<Range<u64>> {
        self.cursors.iter().map(|cursor| cursor.left.clone()).collect()
    }

    /// That of the next item.
    pub fn key(&self) -> Option<&[u8]> {
        self.cursors.peek().map(|cursor| rows::key(cursor.row()))
    }

    /// The next items, while they have the key `only`. `placed` hears of the label and the place of each.
    pub fn take(
        &mut self,
        spool: &Spool,
        (count, mut room): (u32, usize),
        only: Option<&[u8]>,
        mut placed: impl FnMut(usize, Value<'_>),
    ) -> Result<Chunk, Error> {
        let mut items = Gather::default();
        items.fit(&spool.state.fields, count.min(1000) as usize);
        let has_mixed_field = spool.state.fields.has_mixed_field();
        while items.len() < count
            && room > 0
            && only.is_none_or(|only| self.key() == Some(only))
            && let Some(mut cursor) = self.cursors.peek_mut()
        {
            if has_mixed_field && !adapt_columns(&mut items, spool, cursor.row())? {
                break;
            }
            let (mut cells, length) = (Cells::of(cursor.row()), cursor.row().len());
            cells.cell().map(|(label, place)| placed(label, place)).ok_or_else(damaged)?;
            while !cells.is_empty() {
                cells.cell().map(|(slot, value)| items.set(slot, value)).ok_or_else(damaged)?;
            }
            items.end_item();
            room = room.saturating_sub(length);
            if cursor.left.start + length as u64 == cursor.left.end {
                PeekMut::pop(cursor);
            } else {
                (cursor.at, cursor.left.start) = (cursor.at + length, cursor.left.start + length as u64);
                if let Err(error) = cursor.load(&spool.file, self.block, &mut self.reservation) {
                    PeekMut::pop(cursor);
                    return Err(error);
                }
            }
        }
        Ok(items.finish())
    }
}
