//! Moving a part to other code between two of its chunks.
//!
//! A part ends its attempt at a commit, and tries to open the new code on the state saved there. If that works, it
//! makes all its commits durable, records the change, and only then goes on. So history is right whenever the
//! process is killed. If it does not work, the swap is refused, and any parts that took it go back.
//!
//! The swap is confirmed by the first chunk that commits with the new code. Until then, a failure refuses it too.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Use;
use super::batch::Fault;
use super::checkpoint::Saved;
use super::stage::{Bound, Stage};
use super::task::Task;
use crate::lock;
use crate::repository::{PluginRecord, Record};
use crate::sandbox::{Batchlet, Digest, Plugin, Processor, Reader, Role, Writer};

/// Code that is to stand in for the plugins of a name.
#[derive(Clone)]
pub struct Swap {
    pub number: i64,
    pub name: String,
    pub version: String,
    pub plugin: Arc<Plugin>,
    /// It lapses once the job file names other code than this.
    pub replaces: Vec<Digest>,
}

impl Swap {
    pub fn is_for(&self, plugin: &Use) -> bool {
        self.name == plugin.description.name && self.replaces.contains(&plugin.plugin.digest)
    }
}

/// Those that stand, the oldest first.
#[derive(Default)]
pub struct Swaps {
    all: Mutex<Vec<Swap>>,
    revision: AtomicU64,
    /// The numbers of those with which a chunk has committed.
    confirmed: Mutex<BTreeSet<i64>>,
}

impl Swaps {
    pub fn change(&self, change: impl FnOnce(&mut Vec<Swap>)) {
        change(&mut lock(&self.all));
        self.revision.fetch_add(1, SeqCst);
    }

    pub fn confirm(&self, number: i64) {
        lock(&self.confirmed).insert(number);
    }

    fn of(&self, plugin: &Use) -> Option<Swap> {
        lock(&self.all).iter().rfind(|swap| swap.is_for(plugin)).cloned()
    }
}

impl Task<'_> {
    pub fn is_swap_due(&self) -> bool {
        self.run().swaps.revision.load(SeqCst) != self.swaps_seen
    }

    /// Between attempts, gives each plugin the code that is wanted.
    pub fn follow_swaps(&mut self) -> Result<()> {
        let run = self.crew.run;
        while self.is_swap_due() {
            self.swaps_seen = run.swaps.revision.load(SeqCst);
            for index in 0..self.bound.len() {
                let bound = Bound { swap: run.swaps.of(self.bound[index].plugin), ..self.bound[index].clone() };
                if bound.code().digest == self.bound[index].code().digest {
                    self.bound[index].swap = bound.swap;
                    continue;
                }
                let checkpoint = self.crew.commits.checkpoint(self.number);
                let fault_of = |bound| {
                    let opened = try_open(bound, &checkpoint.stages[index]);
                    self.target.iter().for_each(|target| target.roll_back());
                    opened.err()
                };
                // What the old code meets too is no fault of the new.
                let is_outage = |fault: &Fault| {
                    (fault.error.is("transient") || fault.error.is("io")) && fault_of(&self.bound[index]).is_some()
                };
                match fault_of(&bound).filter(|fault| !is_outage(fault)) {
                    None => self.adopt(bound, checkpoint.totals.commits + 1)?,
                    Some(fault) => self.refuse(&bound, &format!("fails to open: {}", fault.error))?,
                }
            }
        }
        Ok(())
    }

    fn list_unconfirmed_swaps(&self) -> impl Iterator<Item = (&Bound<'_>, i64)> {
        let swapped = self.bound.iter().filter_map(|bound| Some((bound, bound.swap.as_ref()?.number)));
        swapped.filter(|(_, number)| !lock(&self.run().swaps.confirmed).contains(number))
    }

    /// Called after a commit.
    pub fn confirm_swaps(&self) -> Result<()> {
        let run = self.run();
        for (_, number) in self.list_unconfirmed_swaps() {
            self.crew.commits.flush()?;
            run.runtime.block_on(run.owned.persist(|| run.owned.confirm_swap(number)))?;
            run.swaps.confirm(number);
        }
        Ok(())
    }

    /// Called after a failure. Returns whether it has refused a swap, so that the earlier code gets the chunk.
    pub fn refuse_unconfirmed_swap(&self, cause: &str) -> Result<bool> {
        let Some((bound, _)) = self.list_unconfirmed_swaps().last() else { return Ok(false) };
        self.refuse(bound, &format!("fails on its first chunk: {cause}")).map(|()| true)
    }

    fn refuse(&self, bound: &Bound, reason: &str) -> Result<()> {
        let (run, step) = (self.run(), &self.step.name);
        let why = format!("{} {} {reason}", bound.plugin.description.name, bound.version());
        run.warn(step, &format!("no swap, as {why}"));
        if let Some(refused) = &bound.swap {
            run.runtime.block_on(run.owned.refuse_swap(refused.number, &format!("in step {step}, {why}")))?;
            run.swaps.change(|all| all.retain(|swap| swap.number != refused.number));
        }
        Ok(())
    }
}

impl<'a> Task<'a> {
    fn adopt(&mut self, bound: Bound<'a>, first_chunk: i64) -> Result<()> {
        let (stage, version) = (bound.index, bound.version().to_owned());
        let partition = self.partition.as_ref().map_or_default(|_| format!(" of partition {}", self.number));
        self.run()
            .log(&self.step.name, &format!("the {} is {version} from chunk {first_chunk}{partition} on", bound.plugin));
        let record = PluginRecord {
            stage,
            role: bound.plugin.role.to_string(),
            name: bound.plugin.description.name.clone(),
            version,
            digest: bound.code().digest.to_string(),
            first_chunk: Some(first_chunk),
            last_chunk: None,
        };
        add_record(&mut self.history, record);
        self.crew.commits.flush()?;
        let (step, plugins) = (self.step.name.clone(), self.history.clone());
        self.run().write([Record::Plugins { step, part: self.number.into(), plugins }])?;
        self.bound[stage] = bound;
        Ok(())
    }
}

/// It replaces one that would have handled no chunk.
pub fn add_record(history: &mut Vec<PluginRecord>, record: PluginRecord) {
    history.retain(|earlier| (earlier.stage, earlier.first_chunk) != (record.stage, record.first_chunk));
    history.insert(history.partition_point(|earlier| earlier.stage <= record.stage), record);
}

/// The next attempt takes back whatever this does.
fn try_open(bound: &Bound, saved: &Saved) -> Result<(), Fault> {
    let never = CancellationToken::new();
    match bound.plugin.role {
        Role::Reader => Stage::<Reader>::open(bound, saved, never).map(drop),
        Role::Processor => Stage::<Processor>::open(bound, saved, never).map(drop),
        Role::Writer => match &bound.spool {
            Some(spool) => Stage::<Writer>::open(&bound.for_trial(spool)?, &Saved::default(), never).map(drop),
            None => Stage::<Writer>::open(bound, saved, never).map(drop),
        },
        _ => Stage::<Batchlet>::open(bound, saved, never).map(drop),
    }
}
