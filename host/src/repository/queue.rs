//! Tenants' executions that wait for their turn. They are rows like any other, with no owner yet.

use std::time::Instant;

use anyhow::Result;
use sqlx::{AssertSqlSafe, Row, query, query_scalar};

use super::history::{execution, json};
use super::launch::instance;
use super::owner::Owner;
use super::{Execution, ExecutionId, Firing, Launch, Owned, Quotas, Repository, Transaction, add, now};
use crate::refusal::refuse;

/// So many crashes with no progress between them are more likely the job's fault than chance.
pub(super) const MAX_CRASHES: i64 = 6;

/// A tenant with executions that have not ended.
pub struct Waiting {
    pub tenant: String,
    /// Its oldest that is queued, if its quota lets that start.
    pub next: Option<ExecutionId>,
    pub queued: i64,
    pub running: i64,
}

impl Repository {
    /// As [`Self::launch`], if the tenant has fewer than `room` queued. A schedule's `firing` happens with it or not at
    /// all.
    pub async fn enqueue(
        &self,
        launch: Launch<'_>,
        room: u32,
        firing: Option<&Firing>,
        may_follow: impl FnOnce(&Execution) -> Result<()>,
    ) -> Result<ExecutionId> {
        let mut transaction = self.pool.begin().await?;
        let (id, ..) = self.add_execution(&mut transaction, &launch, None, may_follow).await?;
        if self.unended(&mut transaction, "status = 'QUEUED'").await? > room.into() {
            refuse!(TooMany: "the tenant has {room} executions queued, which is its quota");
        }
        if let Some(firing) = firing
            && !self.advance(&mut transaction, firing, Ok(id)).await?
        {
            refuse!("the schedule has fired already");
        }
        Ok(transaction.commit().await.map(|()| id)?)
    }

    async fn unended(&self, transaction: &mut Transaction, condition: &str) -> Result<i64> {
        let count = format!("SELECT count(*) FROM execution WHERE tenant = $1 AND ended IS NULL AND {condition}");
        Ok(query_scalar(AssertSqlSafe(count)).bind(&*self.tenant).fetch_one(&mut **transaction).await?)
    }

    /// Of all tenants.
    pub async fn waiting(&self) -> Result<Vec<Waiting>> {
        let select = query(
            "SELECT e.*, t.quotas FROM tenant t JOIN (
                SELECT tenant, min(CASE status WHEN 'QUEUED' THEN id END) AS next,
                    count(CASE status WHEN 'QUEUED' THEN 1 END) AS queued, count(*) AS unended
                FROM execution WHERE ended IS NULL GROUP BY tenant) AS e ON e.tenant = t.name",
        );
        let waiting = |row: &sqlx::any::AnyRow| {
            let (quotas, queued): (Quotas, i64) = (json(row, "quotas")?, row.try_get("queued")?);
            let running = row.try_get::<i64, _>("unended")? - queued;
            let next = row.try_get::<Option<i64>, _>("next")?.filter(|_| running < quotas.running.into());
            Ok(Waiting { tenant: row.try_get("tenant")?, next: next.map(ExecutionId), queued, running })
        };
        select.fetch_all(&self.pool).await?.iter().map(waiting).collect()
    }

    /// Becomes the owner of a queued execution, unless another has or the tenant has `most` running.
    pub async fn claim(&self, id: ExecutionId, most: u32) -> Result<Option<(Owned, Execution)>> {
        let (owner, asked) = (Owner::new(&self.owners)?, Instant::now());
        let mut transaction = self.pool.begin().await?;
        add(&mut transaction, "execution", 0).await?;
        if self.unended(&mut transaction, "status <> 'QUEUED'").await? >= most.into() {
            return Ok(None);
        }
        let update = query(AssertSqlSafe(format!(
            "UPDATE execution SET status = 'STARTING', owner = $1, started = $2, lease = {}
             WHERE id = $3 AND tenant = $4 AND status = 'QUEUED' RETURNING *",
            self.lease_end()
        )));
        let update = update.bind(&owner.name).bind(now()).bind(id.0).bind(&*self.tenant);
        let Some(row) = update.fetch_optional(&mut *transaction).await? else { return Ok(None) };
        let claimed = execution(&row)?;
        let before = query("SELECT * FROM execution WHERE instance = $1 AND id < $2 ORDER BY id DESC LIMIT 1");
        let before = before.bind(claimed.instance.0).bind(id.0).fetch_optional(&mut *transaction).await?;
        let instance = instance(&mut transaction, claimed.instance).await?;
        transaction.commit().await?;
        let owned = Owned::new(self, id, instance, before.as_ref().map(execution).transpose()?, owner, asked);
        Ok(Some((Owned { is_forced: row.try_get::<i64, _>("forced")? == 1, ..owned }, claimed)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RestartCause {
    Shutdown,
    Crash,
}

pub(super) async fn reset_restart_count(transaction: &mut Transaction, execution: ExecutionId) -> Result<()> {
    let update = query("UPDATE execution SET resumes = $2 WHERE id = $1 AND resumes > 0 AND resumes < $2");
    update.bind(execution.0).bind(MAX_CRASHES).execute(&mut **transaction).await?;
    Ok(())
}

/// Queues the restart of an execution that has just ended. Its `resumes` is the number of the crash at which the server
/// gives up, or 0 if it is not to be restarted.
pub(super) async fn queue_again(transaction: &mut Transaction, ended: ExecutionId, cause: RestartCause) -> Result<()> {
    let select = query_scalar::<_, i64>("SELECT resumes FROM execution WHERE id = $1").bind(ended.0);
    let resumes = select.fetch_one(&mut **transaction).await?;
    let remaining = resumes - i64::from(cause == RestartCause::Crash);
    if resumes == 0 {
        return Ok(());
    } else if remaining == 0 {
        let reason = format!(
            "; it is not restarted automatically, as it has crashed {MAX_CRASHES} times in a row without committing any \
             work in between"
        );
        let update = query("UPDATE execution SET error = error || $2 WHERE id = $1");
        update.bind(ended.0).bind(reason).execute(&mut **transaction).await?;
        return Ok(());
    }
    let restart = add(transaction, "execution", 1).await?;
    let insert = query(
        "INSERT INTO execution
            (id, instance, tenant, job, job_file, job_text, parameters, restart_at, resumes, owner, status, started)
         SELECT $1, instance, tenant, job, job_file, job_text, parameters, restart_at, $2, '', 'QUEUED', $3
         FROM execution WHERE id = $4",
    );
    insert.bind(restart).bind(remaining).bind(now()).bind(ended.0).execute(&mut **transaction).await?;
    let update = query("UPDATE pinned_job SET execution = $1 WHERE execution = $2");
    update.bind(restart).bind(ended.0).execute(&mut **transaction).await?;
    Ok(())
}
