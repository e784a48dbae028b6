//! The plugin store.

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use super::history::json;
use super::{Repository, now};
use crate::refusal::refuse;

/// A version in the store.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Pushed {
    pub name: String,
    pub version: String,
    pub digest: String,
    pub roles: Vec<String>,
    pub size: i64,
    #[schemars(with = "String")]
    pub pushed: Timestamp,
    /// Whether the name alone means this version.
    pub default: bool,
}

impl Pushed {
    pub fn require(&self, digest: &str) -> Result<()> {
        let Self { name, version, digest: stored, .. } = self;
        if stored != digest {
            refuse!(
                "{name}@{version} was pushed with other bytes ({stored:.19}), and never changes; raise the version"
            );
        }
        Ok(())
    }
}

impl Repository {
    pub async fn add_component(&self, digest: &str, bytes: &[u8]) -> Result<()> {
        let insert = query(
            "INSERT INTO component (digest, bytes, used) VALUES ($1, $2, $3) ON CONFLICT (digest) DO UPDATE SET used = $3",
        );
        Ok(insert.bind(digest).bind(bytes).bind(now()).execute(&self.pool).await.map(drop)?)
    }

    /// Keeps a component from being purged before the caller has recorded its use. Returns whether it is stored.
    pub async fn touch_component(&self, digest: &str) -> Result<bool> {
        let update = query("UPDATE component SET used = $2 WHERE digest = $1");
        Ok(update.bind(digest).bind(now()).execute(&self.pool).await?.rows_affected() == 1)
    }

    pub async fn component(&self, digest: &str) -> Result<Vec<u8>> {
        let select = query_scalar("SELECT bytes FROM component WHERE digest = $1");
        Ok(select.bind(digest).fetch_one(&self.pool).await?)
    }

    /// Its component must have been added. Pushing the same bytes again changes nothing.
    pub async fn push(&self, name: &str, version: &str, digest: &str, roles: &[String], size: usize) -> Result<()> {
        let upsert = query(
            "INSERT INTO plugin (name, version, digest, roles, size, pushed, tenant) VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (tenant, name, version) DO UPDATE SET digest = plugin.digest RETURNING *, '' AS chosen",
        );
        let upsert = upsert.bind(name).bind(version).bind(digest).bind(serde_json::to_string(roles)?);
        pushed(&upsert.bind(size as i64).bind(now()).bind(&*self.tenant).fetch_one(&self.pool).await?)?.require(digest)
    }

    pub async fn set_default(&self, name: &str, version: &str) -> Result<()> {
        let upsert = query(
            "INSERT INTO default_plugin (name, version, tenant) VALUES ($1, $2, $3)
             ON CONFLICT (tenant, name) DO UPDATE SET version = excluded.version",
        );
        Ok(upsert.bind(name).bind(version).bind(&*self.tenant).execute(&self.pool).await.map(drop)?)
    }

    /// The versions of one name or of all, in the order that they were pushed.
    pub async fn plugins(&self, name: Option<&str>) -> Result<Vec<Pushed>> {
        let select = query(
            "SELECT p.*, d.version AS chosen
             FROM plugin p LEFT JOIN default_plugin d ON d.tenant = p.tenant AND d.name = p.name
             WHERE p.tenant = $2 AND p.name = coalesce($1, p.name) ORDER BY p.name, p.pushed",
        );
        select.bind(name).bind(&*self.tenant).fetch_all(&self.pool).await?.iter().map(pushed).collect()
    }
}

fn pushed(row: &AnyRow) -> Result<Pushed> {
    let version: String = row.try_get("version")?;
    Ok(Pushed {
        name: row.try_get("name")?,
        digest: row.try_get("digest")?,
        roles: json(row, "roles")?,
        size: row.try_get("size")?,
        pushed: Timestamp::from_microsecond(row.try_get("pushed")?)?,
        default: row.try_get::<Option<String>, _>("chosen")?.as_ref() == Some(&version),
        version,
    })
}
