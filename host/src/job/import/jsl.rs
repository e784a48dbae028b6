//! What each element of job XML becomes.

use std::collections::BTreeMap;

use serde_json::json;

use super::expression::{Names, Property, Usage};
use super::xml::Tag;
use crate::engine::MAX_PARTITIONS;
use crate::job::document::{Entry, Node, Value};
use crate::job::problems::Problems;

/// Classes that every exception extends.
const ANY_EXCEPTION: [&str; 2] = ["java.lang.Exception", "java.lang.Throwable"];

/// A table that is being filled from a tag.
struct Table<'a> {
    tag: &'a Tag,
    entries: Vec<Entry>,
}

impl<'a> Table<'a> {
    fn new(tag: &'a Tag) -> Self {
        Self { tag, entries: Vec::new() }
    }

    /// A later value of one key replaces the earlier, as a later property does.
    fn set(&mut self, key: &str, node: impl Into<Option<Node>>) {
        let Some(node) = node.into() else { return };
        self.entries.retain(|entry| entry.key != key);
        self.entries.push(Entry { key: key.to_owned(), key_span: node.span.clone(), node });
    }

    fn list(&mut self, key: &str, items: Vec<Node>) {
        self.set(key, (!items.is_empty()).then(|| node(self.tag, Value::List(items))));
    }

    fn constant(&mut self, key: &str, json: serde_json::Value) {
        self.set(key, node(self.tag, Value::from_json(&json, &self.tag.span)));
    }

    fn done(self) -> Node {
        node(self.tag, Value::Table(self.entries))
    }
}

fn node(tag: &Tag, value: Value) -> Node {
    Node { span: tag.span.clone(), value }
}

pub fn job(tag: &Tag, problems: &Problems) -> Node {
    let mut names = Names { problems, properties: Vec::new(), parameters: BTreeMap::new(), partitioned: false };
    let mut job = Table::new(tag);
    names.with_properties(tag, |names| {
        job.set("name", names.text(tag, "id"));
        job.set("restartable", names.typed(tag, "restartable", "true"));
        job.list("listeners", names.listeners(tag));
        job.list("step", names.elements(tag));
    });
    // In job XML a parameter that is not given is empty.
    let declare = |(name, usage)| match usage {
        Usage::Steers => (name, json!({ "default": "", "identifying": false })),
        Usage::Setting => (name, json!({ "default": "" })),
        Usage::Plugin => (name, json!({})),
    };
    if !names.parameters.is_empty() {
        job.constant("parameters", names.parameters.into_iter().map(declare).collect());
        job.entries.sort_by_key(|entry| entry.key == "step");
    }
    job.done()
}

impl Names<'_> {
    fn warn(&self, tag: &Tag, message: impl Into<String>) {
        self.problems.warn(&tag.span, message);
    }

    fn text(&mut self, tag: &Tag, attribute: &str) -> Option<Node> {
        Some(node(tag, Value::Text(self.translate(tag.attribute(attribute)?, &tag.span))))
    }

    /// A number or a truth value. `default` stands in for a parameter that is not given.
    fn typed(&mut self, tag: &Tag, attribute: &str, default: &str) -> Option<Node> {
        let written = tag.attribute(attribute)?;
        let or_default = if written.ends_with("']}") { format!("{written}?:{default};") } else { written.to_owned() };
        let text = self.translate(&or_default, &tag.span);
        let plain = text.parse().map(Value::Int).ok().or_else(|| text.parse().map(Value::Bool).ok());
        Some(node(tag, plain.unwrap_or(Value::Text(text))))
    }

    /// A job's and a step's properties exist here only to be filled in.
    fn with_properties(&mut self, tag: &Tag, inside: impl FnOnce(&mut Self)) {
        let outer = self.properties.len();
        self.declare_properties(tag);
        inside(self);
        for Property { name, span, .. } in self.properties.drain(outer..).filter(|property| !property.used) {
            self.problems.warn(
                &span,
                format!("nothing refers to the property `{name}`, and plugins see only their own settings"),
            );
        }
    }

    fn declare_properties(&mut self, tag: &Tag) {
        let lists = if tag.name == "properties" { vec![tag] } else { tag.all("properties").collect() };
        for property in lists.into_iter().flat_map(|list| list.all("property")) {
            let [name, value] = ["name", "value"]
                .map(|key| self.translate(property.attribute(key).unwrap_or_default(), &property.span));
            self.properties.push(Property { name, value, span: property.span.clone(), used: false });
        }
    }

    /// Adds the tag's properties to `table`. Each can refer to those before it.
    fn settings(&mut self, tag: &Tag, table: &mut Table) {
        let outer = self.properties.len();
        self.declare_properties(tag);
        for Property { name, value, span, .. } in self.properties.split_off(outer) {
            if name == "plugin" || name.contains("${") {
                self.problems.warn(&span, format!("a setting cannot be named `{name}`, so this property is left out"));
                continue;
            }
            self.note_usage(&value, Usage::Setting);
            table.set(&name, Node { span, value: Value::Text(value) });
        }
    }

    fn plugin(&mut self, tag: &Tag) -> Node {
        let mut plugin = Table::new(tag);
        let name = self.translate(tag.attribute("ref").unwrap_or_default(), &tag.span);
        self.note_usage(&name, if name.contains(":-") { Usage::Setting } else { Usage::Plugin });
        plugin.set("plugin", node(tag, Value::Text(name)));
        self.settings(tag, &mut plugin);
        plugin.done()
    }

    fn listeners(&mut self, tag: &Tag) -> Vec<Node> {
        tag.all("listeners").flat_map(|list| list.all("listener")).map(|listener| self.plugin(listener)).collect()
    }

    fn elements(&mut self, scope: &Tag) -> Vec<Node> {
        let is_element = |tag: &&Tag| ["step", "flow", "split", "decision"].contains(&tag.name.as_str());
        let tags: Vec<_> = scope.children.iter().filter(is_element).collect();
        tags.iter()
            .enumerate()
            .map(|(index, tag)| self.element(tag, scope.name == "split", index + 1 == tags.len()))
            .collect()
    }

    fn element(&mut self, tag: &Tag, in_split: bool, is_last: bool) -> Node {
        let mut element = Table::new(tag);
        element.set("name", self.text(tag, "id"));
        // A decision's properties are its decider's settings.
        let owner = if tag.name == "step" {
            tag
        } else {
            &Tag { name: String::new(), attributes: Vec::new(), children: Vec::new(), span: 0..0 }
        };
        self.with_properties(owner, |names| {
            let next = names.text(tag, "next");
            if in_split && (next.is_some() || tag.child("next").is_some()) {
                names.warn(tag, "a flow in a split ends with the split, so where it says to go next is left out");
            }
            // Job XML never goes on to the following element by itself.
            element.set("next", next.or((!is_last).then(|| node(tag, Value::Bool(false)))).filter(|_| !in_split));
            match tag.name.as_str() {
                "step" => names.step(tag, &mut element),
                "decision" => element.set("decider", names.plugin(tag)),
                inner => element.list(inner, names.elements(tag)),
            }
            let transitions = tag.children.iter().filter(|child| !(in_split && child.name == "next"));
            element.list("on", transitions.filter_map(|child| names.transition(child)).collect());
        });
        element.done()
    }

    fn transition(&mut self, tag: &Tag) -> Option<Node> {
        let mut transition = Table::new(tag);
        transition.set("status", self.text(tag, "on")?);
        match tag.name.as_str() {
            "next" => transition.set("to", self.text(tag, "to")),
            ending => transition.constant("then", ending.into()),
        }
        transition.set("exit-status", self.text(tag, "exit-status"));
        transition.set("restart-at", self.text(tag, "restart"));
        Some(transition.done())
    }

    fn step(&mut self, tag: &Tag, step: &mut Table) {
        step.set(
            "start-limit",
            self.typed(tag, "start-limit", "0").filter(|limit| !matches!(limit.value, Value::Int(0))),
        );
        step.set("allow-start-if-complete", self.typed(tag, "allow-start-if-complete", "false"));
        step.list("listeners", self.listeners(tag));
        self.partitioned = tag.child("partition").is_some();
        step.set("batchlet", tag.child("batchlet").map(|batchlet| self.plugin(batchlet)));
        if let Some(chunk) = tag.child("chunk") {
            self.chunk(chunk, step);
        }
        self.partitioned = false;
        if let Some(partition) = tag.child("partition") {
            self.partition(partition, step);
        }
    }

    fn chunk(&mut self, tag: &Tag, step: &mut Table) {
        for role in ["reader", "processor", "writer"] {
            step.set(role, tag.child(role).map(|plugin| self.plugin(plugin)));
        }
        let policy = self.text(tag, "checkpoint-policy").and_then(|policy| policy.value.text());
        match (policy.as_deref(), tag.child("checkpoint-algorithm")) {
            (Some("custom"), Some(algorithm)) => step.set("checkpoint-policy", self.plugin(algorithm)),
            (Some("custom"), None) => {
                self.problems.add_at(tag.span.clone(), "a custom checkpoint policy needs a <checkpoint-algorithm>")
            }
            (policy, algorithm) => {
                if let Some(policy) = policy.filter(|&policy| policy != "item") {
                    self.warn(tag, format!("the checkpoint policy `{policy}` is taken as `item`"));
                }
                algorithm.inspect(|algorithm| {
                    self.warn(algorithm, "the checkpoint policy is not `custom`, so this is not used")
                });
                step.set("chunk-size", self.typed(tag, "item-count", "10").unwrap_or(node(tag, Value::Int(10))));
                let seconds = self
                    .typed(tag, "time-limit", "0")
                    .and_then(|limit| limit.value.text())
                    .filter(|seconds| seconds != "0");
                step.set("chunk-time", seconds.map(|seconds| node(tag, Value::Text(seconds + "s"))));
            }
        }
        // With no limit, job XML skips and retries for ever.
        for (key, unlimited) in [("skip", i64::MAX), ("retry", u32::MAX.into())] {
            let name = if key == "skip" { "skippable-exception-classes" } else { "retryable-exception-classes" };
            let Some(classes) = tag.child(name) else { continue };
            let limit = self.typed(tag, &format!("{key}-limit"), &unlimited.to_string());
            let mut table = self.kinds(classes);
            table.set("limit", limit.unwrap_or(node(tag, Value::Int(unlimited))));
            if key == "retry" {
                // Jakarta Batch skips an exception that is both retryable and skippable when it recurs in the retry.
                if tag.child("skippable-exception-classes").is_some() {
                    table.constant("limit-before-skip", 1.into());
                }
                self.warn(tag, "the retry limit counts the tries of each item, not those of the whole step");
            }
            step.set(key, table.done());
        }
        tag.child("no-rollback-exception-classes").inspect(|classes| {
            self.warn(classes, "a retry always rolls back to the last checkpoint, so these are left out")
        });
    }

    fn kinds<'a>(&mut self, classes: &'a Tag) -> Table<'a> {
        self.warn(
            classes,
            "a class is an error kind of the same name, and matches only kinds that start with it, not its subclasses",
        );
        let mut table = Table::new(classes);
        table.constant("on", json!([]));
        for (tag, key) in [("include", "on"), ("exclude", "except")] {
            let kinds = classes.all(tag).filter_map(|class| match class.attribute("class") {
                Some(any) if ANY_EXCEPTION.contains(&any) => Some(node(class, Value::Text("*".to_owned()))),
                _ => self.text(class, "class"),
            });
            table.list(key, kinds.collect());
        }
        table
    }

    fn partition(&mut self, tag: &Tag, step: &mut Table) {
        let mut partitions = Table::new(tag);
        partitions.set("partitioner", tag.child("mapper").map(|mapper| self.plugin(mapper)));
        if let Some(plan) = tag.child("plan") {
            let count = self.typed(plan, "partitions", "1").unwrap_or(node(plan, Value::Int(1)));
            let all_at_once = count.value.text().unwrap_or_default();
            step.set(
                "threads",
                self.typed(plan, "threads", &all_at_once)
                    .filter(|threads| !matches!(threads.value, Value::Int(0)))
                    .unwrap_or(count.clone()),
            );
            partitions.set("plan", self.plan(plan, count));
        } else if tag.child("mapper").is_none() {
            partitions.constant("plan", json!([{}]));
        }
        partitions.set("reducer", tag.child("reducer").map(|reducer| self.plugin(reducer)));
        for unused in tag.all("collector").chain(tag.all("analyzer")) {
            self.warn(
                unused,
                format!(
                    "<{}> is left out: a reducer gets each partition's final state and status instead",
                    unused.name
                ),
            );
        }
        step.set("partitions", partitions.done());
    }

    /// A list, because a count would have the reader cut its input, which job XML leaves to properties.
    fn plan(&mut self, tag: &Tag, count: Node) -> Node {
        let Some(length) = count
            .value
            .text()
            .and_then(|count| count.parse().ok())
            .filter(|count| (1..=MAX_PARTITIONS).contains(count))
        else {
            tag.child("properties").inspect(|list| {
                self.warn(list, "the number of partitions is not fixed, so their properties are left out")
            });
            return count;
        };
        let mut tables: Vec<_> = (0..length).map(|_| Table::new(tag)).collect();
        for (position, list) in tag.all("properties").enumerate() {
            let number = self
                .text(list, "partition")
                .and_then(|number| number.value.text())
                .map_or(Ok(position), |number| number.parse());
            match number.ok().and_then(|number| tables.get_mut(number)) {
                Some(table) => self.settings(list, table),
                None => {
                    self.problems.add_at(list.span.clone(), format!("expected a `partition` from 0 to {}", length - 1))
                }
            }
        }
        node(tag, Value::List(tables.into_iter().map(Table::done).collect()))
    }
}
