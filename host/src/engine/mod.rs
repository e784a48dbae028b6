//! Running a job. From the outside in:
//!
//! - `flow` walks the job: transitions, flows, splits and decisions.
//! - `step` sees one step through. `prepare` and `plan` find its parts, `workers` runs them, and
//!   `publish` puts their files in place. A step that is not partitioned has one part.
//! - `pipeline` is a part's chunk loop; `read`, `process` and `write` are its stages. `order` sorts,
//!   groups and merges what is read, and `held` keeps items for a writer that gets them at the end.
//! - `commit` makes chunks durable, and states the order that makes them take effect once. For a step
//!   that writes to a database, `claim` and `target` add to that.
//! - `remote` offers a step's partitions to workers on other machines, and `assigned` runs one there.
//! - `swap` moves a part to other code. `preview` and `trial` run stages with no lasting effect.
//!
//! The engine is plain blocking code on threads of its own. Guests therefore never run on the async
//! runtime, which stays free to watch their limits and serve the repository.

mod assigned;
mod batch;
mod batchlet;
mod caught;
mod check;
mod checkpoint;
mod chunking;
mod claim;
mod commit;
mod consult;
mod definition;
mod destinations;
mod exclusions;
mod existing_files;
mod file_history;
mod flow;
mod held;
mod journal;
mod judge;
mod listeners;
mod locks;
mod moving;
mod narrow;
mod order;
mod pace;
mod pipeline;
mod plan;
mod policy;
mod prepare;
mod preview;
mod process;
mod publish;
mod queue;
mod read;
mod redact;
mod remote;
mod setup;
mod side_inputs;
mod skip_counter;
mod source_protection;
mod stage;
mod stages;
mod staging;
mod step;
mod swap;
mod target;
mod task;
mod trial;
mod workers;
mod write;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::anyhow;
use batchbox_items::{Error, Outcome};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use assigned::work;
pub use check::{PluginCheck, check_plugin};
pub use definition::*;
pub use destinations::describe_output_clash;
pub use flow::{JobEnding, outcomes, run};
pub use order::{By, Order};
pub use plan::{MAX_PARTITIONS, check_ranges};
pub use policy::{Kinds, Retry, Skip};
pub use preview::{Preview, preview};
pub use remote::{Brief, Fleet};
pub use setup::written_database;
pub use staging::discard_staged;
pub use swap::Swap;
pub use trial::{Trial, replay, try_out};

use crate::capability::files::Holder;
use crate::capability::log::{Log, Logs};
use crate::capability::step::Partition;
use crate::database::Pool;
use crate::repository::{Counts, Ending, Level, Owned, Published, Record};
use crate::sandbox::Limits;

/// One execution, as its steps see it.
pub struct Run {
    pub owned: Owned,
    pub runtime: Handle,
    pub stop: CancellationToken,
    pub logs: Logs,
    pub progress: Mutex<Progress>,
    pub swaps: swap::Swaps,
    fleet: Option<Fleet>,
    journal: journal::Journal,
    destinations: destinations::Destinations,
    /// The holders of locks and slots that have ended, and whose release has not succeeded yet.
    unreleased_holders: Mutex<Vec<String>>,
    has_recorded_progress: AtomicBool,
    /// Whether the job has nothing that must hear of a step's failure, so that its steps may overlap.
    overlaps: bool,
    /// The job's `threads`, and as many permits.
    threads: Option<(u32, Semaphore)>,
}

/// The size of each of the operator's pools.
pub type Pools = BTreeMap<String, u32>;

/// How far the step that last committed has come, over all of its executions.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub step: String,
    pub read: i64,
    /// Of the reader's input files.
    pub bytes_done: u64,
    pub bytes_total: u64,
}

impl Run {
    pub fn new(job: &Job, owned: Owned, runtime: Handle, stop: CancellationToken, fleet: Option<Fleet>) -> Self {
        let threads = job.threads.map(|threads| (threads, Semaphore::new(threads as usize)));
        Self {
            owned,
            runtime,
            stop,
            logs: Logs::default(),
            progress: Mutex::default(),
            swaps: Default::default(),
            fleet,
            journal: Default::default(),
            destinations: Default::default(),
            unreleased_holders: Mutex::default(),
            has_recorded_progress: false.into(),
            overlaps: job.listeners.is_empty() && Element::are_unconditional(&job.elements),
            threads,
        }
    }

    /// Tells the user something: in the log of a step or the job, and at once if they run it themselves.
    pub fn note(&self, name: &str, message: &str) {
        if !self.owned.is_hosted() {
            tracing::info!("{name}: {}", message.replace(char::is_control, " "));
        }
        self.log(name, message);
    }

    /// Logs a warning under the `name` of a step or the job. The execution's report lists it.
    pub fn warn(&self, name: &str, message: &str) {
        self.logs.open(name, "batchbox", Limits::DEFAULT.log).write(Level::Warn, message);
    }

    /// Called after `step` has committed. A step that each restart repeats brings the job no closer to its end.
    fn record_progress(&self, step: &Step) {
        if self.owned.is_hosted()
            && !step.allow_start_if_complete
            && !self.has_recorded_progress.swap(true, Ordering::Relaxed)
        {
            self.defer(Record::Progress);
        }
    }

    fn holder(&self) -> Holder {
        Holder { instance: self.owned.instance.token.clone(), execution: self.owned.execution }
    }

    fn log(&self, name: &str, message: &str) {
        self.logs.open(name, "batchbox", Limits::DEFAULT.log).write(Level::Info, message);
    }

    /// Where a plugin logs, under the `name` of its step, its decision or the job.
    fn log_of(&self, plugin: &Use, name: &str, partition: Option<&Partition>) -> Log {
        let log = self.logs.open(name, &plugin.to_string(), plugin.limits.log);
        log.hiding(&plugin.outside.secrets).of_partition(partition.map(|partition| partition.number))
    }

    /// The connections of a step, a decision or the job's listeners.
    fn pool(&self, grant: &DatabaseGrant, name: &str) -> Pool {
        grant.database.pool(&format!("{} {name}", self.owned.name()))
    }

    /// Does the host's own work in a database, with the retries that a step allows.
    fn persist<T>(
        &self,
        retry: &Retry,
        stop: &CancellationToken,
        mut work: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut retries = 0;
        loop {
            match work() {
                Err(error) if retry.wait_for(&error, retries).is_some_and(|wait| self.sleep(wait, stop)) => {
                    retries += 1
                }
                outcome => return outcome,
            }
        }
    }

    /// Returns false at once if `stop` is cancelled.
    fn sleep(&self, time: std::time::Duration, stop: &CancellationToken) -> bool {
        self.runtime.block_on(async { tokio::time::timeout(time, stop.cancelled()).await }).is_err()
    }
}

/// An error that ends a step, with its kind.
fn with_kind(error: Error) -> anyhow::Error {
    anyhow!("{error} [{}]", error.kind)
}

/// How plugins and later steps see a job, a step or a partition.
fn outcome(name: &str, ending: &Ending, counts: Counts, published: &Published) -> Outcome {
    let Ending { status, exit_status, error } = ending.clone();
    let published = serde_json::json!(published).to_string();
    Outcome { name: name.to_owned(), status: status.to_string(), exit_status, error, counts, published }
}
