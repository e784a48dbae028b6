//! A look at the first items after each stage, with no repository, no writers and no lasting files.

use std::path::PathBuf;
use std::sync::Arc;

use batchbox_items::{Column, Error};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::batch::{Batch, Fault};
use super::checkpoint::Saved;
use super::judge::reject;
use super::process::process;
use super::read::read;
use super::stage::{Bound, Stage};
use super::{Bindings, Late, Plan, Step};
use crate::capability::files::{InputFile, Staged};
use crate::capability::log::{Log, Logs};
use crate::database::Rights;
use crate::repository::{Level, Reject};
use crate::sandbox::{MemoryReservation, Role};

/// A value of a preview is a JSON object's entry with a key of its own, and then text in the response.
const BYTES_PER_VALUE: usize = 200;

/// What one stage made of the first records.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub step: String,
    pub stage: String,
    pub items: Vec<Map<String, Value>>,
    pub failures: Vec<Reject>,
    /// What the stage has logged as warnings.
    pub warnings: Vec<String>,
    /// Why the stage could not be shown.
    pub error: Option<String>,
    /// Whether a run would meet that error too, given the same files.
    pub failed: bool,
}

impl Preview {
    /// Of a batch that has just passed the plugin at `index`.
    pub(super) fn of(step: &Step, index: usize, batch: &Batch) -> Self {
        let items =
            batch.groups.iter().flat_map(|group| (0..group.items.len as usize).map(|row| group.items.to_json(row)));
        let failures = batch.failed.iter().filter(|failed| failed.fault.stage == index);
        Self {
            step: step.name.clone(),
            stage: step.plugins[index].to_string(),
            items: items.collect(),
            failures: failures.map(|failed| reject(step, batch, failed)).collect(),
            warnings: Vec::new(),
            error: None,
            failed: false,
        }
    }
}

/// The kind of the error that says why a stage takes a real run.
pub const UNTRIED: &str = "job.preview";

fn untried(why: &str) -> Error {
    Error::new(UNTRIED, why)
}

/// A partitioned step as its first partition, where the job file says what that is.
pub fn first_part(late: &Late<Step>) -> Arc<Step> {
    let values = match late.sketch.partitions.as_ref().map(|partitions| &partitions.plan) {
        Some(Plan::List(list)) => &list[0],
        _ => &Value::Null,
    };
    late.with(&Bindings { steps: None, partition: Some((0, values)) }).unwrap_or(late.sketch.clone())
}

/// Passes the first `records` of a chunk step through its reader and its processors. `reservation` is charged for the
/// result.
pub fn preview(late: &Late<Step>, records: u32, reservation: &mut MemoryReservation) -> Vec<Preview> {
    let step = &first_part(late);
    let (mut previews, mut batch) = (Vec::new(), Batch::empty());
    let shown =
        step.plugins.iter().enumerate().filter(|(_, plugin)| matches!(plugin.role, Role::Reader | Role::Processor));
    for (index, plugin) in shown {
        if plugin.role == Role::Reader {
            batch = Batch::empty();
        }
        let logs = Logs::default();
        let log = logs.open(&step.name, &plugin.to_string(), plugin.limits.log).hiding(&plugin.outside.secrets);
        let passed = match plugin.role {
            Role::Processor if step.order.is_given() => Err(untried("it gets its items sorted, grouped or merged")),
            _ => bind(step, index, None).and_then(|bound| {
                pass(step, &Bound { log, ..bound }, records, &mut batch).map_err(|fault| fault.error)
            }),
        };
        let lines = logs.updates().into_iter().flat_map(|update| update.lines);
        let column_size = |column: &Column| column.len() * (BYTES_PER_VALUE + column.name.len());
        let value_bytes: usize = batch.groups.iter().flat_map(|group| &group.items.columns).map(column_size).sum();
        let charged = reservation.grow(value_bytes + 2 * batch.size());
        if charged.is_err() {
            batch = Batch::empty();
        }
        let passed = passed.and(charged);
        previews.push(Preview {
            warnings: lines.filter(|line| line.level == Level::Warn).map(|line| line.message).collect(),
            error: passed.as_ref().err().map(Error::to_string),
            failed: passed.as_ref().is_err_and(|error| !error.is(UNTRIED)),
            ..Preview::of(step, index, &batch)
        });
        if passed.is_err() {
            break;
        }
    }
    previews
}

/// With a scratch output. It reads `files`, or else those that its `input` names now.
pub fn bind<'a>(step: &'a Step, index: usize, files: Option<&[PathBuf]>) -> Result<Bound<'a>, Error> {
    let plugin = &step.plugins[index];
    if plugin.incomplete {
        return Err(untried("it uses a value that only a run can give"));
    } else if plugin.database.as_ref().is_some_and(|grant| grant.rights == Rights::Write) {
        return Err(untried("it would change its database"));
    } else if plugin.role != Role::Reader && plugin.outside.has_effects() {
        return Err(untried("it could send a request or run a command"));
    }
    let files = files.map_or_else(|| plugin.files(), |files| Ok(files.to_vec()))?;
    let inputs = InputFile::note_all(&files)?;
    let output = plugin.output.clone().map(Staged::scratch).transpose()?.map(|file| file.within(&plugin.folder));
    let pool = plugin.database.as_ref().map(|grant| grant.database.pool("preview"));
    Ok(Bound {
        index,
        plugin,
        swap: None,
        inputs,
        output,
        spool: None,
        log: Log::default(),
        identity: Arc::default(),
        pool,
        target: None,
        stop: CancellationToken::new(),
        partition: None,
    })
}

fn pass(step: &Step, bound: &Bound, records: u32, batch: &mut Batch) -> Result<(), Fault> {
    let (start, interrupt) = (Saved::default(), CancellationToken::new());
    match bound.plugin.role {
        Role::Reader => read(&mut Stage::open(bound, &start, interrupt)?, records, step, batch),
        _ => process(&mut Stage::open(bound, &start, interrupt)?, step, batch),
    }
}
