//! The callbacks that hold statements to their terms.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use crate::database::table_access::AccessedTables;
use crate::database::{CHECKPOINT_TABLE, Rights, Terms};
use crate::lock;

/// SQLite's own waits grow to 100 ms, and would seldom find a gap between a busy client's transactions.
const POLL: Duration = Duration::from_micros(250);

/// How many instructions run between two looks at the clock.
const STRIDE: i32 = 10_000;

#[derive(Clone)]
pub struct Watch {
    terms: Arc<Mutex<Terms>>,
    /// The tables of the statements that were compiled since [`Self::take_compiled_tables`].
    compiled_tables: Arc<Mutex<AccessedTables>>,
}

impl Watch {
    pub fn over(connection: &mut Connection) -> rusqlite::Result<Self> {
        let watch = Self { terms: Arc::new(Mutex::new(Terms::of_host())), compiled_tables: Arc::default() };
        let [guard, clock, waiter] = [watch.clone(), watch.clone(), watch.clone()];
        connection.authorizer(Some(move |asked: AuthContext<'_>| {
            guard.record_access(&asked);
            if guard.rights() == Rights::Host || is_allowed(asked.action) {
                Authorization::Allow
            } else {
                Authorization::Deny
            }
        }))?;
        connection.progress_handler(STRIDE, Some(move || clock.is_over()))?;
        let mut since = Instant::now();
        connection.busy_handler(Some(move |tries| {
            since = if tries == 0 { Instant::now() } else { since };
            std::thread::sleep(POLL);
            !waiter.is_over() && since.elapsed() < lock(&waiter.terms).lock_wait
        }))?;
        Ok(watch)
    }

    pub fn set(&self, terms: Terms) {
        *lock(&self.terms) = terms;
    }

    pub fn rights(&self) -> Rights {
        lock(&self.terms).rights
    }

    pub fn take_compiled_tables(&self) -> AccessedTables {
        std::mem::take(&mut lock(&self.compiled_tables))
    }

    fn record_access(&self, context: &AuthContext<'_>) {
        let mut tables = lock(&self.compiled_tables);
        match context.action {
            _ if context.database_name == Some("temp") => {}
            AuthAction::Read { table_name, .. } => _ = tables.read.insert(table_name.to_ascii_lowercase()),
            AuthAction::Insert { table_name }
            | AuthAction::Update { table_name, .. }
            | AuthAction::Delete { table_name } => {
                // SQLite also reports changes to its schema table when it loads a table-valued function.
                tables.changed.extend((!table_name.starts_with("sqlite_")).then(|| table_name.to_ascii_lowercase()));
            }
            _ => {}
        }
    }

    fn is_over(&self) -> bool {
        lock(&self.terms).are_over()
    }
}

/// It is asked about all that a statement would do, in its triggers and views too.
fn is_allowed(action: AuthAction<'_>) -> bool {
    use AuthAction::*;
    match action {
        Attach { .. } | Detach { .. } | Transaction { .. } | Savepoint { .. } | Unknown { .. } => false,
        Pragma { pragma_name, .. } => {
            pragma_name.ends_with("info") || pragma_name.ends_with("_list") || pragma_name.ends_with("_check")
        }
        Read { table_name, .. }
        | Insert { table_name }
        | Update { table_name, .. }
        | Delete { table_name }
        | DropTable { table_name }
        | AlterTable { table_name, .. }
        | CreateIndex { table_name, .. }
        | CreateTrigger { table_name, .. }
        | CreateTempTrigger { table_name, .. } => !table_name.eq_ignore_ascii_case(CHECKPOINT_TABLE),
        _ => true,
    }
}
