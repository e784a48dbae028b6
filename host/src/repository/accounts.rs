//! What each tenant has used, and who has done what.

use std::time::Duration;

use anyhow::Result;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query};

use super::rows::storable;
use super::{ExecutionId, Repository, Transaction, now, time};

const DAY: i64 = 24 * 3600 * 1_000_000;

const ADD_UP: &str = "ON CONFLICT (tenant, day) DO UPDATE SET executions = usage.executions + excluded.executions,
    items = usage.items + excluded.items, cpu_micros = usage.cpu_micros + excluded.cpu_micros";

/// Executions and their items count on the day, in UTC, that they end.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UsageDay {
    pub day: String,
    pub executions: i64,
    pub items: i64,
    /// Of its plugins.
    pub cpu_seconds: f64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Deed {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub who: String,
    pub did: String,
}

/// For an execution that has just ended.
pub(super) async fn count_usage(transaction: &mut Transaction, ended: ExecutionId) -> Result<()> {
    let upsert = format!(
        "INSERT INTO usage (tenant, day, executions, items, cpu_micros)
         SELECT tenant, $1, 1, (SELECT coalesce(sum(read), 0) FROM part_execution WHERE execution = $2), 0
         FROM execution WHERE id = $2 AND tenant <> '' {ADD_UP}"
    );
    Ok(query(AssertSqlSafe(upsert)).bind(now() / DAY).bind(ended.0).execute(&mut **transaction).await.map(drop)?)
}

impl Repository {
    pub async fn count_cpu(&self, used: Duration) -> Result<()> {
        let upsert = format!(
            "INSERT INTO usage (tenant, day, executions, items, cpu_micros) VALUES ($1, $2, 0, 0, $3) {ADD_UP}"
        );
        let upsert = query(AssertSqlSafe(upsert)).bind(&*self.tenant).bind(now() / DAY).bind(used.as_micros() as i64);
        Ok(upsert.execute(&self.pool).await.map(drop)?)
    }

    /// The last 400 days on which there was any, the newest first.
    pub async fn usage(&self) -> Result<Vec<UsageDay>> {
        let day = |row: &AnyRow| {
            Ok(UsageDay {
                day: Timestamp::from_microsecond(row.try_get::<i64, _>("day")? * DAY)?.strftime("%F").to_string(),
                executions: row.try_get("executions")?,
                items: row.try_get("items")?,
                cpu_seconds: row.try_get::<i64, _>("cpu_micros")? as f64 / 1e6,
            })
        };
        let select = query("SELECT * FROM usage WHERE tenant = $1 ORDER BY day DESC LIMIT 400").bind(&*self.tenant);
        select.fetch_all(&self.pool).await?.iter().map(day).collect()
    }

    pub async fn audit(&self, who: &str, did: &str) -> Result<()> {
        let insert = query("INSERT INTO audit (tenant, time, who, did) VALUES ($1, $2, $3, $4)").bind(&*self.tenant);
        Ok(insert.bind(now()).bind(storable(who)).bind(storable(did)).execute(&self.pool).await.map(drop)?)
    }

    /// Calls `visit` for the newest `limit` entries of the audit trail, the newest first.
    pub async fn visit_audit_trail(&self, limit: u32, mut visit: impl FnMut(Deed) -> Result<()>) -> Result<()> {
        let select = query("SELECT * FROM audit WHERE tenant = $1 ORDER BY time DESC LIMIT $2").bind(&*self.tenant);
        let mut rows = select.bind(i64::from(limit)).fetch(&self.pool);
        while let Some(row) = rows.try_next().await? {
            let time = time(&row, "time")?.unwrap_or_default();
            visit(Deed { time, who: row.try_get("who")?, did: row.try_get("did")? })?;
        }
        Ok(())
    }

    pub async fn forget_deeds(&self, before: Timestamp) -> Result<()> {
        let delete = query("DELETE FROM audit WHERE tenant = $1 AND time < $2").bind(&*self.tenant);
        Ok(delete.bind(before.as_microsecond()).execute(&self.pool).await.map(drop)?)
    }
}
