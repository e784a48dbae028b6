//! A tenant's executions, which wait in the queue until a host takes them.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::launch::Plan;
use super::load::{Loaded, Pins, Values};
use super::{ExecutionId, Intent, Operator, Request, Running, Status};
use crate::paths;
use crate::repository::{Ending, Firing, Owned, PinnedJob, Record};
use crate::sandbox::STANDARD;

/// An execution that this process has taken from the queue.
pub struct Claimed {
    operator: Operator,
    owned: Owned,
    execution: super::Execution,
}

impl Operator {
    /// As [`Self::run`].
    pub async fn enqueue_run(&self, request: &Request, new: bool, force: bool) -> Result<ExecutionId> {
        self.enqueue(self.plan_run(request, Intent::of(new, force)).await?.with_force(force), None).await
    }

    /// As [`Self::restart`].
    pub async fn enqueue_restart(
        &self,
        id: ExecutionId,
        parameters: &[(String, String)],
        force: bool,
    ) -> Result<ExecutionId> {
        self.enqueue(self.plan_restart(id, parameters).await?.with_force(force), None).await
    }

    pub(super) async fn enqueue(&self, plan: Plan, firing: Option<&Firing>) -> Result<ExecutionId> {
        let room = self.tenancy()?.quotas.queued;
        self.repository().await?.enqueue(plan.launch(), room, firing, |latest| plan.allows(latest)).await
    }

    /// `None` if another has it, or the tenant has as many running as it may.
    pub async fn claim(&self, id: ExecutionId) -> Result<Option<Claimed>> {
        let claimed = self.repository().await?.claim(id, self.tenancy()?.quotas.running).await?;
        Ok(claimed.map(|(owned, execution)| Claimed { operator: self.clone(), owned, execution }))
    }

    /// An automatic restart loads the text and the plugins that its predecessor had. Any other execution loads the
    /// current ones, and returns them to be pinned.
    async fn load_claimed(&self, owned: &Owned, execution: &super::Execution) -> Result<(Loaded, Option<PinnedJob>)> {
        let parameters = execution.parameters.clone();
        if let Some(PinnedJob { file, text, plugins }) = owned.persist(|| owned.get_pinned_job()).await? {
            let request = Request { job: file.into(), text: Some(text), parameters: Vec::new() };
            let pins = Pins { plugins, pools: None };
            return Ok((self.load_as(&request, parameters, Values::Required, pins).await?, None));
        }
        let loaded = self.load(&self.request_for(execution, &[]), parameters, Values::Required).await?;
        let store = loaded.store.clone();
        // The standard plugins are part of the binary, which only the operator replaces.
        let is_tenants = |reference: &str| STANDARD.iter().all(|standard| standard.name != reference);
        let plugins = self.with_host(move |_| store.share(is_tenants)).await?;
        let file = paths::display(&loaded.file.path).to_string();
        let pinned = PinnedJob { file, text: loaded.file.text().to_owned(), plugins };
        Ok((loaded, Some(pinned)))
    }
}

impl Claimed {
    /// Runs the job until it ends or `stop` is cancelled. If it no longer loads, the execution fails.
    pub async fn finish(self, stop: CancellationToken) -> Result<Status> {
        let Self { operator, owned, execution } = self;
        let repository = owned.repository.clone();
        let span =
            tracing::info_span!("run", tenant = &*repository.tenant, job = execution.job, execution = %execution.id);
        let load = async {
            let (Loaded { job, file, store, .. }, pinned) = operator.load_claimed(&owned, &execution).await?;
            anyhow::Ok((job?, operator.fleet(&file, &store).await?, store, pinned, file.warnings()))
        };
        match owned.leased_while(load).await {
            Ok((job, fleet, store, pinned, warnings)) => {
                _ = Running { job: job.into(), owned, store, fleet, pinned, warnings }.finish(stop, |_| ()).await?
            }
            Err(error) => {
                owned.record(&[Record::End { ending: Ending::failed(error), restart_at: execution.restart_at }]).await?
            }
        }
        let status = repository.execution(execution.id).await?.course.status;
        span.in_scope(|| tracing::info!(%status, "ended"));
        Ok(status)
    }
}
