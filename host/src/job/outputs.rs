//! The keys `if-exists` and `stale-files`, and the check that no step overwrites the unread output of another.

use std::collections::BTreeMap;
use std::path::Path;

use glob::Pattern;

use super::document::Node;
use super::fields::{Fields, FromText};
use super::problems::Problems;
use crate::capability::files::KEY;
use crate::engine::{Element, IfExists, OutputPolicy, StaleFiles, Step, Work, describe_output_clash};
use crate::paths;

impl FromText for IfExists {
    const EXPECTED: &str = r#""replace", "fail" or "number""#;

    fn from_text(text: &str) -> Option<Self> {
        match text {
            "replace" => Some(Self::Replace),
            "fail" => Some(Self::Fail),
            "number" => Some(Self::Number),
            _ => None,
        }
    }
}

impl FromText for StaleFiles {
    const EXPECTED: &str = r#""fail", "keep" or "delete""#;

    fn from_text(text: &str) -> Option<Self> {
        match text {
            "fail" => Some(Self::Fail),
            "keep" => Some(Self::Keep),
            "delete" => Some(Self::Delete),
            _ => None,
        }
    }
}

/// Returns `None` if the plugin's `table` has no `output`.
pub fn parse_policy(table: &Node, fields: &mut Fields, problems: &Problems) -> Option<OutputPolicy> {
    let output = table.get("output")?;
    if let Some(node) = table.get("stale-files")
        && output.value.text().is_some_and(|path| !path.contains(KEY))
    {
        problems.add(node, format!("`stale-files` needs `{KEY}` in `output`"));
    }
    Some(OutputPolicy { if_exists: fields.get("if-exists"), stale_files: fields.get("stale-files") })
}

/// Reports the clashes that every successful run would meet, so that the job is refused before its first step
/// publishes. The engine finds those that depend on transitions, keys or late values.
pub fn check_clashes(elements: &[Element], steps_node: &Node, problems: &Problems) {
    let mut unread_outputs = BTreeMap::<&Path, &str>::new();
    for step in list_unconditional_steps(elements) {
        if step.plugins.iter().any(|plugin| plugin.incomplete) {
            // An input that is not known yet could name any of them.
            unread_outputs.clear();
        }
        for input in step.list_all_plugins().flat_map(|plugin| &plugin.input) {
            unread_outputs.remove(input.as_path());
            let text = input.to_string_lossy();
            if let Some(pattern) = Pattern::new(&text).ok().filter(|_| text.contains(['*', '?', '['])) {
                unread_outputs.retain(|path, _| !pattern.matches_path(path));
            }
        }
        for (path, if_exists) in step.list_outputs() {
            if let Some(other_step) = unread_outputs.insert(path, &step.name)
                && other_step != step.name
                && !matches!(if_exists, Some(IfExists::Replace | IfExists::Number))
            {
                let location = find_step_name(steps_node, &step.name).unwrap_or(steps_node);
                problems.add(location, format!("step {}: {}", step.name, describe_output_clash(path, other_step)));
            }
        }
    }
}

/// Reports a step that reads a numbered output of an earlier step by name, as that name may hold an older file.
pub fn check_numbered_inputs(elements: &[Element], steps_node: &Node, problems: &Problems) {
    let mut numbered_outputs = BTreeMap::new();
    for step in Element::steps(elements).into_iter().map(|step| &step.sketch) {
        for input in step.list_all_plugins().flat_map(|plugin| &plugin.input) {
            let Some(writer) = numbered_outputs.get(input.as_path()) else { continue };
            let message = format!(
                "step {writer} writes {} with if-exists = \"number\", so this step could read an older file by that name",
                paths::display(input)
            );
            problems.add(find_step_name(steps_node, &step.name).unwrap_or(steps_node), message);
        }
        let outputs = step.list_outputs().filter(|(_, if_exists)| *if_exists == Some(IfExists::Number));
        numbered_outputs.extend(outputs.map(|(path, _)| (path, &step.name)));
    }
}

/// Lists the steps that run, in order, up to the first transition or decision.
fn list_unconditional_steps(elements: &[Element]) -> Vec<&Step> {
    let mut steps = Vec::new();
    let path = std::iter::successors(elements.first(), |element| elements.get(element.next?));
    for element in path.take(elements.len()) {
        match &element.work {
            Work::Step(step) => steps.push(&*step.sketch),
            Work::Decision(_) => break,
            Work::Flow(inner) => steps.extend(list_unconditional_steps(inner)),
            Work::Split(branches) => steps.extend(branches.chunks(1).flat_map(list_unconditional_steps)),
        }
        if !Element::are_unconditional(std::slice::from_ref(element)) {
            break;
        }
    }
    steps
}

fn find_step_name<'a>(list: &'a Node, name: &str) -> Option<&'a Node> {
    list.items().iter().find_map(|table| match table.get("flow").or(table.get("split")) {
        Some(inner) => find_step_name(inner, name),
        None => table.get("name").filter(|node| node.value.text().as_deref() == Some(name)),
    })
}
