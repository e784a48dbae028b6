//! The changes to an execution's status that others than its owner make.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Row, query, query_as};

use super::accounts::count_usage;
use super::history::{case, latest_by_identity, latest_of};
use super::owner::Owner;
use super::queue::{MAX_CRASHES, RestartCause, queue_again};
use super::rows::storable;
use super::{Execution, ExecutionId, Instance, InstanceId, Owned, Parameters, Repository, Transaction, add, now};

pub struct Launch<'a> {
    pub job: &'a str,
    pub identity: &'a str,
    pub job_file: &'a Path,
    pub parameters: &'a Parameters,
    pub target: Target,
    /// Of a tenant's job that is not published.
    pub job_text: Option<&'a str>,
    pub restartable: bool,
    /// Whether a restart accepts side inputs that have changed.
    pub is_forced: bool,
}

/// The instance that a launch is for.
#[derive(Clone, Copy)]
pub enum Target {
    /// The newest one with the identity, or a new one if there is none.
    Named,
    New(Intent),
    Instance(InstanceId),
}

/// Which earlier work an instance may repeat, in the databases that it writes to.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Intent {
    /// None.
    Plain,
    /// That which was finished.
    New,
    Forced,
}

impl Intent {
    pub fn of(new: bool, force: bool) -> Self {
        match (new, force) {
            (false, _) => Self::Plain,
            (true, false) => Self::New,
            (true, true) => Self::Forced,
        }
    }
}

impl Repository {
    /// Starts an execution. If the instance has one already, `may_follow` judges the latest, and
    /// nothing else can be launched or abandoned until it has.
    pub async fn launch(&self, launch: Launch<'_>, may_follow: impl FnOnce(&Execution) -> Result<()>) -> Result<Owned> {
        let (owner, asked) = (Owner::new(&self.owners)?, Instant::now());
        let mut transaction = self.pool.begin().await?;
        let (execution, instance, previous) =
            self.add_execution(&mut transaction, &launch, Some(&owner), may_follow).await?;
        transaction.commit().await?;
        Ok(Owned { is_forced: launch.is_forced, ..Owned::new(self, execution, instance, previous, owner, asked) })
    }

    /// With no `owner`, it is queued. Returns the execution before it too.
    pub(super) async fn add_execution(
        &self,
        transaction: &mut Transaction,
        launch: &Launch<'_>,
        owner: Option<&Owner>,
        may_follow: impl FnOnce(&Execution) -> Result<()>,
    ) -> Result<(ExecutionId, Instance, Option<Execution>)> {
        let id = add(transaction, "execution", 1).await?;
        let latest = match launch.target {
            Target::Named => latest_by_identity(&mut **transaction, launch.job, launch.identity).await?,
            Target::Instance(instance) => Some(latest_of(&mut **transaction, instance).await?),
            Target::New(_) => None,
        };
        let instance = match &latest {
            Some(latest) => {
                may_follow(latest)?;
                instance(transaction, latest.instance).await?
            }
            None => self.add_instance(transaction, launch).await?,
        };
        let (status, lease) = if owner.is_some() { ("STARTING", self.lease_end()) } else { ("QUEUED", "NULL".into()) };
        query(AssertSqlSafe(format!(
            "INSERT INTO execution
                (id, instance, tenant, job, job_file, job_text, parameters, owner, resumes, restart_at,
                 started, restartable, forced, status, lease)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, '{status}', {lease})"
        )))
        .bind(id)
        .bind(instance.id.0)
        .bind(&*self.tenant)
        .bind(launch.job)
        .bind(storable(&launch.job_file.to_string_lossy()))
        .bind(launch.job_text.map(storable))
        .bind(serde_json::to_string(launch.parameters)?)
        .bind(owner.map_or("", |owner| &owner.name))
        .bind(if owner.is_none() && launch.restartable { MAX_CRASHES } else { 0 })
        // One that is stopped in the queue must hand this on.
        .bind(latest.as_ref().filter(|_| owner.is_none()).and_then(|latest| latest.restart_at.as_deref()))
        .bind(now())
        .bind(i64::from(launch.restartable))
        .bind(i64::from(launch.is_forced))
        .execute(&mut **transaction)
        .await?;
        Ok((ExecutionId(id), instance, latest))
    }

    async fn add_instance(&self, transaction: &mut Transaction, launch: &Launch<'_>) -> Result<Instance> {
        let id = InstanceId(add(transaction, "instance", 1).await?);
        let intent = if let Target::New(intent) = launch.target { intent } else { Intent::Plain };
        let token = format!("{:032x}", fastrand::u128(..));
        let insert =
            query("INSERT INTO instance (id, tenant, job, identity, token, intent) VALUES ($1, $2, $3, $4, $5, $6)");
        let insert = insert.bind(id.0).bind(&*self.tenant).bind(launch.job).bind(launch.identity).bind(&token);
        insert.bind(serde_json::json!(intent).as_str()).execute(&mut **transaction).await?;
        Ok(Instance {
            id,
            job: launch.job.to_owned(),
            identity: launch.identity.to_owned(),
            token,
            intent,
            last_lapsed: 0,
        })
    }

    /// Returns whether the execution was still running. One that is queued stops at once.
    pub async fn request_stop(&self, id: ExecutionId) -> Result<bool> {
        let update = query(
            "UPDATE execution SET status = CASE status WHEN 'QUEUED' THEN 'STOPPED' ELSE 'STOPPING' END, resumes = 0,
                ended = CASE status WHEN 'QUEUED' THEN $3 END
             WHERE id = $1 AND tenant = $2 AND ended IS NULL",
        );
        Ok(update.bind(id.0).bind(&*self.tenant).bind(now()).execute(&self.pool).await?.rows_affected() == 1)
    }

    /// Abandons the latest execution of an instance, if `may_abandon` agrees.
    pub async fn abandon(
        &self,
        id: InstanceId,
        may_abandon: impl FnOnce(&Execution) -> Result<()>,
    ) -> Result<Instance> {
        let mut transaction = self.pool.begin().await?;
        add(&mut transaction, "execution", 0).await?;
        let latest = latest_of(&mut *transaction, id).await?;
        may_abandon(&latest)?;
        let update = query("UPDATE execution SET status = 'ABANDONED', exit_status = NULL WHERE id = $1");
        update.bind(latest.id.0).execute(&mut *transaction).await?;
        let abandoned = instance(&mut transaction, id).await?;
        transaction.commit().await?;
        Ok(abandoned)
    }

    /// Fails every execution whose owner has died, or let its lease run out. A tenant's is queued again.
    pub async fn fail_orphans(&self) -> Result<()> {
        let expired = format!("lease < {}", self.clock());
        let running = format!(
            "SELECT id, owner, CASE WHEN {expired} THEN id END FROM execution WHERE ended IS NULL AND owner <> ''"
        );
        for (id, owner, silent) in
            query_as::<_, (i64, String, Option<i64>)>(AssertSqlSafe(running)).fetch_all(&self.pool).await?
        {
            let remains = Owner::if_dead(&self.owners, &owner, self.leases.is_none())?;
            let (why, lapsed) = match (&remains, silent) {
                (Some(_), _) => ("its process ended without warning", 0_i64),
                (None, Some(_)) => ("its process did not renew its lease", 1),
                (None, None) => continue,
            };
            let mut transaction = self.pool.begin().await?;
            // The owner may have ended in good order, or woken, since the list was read.
            let update = query(AssertSqlSafe(format!(
                "UPDATE execution SET status = 'FAILED', error = $1, ended = $2, lapsed = lapsed | $3
                 WHERE id = $4 AND owner = $5 AND ended IS NULL AND ($3 = 0 OR {expired})"
            )));
            if update
                .bind(why)
                .bind(now())
                .bind(lapsed)
                .bind(id)
                .bind(owner)
                .execute(&mut *transaction)
                .await?
                .rows_affected()
                == 1
            {
                fail_steps(&mut transaction, ExecutionId(id), why).await?;
                count_usage(&mut transaction, ExecutionId(id)).await?;
                queue_again(&mut transaction, ExecutionId(id), RestartCause::Crash).await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }
}

pub(super) async fn instance(transaction: &mut Transaction, id: InstanceId) -> Result<Instance> {
    let select = query(
        "SELECT i.*, (SELECT coalesce(max(id), 0) FROM execution WHERE instance = i.id AND lapsed = 1) AS last_lapsed
         FROM instance i WHERE id = $1",
    );
    let row = select.bind(id.0).fetch_one(&mut **transaction).await?;
    Ok(Instance {
        id,
        job: row.try_get("job")?,
        identity: row.try_get("identity")?,
        token: row.try_get("token")?,
        intent: case(&row, "intent")?,
        last_lapsed: row.try_get("last_lapsed")?,
    })
}

/// Fails the steps and partitions of an execution that never got to record their end.
pub(super) async fn fail_steps(transaction: &mut Transaction, execution: ExecutionId, error: &str) -> Result<()> {
    for update in [
        "UPDATE step_execution SET status = 'FAILED', error = $1, ended = $2 WHERE execution = $3 AND ended IS NULL",
        "UPDATE part_execution SET status = 'FAILED', error = $1, ended = $2, owner = NULL
         WHERE execution = $3 AND ended IS NULL",
    ] {
        query(update).bind(storable(error)).bind(now()).bind(execution.0).execute(&mut **transaction).await?;
    }
    Ok(())
}
