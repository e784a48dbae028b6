//! Reads listings of any length with bounded memory.

use anyhow::Result;
use futures_util::TryStreamExt;
use sqlx::query;

use super::history::execution;
use super::{Execution, InstanceId, Repository};

impl Repository {
    /// Calls `visit` for the newest `limit` executions of `job` or of all jobs, the newest first.
    pub async fn visit_executions(
        &self,
        job: Option<&str>,
        limit: u32,
        mut visit: impl FnMut(Execution) -> Result<()>,
    ) -> Result<()> {
        let select = match job {
            Some(job) => {
                query("SELECT * FROM execution WHERE job = $1 AND tenant = $2 ORDER BY id DESC LIMIT $3").bind(job)
            }
            None => query("SELECT * FROM execution WHERE tenant = $1 ORDER BY id DESC LIMIT $2"),
        };
        let mut rows = select.bind(&*self.tenant).bind(i64::from(limit)).fetch(&self.pool);
        while let Some(row) = rows.try_next().await? {
            visit(execution(&row)?)?;
        }
        Ok(())
    }

    /// Estimates the memory that [`Self::step_executions`] and the JSON of its result take for `instance`.
    pub async fn estimate_report_bytes(&self, instance: InstanceId) -> Result<usize> {
        /// Each row becomes a driver's row, a struct and a JSON object.
        const ROW_BYTES: i64 = 3 << 10;
        const TEXT_COPY_COUNT: i64 = 4;
        let select = sqlx::query_as(
            "SELECT count(*), CAST(coalesce(sum(text_length), 0) AS BIGINT) FROM (
                SELECT length(p.plugins) + coalesce(length(p.error), 0) + coalesce(length(p.exit_status), 0)
                    AS text_length
                FROM execution e JOIN part_execution p ON p.execution = e.id WHERE e.instance = $1
                UNION ALL
                SELECT coalesce(length(s.published), 0) + coalesce(length(s.error), 0) + coalesce(length(s.brief), 0)
                FROM execution e JOIN step_execution s ON s.execution = e.id WHERE e.instance = $1
             ) report_rows",
        );
        let (row_count, text_length): (i64, i64) = select.bind(instance.0).fetch_one(&self.pool).await?;
        Ok((row_count * ROW_BYTES + text_length * TEXT_COPY_COUNT) as usize)
    }
}
