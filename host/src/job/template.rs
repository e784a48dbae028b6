//! `${name}` in a value. It is replaced after parsing, so a parameter can never add syntax.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value as Json, json};

use super::document::{Node, Value};
use super::problems::Problems;
use crate::engine::Bindings;
use crate::suggest::suggest;

/// How deep `${a:-${b:-…}}` may go.
const MAX_DEPTH: usize = 32;

/// The total size of the values that `${…}` may insert into a job, or into a step whose values a run supplies. Without
/// it, defaults that each repeat the previous one would grow exponentially.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

/// What names stand for.
pub struct Scope<'a> {
    parameters: &'a BTreeMap<String, Value>,
    /// The job's steps, where their values may be used.
    steps: Option<&'a BTreeSet<String>>,
    partitioned: bool,
    bindings: Bindings<'a>,
    /// Set when a value was asked for that only a run can give.
    pub is_late: Cell<bool>,
}

/// Why a name has no value.
enum Lack {
    /// It never can have one.
    Wrong(String),
    /// It has none this time, so a fallback applies.
    Absent(String),
}

impl<'a> Scope<'a> {
    pub fn of_parameters(parameters: &'a BTreeMap<String, Value>) -> Self {
        Self { parameters, steps: None, partitioned: false, bindings: Bindings::default(), is_late: false.into() }
    }

    pub fn in_step(self, steps: &'a BTreeSet<String>, partitioned: bool, bindings: Bindings<'a>) -> Self {
        Self { steps: Some(steps), partitioned, bindings, ..self }
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.parameters.contains_key(name)
    }

    pub fn substitute(&self, node: &Node, problems: &Problems) -> Node {
        let value = match &node.value {
            // The value that exceeded the limit has been reported.
            Value::Text(text) if text.contains("${") && problems.expanded_bytes.load(Relaxed) > MAX_EXPANDED_BYTES => {
                Value::Unknown
            }
            Value::Text(text) => self
                .expand(&mut text.as_str(), 0, problems)
                .and_then(|value| no_new_secret(text, value))
                .unwrap_or_else(|fault| {
                    problems.add(node, fault);
                    Value::Unknown
                }),
            Value::List(items) => Value::List(items.iter().map(|item| self.substitute(item, problems)).collect()),
            Value::Table(entries) => {
                Value::Table(entries.iter().map(|entry| entry.with(self.substitute(&entry.node, problems))).collect())
            }
            other => other.clone(),
        };
        Node { span: node.span.clone(), value }
    }

    /// Expands up to the end of the text or, inside a fallback, past its `}`. Text that is nothing
    /// but one `${name}` takes that value's type.
    fn expand(&self, rest: &mut &str, depth: usize, problems: &Problems) -> Result<Value, String> {
        const UNCLOSED: &str = "`${` is not closed; write `$${` for those two characters";
        let (mut pieces, nested) = (Vec::new(), depth > 0);
        while !(rest.is_empty() || nested && rest.starts_with('}')) {
            let plain = |text: &str| Value::Text(text.to_owned());
            let (piece, after) = if let Some(after) = rest.strip_prefix("$${") {
                (plain("${"), after)
            } else if let Some(after) = rest.strip_prefix("$}").filter(|_| nested) {
                (plain("}"), after)
            } else if let Some(inside) = rest.strip_prefix("${") {
                let (name, after) = inside.split_once('}').ok_or(UNCLOSED)?;
                match name.split_once(":-") {
                    None => (self.value(name, None, problems)?, after),
                    Some(_) if depth == MAX_DEPTH => {
                        return Err(format!("fallbacks may nest {MAX_DEPTH} deep at most"));
                    }
                    Some((name, _)) => {
                        let mut after = &inside[name.len() + ":-".len()..];
                        let fallback = self.expand(&mut after, depth + 1, problems)?;
                        (self.value(name, Some(fallback), problems)?, after)
                    }
                }
            } else {
                let end = rest.char_indices().skip(1).find(|(_, c)| "$}".contains(*c)).map_or(rest.len(), |(at, _)| at);
                (plain(&rest[..end]), &rest[end..])
            };
            pieces.push(piece);
            *rest = after;
        }
        if nested {
            *rest = rest.strip_prefix('}').ok_or(UNCLOSED)?;
        }
        if pieces.len() == 1 {
            return Ok(pieces.remove(0));
        }
        let text = |piece: &Value| {
            piece.text().or_else(|| (!matches!(piece, Value::Unknown)).then(|| piece.to_exact_json().to_string()))
        };
        Ok(pieces.iter().map(text).collect::<Option<_>>().map_or(Value::Unknown, Value::Text))
    }

    fn value(&self, name: &str, fallback: Option<Value>, problems: &Problems) -> Result<Value, String> {
        let found = self.look_up(name);
        let size = found.as_ref().map_or(0, Value::get_heap_size);
        if problems.expanded_bytes.fetch_add(size, Relaxed) + size > MAX_EXPANDED_BYTES {
            return Err(format!(
                "with `${{{name}}}`, the values that `${{…}}` inserts exceed the limit of {} MiB in total; \
                 pass large data in a file",
                MAX_EXPANDED_BYTES >> 20
            ));
        }
        match (found, fallback) {
            (Ok(value), Some(fallback)) if value.is_empty() => Ok(fallback),
            (Err(Lack::Absent(_)), Some(fallback)) => Ok(fallback),
            (Ok(value), _) => Ok(value),
            (Err(Lack::Wrong(why) | Lack::Absent(why)), _) => Err(why),
        }
    }

    fn look_up(&self, name: &str) -> Result<Value, Lack> {
        if let Some(value) = self.parameters.get(name) {
            return Ok(value.clone());
        }
        let found = match (name.split_once('.').unwrap_or((name, "")), self.steps) {
            (("$", ""), _) => return Ok(Value::Text("$".to_owned())),
            (("steps" | "partition", _), None) => {
                return Err(Lack::Wrong(format!("only parameters can be used here, not `{name}`")));
            }
            (("steps", rest), Some(steps)) => self.of_step(rest, steps),
            (("partition", key), _) => self.of_partition(key),
            _ => {
                return Err(Lack::Wrong(format!(
                    "unknown parameter `{name}`{}",
                    suggest(name, self.parameters.keys().map(String::as_str))
                )));
            }
        };
        self.is_late.set(true);
        Ok(found?.map_or(Value::Unknown, |json| Value::from_json(&json, &(0..0))))
    }

    /// `path` is `STEP.KEY`. `None` if that is not known yet.
    fn of_step(&self, path: &str, steps: &BTreeSet<String>) -> Result<Option<Json>, Lack> {
        let mut cuts = path.rmatch_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..]));
        let Some((step, key)) = cuts.find(|(step, _)| steps.contains(*step)) else {
            let hint = suggest(path.split('.').next().unwrap_or(path), steps.iter().map(String::as_str));
            return Err(Lack::Wrong(format!("`steps.{path}` is not `steps.STEP.VALUE` of a step of this job{hint}")));
        };
        let Some(outcomes) = self.bindings.steps else { return Ok(None) };
        let outcome = outcomes.get(step).ok_or_else(|| Lack::Absent(format!("the step {step} has not run")))?;
        let error = outcome.error.as_deref().unwrap_or("");
        let facts = json!({ "status": outcome.status, "exit-status": outcome.exit_status, "error": error });
        let published = outcome.published.parse().unwrap_or_default();
        let found = [json!(outcome.counts), facts, published]
            .into_iter()
            .find_map(|mut values: Json| Some(values.get_mut(key)?.take()));
        found.map(Some).ok_or_else(|| Lack::Absent(format!("the step {step} has published no `{key}`")))
    }

    /// With no `key`, the partition's number.
    fn of_partition(&self, key: &str) -> Result<Option<Json>, Lack> {
        match self.bindings.partition {
            _ if !self.partitioned => Err(Lack::Wrong(
                "`partition` is only for the stages and chunks of a step that has `partitions`".to_owned(),
            )),
            None => Ok(None),
            Some((number, _)) if key.is_empty() => Ok(Some(number.into())),
            Some((_, values)) if values[key].is_null() => {
                Err(Lack::Absent(format!("the partition has no value `{key}`")))
            }
            Some((_, values)) => Ok(Some(values[key].clone())),
        }
    }
}

/// The `http` plugin fills in `{secret.NAME}` later, so only the job file may write that.
fn no_new_secret(written: &str, value: Value) -> Result<Value, String> {
    const MARK: &str = "{secret.";
    let count = match &value {
        Value::Text(text) => text.matches(MARK).count(),
        Value::List(_) | Value::Table(_) => value.to_json().to_string().matches(MARK).count(),
        _ => 0,
    };
    if count > written.matches(MARK).count() {
        return Err(format!("a value cannot bring in `{MARK}`; to choose a secret, write {MARK}${{name}}}}"));
    }
    Ok(value)
}
