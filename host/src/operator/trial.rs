//! Trying plugins out, with no lasting effect.

use std::path::Path;

use anyhow::{Context, Result};
use toml::Table;

use super::load::Values;
use super::plugins::{Examined, Offered};
use super::{ExecutionId, Operator, Request, Status, Trial, require_latest};
use crate::engine::{self, Bindings, Element, Job, Swap};
use crate::job::{self, Host, JobFile};
use crate::refusal::refuse;
use crate::repository::Parameters;
use crate::sandbox::{Role, STANDARD};

impl Operator {
    /// Tries each step of a job that has a plugin of the user's own, on its first `records`.
    pub async fn try_job(&self, request: &Request, records: usize) -> Result<Vec<Trial>> {
        let job = self.load(request, Parameters::new(), Values::Required).await?.job?;
        self.with_host(move |_| try_steps(&job, records)).await
    }

    /// Tries a plugin with these settings. A reader or a batchlet gets `items` as its input, and any other the
    /// items in that file.
    pub async fn try_plugin(
        &self,
        reference: String,
        settings: Vec<(String, String)>,
        items: &Path,
        records: usize,
    ) -> Result<Vec<Trial>> {
        let items = items.to_owned();
        let work = move |host: &Host| {
            let about = Examined::new(Offered::Reference(reference.clone()), &host.store)?.about;
            let has = |role: &Role| about.roles.iter().any(|played| played.role == *role);
            let role = [Role::Processor, Role::Writer, Role::Reader, Role::Batchlet].into_iter().find(has);
            let text = job_around(
                &reference,
                role.context("it is no reader, processor, writer or batchlet")?,
                settings,
                &items,
            );
            let file = JobFile::parse(Path::new("test.toml"), &text)?;
            try_steps(&file.load(&file.arguments(&[], &Parameters::new()), Some(host.clone()))?, records)
        };
        self.with_host(work).await
    }

    /// Runs the chunks that have failed an execution again, with the job file and its plugins as they are now, or with
    /// `plugin` for those of its name.
    pub async fn replay(&self, id: ExecutionId, plugin: Option<Offered>) -> Result<Vec<Trial>> {
        let (repository, report) = (self.repository().await?, self.report(id).await?);
        let instance = report.execution.instance;
        require_latest(id, &repository.latest_of(instance).await?)?;
        let Some(failed) = report.steps.into_iter().find(|step| step.course.status == Status::Failed) else {
            refuse!("no step has failed in execution {id}");
        };
        let partition = failed.partitions.iter().find(|part| part.course.status == Status::Failed);
        let number = partition.map_or(0, |part| part.number as u32);
        let part = repository.parts(instance, &failed.name).await?.into_iter().nth(number as usize);
        let part = part.with_context(|| format!("step {} failed before it came to any item", failed.name))?;
        let steps = engine::outcomes(&repository.step_executions(instance).await?);
        let request = self.request_for(&report.execution, &[]);
        let job = self.load(&request, report.execution.parameters, Values::Required).await?.job?;
        let work = move |host: &Host| {
            let swap = |plugin| {
                let Examined { plugin, about, .. } = Examined::new(plugin, &host.store)?;
                let replaces = job::vet(&job, &about.name, &plugin)?;
                anyhow::Ok(Swap { number: 0, name: about.name, version: about.version, plugin, replaces })
            };
            let step = Element::steps(&job.elements).into_iter().find(|step| step.sketch.name == failed.name);
            let step = step.with_context(|| format!("the job no longer has the step {}", failed.name))?;
            let bindings = Bindings { steps: Some(&steps), partition: None };
            Ok(vec![engine::replay(step, bindings, number, &part, plugin.map(swap).transpose()?.as_ref())?])
        };
        self.with_host(work).await
    }
}

fn try_steps(job: &Job, records: usize) -> Result<Vec<Trial>> {
    let is_standard = |reference: &str| STANDARD.iter().any(|standard| standard.name == reference);
    let mut steps = Element::steps(&job.elements);
    steps.retain(|step| step.sketch.plugins.iter().any(|plugin| !is_standard(&plugin.reference)));
    if steps.is_empty() {
        refuse!("the steps of {} have only standard plugins", job.name);
    }
    let try_out = |step: &&engine::Late<engine::Step>| {
        engine::try_out(step, records).with_context(|| format!("step {}", step.sketch.name))
    };
    steps.iter().map(try_out).collect()
}

/// A job of one step, in which bad items are shown and are no fault.
fn job_around(reference: &str, role: Role, settings: Vec<(String, String)>, items: &Path) -> String {
    let text = |text: &str| toml::Value::from(text.replace("${", "$${"));
    let input = text(&items.to_string_lossy());
    let mut own: Table = settings.iter().map(|(key, value)| (key.clone(), text(value))).collect();
    own.insert("plugin".into(), text(reference));
    let mut step = toml::toml! { name = "test" };
    if role != Role::Batchlet {
        step.extend(toml::toml! { skip = { limit = 1_000_000_000 } });
    }
    if let Role::Reader | Role::Batchlet = role {
        own.insert("input".into(), input);
    } else {
        let format = items.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = if STANDARD.iter().any(|standard| standard.name == format) { &format } else { "csv" };
        step.insert("reader".into(), toml::toml! { plugin = format input = input }.into());
    }
    if let Role::Writer | Role::Batchlet = role {
        own.entry("output").or_insert("discarded".into());
    }
    step.insert(role.to_string(), own.into());
    toml::toml! { name = "test" step = [step] }.to_string()
}
