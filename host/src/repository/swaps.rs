//! Requests that an instance use other code, and its owner's answers.

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use super::history::json;
use super::rows::storable;
use super::{InstanceId, Owned, Repository, add};

pub struct SwapRequest {
    pub number: i64,
    pub name: String,
    pub version: String,
    pub digest: String,
    /// The digests that the job file named when it was given, or else when an owner accepted it.
    pub replaces: Option<Vec<String>>,
    pub refusal: Option<String>,
    /// Whether a chunk has committed with the new code.
    pub is_confirmed: bool,
}

impl Repository {
    /// Returns the request's number.
    pub async fn request_swap(
        &self,
        instance: InstanceId,
        name: &str,
        version: &str,
        digest: &str,
        replaces: Option<Vec<String>>,
    ) -> Result<i64> {
        let mut transaction = self.pool.begin().await?;
        add(&mut transaction, "execution", 0).await?;
        let insert = query_scalar(
            "INSERT INTO swap (instance, number, name, version, digest, replaces)
             VALUES ($1, (SELECT count(*) + 1 FROM swap WHERE instance = $1), $2, $3, $4, $5) RETURNING number",
        );
        let replaces = replaces.as_ref().map(serde_json::to_string).transpose()?;
        let number = insert
            .bind(instance.0)
            .bind(name)
            .bind(version)
            .bind(digest)
            .bind(replaces)
            .fetch_one(&mut *transaction)
            .await?;
        Ok(transaction.commit().await.map(|()| number)?)
    }

    /// The oldest first.
    pub async fn swaps(&self, instance: InstanceId) -> Result<Vec<SwapRequest>> {
        let request = |row: &AnyRow| {
            Ok(SwapRequest {
                number: row.try_get("number")?,
                name: row.try_get("name")?,
                version: row.try_get("version")?,
                digest: row.try_get("digest")?,
                replaces: json(row, "replaces")?,
                refusal: row.try_get("refusal")?,
                is_confirmed: row.try_get::<i64, _>("confirmed")? == 1,
            })
        };
        let select = query("SELECT * FROM swap WHERE instance = $1 ORDER BY number").bind(instance.0);
        select.fetch_all(&self.pool).await?.iter().map(request).collect()
    }
}

impl Owned {
    pub async fn accept_swap(&self, number: i64, replaces: &[String]) -> Result<()> {
        let update = "UPDATE swap SET replaces = $1 WHERE instance = $2 AND number = $3";
        self.answer(update, number, serde_json::to_string(replaces)?).await
    }

    pub async fn refuse_swap(&self, number: i64, why: &str) -> Result<()> {
        self.answer("UPDATE swap SET refusal = $1 WHERE instance = $2 AND number = $3", number, storable(why)).await
    }

    pub async fn confirm_swap(&self, number: i64) -> Result<()> {
        let update = query("UPDATE swap SET confirmed = 1 WHERE instance = $1 AND number = $2");
        update.bind(self.instance.id.0).bind(number).execute(&self.repository.pool).await?;
        Ok(())
    }

    async fn answer(&self, update: &'static str, number: i64, answer: String) -> Result<()> {
        let mut transaction = self.begin(0).await?;
        query(update).bind(answer).bind(self.instance.id.0).bind(number).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }
}
