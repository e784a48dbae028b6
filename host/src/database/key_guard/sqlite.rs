//! Temporary triggers log each key that the chunk's transaction changes or inserts.

use batchbox_items::{Chunk, Error};

use super::KeyPage;
use crate::database::connection::Engine;
use crate::database::table::quote;
use crate::database::{Arguments, Connection, Dialect, Statement};

pub struct KeyLog {
    table_name: String,
    /// The log's key columns, separated by commas.
    columns: String,
    install_script: Vec<Statement>,
}

impl KeyLog {
    /// Returns `None` unless the key consists of columns of one ordinary table.
    pub fn plan(connection: &mut Connection, page: &KeyPage) -> Result<Option<Self>, Error> {
        let key_query = page.build_key_query();
        // SQLite reports only one branch of a compound query as the origin of a column.
        let plan = connection.fetch_rows(&format!("EXPLAIN QUERY PLAN {key_query}"), &page.values)?;
        let is_compound = plan.columns.last().is_some_and(|details| {
            let mut steps = (0..details.len()).map(|row| details.get(row).to_string());
            steps.any(|step| step.starts_with("COMPOUND") || step.starts_with("MERGE"))
        });
        let Engine::Sqlite(sqlite) = &connection.engine else { return Ok(None) };
        let key_query = Statement::one(&key_query, Dialect::Sqlite)?;
        let Some(origin) = sqlite.find_column_origin(&key_query).filter(|_| !is_compound) else { return Ok(None) };

        let format_row = |row: &str| {
            origin.columns.iter().map(|column| format!("{row}.{}", quote(column))).collect::<Vec<_>>().join(", ")
        };
        let old_key = format_row("old");
        let new_key = format_row("new");
        let table = quote(&origin.table);
        let name = format!("batchbox_keys_{:08x}", crc32fast::hash(format!("{table} {new_key}").as_bytes()));
        let columns = (0..origin.columns.len()).map(|index| format!("key_{index}")).collect::<Vec<_>>().join(", ");
        let script = format!(
            "CREATE TEMP TABLE IF NOT EXISTS {name} (is_update, {columns});
             CREATE TEMP TRIGGER IF NOT EXISTS {name}_update AFTER UPDATE ON main.{table}
                 WHEN ({old_key}) IS NOT ({new_key}) BEGIN INSERT INTO {name} VALUES (1, {new_key}); END;
             CREATE TEMP TRIGGER IF NOT EXISTS {name}_insert AFTER INSERT ON main.{table}
                 BEGIN INSERT INTO {name} VALUES (0, {new_key}); END;
             DELETE FROM temp.{name}"
        );
        Ok(Some(Self { table_name: name, columns, install_script: Statement::all(&script, Dialect::Sqlite) }))
    }

    /// Each transaction may get another connection, so this runs for every chunk.
    pub fn install(&self, connection: &mut Connection) -> Result<(), Error> {
        let no_values = Chunk::default();
        for statement in &self.install_script {
            connection.execute(statement, &Arguments::new(statement, &no_values, &no_values)?)?;
        }
        Ok(())
    }

    pub fn check(&self, connection: &mut Connection, page: &KeyPage) -> Result<(), Error> {
        let logged_keys = format!("SELECT {} FROM temp.{}", self.columns, self.table_name);
        if page.find_first_row(connection, &logged_keys)?.is_none() {
            return Ok(());
        }
        page.refuse_changed_key(connection, &format!("{logged_keys} WHERE is_update"))?;
        let unread_keys = format!(
            "{} WHERE ({}) IN ({logged_keys}) AND ({})",
            page.build_key_query(),
            page.format_key(),
            page.unread_condition
        );
        page.refuse_inserted_key(connection, &unread_keys)
    }
}
