//! The standard `sql` plugin. `docs/sql.md` is its manual.

mod batchlet;
mod claim;
mod key_order;
mod partitioner;
mod reader;
mod source;
mod split;
mod writer;

use batchbox_lexer::Dialect;
use batchbox_sdk::schemars::JsonSchema;
use batchbox_sdk::serde::Deserialize;
use batchbox_sdk::serde_json::{Map, Value as Json};
use batchbox_sdk::{Chunk, Error, Result, Value, export, sql};

export!(reader: reader::SqlReader, name = "sql");
export!(splitter: reader::SqlReader);
export!(writer: writer::SqlWriter, name = "sql");
export!(batchlet: batchlet::SqlBatchlet, name = "sql");
export!(partitioner: partitioner::SqlPartitioner, name = "sql");

/// One text, or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "batchbox_sdk::serde", untagged)]
#[schemars(crate = "batchbox_sdk::schemars", inline)]
enum Several {
    One(String),
    List(Vec<String>),
}

impl Several {
    fn list(several: Option<Self>) -> Vec<String> {
        match several {
            Some(Self::One(one)) => vec![one],
            Some(Self::List(list)) => list,
            None => Vec::new(),
        }
    }
}

fn wrong(message: impl std::fmt::Display) -> Error {
    Error::new("job.settings", message)
}

/// All rows of a query that should have few.
fn fetch(query: &str, values: &Chunk) -> Result<Chunk> {
    let rows = sql::chunks::query(query, values, u32::MAX)?;
    if rows.more { Err(wrong("the query gives too many rows")) } else { Ok(rows.items) }
}

fn dialect() -> Dialect {
    if sql::chunks::dialect().is_some_and(|name| name == "sqlite") { Dialect::Sqlite } else { Dialect::Postgres }
}

/// A row, as values for later SQL. Those have no types, and SQLite converts none, so there they are as it keeps them.
fn values(rows: &Chunk, row: usize) -> Map<String, Json> {
    let is_sqlite = dialect() == Dialect::Sqlite;
    let json = |value: Value<'_>| match value {
        Value::Timestamp(_) if is_sqlite => value.to_string().replace('T', " ").replace('Z', "").into(),
        Value::Decimal(number) if is_sqlite && number.units().unsigned_abs() < 10_u128.pow(15) => {
            number.normalize().to_string().parse().unwrap_or(value.to_json())
        }
        _ => value.to_json(),
    };
    rows.columns.iter().map(|column| (column.name.clone(), json(column.get(row)))).collect()
}
