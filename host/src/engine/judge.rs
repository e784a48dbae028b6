//! What happens after an error: retry, skip or fail.

use std::collections::HashMap;
use std::time::Duration;

use batchbox_items::Error;

use super::Step;
use super::batch::{Batch, Failed, Fault};
use super::chunking::SizeLimit;
use super::exclusions::Exclusions;
use super::redact::redact;
use super::skip_counter::{Reservation, SkipCounter};
use crate::database::CONFLICT;
use crate::repository::Reject;
use crate::sandbox::Role;

/// How many skipped items an error lists.
pub const MAX_LISTED_SKIPS: usize = 5;

/// Why a chunk is rolled back.
pub enum Setback {
    /// The part goes on from its last checkpoint.
    Retry {
        cause: String,
        wait: Duration,
        /// Whether a row had changed since it was read.
        conflict: bool,
    },
    /// The engine repeats the chunk in another way, at once. It does not count as a retry.
    Repeat(String),
    Fail(String),
}

impl From<anyhow::Error> for Setback {
    fn from(error: anyhow::Error) -> Self {
        Self::Fail(format!("{error:#}"))
    }
}

/// Decides in input order, so that the outcome does not depend on which thread ran ahead.
pub struct Judge<'a> {
    step: &'a Step,
    skips: &'a SkipCounter<'a>,
    pub exclusions: Exclusions,
    pub size_limit: Option<SizeLimit>,
    /// Describes the first items that this execution of the partition has skipped.
    first_skips: Vec<String>,
    /// Of the chunk at hand, in the batches that have passed.
    records: i64,
    skipped: i64,
    /// The retries so far in that chunk, by plugin and record; with no record, of a call.
    retries: HashMap<(usize, Option<i64>), u32>,
}

impl<'a> Judge<'a> {
    pub fn new(step: &'a Step, skips: &'a SkipCounter<'a>) -> Self {
        Self {
            step,
            skips,
            exclusions: Exclusions::default(),
            size_limit: None,
            first_skips: Vec::new(),
            records: 0,
            skipped: 0,
            retries: HashMap::new(),
        }
    }

    /// Lets the batch go on if all that has failed in it so far can be skipped.
    pub fn review(&mut self, batch: &mut Batch) -> Result<(), Setback> {
        self.review_after(self.skips.get_count(), batch).map_err(|setback| self.add_skips_to_error(setback, batch))
    }

    /// The last review of a batch, which counts its skips against the limit.
    pub fn pass(&mut self, batch: &mut Batch) -> Result<(), Setback> {
        let count = batch.failed.len() as i64;
        // Another partition may take the last skips between the review and the count.
        self.review(batch)?;
        while let Reservation::OverLimit(earlier_skips) = self.skips.reserve(count, self.step.skip.limit)? {
            self.review_after(earlier_skips, batch)?;
        }
        if count > 0 {
            self.first_skips = self.list_first_skips(batch);
        }
        (self.records, self.skipped) = (self.records + batch.places.len() as i64, self.skipped + count);
        Ok(self.exclusions.add_skipped(self.step, batch)?)
    }

    fn list_first_skips(&self, batch: &Batch) -> Vec<String> {
        let mut descriptions = self.first_skips.clone();
        let skippable = batch.failed.iter().filter(|failed| self.step.skip.kinds.contains(&failed.fault.error));
        for failed in skippable.take(MAX_LISTED_SKIPS - descriptions.len()) {
            let description = describe(self.step, &failed.fault, Some((batch, failed)));
            if !descriptions.contains(&description) {
                descriptions.push(description);
            }
        }
        descriptions
    }

    fn add_skips_to_error(&self, setback: Setback, batch: &Batch) -> Setback {
        match setback {
            Setback::Fail(cause) => Setback::Fail(append_skips(cause, self.step, self.list_first_skips(batch))),
            other => other,
        }
    }

    fn review_after(&mut self, earlier_skips: i64, batch: &mut Batch) -> Result<(), Setback> {
        batch.failed.sort_by_key(|failed| failed.record.unwrap_or(u32::MAX));
        let skip = &self.step.skip;
        for (skips, failed) in (earlier_skips + 1..).zip(&batch.failed) {
            let cause = || describe(self.step, &failed.fault, Some((batch, failed)));
            if let Some(wait) = self.wait(&failed.fault, failed.record).filter(|_| !self.is_skip_due(failed)) {
                let cause = cause();
                // They all get their next try together.
                batch.failed.iter().for_each(|failed| self.count_retry(&failed.fault, failed.record));
                return Err(Setback::Retry { cause, wait, conflict: failed.fault.error.is(CONFLICT) });
            } else if !skip.kinds.contains(&failed.fault.error) {
                return Err(Setback::Fail(cause()));
            } else if skips > skip.limit {
                return Err(Setback::Fail(format!("{}; the skip limit of {} is used up", cause(), skip.limit)));
            }
        }
        batch.fault.take().map_or(Ok(()), |fault| Err(self.setback(&fault)))
    }

    /// For the error of a call, which cannot be skipped.
    pub fn setback(&mut self, fault: &Fault) -> Setback {
        let (cause, wait) = (describe(self.step, fault, None), self.wait(fault, None));
        self.count_retry(fault, None);
        match wait {
            Some(wait) => Setback::Retry { cause, wait, conflict: fault.error.is(CONFLICT) },
            None => Setback::Fail(cause),
        }
    }

    /// How many records of the current chunk have passed all stages.
    pub fn count_passed_records(&self) -> u32 {
        self.records as u32
    }

    pub fn committed(&mut self) {
        (self.records, self.skipped) = (0, 0);
        self.retries.clear();
        self.exclusions = Exclusions::default();
    }

    pub fn rolled_back(&mut self) -> anyhow::Result<()> {
        self.records = 0;
        self.exclusions.needs_rollback = false;
        self.skips.release(std::mem::take(&mut self.skipped))
    }

    fn key(&self, fault: &Fault, record: Option<u32>) -> (usize, Option<i64>) {
        (fault.stage, record.map(|record| self.records + i64::from(record)))
    }

    /// How long to wait before the next try, if there is to be one.
    fn wait(&self, fault: &Fault, record: Option<u32>) -> Option<Duration> {
        self.step.retry.wait_for(&fault.error, self.retries.get(&self.key(fault, record)).copied().unwrap_or(0))
    }

    /// Whether the item can be skipped, and has had the retries that `limit-before-skip` allows.
    fn is_skip_due(&self, failed: &Failed) -> bool {
        let Some(limit) = self.step.retry.limit_before_skip else { return false };
        let retry_count = self.retries.get(&self.key(&failed.fault, failed.record)).copied().unwrap_or(0);
        retry_count >= limit && self.step.skip.kinds.contains(&failed.fault.error)
    }

    fn count_retry(&mut self, fault: &Fault, record: Option<u32>) {
        if self.step.retry.kinds.contains(&fault.error) {
            *self.retries.entry(self.key(fault, record)).or_default() += 1;
        }
    }
}

/// A processor with state, such as a control total, may fail because of an item that it never got, and a rollback may
/// remove that item's reject. The error of a step with such a processor therefore lists `skips`.
pub fn append_skips(cause: String, step: &Step, mut skips: Vec<String>) -> String {
    skips.retain(|description| !cause.contains(description));
    let mut processors = step.plugins.iter().filter(|plugin| plugin.role == Role::Processor);
    if skips.is_empty() || processors.all(|processor| processor.description.stateless) {
        return cause;
    }
    format!("{cause}; the first skipped items were: {}", skips.join("; "))
}

/// The caller says which part it is of, and its number there.
pub fn reject(step: &Step, batch: &Batch, failed: &Failed) -> Reject {
    let (error, content) = redact(&step.skip.redact, &failed.fault.error, &failed.content);
    Reject {
        step: step.name.clone(),
        part: 0,
        number: 0,
        source: batch.source_of(failed.record),
        stage: step.plugins[failed.fault.stage].to_string(),
        message: error.to_string(),
        kind: error.kind,
        content,
    }
}

/// As in `reader csv: payments.csv line 35, column amount: "x" is not a number [data.parse]`.
pub fn describe(step: &Step, fault: &Fault, item: Option<(&Batch, &Failed)>) -> String {
    let (plugin, Error { kind, field, .. }) = (&step.plugins[fault.stage], &fault.error);
    match item.map(|(batch, failed)| reject(step, batch, failed)) {
        Some(Reject { source, message, .. }) => {
            format!("{plugin}: {source}{} {message} [{kind}]", if field.is_some() { "," } else { ":" })
        }
        None => format!("{plugin}: {} [{kind}]", fault.error),
    }
}
