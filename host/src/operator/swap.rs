//! Swapping a plugin in an execution: asking for it, and as the owner, answering.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::load::Values;
use super::plugins::{Examined, Inspected, Offered};
use super::{Execution, ExecutionId, Operator, POLL, PluginRecord, Report, Status, require_latest};
use crate::engine::{Element, Job, Run, Swap};
use crate::job::{self, Host};
use crate::refusal::refuse;
use crate::repository::SwapRequest;
use crate::sandbox::Digest;
use crate::store::{Found, Store};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Swapped {
    pub execution: ExecutionId,
    pub name: String,
    pub version: String,
    pub digest: Digest,
    /// Whether all that is running has moved to it. Else that happens at a later commit, or on a restart.
    pub in_use: bool,
}

impl Operator {
    /// Has an execution's instance use `plugin` for the plugins of its name, and waits up to a minute for that.
    pub async fn swap(&self, id: ExecutionId, plugin: Offered) -> Result<Swapped> {
        let repository = self.repository().await?;
        let instance = repository.execution(id).await?.instance;
        let latest = repository.latest_of(instance).await?;
        require_latest(id, &latest)?;
        if let status @ (Status::Completed | Status::Abandoned) = latest.course.status {
            refuse!("execution {id} is {status}, so it will use no plugin any more");
        }
        let keep = |host: &Host| {
            let examined = Examined::new(plugin, &host.store)?;
            if !examined.found.is_in_repository() {
                ensure!(host.tenant.is_none(), "a tenant swaps to a version that it has pushed, as in NAME@VERSION");
                examined.keep(&host.store)?;
            }
            Ok(examined.about)
        };
        let Inspected { name, version, digest, .. } = self.with_host(keep).await?;
        let was_running = latest.course.status.is_running();
        // Left to the restart, it would replace whatever the job names by then.
        let replaces = if was_running { None } else { self.named_now(&latest, &name).await };
        let number = repository.request_swap(instance, &name, &version, &digest.to_string(), replaces).await?;
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            // A refusal is stored before a part goes on, so it is read last.
            let report = self.report(id).await?;
            let request = repository.swaps(instance).await?.into_iter().find(|request| request.number == number);
            if let Some(why) = request.as_ref().and_then(|request| request.refusal.as_ref()) {
                refuse!("{name} {version} is refused, and the job goes on as it was: {why}");
            }
            let is_running = report.execution.course.status.is_running();
            let in_use = was_running
                && request.is_some_and(|request| request.replaces.is_some() && is_in_use(&report, &request));
            if in_use || !is_running || Instant::now() >= deadline {
                return Ok(Swapped { execution: id, name, version, digest, in_use });
            }
            tokio::time::sleep(POLL / 4).await;
        }
    }

    /// The digests of the plugins of a name in an execution's job, if that can be loaded here.
    async fn named_now(&self, execution: &Execution, name: &str) -> Option<Vec<String>> {
        let (request, parameters) = (self.request_for(execution, &[]), execution.parameters.clone());
        let job = self.load(&request, parameters, Values::Required).await.ok()?.job.ok()?;
        let plugins = Element::steps(&job.elements).into_iter().flat_map(|step| &step.sketch.plugins);
        Some(plugins.filter(|old| old.description.name == name).map(|old| old.plugin.digest.to_string()).collect())
    }
}

/// A swap in a step that is running holds only once a chunk has committed with it.
fn is_in_use(report: &Report, request: &SwapRequest) -> bool {
    let running_steps = report.steps.iter().filter(|step| step.course.status.is_running());
    let is_pending = running_steps.flat_map(|step| &step.plugins).any(|plugin| plugin.name == request.name);
    has_moved(report, request) && (request.is_confirmed || !is_pending)
}

/// Whether no part that is running, or was until the execution ended, has other code for the name.
fn has_moved(report: &Report, request: &SwapRequest) -> bool {
    let is_old = |plugins: &[PluginRecord]| {
        let mut lasts = plugins.chunk_by(|a, b| a.stage == b.stage).filter_map(<[_]>::last);
        lasts.any(|last| last.name == request.name && last.digest != request.digest)
    };
    let is_running = report.execution.course.status.is_running();
    let mut steps = report.steps.iter().filter(|step| !is_running || step.course.status.is_running());
    !steps.any(|step| match &step.partitions[..] {
        [] => is_old(&step.plugins),
        all => {
            let has_begun = all.iter().any(|part| part.course.status == Status::Started);
            let counts = |status| status == Status::Started || !has_begun && status != Status::Completed;
            all.iter().any(|part| counts(part.course.status) && is_old(&part.plugins))
        }
    })
}

/// Keeps an execution's engine told of the swaps that stand.
#[derive(Clone)]
pub(super) struct Follower {
    job: Arc<Job>,
    run: Arc<Run>,
    store: Arc<Store>,
    seen: i64,
}

impl Follower {
    pub fn new(job: &Arc<Job>, run: &Arc<Run>, store: Arc<Store>) -> Self {
        Self { job: job.clone(), run: run.clone(), store, seen: 0 }
    }

    /// If the repository is in trouble, the next call tries again.
    pub async fn follow(&mut self, revision: i64) {
        if revision != self.seen {
            let follower = self.clone();
            if let Ok(Ok(())) = tokio::task::spawn_blocking(move || follower.catch_up()).await {
                self.seen = revision;
            }
        }
    }

    /// Answers the requests that are new. It blocks.
    pub fn catch_up(&self) -> Result<()> {
        let (owned, runtime, mut swaps) = (&self.run.owned, &self.run.runtime, Vec::new());
        let requests = runtime.block_on(owned.repository.swaps(owned.instance.id))?;
        for SwapRequest { number, name, version, digest, replaces, is_confirmed, .. } in
            requests.into_iter().filter(|request| request.refusal.is_none())
        {
            let plugin = self.store.load(&Found::in_repository(&digest)?)?;
            // The job file may have changed since an earlier execution accepted it.
            let replaces = match (job::vet(&self.job, &name, &plugin), replaces) {
                (Ok(_), Some(replaces)) => replaces,
                (Ok(replaces), None) => {
                    let replaces: Vec<_> = replaces.iter().map(Digest::to_string).collect();
                    runtime.block_on(owned.accept_swap(number, &replaces)).map(|()| replaces)?
                }
                (Err(why), _) => {
                    self.run.note(&self.job.name, &format!("no swap to {name} {version}: {why:#}"));
                    runtime.block_on(owned.refuse_swap(number, &format!("{why:#}")))?;
                    continue;
                }
            };
            let replaces = replaces.iter().map(|digest| digest.parse()).collect::<Result<_>>()?;
            if is_confirmed {
                self.run.swaps.confirm(number);
            }
            swaps.push(Swap { number, name, version, plugin, replaces });
        }
        self.run.swaps.change(|all| *all = swaps);
        Ok(())
    }
}
