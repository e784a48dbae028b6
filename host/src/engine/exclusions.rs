//! Keeping a skipped item from having an effect through a processor that writes to the step's database.
//!
//! Such a processor has done its work by the time that a later stage refuses the item. The chunk is then rolled back
//! and repeated, and the item's record is skipped before it reaches that processor.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};

use super::batch::{Batch, Failed};
use super::judge::describe;
use super::{Step, Use};

/// The records of the current chunk that the next attempt skips early, with their failures.
#[derive(Default)]
pub struct Exclusions {
    failures: HashMap<RecordKey, Vec<Failed>>,
    /// Whether the open transaction holds effects of one of them.
    pub needs_rollback: bool,
}

/// The source is part of the key because a table may have other rows at a position in the next attempt.
#[derive(PartialEq, Eq, Hash)]
struct RecordKey {
    position: i64,
    source: String,
}

impl RecordKey {
    fn new(batch: &Batch, record: u32) -> Self {
        Self { position: batch.first + i64::from(record), source: batch.source_of(Some(record)) }
    }
}

impl Exclusions {
    /// Adds the records of `batch` that were skipped after a processor had written for them.
    pub fn add_skipped(&mut self, step: &Step, batch: &Batch) -> Result<()> {
        let Some(writer_index) = step.plugins.iter().position(Use::is_writing_processor) else { return Ok(()) };
        let mut added = HashMap::<_, Vec<_>>::new();
        for failed in batch.failed.iter().filter(|failed| failed.fault.stage > writer_index) {
            let Some(record) = failed.record else {
                bail!(
                    "{}; it cannot be skipped, as it belongs to no record whose changes by the {} could be undone",
                    describe(step, &failed.fault, Some((batch, failed))),
                    step.plugins[writer_index]
                );
            };
            let key = RecordKey::new(batch, record);
            if !self.failures.contains_key(&key) {
                added.entry(key).or_default().push(failed.clone());
            }
        }
        self.needs_rollback |= !added.is_empty();
        self.failures.extend(added);
        Ok(())
    }

    /// Replaces the items of excluded records in `batch` by their failures.
    pub fn apply(&self, batch: &mut Batch) {
        if self.failures.is_empty() {
            return;
        }
        let records: BTreeSet<_> = batch.groups.iter().flat_map(|group| &group.records).flatten().copied().collect();
        let mut excluded = BTreeSet::new();
        for record in records {
            let Some(failures) = self.failures.get(&RecordKey::new(batch, record)) else { continue };
            batch.failed.extend(failures.iter().map(|failed| Failed { record: Some(record), ..failed.clone() }));
            excluded.insert(Some(record));
        }
        for group in &mut batch.groups {
            *group = group.take((0..group.items.len).filter(|&row| !excluded.contains(&group.records[row as usize])));
        }
    }
}
