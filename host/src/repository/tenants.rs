//! Tenants, and their quotas.

use anyhow::Result;
use bytesize::ByteSize;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::history::json;
use super::{Repository, now, time};
use crate::refusal::refuse;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tenant {
    pub name: String,
    pub quotas: Quotas,
    #[schemars(with = "String")]
    pub created: Timestamp,
}

/// Sizes are in bytes. It is stored as JSON, so its fields are a released format.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quotas {
    /// Executions at once. More wait in the queue.
    pub running: u32,
    pub queued: u32,
    /// Of all its plugins together, in each process.
    pub memory: u64,
    /// Its weight when tenants compete for cores.
    pub cpu_share: u32,
    /// Of its folder, and again of its pushed plugins.
    pub disk: u64,
    /// Of one file or plugin.
    pub upload: u64,
    /// A second, to each server.
    pub requests: u32,
}

impl Default for Quotas {
    fn default() -> Self {
        let [memory, disk, upload] = [2, 20, 2].map(|gib| ByteSize::gib(gib).0);
        Self { running: 4, queued: 10_000, memory, cpu_share: 1, disk, upload, requests: 100 }
    }
}

fn tenant(row: &AnyRow) -> Result<Tenant> {
    Ok(Tenant {
        name: row.try_get("name")?,
        quotas: json(row, "quotas")?,
        created: time(row, "created")?.unwrap_or_default(),
    })
}

impl Repository {
    pub async fn add_tenant(&self, name: &str, quotas: &Quotas) -> Result<()> {
        let insert = query("INSERT INTO tenant (name, quotas, created) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        if insert.bind(name).bind(serde_json::to_string(quotas)?).bind(now()).execute(&self.pool).await?.rows_affected()
            == 0
        {
            refuse!("there is a tenant {name} already");
        }
        Ok(())
    }

    pub async fn set_quotas(&self, name: &str, quotas: &Quotas) -> Result<()> {
        let update = query("UPDATE tenant SET quotas = $1 WHERE name = $2");
        Ok(update.bind(serde_json::to_string(quotas)?).bind(name).execute(&self.pool).await.map(drop)?)
    }

    pub async fn find_tenant(&self, name: &str) -> Result<Tenant> {
        match query("SELECT * FROM tenant WHERE name = $1").bind(name).fetch_optional(&self.pool).await? {
            Some(row) => tenant(&row),
            None => refuse!(Missing: "there is no tenant {name}"),
        }
    }

    pub async fn tenants(&self) -> Result<Vec<Tenant>> {
        query("SELECT * FROM tenant ORDER BY name").fetch_all(&self.pool).await?.iter().map(tenant).collect()
    }
}
