//! Checks, before a chunk commits, that its writes have not changed which rows a keyset reader has yet to read.
//!
//! If the key consists of columns of one table, the check takes time in proportion to the chunk:
//! SQLite logs new keys with temporary triggers, and PostgreSQL compares its row counters with the chunk's key range.
//! For a computed key, the unread rows are counted before and after the writes.

mod postgres;
mod sqlite;

use batchbox_items::{Chunk, Error, Value};

use super::table::quote;
use super::{CONFLICT, Connection, Dialect};

/// The total size of the pages that a reader may register for one chunk.
const MAX_PAGE_BYTES: usize = 64 << 20;

/// The arguments of `guard-key` in `wit/capabilities.wit`.
pub struct KeyPage {
    pub source: String,
    pub key: Vec<String>,
    pub fetched_condition: String,
    pub unread_condition: String,
    /// One item, with the reader's values and the job's.
    pub values: Chunk,
}

#[derive(Default)]
pub struct KeyGuard {
    pages: Vec<KeyPage>,
    page_bytes: usize,
    strategy: Option<Strategy>,
    /// The source that `strategy` was chosen for.
    strategy_source: String,
    /// Whether the last check could not decide, so that its chunk must be repeated.
    pub(super) needs_repeat: bool,
}

enum Strategy {
    Triggers(sqlite::KeyLog),
    Counters(postgres::KeyTable),
    Recount { unread_count: i64 },
}

impl KeyPage {
    fn get_size(&self) -> usize {
        size_of::<Self>()
            + self.source.len()
            + self.key.iter().map(String::len).sum::<usize>()
            + self.fetched_condition.len()
            + self.unread_condition.len()
            + self.values.size()
    }

    fn format_key(&self) -> String {
        self.key.iter().map(|name| quote(name)).collect::<Vec<_>>().join(", ")
    }

    /// Returns a query for the key columns of all rows of the source.
    fn build_key_query(&self) -> String {
        format!("SELECT {} FROM ({}) AS source", self.format_key(), self.source)
    }

    fn count_unread_rows(&self, connection: &mut Connection) -> Result<i64, Error> {
        self.count_rows(connection, &format!("({}) AS source", self.source), &self.unread_condition)
    }

    fn count_rows(&self, connection: &mut Connection, rows: &str, condition: &str) -> Result<i64, Error> {
        let query = format!("SELECT count(*) FROM {rows} WHERE {condition}");
        Ok(get_integer(&connection.fetch_rows(&query, &self.values)?, 0))
    }

    /// Fails if `query` gives a row, which holds the new key of an updated row.
    fn refuse_changed_key(&self, connection: &mut Connection, query: &str) -> Result<(), Error> {
        let Some(value) = self.find_first_row(connection, query)? else { return Ok(()) };
        let key = self.key.join(", ");
        let message = format!(
            "the step changes the reader's key ({key}) of a row to ({value}), so rows could be read twice or never; \
             give the reader a `key` that the step does not change"
        );
        Err(Error::new("job.key", message))
    }

    /// Fails if `query` gives a row, which holds the key of an inserted row.
    fn refuse_inserted_key(&self, connection: &mut Connection, query: &str) -> Result<(), Error> {
        let Some(value) = self.find_first_row(connection, query)? else { return Ok(()) };
        let key = self.key.join(", ");
        let message = format!(
            "the step writes a row with the key ({key}) = ({value}), which its reader would read later; \
             give the reader a `where` that excludes the new rows, or another `key`"
        );
        Err(Error::new("job.key", message))
    }

    fn find_first_row(&self, connection: &mut Connection, query: &str) -> Result<Option<String>, Error> {
        let rows = connection.fetch_rows(&format!("{query} LIMIT 1"), &self.values)?;
        let format_row = || rows.columns.iter().map(|column| column.get(0).to_string()).collect::<Vec<_>>().join(", ");
        Ok((rows.len > 0).then(format_row))
    }
}

fn get_integer(row: &Chunk, column_index: usize) -> i64 {
    if let Value::Int(value) = row.columns[column_index].get(0) { value } else { 0 }
}

impl KeyGuard {
    pub(super) fn add_page(&mut self, page: KeyPage) -> Result<(), Error> {
        self.page_bytes += page.get_size();
        if self.page_bytes > MAX_PAGE_BYTES {
            let message = format!("the arguments of `guard-key` exceed {} MiB in one chunk", MAX_PAGE_BYTES >> 20);
            return Err(Error::new("limit.returned", message));
        }
        self.pages.push(page);
        Ok(())
    }

    pub(super) fn has_pages(&self) -> bool {
        !self.pages.is_empty()
    }

    pub(super) fn drop_pages(&mut self, retained_count: usize) {
        self.pages.drain(..self.pages.len().saturating_sub(retained_count));
        self.page_bytes = self.pages.iter().map(KeyPage::get_size).sum();
    }

    /// Records the state before the chunk's writes.
    pub fn record_baseline(&mut self, connection: &mut Connection) -> Result<(), Error> {
        let Some(last_page) = self.pages.last() else { return Ok(()) };
        let strategy = match &mut self.strategy {
            Some(strategy) if self.strategy_source == last_page.source => strategy,
            strategy => {
                let table_strategy = match connection.get_dialect() {
                    Dialect::Sqlite => sqlite::KeyLog::plan(connection, last_page)?.map(Strategy::Triggers),
                    Dialect::Postgres => postgres::KeyTable::find(connection, last_page)?.map(Strategy::Counters),
                };
                self.strategy_source.clone_from(&last_page.source);
                strategy.insert(table_strategy.unwrap_or(Strategy::Recount { unread_count: 0 }))
            }
        };
        match strategy {
            Strategy::Triggers(log) => log.install(connection),
            Strategy::Counters(table) => table.record_baseline(connection, &self.pages),
            Strategy::Recount { unread_count } => {
                *unread_count = last_page.count_unread_rows(connection)?;
                Ok(())
            }
        }
    }

    /// Fails if the writes since [`Self::record_baseline`] have changed a key, or have added an unread row.
    pub fn check(&mut self, connection: &mut Connection) -> Result<(), Error> {
        let Some((last_page, strategy)) = self.pages.last().zip(self.strategy.as_mut()) else { return Ok(()) };
        match strategy {
            Strategy::Triggers(log) => log.check(connection, last_page),
            Strategy::Counters(table) => table.check(connection, &self.pages).map(|repeat| self.needs_repeat = repeat),
            Strategy::Recount { unread_count } => {
                let added_count = last_page.count_unread_rows(connection)? - *unread_count;
                if added_count <= 0 {
                    return Ok(());
                }
                // In PostgreSQL another client may have added them, and then a retry succeeds.
                let kind = if connection.get_dialect() == Dialect::Postgres { CONFLICT } else { "job.key" };
                let key = last_page.key.join(", ");
                let message = format!(
                    "the chunk's writes add {added_count} rows to those that are unread by the key ({key}); \
                     give the reader a `key` that the step does not change"
                );
                Err(Error::new(kind, message))
            }
        }
    }
}
