//! The databases that jobs read and write. The job repository is not one of them.
//!
//! - `pool` hands out connections, and `transaction` is all that is ever done with one.
//! - `checkpoints` is the table that makes a commit take effect once.
//! - `statement` knows SQL text; `table`, `fit`, `spelling` and `rows` know columns and values.
//! - `postgres` and `sqlite` are what differs between the two, behind `connection`.

mod checkpoints;
mod connection;
mod fit;
mod key_guard;
mod pool;
mod postgres;
mod rows;
mod source_monitor;
mod spelling;
mod sqlite;
mod statement;
mod table;
mod table_access;
mod transaction;

use std::time::{Duration, Instant};

use batchbox_items::Error;
use tokio_util::sync::CancellationToken;

pub use batchbox_lexer::{Dialect, Token, tokens};
pub use checkpoints::{Checkpoints, Stored, Work};
pub use connection::{Arguments, Connection};
pub use key_guard::{KeyGuard, KeyPage};
pub use pool::{Database, Pool};
pub use source_monitor::{MonitoredReader, Protection, SourceMonitor, StageMonitor};
pub use statement::Statement;
pub use table::Change;
pub use transaction::Transaction;

/// The kind of the error after which nothing is left of a transaction. No item is to blame for it.
pub const LOST: &str = "transient.connection";

/// The kind of the error of an item whose row has changed since it was read.
pub const CONFLICT: &str = "transient.conflict";

/// The kind of the error for a statement that was encoded for a table's earlier definition.
const SCHEMA_CHANGED: &str = "transient.schema";

/// Plugins can reach neither this table nor the schema of a repository in the same database.
const CHECKPOINT_TABLE: &str = "batchbox_checkpoint";

/// What statements may do. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Rights {
    Read,
    Lock,
    Write,
    Host,
}

impl Rights {
    pub fn require_write(self) -> Result<(), Error> {
        if self < Self::Write { Err(read_only()) } else { Ok(()) }
    }
}

/// What the statements of one call are held to.
#[derive(Clone)]
pub struct Terms {
    pub rights: Rights,
    pub began: Instant,
    pub time: Duration,
    pub lock_wait: Duration,
    pub interrupt: CancellationToken,
}

impl Terms {
    pub fn of_host() -> Self {
        let (time, lock_wait) = (Duration::from_secs(60), Duration::from_secs(10));
        Self { rights: Rights::Host, began: Instant::now(), time, lock_wait, interrupt: CancellationToken::new() }
    }

    fn are_over(&self) -> bool {
        self.began.elapsed() > self.time || self.interrupt.is_cancelled()
    }

    /// A little less than the call has, so that the database ends a slow statement before the host must
    /// drop its connection.
    fn statement_time(&self) -> Duration {
        self.time.mul_f64(0.9)
    }
}

/// An [`Error`] that `?` gives the kind that a driver's error deserves.
struct Failed(Error);

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

fn too_slow() -> Error {
    let advice = r#"to raise it, give the plugin more in limits = { time = "…" }"#;
    Error::new("limit.time", format!("a statement went over the plugin's time limit; {advice}"))
}

fn busy(cause: &str) -> Error {
    Error::new("transient.busy", format!("{cause}; `limits.lock-wait` says how long to wait for a lock"))
}

fn off_limits() -> Error {
    Error::new("job.sql", format!("a plugin cannot touch {CHECKPOINT_TABLE} or the job repository"))
}

fn read_only() -> Error {
    Error::new("job.sql", "the plugin may only read its database; `writes = true` lets it change that")
}
