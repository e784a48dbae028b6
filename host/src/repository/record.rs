//! What an owner writes.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::Result;
use sqlx::query_scalar;

use super::queue::{RestartCause, queue_again, reset_restart_count};
use super::rows::{for_rows, row};
use super::{
    Beginning, Correction, Ending, LogUpdate, Owned, PartCommit, PinnedJob, PluginRecord, Published, Reject,
    StoredPart, now,
};

pub enum Record {
    BeginStep(Beginning),
    Commit {
        step: String,
        parts: Vec<PartCommit>,
        rejects: Vec<Reject>,
    },
    EndStep {
        step: String,
        ending: Ending,
        published: Published,
        at: jiff::Timestamp,
    },
    /// All that have worked on a part in this execution, after a swap.
    Plugins {
        step: String,
        part: i64,
        plugins: Vec<PluginRecord>,
    },
    Log(LogUpdate),
    End {
        ending: Ending,
        restart_at: Option<String>,
    },
    /// After the end of one that its host has stopped, unless a user has asked for that too.
    QueueAgain,
    PinJob(PinnedJob),
    /// A tenant's execution has committed work, so its earlier crashes no longer count toward the limit.
    Progress,
    /// How far it has come, as JSON.
    Sample(String),
    /// What the workers of a step need to know, as JSON.
    Brief {
        step: String,
        brief: String,
    },
    /// Partitions, each with what its worker needs to know, or with nothing if no worker may have it any more.
    Offers {
        step: String,
        parts: Vec<(u32, Option<String>)>,
    },
    /// A worker goes on from where another has left a partition.
    TakeOver {
        step: String,
        part: i64,
        stored: StoredPart,
        correction: Correction,
    },
    /// A worker's last record. With no ending, the partition is on offer again.
    Release {
        step: String,
        part: i64,
        ending: Option<Ending>,
    },
}

impl Owned {
    /// Makes the records durable, together or not at all. One call must end before the next begins.
    pub async fn record(&self, records: &[Record]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let is_retry = AtomicBool::new(false);
        let record = || async {
            let is_done = is_retry.swap(true, SeqCst) && self.has_recorded().await?;
            if is_done { Ok(()) } else { self.try_record(records).await }
        };
        self.persist(record).await.map(|()| _ = self.writes.fetch_add(1, SeqCst))
    }

    /// Tries a server that has gone for as long as a lease lasts.
    pub async fn persist<T, F: Future<Output = Result<T>>>(&self, work: impl Fn() -> F) -> Result<T> {
        let (began, mut outcome) = (Instant::now(), work().await);
        while let (Err(error), Some(leases)) = (&outcome, &self.repository.leases)
            && may_pass(error)
            && began.elapsed() < leases.length
        {
            tokio::time::sleep(Duration::from_millis(200)).await;
            outcome = work().await;
        }
        outcome
    }

    /// Whether a commit that got no answer was made. Locking the row waits for one that is under way.
    async fn has_recorded(&self) -> Result<bool> {
        if self.part.is_some() {
            return Ok(self.update(&self.repository.pool, "writes = writes").await? > self.writes.load(SeqCst));
        }
        // That commit may have ended the execution, which `update` would take for another's doing.
        let writes = query_scalar::<_, i64>("UPDATE execution SET writes = writes WHERE id = $1 RETURNING writes");
        Ok(writes.bind(self.execution.0).fetch_one(&self.repository.pool).await? > self.writes.load(SeqCst))
    }

    async fn try_record(&self, records: &[Record]) -> Result<()> {
        let mut transaction = self.begin(1).await?;
        for record in records {
            let on = &mut transaction;
            match record {
                Record::BeginStep(beginning) => self.begin_step(on, beginning).await,
                Record::Commit { step, parts, rejects } => self.commit(on, step, parts, rejects).await,
                Record::EndStep { step, ending, published, at } => {
                    self.end_step(on, step, ending, published, *at).await
                }
                Record::Plugins { step, part, plugins } => self.swapped(on, step, *part, plugins).await,
                Record::QueueAgain => queue_again(on, self.execution, RestartCause::Shutdown).await,
                Record::PinJob(job) => self.pin_job(on, job).await,
                Record::Progress => reset_restart_count(on, self.execution).await,
                Record::Sample(progress) => {
                    let insert = "INSERT INTO sample (execution, time, progress) VALUES ? ON CONFLICT DO NOTHING";
                    for_rows(on, insert, [row![self.execution.0, now(), progress]].into_iter()).await
                }
                Record::Brief { step, brief } => self.brief(on, step, brief).await,
                Record::Offers { step, parts } => self.offer(on, step, parts).await,
                Record::TakeOver { step, part, stored, correction } => {
                    self.take_over(on, step, *part, stored).await?;
                    self.correct(on, step, *part, *correction).await
                }
                Record::Release { step, part, ending } => self.release(on, step, *part, ending.as_ref()).await,
                Record::Log(update) => self.update_log(on, update).await,
                Record::End { ending, restart_at } => self.end(on, ending, restart_at.as_deref()).await,
            }?;
        }
        Ok(transaction.commit().await?)
    }
}

/// Whether it is a lost connection, a server that shuts down, or a deadlock.
fn may_pass(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(sqlx::Error::Database(error)) => {
            error.code().is_some_and(|code| ["08", "25P03", "40", "57"].iter().any(|class| code.starts_with(class)))
        }
        other => matches!(other, Some(sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)),
    }
}
