//! One step in one execution, from its locks to its recorded end.

use std::sync::Arc;

use anyhow::{Result, ensure};
use batchbox_items::PartitionOutcome;
use jiff::Timestamp;

use super::checkpoint::{Checkpoint, Conclusion};
use super::commit::{Commits, Last};
use super::consult::{Consultant, reduce_processor_states};
use super::journal::Finished;
use super::judge::{MAX_LISTED_SKIPS, append_skips};
use super::listeners::{Listeners, Summary};
use super::pace::Pace;
use super::prepare::{Part, Prepared, Preparing};
use super::setup::Setup;
use super::skip_counter::SkipCounter;
use super::workers::Crew;
use super::{Bindings, Late, Run, Step, locks, outcome, remote};
use crate::Refusal;
use crate::repository::{Beginning, Counts, Ending, NewPart, Record, Reject, Status};
use crate::sandbox::{Reducer, Role};

/// A step's earlier executions.
#[derive(Clone, Copy, Default)]
pub struct Past {
    pub starts: usize,
    pub completed: bool,
    pub completions: usize,
    /// Its effects have other keys in each round. Only an `always` step has more than one.
    pub round: usize,
    /// The place of its last start among those of all steps.
    pub turn: usize,
}

/// Runs a step. A [`Refusal`] means that it did not begin, and so does `None`, after a stop.
pub fn run(
    late: &Late<Step>,
    bindings: Bindings,
    run: &Arc<Run>,
    past: Past,
    is_followed: bool,
) -> Result<Option<Summary>> {
    let (name, resumed) = (&late.sketch.name, past.starts > 0 && !past.completed);
    let (resolved, began) = (late.with(&bindings), Timestamp::now());
    let step = resolved.as_ref().unwrap_or(&late.sketch).clone();
    run.catch_up(Some(&step))?;
    let held = resolved.and_then(|_| locks::take(run, name, Some(&step), &step.locks));
    let _connections = Connections { run, step: &step };
    let (_held, prepared) = match held {
        Ok(None) => return Ok(None),
        // This fails the step, which a transition can catch, even if it came as a refusal.
        Err(error) => (None, Err(anyhow::anyhow!("{error:#}"))),
        Ok(held) => {
            let stored = if resumed {
                run.runtime.block_on(run.owned.repository.parts(run.owned.instance.id, name))?
            } else {
                Vec::new()
            };
            (held, Preparing { late, bindings, step: &step, run, past, only: None }.prepare(&stored))
        }
    };
    let prepared = match prepared {
        Err(error) if error.is::<Refusal>() => return Err(error),
        Err(_) if run.stop.is_cancelled() => return Ok(None),
        prepared => prepared,
    };

    let ready = prepared.as_ref().ok();
    run.defer(Record::BeginStep(Beginning {
        step: name.clone(),
        at: began,
        resumed,
        afresh: past.starts > 0 && ready.map_or(!resumed, |ready| ready.afresh),
        partitioned: ready.is_some_and(Prepared::is_partitioned),
        parts: ready.map_or(Ok(Vec::new()), records)?,
    }));
    // A start is on record before it has effects that the repository's commits do not cover, and so are a
    // start that counts toward a limit, a plan, and the new names of staged files.
    let retired = ready.map_or(&[][..], |ready| &ready.retired);
    let has_effects = step.plugins[0].role == Role::Batchlet || step.target().is_some();
    if has_effects || step.start_limit.is_some() || step.partitions.is_some() || !retired.is_empty() {
        run.write([])?;
    }
    retired.iter().for_each(Setup::discard);
    let prepared = prepared.and_then(|prepared| remote::delegate(&step, bindings, run, prepared));
    let ready = prepared.as_ref().ok();
    let mut last_commit = None;
    let may_hand_over =
        is_followed && run.overlaps && step.only_stages_files() && ready.is_some_and(|ready| !ready.is_concluded());
    let summary = Listeners::around(&step.listeners, run, "step", name, |listeners| match &prepared {
        Ok(prepared) => complete(&step, run, prepared, listeners, may_hand_over.then_some(&mut last_commit)),
        Err(error) => Ending::failed(error).into(),
    });
    let Summary { ending, published, .. } = summary.clone();
    if ending.status != Status::Completed {
        run.destinations.release(name);
    }
    let end = Record::EndStep { step: name.clone(), ending, published, at: Timestamp::now() };
    match last_commit.zip(prepared.ok()) {
        Some((((commit, outputs), checkpoints), prepared)) => {
            run.hand_over(commit, Finished { step: step.clone(), prepared, outputs, checkpoints, end })?
        }
        None => run.defer(end),
    }
    if !step.locks.all.is_empty() {
        run.write([])?;
    }
    Ok(Some(summary))
}

/// Closes a step's idle connections when it is dropped.
pub struct Connections<'a> {
    pub run: &'a Run,
    pub step: &'a Step,
}

impl Drop for Connections<'_> {
    fn drop(&mut self) {
        for grant in self.step.plugins.iter().filter_map(|plugin| plugin.database.as_ref()) {
            self.run.pool(grant, &self.step.name).close();
        }
    }
}

fn records(prepared: &Prepared) -> Result<Vec<NewPart>> {
    let record = |(number, part): (usize, &Part)| {
        let plugins = part.checkpoint.finished.is_none().then(|| serde_json::to_string(&part.records()));
        Ok(NewPart {
            stored: part.stored()?,
            plugins: plugins.transpose()?,
            correction: prepared.corrections.get(number).copied().unwrap_or_default(),
        })
    };
    prepared.parts.iter().enumerate().map(record).collect()
}

/// Works through the parts, concludes and publishes. With `left`, a step that completes leaves its last
/// commit there, and is not published.
fn complete(
    step: &Step,
    run: &Arc<Run>,
    prepared: &Prepared,
    listeners: &Listeners,
    left: Option<&mut Option<(Last, Vec<Checkpoint>)>>,
) -> Summary {
    let parts = &prepared.parts;
    let checkpoints = (0..).zip(parts).map(|(number, part)| (number, part.checkpoint.clone(), Counts::default()));
    let commits = Commits::new(run, &step.name, checkpoints, parts.iter().map(Part::input_bytes).sum());
    let skips = SkipCounter::new(prepared.count_skips());
    let crew = Crew {
        run,
        prepared,
        count: parts.len() as u32,
        commits,
        listeners,
        skips,
        pace: step.rate_limit.map(Pace::new),
        stop: run.stop.child_token(),
    };

    let endings = crew.work(step);
    let checkpoints: Vec<_> = (0..parts.len() as u32).map(|number| crew.commits.checkpoint(number)).collect();
    let mut summary = Summary {
        ending: Ending::new(Status::Completed),
        counts: checkpoints.iter().map(|checkpoint| checkpoint.totals).sum(),
        published: checkpoints.iter().flat_map(Checkpoint::published).collect(),
    };
    if checkpoints.iter().all(|checkpoint| checkpoint.finished.is_some()) && !prepared.is_concluded() {
        warn_of_unmatched_writers(&parts[0].step, run, &checkpoints);
    }
    if let (Some(left), Ok([Ending { status: Status::Completed, .. }])) = (left, endings.as_deref())
        && let Ok(last) = crew.commits.take_last()
    {
        *left = Some((last, checkpoints));
        return summary;
    }
    let ended = crew.commits.flush().and(endings).and_then(|endings| {
        // A database may have committed a first chunk without a word.
        let untouched =
            parts.iter().zip(&checkpoints).filter(|(part, now)| !now.has_progress() && part.setup.target.is_none());
        untouched.for_each(|(part, _)| part.setup.discard());
        match &endings[..] {
            [only] if !prepared.is_partitioned() => summary.ending = only.clone(),
            _ => conclude(step, &crew, &endings, &checkpoints, &mut summary)
                .map_err(|error| append_stored_skips(&error, step, run))?,
        }
        if summary.ending.status != Status::Completed || checkpoints[0].delivered {
            return Ok(());
        }
        prepared.publish(step, run, &checkpoints)?;
        if step.listeners.is_empty() { Ok(()) } else { crew.commits.delivered() }
    });
    if let Err(error) = ended {
        summary.ending = summary.ending.and_failed(error);
    }
    summary
}

fn append_stored_skips(error: &anyhow::Error, step: &Step, run: &Run) -> anyhow::Error {
    let mut skips = Vec::new();
    let add = |Reject { stage, source, message, kind, .. }: &Reject| {
        skips.push(format!("{stage}: {source}: {message} [{kind}]"));
        Ok(skips.len() < MAX_LISTED_SKIPS)
    };
    // If the repository fails too, the step's own error matters more.
    _ = run.runtime.block_on(run.owned.repository.rejects(run.owned.instance.id, &step.name, add));
    anyhow::Error::msg(append_skips(format!("{error:#}"), step, skips))
}

fn warn_of_unmatched_writers(step: &Step, run: &Run, checkpoints: &[Checkpoint]) {
    for (index, writer) in step.plugins.iter().enumerate().filter(|(_, plugin)| plugin.when.is_some()) {
        if !checkpoints.iter().any(|checkpoint| checkpoint.stages[index].has_matched) {
            let when = &writer.arrangement["when"];
            run.warn(&step.name, &format!("no item matches the `when` of the {writer}, which is {when}"));
        }
    }
}

/// Sums up the partitions and, if all have finished, makes the step's last commit.
fn conclude(
    step: &Step,
    crew: &Crew,
    endings: &[Ending],
    checkpoints: &[Checkpoint],
    summary: &mut Summary,
) -> Result<()> {
    if let Some(Conclusion { exit_status, published, .. }) = checkpoints[0].concluded.clone() {
        summary.ending.exit_status = exit_status;
        summary.published.extend(published);
        return Ok(());
    }
    let mut failures = endings.iter().enumerate().filter_map(|(number, ending)| Some((number, ending.error.as_ref()?)));
    if let Some((number, error)) = failures.next() {
        let others = Some(failures.count())
            .filter(|&count| count > 0)
            .map_or_default(|count| format!(" (and {count} more failed)"));
        summary.ending = Ending::failed(format!("partition {number}: {error}{others}"));
    } else if endings.iter().any(|ending| ending.status != Status::Completed) {
        summary.ending = Ending::new(Status::Stopped);
        return Ok(());
    }

    // Partitions on workers have not seen each other's skips.
    let (skipped, limit) = (summary.counts.skipped, step.skip.limit);
    let is_allowed = skipped <= limit || summary.ending.error.is_some();
    ensure!(is_allowed, "its partitions skipped {skipped} items; the skip limit of {limit} is used up");

    if summary.ending.status == Status::Completed {
        reduce_processor_states(step, crew, endings, checkpoints)?;
    }
    let mut conclusion = Conclusion::default();
    if let Some(plugin) = step.partitions.as_ref().and_then(|partitions| partitions.reducer.as_ref()) {
        let partitions = (0..).zip(&crew.prepared.parts).zip(endings).zip(checkpoints).map(
            |(((number, part), ending), checkpoint)| PartitionOutcome {
                number,
                values: serde_json::json!(part.setup.values).to_string(),
                outcome: outcome(&step.name, ending, checkpoint.totals, &checkpoint.published()),
                states: checkpoint.stages.iter().map(|saved| saved.state.as_deref().map(str::to_owned)).collect(),
            },
        );
        let mut reducer = Consultant::<Reducer>::open(plugin, crew.run, &step.name, None)?;
        if let Some(exit_status) = reducer.call(|reducer| reducer.reduce(partitions.collect()))? {
            summary.ending.exit_status = exit_status;
        }
        conclusion.published = reducer.published();
        summary.published.extend(reducer.published());
    }
    if summary.ending.status != Status::Completed {
        return Ok(());
    }
    let joined = crew.prepared.join(crew.run, checkpoints)?;
    conclusion.joined = joined.iter().map(|(path, staged)| (path.clone(), staged.mark())).collect();
    crew.commits.conclude(
        Conclusion { exit_status: summary.ending.exit_status.clone(), ..conclusion },
        joined.into_values().collect(),
    )
}
