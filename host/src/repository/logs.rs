//! The stored logs of executions.

use std::fmt;

use anyhow::Result;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{Row, query};

use super::history::case;
use super::rows::{for_rows, row};
use super::{ExecutionId, Owned, Repository, Transaction};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogLine {
    /// Orders the lines of an execution.
    #[serde(skip)]
    pub number: i64,
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub level: Level,
    pub message: String,
}

/// What has happened to the log of one source.
pub struct LogUpdate {
    pub step: String,
    pub source: String,
    /// The number of the last line that is no longer kept.
    pub drop_through: Option<i64>,
    pub lines: Vec<LogLine>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogEntry {
    pub step: String,
    pub source: String,
    #[serde(flatten)]
    pub line: LogLine,
}

impl Repository {
    /// Calls `visit` for each line, the oldest first.
    pub async fn visit_log(&self, execution: ExecutionId, mut visit: impl FnMut(LogEntry) -> Result<()>) -> Result<()> {
        let select = query("SELECT * FROM log WHERE execution = $1 ORDER BY time, number");
        let mut rows = select.bind(execution.0).fetch(&self.pool);
        while let Some(row) = rows.try_next().await? {
            let line = LogLine {
                number: row.try_get("number")?,
                time: Timestamp::from_microsecond(row.try_get("time")?)?,
                level: case(&row, "level")?,
                message: row.try_get("message")?,
            };
            visit(LogEntry { step: row.try_get("step")?, source: row.try_get("source")?, line })?;
        }
        Ok(())
    }
}

impl Owned {
    pub(super) async fn update_log(&self, transaction: &mut Transaction, update: &LogUpdate) -> Result<()> {
        let LogUpdate { step, source, drop_through, lines } = update;
        if let Some(number) = drop_through {
            let delete = query("DELETE FROM log WHERE execution = $1 AND step = $2 AND source = $3 AND number <= $4");
            delete.bind(self.execution.0).bind(step).bind(source).bind(number).execute(&mut **transaction).await?;
        }
        let rows = lines.iter().map(|LogLine { number, time, level, message }| {
            row![
                self.execution.0,
                *number,
                step.as_str(),
                source.as_str(),
                time.as_microsecond(),
                level.to_string(),
                message.as_str()
            ]
        });
        let insert = "INSERT INTO log (execution, number, step, source, time, level, message) VALUES ?";
        for_rows(transaction, insert, rows).await
    }
}
