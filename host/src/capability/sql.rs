//! The `sql` capability.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use batchbox_items::{Chunk, Error, Failure, Reading, Rows, Table};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::bindings::batchbox::plugin::sql;
use super::{Abort, Answer, Capabilities};
use crate::database::{
    Arguments, Change, Connection, Dialect, KeyPage, Pool, Rights, StageMonitor, Statement, Terms, Transaction,
};

/// One plugin's way to its database.
#[derive(Clone)]
pub struct Access {
    transaction: Arc<Mutex<Transaction>>,
    dialect: Dialect,
    /// The job's values for `:name` and `${…}`.
    values: Arc<Chunk>,
    reading: Reading,
    /// Set while a chunk is tried again after a conflict.
    contended: Arc<AtomicBool>,
    terms: Terms,
    /// The most that a query may return.
    room: usize,
    monitor: Option<StageMonitor>,
}

/// A plugin's place in its chunk's transaction.
pub struct Share {
    pub transaction: Arc<Mutex<Transaction>>,
    pub rights: Rights,
    pub reading: Reading,
    pub contended: Arc<AtomicBool>,
}

impl Access {
    /// With no `share`, it only reads, in a transaction for each call.
    pub fn new(pool: Pool, values: Arc<Chunk>, share: Option<Share>) -> Self {
        let dialect = pool.database.dialect();
        let Share { transaction, rights, reading, contended } = share.unwrap_or_else(|| Share {
            transaction: Arc::new(Mutex::new(Transaction::reading(pool))),
            rights: Rights::Read,
            reading: Reading::Ahead,
            contended: Arc::default(),
        });
        Self {
            transaction,
            dialect,
            values,
            reading,
            contended,
            terms: Terms { rights, ..Terms::of_host() },
            room: 0,
            monitor: None,
        }
    }

    pub fn with_monitor(self, monitor: Option<StageMonitor>) -> Self {
        Self { monitor, ..self }
    }

    pub fn begin_call(&mut self, time: Duration, lock_wait: Duration, room: usize, interrupt: CancellationToken) {
        (self.terms, self.room) =
            (Terms { rights: self.terms.rights, began: Instant::now(), time, lock_wait, interrupt }, room);
    }

    /// An error is that of the call.
    pub fn end_call(&self) -> Result<(), Error> {
        let mut transaction = self.transaction.blocking_lock();
        if self.reading == Reading::Ahead {
            transaction.roll_back();
        }
        transaction.check()
    }

    /// See [`Transaction::mark`].
    pub fn mark(&self) {
        self.transaction.blocking_lock().mark();
    }

    /// See [`Transaction::undo`].
    pub fn undo(&self) {
        self.transaction.blocking_lock().undo();
    }

    async fn run<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T, Error>) -> Result<T, Error> {
        self.transaction.lock().await.run(&self.terms, work).await
    }

    /// As [`Self::run`], for `work` that runs `statement` and so accesses tables.
    async fn run_monitored<T>(
        &self,
        statement: &str,
        work: impl FnOnce(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match &self.monitor {
            Some(monitor) => self.run(|connection| monitor.observe(connection, statement, work)).await,
            None => self.run(work).await,
        }
    }

    fn declare_version_check(&self) {
        if let Some(monitor) = &self.monitor {
            monitor.declare_version_check();
        }
    }

    fn guard_key(&self, mut page: KeyPage) -> Result<(), Error> {
        let Some(monitor) = self.monitor.as_ref().filter(|_| self.reading != Reading::Ahead) else { return Ok(()) };
        if page.key.is_empty() || page.values.len != 1 {
            return Err(Error::new("job.sql", "`guard-key` needs at least one `key` column and one item of `values`"));
        }
        let KeyPage { source, fetched_condition, unread_condition, .. } = &page;
        let query = format!("SELECT 1 FROM ({source}) AS source WHERE {fetched_condition} AND {unread_condition}");
        Statement::one(&query, self.dialect)?.permit(Rights::Read)?;
        let job_values = self.values.columns.iter().filter(|column| page.values.find(&column.name).is_none());
        let job_values: Vec<_> = job_values.cloned().collect();
        page.values.columns.extend(job_values);
        monitor.add_page(page)
    }

    async fn query(&self, text: &str, values: &Chunk, room: usize) -> Result<Rows, Error> {
        let statement = Statement::one(text, self.dialect)?;
        statement.permit(self.terms.rights)?;
        let arguments = Arguments::new(&statement, values, &self.values)?;
        self.run_monitored(text, |connection| connection.query(&statement, &arguments, room.min(self.room))).await
    }

    async fn execute(&self, text: &str, values: &Chunk) -> Result<Vec<Result<u64, Error>>, Error> {
        if !values.columns.is_empty() {
            return self.execute_one(&Statement::one(text, self.dialect)?, values).await;
        }
        let mut changed = 0;
        for statement in Statement::all(text, self.dialect) {
            let counted = self.execute_one(&statement, values).await?.into_iter().sum::<Result<u64, _>>()?;
            changed += if statement.counts_changes() { counted } else { 0 };
        }
        Ok(vec![Ok(changed)])
    }

    async fn execute_one(&self, statement: &Statement, values: &Chunk) -> Result<Vec<Result<u64, Error>>, Error> {
        self.terms.rights.require_write()?;
        statement.permit(self.terms.rights)?;
        if values.len == 0 && !values.columns.is_empty() {
            return Ok(Vec::new());
        }
        let arguments = Arguments::new(statement, values, &self.values)?;
        self.run_monitored("", |connection| connection.execute(statement, &arguments)).await
    }

    async fn find_table(&self, name: &str) -> Result<Table, Error> {
        let table = self.run(|connection| connection.table(name)).await?;
        Ok(Table { sql: table.sql.clone(), primary_key: table.primary_key() })
    }

    async fn write(&self, table: &str, change: Change, items: &Chunk) -> Result<Vec<Failure>, Error> {
        self.terms.rights.require_write()?;
        if matches!(change, Change::Update { version: Some(_), .. }) {
            self.declare_version_check();
        }
        self.run_monitored("", |connection| connection.write(table, &change, items)).await
    }
}

impl Capabilities {
    /// `given` is from the plugin, so it is checked first.
    fn sql(&self, given: &Chunk) -> Result<&Access, Abort> {
        given.check().map_err(|fault| {
            Abort(Error::new("plugin.invalid", format!("the plugin gave malformed values: {fault}")))
        })?;
        self.grants.sql.as_ref().ok_or_else(|| Abort(Error::new("job.settings", "the plugin was given no `database`")))
    }
}

impl sql::Host for Capabilities {
    async fn dialect(&mut self) -> wasmtime::Result<Option<String>> {
        let name = |access: &Access| if access.dialect == Dialect::Postgres { "postgresql" } else { "sqlite" };
        Ok(self.grants.sql.as_ref().map(name).map(str::to_owned))
    }

    async fn how_to_read(&mut self) -> wasmtime::Result<Reading> {
        let Access { reading, contended, monitor, .. } = self.sql(&Chunk::default())?;
        let needs_locks = contended.load(SeqCst) || monitor.as_ref().is_some_and(StageMonitor::requires_row_locks);
        Ok(if *reading == Reading::Within && needs_locks { Reading::LockingIfAble } else { *reading })
    }

    async fn declare_version_check(&mut self) -> wasmtime::Result<()> {
        self.sql(&Chunk::default())?.declare_version_check();
        Ok(())
    }

    async fn guard_key(
        &mut self,
        source: String,
        key: Vec<String>,
        fetched_condition: String,
        unread_condition: String,
        values: Chunk,
    ) -> Answer<()> {
        let access = self.sql(&values)?;
        Ok(access.guard_key(KeyPage { source, key, fetched_condition, unread_condition, values }))
    }

    async fn query(&mut self, statement: String, values: Chunk, max_bytes: u32) -> Answer<Rows> {
        let access = self.sql(&values)?;
        Ok(access.query(&statement, &values, max_bytes as usize).await)
    }

    async fn execute(&mut self, statement: String, values: Chunk) -> Answer<Vec<Result<u64, Error>>> {
        let access = self.sql(&values)?;
        Ok(access.execute(&statement, &values).await)
    }

    async fn find_table(&mut self, name: String) -> Answer<Table> {
        let access = self.sql(&Chunk::default())?;
        Ok(access.find_table(&name).await)
    }

    async fn insert(&mut self, table: String, items: Chunk) -> Answer<Vec<Failure>> {
        let access = self.sql(&items)?;
        Ok(access.write(&table, Change::Insert, &items).await)
    }

    async fn upsert(&mut self, table: String, key: Vec<String>, items: Chunk) -> Answer<Vec<Failure>> {
        let access = self.sql(&items)?;
        Ok(access.write(&table, Change::Upsert { key }, &items).await)
    }

    async fn update(
        &mut self,
        table: String,
        key: Vec<String>,
        version: Option<String>,
        items: Chunk,
    ) -> Answer<Vec<Failure>> {
        let access = self.sql(&items)?;
        Ok(access.write(&table, Change::Update { key, version }, &items).await)
    }
}
