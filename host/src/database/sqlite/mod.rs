//! SQLite. It runs on the caller's thread.

mod origin;
mod turns;
mod values;
mod watch;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use batchbox_items::{Error, Rows, Type};
use rusqlite::{CachedStatement, Connection, ErrorCode, OpenFlags, ffi};

pub use turns::Turns;

use super::connection::Arguments;
use super::fit::Misfits;
use super::rows::Collector;
use super::table::{Bulk, Field, Table, no_table, quote};
use super::table_access::AccessedTables;
use super::{CHECKPOINT_TABLE, Change, Failed, Rights, Statement, Terms, busy, off_limits, read_only, too_slow};
use values::{Bound, declared, read, respelt};
use watch::Watch;

/// EXTRA also syncs the folder of a journal that is deleted, without which a commit could be undone.
const ON_OPEN: &str = "PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA";

/// The number of statements whose tables are remembered, before they are all compiled again.
const MAX_KNOWN_STATEMENTS: usize = 200;

pub struct Sqlite {
    connection: Connection,
    watch: Watch,
    has_checkpoint_table: bool,
    /// The queries of [`Self::check_spelling`] that have found no fault.
    checked: HashSet<String>,
    /// SQLite reports a statement's tables only when it compiles it, and not when the statement is reused.
    tables_by_statement: RefCell<HashMap<String, AccessedTables>>,
    transaction_tables: RefCell<AccessedTables>,
}

impl From<rusqlite::Error> for Failed {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match &error {
            rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error.code), msg.clone()),
            error => (error.sqlite_error_code(), error.to_string()),
        };
        Self(match code {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => busy(&message),
            Some(ErrorCode::OperationInterrupted) => too_slow(),
            Some(ErrorCode::AuthorizationForStatementDenied) => off_limits(),
            Some(ErrorCode::ConstraintViolation) => Error::new("data.constraint", message),
            Some(ErrorCode::TypeMismatch | ErrorCode::TooBig) => Error::new("data.value", message),
            Some(ErrorCode::Unknown) | None => Error::new("job.sql", message),
            Some(_) => Error::new("io.database", message),
        })
    }
}

impl Sqlite {
    pub(super) fn open(path: &Path, creates: bool) -> Result<Self, Failed> {
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, creates);
        // The driver's message has the path, which is part of the URL.
        let cannot_open = |_| Error::new("io.database", "its file is missing, or cannot be opened");
        let mut connection = Connection::open_with_flags(path, flags).map_err(cannot_open)?;
        let watch = Watch::over(&mut connection)?;
        connection.execute_batch(ON_OPEN)?;
        Ok(Self {
            connection,
            watch,
            has_checkpoint_table: false,
            checked: HashSet::new(),
            tables_by_statement: RefCell::default(),
            transaction_tables: RefCell::default(),
        })
    }

    /// A statement can end its transaction, as with ON CONFLICT ROLLBACK.
    pub fn is_in_transaction(&self) -> bool {
        !self.connection.is_autocommit()
    }

    pub(super) fn control(&mut self, script: &str, next: &Terms) -> Result<(), Failed> {
        self.watch.set(Terms { rights: Rights::Host, ..next.clone() });
        if !self.is_in_transaction() {
            self.transaction_tables.take();
        }
        self.connection.execute_batch(script)?;
        self.watch.set(next.clone());
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<(), Failed> {
        Ok(())
    }

    /// Returns whether `update` has found a row.
    pub(super) fn commit_if(&mut self, update: &Statement, arguments: &Arguments<'_>) -> Result<bool, Failed> {
        let found = self.execute(update, arguments, &mut Misfits::new())? == [1];
        if found { self.control("COMMIT", &Terms::of_host()).map(|()| true) } else { Ok(false) }
    }

    pub(super) fn check_deferred(&mut self) -> Result<(), Failed> {
        let (mut broken, mut most) = (0, 0);
        // SAFETY: the handle is open and this thread's alone, and the two counts outlive the call.
        unsafe {
            ffi::sqlite3_db_status(
                self.connection.handle(),
                ffi::SQLITE_DBSTATUS_DEFERRED_FKS,
                &mut broken,
                &mut most,
                0,
            )
        };
        if broken == 0 { Ok(()) } else { Err(Error::new("data.constraint", "FOREIGN KEY constraint failed").into()) }
    }

    pub(super) fn checkpoint_table(&mut self, create: &str) -> Result<String, Failed> {
        if !self.has_checkpoint_table {
            self.has_checkpoint_table = self.connection.table_exists(Some("main"), CHECKPOINT_TABLE)?;
            self.connection.execute_batch(create)?;
        }
        Ok(format!("main.{CHECKPOINT_TABLE}"))
    }

    pub(super) fn list_accessed_tables(&self) -> AccessedTables {
        self.transaction_tables.borrow().clone()
    }

    /// Prepares `sql`, and adds its tables to those of the transaction.
    fn prepare_tracked(&self, sql: String) -> Result<CachedStatement<'_>, Failed> {
        let mut tables_by_statement = self.tables_by_statement.borrow_mut();
        if tables_by_statement.len() >= MAX_KNOWN_STATEMENTS {
            tables_by_statement.clear();
            self.connection.flush_prepared_statement_cache();
        }
        self.watch.take_compiled_tables();
        let prepared = self.connection.prepare_cached(&sql)?;
        let tables = tables_by_statement.entry(sql).or_insert_with(|| self.watch.take_compiled_tables());
        let mut transaction_tables = self.transaction_tables.borrow_mut();
        transaction_tables.read.extend(tables.read.iter().cloned());
        transaction_tables.changed.extend(tables.changed.iter().cloned());
        Ok(prepared)
    }

    fn prepare(&self, statement: &Statement) -> Result<CachedStatement<'_>, Failed> {
        let prepared = self.prepare_tracked(statement.render(|index| format!("?{}", index + 1)))?;
        if prepared.parameter_count() != statement.names.len() {
            Err(Error::new("job.sql", "values are written as :name").into())
        } else if self.watch.rights() < Rights::Write && !prepared.readonly() {
            Err(read_only().into())
        } else {
            Ok(prepared)
        }
    }

    pub(super) fn query(
        &mut self,
        statement: &Statement,
        arguments: &Arguments<'_>,
        room: usize,
    ) -> Result<Rows, Failed> {
        let mut prepared = self.prepare(statement)?;
        let (types, mut collector) = {
            let columns: Vec<_> = prepared.columns().collect();
            let types: Vec<_> =
                columns.iter().map(|column| declared(column.decl_type().unwrap_or_default()).ty).collect();
            let typed = columns.iter().zip(&types).map(|(column, ty)| (column.name(), ty.unwrap_or(Type::Text)));
            let collector = Collector::new(typed, room);
            (types, collector)
        };
        bind(&mut prepared, arguments, 0)?;
        let mut rows = prepared.raw_query();
        while let Some(row) = rows.next()?
            && collector.admit()
        {
            for (index, &ty) in types.iter().enumerate() {
                collector.push(index, read(row.get_ref(index)?, ty));
            }
        }
        Ok(collector.finish()?)
    }

    pub(super) fn execute(
        &mut self,
        statement: &Statement,
        arguments: &Arguments<'_>,
        _: &mut Misfits,
    ) -> Result<Vec<u64>, Failed> {
        let mut prepared = self.prepare(statement)?;
        let run = |run| {
            bind(&mut prepared, arguments, run)?;
            self.run(&mut prepared)
        };
        (0..arguments.len).map(run).collect()
    }

    /// Returns how many rows it has changed.
    fn run(&self, prepared: &mut CachedStatement<'_>) -> Result<u64, Failed> {
        let (before, mut rows) = (self.connection.total_changes(), prepared.raw_query());
        while rows.next()?.is_some() {}
        // `changes` is stale after a statement that changes no rows, and 0 where a view's trigger did the work.
        let all = self.connection.total_changes() - before;
        Ok(self.connection.changes().clamp(all.min(1), all))
    }

    pub(super) fn table(&mut self, name: &str) -> Result<Table, Failed> {
        if name.eq_ignore_ascii_case(CHECKPOINT_TABLE) {
            return Err(off_limits().into());
        }
        let mut columns = self
            .connection
            .prepare_cached("SELECT name, type, pk, hidden > 1 FROM pragma_table_xinfo(?1) WHERE hidden <> 1")?;
        let columns = columns
            .query_map([name], |row| <(String, String, i64, bool)>::try_from(row))?
            .collect::<Result<Vec<_>, _>>()?;
        if columns.is_empty() {
            return Err(no_table(name).into());
        }
        let mut triggers = self
            .connection
            .prepare_cached("SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE")?;
        let is_strict =
            self.connection.prepare_cached("SELECT 1 FROM pragma_table_list(?1) WHERE strict")?.exists([name])?;
        Ok(Table {
            sql: quote(name),
            fields: columns
                .into_iter()
                .map(|(name, ty, key_place, generated)| Field {
                    name,
                    // In a STRICT table, ANY means no affinity.
                    slot: declared(if is_strict && ty.eq_ignore_ascii_case("ANY") { "" } else { &ty }),
                    generated,
                    is_constant: false,
                    key_place,
                })
                .collect(),
            copies: false,
            has_triggers: triggers.exists([name])?,
            found: Default::default(),
        })
    }

    /// SQLite compares times as text, so a key that is stored in another spelling would not be found.
    fn check_spelling(&mut self, table: &Table, Field { name, slot, .. }: &Field) -> Result<(), Failed> {
        let query = format!("SELECT {0} FROM {1} WHERE typeof({0}) = 'text'", quote(name), table.sql);
        if !matches!(slot.ty, Some(Type::Date | Type::Timestamp)) || self.checked.contains(&query) {
            return Ok(());
        }
        for stored in self.connection.prepare(&query)?.query_map([], |row| row.get::<_, String>(0))? {
            let stored = stored?;
            if let Some(written) = respelt(&stored, slot.ty) {
                let cause = format!("the key `{name}` is stored as {stored:?}, and would be looked for as {written:?}");
                return Err(Error::new("job.key", format!("{cause}; respell it, or use a `statement`")).into());
            }
        }
        self.checked.insert(query);
        Ok(())
    }

    pub(super) fn write(&mut self, bulk: &mut Bulk<'_>) -> Result<(), Failed> {
        bulk.key.iter().try_for_each(|&index| self.check_spelling(bulk.table, bulk.columns[index].0))?;
        let (value, updates) = (|index| format!("?{}", index + 1), matches!(bulk.change, Change::Update { .. }));
        let mut prepared = self.prepare_tracked(match updates {
            true => bulk.update("", value),
            false => format!("INSERT INTO {} VALUES ({}) {}", bulk.target(), bulk.list(value), bulk.on_conflict()),
        })?;
        // An upsert of nothing but the key leaves an existing row unchanged.
        let may_change_nothing = !bulk.key.is_empty() && bulk.key.len() == bulk.columns.len();
        for row in bulk.fitting() {
            for (index, (field, column)) in bulk.columns.iter().enumerate() {
                prepared.raw_bind_parameter(index + 1, Bound::for_column(column.get(row as usize), &field.slot))?;
            }
            let refusal = match self.run(&mut prepared) {
                Ok(0) if updates => bulk.unmatched(),
                Ok(0) if !may_change_nothing => {
                    let table = &bulk.table.sql;
                    let cause = "its schema has ON CONFLICT IGNORE, or a trigger ignores the row";
                    Error::new("data.refused", format!("{table} has not stored the row: {cause}"))
                }
                Ok(_) => continue,
                // Only the row's own statement is undone, so the others can go on. A trigger could leave traces.
                Err(Failed(error)) if error.is("data") && !bulk.table.has_triggers && self.is_in_transaction() => error,
                Err(failed) => return Err(failed),
            };
            bulk.misfits.insert(row, refusal);
        }
        Ok(())
    }
}

fn bind(prepared: &mut CachedStatement<'_>, arguments: &Arguments<'_>, run: u32) -> Result<(), Failed> {
    for (index, column) in arguments.columns.iter().enumerate() {
        prepared.raw_bind_parameter(index + 1, Bound::for_parameter(column.get(run as usize % column.len())))?;
    }
    Ok(())
}
