//! Owning an execution.
//!
//! An owner holds a lock on a file, which the system takes away the moment its process dies. Other
//! machines go by its lease. Each of its writes first checks that the execution has not ended, so one
//! that was wrongly taken for dead can change nothing.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicI64;
use std::time::Instant;

use anyhow::{Context, Result};
use sqlx::{AnyExecutor, AssertSqlSafe, query, query_as, query_scalar};

use super::accounts::count_usage;
use super::launch::fail_steps;
use super::offers::OF_PART;
use super::rows::storable;
use super::{Ending, Execution, ExecutionId, Instance, Repository, Transaction, now};

pub(super) struct Owner {
    pub name: String,
    path: PathBuf,
    _lock: File,
}

impl Owner {
    /// Its file's path is `start` and its name.
    pub fn new(start: &Path) -> Result<Self> {
        let name = format!("{}-{:016x}", std::process::id(), fastrand::u64(..));
        let path = start.with_added_extension(&name);
        let lock = File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?;
        lock.lock()?;
        Ok(Self { name, path, _lock: lock })
    }

    /// What is left of the owner, if it is known not to be alive. Many may ask at once. Unless all owners
    /// are `local`, one that has no file here may be on another machine.
    pub fn if_dead(start: &Path, name: &str, local: bool) -> Result<Option<Self>> {
        let path = start.with_added_extension(name.replace('/', ""));
        let Some(lock) = (if local { Some(File::create(&path)?) } else { File::open(&path).ok() }) else {
            return Ok(None);
        };
        match lock.try_lock_shared() {
            Ok(()) => Ok(Some(Self { name: name.to_owned(), path, _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause.into()),
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // A file that stays behind is unlocked, which says the same as none.
        _ = fs::remove_file(&self.path);
    }
}

/// The right to write for a running execution, or as a worker for one of its partitions.
pub struct Owned {
    pub repository: Repository,
    pub execution: ExecutionId,
    pub instance: Instance,
    /// The execution that this one restarts.
    pub previous: Option<Execution>,
    /// Whether the user has accepted side inputs that have changed since the checkpoint.
    pub is_forced: bool,
    pub(super) owner: Owner,
    /// That of the execution's owner.
    pub(super) name: String,
    /// The step and the number, if it is a worker's.
    pub(super) part: Option<(String, i64)>,
    /// When it last asked for the lease that it has.
    pub(super) renewed: Mutex<Instant>,
    /// How many of its calls of [`Self::record`] have succeeded.
    pub(super) writes: AtomicI64,
}

/// What others have asked of an execution.
pub struct Orders {
    pub stop: bool,
    /// It goes up whenever a swap is asked for, refused or confirmed.
    pub swaps: i64,
}

impl Owned {
    pub(super) fn new(
        repository: &Repository,
        execution: ExecutionId,
        instance: Instance,
        previous: Option<Execution>,
        owner: Owner,
        asked: Instant,
    ) -> Self {
        Self {
            repository: repository.clone(),
            execution,
            instance,
            previous,
            is_forced: false,
            name: owner.name.clone(),
            part: None,
            owner,
            renewed: asked.into(),
            writes: 0.into(),
        }
    }

    /// Whether it is a tenant's, which has come through the queue.
    pub fn is_hosted(&self) -> bool {
        !self.repository.tenant.is_empty()
    }

    /// Tells this execution from those of all repositories.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Changes the row that it owns, and returns how many writes that has had. It fails if the row is another's now.
    pub(super) async fn update(&self, on: impl AnyExecutor<'_>, changes: &str) -> Result<i64> {
        let (table, row) = match self.part {
            Some(_) => ("part_execution", format!("{OF_PART} AND owner = $4")),
            None => ("execution", "id = $1 AND owner = $2".to_owned()),
        };
        let update = format!("UPDATE {table} SET {changes} WHERE {row} AND ended IS NULL RETURNING writes");
        let update = query_scalar(AssertSqlSafe(update)).bind(self.execution.0);
        let update = self.part.iter().fold(update, |update, (step, number)| update.bind(step).bind(number));
        update.bind(&self.owner.name).fetch_optional(on).await?.with_context(|| self.taken_for_dead())
    }

    fn taken_for_dead(&self) -> String {
        let part = self.part.as_ref().map_or_default(|(_, number)| format!("the worker of partition {number} of "));
        format!("{part}execution {} was taken for dead, and may change nothing more", self.execution)
    }

    /// Fails if the execution has another owner now.
    pub async fn check(&self) -> Result<()> {
        Ok(self.begin(0).await?.rollback().await?)
    }

    /// Begins a transaction that only the owner of a running execution gets. Its first makes the
    /// execution STARTED.
    pub(super) async fn begin(&self, writes: i64) -> Result<Transaction> {
        let mut transaction = self.repository.pool.begin().await?;
        let start = "status = CASE status WHEN 'STARTING' THEN 'STARTED' ELSE status END";
        self.update(&mut *transaction, &format!("{start}, writes = writes + {writes}")).await.map(|_| transaction)
    }

    /// The names of all of the instance's executions.
    pub async fn kin(&self) -> Result<Vec<String>> {
        let select = query_scalar("SELECT owner FROM execution WHERE instance = $1").bind(self.instance.id.0);
        Ok(select.fetch_all(&self.repository.pool).await?)
    }

    pub async fn orders(&self) -> Result<Orders> {
        let select = query_as::<_, (String, i64, i64)>(AssertSqlSafe(format!(
            "SELECT status, (SELECT count(*) + count(refusal) + count(nullif(confirmed, 0)) FROM swap WHERE instance = e.instance),
                (SELECT count(offer) FROM part_execution WHERE {OF_PART} AND owner = $4)
             FROM execution e WHERE id = $1"
        )));
        let (step, number) = self.part.clone().unwrap_or_default();
        let select = select.bind(self.execution.0).bind(step).bind(number).bind(&self.owner.name);
        let (status, swaps, offers) = select.fetch_one(&self.repository.pool).await?;
        let is_withdrawn = self.part.is_some() && offers == 0;
        Ok(Orders { stop: is_withdrawn || !matches!(status.as_str(), "STARTING" | "STARTED"), swaps })
    }

    pub(super) async fn end(
        &self,
        transaction: &mut Transaction,
        ending: &Ending,
        restart_at: Option<&str>,
    ) -> Result<()> {
        let error = ending.error.as_deref().map(storable);
        if let Some(error) = &error {
            fail_steps(transaction, self.execution, error).await?;
        }
        query(
            "UPDATE execution SET status = $1, exit_status = $2, error = $3, ended = $4, restart_at = $5 WHERE id = $6",
        )
        .bind(ending.status.to_string())
        .bind(storable(&ending.exit_status))
        .bind(error)
        .bind(now())
        .bind(restart_at)
        .bind(self.execution.0)
        .execute(&mut **transaction)
        .await?;
        if self.is_hosted() { count_usage(transaction, self.execution).await } else { Ok(()) }
    }

    /// Takes back a launch that was refused before any step began, and gives back its ids if it can.
    pub async fn withdraw(&self) -> Result<()> {
        let mut transaction = self.begin(0).await?;
        let (execution, instance) = (self.execution.0, self.instance.id.0);
        for (statement, id) in [
            ("UPDATE counter SET value = value - 1 WHERE name = 'execution' AND value = $1", execution),
            ("DELETE FROM held_lock WHERE execution = $1", execution),
            ("DELETE FROM log WHERE execution = $1", execution),
            ("DELETE FROM execution WHERE id = $1", execution),
            (
                "DELETE FROM instance WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM execution WHERE instance = $1)",
                instance,
            ),
            (
                "UPDATE counter SET value = value - 1
                 WHERE name = 'instance' AND value = $1 AND NOT EXISTS (SELECT 1 FROM instance WHERE id = $1)",
                instance,
            ),
        ] {
            query(statement).bind(id).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}
