//! Skipped items.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::{query, query_as};

use super::rows::{for_rows, row};
use super::{InstanceId, Repository, Transaction};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reject {
    pub step: String,
    #[serde(skip)]
    pub part: i64,
    /// How many its part had skipped before it.
    #[serde(skip)]
    pub number: i64,
    pub source: String,
    pub stage: String,
    pub kind: String,
    pub message: String,
    #[schemars(with = "serde_json::Value")]
    pub content: Box<RawValue>,
}

/// How many share a row at most. A row for each would cost more than all the rest of skipping.
const BLOCK: usize = 1000;

/// A block ends once it has this size, which bounds the memory of a listing.
const MAX_BLOCK_BYTES: usize = 1 << 20;

impl Repository {
    /// How many rejects each of a step's parts has, if it has any.
    pub async fn reject_counts(&self, instance: InstanceId, step: &str) -> Result<BTreeMap<i64, i64>> {
        let count = query_as(
            "SELECT part, CAST(sum(kept) AS BIGINT) FROM reject WHERE instance = $1 AND step = $2 GROUP BY part",
        );
        Ok(count.bind(instance.0).bind(step).fetch_all(&self.pool).await?.into_iter().collect())
    }

    /// Shows a step's rejects to `visit`, in input order and until it returns false, holding only a few in memory.
    pub async fn rejects(
        &self,
        instance: InstanceId,
        step: &str,
        mut visit: impl FnMut(&Reject) -> Result<bool>,
    ) -> Result<()> {
        const PAGE: usize = 8;
        let mut after = (-1, -1);
        loop {
            let page = query_as::<_, (i64, i64, i64, String)>(
                "SELECT part, number, kept, items FROM reject
                 WHERE instance = $1 AND step = $2 AND (part, number) > ($3, $4) ORDER BY part, number LIMIT $5",
            );
            let page = page.bind(instance.0).bind(step).bind(after.0).bind(after.1).bind(PAGE as i64);
            let rows = page.fetch_all(&self.pool).await?;
            for &(part, first, kept, ref items) in &rows {
                after = (part, first);
                for (number, reject) in (first..first + kept).zip(serde_json::from_str::<Vec<Reject>>(items)?) {
                    if !visit(&Reject { part, number, ..reject })? {
                        return Ok(());
                    }
                }
            }
            if rows.len() < PAGE {
                return Ok(());
            }
        }
    }
}

fn split_into_blocks(mut rejects: &[Reject]) -> impl Iterator<Item = &[Reject]> {
    std::iter::from_fn(move || {
        let mut size_bytes = 0;
        let has_room = |reject: &&Reject| {
            let is_below_limit = size_bytes < MAX_BLOCK_BYTES;
            size_bytes += reject.content.get().len() + reject.message.len();
            is_below_limit
        };
        let count = rejects.iter().take(BLOCK).take_while(has_room).count();
        rejects.split_off(..count).filter(|block| !block.is_empty())
    })
}

pub(super) async fn insert(transaction: &mut Transaction, instance: InstanceId, rejects: &[Reject]) -> Result<()> {
    let runs = rejects.chunk_by(|one, next| (one.part, one.number + 1) == (next.part, next.number));
    let row = |block: &[Reject]| {
        let Reject { step, part, number, .. } = &block[0];
        anyhow::Ok(row![instance.0, step, *part, *number, block.len() as i64, serde_json::to_string(block)?])
    };
    let rows = runs.flat_map(split_into_blocks).map(row).collect::<Result<Vec<_>>>()?;
    for_rows(transaction, "INSERT INTO reject (instance, step, part, number, kept, items) VALUES ?", rows.into_iter())
        .await
}

/// Takes back a part's rejects from the number `first` on.
pub(super) async fn forget(
    transaction: &mut Transaction,
    instance: InstanceId,
    step: &str,
    part: i64,
    first: i64,
) -> Result<()> {
    for statement in [
        "DELETE FROM reject WHERE instance = $1 AND step = $2 AND part = $3 AND number >= $4",
        "UPDATE reject SET kept = $4 - number WHERE instance = $1 AND step = $2 AND part = $3 AND number + kept > $4",
    ] {
        query(statement).bind(instance.0).bind(step).bind(part).bind(first).execute(&mut **transaction).await?;
    }
    Ok(())
}
