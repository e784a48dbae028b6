//! Gathering batches into chunks, and handing each chunk to the commit.
//!
//! A chunk that ends by its size is one batch. One that ends by the clock or by a policy is read a
//! little at a time, and with `commit = "step"` all batches are one chunk.

use std::time::Instant;

use anyhow::Result;
use batchbox_items::ChunkSoFar;

use super::batch::{Batch, Cost, Failed};
use super::checkpoint::{Checkpoint, Saved};
use super::commit::Sealed;
use super::consult::Consultant;
use super::judge::{Judge, Setback, describe, reject};
use super::task::Task;
use super::{Chunks, Use, with_kind};
use crate::repository::{Counts, Reject, Status};
use crate::sandbox::{CheckpointPolicy, MemoryReservation};

/// Below this, chunks keep their size, so that they end at the same records in every run.
const LARGE_STATE: usize = 16 << 10;

impl Chunks {
    pub fn go_by_size(&self) -> bool {
        self.commit_step || self.time.is_none() && self.policy.is_none()
    }

    pub fn grow_with(&self, stages: &[Saved]) -> bool {
        self.may_grow && self.go_by_size() && stages.iter().map(Saved::state_size).sum::<usize>() >= LARGE_STATE
    }

    /// A state that grows with the input would take quadratic time in chunks of one size. So they grow until saving
    /// takes a quarter as long as their work, or the processors make four times `bytes` of one.
    fn size_after(&self, batch: &Batch) -> u32 {
        let Cost { working, saving, bytes } = batch.cost;
        if !self.grow_with(&batch.saved) {
            return self.size;
        }
        let growth = (4.0 * saving.div_duration_f64(working)).min(4.0 * f64::from(self.bytes) / bytes as f64).min(16.0);
        ((batch.places.len() as f64 * growth) as u32).max(self.size)
    }
}

/// After a call has exceeded its time limit, the next chunk has this many times fewer records.
const SHRINK_FACTOR: u32 = 8;

/// A limit on the size of chunks, which a timeout or a server's rate limit has made necessary.
#[derive(Clone, Copy)]
pub struct SizeLimit {
    max_records: u32,
    /// The limit does not rise before the records that timed out are done, which is at this position.
    end_position: i64,
}

impl SizeLimit {
    pub fn permanent(max_records: u32) -> Self {
        Self { max_records: max_records.max(1), end_position: i64::MAX }
    }
}

pub struct Chunking<'a> {
    task: &'a Task<'a>,
    policy: Option<Consultant<CheckpointPolicy>>,
    /// Of the part, with the chunk at hand.
    totals: Counts,
    chunk: Sealed,
    /// Covers the rejects of `chunk`.
    reservation: MemoryReservation,
    chunk_began: Instant,
    batch_began: Instant,
    /// Of a chunk, unless something ends it sooner.
    size: u32,
    wanted: u32,
}

impl<'a> Chunking<'a> {
    pub fn open(task: &'a Task<'a>, from: &Checkpoint, size_limit: Option<SizeLimit>) -> Result<Self> {
        let chunks = &task.step.chunks;
        let policy = chunks
            .policy
            .as_ref()
            .map(|policy| Consultant::open(policy, task.run(), &task.step.name, task.partition.clone()));
        let (now, chunk) = (Instant::now(), Sealed::default());
        let mut chunking = Self {
            task,
            policy: policy.transpose()?,
            totals: from.totals,
            chunk,
            reservation: task.step.plugins[0].plugin.create_reservation("the rejects of a chunk"),
            chunk_began: now,
            batch_began: now,
            size: size_limit.map_or(chunks.size, |limit| limit.max_records.min(chunks.size)),
            wanted: 0,
        };
        chunking.wanted = chunking.room(0)?.max(1);
        if chunks.commit_step {
            task.record(Sealed { forget_rejects: Some(from.totals.skipped), ..Sealed::default() })?;
        }
        Ok(chunking)
    }

    /// How many records the next batch should have.
    pub fn wanted(&self) -> u32 {
        self.wanted
    }

    /// How many the part has read so far.
    pub fn records(&self) -> i64 {
        self.totals.read
    }

    /// Whether all that it was given is committed.
    pub fn is_at_commit(&self) -> bool {
        self.chunk.stages.is_empty()
    }

    pub fn begin(&self, batch: &Batch) -> Result<()> {
        if self.chunk.counts.read == 0 && !batch.places.is_empty() {
            self.task.tell("before-chunk", self.totals, None, None)?;
        }
        Ok(())
    }

    /// Has the chunk repeated with fewer records if a call on `batch` has timed out, and the job sets no `chunk-size`.
    pub fn shrink_after_timeout(&self, batch: &Batch, judge: &mut Judge) -> Result<(), Setback> {
        let Some(fault) = batch.fault.as_ref().filter(|fault| fault.error.is("limit.time")) else { return Ok(()) };
        // A reader that times out returns no records.
        let record_count = if batch.places.is_empty() { self.wanted } else { batch.places.len() as u32 };
        let current_size = record_count.min(self.size);
        if !self.task.step.chunks.may_shrink || batch.last || current_size <= 1 {
            return Ok(());
        }
        let max_records = (current_size / SHRINK_FACTOR).max(1);
        judge.size_limit = Some(SizeLimit { max_records, end_position: self.totals.read + i64::from(record_count) });
        let cause = describe(self.task.step, fault, None);
        Err(Setback::Repeat(format!("{cause}; continuing with chunks of {max_records} records")))
    }

    /// Takes a batch that has passed the judge, and commits the chunk if that ends here.
    pub fn add(&mut self, batch: Batch, written: i64, judge: &mut Judge) -> Result<(), Setback> {
        let (task, read) = (self.task, batch.places.len() as i64);
        if self.chunk.rejects.is_empty() {
            self.reservation.release();
        }
        self.reservation.grow(batch.failed.iter().map(Failed::size).sum()).map_err(with_kind)?;
        for (number, failed) in (self.totals.skipped..).zip(&batch.failed) {
            let reject = Reject { part: task.number.into(), number, ..reject(task.step, &batch, failed) };
            task.tell("skip", self.totals, None, Some(&reject))?;
            self.chunk.rejects.push(reject);
        }
        let counts =
            Counts { read, written, filtered: batch.filtered, skipped: batch.failed.len() as i64, ..Counts::default() };
        self.totals += counts;
        self.chunk.counts += counts;
        self.size = task.step.chunks.size_after(&batch);
        if let Some(limit) = &mut judge.size_limit {
            let is_fast = |plugin: &Use| batch.cost.working * SHRINK_FACTOR < plugin.limits.time;
            if self.totals.read >= limit.end_position && task.step.plugins.iter().all(is_fast) {
                limit.max_records = limit.max_records.saturating_mul(2);
            }
            self.size = self.size.min(limit.max_records);
        }
        self.chunk.advance(batch.saved);
        self.chunk.finished = batch.last.then(|| Status::Completed.to_string());

        let chunks = &task.step.chunks;
        if chunks.commit_step && !batch.last {
            // These stay readable even if the step is rolled back.
            let rejects = std::mem::take(&mut self.chunk.rejects);
            self.wanted = self.size;
            return if rejects.is_empty() { Ok(()) } else { Ok(task.record(Sealed { rejects, ..Sealed::default() })?) };
        }
        self.wanted = if read == 0 || chunks.go_by_size() { 0 } else { self.room(read)? };
        if self.wanted == 0 {
            self.commit(judge)?;
            self.wanted = if batch.last { 0 } else { self.room(read)?.max(1) };
        }
        self.batch_began = Instant::now();
        Ok(())
    }

    /// After a request to stop, commits what the chunk has so far, unless that is the whole step.
    pub fn stop(&mut self, judge: &mut Judge) -> Result<(), Setback> {
        match self.chunk.counts.read {
            0 => Ok(()),
            _ if self.task.step.chunks.commit_step => Ok(self.task.roll_back(judge)?),
            _ => self.commit(judge),
        }
    }

    fn commit(&mut self, judge: &mut Judge) -> Result<(), Setback> {
        if judge.exclusions.needs_rollback {
            let cause = "a processor has written for an item that was skipped later; repeating the chunk without it";
            return Err(Setback::Repeat(cause.to_owned()));
        }
        let mut chunk = std::mem::take(&mut self.chunk);
        if chunk.counts.read > 0 {
            chunk.counts.commits = 1;
            self.totals.commits += 1;
            self.task.tell("after-chunk", chunk.counts, None, None)?;
        }
        self.task.commit(chunk, judge)?;
        judge.committed();
        self.chunk_began = Instant::now();
        Ok(())
    }

    /// How many more records the chunk should get, after a batch of `read`.
    fn room(&mut self, read: i64) -> Result<u32> {
        let (chunks, records, elapsed) = (&self.task.step.chunks, self.chunk.counts.read, self.chunk_began.elapsed());
        let mut room = (i64::from(self.size) - records).max(0) as u32;
        if let Some(time) = chunks.time.filter(|_| !chunks.commit_step) {
            // Half of what would fit at the last batch's pace, so that a slower one still ends near the time.
            let fits = read as f64 * time.saturating_sub(elapsed).div_duration_f64(self.batch_began.elapsed()) / 2.0;
            room = if elapsed < time { room.min((fits.min(2.0 * read as f64) as u32).max(1)) } else { 0 };
        }
        if let Some(policy) = self.policy.as_mut().filter(|_| room > 0) {
            let so_far = ChunkSoFar {
                number: self.totals.commits as u64,
                records: records as u64,
                elapsed_millis: elapsed.as_millis() as u64,
            };
            room = room.min(policy.call(|policy| policy.more(so_far))?);
        }
        Ok(room)
    }
}
