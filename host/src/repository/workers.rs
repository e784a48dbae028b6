//! The workers that are alive. Nothing rests on this list: it is there to tell users.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, query, query_scalar};

use super::Repository;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Worker {
    pub name: String,
    pub pools: Vec<String>,
    /// How many partitions it works on at once.
    pub slots: u16,
    /// How many queued executions it takes at once.
    pub executions: u16,
}

impl Repository {
    /// Tells it from all other repositories that workers can share.
    pub async fn shared_id(&self) -> Result<i64> {
        ensure!(self.leases.is_some(), "workers need a repository on PostgreSQL, as in --repository postgres://…");
        let upsert = query_scalar(
            "INSERT INTO counter (name, value) VALUES ('id', $1)
             ON CONFLICT (name) DO UPDATE SET value = counter.value RETURNING value",
        );
        Ok(upsert.bind(fastrand::i64(1..)).fetch_one(&self.pool).await?)
    }

    /// Lists a worker for the length of a lease.
    pub async fn announce(&self, worker: &Worker) -> Result<()> {
        let upsert = query(AssertSqlSafe(format!(
            "INSERT INTO worker (name, about, lease) VALUES ($1, $2, {})
             ON CONFLICT (name) DO UPDATE SET about = excluded.about, lease = excluded.lease",
            self.lease_end()
        )));
        Ok(upsert.bind(&worker.name).bind(serde_json::to_string(worker)?).execute(&self.pool).await.map(drop)?)
    }

    /// Takes a worker off the list, with all that have fallen silent.
    pub async fn retire(&self, name: &str) -> Result<()> {
        let delete = query(AssertSqlSafe(format!("DELETE FROM worker WHERE name = $1 OR lease < {}", self.clock())));
        Ok(delete.bind(name).execute(&self.pool).await.map(drop)?)
    }

    pub async fn workers(&self) -> Result<Vec<Worker>> {
        let select = format!("SELECT about FROM worker WHERE lease >= {} ORDER BY name", self.clock());
        let all = query_scalar::<_, String>(AssertSqlSafe(select)).fetch_all(&self.pool).await?;
        Ok(all.iter().map(|about| serde_json::from_str(about)).collect::<Result<_, _>>()?)
    }
}
