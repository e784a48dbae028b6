//! What the repository records of executions. These types are also the documents of `--json`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

pub use batchbox_items::Counts;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        pub struct $name(pub(super) i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    )*};
}

ids!(ExecutionId, InstanceId);

/// ```text
/// QUEUED ─> STARTING ─> STARTED ─┬─> COMPLETED
///    │          │          │     └─> FAILED ──┬─> ABANDONED
///    └──────────┴──> STOPPING ─────> STOPPED ─┘
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Queued,
    Starting,
    Started,
    Stopping,
    Stopped,
    Failed,
    Completed,
    Abandoned,
}

impl Status {
    pub fn is_running(self) -> bool {
        matches!(self, Self::Queued | Self::Starting | Self::Started | Self::Stopping)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub struct Instance {
    pub id: InstanceId,
    pub job: String,
    pub identity: String,
    /// No instance of any other repository has it.
    pub token: String,
    pub intent: super::Intent,
    /// The id of its last execution whose owner was given up, though it may be alive. 0 if there is none.
    pub last_lapsed: i64,
}

/// How a job, a step or a partition ended.
#[derive(Clone, Debug)]
pub struct Ending {
    pub status: Status,
    pub exit_status: String,
    pub error: Option<String>,
}

impl Ending {
    pub fn new(status: Status) -> Self {
        Self { status, exit_status: status.to_string(), error: None }
    }

    pub fn failed(error: impl fmt::Display) -> Self {
        Self { error: Some(format!("{error:#}")), ..Self::new(Status::Failed) }
    }

    /// A failure that follows another does not hide it.
    pub fn and_failed(self, error: impl fmt::Display) -> Self {
        match self.error {
            Some(first) => Self { error: Some(format!("{first}; then {error:#}")), ..self },
            None => Self::failed(error),
        }
    }
}

/// Each parameter's value, as normalised text.
pub type Parameters = BTreeMap<String, String>;

/// How something that runs is doing, or how it ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Course {
    pub status: Status,
    pub exit_status: String,
    pub error: Option<String>,
    /// `None` for a partition that has not had its turn.
    #[schemars(with = "Option<String>")]
    pub started: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Execution {
    #[serde(rename = "execution")]
    pub id: ExecutionId,
    pub instance: InstanceId,
    pub job: String,
    #[serde(flatten)]
    pub course: Course,
    pub job_file: PathBuf,
    /// What the job said when this began.
    pub restartable: bool,
    /// Of a tenant's job that is not published.
    #[serde(skip)]
    pub job_text: Option<String>,
    pub parameters: Parameters,
    /// Where the next execution begins, if not at the top.
    pub restart_at: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StepExecution {
    #[serde(skip)]
    pub execution: ExecutionId,
    pub name: String,
    #[serde(flatten)]
    pub course: Course,
    /// Whether it went on with an earlier execution's work.
    pub resumed: bool,
    #[serde(flatten)]
    pub counts: Counts,
    pub published: Published,
    /// If it is partitioned, only its partitions say which chunks each has handled.
    pub plugins: Vec<PluginRecord>,
    /// Empty unless it is partitioned. Those that an earlier execution finished are left out.
    pub partitions: Vec<PartitionExecution>,
}

/// The values that a step has left for later ones.
pub type Published = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PartitionExecution {
    pub number: i64,
    /// The last that has had it, unless it ran where its execution did.
    pub worker: Option<String>,
    #[serde(flatten)]
    pub course: Course,
    #[serde(flatten)]
    pub counts: Counts,
    pub plugins: Vec<PluginRecord>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StepTotals {
    pub name: String,
    #[serde(flatten)]
    pub counts: Counts,
}

impl StepTotals {
    /// Sums an instance's step executions. A step that starts again from nothing counts from nothing.
    pub fn of(steps: &[StepExecution]) -> Vec<Self> {
        let (mut totals, mut places) = (Vec::new(), BTreeMap::new());
        for step in steps {
            let place = *places.entry(&step.name).or_insert(totals.len());
            if place == totals.len() {
                totals.push(Self { name: step.name.clone(), counts: Counts::default() });
            } else if !step.resumed {
                totals[place].counts = Counts::default();
            }
            totals[place].counts += step.counts;
        }
        totals
    }
}

/// A plugin that has worked on a step or a partition.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PluginRecord {
    /// Its index among the readers, processors and writers of the step.
    pub stage: usize,
    pub role: String,
    pub name: String,
    pub version: String,
    pub digest: String,
    /// Chunks count from 1, over all executions of the instance.
    pub first_chunk: Option<i64>,
    /// None if no chunk of its has been committed.
    pub last_chunk: Option<i64>,
}
