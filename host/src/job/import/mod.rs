//! Jakarta Batch job XML, as the job file that means the same. Each value keeps its place in the
//! XML, so that faults are shown there.

mod expression;
mod jsl;
mod schema;
mod xml;

use anyhow::Result;

use super::document::{Entry, Node, Value};
use super::problems::Problems;

pub fn parse(problems: &Problems) -> Result<Node> {
    let job = xml::parse(&problems.source).map_err(|(span, cause)| problems.add_at(span, cause)).ok();
    match &job {
        Some(job) if job.name == "job" => schema::check(job, problems),
        Some(other) => problems.add_at(other.span.clone(), format!("expected <job>, not <{}>", other.name)),
        None => {}
    }
    problems.check()?;
    Ok(job.map_or(Node { span: 0..0, value: Value::Unknown }, |job| jsl::job(&job, problems)))
}

/// Elements are tables of their own, and all else is inline, as people write it.
pub fn to_toml(job: &Node) -> String {
    let mut text = String::new();
    write_table(job, "", &mut text);
    text
}

fn write_table(table: &Node, path: &str, text: &mut String) {
    let is_nested = |entry: &&Entry| {
        ["step", "flow", "split"].contains(&entry.key.as_str()) || path.is_empty() && entry.key == "parameters"
    };
    let (nested, inline): (Vec<_>, _) = table.entries().iter().partition(is_nested);
    inline.into_iter().for_each(|entry| write_entry(entry, text));
    for Entry { key, node, .. } in nested {
        if key == "parameters" {
            *text += "\n[parameters]\n";
            node.entries().iter().for_each(|entry| write_entry(entry, text));
            continue;
        }
        for element in node.items() {
            *text += &format!("\n[[{path}{key}]]\n");
            write_table(element, &format!("{path}{key}."), text);
        }
    }
}

fn write_entry(Entry { key, node, .. }: &Entry, text: &mut String) {
    let inline =
        |node: &Node| toml::Value::try_from(node.value.to_json()).map(|value| value.to_string()).unwrap_or_default();
    let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let key = if is_bare { key.clone() } else { serde_json::json!(key).to_string() };
    *text += &match &node.value {
        Value::List(items) if items.len() > 1 && !items[0].entries().is_empty() => {
            format!("{key} = [\n{}]\n", items.iter().map(|item| format!("    {},\n", inline(item))).collect::<String>())
        }
        _ => format!("{key} = {}\n", inline(node)),
    };
}
