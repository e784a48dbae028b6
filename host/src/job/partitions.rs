//! A step's `partitions`: a count, `"auto"`, `"files"`, a list, or a table with one of those and more.

use super::document::{Node, Value};
use super::fields::{Fields, FromText, convert};
use super::plugins::Loader;
use crate::engine::{MAX_PARTITIONS, Partitions, Plan, Step, check_ranges};
use crate::sandbox::Role;

impl FromText for Plan {
    const EXPECTED: &str = r#"a count from 1 to 100000, "auto", "files", or a list of tables"#;

    fn from_text(text: &str) -> Option<Self> {
        match text {
            "auto" => Some(Self::Auto),
            "files" => Some(Self::Files),
            _ => text.parse().ok().filter(|count| (1..=MAX_PARTITIONS).contains(count)).map(Self::Count),
        }
    }
}

pub fn partitions(node: &Node, loader: &Loader) -> Partitions {
    let Value::Table(_) = node.value else {
        return Partitions { plan: plan(node, loader).unwrap_or(Plan::Auto), reducer: None, stop_on_failure: false };
    };
    let mut fields = Fields::new(node, &loader.problems);
    let plan = match (fields.node("plan"), fields.node("partitioner")) {
        (Some(node), None) => plan(node, loader),
        (None, Some(table)) => loader.plugin(table, Role::Partitioner).map(Box::new).map(Plan::Partitioner),
        _ => {
            loader.problems.add(node, "expected either `plan` or `partitioner`");
            None
        }
    };
    let partitions = Partitions {
        plan: plan.unwrap_or(Plan::Auto),
        reducer: fields.node("reducer").and_then(|table| loader.plugin(table, Role::Reducer)),
        stop_on_failure: fields.get("stop-on-failure").unwrap_or(false),
    };
    fields.finish();
    partitions
}

fn plan(node: &Node, loader: &Loader) -> Option<Plan> {
    let Value::List(items) = &node.value else { return convert(node, &loader.problems) };
    let list: Vec<_> = items.iter().map(|item| item.value.to_json()).collect();
    if list.is_empty() {
        loader.problems.add(node, "a plan needs at least one partition");
    } else if let (false, Err(fault)) = (node.has_unknown(), check_ranges(&list)) {
        loader.problems.add(node, fault.to_string());
    }
    Some(Plan::List(list))
}

/// Why a step cannot be partitioned as it says.
pub fn check(step: &Step) -> Vec<String> {
    let mut faults = Vec::new();
    let first = step.plugins.first().filter(|first| matches!(first.role, Role::Reader | Role::Batchlet));
    let (Some(Partitions { plan, .. }), Some(first)) = (&step.partitions, first) else { return faults };
    if step.chunks.commit_step {
        faults.push(r#"a step with commit = "step" is one transaction, so it cannot be partitioned"#.to_owned());
    }
    let uncut = first.role == Role::Reader && !first.plugin.can_split();
    match plan {
        Plan::Files if step.order.is_given() => {
            faults.push("a step that sorts, groups or merges needs all of its files together".to_owned())
        }
        _ if first.incomplete || !first.input.is_empty() => {}
        Plan::Files => faults.push(format!("the {first} has no `input`, so there are no files to share out")),
        Plan::Count(2..) if uncut => {
            faults.push(format!("the {first} cannot cut its input; give it ${{partition}} in a setting"))
        }
        _ => {}
    }
    let is_one = matches!(plan, Plan::Count(1)) || step.is_indivisible() && matches!(plan, Plan::Count(_) | Plan::Auto);
    let shared = (0..step.plugins.len()).filter(|&index| step.plugins[index].output.is_some() && !is_one);
    faults.extend(shared.filter_map(|index| step.obstacle_to_joining(index)));
    faults
}
