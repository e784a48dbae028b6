//! The repository's connections to PostgreSQL.
//!
//! Every statement runs in a transaction that sets what it needs locally, so a pooler in transaction mode can give
//! the server's session to another client afterwards.

mod migrations;
mod query;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sqlx::Result;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::SCHEMA;
use crate::lock;
use crate::pgwire::{self, Config, Deadline, NO_VALUES, TEXT, Wire};
use query::convert_error;
pub use query::{Query, QueryOutput};

/// A connection that was idle for longer is tested, because a firewall may have dropped it.
const IDLE_TEST_THRESHOLD: Duration = Duration::from_secs(5);

/// For that test, and for the rollback of a dropped transaction.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);

const RECONNECT_INTERVAL: Duration = Duration::from_millis(200);

pub struct PostgresPool {
    config: Arc<Config>,
    /// The statement that follows each BEGIN.
    transaction_setup: String,
    acquire_timeout: Duration,
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<IdleConnection>>,
}

struct IdleConnection {
    wire: Wire,
    since: Instant,
}

/// Dropping it closes the connection.
struct PooledConnection {
    wire: Wire,
    pool: Arc<PostgresPool>,
    _permit: OwnedSemaphorePermit,
}

pub struct PostgresTransaction {
    /// It is `None` after the future of a statement was dropped.
    connection: Option<PooledConnection>,
}

/// Runs `work` on a thread that may block. Dropping the future cancels the token that `work` receives.
async fn run_blocking<T: Send + 'static>(work: impl FnOnce(CancellationToken) -> T + Send + 'static) -> Result<T> {
    let cancellation = CancellationToken::new();
    let _guard = cancellation.clone().drop_guard();
    tokio::task::spawn_blocking(move || work(cancellation)).await.map_err(|_| sqlx::Error::WorkerCrashed)
}

impl PostgresPool {
    pub fn new(config: Arc<Config>, connection_count: u32, lease: Duration) -> Arc<Self> {
        // A process that is paused inside a transaction must not block the others.
        let transaction_setup = format!(
            "SELECT set_config('search_path', '{SCHEMA}', true),
                set_config('idle_in_transaction_session_timeout', '{}', true),
                CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END",
            (lease / 2).as_millis()
        );
        let permits = Arc::new(Semaphore::new(connection_count as usize));
        Arc::new(Self { config, transaction_setup, acquire_timeout: lease, permits, idle: Mutex::default() })
    }

    /// Opens the first connection. Unlike later ones, it is not retried.
    pub async fn connect(&self) -> Result<()> {
        let config = self.config.clone();
        let wire = run_blocking(move |_| config.connect()).await?.map_err(convert_error)?;
        lock(&self.idle).push(IdleConnection { wire, since: Instant::now() });
        Ok(())
    }

    pub fn close(&self) {
        self.permits.close();
        lock(&self.idle).clear();
    }

    /// The BEGIN is sent with the first statement.
    pub async fn begin(self: &Arc<Self>) -> Result<PostgresTransaction> {
        let acquired = tokio::time::timeout(self.acquire_timeout, self.acquire()).await;
        let mut connection = acquired.map_err(|_| sqlx::Error::PoolTimedOut)??;
        connection.wire.queue_begin()?;
        connection.wire.run_once(&self.transaction_setup, TEXT, NO_VALUES)?;
        Ok(PostgresTransaction { connection: Some(connection) })
    }

    /// Runs `query` in a transaction of its own, with one round trip.
    pub async fn run_query(self: &Arc<Self>, query: Result<Query>) -> Result<QueryOutput> {
        let query = query?;
        let run = move |wire: &mut Wire| {
            query.queue(wire)?;
            wire.run_once("END", TEXT, NO_VALUES)?;
            QueryOutput::receive(wire)
        };
        self.begin().await?.run(run).await
    }

    async fn acquire(self: &Arc<Self>) -> Result<PooledConnection> {
        let _permit = self.permits.clone().acquire_owned().await.map_err(|_| sqlx::Error::PoolClosed)?;
        loop {
            let idle = lock(&self.idle).pop();
            let wire = match idle {
                Some(IdleConnection { wire, .. }) if wire.has_unsolicited_input() => None,
                Some(IdleConnection { wire, since }) if since.elapsed() < IDLE_TEST_THRESHOLD => Some(wire),
                Some(IdleConnection { mut wire, .. }) => {
                    wire.deadline = Deadline::after(CLEANUP_TIMEOUT.min(self.acquire_timeout / 2));
                    run_blocking(move |_| wire.flush().ok().map(|()| wire)).await?
                }
                None => self.reconnect().await?,
            };
            if let Some(wire) = wire {
                return Ok(PooledConnection { wire, pool: self.clone(), _permit });
            }
        }
    }

    /// Returns `None`, after a delay, while the server is unavailable.
    async fn reconnect(&self) -> Result<Option<Wire>> {
        let config = self.config.clone();
        match run_blocking(move |_| config.connect()).await? {
            Err(error) if error.is_transient() => {
                tokio::time::sleep(RECONNECT_INTERVAL).await;
                Ok(None)
            }
            connected => connected.map(Some).map_err(convert_error),
        }
    }
}

impl PooledConnection {
    fn release(self) {
        lock(&self.pool.idle).push(IdleConnection { wire: self.wire, since: Instant::now() });
    }
}

impl PostgresTransaction {
    pub async fn run_query(&mut self, query: Result<Query>) -> Result<QueryOutput> {
        let query = query?;
        self.run(move |wire| query.queue(wire).and_then(|()| QueryOutput::receive(wire))).await
    }

    pub async fn commit(mut self) -> Result<()> {
        self.run(|wire| run_command(wire, "COMMIT")).await
    }

    pub async fn rollback(mut self) -> Result<()> {
        self.run(|wire| run_command(wire, "ROLLBACK")).await
    }

    /// Keeps the connection unless `work` has lost it or has ended the transaction.
    async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Wire) -> Result<T, pgwire::Error> + Send + 'static,
    ) -> Result<T> {
        let mut connection = self.connection.take().ok_or_else(|| io::Error::other("the transaction has ended"))?;
        let run = move |cancellation| {
            connection.wire.deadline = Deadline { cancellation, ..Deadline::after(Duration::MAX) };
            let outcome = work(&mut connection.wire);
            (connection, outcome)
        };
        let (connection, outcome) = run_blocking(run).await?;
        if connection.wire.in_transaction {
            self.connection = Some(connection);
        } else if outcome.is_ok() {
            connection.release();
        }
        outcome.map_err(convert_error)
    }
}

impl Drop for PostgresTransaction {
    fn drop(&mut self) {
        // Without a runtime, closing the connection rolls the transaction back.
        if let Some(mut connection) = self.connection.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || {
                connection.wire.deadline = Deadline::after(CLEANUP_TIMEOUT);
                if run_command(&mut connection.wire, "ROLLBACK").is_ok() {
                    connection.release();
                }
            });
        }
    }
}

fn run_command(wire: &mut Wire, sql: &str) -> Result<(), pgwire::Error> {
    wire.run_once(sql, TEXT, NO_VALUES)?;
    wire.flush()
}
