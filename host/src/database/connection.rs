//! A connection to either kind of database. Its calls block, within the terms that it was given.

use std::collections::HashMap;
use std::sync::Arc;

use batchbox_items::{Chunk, Column, Error, Failure, Rows};

use super::fit::Misfits;
use super::postgres::Postgres;
use super::sqlite::Sqlite;
use super::table::{Bulk, Table};
use super::{Change, Failed, SCHEMA_CHANGED, Statement, Terms};

pub enum Engine {
    Postgres(Box<Postgres>),
    Sqlite(Box<Sqlite>),
}

pub struct Connection {
    pub(super) engine: Engine,
    /// PostgreSQL verifies at each write that a table's definition is still the cached one.
    tables: HashMap<String, Arc<Table>>,
}

/// The values of a statement's parameters, in the order of its names, for `len` runs of it.
pub struct Arguments<'a> {
    /// One of a single value serves all runs.
    pub columns: Vec<&'a Column>,
    pub len: u32,
    /// Whether each is one of the job's values, and no item's.
    pub of_job: Vec<bool>,
}

impl<'a> Arguments<'a> {
    /// Each parameter takes the field of `items` that has its name, or else that of `values`.
    pub fn new(statement: &Statement, items: &'a Chunk, values: &'a Chunk) -> Result<Self, Error> {
        let find = |name: &String| {
            let found = [items, values].into_iter().find_map(|chunk| Some(&chunk.columns[chunk.find(name)?]));
            found.ok_or_else(|| {
                let fields: Vec<_> = items.columns.iter().map(|column| column.name.as_str()).collect();
                let fields = if fields.is_empty() { String::new() } else { format!(" ({})", fields.join(", ")) };
                Error::new("job.sql", format!("`:{name}` is neither a field{fields} nor a parameter of the job"))
            })
        };
        let of_job = statement.names.iter().map(|name| items.find(name).is_none()).collect();
        let len = if items.columns.is_empty() { 1 } else { items.len };
        Ok(Self { columns: statement.names.iter().map(find).collect::<Result<_, _>>()?, len, of_job })
    }
}

macro_rules! either {
    ($connection:ident.$call:ident($($argument:expr),*)) => {
        match &mut $connection.engine {
            Engine::Postgres(engine) => engine.$call($($argument),*),
            Engine::Sqlite(engine) => engine.$call($($argument),*),
        }
        .map_err(|Failed(error)| error)
    };
}

impl Connection {
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine, tables: HashMap::new() }
    }

    /// Puts the host's own statements, if there are any, before the next ones, and says whose those are.
    pub(super) fn control(&mut self, script: &str, next: &Terms) -> Result<(), Error> {
        either!(self.control(script, next))
    }

    /// Waits for the host's own statements.
    pub(super) fn flush(&mut self) -> Result<(), Error> {
        either!(self.flush())
    }

    /// Commits if `update` finds a row, and returns whether it did.
    pub(super) fn commit_if(&mut self, update: &Statement, arguments: &Arguments<'_>) -> Result<bool, Error> {
        either!(self.commit_if(update, arguments))
    }

    /// The checkpoint table's name. If it is missing, `create` is run.
    pub(super) fn checkpoint_table(&mut self, create: &str) -> Result<String, Error> {
        either!(self.checkpoint_table(create))
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        match &self.engine {
            Engine::Postgres(postgres) => postgres.is_in_transaction(),
            Engine::Sqlite(sqlite) => sqlite.is_in_transaction(),
        }
    }

    /// Fails if a constraint that waits for the commit is broken now.
    pub(super) fn check_deferred(&mut self) -> Result<(), Error> {
        either!(self.check_deferred())
    }

    /// Leaves out the rows after the first `room` bytes.
    pub fn query(&mut self, statement: &Statement, arguments: &Arguments<'_>, room: usize) -> Result<Rows, Error> {
        if arguments.len != 1 {
            return Err(Error::new("job.sql", format!("a query takes one item of values, not {}", arguments.len)));
        }
        either!(self.query(statement, arguments, room))
    }

    /// Returns how many rows each run changed, or why its values do not fit.
    pub fn execute(
        &mut self,
        statement: &Statement,
        arguments: &Arguments<'_>,
    ) -> Result<Vec<Result<u64, Error>>, Error> {
        if statement.defines() {
            self.tables.clear();
        }
        let mut misfits = Misfits::new();
        let mut changed = either!(self.execute(statement, arguments, &mut misfits))?.into_iter();
        Ok((0..arguments.len)
            .map(|run| misfits.remove(&run).map_or_else(|| Ok(changed.next().unwrap_or(0)), Err))
            .collect())
    }

    pub fn table(&mut self, name: &str) -> Result<Arc<Table>, Error> {
        if let Some(table) = self.tables.get(name) {
            return Ok(table.clone());
        }
        let table = Arc::new(either!(self.table(name))?);
        // Writes are verified against the definition that was read last, under any spelling of the name.
        for cached in self.tables.values_mut().filter(|cached| cached.sql == table.sql) {
            *cached = table.clone();
        }
        self.tables.insert(name.to_owned(), table.clone());
        Ok(table)
    }

    /// Returns the rows that it has left out.
    pub fn write(&mut self, name: &str, change: &Change, rows: &Chunk) -> Result<Vec<Failure>, Error> {
        let table = self.table(name)?;
        let mut bulk = Bulk::new(&table, change, rows)?;
        if bulk.misfits.len() < rows.len as usize {
            let written = either!(self.write(&mut bulk));
            if written.as_ref().is_err_and(|error| error.is(SCHEMA_CHANGED)) {
                self.tables.clear();
            }
            written?;
        }
        Ok(bulk.misfits.into_iter().map(|(item, error)| Failure { item, error }).collect())
    }
}
