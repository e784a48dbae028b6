//! The tables that a transaction has accessed, as the database reports them.

use std::collections::BTreeSet;

use batchbox_items::{Chunk, Error};

use super::connection::Engine;
use super::{Arguments, Connection, Dialect, Statement};

/// Every query locks its tables until the transaction ends. The oids below 16384 are those of the system catalogs.
const LOCKED_RELATIONS: &str = "SELECT relation::text AS relation, mode FROM pg_catalog.pg_lock_status()
    WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation' AND relation >= 16384
        AND (SELECT relkind FROM pg_catalog.pg_class WHERE oid = relation) IN ('r', 'p', 'f')";

/// Each entry identifies a table within its database.
#[derive(Clone, Default)]
pub struct AccessedTables {
    pub read: BTreeSet<String>,
    pub changed: BTreeSet<String>,
}

impl Connection {
    pub(super) fn get_dialect(&self) -> Dialect {
        if matches!(self.engine, Engine::Sqlite(_)) { Dialect::Sqlite } else { Dialect::Postgres }
    }

    /// Returns all rows of one of the host's queries. `values` has one item, or no columns.
    pub(super) fn fetch_rows(&mut self, query: &str, values: &Chunk) -> Result<Chunk, Error> {
        let statement = Statement::one(query, self.get_dialect())?;
        let arguments = Arguments::new(&statement, values, values)?;
        Ok(self.query(&statement, &arguments, usize::MAX)?.items)
    }

    pub(super) fn list_accessed_tables(&mut self) -> Result<AccessedTables, Error> {
        if let Engine::Sqlite(sqlite) = &self.engine {
            return Ok(sqlite.list_accessed_tables());
        }
        let locks = self.fetch_rows(LOCKED_RELATIONS, &Chunk::default())?;
        let mut tables = AccessedTables::default();
        for row in 0..locks.len as usize {
            let relation = locks.columns[0].get(row).to_string();
            match locks.columns[1].get(row).to_string().as_str() {
                "AccessShareLock" | "RowShareLock" => tables.read.insert(relation),
                _ => tables.changed.insert(relation),
            };
        }
        Ok(tables)
    }
}
