//! The checkpoint table, in the database that a step writes to.
//!
//! It has a row for each part of a step. Every transaction of the part advances that row, on condition of
//! its fence and its sequence number, so the row says exactly which chunks the database holds.

use std::time::Duration;

use batchbox_items::{Chunk, Column, Error, Value};
use sha2::{Digest, Sha256};

use super::connection::{Arguments, Connection};
use super::transaction::Writer;
use super::{CHECKPOINT_TABLE, Dialect, Pool, Statement, Terms, Transaction, postgres};

const COLUMNS: &str = "(
    job       TEXT NOT NULL,
    identity  TEXT NOT NULL,
    step      TEXT NOT NULL,
    part      BIGINT NOT NULL,
    fence     BIGINT NOT NULL,
    sequence  BIGINT NOT NULL DEFAULT 0,
    execution TEXT NOT NULL DEFAULT '',
    record    TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (job, identity, step, part)
)";

const OF_STEP: &str = "job = :job AND identity = :identity AND step = :step";

/// What the rows are of.
pub struct Work {
    pub job: String,
    pub identity: String,
    pub step: String,
    /// The random ids of the instance and of the execution.
    pub instance: String,
    pub execution: String,
    /// Whether the step is refused a table that a commit does not cover, such as an unlogged one.
    pub requires_exactly_once: bool,
}

/// A part's row. Its sequence number is 0 until it has committed.
pub struct Stored {
    pub part: i64,
    pub sequence: i64,
    pub execution: String,
    pub record: String,
}

pub struct Checkpoints {
    pool: Pool,
    work: Work,
    fence: i64,
    /// Starts the labels of this step's transactions, in all executions of its instance.
    label: String,
}

impl Checkpoints {
    pub fn new(pool: Pool, work: Work) -> Self {
        let digest = hex::encode(Sha256::digest(format!("{} {}", work.instance, work.step)));
        Self { pool, work, fence: fastrand::i64(1..), label: format!("batchbox {}", &digest[..16]) }
    }

    /// Its server ends it after `idle`.
    pub fn transaction(&self, part: u32, idle: Duration) -> Transaction {
        let label = format!("{} {part} {:x}.", self.label, self.fence);
        let writer = Writer { label, idle, requires_exactly_once: self.work.requires_exactly_once };
        Transaction::writing(self.pool.clone(), writer)
    }

    /// Ends the transactions of earlier holders of `only` one part, or of all. Committing the one returned fences those
    /// off.
    pub async fn seize(&self, only: Option<u32>) -> Result<(Transaction, Vec<Stored>), Error> {
        let mut transaction = self.transaction(only.unwrap_or(0), Terms::of_host().time);
        let (label, part) = only.map(|part| (format!(" {part} "), format!("AND part = {part}"))).unwrap_or_default();
        if self.pool.database.dialect() == Dialect::Postgres {
            self.run(&mut transaction, &postgres::ending(&(self.label.clone() + &label)), &[]).await?;
        }
        let seize = format!(
            "UPDATE TABLE SET fence = :fence WHERE {OF_STEP} {part} RETURNING part, sequence, execution, record"
        );
        let rows = self.run(&mut transaction, &seize, &[]).await?;
        let stored =
            (0..rows.len as usize).filter_map(|row| match [0, 1, 2, 3].map(|index| rows.columns[index].get(row)) {
                [Value::Int(part), Value::Int(sequence), execution, record] => {
                    Some(Stored { part, sequence, execution: execution.to_string(), record: record.to_string() })
                }
                _ => None,
            });
        Ok((transaction, stored.collect()))
    }

    /// Replaces the seized rows with those of `parts` that have committed nothing.
    pub async fn reset(&self, parts: usize) -> Result<(), Error> {
        let mut transaction = self.transaction(0, Terms::of_host().time);
        self.run(&mut transaction, &format!("DELETE FROM TABLE WHERE {OF_STEP} AND fence = :fence"), &[]).await?;
        let insert = "INSERT INTO TABLE (job, identity, step, fence, part)
            WITH RECURSIVE parts (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM parts WHERE n + 1 < :parts)
            SELECT :job, :identity, :step, :fence, n FROM parts";
        let inserted = self.run(&mut transaction, insert, &[("parts", Value::Int(parts as i64))]).await;
        inserted.map_err(|error| if error.is("data") { self.taken_over() } else { error })?;
        transaction.commit()
    }

    /// Commits the transaction, with `record` as the part's checkpoint number `sequence`. After an error of the
    /// kind [`super::LOST`], only [`Self::sequence`] can tell whether it has.
    pub async fn commit(
        &self,
        transaction: &mut Transaction,
        part: u32,
        sequence: i64,
        record: &str,
    ) -> Result<(), Error> {
        let advance = format!(
            "UPDATE TABLE SET sequence = :sequence, execution = :execution, record = :record
             WHERE {OF_STEP} AND part = :part AND fence = :fence AND sequence + 1 = :sequence"
        );
        let advance =
            if self.pool.database.dialect() == Dialect::Postgres { postgres::insisting(&advance) } else { advance };
        let values =
            [("part", Value::Int(part.into())), ("sequence", Value::Int(sequence)), ("record", Value::Text(record))];
        transaction.mark();
        let committed = self.with(transaction, &advance, &values, Connection::commit_if).await?;
        committed.then(|| transaction.committed()).ok_or_else(|| self.taken_over())
    }

    /// The part's last commit. Locking the row waits for one that is under way.
    pub async fn sequence(&self, transaction: &mut Transaction, part: u32) -> Result<i64, Error> {
        let lock = format!(
            "UPDATE TABLE SET fence = fence WHERE {OF_STEP} AND part = :part AND fence = :fence RETURNING sequence"
        );
        let rows = self.run(transaction, &lock, &[("part", Value::Int(part.into()))]).await;
        transaction.roll_back();
        match rows? {
            rows if rows.len == 1
                && let Value::Int(sequence) = rows.columns[0].get(0) =>
            {
                Ok(sequence)
            }
            _ => Err(self.taken_over()),
        }
    }

    fn taken_over(&self) -> Error {
        let database = &self.pool.database.name;
        Error::new(
            "job.fenced",
            format!("another run has taken over this step's checkpoint in the database {database}"),
        )
    }

    async fn run(&self, transaction: &mut Transaction, sql: &str, more: &[(&str, Value<'_>)]) -> Result<Chunk, Error> {
        let rows = self.with(transaction, sql, more, |connection, statement, values| {
            connection.query(statement, values, usize::MAX)
        });
        Ok(rows.await?.items)
    }

    /// Gives `work` a statement in which TABLE stood for the table. That is created if it is missing.
    async fn with<T>(
        &self,
        transaction: &mut Transaction,
        sql: &str,
        more: &[(&str, Value<'_>)],
        work: impl FnOnce(&mut Connection, &Statement, &Arguments) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Work { job, identity, step, execution, .. } = &self.work;
        let texts = [("job", job), ("identity", identity), ("step", step), ("execution", execution)];
        let values =
            texts.into_iter().map(|(name, text)| (name, Value::Text(text))).chain([("fence", Value::Int(self.fence))]);
        let columns = values.chain(more.iter().copied()).map(|(name, value)| Column::of(name, value)).collect();
        let values = Chunk { len: 1, columns };
        let run = |connection: &mut Connection| {
            let table =
                connection.checkpoint_table(&format!("CREATE TABLE IF NOT EXISTS {CHECKPOINT_TABLE} {COLUMNS}"))?;
            let statement = Statement::one(&sql.replace("TABLE", &table), self.pool.database.dialect())?;
            work(connection, &statement, &Arguments::new(&statement, &values, &values)?)
        };
        transaction.run(&Terms::of_host(), run).await
    }
}
