//! Schedules. The operator alone knows what is in a rule.

use anyhow::Result;
use jiff::Timestamp;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::rows::storable;
use super::{ExecutionId, Repository, Transaction, time};
use crate::refusal::refuse;

/// A longer `problem` is truncated, as each listing of schedules includes it.
const MAX_PROBLEM_BYTES: usize = 8 << 10;

pub struct StoredSchedule {
    pub tenant: String,
    pub name: String,
    pub rule: String,
    pub next: Option<Timestamp>,
    pub execution: Option<ExecutionId>,
    pub problem: Option<String>,
}

/// A schedule's move from one time to the next. Of all who try it, one succeeds.
pub struct Firing {
    pub schedule: String,
    pub due: Timestamp,
    pub next: Option<Timestamp>,
}

fn schedule(row: &AnyRow) -> Result<StoredSchedule> {
    Ok(StoredSchedule {
        tenant: row.try_get("tenant")?,
        name: row.try_get("name")?,
        rule: row.try_get("rule")?,
        next: time(row, "next")?,
        execution: row.try_get::<Option<i64>, _>("execution")?.map(ExecutionId),
        problem: row.try_get("problem")?,
    })
}

impl Repository {
    /// With `keeps_position`, a schedule that exists keeps its next time.
    pub async fn set_schedule(
        &self,
        name: &str,
        rule: &str,
        next: Timestamp,
        keeps_position: bool,
    ) -> Result<StoredSchedule> {
        let upsert = query(
            "INSERT INTO schedule (tenant, name, rule, next) VALUES ($1, $2, $3, $4)
             ON CONFLICT (tenant, name) DO UPDATE SET
                next = CASE WHEN $5 = 1 THEN schedule.next ELSE $4 END, rule = $3, problem = NULL
             RETURNING *",
        );
        let upsert = upsert.bind(&*self.tenant).bind(name).bind(rule).bind(next.as_microsecond());
        schedule(&upsert.bind(i64::from(keeps_position)).fetch_one(&self.pool).await?)
    }

    pub async fn remove_schedule(&self, name: &str) -> Result<StoredSchedule> {
        let delete = query("DELETE FROM schedule WHERE tenant = $1 AND name = $2 RETURNING *");
        match delete.bind(&*self.tenant).bind(name).fetch_optional(&self.pool).await? {
            Some(row) => schedule(&row),
            None => refuse!(Missing: "there is no schedule {name}"),
        }
    }

    pub async fn schedules(&self) -> Result<Vec<StoredSchedule>> {
        let select = query("SELECT * FROM schedule WHERE tenant = $1 ORDER BY name").bind(&*self.tenant);
        select.fetch_all(&self.pool).await?.iter().map(schedule).collect()
    }

    /// Of all tenants.
    pub async fn due_schedules(&self, now: Timestamp) -> Result<Vec<StoredSchedule>> {
        let select = query("SELECT * FROM schedule WHERE next <= $1 ORDER BY next").bind(now.as_microsecond());
        select.fetch_all(&self.pool).await?.iter().map(schedule).collect()
    }

    /// Sets a schedule's next time with no execution, and says why. Returns false if another has moved it.
    pub async fn advance_alone(&self, firing: &Firing, why: &str) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        let advanced = self.advance(&mut transaction, firing, Err(why)).await?;
        Ok(transaction.commit().await.map(|()| advanced)?)
    }

    pub(super) async fn advance(
        &self,
        transaction: &mut Transaction,
        Firing { schedule, due, next }: &Firing,
        outcome: Result<ExecutionId, &str>,
    ) -> Result<bool> {
        let update = query(
            "UPDATE schedule SET next = $1, execution = coalesce($2, execution), problem = $3
             WHERE tenant = $4 AND name = $5 AND next = $6",
        );
        let outcome = outcome.map_err(|problem| &problem[..problem.floor_char_boundary(MAX_PROBLEM_BYTES)]);
        let update = update.bind(next.map(Timestamp::as_microsecond)).bind(outcome.ok().map(|id| id.0));
        let update =
            update.bind(outcome.err().map(storable)).bind(&*self.tenant).bind(schedule).bind(due.as_microsecond());
        Ok(update.execute(&mut **transaction).await?.rows_affected() == 1)
    }
}
