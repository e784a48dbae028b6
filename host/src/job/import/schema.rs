//! Which elements and attributes job XML has, so that none is passed over in silence.

use super::xml::Tag;
use crate::job::problems::Problems;

/// An element's attributes and its children. A `!` marks what is required.
fn allowed(name: &str) -> (&'static str, &'static str) {
    match name {
        "job" => ("id! version restartable", "properties listeners step flow split decision"),
        "step" => (
            "id! next start-limit allow-start-if-complete",
            "properties listeners batchlet chunk partition next end fail stop",
        ),
        "flow" => ("id! next", "step flow split decision next end fail stop"),
        "split" => ("id! next", "flow"),
        "decision" => ("id! ref!", "properties next end fail stop"),
        "chunk" => (
            "checkpoint-policy item-count time-limit skip-limit retry-limit",
            "reader! processor writer checkpoint-algorithm \
             skippable-exception-classes retryable-exception-classes no-rollback-exception-classes",
        ),
        "partition" => ("", "plan mapper collector analyzer reducer"),
        "plan" => ("partitions threads", "properties"),
        "properties" => ("partition", "property"),
        "property" => ("name! value!", ""),
        "listeners" => ("", "listener"),
        "next" => ("on! to!", ""),
        "end" | "fail" => ("on! exit-status", ""),
        "stop" => ("on! exit-status restart", ""),
        "include" | "exclude" => ("class!", ""),
        _ if name.ends_with("-exception-classes") => ("", "include exclude"),
        _ => ("ref!", "properties"),
    }
}

/// The children of which there may be several.
const REPEATED: &str = "step flow split decision next end fail stop listener properties property include exclude";

pub fn check(tag: &Tag, problems: &Problems) {
    let (attributes, children) = allowed(&tag.name);
    let has = |list: &str, name: &str| list.split(' ').any(|word| word.trim_end_matches('!') == name);
    let required = |list: &'static str| list.split(' ').filter_map(|word| word.strip_suffix('!'));
    let missing =
        required(attributes).filter(|name| tag.attribute(name).is_none()).map(|name| format!("the attribute `{name}`"));
    for what in
        missing.chain(required(children).filter(|name| tag.child(name).is_none()).map(|name| format!("a <{name}>")))
    {
        problems.add_at(tag.span.clone(), format!("<{}> needs {what}", tag.name));
    }
    for (name, _) in
        tag.attributes.iter().filter(|(name, _)| !has(attributes, name) && name != "xmlns" && !name.contains(':'))
    {
        problems.add_at(tag.span.clone(), format!("<{}> has no attribute `{name}`", tag.name));
    }
    for child in &tag.children {
        if !has(children, &child.name) {
            problems.add_at(child.span.clone(), format!("<{}> cannot stand in <{}>", child.name, tag.name));
        } else if !has(REPEATED, &child.name) && tag.child(&child.name).is_some_and(|first| first.span != child.span) {
            problems.add_at(child.span.clone(), format!("<{}> can have only one <{}>", tag.name, child.name));
        } else {
            check(child, problems);
        }
    }
}
