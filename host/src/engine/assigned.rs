//! A worker's side of `remote`: one partition, from wherever the last worker left it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::commit::Commits;
use super::listeners::Listeners;
use super::prepare::{Part, Preparing};
use super::setup::Setup;
use super::skip_counter::SkipCounter;
use super::step::{Connections, Past};
use super::task::Task;
use super::workers::Crew;
use super::{Bindings, Brief, Element, Job, Run, swap};
use crate::capability::files::Destination;
use crate::repository::{Assignment, Ending, PluginRecord, Record};

/// Works until the partition ends or the run is stopped. What it has done is durable when this returns.
pub fn work(job: &Job, run: &Arc<Run>, assignment: &Assignment, brief: &Brief, width: u32) -> Result<Ending> {
    let Assignment { step: name, stored, so_far, .. } = assignment;
    let late = Element::steps(&job.elements).into_iter().find(|step| step.sketch.name == *name);
    let (late, number) = (late.context("the job has no such step")?, so_far.number as u32);
    let bindings = Bindings { steps: Some(&brief.steps), partition: None };
    let step = late.with(&bindings)?;
    let _connections = Connections { run, step: &step };

    let preparing = Preparing { late, bindings, step: &step, run, past: Past::default(), only: Some(number) };
    let (setup, checkpoint) = super::setup::decode(stored)?;
    check_storage(run, &setup, &assignment.inputs)?;
    for (name, fingerprint) in super::remote::fingerprints(&step, run)? {
        let is_same = brief.databases.get(&name).is_none_or(|owners| *owners == fingerprint);
        ensure!(is_same, "its database {name} is not the one that the job was started with");
    }
    for (index, identity) in super::remote::identify_queues(&step, run)? {
        let is_same = brief.queues.get(&index).is_none_or(|owners| owners.matches(&identity));
        ensure!(is_same, "the queue of its {} is not the one that the job was started with", step.plugins[index]);
    }
    let prepared = preparing.take_over(setup, checkpoint, assignment.was_claimed.then_some(assignment.claim))?;
    let (part, correction) = (&prepared.parts[0], prepared.corrections.first().copied().unwrap_or_default());
    let history = continued(so_far.plugins.clone(), part);
    if assignment.was_claimed {
        run.write([
            Record::TakeOver { step: name.clone(), part: so_far.number, stored: part.stored()?, correction },
            Record::Plugins { step: name.clone(), part: so_far.number, plugins: history.clone() },
        ])?;
        prepared.retired.iter().for_each(Setup::discard);
    }

    if part.checkpoint.finished.is_some() {
        return Ok(part.checkpoint.ending());
    }

    let mut counts = so_far.counts;
    counts += correction.counts;
    let commits = Commits::new(run, name, [(number, part.checkpoint.clone(), counts)], part.input_bytes());
    let crew = Crew {
        run,
        prepared: &prepared,
        count: brief.partitions,
        commits,
        listeners: &Listeners::default(),
        skips: SkipCounter::on_worker(run, brief.initial_skip_count, counts.skipped),
        pace: None,
        stop: run.stop.child_token(),
    };
    if assignment.was_claimed {
        crew.skips.release_uncommitted()?;
    }
    let ending = Task::new(&crew, number, part, width).and_then(|mut task| {
        task.history = history;
        task.work()
    });
    crew.commits.flush().and(ending)
}

/// A path may lead to another file here, or to a disk of this machine's own.
fn check_storage(run: &Run, setup: &Setup, inputs: &str) -> Result<()> {
    const SHARED: &str = "workers need storage that they share, at the same path";
    for output in setup.outputs() {
        ensure!(
            Destination::is_held_by(output, &run.holder()),
            "it does not see the folder of {}; {SHARED}",
            crate::paths::display(output)
        );
    }
    let files = setup.stages.iter().flat_map(|stage| &stage.files);
    for (file, described) in files.zip(inputs.lines()) {
        let seen = crate::capability::files::InputFile::new(file).ok().map(|file| file.describe());
        ensure!(
            seen.as_deref() == Some(described),
            "{} is missing there, has changed or is another file; {SHARED}",
            crate::paths::display(file)
        );
    }
    Ok(())
}

/// A part begins with the job's own code, whatever the last worker had swapped in.
fn continued(mut history: Vec<PluginRecord>, part: &Part) -> Vec<PluginRecord> {
    for record in part.records() {
        if history.iter().rfind(|last| last.stage == record.stage).is_none_or(|last| last.digest != record.digest) {
            swap::add_record(&mut history, record);
        }
    }
    history
}
