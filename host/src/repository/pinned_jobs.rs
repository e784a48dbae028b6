//! The job text and the plugins that a tenant's execution has loaded, which its automatic restarts load again.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::{query, query_as};

use super::rows::storable;
use super::{Owned, Transaction};

pub struct PinnedJob {
    /// The name of the job file, which tells its format.
    pub file: String,
    pub text: String,
    /// The digest of each plugin reference.
    pub plugins: BTreeMap<String, String>,
}

impl Owned {
    /// Returns `None` unless this execution is an automatic restart.
    pub async fn get_pinned_job(&self) -> Result<Option<PinnedJob>> {
        let select =
            query_as::<_, (String, String, String)>("SELECT file, text, plugins FROM pinned_job WHERE execution = $1");
        let row = select.bind(self.execution.0).fetch_optional(&self.repository.pool).await?;
        let Some((file, text, plugins)) = row else { return Ok(None) };
        Ok(Some(PinnedJob { file, text, plugins: serde_json::from_str(&plugins)? }))
    }

    pub(super) async fn pin_job(&self, transaction: &mut Transaction, job: &PinnedJob) -> Result<()> {
        let insert = query("INSERT INTO pinned_job (execution, file, text, plugins) VALUES ($1, $2, $3, $4)");
        let insert = insert.bind(self.execution.0).bind(storable(&job.file)).bind(storable(&job.text));
        insert.bind(serde_json::to_string(&job.plugins)?).execute(&mut **transaction).await?;
        Ok(())
    }
}
