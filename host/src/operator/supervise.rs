//! Seeing a launched execution through to its end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::swap::Follower;
use super::{ExecutionId, POLL, Progress, Sample, Status};
use crate::engine::{self, Fleet, Job, JobEnding, Run};
use crate::repository::{Ending, Owned, PinnedJob, Record};
use crate::store::Store;
use crate::{Refusal, lock};

/// An execution that this process owns.
pub struct Running {
    pub(super) job: Arc<Job>,
    pub(super) owned: Owned,
    pub(super) store: Arc<Store>,
    pub(super) fleet: Option<Fleet>,
    /// What an automatic restart must load, unless the repository has that already.
    pub(super) pinned: Option<PinnedJob>,
    /// The job file's.
    pub(super) warnings: Vec<String>,
}

impl Running {
    /// Runs the job until it ends or `stop` is cancelled, and calls `watch` now and then. If the
    /// engine refuses it before any step begins, the execution leaves no trace, unless it is a tenant's. That is also
    /// queued again after `stop`.
    pub async fn finish(self, stop: CancellationToken, mut watch: impl FnMut(&Progress)) -> Result<ExecutionId> {
        let Self { job, owned, store, fleet, pinned, warnings } = self;
        let run = Arc::new(Run::new(&job, owned, Handle::current(), stop.child_token(), fleet));
        if let Some(pinned) = pinned {
            run.defer(Record::PinJob(pinned));
        }
        warnings.iter().for_each(|warning| run.warn(&job.name, warning));
        let mut sampler = Sampler { began: Instant::now(), due: Duration::ZERO, last: Progress::default() };
        let tick = || {
            watch(&lock(&run.progress));
            sampler.take(&run, false)
        };
        let (outcome, _lease) = supervise(job, &run, store, run.owned.previous.is_some(), engine::run, tick).await;
        let JobEnding { ending, restart_at } = match outcome {
            Err(refusal) if refusal.is::<Refusal>() && !run.owned.is_hosted() => {
                return run.owned.withdraw().await.and(Err(refusal));
            }
            Err(error) => JobEnding { ending: Ending::failed(error), restart_at: None },
            Ok(ended) => ended,
        };
        let again = (stop.is_cancelled() && ending.status == Status::Stopped).then_some(Record::QueueAgain);
        let last = sampler.take(&run, true).into_iter().chain([Record::End { ending: ending.clone(), restart_at }]);
        if let Err(error) = write(&run, last.chain(again)).await {
            let ending = if ending.error.is_some() { ending } else { Ending::failed(error) };
            let unrecorded =
                format!("cannot record that the job failed ({})", ending.error.as_deref().unwrap_or_default());
            run.owned.record(&[Record::End { ending, restart_at: None }]).await.context(unrecorded)?;
        }
        Ok(run.owned.execution)
    }
}

/// Does `work` on a thread of its own, and meanwhile follows orders and stores the logs, with what `tick` adds. The
/// lease is renewed until what is returned with the outcome is dropped.
pub(super) async fn supervise<T: Send + 'static>(
    job: Arc<Job>,
    run: &Arc<Run>,
    store: Arc<Store>,
    may_have_swaps: bool,
    work: impl FnOnce(&Job, &Arc<Run>) -> Result<T> + Send + 'static,
    mut tick: impl FnMut() -> Option<Record>,
) -> (Result<T>, AbortOnDropHandle<std::convert::Infallible>) {
    let lease = AbortOnDropHandle::new(tokio::spawn({
        let run = run.clone();
        async move { run.owned.keep_lease().await }
    }));
    let mut swaps = Follower::new(&job, run, store);
    let mut engine = tokio::task::spawn_blocking({
        let (run, swaps) = (run.clone(), swaps.clone());
        move || if may_have_swaps { swaps.catch_up() } else { Ok(()) }.and_then(|()| work(&job, &run))
    });
    loop {
        if let Ok(outcome) = tokio::time::timeout(POLL, &mut engine).await {
            return (outcome.map_err(anyhow::Error::from).flatten(), lease);
        }
        // If the repository is in trouble, the next commit finds out and fails the step.
        if let Ok(orders) = run.owned.orders().await {
            if orders.stop {
                run.stop.cancel();
            }
            swaps.follow(orders.swaps).await;
        }
        _ = write(run, tick()).await;
    }
}

/// Notes a tenant's progress, ever more seldom.
struct Sampler {
    began: Instant,
    due: Duration,
    last: Progress,
}

impl Sampler {
    fn take(&mut self, run: &Run, is_last: bool) -> Option<Record> {
        let (progress, elapsed) = (lock(&run.progress).clone(), self.began.elapsed());
        if !run.owned.is_hosted() || progress == self.last || elapsed < self.due && !is_last {
            return None;
        }
        (self.last, self.due) = (progress.clone(), elapsed + (elapsed / 50).max(POLL));
        serde_json::to_string(&Sample { seconds: elapsed.as_secs_f64(), progress }).ok().map(Record::Sample)
    }
}

/// Stores what the engine has left waiting, the logs, and `last`.
pub(super) async fn write(run: &Arc<Run>, last: impl IntoIterator<Item = Record> + Send + 'static) -> Result<()> {
    let run = run.clone();
    tokio::task::spawn_blocking(move || run.write(run.logs.updates().into_iter().map(Record::Log).chain(last))).await?
}
