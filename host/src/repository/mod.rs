//! The job repository. All of its SQL is here, in the dialect that SQLite and PostgreSQL share.
//!
//! Every transaction starts with a write. SQLite then waits for its turn, where a transaction that
//! had begun by reading would fail as busy.

mod accounts;
mod connection;
mod history;
mod jobs;
mod launch;
mod lease;
mod listings;
mod locks;
mod logs;
mod model;
mod offers;
mod open;
mod owner;
mod pinned_jobs;
mod plugins;
mod postgres;
mod purge;
mod queue;
mod record;
mod rejects;
mod rows;
mod schedules;
mod steps;
mod swaps;
mod tenants;
mod tokens;
mod workers;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use connection::{Pool, Transaction};

pub use accounts::{Deed, UsageDay};
pub use jobs::PublishedJob;
pub use launch::{Intent, Launch, Target};
pub use locks::{Lock, Mode};
pub use logs::{Level, LogEntry, LogLine, LogUpdate};
pub use model::*;
pub use offers::{Assignment, Standing};
pub use open::Lazy;
pub use owner::Owned;
pub use pinned_jobs::PinnedJob;
pub use plugins::Pushed;
pub use queue::Waiting;
pub use record::Record;
pub use rejects::Reject;
pub use schedules::{Firing, StoredSchedule};
pub use steps::{Beginning, Correction, NewPart, PartCommit, StoredPart};
pub use swaps::SwapRequest;
pub use tenants::{Quotas, Tenant};
pub use tokens::{Rank, Token};
pub use workers::Worker;

/// In PostgreSQL its tables stand in this schema, clear of any others.
pub const SCHEMA: &str = "batchbox_repository";

#[derive(Clone)]
pub struct Repository {
    pool: Pool,
    /// Whose records it reaches. Empty for the operator's own.
    pub tenant: Arc<str>,
    /// What starts the path of each lock file that shows an owner to be alive.
    owners: PathBuf,
    /// Only PostgreSQL has owners on other machines.
    leases: Option<lease::Leases>,
}

impl Repository {
    pub fn of(&self, tenant: &str) -> Self {
        Self { tenant: tenant.into(), ..self.clone() }
    }

    /// Folds SQLite's log into its file, if no other process has it open.
    pub async fn close(&self) {
        self.pool.close().await;
        if let Some(leases) = &self.leases {
            leases.pool.close().await;
        }
    }
}

fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

fn time(row: &sqlx::any::AnyRow, column: &str) -> Result<Option<Timestamp>> {
    Ok(sqlx::Row::try_get::<Option<i64>, _>(row, column)?.map(Timestamp::from_microsecond).transpose()?)
}

/// Whether an error is the repository's, and not that of what was asked of it.
pub fn has_failed(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<sqlx::Error>())
}

/// Adds to a counter, and holds its lock until the transaction ends.
async fn add(transaction: &mut Transaction, counter: &str, step: i64) -> Result<i64> {
    let update = sqlx::query_scalar("UPDATE counter SET value = value + $1 WHERE name = $2 RETURNING value");
    Ok(update.bind(step).bind(counter).fetch_one(&mut **transaction).await?)
}
