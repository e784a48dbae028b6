//! A job's parameters, and the instance that their values name.

use std::collections::BTreeMap;
use std::path::Path;

use batchbox_items::{Column, Notation, Type, Value as Typed};
use sha2::{Digest, Sha256};

use super::JobFile;
use super::document::{Node, Value};
use super::fields::{Fields, FromText};
use super::plugins::{FinalLink, resolve_path};
use super::problems::Problems;
use super::template::Scope;
use crate::capability::files::Folder;
use crate::repository::Parameters;
use crate::suggest::suggest;

const MAX_PARAMETERS: usize = 1000;

pub struct Declaration {
    name: String,
    node: Node,
    kind: Kind,
    identifying: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Path(FinalLink),
    Typed(Type),
}

impl FromText for Kind {
    const EXPECTED: &str = "one of text, path, int, float, bool, decimal, decimal(SCALE), date, timestamp, bytes, json";

    fn from_text(text: &str) -> Option<Self> {
        if text == "path" { Some(Self::Path(FinalLink::Follow)) } else { text.parse().ok().map(Self::Typed) }
    }
}

pub fn declare(table: &Node, root: &Node, problems: &Problems) -> Vec<Declaration> {
    let entries = Fields::new(table, problems).rest().cloned().collect::<Vec<_>>();
    if entries.len() > MAX_PARAMETERS {
        problems.add(table, format!("a job may have {MAX_PARAMETERS} parameters at most, not {}", entries.len()));
    }
    let declarations = entries.into_iter().take(MAX_PARAMETERS).map(|entry| {
        if entry.key.is_empty() || entry.key.contains(['=', '$', '{', '}', ':']) {
            problems.add_at(entry.key_span, "a parameter's name cannot be empty, or hold any of = $ { } :");
        }
        let mut fields = Fields::new(&entry.node, problems);
        let (kind, identifying) =
            (fields.get("type").unwrap_or(Kind::Typed(Type::Text)), fields.get("identifying").unwrap_or(true));
        let kind = match kind {
            Kind::Path(_) if is_input_of_move(root, &entry.key) => Kind::Path(FinalLink::Keep),
            kind => kind,
        };
        fields.known(&["default"]);
        fields.finish();
        Declaration { name: entry.key, node: entry.node, kind, identifying }
    });
    declarations.collect()
}

/// Whether a table in `node` has `move`, and an `input` that uses the parameter `name`.
fn is_input_of_move(node: &Node, name: &str) -> bool {
    let uses_parameter = |input: &Node| {
        let text = input.value.text().unwrap_or_default();
        text.contains(&format!("${{{name}}}")) || text.contains(&format!("${{{name}:"))
    };
    node.items().iter().any(|table| {
        table.get("move").and(table.get("input")).is_some_and(|input| input.items().iter().any(uses_parameter))
            || table.entries().iter().any(|entry| is_input_of_move(&entry.node, name))
    })
}

/// The values of a job's parameters for one execution.
#[derive(Default)]
pub struct Arguments {
    pub(super) values: BTreeMap<String, Value>,
    pub identifying: Parameters,
    /// What a restart keeps: the identifying values, and the others that were given.
    pub kept: Parameters,
    /// The parameters that have neither a value nor a default.
    pub missing: Vec<String>,
}

impl Arguments {
    /// The same for the same identifying values, whatever their order and spelling. Tenants that share a database
    /// never share one.
    pub fn identity(&self, tenant: &str) -> String {
        hex::encode(Sha256::digest(serde_json::json!(self.identifying).to_string() + tenant))
    }
}

impl JobFile {
    /// Each parameter takes the first of: its value in `given`, that in `earlier`, and its default.
    pub fn arguments(&self, given: &[(String, String)], earlier: &Parameters) -> Arguments {
        let (problems, mut arguments) = (&self.problems, Arguments::default());
        let table = self.root.get("parameters").unwrap_or(&self.root);
        for (index, (name, _)) in given.iter().enumerate() {
            let declared = self.declared.iter().map(|declared| declared.name.as_str());
            if !declared.clone().any(|declared| declared == name) {
                problems.add(table, format!("the job has no parameter `{name}`{}", suggest(name, declared)));
            } else if given[..index].iter().any(|(other, _)| other == name) {
                problems.add(table, format!("the parameter `{name}` is given twice"));
            }
        }

        for Declaration { name, node, kind, identifying } in &self.declared {
            let chosen = given.iter().find(|(given, _)| given == name).map(|(_, text)| text).or(earlier.get(name));
            let default = node
                .get("default")
                .map(|default| Scope::of_parameters(&arguments.values).substitute(default, problems));
            let value = match (chosen, &default) {
                (Some(text), _) => kind.normalise(text, Path::new(""), self.confined.as_deref()),
                (None, Some(Node { value: Value::Unknown, .. })) => Ok(Value::Unknown),
                (None, Some(default)) => default
                    .value
                    .text()
                    .ok_or("its default is not a single value".to_owned())
                    .and_then(|text| kind.normalise(&text, self.folder(), self.confined.as_deref())),
                (None, None) => {
                    arguments.missing.push(name.clone());
                    Ok(Value::Unknown)
                }
            };
            let value = value.unwrap_or_else(|cause| {
                problems.add(node, format!("the parameter `{name}`: {cause}"));
                Value::Unknown
            });
            if let Some(text) = value.text().filter(|_| *identifying || chosen.is_some()) {
                arguments.identifying.extend(identifying.then(|| (name.clone(), text.clone())));
                arguments.kept.insert(name.clone(), text);
            }
            arguments.values.insert(name.clone(), value);
        }
        arguments
    }

    /// Whether two texts spell one value of a parameter, whatever type it had when one was stored.
    pub fn is_same(&self, name: &str, a: &str, b: &str) -> bool {
        let Some(Declaration { kind, .. }) = self.declared.iter().find(|declared| declared.name == name) else {
            return false;
        };
        let spelt = |text| kind.normalise(text, self.folder(), self.confined.as_deref()).ok()?.text();
        a == b || spelt(a).is_some_and(|a| Some(a) == spelt(b))
    }

    /// `None` if it has no such parameter.
    pub fn is_identifying(&self, name: &str) -> Option<bool> {
        self.declared.iter().find(|declared| declared.name == name).map(|declared| declared.identifying)
    }

    /// Of the parameters that are no paths.
    pub(super) fn types(&self) -> BTreeMap<String, Type> {
        let typed = |declared: &Declaration| {
            if let Kind::Typed(ty) = declared.kind { Some((declared.name.clone(), ty)) } else { None }
        };
        self.declared.iter().filter_map(typed).collect()
    }

    /// For a look at the job as it is for any values.
    pub(super) fn arguments_unknown(&self) -> Arguments {
        Arguments {
            values: self.declared.iter().map(|declared| (declared.name.clone(), Value::Unknown)).collect(),
            ..Arguments::default()
        }
    }

    /// Makes it a fault that a parameter has no value.
    pub fn require_all(&self, arguments: &Arguments) {
        for Declaration { name, node, .. } in
            self.declared.iter().filter(|declared| arguments.missing.contains(&declared.name))
        {
            self.problems.add(node, format!("the parameter `{name}` has no default; give it as {name}=VALUE"));
        }
    }
}

impl Kind {
    /// The one spelling of a value. A relative path starts at a tenant's folder, or else at `folder`.
    fn normalise(self, text: &str, folder: &Path, confined: Option<&Folder>) -> Result<Value, String> {
        let ty = match self {
            Self::Typed(Type::Text) => return Ok(Value::Text(text.to_owned())),
            _ if text.trim().is_empty() => return Err("its value is empty".to_owned()),
            Self::Path(final_link) => {
                let path = resolve_path(text, folder, confined, final_link)?;
                // A tenant's value is relative, so its instances stay the same when its directory moves.
                let path = confined.and_then(|directory| path.strip_prefix(&directory.path).ok()).unwrap_or(&path);
                return Ok(Value::Text(path.to_str().ok_or("its path is not UTF-8")?.to_owned()));
            }
            Self::Typed(ty) => ty,
        };
        let mut column = Column::new("", ty, 1);
        column.push_parsed(text, ty, Notation::default()).map_err(|cause| cause.to_string())?;
        Ok(match column.get(0) {
            Typed::Int(value) => Value::Int(value),
            Typed::Float(value) if value.is_finite() => Value::Float(value),
            Typed::Bool(value) => Value::Bool(value),
            Typed::Decimal(value) if ty == Type::Decimal(None) => Value::Text(value.normalize().to_string()),
            value => Value::Text(value.to_string()),
        })
    }
}
