//! Whether a restart resumes a step whose failure a transition has caught.
//!
//! Once the job has begun a step that only that failure leads to, resuming would make both ways take effect. So the
//! failure stands, unless its way may be there to ask for a restart.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use batchbox_items::Outcome;

use super::step::Past;
use super::{Element, Goto, Transition, Work};
use crate::repository::Status;

/// Returns the transition of a flow or split that catches a failure inside it.
///
/// A pattern of only `*` does not: it stands for the exit statuses of a flow that has run to its end.
pub fn find_failure_transition(element: &Element) -> Option<&Goto> {
    let transition = element.on.iter().find(|transition| transition.pattern.matches(&Status::Failed.to_string()))?;
    transition.pattern.pattern_chars().iter().any(|&character| character != '*').then_some(&transition.goto)
}

/// The steps' earlier executions.
#[derive(Clone, Copy)]
struct History<'a> {
    outcomes: &'a BTreeMap<String, Outcome>,
    past: &'a BTreeMap<String, Past>,
}

impl<'a> History<'a> {
    /// Returns the index of the latest start of `element`, or of any step inside it, among all starts.
    fn get_last_start(self, element: &Element) -> Option<usize> {
        let steps = Element::steps(std::slice::from_ref(element));
        steps.iter().filter_map(|step| Some(self.past.get(&step.sketch.name)?.turn)).max()
    }

    /// Returns the outcomes of `element`, or of the steps inside it, with the latest start first.
    fn list_outcomes(self, element: &Element) -> Vec<&'a Outcome> {
        let steps = Element::steps(std::slice::from_ref(element));
        let mut outcomes: Vec<_> = steps.iter().filter_map(|step| self.outcomes.get(&step.sketch.name)).collect();
        outcomes.sort_by_key(|outcome| Reverse(self.past.get(&outcome.name).map(|past| past.turn)));
        outcomes
    }

    /// Returns the exit status of `element`, if all of its steps that have started have completed.
    fn get_completed_exit_status(self, element: &Element) -> Option<String> {
        let completed = Status::Completed.to_string();
        let outcomes = self.list_outcomes(element);
        let last = outcomes.first().filter(|_| outcomes.iter().all(|outcome| outcome.status == completed))?;
        Some(if let Work::Split(_) = element.work { completed } else { last.exit_status.clone() })
    }

    /// Whether a step that follows the success of `element`, or of a flow around it, has started since `start`.
    /// `element` lies in `scope` at any depth.
    fn has_continued_after(self, scope: &[Element], element: &Element, start: Option<usize>) -> bool {
        let completed = Status::Completed.to_string();
        let Some(parent) = scope.iter().find(|parent| contains(parent, element)) else { return false };
        let successors = std::iter::successors(Some(parent), |current| Some(&scope[following(current, &completed)?]));
        // An `always` step also runs when the job fails. `take` ends a cycle of transitions.
        let mut successors = successors.skip(1).take(scope.len()).filter(|successor| !successor.always);
        successors.any(|successor| self.get_last_start(successor) > start)
            || !std::ptr::eq(parent, element) && self.has_continued_after(get_children(parent), element, start)
    }
}

fn get_children(element: &Element) -> &[Element] {
    if let Work::Flow(children) | Work::Split(children) = &element.work { children } else { &[] }
}

/// Whether `inner` is `outer`, or lies inside it.
fn contains(outer: &Element, inner: &Element) -> bool {
    std::ptr::eq(outer, inner) || get_children(outer).iter().any(|child| contains(child, inner))
}

/// Whether `element` is a decision, or holds one or a transition that fails or stops the job.
fn may_request_restart(element: &Element) -> bool {
    let interrupts =
        |transition: &Transition| matches!(transition.goto, Goto::End { status, .. } if status != Status::Completed);
    matches!(element.work, Work::Decision(_))
        || get_children(element).iter().any(|child| child.on.iter().any(interrupts) || may_request_restart(child))
}

/// Returns the failed step that `element` is or holds, if a restart must not resume it. `element` is one of `scope`,
/// which lies in `top`.
pub fn standing_failure(
    top: &[Element],
    scope: &[Element],
    element: &Element,
    outcomes: &BTreeMap<String, Outcome>,
    past: &BTreeMap<String, Past>,
) -> Option<Outcome> {
    let history = History { outcomes, past };
    let failed = history.list_outcomes(element).into_iter().find(|step| step.error.is_some())?;
    let transition = match element.work {
        Work::Step(_) => element.goto(&failed.exit_status),
        _ => find_failure_transition(element),
    };
    let first = target(transition?)?;
    let usual = reachable(scope, following(element, &Status::Completed.to_string()));
    let last_start = history.get_last_start(element);
    if usual.contains(&first) || history.get_last_start(&scope[first]) <= last_start {
        return None;
    }
    if history.has_continued_after(top, element, last_start) {
        return Some(failed.clone());
    }
    if reachable(scope, Some(first)).iter().any(|&at| matches!(scope[at].work, Work::Decision(_))) {
        return None;
    }
    let mut at = first;
    for _ in scope {
        let exit_status = history.get_completed_exit_status(&scope[at]);
        let stands = match exit_status.map(|status| (scope[at].goto(&status), following(&scope[at], &status))) {
            _ if usual.contains(&at) => true,
            _ if may_request_restart(&scope[at]) => false,
            None => true,
            Some((Some(Goto::End { status, .. }), _)) => *status == Status::Completed,
            Some((_, None)) => !is_judged(top, scope, false),
            Some((_, Some(next))) => {
                at = next;
                continue;
            }
        };
        return stands.then(|| failed.clone());
    }
    None
}

/// After it has completed with `exit_status`.
fn following(element: &Element, exit_status: &str) -> Option<usize> {
    element.goto(exit_status).map_or(element.next, target)
}

fn target(goto: &Goto) -> Option<usize> {
    if let Goto::Element(at) = goto { Some(*at) } else { None }
}

/// By any transition, and with the `first` itself.
fn reachable(scope: &[Element], first: Option<usize>) -> BTreeSet<usize> {
    let (mut found, mut waiting) = (BTreeSet::new(), Vec::from_iter(first));
    while let Some(at) = waiting.pop() {
        if found.insert(at) {
            let Element { on, next, .. } = &scope[at];
            let has_default = !on.iter().any(|transition| transition.pattern.pattern() == "*");
            waiting.extend(on.iter().filter_map(|transition| target(&transition.goto)));
            waiting.extend(next.filter(|_| has_default));
        }
    }
    found
}

/// Whether a flow around `scope` has transitions, which go by how it ends.
fn is_judged(outer: &[Element], scope: &[Element], has_transitions: bool) -> bool {
    if std::ptr::eq(outer, scope) {
        return has_transitions;
    }
    outer.iter().any(|element| match &element.work {
        Work::Flow(inner) | Work::Split(inner) => is_judged(inner, scope, has_transitions || !element.on.is_empty()),
        _ => false,
    })
}
