//! `batchbox worker`: takes offers from NATS, one for each slot that is free.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::chores::{every, report};
use crate::nats::{Bus, DEFAULT_POOL, Inbox, Kind, Offer};
use crate::operator::{Operator, Worker};

/// Less than half of the shortest lease.
const BEAT: Duration = Duration::from_millis(400);

/// After `drain` it takes no more, and returns once all that it has is back on offer or in the queue.
pub async fn work(operator: Operator, mut worker: Worker, drain: CancellationToken) -> Result<()> {
    let bus: Arc<Bus> = operator.bus().await?.context("a worker needs --nats URL, or BATCHBOX_NATS")?;
    if !worker.pools.iter().any(|pool| pool == DEFAULT_POOL) {
        worker.executions = 0;
    }
    let (repository, hands) = (operator.repository().await?, Hands { operator, worker, drain });
    let Hands { operator, worker, drain } = &hands;
    repository.announce(worker).await?;
    tracing::info!(name = worker.name, pools = worker.pools.join(","), slots = worker.slots, "working");
    tokio::join!(
        hands.take(bus.inbox(&worker.pools, Kind::Partition), worker.slots),
        hands.take(bus.inbox(&[DEFAULT_POOL.to_owned()], Kind::Execution), worker.executions),
        every(BEAT, "announce itself", drain, || repository.announce(worker)),
        every(5 * BEAT, "look for dead owners", drain, || repository.fail_orphans()),
        every(5 * BEAT, "count usage", drain, || async { operator.account().await.map(drop) }),
    );
    operator.account().await?;
    repository.retire(&worker.name).await
}

#[derive(Clone)]
struct Hands {
    operator: Operator,
    worker: Worker,
    drain: CancellationToken,
}

impl Hands {
    async fn take(&self, mut inbox: Inbox, slots: u16) {
        let mut working = JoinSet::new();
        while slots > 0 && !self.drain.is_cancelled() {
            while working.try_join_next().is_some() {}
            if working.len() >= slots.into() {
                working.join_next().await;
                continue;
            }
            match self.drain.run_until_cancelled(inbox.next()).await {
                Some(Ok(Some(offer))) => {
                    let hands = self.clone();
                    working.spawn(async move { report("finish its work", hands.accept(offer).await) });
                }
                Some(Err(error)) => {
                    report("ask NATS for work", Err(error));
                    self.drain.run_until_cancelled(tokio::time::sleep(BEAT)).await;
                }
                _ => {}
            }
        }
        while working.join_next().await.is_some() {}
    }

    async fn accept(&self, Offer { tenant, execution, part }: Offer) -> Result<()> {
        let operator = if tenant.is_empty() { self.operator.clone() } else { self.operator.tenant(&tenant).await? };
        let Some((step, number)) = part else {
            let Some(claimed) = operator.claim(execution).await? else { return Ok(()) };
            return claimed.finish(self.drain.clone()).await.map(drop);
        };
        if let Some(claimed) = operator.claim_part(execution, &step, number, &self.worker.name).await? {
            let width = (crate::cores() / u32::from(self.worker.slots)).max(1);
            let status = claimed.finish(width, self.drain.clone()).await?;
            tracing::info!(tenant, %execution, step, partition = number, %status, "ended");
        }
        Ok(())
    }
}
