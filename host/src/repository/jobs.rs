//! The jobs that tenants have published.

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::{Repository, now, time};
use crate::refusal::refuse;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PublishedJob {
    pub name: String,
    pub file: String,
    pub text: String,
    #[schemars(with = "String")]
    pub published: Timestamp,
}

fn job(row: &AnyRow) -> Result<PublishedJob> {
    let published = time(row, "published")?.unwrap_or_default();
    Ok(PublishedJob { name: row.try_get("name")?, file: row.try_get("file")?, text: row.try_get("text")?, published })
}

impl Repository {
    pub async fn publish_job(&self, name: &str, file: &str, text: &str) -> Result<()> {
        let upsert = query(
            "INSERT INTO published_job (tenant, name, file, text, published) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (tenant, name) DO UPDATE SET file = $3, text = $4, published = $5",
        );
        Ok(upsert
            .bind(&*self.tenant)
            .bind(name)
            .bind(file)
            .bind(text)
            .bind(now())
            .execute(&self.pool)
            .await
            .map(drop)?)
    }

    pub async fn published_job(&self, name: &str) -> Result<PublishedJob> {
        self.one_job("SELECT * FROM published_job WHERE tenant = $1 AND name = $2", name).await
    }

    pub async fn remove_job(&self, name: &str) -> Result<PublishedJob> {
        self.one_job("DELETE FROM published_job WHERE tenant = $1 AND name = $2 RETURNING *", name).await
    }

    async fn one_job(&self, statement: &'static str, name: &str) -> Result<PublishedJob> {
        match query(statement).bind(&*self.tenant).bind(name).fetch_optional(&self.pool).await? {
            Some(row) => job(&row),
            None => refuse!(Missing: "no job named {name} is published"),
        }
    }

    /// Without their texts.
    pub async fn published_jobs(&self) -> Result<Vec<PublishedJob>> {
        let select =
            query("SELECT name, file, '' AS text, published FROM published_job WHERE tenant = $1 ORDER BY name");
        select.bind(&*self.tenant).fetch_all(&self.pool).await?.iter().map(job).collect()
    }
}
