//! The execution's writes to the repository, in order.
//!
//! That a chunk step has begun, or that a step has ended, need not be durable until something rests
//! on it: a later commit, or a plugin whose effects no commit covers. So those records wait and share
//! the next transaction, which saves a small step half of its syncs. If a crash loses them, the ended
//! step only publishes again, and the begun one starts again in the same staged files.
//!
//! For the same reason, a step's last commit and its publishing can be left to the background, while the
//! next step works in staged files of its own. Small steps then share their syncs, as fast chunks do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow};

use super::checkpoint::Checkpoint;
use super::prepare::Prepared;
use super::{Run, Step, commit, with_kind};
use crate::capability::files::{InputFile, Staged, sync_folders};
use crate::lock;
use crate::repository::Record;

/// Each holds some files open.
const MAX_HANDED_OVER: usize = 64;

#[derive(Default)]
pub struct Journal {
    waiting: Mutex<Waiting>,
    /// Held through a write. What was lost with a failed one cannot be written later, nor can anything after it.
    failure: Mutex<Option<String>>,
    /// The destinations of each step that was handed over, until they are in place.
    unpublished: Mutex<BTreeMap<String, Vec<PathBuf>>>,
}

#[derive(Default)]
struct Waiting {
    records: Vec<Record>,
    /// Files whose names must be durable before those records are.
    named: BTreeSet<PathBuf>,
    steps: Vec<Finished>,
}

/// A step that lacks only its last commit and what follows that.
pub struct Finished {
    pub step: Arc<Step>,
    pub prepared: Prepared,
    /// To sync before the commit.
    pub outputs: Vec<Arc<Staged>>,
    pub checkpoints: Vec<Checkpoint>,
    pub end: Record,
}

impl Run {
    /// Stores `record` with the next write.
    pub fn defer(&self, record: Record) {
        lock(&self.journal.waiting).records.push(record);
    }

    /// Has the folders of these files synced before the next record is stored.
    pub(super) fn named(&self, files: impl Iterator<Item = PathBuf>) {
        lock(&self.journal.waiting).named.extend(files);
    }

    /// Leaves the rest of a step to the background. If that fails, so does every later write.
    pub(super) fn hand_over(self: &Arc<Self>, commit: Option<Record>, step: Finished) -> Result<()> {
        lock(&self.journal.unpublished)
            .insert(step.step.name.clone(), step.prepared.destinations.keys().cloned().collect());
        let mut waiting = lock(&self.journal.waiting);
        waiting.records.extend(commit);
        waiting.steps.push(step);
        let (count, run) = (waiting.steps.len(), self.clone());
        drop(waiting);
        match count {
            1 => drop(self.runtime.spawn_blocking(move || run.write([]))),
            MAX_HANDED_OVER.. => self.write([])?,
            _ => {}
        }
        Ok(())
    }

    /// Waits for the steps that were handed over, unless `next` could not tell the difference.
    pub(super) fn catch_up(&self, next: Option<&Step>) -> Result<()> {
        let unpublished = lock(&self.journal.unpublished);
        let is_due = |path: &PathBuf| unpublished.values().flatten().any(|other| other == path);
        // A pattern, or a link that leads nowhere yet, could name any of them.
        let is_settled = |input: &PathBuf| !is_due(input) && InputFile::new(input).is_ok();
        let is_apart = |step: &Step| {
            let mut outputs = step.plugins.iter().filter_map(|plugin| plugin.output.as_ref()).chain(&step.skip.rejects);
            step.plugins.iter().flat_map(|plugin| &plugin.input).all(is_settled) && !outputs.any(is_due)
        };
        let is_needless = unpublished.is_empty() || next.is_some_and(|step| step.only_stages_files() && is_apart(step));
        drop(unpublished);
        if is_needless { Ok(()) } else { self.write([]) }
    }

    /// Makes all that waits durable, and `more` with it. It blocks.
    pub fn write(&self, more: impl IntoIterator<Item = Record>) -> Result<()> {
        let mut failure = lock(&self.journal.failure);
        if let Some(failure) = &*failure {
            return Err(anyhow!("{failure}"));
        }
        let mut waiting = std::mem::take(&mut *lock(&self.journal.waiting));
        waiting.records.extend(more);
        self.store(waiting).inspect_err(|error| *failure = Some(format!("{error:#}")))
    }

    fn store(&self, Waiting { records, mut named, steps }: Waiting) -> Result<()> {
        let of = |step: &Step| format!("step {}", step.name);
        for Finished { step, outputs, .. } in &steps {
            named.extend(commit::sync(outputs).with_context(|| of(step))?);
        }
        sync_folders(named.iter().map(PathBuf::as_path)).map_err(with_kind)?;
        self.runtime.block_on(self.owned.record(&records))?;
        for Finished { step, prepared, checkpoints, end, .. } in steps {
            prepared.publish(&step, self, &checkpoints).with_context(|| of(&step))?;
            self.defer(end);
            // Another step may claim them only once they are let go of.
            drop(prepared);
            lock(&self.journal.unpublished).remove(&step.name);
        }
        Ok(())
    }
}
