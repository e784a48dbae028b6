//! Connecting to a repository, and bringing its schema up to date.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{Executor, SqlStr, raw_sql};
use tokio::sync::OnceCell;

use super::lease::Leases;
use super::postgres::PostgresPool;
use super::{Pool, Repository};
use crate::address::{Address, Url};

const MIGRATIONS: &[&str] =
    &[include_str!("../../../migrations/0001_repository.sql"), include_str!("../../../migrations/0002_restarts.sql")];

/// A repository that is opened when it is first needed.
#[derive(Clone)]
pub struct Lazy {
    shared: Arc<Shared>,
    pub tenant: Arc<str>,
}

struct Shared {
    address: Address,
    lease: Duration,
    connections: u32,
    opened: OnceCell<Repository>,
}

impl Lazy {
    /// An owner that is silent for `lease` is given up. SQLite has one connection whatever `connections` says.
    pub fn new(address: Address, lease: Duration, connections: u32) -> Self {
        Self { shared: Arc::new(Shared { address, lease, connections, opened: OnceCell::new() }), tenant: "".into() }
    }

    pub fn of(&self, tenant: &str) -> Self {
        Self { tenant: tenant.into(), ..self.clone() }
    }

    /// Creates and migrates it as needed.
    pub async fn open(&self) -> Result<Repository> {
        let Shared { address, lease, connections, opened } = &*self.shared;
        let open = || async {
            match address {
                Address::Sqlite(path) => {
                    sqlite(path).await.with_context(|| format!("cannot open the repository {}", path.display()))
                }
                Address::Postgres(url) => {
                    postgres(url, *lease, *connections).await.context("cannot open the repository")
                }
            }
        };
        Ok(opened.get_or_try_init(open).await?.of(&self.tenant))
    }

    /// Whether opening it would create a file.
    pub fn is_missing(&self) -> bool {
        matches!(&self.shared.address, Address::Sqlite(path) if !path.exists())
    }

    pub async fn close(&self) {
        if let Some(repository) = self.shared.opened.get() {
            repository.close().await;
        }
    }
}

fn migrator() -> Migrator {
    let migration =
        |(version, sql)| Migration::new(version, "".into(), MigrationType::Simple, SqlStr::from_static(sql), false);
    Migrator::with_migrations((1..).zip(MIGRATIONS.iter().copied()).map(migration).collect())
}

async fn sqlite(path: &Path) -> Result<Repository> {
    let folder = path.with_added_extension("locks");
    fs::create_dir_all(&folder)?;
    // SQLite has no lock for migrations, and does not wait for one when it turns WAL on.
    let opening = File::create(folder.join("opening"))?;
    opening.lock()?;

    let encoded: Vec<_> =
        path.iter().skip(1).map(|part| percent_encode(part.as_encoded_bytes(), NON_ALPHANUMERIC).to_string()).collect();
    sqlx::any::install_default_drivers();
    let pool = AnyPoolOptions::new()
        .max_connections(1)
        // Writers wait for those of other processes.
        .after_connect(|connection, _| {
            Box::pin(async { raw_sql("PRAGMA busy_timeout = 60000").execute(connection).await.map(drop) })
        })
        .test_before_acquire(false)
        .acquire_timeout(Duration::from_secs(600))
        .connect(&format!("sqlite:///{}?mode=rwc", encoded.join("/")))
        .await?;
    // The file remembers WAL. Migrations need no syncs of their own: the log keeps their order, and
    // the first real commit syncs them with it. FULL is also what a new connection starts with.
    pool.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL").await?;
    migrator().run_direct(None, &mut *pool.acquire().await?, false).await?;
    pool.execute("PRAGMA synchronous = FULL").await?;
    Ok(Repository { pool: Pool::Sqlite(pool), tenant: "".into(), owners: folder.join("owner"), leases: None })
}

async fn postgres(url: &Url, lease: Duration, connections: u32) -> Result<Repository> {
    let config = Arc::new(url.resolve()?);
    let pool = PostgresPool::new(config.clone(), connections, lease);
    pool.connect().await?;
    pool.migrate(&migrator()).await?;
    let leases = Leases { pool: Pool::Postgres(PostgresPool::new(config, 1, lease)), length: lease };
    Ok(Repository {
        pool: Pool::Postgres(pool),
        tenant: "".into(),
        owners: std::env::temp_dir().join("batchbox-owner"),
        leases: Some(leases),
    })
}
