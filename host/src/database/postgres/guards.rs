//! Checking what a transaction has written, through whichever view, trigger or function. The evidence is its locks.

use batchbox_items::Error;

use super::Postgres;
use crate::database::table::no_table;
use crate::database::{CHECKPOINT_TABLE, Failed, off_limits};
use crate::repository;

/// The checkpoint table, and the tables of a repository in the same database.
pub struct Guarded {
    checkpoint_table: String,
    /// An array of oids.
    relations: String,
}

const GUARDED: &str = "SELECT format('%s.%I', relnamespace::regnamespace, relname),
        oid || array(SELECT oid FROM pg_class WHERE relnamespace = to_regnamespace($2))
    FROM pg_class WHERE oid = to_regclass($1)";

/// Each relation that the transaction may have changed: whether it is one of `$1`, its name, and its kind if it
/// has received rows that a commit does not cover. CREATE TABLE AS takes no RowExclusiveLock.
const CHANGED_RELATIONS: &str = "SELECT relation = ANY ($1), relation::regclass,
        (SELECT CASE WHEN relkind = 'f' AND mode = 'RowExclusiveLock' THEN 'foreign'
            WHEN relkind = 'r' AND relpersistence = 'u' AND (mode = 'RowExclusiveLock'
                OR mode = 'AccessExclusiveLock' AND pg_relation_size(oid) > 0) THEN 'unlogged' END
         FROM pg_catalog.pg_class WHERE oid = relation)
    FROM pg_catalog.pg_lock_status() WHERE pid = pg_backend_pid() AND locktype = 'relation'
        AND mode NOT IN ('AccessShareLock', 'ShareUpdateExclusiveLock', 'SIReadLock')";

/// The first of the table `$1` and its partitions that is foreign or unlogged.
const NON_DURABLE_TABLE: &str = "WITH RECURSIVE tree (oid) AS (
        SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)
    SELECT oid::regclass, CASE relkind WHEN 'f' THEN 'foreign' ELSE 'unlogged' END
    FROM tree JOIN pg_class USING (oid) WHERE relkind = 'f' OR relkind = 'r' AND relpersistence = 'u' LIMIT 1";

/// A text that changes with any write. The row counts reveal one to a table that was already locked.
const WRITE_SUMMARY: &str = "SELECT string_agg(concat_ws(' ', relation, mode, pg_stat_get_xact_tuples_inserted(relation)
        + pg_stat_get_xact_tuples_updated(relation) + pg_stat_get_xact_tuples_deleted(relation)), ',' ORDER BY relation, mode)
    FROM pg_catalog.pg_lock_status() WHERE pid = pg_backend_pid() AND locktype = 'relation'
        AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'SIReadLock')";

fn non_durable_error(table: &str, kind: &str) -> Error {
    let consequence = match kind {
        "foreign" => "it commits separately from the checkpoint, so a crash can write rows twice or lose them",
        _ => "a crash of the server empties it, while the checkpoint says that its rows are written",
    };
    let advice = "write to an ordinary table, or accept that with `exactly-once = false` beside `database`";
    Error::new("job.database", format!("the table {table} is {kind}: {consequence}; {advice}"))
}

impl Postgres {
    /// Finds the host's tables. A writer's connection does so before any plugin has used it, since a
    /// plugin could change what their names mean.
    pub(in crate::database) fn find_guarded(&mut self) -> Result<(), Failed> {
        if self.guarded.is_none() {
            let found = self.ask(GUARDED, &[CHECKPOINT_TABLE, repository::SCHEMA])?.pop();
            self.guarded = found.map(|[checkpoint_table, relations]| Guarded { checkpoint_table, relations });
        }
        Ok(())
    }

    /// The checkpoint table's full name, unless a plugin has changed a table that it must not in this transaction.
    pub(in crate::database) fn checkpoint_table(&mut self, create: &str) -> Result<String, Failed> {
        if self.guarded.is_none() {
            self.create(create)?;
        }
        let Guarded { checkpoint_table, relations } =
            self.guarded.as_ref().ok_or_else(|| no_table(CHECKPOINT_TABLE))?;
        let (table, relations) = (checkpoint_table.clone(), relations.clone());
        if std::mem::take(&mut self.suspect) {
            self.check_changed_relations(&relations)?;
        }
        Ok(table)
    }

    fn check_changed_relations(&mut self, guarded_oids: &str) -> Result<(), Failed> {
        for [is_guarded, name, non_durable_kind] in self.ask(CHANGED_RELATIONS, &[guarded_oids])? {
            if is_guarded == "t" {
                return Err(off_limits().into());
            } else if self.requires_exactly_once && !non_durable_kind.is_empty() {
                return Err(non_durable_error(&name, &non_durable_kind).into());
            }
        }
        Ok(())
    }

    /// Returns the error for a write to the table `oid`, if that cannot take effect exactly once.
    pub(super) fn find_durability_error(&mut self, oid: &str) -> Result<Option<Error>, Failed> {
        Ok(self.ask(NON_DURABLE_TABLE, &[oid])?.pop().map(|[name, kind]| non_durable_error(&name, &kind)))
    }

    pub(super) fn summarize_writes(&mut self) -> Result<String, Failed> {
        let [summary] = self.ask(WRITE_SUMMARY, &[])?.pop().unwrap_or_default();
        Ok(summary)
    }

    fn create(&mut self, create: &str) -> Result<(), Failed> {
        // Two that create one table at once would clash, for all of IF NOT EXISTS.
        let alone = "SELECT quote_ident(current_user), pg_advisory_xact_lock(hashtext($1))";
        let [role, _] = self.ask(alone, &[CHECKPOINT_TABLE])?.pop().unwrap_or_default();
        if let Err(Failed(error)) = self.ask::<0>(create, &[]) {
            let grant = format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {CHECKPOINT_TABLE} TO {role}");
            let help =
                format!("cannot create the checkpoint table: {error}. Have a DBA run this:\n{create};\n{grant};\n");
            return Err(if error.is("job") { Error::new("job.database", help) } else { error }.into());
        }
        self.find_guarded()
    }
}
