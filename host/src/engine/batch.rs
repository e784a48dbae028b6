//! A chunk on its way through the pipeline.

use std::sync::Arc;
use std::time::Duration;

use batchbox_items::{Chunk, Column, Error, Json, Type, Value};

use super::Step;
use super::checkpoint::Saved;

pub struct Batch {
    /// Its place in the order that the reader made them in.
    pub sequence: u64,
    /// How many records its part has read before it. Only the last stages are told.
    pub first: i64,
    /// What `places` count, as in `payments.csv line`: one for all records, or one for each.
    pub labels: Vec<Arc<str>>,
    /// Where each record is, good or bad.
    pub places: Column,
    /// The checksum of each of a file's records, if a plugin may ask for the keys of items.
    pub checksums: Vec<u32>,
    /// If the step has groups, the first record of each.
    pub starts: Vec<u32>,
    /// The items that are still on their way. There are several groups after a call was narrowed.
    pub groups: Vec<Group>,
    pub filtered: i64,
    pub failed: Vec<Failed>,
    /// The error of a call that no item can be blamed for. Later stages pass such a batch by.
    pub fault: Option<Fault>,
    /// The stages so far, as they were at the end of this chunk.
    pub saved: Vec<Saved>,
    /// The batch after the last record, in which the stages finish.
    pub last: bool,
    pub cost: Cost,
}

/// What a batch has taken of its stages so far.
#[derive(Default)]
pub struct Cost {
    pub working: Duration,
    pub saving: Duration,
    /// The most bytes of items that a stage was given.
    pub bytes: usize,
}

/// Items, and the index of the record that each came from. An item that `finish` returned has none.
#[derive(Default)]
pub struct Group {
    pub items: Chunk,
    pub records: Vec<Option<u32>>,
    /// What tells each item from all others of its part, if a plugin may ask.
    pub names: Vec<String>,
}

/// An error, and the index of the plugin that it came from.
#[derive(Clone)]
pub struct Fault {
    pub stage: usize,
    pub error: Error,
}

/// An item that failed.
pub struct Failed {
    pub record: Option<u32>,
    pub fault: Fault,
    /// The item as the stage got it.
    pub content: Json,
}

impl Batch {
    pub fn empty() -> Self {
        let places = Column::new("", Type::Int, 0);
        let (labels, checksums, starts, groups, failed, saved) = Default::default();
        Self {
            sequence: 0,
            first: 0,
            labels,
            places,
            checksums,
            starts,
            groups,
            filtered: 0,
            failed,
            fault: None,
            saved,
            last: false,
            cost: Cost::default(),
        }
    }

    pub fn failure(fault: Fault) -> Self {
        Self { fault: Some(fault), ..Self::empty() }
    }

    /// Adds a record, and returns its index.
    pub fn add(&mut self, label: &Arc<str>, place: Value<'_>) -> u32 {
        let record = self.places.len();
        if !matches!(&self.labels[..], [only] if Arc::ptr_eq(only, label) || only == label) {
            self.labels.resize(record, self.labels.first().unwrap_or(label).clone());
            self.labels.push(label.clone());
        }
        self.places.push_any(place);
        record as u32
    }

    /// The same, for a record of another batch.
    pub fn add_from(&mut self, other: &Self, record: u32) -> u32 {
        self.add(other.label(record), other.places.get(record as usize))
    }

    fn label(&self, record: u32) -> &Arc<str> {
        self.labels.get(record as usize).unwrap_or(&self.labels[0])
    }

    /// For the items as the readers have given them.
    pub fn take_checksums(&mut self) {
        self.checksums = vec![0; self.places.len()];
        for Group { items, records, .. } in &self.groups {
            let columns: Vec<_> = items.columns.iter().map(Column::print).collect();
            for (row, record) in records.iter().enumerate().filter_map(|(row, record)| Some((row, (*record)?))) {
                let mut checksum = crc32fast::Hasher::new();
                for value in columns.iter().map(|column| column.get(row)).filter(|value| !value.is_empty()) {
                    checksum.update(value);
                    checksum.update(b"\0");
                }
                self.checksums[record as usize] = checksum.finalize();
            }
        }
    }

    /// Names its items the same on every try, wherever chunks end. A table's rows are told apart by their
    /// keys, as others may come between them. A file's are counted, and one that takes the place of another in a mended
    /// file does not get its name.
    pub fn name_items(&mut self, step: &Step) {
        let (is_live, mut last, mut number) = (step.is_live(), None, 0);
        let mut groups = std::mem::take(&mut self.groups);
        for group in &mut groups {
            let name = |&record: &Option<u32>| {
                number = if last.replace(record) == Some(record) { number + 1 } else { 0 };
                match record {
                    Some(record) if !is_live => {
                        format!("{} {} {number}", self.first + i64::from(record), self.checksums[record as usize])
                    }
                    _ => format!("{} {number}", self.source_of(record)),
                }
            };
            group.names = group.records.iter().map(name).collect();
        }
        self.groups = groups;
    }

    /// Whether no batch after this one could be committed.
    pub fn ends(&self, step: &Step) -> bool {
        self.last
            || self.fault.is_some()
            || self.failed.iter().any(|failed| !step.skip.kinds.contains(&failed.fault.error))
    }

    /// As in `payments.csv line 35`.
    pub fn source_of(&self, record: Option<u32>) -> String {
        let Some(record) = record else { return "the end of the step".to_owned() };
        format!("{} {}", self.label(record), self.places.get(record as usize)).trim_start().to_owned()
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        let groups = self.groups.iter().map(|group| group.items.size() + size_of_val(&group.records[..]));
        let failed = self.failed.iter().map(Failed::size);
        self.places.size()
            + groups.chain(failed).sum::<usize>()
            + self.saved.iter().map(Saved::state_size).sum::<usize>()
    }
}

impl Failed {
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.content.len() + self.fault.error.message.len()
    }
}

impl Group {
    pub fn new(records: Vec<Option<u32>>, items: Chunk) -> Self {
        Self { items, records, names: Vec::new() }
    }

    pub fn take(&self, rows: impl Iterator<Item = u32>) -> Self {
        let rows: Vec<_> = rows.collect();
        let records = rows.iter().map(|&row| self.records[row as usize]).collect();
        let names = rows.iter().filter_map(|&row| self.names.get(row as usize).cloned()).collect();
        Self { items: self.items.take(&rows), records, names }
    }

    pub fn fail(&self, row: u32, fault: Fault) -> Failed {
        let content = serde_json::Value::Object(self.items.to_json(row as usize)).to_string();
        Failed { record: self.records[row as usize], fault, content }
    }
}
