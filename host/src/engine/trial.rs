//! Trying a step's plugins with no lasting effect: on its first records, or from where it has failed.

use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::batch::{Batch, Fault};
use super::checkpoint::{Checkpoint, Saved};
use super::commit::Sealed;
use super::judge::{describe, reject};
use super::preview::{Preview, UNTRIED, bind, first_part};
use super::setup::{Setup, decode};
use super::stage::{Bound, Stage};
use super::stages::Stages;
use super::write::Writers;
use super::{Bindings, Late, Step, Swap, with_kind};
use crate::capability::files::{Destination, Staged};
use crate::capability::log::Logs;
use crate::lock;
use crate::repository::{Reject, StoredPart};
use crate::sandbox::{Batchlet, Instance, Role};

/// From how many of its saved states a batchlet is run again.
const MAX_RERUNS: usize = 20;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub step: String,
    pub records: usize,
    /// What the readers and processors made of them.
    pub stages: Vec<Preview>,
    pub log: Vec<String>,
    /// The plugin that takes a real run, and why. Those after it were not tried either.
    pub untried: Option<String>,
    /// What would fail the step, or how a restart would change its result.
    pub fault: Option<String>,
    /// The item at fault.
    pub item: Option<Reject>,
}

/// Runs the first `records` in one go, and again with new instances after each, which must give the same.
pub fn try_out(late: &Late<Step>, records: usize) -> Result<Trial> {
    let step = &first_part(late);
    let from = Checkpoint { stages: vec![Saved::default(); step.plugins.len()], ..Checkpoint::default() };
    let rig = || Rig::new(step, None, from.clone(), None);
    let mut plain = rig()?.run(records, Pace::Finishing);
    if plain.trial.fault.is_some() || plain.bound.is_empty() {
        return Ok(plain.end());
    }
    let again = std::mem::take(&mut plain.saves).into_iter().take(MAX_RERUNS).map(|saved| {
        Rig::new(step, None, Checkpoint { stages: vec![saved], ..from.clone() }, None)
            .map(|rig| rig.run(0, Pace::Finishing))
    });
    for again in again.chain([rig().map(|rig| rig.run(plain.trial.records, Pace::Restarting))]) {
        let fault = plain.difference(&again?);
        plain.trial.fault = plain.trial.fault.or(fault);
    }
    Ok(plain.end())
}

/// Runs the chunk that follows a stored part's checkpoint, with `swap` in place of the plugins that it is for.
pub fn replay(
    late: &Late<Step>,
    steps: Bindings,
    number: u32,
    part: &StoredPart,
    swap: Option<&Swap>,
) -> Result<Trial> {
    let (setup, from) = decode(part)?;
    let step = &late.with(&Bindings { partition: setup.values.as_ref().map(|values| (number, values)), ..steps })?;
    let rig = if from.has_progress() || setup.values.is_some() {
        let (setup, from) = setup.resume(from, step, drop)?;
        setup.verify(&from)?;
        Rig::new(step, Some(&setup), from, swap)?
    } else {
        Rig::new(step, None, Checkpoint { stages: vec![Saved::default(); step.plugins.len()], ..from }, swap)?
    };
    let records = match &step.chunks {
        chunks if chunks.commit_step => usize::MAX,
        // A record takes at least eight of the four times `bytes` that such a chunk may grow to.
        chunks if chunks.grow_with(&rig.at.stages) => chunks.bytes as usize / 2,
        chunks => chunks.size as usize,
    };
    Ok(rig.run(records, Pace::Replaying).end())
}

#[derive(Clone, Copy, PartialEq)]
enum Pace {
    /// The plugins finish after the records, as if the input ended there.
    Finishing,
    /// The same, with new instances after each record.
    Restarting,
    /// Only the last batch is kept.
    Replaying,
}

/// A step's plugins, bound to scratch files.
struct Rig<'a> {
    step: &'a Step,
    bound: Vec<Bound<'a>>,
    at: Checkpoint,
    trial: Trial,
    /// What a batchlet has saved on its way.
    saves: Vec<Saved>,
    logs: Logs,
    _spools: TempDir,
}

impl<'a> Rig<'a> {
    fn new(step: &'a Step, setup: Option<&Setup>, at: Checkpoint, swap: Option<&Swap>) -> Result<Self> {
        let (mut bound, logs, spools) = (Vec::new(), Logs::default(), TempDir::new()?);
        let mut trial = Trial { step: step.name.clone(), ..Trial::default() };
        for (index, plugin) in step.plugins.iter().enumerate() {
            let mut one = match bind(step, index, setup.map(|setup| &setup.stages[index].files[..])) {
                Ok(one) => one,
                Err(error) if error.is(UNTRIED) => {
                    trial.untried = Some(format!("the {plugin}, as {error}"));
                    bound.retain(|_| plugin.role != Role::Reader);
                    break;
                }
                Err(error) => bail!("{plugin}: {}", with_kind(error)),
            };
            one.log = logs.open("", &plugin.to_string(), plugin.limits.log).hiding(&plugin.outside.secrets);
            one.swap = swap.filter(|swap| swap.is_for(plugin)).cloned();
            if plugin.role == Role::Reader && plugin.spool.is_some() {
                let (copy, spooled) = (spools.path().join(index.to_string()), at.stages[index].spool.clone());
                let stored = setup.and_then(|setup| setup.spool(index));
                stored.iter().try_for_each(|stored| Destination::copy_staged(stored, &copy)).map_err(with_kind)?;
                one.spool = Some(
                    Destination::private(&copy, spooled.unwrap_or_default().mark)
                        .map_err(with_kind)?
                        .within(&plugin.folder),
                );
            }
            bound.push(one);
        }
        Ok(Self { step, bound, at, trial, saves: Vec::new(), logs, _spools: spools })
    }

    fn run(mut self, records: usize, pace: Pace) -> Self {
        if pace == Pace::Restarting {
            // As in a run, a writer that needs all items checks each chunk on an instance with no output.
            for bound in self.bound.iter_mut().filter(|bound| bound.plugin.needs_all_items()) {
                bound.output = None;
            }
        }
        let mut goes_on = !self.bound.is_empty();
        while goes_on {
            let ran =
                if self.step.plugins[0].role == Role::Batchlet { self.batchlet() } else { self.attempt(records, pace) };
            goes_on = ran.map_err(|fault| self.trial.fault = Some(describe(self.step, &fault, None))).unwrap_or(false);
        }
        self
    }

    /// Works with one set of instances, and returns whether another is to follow.
    fn attempt(&mut self, records: usize, pace: Pace) -> Result<bool, Fault> {
        let (step, from, never) = (self.step, self.at.clone(), CancellationToken::new());
        let stages = Stages { step, from: &from, interrupt: &never };
        let (readers, rest) = self.bound.split_at(step.readers().count());
        let processors = rest.iter().filter(|bound| bound.plugin.role == Role::Processor);
        let mut processors: Vec<_> = processors.map(|bound| (bound.index, stages.processor(bound))).collect();
        let (spooled, resumable): (Vec<_>, Vec<_>) =
            rest.iter().cloned().partition(|bound| bound.plugin.needs_all_items());
        let (mut source, mut writers) = (stages.source(readers), Writers::open(step, rest, &from, None)?);
        loop {
            let left = records.saturating_sub(self.trial.records);
            let mut batch = match pace {
                Pace::Replaying if left == 0 => return Ok(false),
                _ if left == 0 => {
                    Batch { last: true, saved: self.at.stages[..readers.len()].to_vec(), ..Batch::empty() }
                }
                Pace::Restarting => source(1),
                _ => source(left.min(step.chunks.size.min(10_000) as usize) as u32),
            };
            let mut seen = vec![Preview::of(step, 0, &batch)];
            for (index, process) in &mut processors {
                batch = process(batch);
                seen.push(Preview::of(step, *index, &batch));
            }
            // An instance with no output is never finished.
            let omits_spooled = pace == Pace::Restarting && batch.last && !spooled.is_empty();
            if omits_spooled {
                writers = Writers::open(step, &resumable, &from, None)?;
            }
            if batch.fault.is_none() {
                batch.fault = writers.write(&mut batch).err();
            }
            if omits_spooled && batch.fault.is_none() {
                for bound in &spooled {
                    batch.saved.insert(bound.index, Saved::default());
                }
            }
            self.trial.add(step, seen, &batch, pace);
            batch.fault.map_or(Ok(()), |fault| if self.trial.fault.is_some() { Ok(()) } else { Err(fault) })?;
            self.at.add(&Sealed { stages: batch.saved, ..Sealed::default() });
            if batch.last || self.trial.fault.is_some() || pace == Pace::Restarting {
                return Ok(!batch.last && self.trial.fault.is_none());
            }
        }
    }

    fn batchlet(&mut self) -> Result<bool, Fault> {
        let (bound, saves) = (&self.bound[0], Arc::new(Mutex::new(Vec::new())));
        let mut grants = bound.grants(&self.at.stages[0]);
        let (output, saved) = (bound.output.clone(), saves.clone());
        grants.step.save = Some(Arc::new(move |state: String, published| {
            let (output, mut saved) = (output.as_deref().map(Staged::mark).unwrap_or_default(), lock(&saved));
            saved.truncate(MAX_RERUNS);
            saved.push(Saved { state: Some(state.into()), output, published, ..Saved::default() });
            Ok(())
        }));
        let mut batchlet = Stage::<Batchlet>::open_with(bound, grants, &self.at.stages[0], CancellationToken::new())?;
        self.at.finished = batchlet.call(Instance::run)?;
        batchlet.mark_effects()?;
        (self.at.stages[0], self.saves) = (batchlet.take_saved(), std::mem::take(&mut *lock(&saves)));
        Ok(false)
    }

    /// How `again` has come to another result.
    fn difference(&self, again: &Self) -> Option<String> {
        const CAUSE: &str = "it depends on something that is not in its saved state, or on a clock or chance";
        let told = |stage: &Preview| -> Vec<_> {
            let failures = stage.failures.iter().map(|failure| json!([failure.source, failure.message]));
            stage.items.iter().map(|item| json!(item)).chain(failures).collect()
        };
        if let Some(fault) = &again.trial.fault {
            return Some(format!("when it is restarted, {fault}"));
        }
        for (ours, theirs) in self.trial.stages.iter().zip(&again.trial.stages) {
            let (stage, ours, theirs) = (&ours.stage, told(ours), told(theirs));
            if let Some(at) = (0..ours.len().max(theirs.len())).find(|&at| ours.get(at) != theirs.get(at)) {
                let [was, is] =
                    [ours.get(at), theirs.get(at)].map(|one| one.map_or("nothing".into(), ToString::to_string));
                return Some(format!("the {stage} gives {was} in one go, but {is} when it is restarted: {CAUSE}"));
            }
        }
        let result = |rig: &Self, index: usize| {
            let Saved { output, published, .. } = rig.at.stages[index].clone();
            (output, published, rig.at.finished.clone())
        };
        // A restart gives a writer that needs all items the same items again, so its output cannot differ.
        let mut resumable = self.bound.iter().filter(|bound| !bound.plugin.needs_all_items());
        let differing = resumable.find(|bound| result(self, bound.index) != result(again, bound.index))?;
        Some(format!("the {} writes or publishes something else when it is restarted: {CAUSE}", differing.plugin))
    }

    fn end(self) -> Trial {
        let mut lines: Vec<_> = self.logs.updates().into_iter().flat_map(|update| update.lines).collect();
        lines.sort_by_key(|line| line.number);
        Trial { log: lines.into_iter().map(|line| line.message).collect(), ..self.trial }
    }
}

impl Trial {
    fn add(&mut self, step: &Step, seen: Vec<Preview>, batch: &Batch, pace: Pace) {
        self.records += batch.places.len();
        let fatal = batch.failed.iter().filter(|failed| !step.skip.kinds.contains(&failed.fault.error));
        if let Some(failed) = fatal.min_by_key(|failed| failed.record.unwrap_or(u32::MAX)) {
            self.fault = Some(describe(step, &failed.fault, Some((batch, failed))));
            self.item = Some(reject(step, batch, failed));
        }
        if self.stages.is_empty() || pace == Pace::Replaying && !batch.last {
            self.stages = seen;
            return;
        }
        for (stage, more) in self.stages.iter_mut().zip(seen) {
            stage.items.extend(more.items);
            stage.failures.extend(more.failures);
        }
    }
}
