//! A tenant's published jobs.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::load::Values;
use super::{Operator, PublishedJob, Request};
use crate::refusal::refuse;
use crate::repository::Parameters;

const MAX_JOBS: usize = 1000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Definition {
    #[serde(flatten)]
    pub job: PublishedJob,
    /// The job file as JSON, with no value filled in.
    pub definition: serde_json::Value,
}

impl Operator {
    /// Checks a job, less its inputs and connections, and makes it what its name means.
    pub async fn publish(&self, file: &str, text: String) -> Result<PublishedJob> {
        let request = Request { job: file.into(), text: Some(text), parameters: Vec::new() };
        let (loaded, repository) =
            (self.load(&request, Parameters::new(), Values::Optional).await?, self.repository().await?);
        let (name, file) = (loaded.job?.name, loaded.file.path.file_name().unwrap_or_default().to_string_lossy());
        if [".", ".."].contains(&name.as_str()) {
            refuse!("no URL could name a job `{name}`");
        } else if repository.published_jobs().await?.iter().filter(|other| other.name != name).count() >= MAX_JOBS {
            refuse!(TooMany: "a tenant may publish {MAX_JOBS} jobs at most");
        }
        repository.publish_job(&name, &file, loaded.file.text()).await?;
        repository.published_job(&name).await
    }

    pub async fn definition(&self, name: &str) -> Result<Definition> {
        self.define(self.repository().await?.published_job(name).await?).await
    }

    /// That of an execution's job, as a restart would find it.
    pub async fn definition_for(&self, id: super::ExecutionId) -> Result<Definition> {
        let execution = self.repository().await?.execution(id).await?;
        let Some(text) = execution.job_text else { return self.definition(&execution.job).await };
        let (file, published) =
            (execution.job_file.display().to_string(), execution.course.started.unwrap_or_default());
        self.define(PublishedJob { name: execution.job, file, text, published }).await
    }

    async fn define(&self, job: PublishedJob) -> Result<Definition> {
        let request = Request { job: job.file.clone().into(), text: Some(job.text.clone()), parameters: Vec::new() };
        let read = self.job_file(&request).await?;
        Ok(Definition { job, definition: self.with_host(|_| Ok(read()?.definition())).await? })
    }

    pub async fn unpublish(&self, name: &str) -> Result<PublishedJob> {
        if let Some(schedule) = self.schedules().await?.iter().find(|schedule| schedule.rule.job == name) {
            refuse!("the schedule {} runs {name}; remove that first", schedule.name);
        }
        self.repository().await?.remove_job(name).await
    }
}
