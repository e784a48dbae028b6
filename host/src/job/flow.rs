//! The elements of a job, and the ways between them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use wildmatch::WildMatch;

use super::document::{Entry, Node, Value};
use super::fields::{Fields, FromText, Name, convert};
use super::plugins::Loader;
use super::template::Scope;
use super::tenant::MAX_STEPS;
use super::{databases, partitions, steps};
use crate::engine::{Bindings, Element, Goto, Late, Resolve, Transition, Work};
use crate::lock;
use crate::repository::Status;
use crate::sandbox::Role;
use crate::suggest::suggest;

/// The keys that place an element in its job. They may use parameters, but no other values.
const FLOW_KEYS: [&str; 4] = ["name", "on", "next", "always"];

/// The keys of a step that may differ from partition to partition.
const PARTITION_KEYS: [&str; 8] =
    ["batchlet", "reader", "processor", "writer", "checkpoint-policy", "chunk-size", "chunk-bytes", "chunk-time"];

/// It lives on in the job's late parts, which it builds again when a run has their values.
pub struct Builder {
    pub loader: Loader,
    parameters: BTreeMap<String, Value>,
    /// The names of all steps.
    steps: BTreeSet<String>,
    /// Those of the elements at the top, where a restart can begin.
    restart_points: Vec<String>,
    /// The faults that are reported must be those of one thread's build.
    building: Mutex<()>,
}

/// Where an element stands.
struct Place<'a> {
    /// The names in its scope. In a split there are none, as no element of it follows another.
    siblings: &'a [String],
    index: usize,
}

impl Builder {
    pub fn new(loader: Loader, parameters: BTreeMap<String, Value>, root: &Node) -> Arc<Self> {
        let mut builder =
            Self { loader, parameters, steps: BTreeSet::new(), restart_points: Vec::new(), building: Mutex::default() };
        let top = root.get("step").map(Node::items).unwrap_or_default();
        let (mut waiting, mut names) = (top.iter().rev().collect::<Vec<_>>(), BTreeSet::new());
        while let Some(table) = waiting.pop() {
            let name = builder.name(table);
            if !name.is_empty() && !names.insert(name.clone()) {
                builder
                    .loader
                    .problems
                    .add(table.get("name").unwrap_or(table), format!("there is a step named `{name}` already"));
            }
            match table.get("flow").or(table.get("split")) {
                Some(inner) => waiting.extend(inner.items().iter().rev()),
                None if table.get("decider").is_none() => _ = builder.steps.insert(name),
                None => {}
            }
        }
        if builder.loader.tenant().is_some() && names.len() > MAX_STEPS {
            builder.loader.problems.add_at(0..0, format!("a tenant's job may have {MAX_STEPS} steps at most"));
        }
        builder.restart_points =
            top.iter().filter(|table| table.get("decider").is_none()).map(|table| builder.name(table)).collect();
        Arc::new(builder)
    }

    fn name(&self, table: &Node) -> String {
        let name = table.get("name").map(|name| self.fill_in(name));
        name.and_then(|name| name.value.text()).unwrap_or_default()
    }

    fn fill_in(&self, node: &Node) -> Node {
        Scope::of_parameters(&self.parameters).substitute(node, &self.loader.problems)
    }

    /// The table with parameters filled in, but for the keys in `untouched`.
    pub fn own_keys(&self, table: &Node, untouched: &[&str]) -> Node {
        let scope = Scope::of_parameters(&self.parameters);
        map_entries(
            table,
            |key, node| if untouched.contains(&key) { node.clone() } else { self.fill_in_late(node, &scope) },
        )
    }

    /// The elements of the job or of a flow.
    pub fn job(self: &Arc<Self>, list: &Node) -> Vec<Element> {
        let names: Vec<_> = list.items().iter().map(|table| self.name(table)).collect();
        self.elements(list, &names)
    }

    fn elements(self: &Arc<Self>, list: &Node, siblings: &[String]) -> Vec<Element> {
        if list.items().is_empty() {
            self.loader.problems.add(list, "expected at least one step");
        }
        list.items().iter().enumerate().map(|(index, table)| self.element(table, &Place { siblings, index })).collect()
    }

    fn element(self: &Arc<Self>, raw: &Node, place: &Place) -> Element {
        let problems = &*self.loader.problems;
        let table =
            map_entries(raw, |key, node| if FLOW_KEYS.contains(&key) { self.fill_in(node) } else { node.clone() });
        let mut fields = Fields::new(&table, problems);
        let name = fields.require("name").map_or_default(|Name(name)| name);
        let on = fields.node("on").map(|list| self.transitions(list, place)).unwrap_or_default();
        let next = match fields.node("next") {
            Some(Node { value: Value::Bool(false), .. }) => None,
            Some(target) if target.value.is_empty() => None,
            Some(target) => self.target(target, place),
            None => Some(place.index + 1).filter(|&next| next < place.siblings.len()),
        };
        let always = fields.get("always").unwrap_or(false);

        let work = if let Some(list) = fields.node("flow") {
            fields.finish();
            Work::Flow(self.job(list))
        } else if let Some(list) = fields.node("split") {
            fields.finish();
            Work::Split(self.elements(list, &[]))
        } else if let Some(decider) = fields.node("decider") {
            if place.index == 0 || place.siblings.is_empty() {
                problems.add(
                    raw,
                    format!("the decision `{name}` cannot come first: it needs a step before it to decide on"),
                );
            }
            fields.finish();
            Work::Decision(self.late(decider.clone(), false, |table, loader, _| loader.plugin(table, Role::Decider)))
        } else {
            let partitioned = table.get("partitions").is_some();
            Work::Step(self.late(table.clone(), partitioned, |table, loader, bindings| {
                let mut fields = Fields::new(table, &loader.problems);
                fields.known(&FLOW_KEYS);
                fields.known(&["decider", "flow", "split"]);
                let step = steps::step(table, fields, loader);
                // With one partition's values filled in, it no longer shows what the partitions share.
                if let Some(node) = table.get("partitions").filter(|_| bindings.partition.is_none()) {
                    partitions::check(&step).into_iter().for_each(|fault| loader.problems.add(node, fault));
                }
                step
            }))
        };
        Element { name, work, on, next, always }
    }

    /// Builds a table now, and again for each run and partition whose values it uses.
    fn late<T: 'static>(
        self: &Arc<Self>,
        table: Node,
        partitioned: bool,
        build: fn(&Node, &Loader, &Bindings) -> T,
    ) -> Late<T> {
        let builder = self.clone();
        let build = move |bindings: &Bindings| {
            let [whole, part] = [false, partitioned].map(|partitioned| {
                Scope::of_parameters(&builder.parameters).in_step(&builder.steps, partitioned, *bindings)
            });
            let filled = match table.get("plugin") {
                Some(_) => builder.fill_in_late(&table, &whole),
                None => map_entries(&table, |key, node| match key {
                    _ if FLOW_KEYS.contains(&key) => node.clone(),
                    _ if PARTITION_KEYS.contains(&key) => builder.fill_in_late(node, &part),
                    _ => builder.fill_in_late(node, &whole),
                }),
            };
            (build(&filled, &builder.loader, bindings), whole.is_late.get() || part.is_late.get())
        };
        let ((sketch, is_late), builder) = (build(&Bindings::default()), self.clone());
        let resolve: Resolve<T> = Box::new(move |bindings| {
            let (_alone, (built, _)) = (lock(&builder.building), build(bindings));
            builder.loader.problems.check().map(|()| built)
        });
        Late { sketch: Arc::new(sketch), resolve: is_late.then_some(resolve) }
    }

    /// Which plugins and databases a job uses is known before it runs.
    fn fill_in_late(&self, node: &Node, scope: &Scope) -> Node {
        match &node.value {
            Value::List(items) => Node {
                span: node.span.clone(),
                value: Value::List(items.iter().map(|item| self.fill_in_late(item, scope)).collect()),
            },
            Value::Table(entries) if node.get("plugin").is_some() => {
                let values = node.get("database").map(|_| databases::bind(node, scope, &self.loader.problems));
                let fill_in = |entry: &Entry| match entry.key.as_str() {
                    "plugin" | "database" => entry.with(self.fill_in(&entry.node)),
                    key if values.is_some() && databases::SQL_KEYS.contains(&key) => entry.clone(),
                    _ => entry.with(scope.substitute(&entry.node, &self.loader.problems)),
                };
                Node {
                    span: node.span.clone(),
                    value: Value::Table(entries.iter().map(fill_in).chain(values.clone()).collect()),
                }
            }
            Value::Table(_) => map_entries(node, |_, inner| self.fill_in_late(inner, scope)),
            _ => scope.substitute(node, &self.loader.problems),
        }
    }

    fn target(&self, node: &Node, place: &Place) -> Option<usize> {
        let name: String = convert(node, &self.loader.problems)?;
        let index = place.siblings.iter().position(|sibling| *sibling == name);
        // A name that is not known yet could be the one.
        if index.is_none() && !place.siblings.contains(&String::new()) {
            let fault = match (place.siblings, self.steps.contains(&name) || self.restart_points.contains(&name)) {
                ([], _) => format!("`{name}` cannot follow here: the flows of a split all end with it"),
                (_, true) => format!("`{name}` lies in another scope, which a transition cannot enter or leave"),
                _ => format!(
                    "there is no `{name}` to go to{}",
                    suggest(&name, place.siblings.iter().map(String::as_str))
                ),
            };
            self.loader.problems.add(node, fault);
        }
        index
    }

    fn transitions(&self, list: &Node, place: &Place) -> Vec<Transition> {
        let (problems, mut transitions) = (&*self.loader.problems, Vec::<Transition>::new());
        for table in list.items() {
            let mut fields = Fields::new(table, problems);
            let pattern = fields
                .require_node("status")
                .and_then(|node| if node.value.is_empty() { Some(String::new()) } else { convert(node, problems) });
            let goto = match (fields.node("to"), fields.node("then")) {
                (Some(target), None) => self.target(target, place).map(Goto::Element),
                (None, Some(then)) => self.end(convert(then, problems), &mut fields),
                _ => {
                    problems.add(table, "a transition has either `to` or `then`");
                    None
                }
            };
            fields.finish();
            let (Some(pattern), Some(goto)) = (pattern, goto) else { continue };
            if let Some(earlier) =
                transitions.iter().find(|earlier| !pattern.is_empty() && covers(&earlier.pattern, &pattern))
            {
                problems.warn(
                    &table.span,
                    format!("`{pattern}` can never match, because `{}` comes first", earlier.pattern),
                );
            }
            transitions.push(Transition { pattern: WildMatch::new(&pattern), goto });
        }
        transitions
    }

    fn end(&self, status: Option<Status>, fields: &mut Fields) -> Option<Goto> {
        let text = |node: &Node| node.value.text().filter(|text| !text.is_empty());
        let (exit_status, restart) = (fields.node("exit-status").and_then(text), fields.node("restart-at"));
        let restart_at = restart.and_then(text);
        if let Some((node, name)) = restart.zip(restart_at.as_ref()) {
            if status.is_some_and(|status| status != Status::Stopped) {
                self.loader.problems.add(node, r#"only then = "stop" can say where to restart"#);
            } else if !self.restart_points.contains(name) {
                let hint = suggest(name, self.restart_points.iter().map(String::as_str));
                self.loader.problems.add(
                    node,
                    format!(
                        "a restart begins at a step, flow or split at the top of the job, which `{name}` is not{hint}"
                    ),
                );
            }
        }
        Some(Goto::End { status: status?, exit_status, restart_at })
    }
}

impl FromText for Status {
    const EXPECTED: &str = r#""end", "fail" or "stop""#;

    fn from_text(text: &str) -> Option<Self> {
        [("end", Self::Completed), ("fail", Self::Failed), ("stop", Self::Stopped)]
            .into_iter()
            .find(|(name, _)| *name == text)
            .map(|(_, status)| status)
    }
}

fn map_entries(table: &Node, map: impl Fn(&str, &Node) -> Node) -> Node {
    let Value::Table(entries) = &table.value else { return table.clone() };
    Node {
        span: table.span.clone(),
        value: Value::Table(entries.iter().map(|entry| entry.with(map(&entry.key, &entry.node))).collect()),
    }
}

/// Whether `earlier` matches all that `later` does: it is tried on the shortest text that `later`
/// matches, and on one whose runs are too long for any `?`, of a character that no pattern names.
fn covers(earlier: &WildMatch, later: &str) -> bool {
    let long = "\u{10ffff}".repeat(earlier.pattern_chars().len() + 1);
    ["", &long].iter().all(|run| earlier.matches(&later.replace('?', "\u{10ffff}").replace('*', run)))
}
