//! One part of a step at work: its attempts, from its checkpoint to its end.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use batchbox_items::Event;
use tokio_util::sync::CancellationToken;

use super::batch::Batch;
use super::chunking::SizeLimit;
use super::commit::Sealed;
use super::judge::{Judge, Setback};
use super::prepare::Part;
use super::stage::Bound;
use super::target::Target;
use super::workers::Crew;
use super::{Run, Step, batchlet, outcome, pipeline, with_kind};
use crate::capability::files::Destination;
use crate::capability::step::Partition;
use crate::repository::{Counts, Ending, PluginRecord, Published, Reject, Status};
use crate::sandbox::Role;

/// A server's `Retry-After` may exceed the step's `retry.max-wait` up to this delay.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

pub struct Task<'a> {
    pub crew: &'a Crew<'a>,
    pub step: &'a Step,
    pub part: &'a Part,
    pub number: u32,
    pub partition: Option<Partition>,
    pub bound: Vec<Bound<'a>>,
    /// If the step writes to a database.
    pub target: Option<Arc<Target>>,
    pub stop: &'a CancellationToken,
    /// How many cores it may use.
    pub width: u32,
    /// The plugins that have worked on it in this execution.
    pub history: Vec<PluginRecord>,
    pub swaps_seen: u64,
    input_bytes: u64,
}

impl<'a> Task<'a> {
    /// Gives each plugin its files and its log.
    pub fn new(crew: &'a Crew<'a>, number: u32, part: &'a Part, width: u32) -> Result<Self> {
        let (step, count, stop) = (&*part.step, crew.count, &crew.stop);
        let partition =
            part.setup.values.as_ref().map(|values| Partition { number, count, values: values.to_string() });
        let target = Target::new(crew, step, number);
        let identity = format!("{} {} {}", crew.run.owned.instance.token, step.name, part.setup.key);
        let stages = step.plugins.iter().zip(&part.inputs).zip(&part.checkpoint.stages).enumerate();
        let bound = stages.map(|(index, ((plugin, inputs), saved))| {
            let stage = |path: &std::path::PathBuf| {
                Destination::stage(path, &part.setup.staged(path), saved.output).map(|file| file.within(&plugin.folder))
            };
            let output = plugin.output.as_ref().filter(|_| plugin.split_by.is_none());
            let output = output.map(stage).transpose().map_err(with_kind)?;
            let spooled = saved.spool.as_ref().map(|spool| spool.mark).unwrap_or_default();
            let spool = part
                .setup
                .spool(index)
                .map(|path| Destination::private(&path, spooled).map(|file| file.within(&plugin.folder)));
            let log = crew.run.log_of(plugin, &step.name, partition.as_ref());
            Ok(Bound {
                index,
                plugin,
                swap: None,
                inputs: inputs.clone(),
                output,
                spool: spool.transpose().map_err(with_kind)?,
                log,
                identity: format!("{identity} {}", step.identity(index)).into(),
                pool: plugin.database.as_ref().map(|grant| crew.run.pool(grant, &step.name)),
                target: target.clone(),
                stop: stop.clone(),
                partition: partition.clone(),
            })
        });
        Ok(Self {
            crew,
            step,
            part,
            number,
            bound: bound.collect::<Result<_>>()?,
            target,
            partition,
            stop,
            width,
            history: part.records(),
            swaps_seen: 0,
            input_bytes: part.input_bytes(),
        })
    }

    /// Works until the part finishes, stops or fails for good.
    pub fn work(&mut self) -> Result<Ending> {
        let commits = &self.crew.commits;
        commits.start(
            self.number,
            self.bound.iter().flat_map(|bound| bound.output.iter().chain(&bound.spool)).cloned().collect(),
        )?;
        let attempt = if self.step.plugins[0].role == Role::Batchlet { batchlet::run } else { pipeline::run };
        let mut judge = Judge::new(self.step, &self.crew.skips);
        loop {
            self.follow_swaps()?;
            let attempted = attempt(self, &commits.checkpoint(self.number), &mut judge);
            self.target.iter().for_each(|target| target.roll_back());
            let Err(setback) = attempted else {
                let is_over = self.stop.is_cancelled() || commits.checkpoint(self.number).finished.is_some();
                if is_over { break } else { continue }
            };
            let passed_record_count = judge.count_passed_records();
            self.roll_back(&mut judge)?;
            let (cause, wait, conflict) = match setback {
                Setback::Fail(cause) if self.refuse_unconfirmed_swap(&cause)? => continue,
                Setback::Fail(cause) => return Err(anyhow!(cause)),
                Setback::Repeat(cause) => {
                    self.run().log(&self.step.name, &cause);
                    continue;
                }
                Setback::Retry { cause, wait, conflict } => (cause, wait, conflict),
            };
            let retry_after = self.get_retry_after(&cause)?;
            if !retry_after.is_zero() && self.step.chunks.may_shrink {
                // A chunk with more requests than the server's rate limit allows would never commit.
                judge.size_limit = Some(SizeLimit::permanent(passed_record_count));
            }
            let wait = wait.max(retry_after);
            let partition = self.partition.as_ref().map_or_default(|_| format!("partition {}: ", self.number));
            // Beside live traffic conflicts are routine, and only the log hears of them.
            let tell = if conflict { Run::log } else { Run::note };
            tell(self.run(), &self.step.name, &format!("{partition}{cause}; trying again in {wait:?}"));
            self.target.iter().filter(|_| conflict).for_each(|target| target.conflicted());
            self.tell("retry", commits.checkpoint(self.number).totals, Some(cause), None)?;
            if !self.run().sleep(wait, self.stop) {
                break;
            }
        }
        // The step keeps each part's last checkpoint in memory, and a copy of it for its conclusion.
        let checkpoint = commits.checkpoint(self.number);
        crate::lock(&self.part.reservation).grow(2 * serde_json::to_string(&checkpoint)?.len()).map_err(with_kind)?;
        Ok(checkpoint.ending())
    }

    /// Returns the longest `Retry-After` delay that the step's plugins still have to observe, in whole seconds.
    fn get_retry_after(&self, cause: &str) -> Result<Duration> {
        let delays = self.bound.iter().map(|bound| bound.plugin.outside.origin_delays.get_longest_delay());
        let delay = Duration::from_secs(delays.max().unwrap_or_default().as_secs_f64().ceil() as u64);
        ensure!(
            delay <= self.step.retry.max_wait.max(MAX_RETRY_AFTER),
            "{cause}; the server's `Retry-After` is {delay:?}: restart the job then, or raise `retry.max-wait`"
        );
        Ok(delay)
    }

    pub fn run(&self) -> &Run {
        self.crew.run
    }

    pub fn commit(&self, sealed: Sealed, judge: &mut Judge) -> Result<(), Setback> {
        let has_done_work = sealed.counts.read > 0 || self.step.plugins[0].role == Role::Batchlet;
        self.commit_chunk(sealed, judge)?;
        self.run().record_progress(self.step);
        if has_done_work {
            self.confirm_swaps()?;
        }
        Ok(())
    }

    fn commit_chunk(&self, sealed: Sealed, judge: &mut Judge) -> Result<(), Setback> {
        let Some(target) = &self.target else { return Ok(self.record(sealed)?) };
        target.commit(sealed)?.map_err(|fault| match judge.setback(&fault) {
            Setback::Fail(cause) if fault.error.is("data") && self.bound.len() > 1 && target.turn_strict() => {
                Setback::Retry { cause, wait: Duration::ZERO, conflict: false }
            }
            setback => setback,
        })
    }

    /// Hands the repository something that is no chunk of a database's.
    pub fn record(&self, sealed: Sealed) -> Result<()> {
        self.crew.commits.add(self.number, sealed)
    }

    /// The next attempt opens its plugins and cuts its files from the checkpoint.
    pub fn roll_back(&self, judge: &mut Judge) -> Result<()> {
        judge.rolled_back()?;
        self.record(Sealed { counts: Counts { rollbacks: 1, ..Counts::default() }, ..Sealed::default() })
    }

    /// Tells the step's listeners of something in this part.
    pub fn tell(&self, kind: &str, counts: Counts, error: Option<String>, reject: Option<&Reject>) -> Result<()> {
        self.crew.listeners.tell(kind, || Event {
            kind: kind.to_owned(),
            partition: self.partition.as_ref().map(|partition| partition.number),
            outcome: outcome(
                &self.step.name,
                &Ending { error, ..Ending::new(Status::Started) },
                counts,
                &Published::new(),
            ),
            reject: reject.map(|reject| serde_json::json!(reject).to_string()),
        })
    }

    /// Whether the reader has consumed all of its files with this batch.
    pub fn is_all_input(&self, batch: &Batch) -> bool {
        self.input_bytes > 0
            && !self.step.order.is_given()
            && batch.saved.first().is_some_and(|reader| reader.consumed() == self.input_bytes)
    }
}
