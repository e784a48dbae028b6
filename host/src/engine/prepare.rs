//! Getting a step's parts ready: planned anew, or carried over from the last execution and checked.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use batchbox_items::Error;
use serde_json::Value as Json;

use super::checkpoint::{Checkpoint, Saved};
use super::claim::Claim;
use super::existing_files::check_absent;
use super::moving::select_unprocessed_inputs;
use super::plan::{Share, plan, reserve_partition};
use super::setup::{Setup, decode};
use super::side_inputs::record_input_versions;
use super::staging::{StagedCopies, create_staging_token};
use super::step::Past;
use super::{Bindings, Late, OutputPolicy, Partitions, Plan, Run, Step, with_kind};
use crate::capability::files::{Destination, InputFile};
use crate::database::{Checkpoints, Rights};
use crate::refusal::refuse;
use crate::repository::{Correction, Ending, PluginRecord, StoredPart};
use crate::sandbox::{MemoryReservation, Role};
use crate::{Refusal, paths};

pub struct Part {
    /// With this partition's values.
    pub step: Arc<Step>,
    pub setup: Setup,
    /// As it was when this execution began.
    pub checkpoint: Checkpoint,
    /// For each plugin, unless the part has finished.
    pub inputs: Vec<Arc<[InputFile]>>,
    /// This charges the part and its last checkpoint to a tenant.
    pub reservation: Mutex<MemoryReservation>,
}

#[derive(Default)]
pub struct Prepared {
    pub parts: Vec<Part>,
    /// Whether they replace the stored ones.
    pub afresh: bool,
    pub destinations: BTreeMap<PathBuf, Destination>,
    /// If the step writes to a database.
    pub checkpoints: Option<Arc<Checkpoints>>,
    /// For the first so many parts.
    pub corrections: Vec<Correction>,
    /// The setups whose staged files an owner that was given up may still write to. The parts have copies.
    pub retired: Vec<Setup>,
    /// If workers have run the parts: how each has ended, or why the step fails all the same.
    pub endings: Option<Result<Vec<Ending>, String>>,
}

/// What a step is prepared from.
pub struct Preparing<'a> {
    pub late: &'a Late<Step>,
    pub bindings: Bindings<'a>,
    /// With all values but a partition's.
    pub step: &'a Arc<Step>,
    pub run: &'a Run,
    pub past: Past,
    /// On a worker, the number of the one part that it has.
    pub only: Option<u32>,
}

type Stored = Vec<(Setup, Checkpoint)>;

impl Preparing<'_> {
    /// For a step that has left `stored`.
    pub fn prepare(&self, stored: &[StoredPart]) -> Result<Prepared> {
        let mut stored: Stored = stored.iter().map(decode).collect::<Result<_>>()?;
        let claim = self.claim_database(&mut stored)?;
        let mut retired = Vec::new();
        let mut copies = StagedCopies::default();
        for (number, (setup, _)) in stored.iter_mut().enumerate() {
            retired.extend(copies.relocate(setup, self.create_token(&self.name(number))).map_err(with_kind)?);
        }
        let prepared = Prepared { retired, ..self.parts(stored)? };
        let prepared = self.reset_checkpoints(prepared, claim)?;
        copies.keep();
        Ok(prepared)
    }

    fn create_token(&self, name: &str) -> String {
        create_staging_token(&self.run.owned.instance.token, name)
    }

    fn reset_checkpoints(&self, prepared: Prepared, claim: Option<Claim>) -> Result<Prepared> {
        let Some(Claim { checkpoints, corrections }) = claim else { return Ok(prepared) };
        if !prepared.parts.iter().any(|part| part.checkpoint.has_progress()) {
            let reset = || self.run.runtime.block_on(checkpoints.reset(prepared.parts.len()));
            self.run.persist(&self.step.retry, &self.run.stop, reset).map_err(with_kind)?;
        }
        Ok(Prepared { checkpoints: Some(checkpoints), corrections, ..prepared })
    }

    /// For the `only` part. Its files move to the names that `claim` gives, if an earlier worker may have them open.
    pub fn take_over(&self, setup: Setup, checkpoint: Checkpoint, claim: Option<i64>) -> Result<Prepared> {
        let mut stored = vec![(setup, checkpoint)];
        let (checkpoints, corrections) =
            self.claim_database(&mut stored)?.map(|claim| (claim.checkpoints, claim.corrections)).unzip();
        let token = claim.map(|claim| self.create_token(&format!("{} {claim}", self.run.owned.instance.token)));
        let mut copies = StagedCopies::default();
        let moved = token.map(|token| copies.relocate(&mut stored[0].0, token));
        let retired = moved.transpose().map_err(with_kind)?.into_iter().flatten().collect();
        let (parts, corrections) = (self.resume(stored)?, corrections.unwrap_or_default());
        copies.keep();
        Ok(Prepared { parts, checkpoints, corrections, retired, ..Prepared::default() })
    }

    /// Names a part's staged files. It changes once an owner is given up, who may still have those open.
    fn name(&self, number: usize) -> String {
        let instance = &self.run.owned.instance;
        format!("{} {} {number} {}", instance.token, instance.last_lapsed, self.step.name)
    }

    fn parts(&self, stored: Stored) -> Result<Prepared> {
        let starts = self.past.starts;
        if stored.first().is_some_and(|(setup, checkpoint)| is_concluded(setup, checkpoint)) {
            let part = |(setup, checkpoint)| Part {
                step: self.step.clone(),
                setup,
                checkpoint,
                inputs: Vec::new(),
                reservation: Mutex::default(),
            };
            return self.claim(stored.into_iter().map(part).collect(), false);
        }
        if self.step.start_limit.is_some_and(|limit| starts >= limit) {
            refuse!("it has been started {starts} times, which is its `start-limit`");
        }
        let progress = stored.iter().any(|(_, checkpoint)| checkpoint.has_progress());
        // A stored plan is kept, as are the files that the keys of items count in. If that no longer fits and no
        // work rests on it, a new one does no harm.
        if progress || stored.first().is_some_and(|(setup, _)| setup.values.is_some() || self.step.names_items()) {
            match self.resume(stored.clone()) {
                Err(_) if !progress => {}
                resumed => return self.claim(resumed?, false),
            }
        }
        stored.iter().for_each(|(setup, _)| setup.discard());
        self.claim(self.fresh()?, true)
    }

    fn step_of(&self, number: usize, values: Option<&Json>) -> Result<Arc<Step>> {
        let values = values.or(self.step.partitions.as_ref().map(|_| &Json::Null));
        let Some(values) = values else { return Ok(self.step.clone()) };
        let bindings = Bindings { partition: Some((number as u32, values)), ..self.bindings };
        self.late.with(&bindings).with_context(|| format!("partition {number}"))
    }

    fn fresh(&self) -> Result<Vec<Part>> {
        let unprocessed = select_unprocessed_inputs(self.step, self.run)?;
        let mut shares = plan(self.step, self.run)?;
        let is_by_file = matches!(self.step.partitions, Some(Partitions { plan: Plan::Files, .. }));
        shares.retain(|share| !is_by_file || !share.files.iter().flatten().any(|file| unprocessed.contains(file)));
        let part = |(number, share): (usize, Share)| {
            let step = self.step_of(number, share.values.as_ref())?;
            let start = share.start.clone();
            // A new plan may give a file another number.
            let own = share.files.as_ref().filter(|_| is_by_file).map(|files| files[0].display().to_string());
            let key = format!("{} {}", own.unwrap_or(number.to_string()), self.past.round);
            let mut setup = Setup::new(&step, self.create_token(&self.name(number)), key, share).map_err(with_kind)?;
            setup.stages[0].files.retain(|file| !unprocessed.contains(file));
            let stages = [start].into_iter().chain(step.plugins[1..].iter().map(|_| Saved::default())).collect();
            let inputs = note_inputs(&setup)?;
            let reservation = reserve_partition(&step, &setup)?.into();
            Ok(Part { step, setup, checkpoint: Checkpoint { stages, ..Checkpoint::default() }, inputs, reservation })
        };
        let mut parts = shares.into_iter().enumerate().map(part).collect::<Result<Vec<_>>>()?;
        check_apart(&parts)?;
        record_input_versions(&mut parts, self.run).map(|()| parts)
    }

    fn resume(&self, stored: Stored) -> Result<Vec<Part>> {
        let mut changes = BTreeSet::new();
        let part = |(number, (setup, checkpoint)): (usize, (Setup, Checkpoint))| {
            let step = self.step_of(number, setup.values.as_ref())?;
            let (setup, checkpoint) = setup.resume(checkpoint, &step, |change| _ = changes.insert(change))?;
            // An input is noted before its checksum is checked, so that no edit falls between.
            let inputs = if checkpoint.finished.is_some() { Ok(Vec::new()) } else { note_inputs(&setup) };
            setup.verify(&checkpoint)?;
            let reservation = reserve_partition(&step, &setup)?.into();
            Ok(Part { step, setup, checkpoint, inputs: inputs?, reservation })
        };
        let mut parts = (self.only.unwrap_or(0) as usize..).zip(stored).map(part).collect::<Result<Vec<_>>>()?;
        // A worker has checked that it sees the files that the execution's owner has verified.
        if self.only.is_none() {
            record_input_versions(&mut parts, self.run)?;
        }
        changes.iter().for_each(|change| self.run.note(&self.step.name, change));
        Ok(parts)
    }

    fn claim(&self, parts: Vec<Part>, afresh: bool) -> Result<Prepared> {
        let mut prepared = Prepared { parts, afresh, ..Prepared::default() };
        let holder = self.run.owned.is_leased().then(|| self.run.holder());
        let (inputs, outputs, mut destinations) =
            (LazyCell::new(|| prepared.inputs()), prepared.outputs(), BTreeMap::new());
        for (output, writers) in outputs.iter().filter(|(_, writers)| writers.len() > 1 && !prepared.is_concluded()) {
            let (part, index) = writers[0];
            let mixed =
                writers.iter().any(|&(_, other)| other != index).then(|| "two of its plugins write it".to_owned());
            if let Some(obstacle) = mixed.or_else(|| prepared.parts[part].step.obstacle_to_joining(index)) {
                refuse!("{}: {obstacle}", paths::display(output));
            }
        }
        for output in outputs.into_keys().chain(self.step.skip.rejects.as_deref()) {
            if output.exists() && inputs.contains(output) {
                refuse!("{} is both its input and its output", paths::display(output));
            }
            destinations.insert(
                output.to_owned(),
                Destination::claim(output, holder.as_ref()).map_err(|error| Refusal(error.message))?,
            );
        }
        drop(inputs);
        prepared.destinations = destinations;
        if prepared.is_concluded() && !prepared.parts[0].checkpoint.delivered {
            prepared.verify_deliveries()?;
        }
        let destinations = &self.run.destinations;
        destinations.release(&self.step.name);
        destinations.record_reads(prepared.parts.iter().flat_map(|part| part.setup.list_input_files()));
        // Publishing repeats these checks. Here they stop the step before it has any effect.
        for part in prepared.parts.iter().filter(|_| !prepared.is_concluded()) {
            for (path, if_exists) in part.step.list_outputs() {
                check_absent(path, if_exists)?;
                destinations.claim(&self.step.name, path, if_exists).map_err(with_kind)?;
            }
        }
        Ok(prepared)
    }
}

impl Prepared {
    pub fn is_partitioned(&self) -> bool {
        self.parts[0].setup.values.is_some()
    }

    /// How many items the partitions had skipped when this execution began.
    pub fn count_skips(&self) -> i64 {
        self.parts.iter().map(|part| part.checkpoint.totals.skipped).sum()
    }

    /// Whether the last commit was made before this execution, so that only publishing is left.
    pub fn is_concluded(&self) -> bool {
        is_concluded(&self.parts[0].setup, &self.parts[0].checkpoint)
    }

    pub fn inputs(&self) -> BTreeSet<PathBuf> {
        let files: BTreeSet<_> = self.parts.iter().flat_map(|part| part.setup.list_input_files()).collect();
        files.into_iter().filter_map(|file| file.canonicalize().ok()).collect()
    }

    /// Checks that files whose names come from items would replace nothing that the step has a use for.
    pub fn check_free(&self, paths: impl Iterator<Item = PathBuf>) -> Result<(), Error> {
        let inputs = LazyCell::new(|| self.inputs());
        let is_taken = |path: &PathBuf| {
            path.exists() && inputs.contains(path) || self.destinations.contains_key(path) || path.is_dir()
        };
        paths.map(|path| path.canonicalize().unwrap_or(path)).find(is_taken).map_or(Ok(()), |path| {
            let message =
                format!("a key names {}, which is a folder, an input or another output", paths::display(&path));
            Err(Error::new("job.output", message))
        })
    }

    /// Each destination, with the parts and the plugins in them that write it.
    pub fn outputs(&self) -> BTreeMap<&Path, Vec<(usize, usize)>> {
        let mut outputs = BTreeMap::<_, Vec<_>>::new();
        for (number, part) in self.parts.iter().enumerate() {
            for (index, stage) in part.setup.stages.iter().enumerate() {
                stage.output.iter().for_each(|output| outputs.entry(&**output).or_default().push((number, index)));
            }
        }
        outputs
    }
}

impl Part {
    pub fn stored(&self) -> Result<StoredPart> {
        Ok(StoredPart {
            setup: serde_json::to_string(&self.setup)?,
            checkpoint: serde_json::to_string(&self.checkpoint)?,
        })
    }

    /// Returns the policy that the job file now gives the output of the stage at `index`. The outputs are matched by
    /// order, as the job may have gained or lost processors since its setup was stored.
    pub fn get_output_policy(&self, index: usize) -> OutputPolicy {
        let output_index = self.setup.stages[..index].iter().filter(|stage| stage.output.is_some()).count();
        self.step.plugins.iter().filter_map(|plugin| plugin.output_policy).nth(output_index).unwrap_or_default()
    }

    /// A line for each, by which a worker tells that it sees the same files.
    pub fn describe_inputs(&self) -> String {
        self.inputs.iter().flat_map(|files| files.iter()).map(|file| file.describe() + "\n").collect()
    }

    /// The plugins that it begins this execution with.
    pub fn records(&self) -> Vec<PluginRecord> {
        self.setup.records(self.checkpoint.totals.commits + 1)
    }

    /// How much its reader or batchlet has to read, from the start.
    pub fn input_bytes(&self) -> u64 {
        match (&self.setup.cut, self.inputs.first()) {
            (Some((_, bytes)), _) => *bytes,
            (None, Some(inputs)) => inputs.iter().map(InputFile::size).sum(),
            (None, None) => self.checkpoint.stages[0].consumed(),
        }
    }
}

fn is_concluded(first: &Setup, checkpoint: &Checkpoint) -> bool {
    if first.values.is_some() { checkpoint.concluded.is_some() } else { checkpoint.finished.is_some() }
}

fn note_inputs(setup: &Setup) -> Result<Vec<Arc<[InputFile]>>> {
    setup.stages.iter().map(|stage| InputFile::note_all(&stage.files).map_err(with_kind)).collect()
}

/// Two readers with the same input and the same settings would give the same items twice.
fn check_apart(parts: &[Part]) -> Result<()> {
    let mut seen = HashMap::new();
    for (number, part) in parts.iter().enumerate().filter(|(_, part)| part.setup.cut.is_none()) {
        let reader = &part.step.plugins[0];
        // One that writes can mark the rows that it takes.
        let database = reader.database.iter().filter(|grant| grant.rights < Rights::Write && reader.input.is_empty());
        let files = part.setup.stages[0].files.iter().map(|file| paths::display(file).to_string());
        let queue = reader.outside.queue.iter().filter(|_| reader.input.is_empty()).map(|_| "the queue".to_owned());
        let inputs = files.chain(database.map(|grant| format!("the database {}", grant.database.name))).chain(queue);
        for input in inputs.filter(|_| reader.role == Role::Reader) {
            if let Some(other) =
                seen.insert((input.clone(), reader.all_settings().to_string()), number).filter(|&other| other != number)
            {
                bail!("partitions {other} and {number} overlap: both read {input} with the same settings");
            }
        }
    }
    Ok(())
}
