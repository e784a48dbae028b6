//! Counting a step's skips against its limit, over all partitions and executions.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;

use super::Run;

/// The count includes the skips of chunks that are not committed yet.
pub struct SkipCounter<'a> {
    /// The skips of earlier executions.
    initial_count: i64,
    /// The skips of this execution in this process.
    own_count: AtomicI64,
    /// Set on a worker, which shares the limit with other workers through the repository.
    worker_run: Option<&'a Run>,
}

pub enum Reservation {
    Granted,
    /// Holds how many skips the step has already.
    OverLimit(i64),
}

impl<'a> SkipCounter<'a> {
    pub fn new(initial_count: i64) -> Self {
        Self { initial_count, own_count: 0.into(), worker_run: None }
    }

    /// `committed_count` is what the partition has skipped in this execution.
    pub fn on_worker(run: &'a Run, initial_count: i64, committed_count: i64) -> Self {
        Self { initial_count, own_count: committed_count.into(), worker_run: Some(run) }
    }

    /// Takes back what an earlier worker of the partition had reserved and not committed.
    pub fn release_uncommitted(&self) -> Result<()> {
        self.store(self.own_count.load(SeqCst), i64::MAX).map(drop)
    }

    /// The skips that this process knows of. Other workers may have more.
    pub fn get_count(&self) -> i64 {
        self.initial_count + self.own_count.load(SeqCst)
    }

    /// Adds `count` skips, unless the step would then have more than `limit`.
    pub fn reserve(&self, count: i64, limit: i64) -> Result<Reservation> {
        if count == 0 {
            return Ok(Reservation::Granted);
        }
        let available = limit - self.initial_count;
        let others_count = self.store(self.own_count.load(SeqCst) + count, available)?;
        let add = |own_count: i64| Some(own_count + count).filter(|sum| others_count + sum <= available);
        Ok(match self.own_count.try_update(SeqCst, SeqCst, add) {
            Ok(_) => Reservation::Granted,
            Err(own_count) => Reservation::OverLimit(self.initial_count + others_count + own_count),
        })
    }

    /// Takes back the skips of a chunk that was rolled back.
    pub fn release(&self, count: i64) -> Result<()> {
        if count > 0 {
            self.store(self.own_count.fetch_sub(count, SeqCst) - count, i64::MAX)?;
        }
        Ok(())
    }

    /// Returns the skips of other workers. The repository takes `own_count` only if the sum is at most `max_sum`.
    fn store(&self, own_count: i64, max_sum: i64) -> Result<i64> {
        let Some(run) = self.worker_run else { return Ok(0) };
        run.runtime.block_on(run.owned.persist(|| run.owned.reserve_skips(own_count, max_sum)))
    }
}
