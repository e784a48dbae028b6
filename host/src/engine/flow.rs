//! The walk through a job: transitions, flows, splits and decisions.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use batchbox_items::Outcome;

use super::caught::{find_failure_transition, standing_failure};
use super::consult::Consultant;
use super::file_history::review_completed_steps;
use super::listeners::{Listeners, Summary};
use super::step::{self, Past};
use super::{Bindings, Element, Goto, Job, Late, Run, Step, Use, Work, discard_staged, locks, outcome, with_kind};
use crate::refusal::refuse;
use crate::repository::{Counts, Course, Ending, Status, StepExecution, StepTotals};
use crate::sandbox::{Decider, MemoryReservation};
use crate::{Refusal, lock};

pub struct JobEnding {
    pub ending: Ending,
    /// Where the next execution begins, if not at the top.
    pub restart_at: Option<String>,
}

/// The end of the whole job, on its way out of the scopes.
struct End {
    status: Status,
    exit_status: Option<String>,
    error: Option<String>,
    restart_at: Option<String>,
    /// The last steps, if the cause is a failure of one that nothing has caught. An enclosing flow may still catch it.
    uncaught_steps: Vec<Outcome>,
}

impl End {
    fn new(status: Status) -> Self {
        Self { status, exit_status: None, error: None, restart_at: None, uncaught_steps: Vec::new() }
    }

    fn failed(error: impl std::fmt::Display) -> Self {
        Self { error: Some(format!("{error:#}")), ..Self::new(Status::Failed) }
    }
}

/// An element that is over, and has not ended the job.
#[derive(Default)]
struct Passed {
    exit_status: String,
    /// Set if it is a step that failed, or a flow or split that failed through one.
    error: Option<String>,
    /// What a decider that comes next would see.
    steps: Vec<Outcome>,
}

impl From<Outcome> for Passed {
    fn from(step: Outcome) -> Self {
        let error = step.error.as_ref().map(|error| format!("step {}: {error}", step.name));
        Self { exit_status: step.exit_status.clone(), error, steps: vec![step] }
    }
}

impl Passed {
    /// Returns the result of a flow or split whose transition catches the failure of `steps`.
    fn from_inner_failure(error: Option<String>, steps: Vec<Outcome>) -> Self {
        Self { exit_status: Status::Failed.to_string(), error, steps }
    }
}

type Way = Result<Passed, End>;

struct Walk<'a> {
    run: &'a Arc<Run>,
    top: &'a [Element],
    past: BTreeMap<String, Past>,
    /// The latest of each step, from this execution or an earlier one.
    outcomes: Mutex<Arc<BTreeMap<String, Outcome>>>,
    /// Covers the values that the steps in `outcomes` have published.
    reservation: Mutex<MemoryReservation>,
    /// What the last decider said.
    decided: Mutex<Option<String>>,
    /// The latest [`Past::turn`] of the steps that were passed. One of this execution is later than all.
    turn: AtomicUsize,
    /// Whether anything has happened, or may have, that a refusal could not take back.
    began: AtomicBool,
    refusal: Mutex<Option<anyhow::Error>>,
}

/// Runs a job to its end. A [`Refusal`] means that nothing has run.
pub fn run(job: &Job, run: &Arc<Run>) -> Result<JobEnding> {
    let start = match run.owned.previous.as_ref().and_then(|previous| previous.restart_at.as_ref()) {
        None => 0,
        Some(name) => match job.elements.iter().position(|element| element.name == *name) {
            Some(index) => index,
            None => refuse!("the last execution said to restart at `{name}`, which the job no longer has"),
        },
    };
    let held = locks::take(run, &job.name, None, &job.locks);
    let walk = Walk::new(job, run)?;
    if run.owned.previous.is_some() {
        review_completed_steps(job, run)?;
    }
    let mut restart_at = None;
    let Summary { ending, .. } = Listeners::around(&job.listeners, run, "job", &job.name, |_| {
        let end = match &held {
            Ok(Some(_)) => walk.scope(&job.elements, start).err().unwrap_or(End::new(Status::Completed)),
            Ok(None) => End::new(Status::Stopped),
            Err(error) => End::failed(error),
        };
        restart_at = end.restart_at;
        let exit_status = end.exit_status.or(lock(&walk.decided).take()).unwrap_or(end.status.to_string());
        let counts: Counts = lock(&walk.outcomes).values().map(|step| step.counts).sum();
        Summary { counts, ..Ending { status: end.status, exit_status, error: end.error }.into() }
    });
    let ending = match run.catch_up(None) {
        Err(error) if ending.error.is_none() => Ending::failed(error),
        _ => ending,
    };
    if !job.locks.all.is_empty() {
        run.write([])?;
    }
    if let Some(refusal) = lock(&walk.refusal).take() {
        return Err(refusal);
    }
    // A step whose failure a transition has caught leaves staged files, as may an owner or a worker that was replaced.
    let has_caught_failure = lock(&walk.outcomes).values().any(|step| step.status != Status::Completed.to_string());
    let may_have_copies = run.owned.instance.last_lapsed > 0 || run.fleet.is_some();
    if ending.status == Status::Completed && (has_caught_failure || may_have_copies) {
        run.write([])?;
        let parts = run.runtime.block_on(run.owned.repository.all_parts(run.owned.instance.id))?;
        discard_staged(&run.owned.instance.token, &parts)?;
    }
    Ok(JobEnding { ending, restart_at })
}

/// The latest of each step in an instance's `history`.
pub fn outcomes(history: &[StepExecution]) -> BTreeMap<String, Outcome> {
    let totals: BTreeMap<_, _> = StepTotals::of(history).into_iter().map(|step| (step.name, step.counts)).collect();
    let of = |StepExecution { name, course, published, .. }: &StepExecution| {
        let Course { status, exit_status, error, .. } = course.clone();
        (name.clone(), outcome(name, &Ending { status, exit_status, error }, totals[name], published))
    };
    history.iter().map(of).collect()
}

impl<'a> Walk<'a> {
    fn new(job: &'a Job, run: &'a Arc<Run>) -> Result<Self> {
        let history = match run.owned.previous {
            Some(_) => run.runtime.block_on(run.owned.repository.step_executions(run.owned.instance.id))?,
            None => Vec::new(),
        };
        let (mut past, outcomes) = (BTreeMap::<_, Past>::new(), outcomes(&history));
        for (turn, step) in history.into_iter().enumerate() {
            let past = past.entry(step.name).or_default();
            let completed = step.course.status == Status::Completed;
            let completions = past.completions + usize::from(completed);
            *past = Past { starts: past.starts + 1, completed, completions, round: 0, turn };
        }
        let steps = Element::steps(&job.elements);
        let first_plugin = steps.iter().flat_map(|step| &step.sketch.plugins).next();
        let mut reservation =
            first_plugin.map_or_default(|first| first.plugin.create_reservation("the published values"));
        reservation.grow(outcomes.values().map(|step| step.published.len()).sum()).map_err(with_kind)?;
        Ok(Self {
            reservation: reservation.into(),
            run,
            top: &job.elements,
            past,
            outcomes: Mutex::new(outcomes.into()),
            decided: Mutex::default(),
            turn: 0.into(),
            began: (!job.listeners.is_empty()).into(),
            refusal: Mutex::default(),
        })
    }

    /// Walks the elements of the job or of a flow, until one has nowhere to go.
    fn scope(&self, elements: &[Element], start: usize) -> Way {
        let (mut visited, mut at, mut last) = (vec![false; elements.len()], start, Passed::default());
        let mut end = loop {
            let element = &elements[at];
            if std::mem::replace(&mut visited[at], true) {
                break End::failed(format!("`{}` was reached twice in one execution", element.name));
            }
            let caught = standing_failure(self.top, elements, element, &lock(&self.outcomes), &self.past);
            let way = match caught.map(Passed::from) {
                Some(failed) if matches!(element.work, Work::Step(_)) => Ok(failed),
                Some(failed) => Ok(Passed::from_inner_failure(failed.error, failed.steps)),
                None => self.element(element, last).or_else(|end| element.catch_inner_failure(end)),
            };
            match way.and_then(|passed| Ok((element.way_on(&passed)?, passed))) {
                Ok((Some(next), passed)) => (at, last) = (next, passed),
                Ok((None, passed)) => return Ok(passed),
                Err(end) => break end,
            }
        };
        let failed = end.status == Status::Failed && lock(&self.refusal).is_none();
        for (element, _) in
            elements.iter().zip(visited).skip(at).filter(|(element, visited)| failed && element.always && !visited)
        {
            let error = self.element(element, Passed::default()).map_or_else(|end| end.error, |passed| passed.error);
            end.error =
                [end.error, error].into_iter().flatten().reduce(|first, second| format!("{first}; then {second}"));
        }
        Err(end)
    }

    fn element(&self, element: &Element, before: Passed) -> Way {
        if self.run.stop.is_cancelled() {
            return Err(End::new(Status::Stopped));
        }
        match &element.work {
            Work::Step(step) => self.step(step, element),
            Work::Decision(decider) => self.decide(&element.name, decider, before).map_err(End::failed),
            Work::Flow(elements) => self.scope(elements, 0),
            Work::Split(flows) => self.split(flows),
        }
    }

    fn step(&self, late: &Late<Step>, element: &Element) -> Way {
        let (name, outcomes) = (&late.sketch.name, lock(&self.outcomes).clone());
        let past = self.past.get(name).copied().unwrap_or_default();
        // What an `always` step cleans up or gives notice of has happened again.
        let is_outdated = self.turn.fetch_max(past.turn, SeqCst) > past.turn;
        let again = late.sketch.allow_start_if_complete || element.always && is_outdated;
        let step = if past.completed && !again {
            outcomes[name].clone()
        } else {
            let ran = step::run(
                late,
                Bindings { steps: Some(&outcomes), partition: None },
                self.run,
                Past { round: if element.always { past.completions } else { 0 }, ..past },
                element.next.is_some(),
            );
            self.turn.store(usize::MAX, SeqCst);
            let began = self.began.swap(true, SeqCst);
            let summary = match ran.with_context(|| format!("step {name}")) {
                Ok(Some(summary)) if summary.ending.status != Status::Stopped => summary,
                Ok(_) => return Err(End::new(Status::Stopped)),
                Err(error) if error.is::<Refusal>() && !began => {
                    return Err(End::failed(lock(&self.refusal).insert(error)));
                }
                Err(error) => return Err(End::failed(error)),
            };
            drop(outcomes);
            let step = outcome(name, &summary.ending, summary.counts, &summary.published);
            Arc::make_mut(&mut lock(&self.outcomes)).insert(name.clone(), step.clone());
            lock(&self.reservation).grow(step.published.len()).map_err(|error| End::failed(with_kind(error)))?;
            step
        };
        Ok(step.into())
    }

    fn decide(&self, name: &str, late: &Late<Option<Use>>, before: Passed) -> Result<Passed> {
        let decide = || {
            self.run.catch_up(None)?;
            let outcomes = lock(&self.outcomes).clone();
            let plugin = late.with(&Bindings { steps: Some(&outcomes), partition: None })?;
            let mut decider = Consultant::<Decider>::open(
                plugin.as_ref().as_ref().context("it has no decider")?,
                self.run,
                name,
                None,
            )?;
            decider.call(|decider| decider.decide(before.steps.clone()))
        };
        let exit_status = decide().with_context(|| format!("decision {name}"))?;
        *lock(&self.decided) = Some(exit_status.clone());
        Ok(Passed { exit_status, error: None, steps: before.steps })
    }

    fn split(&self, flows: &[Element]) -> Way {
        self.began.store(true, SeqCst);
        let ways: Vec<_> = std::thread::scope(|scope| {
            let running: Vec<_> =
                flows.iter().map(|flow| scope.spawn(|| self.scope(std::slice::from_ref(flow), 0))).collect();
            running.into_iter().map(crate::join).collect()
        });
        let (mut steps, mut ends) = (Vec::new(), Vec::new());
        for way in ways {
            way.map_or_else(|end| ends.push(end), |passed| steps.extend(passed.steps));
        }
        let rank = |end: &End| {
            [Status::Failed, Status::Stopped, Status::Completed].iter().position(|&status| status == end.status)
        };
        // A stop, or a transition that ends the job, holds even if the split catches another flow's failure.
        let is_catchable = ends.iter().all(|end| !end.uncaught_steps.is_empty());
        steps.extend(ends.iter_mut().flat_map(|end| std::mem::take(&mut end.uncaught_steps)));
        match ends.into_iter().min_by_key(rank) {
            None => Ok(Passed { exit_status: Status::Completed.to_string(), error: None, steps }),
            Some(end) if is_catchable => Err(End { uncaught_steps: steps, ..end }),
            Some(end) => Err(end),
        }
    }
}

impl Element {
    /// Returns FAILED as the result of this flow or split, if one of its transitions catches a failure inside it.
    fn catch_inner_failure(&self, end: End) -> Way {
        if end.uncaught_steps.is_empty() || find_failure_transition(self).is_none() {
            return Err(end);
        }
        Ok(Passed::from_inner_failure(end.error, end.uncaught_steps))
    }

    /// The index of the element that comes next, if any does.
    fn way_on(&self, passed: &Passed) -> Result<Option<usize>, End> {
        match (self.goto(&passed.exit_status), &passed.error) {
            (Some(Goto::Element(next)), _) => Ok(Some(*next)),
            (Some(Goto::End { status, exit_status, restart_at }), error) => {
                let told =
                    || format!("`{}` ended with {}, for which the job says to fail", self.name, passed.exit_status);
                let error = (*status == Status::Failed).then(|| error.clone().unwrap_or_else(told));
                Err(End {
                    exit_status: exit_status.clone(),
                    error,
                    restart_at: restart_at.clone(),
                    ..End::new(*status)
                })
            }
            (None, Some(error)) => Err(End { uncaught_steps: passed.steps.clone(), ..End::failed(error) }),
            (None, None) => Ok(self.next),
        }
    }
}
