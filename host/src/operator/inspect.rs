//! Looking at a job without running it. None of these changes the repository.

mod plugin_check;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::plugin_check::check_plugins;
use super::load::Values;
use super::{Operator, Preview, Request};
use crate::Refusal;
use crate::engine::{self, Element};
use crate::job::{Host, JobFile};
use crate::repository::Parameters;

/// A job with no faults.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checked {
    pub job: String,
    pub steps: Vec<String>,
    pub warnings: Vec<String>,
}

/// The job file for a Jakarta Batch job XML.
#[derive(Serialize)]
pub struct Imported {
    pub job_file: String,
    /// What has no equivalent.
    pub warnings: Vec<String>,
}

pub fn import(path: &Path) -> Result<Imported> {
    let file = JobFile::read(path)?;
    Ok(Imported { job_file: file.to_toml()?, warnings: file.warnings() })
}

impl Operator {
    /// Checks every reference of a job, and opens its plugins. A parameter may be left without a value.
    pub async fn check(&self, request: &Request) -> Result<Checked> {
        let loaded = self.load(request, Parameters::new(), Values::Optional).await?;
        let job = Arc::new(loaded.job?);
        let unchecked = |name| format!("`{name}` has no value, so what depends on it is not checked");
        let steps = Element::steps(&job.elements);
        let grants = steps.iter().flat_map(|step| &step.sketch.plugins).filter_map(|plugin| plugin.database.as_ref());
        let databases: BTreeMap<_, _> =
            grants.map(|grant| (grant.database.name.clone(), grant.database.clone())).collect();
        for database in databases.into_values() {
            self.with_host(move |_| Ok(database.probe().map_err(|error| Refusal(error.message))?)).await?;
        }
        let checked_job = job.clone();
        let unchecked_plugins = self.with_host(move |_| check_plugins(&checked_job)).await?;
        let listens = !job.listeners.is_empty() || steps.iter().any(|step| !step.sketch.listeners.is_empty());
        let repeats = listens
            .then(|| "listeners are told at least once, so after a crash they may hear of something again".to_owned());
        let effects = steps.iter().flat_map(|step| {
            let plugins = step.sketch.plugins.iter().filter(|plugin| plugin.outside.has_effects());
            plugins.map(|plugin| {
                let what = if plugin.outside.publishes() {
                    format!(
                        "the {plugin} publishes at least once; \
                         a stream drops the repeats that come within its duplicate window"
                    )
                } else {
                    format!("the requests and commands of the {plugin} happen at least once")
                };
                format!("step {}: {what}", step.sketch.name)
            })
        });
        let warnings = loaded
            .file
            .warnings()
            .into_iter()
            .chain(loaded.arguments.missing.iter().map(unchecked))
            .chain(unchecked_plugins)
            .chain(repeats)
            .chain(effects);
        Ok(Checked {
            steps: steps.iter().map(|step| step.sketch.name.clone()).collect(),
            warnings: warnings.collect(),
            job: job.name.clone(),
        })
    }

    /// The first `records` of each chunk step, after its reader and after each processor.
    pub async fn preview(&self, request: &Request, records: u32) -> Result<Vec<Preview>> {
        let job = self.load(request, Parameters::new(), Values::Required).await?.job?;
        let preview = move |host: &Host| {
            let mut reservation = host.store.create_reservation("the preview");
            let steps = Element::steps(&job.elements);
            Ok(steps.iter().flat_map(|step| engine::preview(step, records, &mut reservation)).collect())
        };
        self.with_host(preview).await
    }
}
