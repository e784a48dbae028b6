//! A database for a job to work on, and a client to look at it with.

use std::sync::LazyLock;
use std::time::Duration;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, raw_sql};
use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub struct Database {
    pub url: String,
}

pub enum Client {
    Postgres(PgConnection),
    Sqlite(rusqlite::Connection),
}

impl Database {
    pub fn at(url: String) -> Self {
        Self { url }
    }

    pub fn is_sqlite(&self) -> bool {
        self.url.starts_with("sqlite:")
    }

    /// The name of a PostgreSQL database.
    pub fn name(&self) -> &str {
        self.url.rsplit_once('/').unwrap().1
    }

    /// Sets a default for the later sessions of a PostgreSQL database.
    pub fn set_default(&self, setting: &str, value: &str) {
        self.run(&format!("ALTER DATABASE {} SET {setting} = '{value}'", self.name()));
    }

    pub fn connect(&self) -> Client {
        let Some(path) = self.url.strip_prefix("sqlite:") else {
            return Client::Postgres(RUNTIME.block_on(PgConnection::connect(&self.url)).unwrap());
        };
        let connection = rusqlite::Connection::open(path).unwrap();
        connection.busy_timeout(Duration::from_secs(60)).unwrap();
        Client::Sqlite(connection)
    }

    /// See [`Client::run`].
    #[track_caller]
    pub fn run(&self, sql: &str) -> String {
        self.connect().run(sql)
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.run(sql).parse().unwrap()
    }

    /// The table `t` must hold each of these ids once, and no others.
    #[track_caller]
    pub fn holds(&self, ids: impl IntoIterator<Item = i64>) {
        let (found, expected) =
            (self.run("SELECT id FROM t ORDER BY id"), ids.into_iter().map(|id| id.to_string()).collect::<Vec<_>>());
        assert!(
            found == expected.join(" "),
            "{} rows in place of {}: {found:.500}",
            found.split(' ').count(),
            expected.len()
        );
    }
}

impl Client {
    /// Runs statements, and returns their rows with spaces between them and commas between their values.
    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        let rows: Vec<Vec<String>> = match self {
            Self::Postgres(connection) => {
                let rows = RUNTIME.block_on(raw_sql(AssertSqlSafe(sql)).fetch_all(connection)).unwrap();
                let value = |row: &sqlx::postgres::PgRow, index| {
                    row.get_unchecked::<Option<String>, _>(index).unwrap_or("NULL".to_owned())
                };
                rows.iter().map(|row| (0..row.len()).map(|index| value(row, index)).collect()).collect()
            }
            Self::Sqlite(connection) => {
                let (mut statements, mut all) = (rusqlite::Batch::new(connection, sql), Vec::new());
                while let Some(mut statement) = statements.next().unwrap() {
                    let count = statement.column_count();
                    let rows = statement
                        .query_map([], |row| Ok((0..count).map(|index| text(row.get_unwrap(index))).collect()));
                    all.extend(rows.unwrap().map(Result::unwrap));
                }
                all
            }
        };
        rows.iter().map(|row| row.join(",")).collect::<Vec<_>>().join(" ")
    }
}

fn text(value: Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Integer(value) => value.to_string(),
        Value::Real(value) => value.to_string(),
        Value::Text(text) => text,
        Value::Blob(bytes) => hex::encode(bytes),
    }
}

/// As SQL for both databases, a table `n` of the numbers `id` from 1 to `last`.
pub fn numbers(last: u32) -> String {
    format!("WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {last})")
}
