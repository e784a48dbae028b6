//! Deleting old history.

use anyhow::Result;
use jiff::Timestamp;
use sqlx::{query, query_scalar};

use super::rows::{for_rows, row};
use super::{Repository, add, now};

/// Instances that can never run again. One stays while an earlier one with its identity does, or `run`
/// would take that one up again.
const DONE: &str = "SELECT i.id FROM instance i WHERE i.id > $1 AND i.tenant = $3
    AND EXISTS (SELECT 1 FROM execution WHERE instance = i.id AND status IN ('COMPLETED', 'ABANDONED') AND ended < $2)
    AND NOT EXISTS (SELECT 1 FROM instance o WHERE o.job = i.job AND o.identity = i.identity AND o.id < i.id AND NOT EXISTS
        (SELECT 1 FROM execution WHERE instance = o.id AND status IN ('COMPLETED', 'ABANDONED') AND ended < $2))
    ORDER BY i.id LIMIT 240";

const DELETES: [&str; 9] = [
    "DELETE FROM sample WHERE execution IN (SELECT id FROM execution WHERE instance IN (VALUES ?))",
    "DELETE FROM log WHERE execution IN (SELECT id FROM execution WHERE instance IN (VALUES ?))",
    "DELETE FROM part_execution WHERE execution IN (SELECT id FROM execution WHERE instance IN (VALUES ?))",
    "DELETE FROM step_execution WHERE execution IN (SELECT id FROM execution WHERE instance IN (VALUES ?))",
    "DELETE FROM execution WHERE instance IN (VALUES ?)",
    "DELETE FROM reject WHERE instance IN (VALUES ?)",
    "DELETE FROM swap WHERE instance IN (VALUES ?)",
    "DELETE FROM part WHERE instance IN (VALUES ?)",
    "DELETE FROM instance WHERE id IN (VALUES ?)",
];

const DELETE_COMPONENTS: &str = "DELETE FROM component WHERE used < $1
    AND digest NOT IN (SELECT digest FROM plugin UNION SELECT digest FROM swap)
    AND NOT EXISTS (SELECT 1 FROM pinned_job WHERE plugins LIKE '%' || component.digest || '%')
    AND NOT EXISTS (SELECT 1 FROM execution e JOIN step_execution s ON s.execution = e.id
        WHERE e.ended IS NULL AND s.brief LIKE '%' || component.digest || '%')";

/// A component is stored just before the row that refers to it, so a new one stays for a while without a reference.
const MIN_COMPONENT_AGE_MICROS: i64 = 1_000_000;
const MAX_COMPONENT_AGE_MICROS: i64 = 3600 * 1_000_000;

impl Repository {
    /// Deletes the instances that ended for good before `cutoff`, a few at a time, and returns how many.
    pub async fn purge(&self, cutoff: Timestamp) -> Result<usize> {
        let (mut after, mut purged) = (0, 0);
        loop {
            let done: Vec<i64> = query_scalar(DONE)
                .bind(after)
                .bind(cutoff.as_microsecond())
                .bind(&*self.tenant)
                .fetch_all(&self.pool)
                .await?;
            let Some(&last) = done.last() else {
                return self.purge_components(cutoff).await.map(|()| purged);
            };
            let mut transaction = self.pool.begin().await?;
            add(&mut transaction, "execution", 0).await?;
            for delete in DELETES {
                for_rows(&mut transaction, delete, done.iter().map(|&id| row![id])).await?;
            }
            transaction.commit().await?;
            (after, purged) = (last, purged + done.len());
        }
    }

    /// Deletes the components of all tenants that no pushed version, swap or running execution refers to.
    async fn purge_components(&self, cutoff: Timestamp) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        add(&mut transaction, "execution", 0).await?;
        let delete = "DELETE FROM pinned_job WHERE NOT EXISTS
            (SELECT 1 FROM execution e WHERE e.id = pinned_job.execution AND e.ended IS NULL)";
        query(delete).execute(&mut *transaction).await?;
        let age = (now() - cutoff.as_microsecond()).clamp(MIN_COMPONENT_AGE_MICROS, MAX_COMPONENT_AGE_MICROS);
        query(DELETE_COMPONENTS).bind(now() - age).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }
}
