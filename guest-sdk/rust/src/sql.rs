//! The database that a plugin's `database` key grants.
//!
//! A statement takes values as `:name`, from the fields of an item. `&()` is no values.

use std::cell::Cell;

/// The calls of `wit/capabilities.wit`, on whole chunks.
pub use crate::host::sql as chunks;
use crate::{Chunk, Column, Error, Failure, Item, Result};

thread_local! {
    static CHANGES: Cell<u32> = const { Cell::new(0) };
}

/// All rows of a query, or of a change with RETURNING.
pub fn query<'a, T: for<'rows> Item<'rows>>(statement: &str, values: &impl Item<'a>) -> Result<Vec<T>> {
    let rows = chunks::query(statement, &chunk(std::slice::from_ref(values)), u32::MAX);
    let rows = if statement.to_ascii_lowercase().contains("returning") { changing(rows) } else { rows }?;
    if rows.more {
        return Err(Error::new("limit.returned", "the query's rows take more than the plugin's `returned` limit"));
    }
    let columns = T::find(&rows.items)?;
    (0..rows.items.len as usize).map(|row| T::get(&columns, row)).collect()
}

/// Returns how many rows it has changed.
pub fn execute<'a>(statement: &str, values: &impl Item<'a>) -> Result<u64> {
    changing(chunks::execute(statement, &chunk(std::slice::from_ref(values))))?.into_iter().sum()
}

/// Adds rows in bulk. The error is that of the first that was left out.
pub fn insert<'a>(table: &str, rows: &[impl Item<'a>]) -> Result<()> {
    written(chunks::insert(table, &chunk(rows)))
}

/// As [`insert`], but an item whose `key` a row has already updates that row. An empty key is the primary key.
pub fn upsert<'a>(table: &str, key: &[String], rows: &[impl Item<'a>]) -> Result<()> {
    written(chunks::upsert(table, key, &chunk(rows)))
}

/// As [`upsert`], but each item must find its row, and that must have the item's value in the column `version`.
pub fn update<'a>(table: &str, key: &[String], version: Option<&str>, rows: &[impl Item<'a>]) -> Result<()> {
    written(chunks::update(table, key, version, &chunk(rows)))
}

fn written(outcome: Result<Vec<Failure>>) -> Result<()> {
    changing(outcome)?.into_iter().try_for_each(|refused| Err(refused.error))
}

fn chunk<'a, T: Item<'a>>(items: &[T]) -> Chunk {
    let mut columns = T::columns(items.len());
    items.iter().for_each(|item| item.push(&mut columns));
    Chunk { len: if columns.is_empty() { 0 } else { items.len() as u32 }, columns }
}

fn changing<T>(outcome: Result<T>) -> Result<T> {
    outcome.inspect(|_| CHANGES.set(CHANGES.get().wrapping_add(1)))
}

/// Does one item's work. If that fails after changing the database, the outer error must end the call, so
/// that the host takes the change back.
#[inline(always)]
pub(crate) fn one_item<T>(work: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
    let before = CHANGES.get();
    match work() {
        Err(error) if CHANGES.get() != before => Err(error),
        outcome => Ok(outcome),
    }
}

impl Item<'_> for () {
    type Columns = ();

    fn find(_: &Chunk) -> Result<()> {
        Ok(())
    }

    fn get((): &(), _: usize) -> Result<()> {
        Ok(())
    }

    fn columns(_: usize) -> Vec<Column> {
        Vec::new()
    }

    fn push(&self, _: &mut [Column]) {}
}
