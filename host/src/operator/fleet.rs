//! Handing work to workers, and doing it as one.

use std::sync::Arc;

use anyhow::Result;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::load::{Loaded, Pins, Values};
use super::supervise::{supervise, write};
use super::{Operator, Request, Status};
use crate::capability::log::Logs;
use crate::engine::{self, Brief, Fleet, Run};
use crate::job::JobFile;
use crate::nats::Bus;
use crate::repository::{Assignment, Ending, ExecutionId, Owned, Record};
use crate::store::Store;

/// A partition that this process has claimed.
pub struct ClaimedPart {
    operator: Operator,
    owned: Owned,
    assignment: Assignment,
}

impl Operator {
    /// `None` unless it was given NATS.
    pub async fn bus(&self) -> Result<Option<Arc<Bus>>> {
        let Some((nats, bus)) = &self.platform.nats else { return Ok(None) };
        let open =
            || async { Bus::open(nats.clone(), self.repository.open().await?.shared_id().await?).await.map(Arc::new) };
        Ok(Some(bus.get_or_try_init(open).await?.clone()))
    }

    pub(super) async fn fleet(&self, file: &JobFile, store: &Arc<Store>) -> Result<Option<Fleet>> {
        let (file, text, pools) = (file.path.clone(), file.text().to_owned(), self.given.pools.clone());
        let brief = Brief { file, text, pools, ..Brief::default() };
        Ok(self.bus().await?.map(|bus| Fleet { bus, store: store.clone(), brief }))
    }

    /// `None` if it is not on offer any more.
    pub async fn claim_part(
        &self,
        id: ExecutionId,
        step: &str,
        number: u32,
        worker: &str,
    ) -> Result<Option<ClaimedPart>> {
        let claimed = self.repository().await?.claim_part(id, step, number, worker).await?;
        Ok(claimed.map(|(owned, assignment)| ClaimedPart { operator: self.clone(), owned, assignment }))
    }
}

impl ClaimedPart {
    /// Works on up to `width` cores. After `drain`, it leaves the partition to another worker at a commit.
    pub async fn finish(self, width: u32, drain: CancellationToken) -> Result<Status> {
        let Self { operator, owned, assignment } = self;
        let brief: Brief = serde_json::from_str(&assignment.brief)?;
        let (step, part) = (assignment.step.clone(), assignment.so_far.number);
        let worker = assignment.so_far.worker.clone().unwrap_or_default();
        let request = Request { job: brief.file.clone(), text: Some(brief.text.clone()), parameters: Vec::new() };
        let pins = Pins { plugins: brief.plugins.clone(), pools: Some(brief.pools.clone()) };
        let load = operator.load_as(&request, assignment.execution.parameters.clone(), Values::Required, pins);
        let loaded = owned.leased_while(load).await;
        let (job, store) = match loaded.and_then(|Loaded { job, store, .. }| Ok((Arc::new(job?), store))) {
            Ok(loaded) => loaded,
            Err(error) => {
                let ending = Some(Ending::failed(error.context(format!("worker {worker}"))));
                return owned.record(&[Record::Release { step, part, ending }]).await.map(|()| Status::Failed);
            }
        };
        let mut run = Run::new(&job, owned, Handle::current(), drain.child_token(), None);
        run.logs = Logs::numbered_from(assignment.claim % (1 << 31) * (1 << 32));
        let run = Arc::new(run);
        let work = move |job: &_, run: &_| engine::work(job, run, &assignment, &brief, width);
        let (worked, _lease) = supervise(job, &run, store, true, work, || None).await;
        let ending = worked.unwrap_or_else(|error| Ending::failed(error.context(format!("worker {worker}"))));
        let (status, is_left) = (ending.status, ending.status == Status::Stopped && drain.is_cancelled());
        write(&run, [Record::Release { step, part, ending: (!is_left).then_some(ending) }]).await.map(|()| status)
    }
}
