//! Merging readers whose items are in order, into chunks that split no group. `group-by` merges one reader.
//!
//! A chunk may end in the middle of what a reader has read. Its checkpoint then has the reader as it was
//! before that, and the last key. A restart reads on from there, and passes over the items up to that key.
//! The checksum of the file ends before those items, so the checkpoint has a checksum of their values.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use batchbox_items::{Chunk, Column, Error, Type, Value};
use serde::{Deserialize, Serialize};

use super::gather::{Fields, Gather};
use super::{Keys, Source, rows};
use crate::capability::files::Mark;
use crate::engine::Step;
use crate::engine::batch::{Batch, Failed, Fault, Group};
use crate::engine::checkpoint::Saved;
use crate::engine::setup::START_OVER;
use crate::engine::stage::Bound;

/// A group is held in memory, and then given to a plugin in one call.
const MAX_GROUP: usize = 64 << 20;

/// How far past its saved state a reader's records are committed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cut {
    key: Vec<u8>,
    records: u32,
    /// Those of all items so far.
    fields: Fields,
    /// The sum of the checksums of the items among those records, if they come from files.
    checksum: Option<u32>,
    /// The bytes of the files that had been read by then, by the index of the input.
    #[serde(default)]
    read_ahead: BTreeMap<usize, Mark>,
}

impl Cut {
    /// Drops the checksum of the items if their bytes are unchanged, as the reader's settings may change their values.
    pub fn verify_bytes(&mut self, files: &[PathBuf]) {
        let is_unchanged = |(&index, mark): (&usize, &Mark)| mark.matches(&files[index]).unwrap_or(false);
        if !self.read_ahead.is_empty() && self.read_ahead.iter().all(is_unchanged) {
            self.checksum = None;
        }
    }
}

pub struct Merger<'a> {
    feeds: Vec<Feed<'a>>,
    out: Out<'a>,
}

/// The chunk in the making, and what lasts from one to the next.
struct Out<'a> {
    step: &'a Step,
    fields: Fields,
    types: Vec<Option<Type>>,
    /// Of the last item.
    key: Vec<u8>,
    batch: Batch,
    items: Gather,
    records: Vec<Option<u32>>,
    /// Where the last group starts in `items`.
    group_row: u32,
}

/// A reader, and what it has last read.
struct Feed<'a> {
    bound: &'a Bound<'a>,
    read: Source<'a>,
    /// From before `batch`.
    saved: Saved,
    batch: Batch,
    group: Group,
    failed: VecDeque<Failed>,
    keys: Keys,
    /// The field of each column, once one of the batch's items has its turn.
    slots: Option<Vec<usize>>,
    item_size: usize,
    /// The next item, and how many records are dealt with.
    row: usize,
    passed: u32,
    /// After a restart, how many of the records from the start of `batch` on are committed.
    committed: Option<u32>,
    /// After a restart, the checksum that the committed items from the start of `batch` on must have.
    expected_checksum: Option<u32>,
    /// The checksum of the first `checksum_row_count` items of `batch`.
    checksum: u32,
    checksum_row_count: usize,
}

impl<'a> Merger<'a> {
    pub fn source(step: &'a Step, readers: impl Iterator<Item = (&'a Bound<'a>, &'a Saved, Source<'a>)>) -> Source<'a> {
        let feed = |(bound, from, read): (_, &Saved, _)| {
            let (group, failed, keys, slots) = Default::default();
            let (saved, batch, committed) = (from.unmoved(), Batch::empty(), from.cut.as_ref().map(|cut| cut.records));
            Feed {
                bound,
                read,
                saved,
                batch,
                group,
                failed,
                keys,
                slots,
                item_size: 0,
                row: 0,
                passed: 0,
                committed,
                expected_checksum: from.cut.as_ref().and_then(|cut| cut.checksum),
                checksum: 0,
                checksum_row_count: 0,
            }
        };
        let feeds: Vec<_> = readers.map(feed).collect();
        let (key, fields) = feeds[0].saved.cut.clone().map(|cut| (cut.key, cut.fields)).unwrap_or_default();
        let (types, items, records) = Default::default();
        let mut merger =
            Self { feeds, out: Out { step, fields, types, key, batch: Batch::empty(), items, records, group_row: 0 } };
        Box::new(move |wanted| merger.gather(wanted).map_or_else(Batch::failure, |()| merger.seal()))
    }

    fn gather(&mut self, wanted: u32) -> Result<(), Fault> {
        let (out, mut size, mut group_start) = (&mut self.out, 0, 0);
        out.items.fit(&out.fields, 0);
        loop {
            for feed in &mut self.feeds {
                if !feed.fill(wanted, out)? {
                    return Ok(());
                }
            }
            let waiting = self.feeds.iter_mut().filter(|feed| !feed.batch.last);
            let Some(feed) = waiting.min_by(|a, b| a.key().cmp(b.key())) else {
                out.batch.last = out.batch.places.is_empty();
                return Ok(());
            };
            if feed.key() < &out.key[..] {
                let names: Vec<_> = out.step.order.groups.iter().map(|by| by.name.as_str()).collect();
                let hint = "add `sort`, or give numbers and dates their `types`";
                return Err(feed.fault(format!("it is out of order by {}; {hint}", names.join(", "))));
            } else if feed.key() != out.key {
                if out.len() >= wanted || size >= out.step.chunks.bytes as usize {
                    return Ok(());
                }
                feed.key().clone_into(&mut out.key);
                out.batch.starts.push(out.batch.places.len() as u32);
                (group_start, out.group_row) = (size, out.items.len());
            } else if size - group_start > MAX_GROUP {
                return Err(feed.fault(format!("its group is larger than the limit of {} MiB", MAX_GROUP >> 20)));
            }
            size += feed.item_size;
            feed.give(out)?;
        }
    }

    fn seal(&mut self) -> Batch {
        let out = &mut self.out;
        out.group_row = 0;
        let mut batch = std::mem::replace(&mut out.batch, Batch::empty());
        batch.groups.push(Group::new(std::mem::take(&mut out.records), std::mem::take(&mut out.items).finish()));
        for feed in &mut self.feeds {
            if batch.last {
                feed.batch.saved.drain(..).for_each(|saved| feed.saved.advance(saved));
            }
            let is_resuming = feed.committed.is_some();
            let reads_files = !feed.bound.inputs.is_empty() && feed.bound.spool.is_none();
            let read_ahead = feed.batch.saved.first().filter(|_| !is_resuming).map(|saved| saved.inputs.clone());
            let cut = Cut {
                checksum: if is_resuming {
                    feed.expected_checksum
                } else {
                    reads_files.then(|| feed.compute_checksum())
                },
                read_ahead: read_ahead.unwrap_or_default(),
                key: out.key.clone(),
                records: feed.committed.unwrap_or(feed.passed),
                fields: out.fields.clone(),
            };
            batch.saved.push(Saved { cut: Some(cut), ..feed.saved.take() });
        }
        batch
    }
}

impl Out<'_> {
    /// The groups before the last keep the fields that they have, so that those do not depend on where chunks end.
    fn admit(&mut self, items: &Chunk) -> Vec<usize> {
        let (before, slots) = (self.fields.clone(), self.fields.admit(items));
        if self.fields != before {
            self.split_off_earlier_groups();
        }
        self.items.fit(&self.fields, 0);
        slots
    }

    fn split_off_earlier_groups(&mut self) {
        let row = std::mem::take(&mut self.group_row);
        if row > 0 {
            let records = self.records.drain(..row as usize).collect();
            self.batch.groups.push(Group::new(records, self.items.split_off_front(row)));
        }
    }

    /// Returns false if an earlier item of the last group has a value that cannot share a column with `value`.
    fn adapt_column(&mut self, slot: usize, value: Value<'_>) -> bool {
        self.items.adapt(&self.fields, slot, value) || {
            self.split_off_earlier_groups();
            self.items.adapt(&self.fields, slot, value)
        }
    }

    /// How many items the chunk has.
    fn len(&self) -> u32 {
        self.batch.groups.iter().map(|group| group.items.len).sum::<u32>() + self.items.len()
    }
}

impl Feed<'_> {
    fn key(&self) -> &[u8] {
        self.keys.get(self.row)
    }

    fn record(&self) -> Option<u32> {
        self.group.records.get(self.row).copied().flatten()
    }

    fn fault(&self, message: String) -> Fault {
        self.bound.fault(Error::new("job.order", format!("{}: {message}", self.batch.source_of(self.record()))))
    }

    /// Gets to its next item or its end. Returns false if there is first a batch with no items to commit.
    fn fill(&mut self, wanted: u32, out: &mut Out) -> Result<bool, Fault> {
        loop {
            match self.record() {
                Some(record) if self.committed.is_some() && self.key() <= &out.key[..] => {
                    self.pass(record + 1, out);
                    self.row += 1;
                }
                None if !self.batch.last => {
                    let (records, was_read) = (self.batch.places.len() as u32, !self.batch.saved.is_empty());
                    self.check_unchanged(self.committed.is_none_or(|committed| self.passed <= committed))?;
                    self.pass(records, out);
                    if let Some(expected) = self.expected_checksum {
                        self.expected_checksum = Some(expected.wrapping_sub(self.compute_checksum()));
                    }
                    (self.checksum, self.checksum_row_count) = (0, self.row);
                    self.batch.saved.drain(..).for_each(|saved| self.saved.advance(saved));
                    (self.committed, self.passed) =
                        (self.committed.map(|committed| committed.saturating_sub(records)), 0);
                    self.batch = Batch::empty();
                    if was_read && self.group.items.len == 0 && out.len() == 0 {
                        return Ok(false);
                    }
                    self.read(wanted, out)?;
                }
                _ => {
                    let committed = self.committed.take();
                    let expected_checksum = self.expected_checksum.take();
                    let is_unchanged = expected_checksum.is_none_or(|expected| expected == self.compute_checksum());
                    self.check_unchanged(is_unchanged)?;
                    return self.check_unchanged(committed.is_none_or(|records| records == self.passed)).map(|()| true);
                }
            }
        }
    }

    /// Returns the sum of the checksums of the items of `batch` that are dealt with.
    fn compute_checksum(&mut self) -> u32 {
        let mut bytes = Vec::new();
        for row in self.checksum_row_count..self.row {
            bytes.clear();
            for (index, column) in self.group.items.columns.iter().enumerate() {
                if !column.is_null(row) {
                    rows::cell(index, column.get(row), &mut bytes);
                }
            }
            self.checksum = self.checksum.wrapping_add(crc32fast::hash(&bytes));
        }
        self.checksum_row_count = self.row;
        self.checksum
    }

    /// A table may gain and lose rows behind its reader. A file may not.
    fn check_unchanged(&self, is_unchanged: bool) -> Result<(), Fault> {
        if is_unchanged || self.bound.inputs.is_empty() {
            return Ok(());
        }
        let message =
            format!("records that are committed have changed, before {}", self.batch.source_of(self.record()));
        Err(self.bound.fault(Error::new("job.order", format!("{message}; {START_OVER}"))))
    }

    fn read(&mut self, wanted: u32, out: &mut Out) -> Result<(), Fault> {
        self.batch = (self.read)(wanted);
        self.batch.fault.take().map_or(Ok(()), Err)?;
        (self.group, self.row) = (self.batch.groups.pop().unwrap_or_default(), 0);
        self.checksum_row_count = 0;
        self.failed = std::mem::take(&mut self.batch.failed).into();
        let items = &mut self.group.items;
        if let Some(name) = self.bound.plugin.alias.as_ref().filter(|_| items.len > 0 || !items.columns.is_empty()) {
            if items.find("record").is_some() {
                let cause = "`as` would replace the items' own field `record`; rename that in a step before";
                return Err(self.bound.fault(Error::new("job.columns", cause)));
            }
            let columns = vec![Column::of("record", Value::Text(name)).take(&vec![0; items.len as usize])];
            let rows: Vec<_> = (0..items.len).collect();
            *items = Chunk { len: items.len, columns }.keeping(items, &rows);
        }
        self.keys = Keys::of(items, &out.step.order.groups, &mut out.types).map_err(|error| self.bound.fault(error))?;
        // From the first item on, each has the fields of all readers.
        (self.slots, self.item_size) =
            (out.key.is_empty().then(|| out.admit(items)), items.size() / items.len.max(1) as usize);
        Ok(())
    }

    /// Hands on the bad records before `end`.
    fn pass(&mut self, end: u32, out: &mut Out) {
        while let Some(failed) = self.failed.pop_front_if(|failed| failed.record < Some(end)) {
            if let Some(record) = failed.record.filter(|&record| record >= self.committed.unwrap_or(0)) {
                let record = Some(out.batch.add_from(&self.batch, record));
                out.batch.failed.push(Failed { record, ..failed });
            }
        }
        self.passed = end;
    }

    /// Hands on its next item.
    fn give(&mut self, out: &mut Out) -> Result<(), Fault> {
        let Some(record) = self.record() else { return Ok(()) };
        self.pass(record + 1, out);
        let slots = self.slots.get_or_insert_with(|| out.admit(&self.group.items));
        if out.fields.has_mixed_field() {
            let mut columns = self.group.items.columns.iter().zip(&*slots);
            if let Some((column, _)) = columns.find(|&(column, &slot)| !out.adapt_column(slot, column.get(self.row))) {
                let message = format!(
                    "`{}` is {} here, and has another type in an earlier item of its group; give it one in `types`",
                    column.name,
                    column.ty()
                );
                return Err(self.fault(message));
            }
        }
        out.records.push(Some(out.batch.add_from(&self.batch, record)));
        for (column, &slot) in self.group.items.columns.iter().zip(&*slots) {
            out.items.set(slot, column.get(self.row));
        }
        out.items.end_item();
        self.row += 1;
        Ok(())
    }
}
