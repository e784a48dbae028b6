//! What a server does by itself. Each chore is safe for any number of servers to do at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Server;
use crate::nats::{Bus, DEFAULT_POOL, Offer};
use crate::operator::{ExecutionId, Waiting};

/// How soon it notices what others have done to the repository.
const LOOK: Duration = Duration::from_millis(250);

/// Returns after `stop`, once all of its executions have ended.
pub async fn run(server: &Arc<Server>, slots: usize, bus: Option<&Bus>, stop: &CancellationToken) {
    let operator = &server.operator;
    tokio::join!(
        async {
            match bus {
                Some(bus) => offer(server, bus, stop).await,
                None => dispatch(server, slots, stop).await,
            }
        },
        every(LOOK, "fire schedules", stop, || fire(server)),
        every(4 * LOOK, "look for dead owners", stop, || async { operator.repository().await?.fail_orphans().await }),
        every(8 * LOOK, "count usage", stop, || account(server)),
        every(Duration::from_secs(3600), "purge", stop, || operator.enforce_retention()),
    );
    report("count usage", account(server).await);
}

pub fn report(chore: &str, outcome: Result<()>) {
    outcome.unwrap_or_else(|error| tracing::error!("cannot {chore}: {error:#}"));
}

pub async fn every<F: Future<Output = Result<()>>>(
    pause: Duration,
    chore: &str,
    stop: &CancellationToken,
    work: impl Fn() -> F,
) {
    while !stop.is_cancelled() {
        report(chore, work().await);
        stop.run_until_cancelled(tokio::time::sleep(pause)).await;
    }
}

async fn account(server: &Server) -> Result<()> {
    server.operator.account().await?.iter().for_each(|load| server.metrics.count_load(load));
    Ok(())
}

/// Each on a task of its own, as loading a tenant's job may take long.
async fn fire(server: &Arc<Server>) -> Result<()> {
    let now = Timestamp::now();
    for schedule in server.operator.repository().await?.due_schedules(now).await? {
        let (server, key) = (server.clone(), (schedule.tenant.clone(), schedule.name.clone()));
        if crate::lock(&server.firing).insert(key.clone()) {
            tokio::spawn(async move {
                report(
                    "fire a schedule",
                    async { server.operator.tenant(&key.0).await?.fire(schedule, now).await }.await,
                );
                crate::lock(&server.firing).remove(&key);
            });
        }
    }
    Ok(())
}

/// Keeps one queued execution of each tenant on offer, so that tenants take turns at the workers.
async fn offer(server: &Server, bus: &Bus, stop: &CancellationToken) {
    let mut offered = HashMap::<ExecutionId, Instant>::new();
    while !stop.is_cancelled() {
        let round = async {
            let mut waiting = server.operator.repository().await?.waiting().await?;
            waiting.sort_by_key(|waiting| waiting.running);
            offered.retain(|_, published| published.elapsed() < Bus::RENEWAL);
            for Waiting { tenant, next, .. } in waiting {
                let Some(execution) = next.filter(|id| !offered.contains_key(id)) else { continue };
                offered.insert(execution, Instant::now());
                bus.publish(DEFAULT_POOL, &Offer { tenant, execution, part: None }).await?;
            }
            Ok(())
        };
        report("offer queued executions", round.await);
        let pause = if offered.is_empty() { LOOK } else { LOOK / 20 };
        stop.run_until_cancelled(tokio::time::timeout(pause, server.news.notified())).await;
    }
}

/// Starts queued executions. The tenant with the fewest running goes first, and of equals the one that was served
/// longest ago.
async fn dispatch(server: &Arc<Server>, slots: usize, stop: &CancellationToken) {
    let (mut running, mut served) = (JoinSet::new(), HashMap::<String, Instant>::new());
    while !stop.is_cancelled() {
        while running.try_join_next().is_some() {}
        let before = running.len();
        let round = async {
            let mut waiting =
                if before < slots { server.operator.repository().await?.waiting().await? } else { Vec::new() };
            waiting.sort_by_key(|waiting| (waiting.running, served.get(&waiting.tenant).copied()));
            for Waiting { tenant, next, .. } in waiting {
                let Some(id) = next.filter(|_| running.len() < slots) else { continue };
                // One tenant's trouble must not hold up those after it.
                let claim = async { server.operator.tenant(&tenant).await?.claim(id).await };
                let claimed =
                    claim.await.inspect_err(|error| tracing::error!(tenant, "cannot start execution {id}: {error:#}"));
                let Ok(Some(claimed)) = claimed else { continue };
                served.insert(tenant.clone(), Instant::now());
                let (server, stop) = (server.clone(), stop.clone());
                running.spawn(async move {
                    let ended = claimed.finish(stop).await;
                    report("end an execution", ended.map(|status| server.metrics.count_execution(&tenant, status)));
                    server.news.notify_one();
                });
            }
            Ok(())
        };
        report("start queued executions", round.await);
        if running.len() == before {
            stop.run_until_cancelled(tokio::time::timeout(LOOK, server.news.notified())).await;
        }
    }
    tracing::info!(executions = running.len(), "stopping at their commits");
    while running.join_next().await.is_some() {}
}
