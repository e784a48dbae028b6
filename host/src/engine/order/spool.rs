//! A staged file that items wait in, in runs that are each in order.

use std::ops::Range;
use std::sync::Arc;

use batchbox_items::{Chunk, Error, Type, Value};
use serde::{Deserialize, Serialize};

use super::gather::Fields;
use super::{Keys, rows};
use crate::capability::files::{Mark, Staged};
use crate::engine::batch::Batch;
use crate::sandbox::MemoryReservation;

/// A spool does not spill less than this for lack of memory, as each run needs a buffer during the merge.
const MIN_EARLY_SPILL_BYTES: usize = 1 << 20;

/// What a checkpoint holds of a spool.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spooled {
    pub mark: Mark,
    pub(super) fields: Arc<Fields>,
    /// Of the places that items came from.
    pub(super) labels: Arc<Vec<Arc<str>>>,
    /// Those of the keys.
    pub(super) types: Vec<Option<Type>>,
    /// What is left of each.
    pub(super) runs: Vec<Range<u64>>,
    /// Whether all items are in.
    pub(super) complete: bool,
}

pub struct Spool {
    pub(super) file: Arc<Staged>,
    pub state: Spooled,
    /// Those that are not in the file yet.
    rows: Vec<u8>,
    entries: Vec<Entry>,
    /// This charges `rows` and `entries` to a tenant.
    pub(super) reservation: MemoryReservation,
}

/// A row in memory.
struct Entry {
    prefix: rows::Prefix,
    start: u32,
}

impl Spool {
    pub fn open(file: Arc<Staged>, state: Spooled) -> Result<Self, Error> {
        file.rewind(state.mark)?;
        Ok(Self { file, state, rows: Vec::new(), entries: Vec::new(), reservation: MemoryReservation::default() })
    }

    /// Charges its buffers, and those of the runs that are read from it, to the quota of `reservation`.
    pub fn charge_to(self, reservation: MemoryReservation) -> Self {
        Self { reservation, ..self }
    }

    /// Charges what waits in memory, and returns whether that must be spilled now. It must be at `max_bytes`, and
    /// when it is larger than the part of the tenant's quota that is still free.
    pub fn check_spill_due(&mut self, max_bytes: usize) -> Result<bool, Error> {
        self.reservation.grow_to(self.size())?;
        Ok(self.size() >= max_bytes.min(self.reservation.get_available_bytes().max(MIN_EARLY_SPILL_BYTES)))
    }

    /// Of what waits in memory.
    pub fn size(&self) -> usize {
        self.rows.len() + size_of_val(&self.entries[..])
    }

    /// `origins` has the record of each item.
    pub fn add(&mut self, items: &Chunk, keys: &Keys, origins: Option<(&Batch, &[Option<u32>])>) {
        let (slots, out) = (Arc::make_mut(&mut self.state.fields).admit(items), &mut self.rows);
        let labels = &mut self.state.labels;
        if let Some(label) =
            origins.and_then(|(batch, _)| batch.labels.first()).filter(|&new| labels.last() != Some(new))
        {
            Arc::make_mut(labels).push(label.clone());
        }
        for row in 0..items.len as usize {
            let (start, key) = (out.len(), keys.get(row));
            rows::begin(key, out);
            let place = origins.and_then(|(batch, records)| Some(batch.places.get(records[row]? as usize)));
            rows::cell(labels.len().saturating_sub(1), place.unwrap_or(Value::Null), out);
            for (column, &slot) in items.columns.iter().zip(&slots).filter(|(column, _)| !column.is_null(row)) {
                rows::cell(slot, column.get(row), out);
            }
            rows::end(&mut out[start..]);
            self.entries.push(Entry { prefix: rows::Prefix::of(key), start: start as u32 });
        }
    }

    /// Writes what waits as a new run, by its keys and else in the order that it came.
    pub fn spill(&mut self) -> Result<(), Error> {
        const BLOCK: usize = 1 << 20;
        let row = |entry: &Entry| &self.rows[entry.start as usize..];
        self.entries
            .sort_unstable_by(|a, b| a.prefix.compare(&b.prefix, || [row(a), row(b)]).then(a.start.cmp(&b.start)));
        let mut block = Vec::new();
        for row in self.entries.iter().map(row) {
            block.extend_from_slice(&row[..rows::length(row)]);
            if block.len() >= BLOCK {
                self.file.append(&block)?;
                block.clear();
            }
        }
        self.file.append(&block)?;
        self.state.runs.push(self.state.mark.length..self.file.mark().length);
        self.written();
        Ok(())
    }

    /// Writes what waits as it came, at the end of the only run.
    pub fn append(&mut self) -> Result<(), Error> {
        self.file.append(&self.rows)?;
        self.state.runs = std::iter::once(0..self.file.mark().length).collect();
        self.written();
        Ok(())
    }

    fn written(&mut self) {
        self.state.mark = self.file.mark();
        self.rows.clear();
        self.entries.clear();
    }

    /// Gives its memory back.
    pub fn complete(&mut self) {
        (self.rows, self.entries, self.state.complete) = (Vec::new(), Vec::new(), true);
        self.reservation.release();
    }
}
