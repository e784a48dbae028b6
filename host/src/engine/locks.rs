//! Waiting for named locks, and for the slots of pools.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::{Locks, Run, Step};
use crate::lock;
use crate::repository::{ExecutionId, Lock, Mode};

const POLL: Duration = Duration::from_millis(25);

/// Gives its locks back when it is dropped. If that fails, the next wait for a lock tries again.
pub struct Held<'a> {
    run: &'a Run,
    /// `None` if there was nothing to take.
    holder: Option<String>,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if let Some(holder) = self.holder.take() {
            lock(&self.run.unreleased_holders).push(holder);
            _ = release_locks(self.run);
        }
    }
}

/// Releases the locks of all holders that have ended, so that the execution never waits for one of its own.
fn release_locks(run: &Run) -> Result<()> {
    let mut holders = lock(&run.unreleased_holders);
    while let Some(holder) = holders.last() {
        run.runtime.block_on(run.owned.persist(|| run.owned.unlock(holder)))?;
        holders.pop();
    }
    Ok(())
}

/// Takes all of `locks`, or returns the first that is not free and the execution that holds it.
fn try_lock<'a>(run: &Run, holder: &str, locks: &'a [Lock]) -> Result<Option<(&'a Lock, ExecutionId)>> {
    release_locks(run)?;
    run.runtime.block_on(run.owned.persist(|| run.owned.try_lock(holder, locks)))
}

/// Takes the locks of `step`, or of the job named `name` if there is none. `None` after a stop.
pub fn take<'a>(run: &'a Run, name: &str, step: Option<&Step>, locks: &Locks) -> Result<Option<Held<'a>>> {
    let holder = step.map_or_default(|step| format!("step {}", step.name));
    wait_for(run, name, holder, &locks.all, locks.wait, &run.stop, || false)
}

/// Takes a slot of the step's pool for one of its workers, unless that becomes `needless` first.
pub fn take_slot<'a>(
    run: &'a Run,
    step: &Step,
    worker: u32,
    stop: &CancellationToken,
    needless: impl Fn() -> bool,
) -> Result<Option<Held<'a>>> {
    wait_for(
        run,
        &step.name,
        format!("worker {worker} of {}", step.name),
        step.pool.as_slice(),
        Duration::MAX,
        stop,
        needless,
    )
}

/// The same for a partition that is to go to a worker, if a slot is free now.
pub fn try_slot<'a>(run: &'a Run, step: &Step, partition: u32) -> Result<Option<Held<'a>>> {
    let Some(pool) = &step.pool else { return Ok(Some(Held { run, holder: None })) };
    let holder = format!("partition {partition} of {}", step.name);
    let taken = try_lock(run, &holder, std::slice::from_ref(pool))?;
    Ok(taken.is_none().then(|| Held { run, holder: Some(holder) }))
}

fn wait_for<'a>(
    run: &'a Run,
    name: &str,
    holder: String,
    locks: &[Lock],
    patience: Duration,
    stop: &CancellationToken,
    needless: impl Fn() -> bool,
) -> Result<Option<Held<'a>>> {
    if locks.is_empty() {
        return Ok(Some(Held { run, holder: None }));
    }
    let (began, mut told) = (Instant::now(), false);
    while !needless() {
        run.runtime.block_on(run.owned.persist(|| run.owned.repository.fail_orphans()))?;
        let Some((lock, other)) = try_lock(run, &holder, locks)? else {
            return Ok(Some(Held { run, holder: Some(holder) }));
        };
        if began.elapsed() >= patience {
            bail!(
                "execution {other} still holds the lock `{}` after {patience:?}; `lock-wait` says how long to wait",
                lock.name
            );
        }
        if !std::mem::replace(&mut told, true) {
            let what = if let Mode::Slot(_) = lock.mode { "a slot of the pool" } else { "the lock" };
            run.note(name, &format!("waiting for {what} `{}`, which execution {other} holds", lock.name));
        }
        if !run.sleep(POLL, stop) {
            break;
        }
    }
    Ok(None)
}
