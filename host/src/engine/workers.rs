//! Running a step's unfinished parts, some at a time.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::commit::Commits;
use super::listeners::Listeners;
use super::pace::Pace;
use super::prepare::Prepared;
use super::skip_counter::SkipCounter;
use super::task::Task;
use super::{Run, Step, locks};
use crate::repository::{Ending, Mode, Status};
use crate::sandbox::Role;
use crate::{cores, join, lock};

/// What the parts of a step share.
pub struct Crew<'a> {
    pub run: &'a Arc<Run>,
    pub prepared: &'a Prepared,
    /// How many parts the step has, here or elsewhere.
    pub count: u32,
    pub commits: Arc<Commits>,
    pub listeners: &'a Listeners,
    pub skips: SkipCounter<'a>,
    pub pace: Option<Pace>,
    /// Cancelled with the job's, or by a failure that should stop the other parts.
    pub stop: CancellationToken,
}

/// How many threads a step may keep busy.
pub fn threads(step: &Step, run: &Run) -> u32 {
    let pool = step.pool.iter().filter_map(|pool| if let Mode::Slot(size) = pool.mode { Some(size) } else { None });
    // Partitions that work in a database spend half of their time waiting for it.
    let waits = step.partitions.is_some() && step.plugins.iter().any(|plugin| plugin.database.is_some());
    let usual = if waits { 2 * cores() } else { cores() };
    // Such a partition keeps its connection until it ends, so another would reach its time limit waiting for one.
    let keeps_connection = step.chunks.commit_step || step.plugins[0].role == Role::Batchlet;
    let max_writer_count =
        step.target().filter(|_| keeps_connection).map(|(_, grant)| grant.database.max_writer_count as u32);
    let job_thread_count = run.threads.as_ref().map(|(threads, _)| *threads);
    pool.chain(job_thread_count).chain(max_writer_count).fold(step.threads.unwrap_or(usual), u32::min)
}

impl Crew<'_> {
    /// Returns how each part has ended, in this execution or an earlier one.
    pub fn work(&self, step: &Step) -> Result<Vec<Ending>> {
        if let Some(endings) = self.prepared.endings.clone() {
            return endings.map_err(anyhow::Error::msg);
        }
        let endings: Vec<_> = self.prepared.parts.iter().map(|part| part.checkpoint.ending()).collect();
        let waiting: Vec<_> =
            (0..endings.len()).filter(|&number| endings[number].status != Status::Completed).collect();
        let (threads, endings, taken) = (threads(step, self.run), Mutex::new(endings), AtomicUsize::new(0));
        let workers = threads.min(waiting.len() as u32).max(1);

        let worker = |index: u32| {
            let needless = || self.stop.is_cancelled() || taken.load(SeqCst) >= waiting.len();
            let Some(_slot) = locks::take_slot(self.run, step, index, &self.stop, needless)? else { return Ok(()) };
            while let Some(_permit) = self.permit()
                && let Some(&number) = waiting.get(taken.fetch_add(1, SeqCst))
            {
                let ending = self.work_on(step, number, threads / workers);
                lock(&endings)[number] = ending.clone();
                self.commits.end(number as u32, ending).inspect_err(|_| self.stop.cancel())?;
            }
            anyhow::Ok(())
        };
        let worked = std::thread::scope(|scope| {
            let others: Vec<_> = (1..workers).map(|index| scope.spawn(move || worker(index))).collect();
            [worker(0)].into_iter().chain(others.into_iter().map(join)).fold(Ok(()), Result::and)
        });
        worked.map(|()| lock(&endings).clone())
    }

    fn work_on(&self, step: &Step, number: usize, width: u32) -> Ending {
        let task = Task::new(self, number as u32, &self.prepared.parts[number], width);
        let ending = task.and_then(|mut task| task.work()).unwrap_or_else(Ending::failed);
        if ending.status == Status::Failed
            && step.partitions.as_ref().is_some_and(|partitions| partitions.stop_on_failure)
        {
            self.stop.cancel();
        }
        ending
    }

    /// Waits for one of the job's threads. `None` after a stop.
    fn permit(&self) -> Option<impl Sized> {
        let acquire = async { Some(self.run.threads.as_ref()?.1.acquire().await) };
        self.run.runtime.block_on(self.stop.run_until_cancelled(acquire)).filter(|_| !self.stop.is_cancelled())
    }
}
