//! Committing a part's chunks in the database that it writes to:
//!
//! 1. Its stages work in one transaction, and append to their staged files.
//! 2. The staged files are synced, and the chunk's rejects are stored in the repository.
//! 3. The transaction advances the part's row of the checkpoint table, and commits. That is the commit.
//! 4. The repository follows, in the background.
//!
//! The row holds the checkpoint, so after a crash between 3 and 4 a restart believes the row (see
//! `claim`). So does a part whose COMMIT got no answer.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use batchbox_items::{Error, Reading};
use tokio_util::sync::CancellationToken;

use super::batch::Fault;
use super::checkpoint::Checkpoint;
use super::commit::{Commits, Sealed};
use super::source_protection::SourceProtection;
use super::workers::Crew;
use super::{Retry, Run, Step, Use, with_kind};
use crate::capability::sql::Share;
use crate::database::{Checkpoints, LOST, Rights, Transaction};
use crate::lock;
use crate::sandbox::Role;

/// A row leaves out the marks of inputs that the repository has, so that it does not grow with their number.
const MAX_MARKS: usize = 100;

pub struct Target {
    run: Arc<Run>,
    commits: Arc<Commits>,
    checkpoints: Arc<Checkpoints>,
    part: u32,
    database: String,
    /// The plugin that errors of the commit are put down to.
    stage: usize,
    retry: Retry,
    stop: CancellationToken,
    commit_step: bool,
    transaction: Arc<tokio::sync::Mutex<Transaction>>,
    /// What the row holds.
    record: Mutex<Checkpoint>,
    /// Whether a reader of this database that takes no locks runs ahead of the transaction.
    reads_ahead: AtomicBool,
    /// Whether a conflict has rolled back the chunk at hand.
    contended: Arc<AtomicBool>,
    /// Whether constraints that wait for the commit are checked after each write, to find the item at fault.
    strict: AtomicBool,
    pub source_protection: Option<SourceProtection>,
}

impl Target {
    pub fn new(crew: &Crew, step: &Step, part: u32) -> Option<Arc<Self>> {
        let ((stage, grant), checkpoints) = step.target().zip(crew.prepared.checkpoints.clone())?;
        // No part that is alive leaves its transaction alone for longer.
        let idle = step
            .plugins
            .iter()
            .chain(&step.listeners)
            .fold(Duration::from_secs(60), |sum, plugin| sum.saturating_add(plugin.limits.time));
        let transaction = Arc::new(tokio::sync::Mutex::new(checkpoints.transaction(part, idle)));
        let source_protection =
            SourceProtection::new(step, &grant.database.name, transaction.clone(), crew.run.runtime.clone());
        Some(Arc::new(Self {
            run: crew.run.clone(),
            commits: crew.commits.clone(),
            transaction,
            source_protection,
            checkpoints,
            part,
            database: grant.database.name.clone(),
            stage,
            retry: step.retry.clone(),
            stop: crew.stop.clone(),
            commit_step: step.chunks.commit_step,
            record: crew.commits.checkpoint(part).into(),
            reads_ahead: (step.chunks.go_by_size() && !step.chunks.commit_step).into(),
            contended: Arc::default(),
            strict: false.into(),
        }))
    }

    /// The plugin's place in the transaction, if it has one.
    pub fn share(&self, plugin: &Use) -> Option<Share> {
        let grant = plugin.database.as_ref().filter(|grant| grant.database.name == self.database)?;
        let is_protected = self.source_protection.as_ref().is_some_and(SourceProtection::is_active);
        let (rights, reading) = match (plugin.role, grant.rights) {
            _ if grant.locks => (grant.rights, Reading::Locking),
            (Role::Reader, Rights::Read) if self.reads_ahead.load(SeqCst) && !is_protected => return None,
            (Role::Reader, Rights::Read) => (Rights::Lock, Reading::Within),
            (_, rights) => (rights, Reading::Within),
        };
        Some(Share { transaction: self.transaction.clone(), rights, reading, contended: self.contended.clone() })
    }

    /// Rows that are read ahead grow stale, and the next try must not lose the same race.
    pub fn conflicted(&self) {
        self.reads_ahead.store(false, SeqCst);
        self.contended.store(true, SeqCst);
    }

    /// After a commit that a constraint has refused. Returns whether another try could name the item.
    pub fn turn_strict(&self) -> bool {
        !self.commit_step && !self.strict.swap(true, SeqCst)
    }

    pub fn check_deferred(&self) -> Result<(), Fault> {
        if !self.strict.load(SeqCst) {
            return Ok(());
        }
        self.run.runtime.block_on(self.transaction.blocking_lock().check_deferred()).map_err(|error| self.fault(error))
    }

    pub fn roll_back(&self) {
        self.transaction.blocking_lock().roll_back();
        if let Some(protection) = &self.source_protection {
            protection.reset();
        }
    }

    /// After a fault, the database has not committed the chunk.
    pub fn commit(&self, mut sealed: Sealed) -> Result<Result<(), Fault>> {
        let (rejects, mut record) = (std::mem::take(&mut sealed.rejects), lock(&self.record));
        let first_reject = rejects.first().map(|reject| reject.number);
        let marks = record.stages.iter().map(|saved| saved.inputs.len()).sum::<usize>();
        if !rejects.is_empty() || self.commit_step || marks > MAX_MARKS {
            self.commits.add(self.part, Sealed { rejects, ..Sealed::default() })?;
            self.commits.flush()?;
            record.stages.iter_mut().for_each(|saved| saved.inputs.clear());
        }
        self.commits.sync_files(self.part)?;
        self.run.runtime.block_on(self.run.owned.check_lease())?;

        sealed.in_database = true;
        let mut next = record.clone();
        next.add(&sealed);
        if let Err(error) = self.store(&next)? {
            self.commits.add(self.part, Sealed { forget_rejects: first_reject, ..Sealed::default() })?;
            return Ok(Err(self.fault(error)));
        }
        *record = next;
        self.contended.store(false, SeqCst);
        self.commits.add(self.part, sealed).map(Ok)
    }

    /// The inner error says that nothing was committed, and the outer that this is not known.
    fn store(&self, next: &Checkpoint) -> Result<Result<(), Error>> {
        let (runtime, transaction) = (&self.run.runtime, &mut *self.transaction.blocking_lock());
        let record = serde_json::to_string(next)?;
        let committed = runtime.block_on(self.checkpoints.commit(transaction, self.part, next.sequence, &record));
        transaction.roll_back();
        match committed {
            Err(error) if error.is(LOST) => {
                let found = self.run.persist(&self.retry, &self.stop, || {
                    runtime.block_on(self.checkpoints.sequence(transaction, self.part))
                });
                let unknown = |cause| {
                    anyhow!(
                        "a commit got no answer, and a restart will ask the database about it: {}",
                        with_kind(cause)
                    )
                };
                Ok(if found.map_err(unknown)? == next.sequence { Ok(()) } else { Err(error) })
            }
            Err(error) if error.is("io") => Err(with_kind(error)),
            committed => Ok(committed),
        }
    }

    fn fault(&self, error: Error) -> Fault {
        Fault { stage: self.stage, error }
    }
}
