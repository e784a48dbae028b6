//! The table of a chunk step or a batchlet step.

use std::time::Duration;

use super::document::{Node, Value};
use super::fields::{Fields, FromText, Name, Positive, Size, convert};
use super::plugins::Loader;
use super::problems::Problems;
use super::{order, own_table, partitions};
use crate::engine::{Chunks, Kinds, Locks, Retry, Skip, Step, Use};
use crate::paths;
use crate::repository::{Lock, Mode};
use crate::sandbox::Role;
use crate::suggest::suggest;

const CHUNK_SIZE: u32 = 1000;
/// Keeps memory level when records are large.
const CHUNK_BYTES: u32 = 4 << 20;
const STOP_GRACE: Duration = Duration::from_secs(10);
const LOCK_WAIT: Duration = Duration::from_secs(600);

/// With the usual waits that is half a minute, which sees a database through a restart.
const DATABASE_RETRIES: u32 = 8;

const CHUNK_KEYS: [&str; 15] = [
    "reader",
    "processor",
    "writer",
    "chunk-size",
    "chunk-bytes",
    "chunk-time",
    "checkpoint-policy",
    "commit",
    "skip",
    "rate-limit",
    "sort",
    "sort-memory",
    "sort-folder",
    "group-by",
    "merge-by",
];

/// What is wrong is reported and left at its default, so that all faults are found in one pass.
pub fn step(table: &Node, mut fields: Fields, loader: &Loader) -> Step {
    let problems = &*loader.problems;
    let mut tables = Vec::new();
    for (key, role) in [
        ("batchlet", Role::Batchlet),
        ("reader", Role::Reader),
        ("processor", Role::Processor),
        ("writer", Role::Writer),
    ] {
        let Some(node) = fields.node(key) else { continue };
        let several = role != Role::Batchlet;
        tables
            .extend(if several { node.items() } else { std::slice::from_ref(node) }.iter().map(|table| (role, table)));
    }
    let is_batchlet = table.get("batchlet").is_some();
    let (foreign, kind): (&[_], _) =
        if is_batchlet { (&CHUNK_KEYS, "a batchlet") } else { (&["stop-grace"], "a chunk") };
    for entry in table.entries().iter().filter(|entry| foreign.contains(&entry.key.as_str())) {
        problems.add_at(entry.key_span.clone(), format!("{kind} step has no `{}`", entry.key));
    }
    if !is_batchlet && table.get("reader").is_none_or(|readers| readers.items().is_empty()) {
        problems.add(table, "a step needs a `reader` or a `batchlet`, or else a `decider`, a `flow` or a `split`");
    }

    let mut plugins: Vec<_> = tables.iter().filter_map(|&(role, table)| loader.plugin(table, role)).collect();
    own_table::check_single_target(&plugins, table, problems);
    let has_database = plugins.iter().any(|plugin| plugin.database.is_some());
    let usual = if has_database { Retry { limit: DATABASE_RETRIES, ..Retry::default() } } else { Retry::default() };
    let rate_limit = fields.get("rate-limit").map(|Positive(rate)| rate);
    let step = Step {
        name: table.get("name").and_then(|name| name.value.text()).unwrap_or_default(),
        start_limit: fields.get("start-limit").filter(|&limit: &u32| limit > 0).map(|limit| limit as usize),
        allow_start_if_complete: fields.get("allow-start-if-complete").unwrap_or(false),
        order: order::of_step(table, &mut fields, &mut plugins, loader),
        chunks: chunks(&mut fields, &plugins, rate_limit, loader),
        plugins,
        rate_limit,
        skip: fields.node("skip").map(|table| skip(table, loader)).unwrap_or_default(),
        retry: fields.node("retry").map(|table| retry(table, &usual, problems)).unwrap_or(usual),
        stop_grace: fields.get("stop-grace").unwrap_or(STOP_GRACE),
        listeners: loader.plugins(fields.node("listeners"), Role::Listener),
        partitions: fields.node("partitions").map(|node| partitions::partitions(node, loader)),
        threads: fields.get("threads").map(|Positive(threads)| threads),
        pool: fields.node("pool").and_then(|node| pool(node, loader)),
        locks: locks(&mut fields, problems),
    };
    fields.finish();
    loader.tenant().iter().for_each(|tenant| tenant.check_step(&step, table, problems));

    let outputs = tables
        .iter()
        .filter_map(|(_, table)| table.get("output"))
        .chain(table.get("skip").and_then(|skip| skip.get("rejects")));
    let mut taken: Vec<_> = step.plugins.iter().flat_map(|plugin| plugin.input.clone()).collect();
    for (node, path) in outputs.filter_map(|node| Some((node, loader.path(node)?))) {
        if taken.contains(&path) {
            problems.add(node, format!("{} is an input or another output of this step", paths::display(&path)));
        }
        taken.push(path);
    }
    step
}

/// What one transaction covers.
#[derive(PartialEq)]
enum Commit {
    Chunk,
    Step,
}

impl FromText for Commit {
    const EXPECTED: &str = r#""chunk" or "step""#;

    fn from_text(text: &str) -> Option<Self> {
        [("chunk", Self::Chunk), ("step", Self::Step)]
            .into_iter()
            .find(|(name, _)| *name == text)
            .map(|(_, commit)| commit)
    }
}

/// No chunk holds more than a second's worth of `rate_limit`.
fn chunks(fields: &mut Fields, plugins: &[Use], rate_limit: Option<u32>, loader: &Loader) -> Chunks {
    let commit_step = fields.get("commit") == Some(Commit::Step);
    let policy = fields
        .node("checkpoint-policy")
        .and_then(|table| loader.plugin(table, Role::CheckpointPolicy))
        .filter(|_| !commit_step);
    let size = fields.get("chunk-size").map(|Positive(size)| size);
    // A request or a command for each item could exceed the time limit in a chunk of the default size, and would then
    // be repeated. A chunk that ends by the clock starts with one record, and grows to what fits.
    let has_slow_effects = |plugin: &&Use| {
        plugin.role != Role::Reader && !(plugin.outside.origins.is_empty() && plugin.outside.commands.is_empty())
    };
    let default_time = plugins.iter().filter(has_slow_effects).map(|plugin| plugin.limits.time / 4).min();
    let default_time = default_time.filter(|_| size.is_none() && policy.is_none());
    Chunks {
        size: size.unwrap_or(if policy.is_some() { u32::MAX } else { CHUNK_SIZE }).min(rate_limit.unwrap_or(u32::MAX)),
        may_grow: size.is_none() && rate_limit.is_none(),
        may_shrink: size.is_none(),
        bytes: fields.get("chunk-bytes").map_or(CHUNK_BYTES, |Size(size)| size.try_into().unwrap_or(u32::MAX)),
        time: fields.get("chunk-time").or(default_time).filter(|time: &Duration| !time.is_zero()),
        policy,
        commit_step,
    }
}

/// `locks` and `lock-wait`, of a job or a step.
pub fn locks(fields: &mut Fields, problems: &Problems) -> Locks {
    let lock = |node: &Node| {
        let Value::Table(_) = node.value else {
            return convert(node, problems).map(|Name(name)| Lock { name, mode: Mode::Exclusive });
        };
        let mut fields = Fields::new(node, problems);
        let (name, shared) = (fields.require("name"), fields.get("shared").unwrap_or(false));
        fields.finish();
        name.map(|Name(name)| Lock { name, mode: if shared { Mode::Shared } else { Mode::Exclusive } })
    };
    let mut all: Vec<_> = fields.node("locks").map(Node::items).unwrap_or_default().iter().filter_map(lock).collect();
    all.sort_by_key(|lock| (lock.name.clone(), lock.mode == Mode::Shared));
    all.dedup_by(|a, b| a.name == b.name);
    Locks { all, wait: fields.get("lock-wait").unwrap_or(LOCK_WAIT) }
}

fn pool(node: &Node, loader: &Loader) -> Option<Lock> {
    let (name, pools): (String, _) = (convert(node, &loader.problems)?, &loader.host.as_ref()?.pools);
    let Some(&size) = pools.get(&name) else {
        let hint = suggest(&name, pools.keys().map(String::as_str));
        loader.problems.add(node, format!("the operator's batchbox.toml has no pool `{name}`{hint}"));
        return None;
    };
    Some(Lock { name, mode: Mode::Slot(size) })
}

fn skip(table: &Node, loader: &Loader) -> Skip {
    let mut fields = Fields::new(table, &loader.problems);
    let skip = Skip {
        kinds: kinds(&mut fields, "data", &loader.problems),
        limit: fields.require("limit").unwrap_or(0),
        rejects: fields.node("rejects").and_then(|node| loader.path(node)),
        if_exists: fields.get("if-exists"),
        redact: fields.list("redact").unwrap_or_default(),
    };
    fields.finish();
    skip
}

fn retry(table: &Node, default: &Retry, problems: &Problems) -> Retry {
    let mut fields = Fields::new(table, problems);
    let wait = fields.get("wait").unwrap_or(default.wait);
    let retry = Retry {
        kinds: kinds(&mut fields, "transient", problems),
        limit: fields.get("limit").unwrap_or(default.limit),
        limit_before_skip: fields.get("limit-before-skip"),
        max_wait: fields.get("max-wait").unwrap_or(default.max_wait.max(wait)),
        wait,
    };
    fields.finish();
    retry
}

/// `on` and `except`. `data.*` means `data`, and `*` means every kind.
fn kinds(fields: &mut Fields, default: &str, problems: &Problems) -> Kinds {
    let mut prefixes = |key| {
        let prefix = |node: &Node| {
            let prefix = convert::<String>(node, problems)?.trim_end_matches('*').trim_end_matches('.').to_owned();
            if key == "on" && prefix.split('.').next().is_some_and(|top| Kinds::FINAL.contains(&top)) {
                problems.add(node, format!("`{prefix}` errors are never skipped or retried"));
            }
            Some(prefix)
        };
        fields.node(key).map(|node| node.items().iter().filter_map(prefix).collect())
    };
    Kinds { on: prefixes("on").unwrap_or(vec![default.to_owned()]), except: prefixes("except").unwrap_or_default() }
}
