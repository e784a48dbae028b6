//! Making chunks durable. The order is what makes each item take effect once:
//!
//! 1. Writers append a chunk's bytes to staged files, which nobody else looks at.
//! 2. The staged files are synced, and the folders of new ones.
//! 3. One repository transaction stores the checkpoint (the reader's position, each plugin's state,
//!    the length of each staged file), the rejects and the counts. That is the commit.
//! 4. After the last commit, the staged files are renamed into place and their folders are synced.
//! 5. The step is recorded as complete.
//!
//! After a crash before 3, a restart cuts the staged files back to the last checkpoint and does those
//! chunks again. After a crash between the last commit and 5, it only does 4 and 5 again. The last
//! commit of a partitioned step is its conclusion, which holds the files that were joined.
//!
//! For a step that writes to a database, the commit is that database's, and step 3 follows it; see
//! `target`.
//!
//! Steps 2 and 3 are done in the background, once for all the chunks that any of a step's parts have
//! handed over meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use super::checkpoint::{Checkpoint, Conclusion, Saved};
use super::{Progress, Run, with_kind};
use crate::capability::files::{Staged, sync_folders};
use crate::lock;
use crate::repository::{Counts, Course, Ending, PartCommit, Record, Reject, Status};

/// How long a chunk waits for others to share its sync. A crash costs this much work more, and a
/// sync for every chunk would cost a fast job a good part of a core.
const GATHER: Duration = Duration::from_millis(50);

/// A large checkpoint waits longer, so that storing it stays a small share of the work.
const GATHER_PER_BYTE: Duration = Duration::from_nanos(100);

/// How many bytes of rejects may wait for the repository before the pipeline does.
const MAX_WAITING: usize = 2 << 20;

/// A chunk that all stages are done with.
#[derive(Default)]
pub struct Sealed {
    pub stages: Vec<Saved>,
    pub counts: Counts,
    pub rejects: Vec<Reject>,
    /// The number of the part's first earlier reject that was rolled back.
    pub forget_rejects: Option<i64>,
    /// Whether the step's database has committed it.
    pub in_database: bool,
    /// The exit status, if this is the part's last commit.
    pub finished: Option<String>,
}

impl Sealed {
    pub fn advance(&mut self, later: Vec<Saved>) {
        if self.stages.is_empty() {
            self.stages = later;
        } else {
            advance(&mut self.stages, later);
        }
    }
}

impl Checkpoint {
    pub fn add(&mut self, sealed: &Sealed) {
        advance(&mut self.stages, sealed.stages.clone());
        self.totals += sealed.counts;
        self.sequence += i64::from(sealed.in_database);
        self.finished.clone_from(&sealed.finished);
    }
}

fn advance(stages: &mut [Saved], later: Vec<Saved>) {
    stages.iter_mut().zip(later).for_each(|(saved, later)| saved.advance(later));
}

/// The commits of one step in one execution.
pub struct Commits {
    run: Arc<Run>,
    step: String,
    bytes_total: u64,
    pending: Mutex<Pending>,
    /// Held through a commit, so that they are stored in order.
    storing: Mutex<()>,
}

#[derive(Default)]
struct Pending {
    parts: BTreeMap<u32, Part>,
    /// The parts that have changed since the last commit.
    dirty: BTreeSet<u32>,
    rejects: Vec<Reject>,
    reject_bytes: usize,
    /// Of the largest checkpoint in the last commit.
    checkpoint_bytes: u32,
    /// After a failed sync nothing is known of the file, so no later commit may be made.
    failure: Option<String>,
}

/// A step's last commit, unless that has been made, and the files to sync before it.
pub type Last = (Option<Record>, Vec<Arc<Staged>>);

/// A commit that is still to be made.
struct Due {
    record: Record,
    outputs: Vec<Arc<Staged>>,
    progress: Progress,
}

struct Part {
    checkpoint: Checkpoint,
    outputs: Vec<Arc<Staged>>,
    counts: Counts,
    course: Course,
    forget_rejects: Option<i64>,
}

impl Commits {
    /// Each part has its number, and what it has done in this execution already.
    pub fn new(
        run: &Arc<Run>,
        step: &str,
        parts: impl IntoIterator<Item = (u32, Checkpoint, Counts)>,
        bytes_total: u64,
    ) -> Arc<Self> {
        let course =
            Course { status: Status::Starting, exit_status: String::new(), error: None, started: None, ended: None };
        let part = |(number, checkpoint, counts)| {
            (number, Part { checkpoint, outputs: Vec::new(), counts, course: course.clone(), forget_rejects: None })
        };
        let pending = Mutex::new(Pending { parts: parts.into_iter().map(part).collect(), ..Pending::default() });
        let commits = Self { run: run.clone(), step: step.to_owned(), bytes_total, pending, storing: Mutex::default() };
        *lock(&run.progress) = commits.progress(&lock(&commits.pending));
        Arc::new(commits)
    }

    /// Where a part has got to. That is durable after the next [`Self::flush`].
    pub fn checkpoint(&self, number: u32) -> Checkpoint {
        lock(&self.pending).parts[&number].checkpoint.clone()
    }

    pub fn start(self: &Arc<Self>, number: u32, outputs: Vec<Arc<Staged>>) -> Result<()> {
        self.change(number, Vec::new(), |part| {
            (part.outputs, part.course.status, part.course.started) =
                (outputs, Status::Started, Some(Timestamp::now()));
        })
    }

    /// Hands over a chunk. An error says that an earlier commit has failed.
    pub fn add(self: &Arc<Self>, number: u32, mut sealed: Sealed) -> Result<()> {
        if let Some(first) = sealed.forget_rejects {
            lock(&self.pending).rejects.retain(|reject| reject.part != i64::from(number) || reject.number < first);
        }
        self.change(number, std::mem::take(&mut sealed.rejects), |part| {
            part.checkpoint.add(&sealed);
            part.counts += sealed.counts;
            part.forget_rejects = part.forget_rejects.into_iter().chain(sealed.forget_rejects).min();
        })
    }

    pub fn end(self: &Arc<Self>, number: u32, ending: Ending) -> Result<()> {
        let Ending { status, exit_status, error } = ending;
        self.change(number, Vec::new(), |part| {
            part.course =
                Course { status, exit_status, error, started: part.course.started, ended: Some(Timestamp::now()) }
        })
    }

    /// Makes the last commit of a partitioned step.
    pub fn conclude(self: &Arc<Self>, conclusion: Conclusion, joined: Vec<Arc<Staged>>) -> Result<()> {
        self.change(0, Vec::new(), |part| (part.checkpoint.concluded, part.outputs) = (Some(conclusion), joined))?;
        self.flush()
    }

    /// Notes that the step's files are in place.
    pub fn delivered(self: &Arc<Self>) -> Result<()> {
        self.change(0, Vec::new(), |part| part.checkpoint.delivered = true)?;
        self.flush()
    }

    fn change(self: &Arc<Self>, number: u32, rejects: Vec<Reject>, change: impl FnOnce(&mut Part)) -> Result<()> {
        let mut pending = lock(&self.pending);
        pending.check()?;
        pending.parts.entry(number).and_modify(change);
        pending.reject_bytes +=
            rejects.iter().map(|reject| 256 + reject.message.len() + reject.content.get().len()).sum::<usize>();
        pending.rejects.extend(rejects);
        if pending.dirty.is_empty() {
            let (commits, gather) = (self.clone(), GATHER.max(GATHER_PER_BYTE * pending.checkpoint_bytes));
            self.run.runtime.spawn(async move {
                tokio::time::sleep(gather).await;
                // An error stays in `failure`, for the next caller.
                tokio::task::spawn_blocking(move || commits.flush());
            });
        }
        pending.dirty.insert(number);
        let too_much = pending.reject_bytes > MAX_WAITING;
        drop(pending);
        if too_much { self.flush() } else { Ok(()) }
    }

    /// Returns once all that was handed over is durable.
    pub fn flush(&self) -> Result<()> {
        let _storing = lock(&self.storing);
        self.store().inspect_err(|error| lock(&self.pending).failure = Some(format!("{error:#}")))
    }

    /// Makes a part's files durable, ahead of the checkpoint that will hold their lengths.
    pub fn sync_files(&self, number: u32) -> Result<()> {
        let outputs = {
            let pending = lock(&self.pending);
            pending.check().map(|()| pending.parts[&number].outputs.clone())?
        };
        if outputs.is_empty() {
            return Ok(());
        }
        let _storing = lock(&self.storing);
        lock(&self.pending).check()?;
        let synced = sync(&outputs).and_then(|new| sync_folders(new.iter().map(PathBuf::as_path)).map_err(with_kind));
        synced.inspect_err(|error| lock(&self.pending).failure = Some(format!("{error:#}")))
    }

    /// What the next commit would store and sync, for the caller to see to. No commit may follow.
    pub fn take_last(&self) -> Result<Last> {
        let _storing = lock(&self.storing);
        Ok(self.take()?.map_or((None, Vec::new()), |due| (Some(due.record), due.outputs)))
    }

    fn store(&self) -> Result<()> {
        let Some(Due { record, outputs, progress }) = self.take()? else { return Ok(()) };
        self.run.named(sync(&outputs)?.into_iter());
        self.run.write([record])?;
        *lock(&self.run.progress) = progress;
        Ok(())
    }

    fn take(&self) -> Result<Option<Due>> {
        let mut pending = lock(&self.pending);
        pending.check()?;
        let (mut parts, mut outputs) = (Vec::new(), Vec::new());
        for number in std::mem::take(&mut pending.dirty) {
            let Some(part) = pending.parts.get_mut(&number) else { continue };
            // A part that has ended closes its files with this commit.
            outputs.extend(if part.course.ended.is_some() {
                std::mem::take(&mut part.outputs)
            } else {
                part.outputs.clone()
            });
            parts.push(PartCommit {
                number: number.into(),
                checkpoint: serde_json::to_string(&part.checkpoint)?,
                counts: part.counts,
                course: part.course.clone(),
                forget_rejects: std::mem::take(&mut part.forget_rejects),
            });
        }
        if parts.is_empty() {
            return Ok(None);
        }
        pending.reject_bytes = 0;
        pending.checkpoint_bytes = parts.iter().map(|part| part.checkpoint.len() as u32).max().unwrap_or(0);
        let record = Record::Commit { step: self.step.clone(), parts, rejects: std::mem::take(&mut pending.rejects) };
        Ok(Some(Due { record, outputs, progress: self.progress(&pending) }))
    }

    fn progress(&self, pending: &Pending) -> Progress {
        let checkpoints = pending.parts.values().map(|part| &part.checkpoint);
        Progress {
            step: self.step.clone(),
            read: checkpoints.clone().map(|checkpoint| checkpoint.totals.read).sum(),
            bytes_done: checkpoints.map(|checkpoint| checkpoint.stages[0].consumed()).sum(),
            bytes_total: self.bytes_total,
        }
    }
}

/// Returns the destinations of the new ones, whose folders must be synced too.
pub fn sync(outputs: &[Arc<Staged>]) -> Result<Vec<PathBuf>> {
    outputs.iter().filter_map(|staged| staged.sync().transpose()).collect::<Result<_, _>>().map_err(with_kind)
}

impl Pending {
    fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |failure| Err(anyhow!("{failure}")))
    }
}
