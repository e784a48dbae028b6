//! Partitions that an execution's owner offers to workers.
//!
//! A worker that claims one becomes the owner of its row of `part_execution`, with a lease. Whatever ends the
//! step or the execution takes the row away from it, which fences it off.

use std::time::Instant;

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query, query_as, query_scalar};

use super::history::{execution, partition_execution};
use super::launch::instance;
use super::owner::Owner;
use super::rows::{for_rows, row, storable};
use super::{Ending, Execution, ExecutionId, Owned, PartitionExecution, Repository, StoredPart, Transaction, now};

/// Selects the row of a part, from `$1` to `$3`.
pub(super) const OF_PART: &str = "execution = $1 AND step = $2 AND number = $3";

/// So many are more likely the partition's fault than chance.
const MAX_DEATHS: i64 = 5;

/// How the partitions of a step are doing.
#[derive(Default)]
pub struct Standing {
    /// The offered ones that no worker has.
    pub waiting: Vec<u32>,
    pub working: Vec<u32>,
    /// Those that have just lost their workers, with the names of those.
    pub orphaned: Vec<(u32, String)>,
    pub read: i64,
    pub has_failure: bool,
}

/// A partition that this process has claimed.
pub struct Assignment {
    pub execution: Execution,
    pub step: String,
    /// What the step's owner has told all workers.
    pub brief: String,
    /// What it has told the worker of this partition.
    pub inputs: String,
    pub stored: StoredPart,
    pub so_far: PartitionExecution,
    /// No other claim in the repository has it.
    pub claim: i64,
    pub was_claimed: bool,
}

impl Owned {
    /// From now on the execution's files may be written by others, who can outlive it.
    pub(super) async fn brief(&self, transaction: &mut Transaction, step: &str, brief: &str) -> Result<()> {
        query("UPDATE execution SET lapsed = 1 WHERE id = $1")
            .bind(self.execution.0)
            .execute(&mut **transaction)
            .await?;
        let update = query("UPDATE step_execution SET brief = $3 WHERE execution = $1 AND step = $2");
        Ok(update.bind(self.execution.0).bind(step).bind(brief).execute(&mut **transaction).await.map(drop)?)
    }

    /// With no text, the offer is withdrawn, and a worker that has the part stops it.
    pub(super) async fn offer(&self, on: &mut Transaction, step: &str, parts: &[(u32, Option<String>)]) -> Result<()> {
        let update = "UPDATE part_execution SET offer = v.column4 FROM (VALUES ?) AS v
            WHERE execution = v.column1 AND step = v.column2 AND number = v.column3 AND ended IS NULL";
        let rows = parts.iter().map(|(number, offer)| row![self.execution.0, step, i64::from(*number), offer.clone()]);
        for_rows(on, update, rows).await
    }

    /// It takes partitions away from workers that have died, and fails those that keep losing them.
    pub async fn standing(&self, step: &str) -> Result<Standing> {
        let (repository, mut standing) = (&self.repository, Standing::default());
        let select = query_as::<_, (i64, Option<String>, Option<String>, Option<i64>)>(AssertSqlSafe(format!(
            "SELECT number, owner, worker, CASE WHEN lease < {} THEN lease END FROM part_execution
             WHERE execution = $1 AND step = $2 AND ended IS NULL AND (offer IS NOT NULL OR owner IS NOT NULL)
             ORDER BY number",
            repository.clock()
        )));
        for (number, owner, worker, expired) in
            select.bind(self.execution.0).bind(step).fetch_all(&repository.pool).await?
        {
            let Some(owner) = owner else {
                standing.waiting.push(number as u32);
                continue;
            };
            let is_gone = expired.is_some() || Owner::if_dead(&repository.owners, &owner, false)?.is_some();
            if is_gone && self.evict(step, number, &owner).await? {
                standing.orphaned.push((number as u32, worker.unwrap_or_default()));
            }
            standing.working.push(number as u32);
        }
        let sums = query_as::<_, (i64, i64)>(
            "SELECT CAST(coalesce(sum(read), 0) AS BIGINT), count(error) FROM part_execution
             WHERE execution = $1 AND step = $2",
        );
        let (read, failures) = sums.bind(self.execution.0).bind(step).fetch_one(&repository.pool).await?;
        Ok(Standing { read, has_failure: failures > 0, ..standing })
    }

    async fn evict(&self, step: &str, number: i64, owner: &str) -> Result<bool> {
        let mut transaction = self.begin(0).await?;
        let update = query_scalar::<_, i64>(AssertSqlSafe(format!(
            "UPDATE part_execution SET owner = NULL, status = 'STARTING', deaths = deaths + 1
             WHERE {OF_PART} AND owner = $4 RETURNING deaths"
        )));
        let update = update.bind(self.execution.0).bind(step).bind(number).bind(owner);
        let deaths = update.fetch_optional(&mut *transaction).await?;
        if deaths >= Some(MAX_DEATHS) {
            let ending = Ending::failed(format!("{MAX_DEATHS} workers died or fell silent while they had it"));
            self.release(&mut transaction, step, number, Some(&ending)).await?;
        }
        Ok(transaction.commit().await.map(|()| deaths.is_some())?)
    }

    /// With no `ending`, another worker may go on with the part.
    pub(super) async fn release(
        &self,
        on: &mut Transaction,
        step: &str,
        number: i64,
        ending: Option<&Ending>,
    ) -> Result<()> {
        let update = query(AssertSqlSafe(format!(
            "UPDATE part_execution SET owner = NULL, status = $4, exit_status = $5, error = $6, ended = $7 WHERE {OF_PART}"
        )));
        let update = (update.bind(self.execution.0).bind(step).bind(number))
            .bind(ending.map_or("STARTING".to_owned(), |ending| ending.status.to_string()))
            .bind(ending.map(|ending| storable(&ending.exit_status)))
            .bind(ending.and_then(|ending| ending.error.as_deref()).map(storable))
            .bind(ending.map(|_| now()));
        Ok(update.execute(&mut **on).await.map(drop)?)
    }

    /// Returns how many items the other partitions of this worker's step have skipped in the execution. It stores
    /// `own_count` for the worker's own partition, unless the two together exceed `max_sum`.
    pub async fn reserve_skips(&self, own_count: i64, max_sum: i64) -> Result<i64> {
        let (step, number) = self.part.clone().unwrap_or_default();
        let mut transaction = self.repository.pool.begin().await?;
        // Locking the step's row serializes the workers' reservations.
        let lock = query("UPDATE step_execution SET resumed = resumed WHERE execution = $1 AND step = $2");
        lock.bind(self.execution.0).bind(&step).execute(&mut *transaction).await?;
        let select = query_scalar(
            "SELECT CAST(coalesce(sum(reserved_skips), 0) AS BIGINT) FROM part_execution
             WHERE execution = $1 AND step = $2 AND number <> $3",
        );
        let others_count: i64 =
            select.bind(self.execution.0).bind(&step).bind(number).fetch_one(&mut *transaction).await?;
        if others_count + own_count <= max_sum {
            self.update(&mut *transaction, &format!("reserved_skips = {own_count}")).await?;
        }
        transaction.commit().await?;
        Ok(others_count)
    }

    /// The errors of the step's partitions that have failed.
    pub async fn failures(&self, step: &str) -> Result<Vec<(i64, String)>> {
        let select = query_as(
            "SELECT number, error FROM part_execution WHERE execution = $1 AND step = $2 AND error IS NOT NULL",
        );
        Ok(select.bind(self.execution.0).bind(step).fetch_all(&self.repository.pool).await?)
    }
}

impl Repository {
    /// Becomes the owner of a partition, if that is on offer.
    pub async fn claim_part(
        &self,
        id: ExecutionId,
        step: &str,
        number: u32,
        worker: &str,
    ) -> Result<Option<(Owned, Assignment)>> {
        let (owner, asked) = (Owner::new(&self.owners)?, Instant::now());
        let claim = query_scalar("UPDATE counter SET value = value + 1 WHERE name = 'claim' RETURNING value");
        let claim = claim.fetch_one(&self.pool).await?;
        let mut transaction = self.pool.begin().await?;
        let update = query(AssertSqlSafe(format!(
            "UPDATE part_execution SET owner = $4, worker = $5, claims = claims + 1, lease = {}
             WHERE {OF_PART} AND offer IS NOT NULL AND owner IS NULL AND ended IS NULL
                AND (SELECT tenant FROM execution WHERE id = $1) = $6 RETURNING *",
            self.lease_end()
        )));
        let update = update.bind(id.0).bind(step).bind(i64::from(number)).bind(&owner.name).bind(worker);
        let Some(part) = update.bind(&*self.tenant).fetch_optional(&mut *transaction).await? else { return Ok(None) };
        let select = query(
            "SELECT e.*, s.brief, p.setup, p.checkpoint FROM execution e
             JOIN step_execution s ON s.execution = e.id JOIN part p ON p.instance = e.instance AND p.step = s.step
             WHERE e.id = $1 AND s.step = $2 AND p.number = $3",
        );
        let row: AnyRow = select.bind(id.0).bind(step).bind(i64::from(number)).fetch_one(&mut *transaction).await?;
        let assignment = Assignment {
            execution: execution(&row)?,
            step: step.to_owned(),
            brief: row.try_get("brief")?,
            inputs: part.try_get("offer")?,
            stored: StoredPart { setup: row.try_get("setup")?, checkpoint: row.try_get("checkpoint")? },
            so_far: partition_execution(&part)?,
            claim,
            was_claimed: part.try_get::<i64, _>("claims")? > 1,
        };
        let instance = instance(&mut transaction, assignment.execution.instance).await?;
        transaction.commit().await?;
        let owned = Owned {
            name: row.try_get("owner")?,
            part: Some((step.to_owned(), number.into())),
            writes: part.try_get::<i64, _>("writes")?.into(),
            ..Owned::new(self, id, instance, None, owner, asked)
        };
        Ok(Some((owned, assignment)))
    }
}
