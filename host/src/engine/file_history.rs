//! The files that the earlier steps of a job instance have read and written, according to their checkpoints.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::checkpoint::Checkpoint;
use super::setup::{Setup, decode};
use super::{Element, Job, Run};
use crate::capability::files::{InputFile, Mark};
use crate::paths;

/// The stored partitions of a step's latest execution.
pub struct StepRecord {
    pub name: String,
    pub is_complete: bool,
    pub partitions: Vec<(Setup, Checkpoint)>,
}

/// What a step knows of the content of one input.
#[derive(Default)]
pub struct InputVersion<'a> {
    /// Its size and modification time when each partition last opened it.
    stamps: BTreeSet<&'a str>,
    ranges: Vec<Mark>,
}

/// Returns the instance's steps in the order of their latest starts. Each is loaded when the iterator reaches it.
pub fn load_step_records(run: &Run) -> Result<impl DoubleEndedIterator<Item = Result<StepRecord>>> {
    let repository = &run.owned.repository;
    let instance = run.owned.instance.id;
    let steps = run.runtime.block_on(repository.list_latest_steps(instance))?;
    Ok(steps.into_iter().map(move |(name, is_complete)| {
        let stored = run.runtime.block_on(repository.parts(instance, &name))?;
        Ok(StepRecord { name, is_complete, partitions: stored.iter().map(decode).collect::<Result<_>>()? })
    }))
}

/// Prepares a restart: restores the destinations of the completed steps, and warns of their inputs that have changed.
pub fn review_completed_steps(job: &Job, run: &Run) -> Result<()> {
    let steps: BTreeMap<_, _> =
        Element::steps(&job.elements).into_iter().map(|step| (&step.sketch.name, &step.sketch)).collect();
    let mut changed_inputs = BTreeMap::new();
    for record in load_step_records(run)? {
        let record = record?;
        if !record.is_complete {
            continue;
        }
        let step = steps.get(&record.name);
        run.destinations.record_reads(record.partitions.iter().flat_map(|(setup, _)| setup.list_input_files()));
        for path in record.list_outputs().chain(step.and_then(|step| step.skip.rejects.clone())) {
            // The job itself has replaced this input.
            changed_inputs.remove(&path);
            run.destinations.restore(&record.name, &path);
        }
        if step.is_some_and(|step| !step.allow_start_if_complete) && !record.is_move() {
            let mut inputs = record.list_inputs();
            inputs.retain(|path, version| version.has_new_stamp(path) && version.has_changed(path));
            changed_inputs.extend(inputs.into_keys().map(|path| (path.to_owned(), record.name.clone())));
        }
    }
    for (path, step) in changed_inputs {
        let path = paths::display(&path);
        run.warn(&step, &format!("{path} changed after this step completed, and is not read again"));
    }
    Ok(())
}

impl StepRecord {
    /// Whether the step deletes its inputs.
    pub fn is_move(&self) -> bool {
        self.partitions.iter().any(|(setup, _)| setup.stages[0].moves)
    }

    pub fn list_outputs(&self) -> impl Iterator<Item = PathBuf> {
        self.partitions.iter().flat_map(|(setup, checkpoint)| {
            let keyed = setup.list_keyed_files(checkpoint).into_iter().map(|(path, _)| path);
            setup.outputs().map(Path::to_owned).chain(keyed)
        })
    }

    /// The paths and patterns in the `input` of its plugins.
    pub fn list_patterns(&self) -> BTreeSet<&Path> {
        let stages = self.partitions.iter().flat_map(|(setup, _)| &setup.stages);
        stages.flat_map(|stage| &stage.input).map(PathBuf::as_path).collect()
    }

    pub fn list_inputs(&self) -> BTreeMap<&Path, InputVersion<'_>> {
        let mut inputs = BTreeMap::<_, InputVersion>::new();
        let stages = self.partitions.iter().flat_map(|(setup, checkpoint)| setup.stages.iter().zip(&checkpoint.stages));
        for (stage, saved) in stages {
            for (index, path) in stage.files.iter().enumerate() {
                let version = inputs.entry(path.as_path()).or_default();
                version.stamps.extend(stage.stamps.get(index).map(String::as_str));
                version.ranges.extend(stage.checksums.get(index).or(saved.inputs.get(&index)));
            }
        }
        for version in inputs.values_mut() {
            version.ranges.sort_by_key(|range| range.start);
            version.ranges.dedup();
        }
        inputs
    }
}

impl InputVersion<'_> {
    fn has_new_stamp(&self, path: &Path) -> bool {
        InputFile::new(path).is_ok_and(|file| !self.stamps.contains(file.describe().as_str()))
    }

    /// Whether the file at `path` may hold other bytes than the step has read. A file that was only written again
    /// counts as unchanged if the checksums cover all of it.
    pub fn has_changed(&self, path: &Path) -> bool {
        let Ok(file) = InputFile::new(path) else { return false };
        let extend = |end: u64, range: &Mark| if range.start <= end { end.max(range.end()) } else { end };
        let is_covered = self.ranges.iter().fold(0, extend) == file.size();
        let is_unverifiable = !is_covered && !self.stamps.is_empty() && self.has_new_stamp(path);
        is_unverifiable || !self.ranges.iter().all(|range| range.matches(path).unwrap_or(false))
    }
}
