//! What has run.

use std::path::Path;

use anyhow::Result;
use bytesize::ByteSize;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Execution, ExecutionId, LogEntry, Operator, Progress, Reject, StepExecution, StepTotals};
use crate::job::JobFile;
use crate::refusal::refuse;
use crate::repository::{InstanceId, Repository};

/// A tenant loads one report at a time of those that take more memory than this.
const LARGE_REPORT_BYTES: usize = 1 << 20;

/// How many warnings a report lists. A plugin may log one for each item.
const MAX_WARNINGS: usize = 100;

/// An execution, with its steps.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Report {
    #[serde(flatten)]
    pub execution: Execution,
    /// Those that began in this execution.
    pub steps: Vec<StepExecution>,
    /// Of the instance, up to and with this execution.
    pub totals: Vec<StepTotals>,
    /// The instance's next execution, if there is one.
    pub resumed_as: Option<ExecutionId>,
    /// Whether it is queued for workers, of which none is alive.
    pub lacks_worker: bool,
    /// What the engine and the plugins have logged as warnings in this execution.
    pub warnings: Vec<String>,
}

/// How far a tenant's execution had come.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// Since it started.
    pub seconds: f64,
    #[serde(flatten)]
    pub progress: Progress,
}

impl Operator {
    /// Loads the steps and partitions of all executions of `instance`. For a tenant they must fit its `memory` quota.
    /// They are not charged to it, so that the tenant can still watch and stop the jobs that have used it up.
    async fn load_step_history(&self, repository: &Repository, instance: InstanceId) -> Result<Vec<StepExecution>> {
        let mut _permit = None;
        if let Some(tenancy) = &self.tenancy {
            let estimated_bytes = repository.estimate_report_bytes(instance).await?;
            if estimated_bytes > LARGE_REPORT_BYTES {
                if estimated_bytes as u64 > tenancy.quotas.memory {
                    refuse!(
                        TooLarge: "the history of this instance needs about {}, which exceeds the tenant's memory quota of {}",
                        ByteSize(estimated_bytes as u64),
                        ByteSize(tenancy.quotas.memory)
                    );
                }
                _permit = Some(tenancy.large_reports.acquire().await?);
            }
        }
        repository.step_executions(instance).await
    }

    pub async fn report(&self, id: ExecutionId) -> Result<Report> {
        let repository = self.repository().await?;
        let execution = repository.execution(id).await?;
        let mut steps = self.load_step_history(&repository, execution.instance).await?;
        steps.retain(|step| step.execution <= id);
        let totals = StepTotals::of(&steps);
        steps.retain(|step| step.execution == id);
        let resumed_as =
            if execution.course.status.is_running() { None } else { repository.successor(&execution).await? };
        let lacks_worker = self.platform.nats.is_some()
            && execution.course.status == super::Status::Queued
            && repository.workers().await?.iter().all(|worker| worker.executions == 0);
        let mut warnings = repository.list_warnings(id, MAX_WARNINGS + 1).await?;
        if let Some(last) = warnings.get_mut(MAX_WARNINGS) {
            *last = format!("there are more than {MAX_WARNINGS} warnings; `batchbox logs {id}` lists the rest");
        }
        Ok(Report { execution, steps, totals, resumed_as, lacks_worker, warnings })
    }

    pub async fn samples(&self, id: ExecutionId) -> Result<Vec<Sample>> {
        let repository = self.repository().await?;
        repository.samples(repository.execution(id).await?.id).await
    }

    /// The newest executions first. `job` is a job's name, or its file.
    pub async fn list(&self, job: Option<&str>, limit: u32) -> Result<Vec<Execution>> {
        let file = job
            .map(Path::new)
            .filter(|path| self.tenancy.is_none() && path.extension().is_some() && path.is_file())
            .and_then(|path| JobFile::read(path).ok());
        let job = file.as_ref().map(|file| file.name.as_str()).or(job);
        let mut executions = Vec::new();
        let add = |execution| {
            executions.push(execution);
            Ok(())
        };
        self.repository().await?.visit_executions(job, limit, add).await.map(|()| executions)
    }

    /// Deletes the instances that completed or were abandoned more than `age` ago, and returns how many.
    pub async fn purge(&self, age: SignedDuration) -> Result<usize> {
        self.repository().await?.purge(Timestamp::now().saturating_sub(age)?).await
    }

    /// Calls `visit` for each line of an execution's log, the oldest first.
    pub async fn visit_log(&self, id: ExecutionId, visit: impl FnMut(LogEntry) -> Result<()>) -> Result<()> {
        let repository = self.repository().await?;
        repository.visit_log(repository.execution(id).await?.id, visit).await
    }

    /// Shows `visit` the first `limit` skipped items of the whole instance.
    pub async fn rejects(
        &self,
        id: ExecutionId,
        mut limit: usize,
        mut visit: impl FnMut(&Reject) -> Result<()>,
    ) -> Result<()> {
        let repository = self.repository().await?;
        let instance = repository.execution(id).await?.instance;
        let mut visit = |reject: &Reject| {
            let Some(left) = limit.checked_sub(1) else { return Ok(false) };
            limit = left;
            visit(reject).map(|()| true)
        };
        for step in StepTotals::of(&self.load_step_history(&repository, instance).await?) {
            repository.rejects(instance, &step.name, &mut visit).await?;
        }
        Ok(())
    }
}
