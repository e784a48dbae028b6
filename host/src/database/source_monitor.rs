//! Detects a step that changes the tables that it reads, and decides how its readers are protected.
//!
//! The database reports which tables each statement accesses, so views, triggers and third-party plugins count too.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use batchbox_items::Error;

use super::Connection;
use super::key_guard::{KeyGuard, KeyPage};
use crate::lock;

/// A reader that splices values into its SQL must not fill the memory with statements.
const MAX_INSPECTED_STATEMENTS: usize = 100;

/// Each level includes the previous ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    #[default]
    None,
    /// The readers work inside the chunk's transaction, and a [`KeyGuard`] checks their keys before the commit.
    KeyGuard,
    /// The readers also lock their rows, unless they say `lock = false`.
    RowLocks,
}

/// The state of one partition.
pub struct SourceMonitor(Mutex<State>);

#[derive(Default)]
struct State {
    protection: Protection,
    /// Whether `protection` is a precaution, which the first observed change may lower.
    is_provisional: bool,
    /// The keys are stage indexes.
    readers: BTreeMap<usize, ReaderState>,
    /// These stages detect concurrent updates themselves.
    versioned_stages: BTreeSet<usize>,
    versioned_tables: BTreeSet<String>,
    /// Whether a stage has run a statement with write access since the last check.
    has_writes: bool,
}

#[derive(Default)]
struct ReaderState {
    locks_by_default: bool,
    inspected_statements: HashSet<String>,
    tables: BTreeSet<String>,
    key_guard: KeyGuard,
}

/// Connects one stage to the monitor.
#[derive(Clone)]
pub struct StageMonitor {
    pub monitor: Arc<SourceMonitor>,
    pub stage_index: usize,
}

/// A reader whose source the monitor observes.
pub struct MonitoredReader {
    pub stage_index: usize,
    pub locks_by_default: bool,
}

/// An error of the key guard of one reader.
pub struct GuardError {
    pub stage_index: usize,
    pub error: Error,
}

impl SourceMonitor {
    pub fn new(readers: &[MonitoredReader], initial_protection: Protection) -> Self {
        let mut state = State { protection: initial_protection, is_provisional: true, ..State::default() };
        for reader in readers {
            state.readers.entry(reader.stage_index).or_default().locks_by_default = reader.locks_by_default;
        }
        Self(Mutex::new(state))
    }

    pub fn get_protection(&self) -> Protection {
        lock(&self.0).protection
    }

    /// Returns whether a stage may have changed rows since the last call.
    pub fn take_has_writes(&self) -> bool {
        std::mem::take(&mut lock(&self.0).has_writes)
    }

    /// Returns the protection that the changes of the current transaction require, or `None` if it has none.
    pub fn find_required_protection(&self, connection: &mut Connection) -> Result<Option<Protection>, Error> {
        let changed_tables = connection.list_accessed_tables()?.changed;
        if changed_tables.is_empty() {
            return Ok(None);
        }
        let state = lock(&self.0);
        let mut required = Protection::None;
        for reader in state.readers.values() {
            for table in reader.tables.intersection(&changed_tables) {
                let needs_locks = reader.locks_by_default && !state.versioned_tables.contains(table);
                required = required.max(if needs_locks { Protection::RowLocks } else { Protection::KeyGuard });
            }
        }
        Ok(Some(required))
    }

    /// Returns whether the protection has risen, in which case the chunk was read without it and must be repeated.
    pub fn require_protection(&self, required: Protection) -> bool {
        let mut state = lock(&self.0);
        let has_risen = required > state.protection;
        if std::mem::take(&mut state.is_provisional) || has_risen {
            state.protection = required;
        }
        has_risen
    }

    /// Whether a reader has registered rows whose keys must be checked.
    pub fn has_guarded_pages(&self) -> bool {
        let state = lock(&self.0);
        state.protection > Protection::None && state.readers.values().any(|reader| reader.key_guard.has_pages())
    }

    /// Calls `action` with the key guard of each reader.
    pub fn visit_key_guards(&self, mut action: impl FnMut(&mut KeyGuard) -> Result<(), Error>) -> Option<GuardError> {
        lock(&self.0).readers.iter_mut().find_map(|(&stage_index, reader)| {
            action(&mut reader.key_guard).err().map(|error| GuardError { stage_index, error })
        })
    }

    /// Returns whether a key guard has asked for its chunk to be repeated since the last call.
    pub fn take_needs_repeat(&self) -> bool {
        let mut needs_repeat = false;
        for reader in lock(&self.0).readers.values_mut() {
            needs_repeat |= std::mem::take(&mut reader.key_guard.needs_repeat);
        }
        needs_repeat
    }

    /// Drops all but the last `retained_count` pages of each reader.
    pub fn drop_pages(&self, retained_count: usize) {
        for reader in lock(&self.0).readers.values_mut() {
            reader.key_guard.drop_pages(retained_count);
        }
    }
}

impl StageMonitor {
    pub fn requires_row_locks(&self) -> bool {
        let state = lock(&self.monitor.0);
        let locks_by_default = state.readers.get(&self.stage_index).is_some_and(|reader| reader.locks_by_default);
        state.protection == Protection::RowLocks && locks_by_default
    }

    pub fn declare_version_check(&self) {
        lock(&self.monitor.0).versioned_stages.insert(self.stage_index);
    }

    pub fn add_page(&self, page: KeyPage) -> Result<(), Error> {
        let mut state = lock(&self.monitor.0);
        let is_guarded = state.protection > Protection::None;
        match state.readers.get_mut(&self.stage_index) {
            Some(reader) if is_guarded => reader.key_guard.add_page(page),
            _ => Ok(()),
        }
    }

    /// Runs `work`, which executes `statement`, and records the tables that it accesses if they matter.
    pub fn observe<T>(
        &self,
        connection: &mut Connection,
        statement: &str,
        work: impl FnOnce(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let needs_inspection = {
            let mut state = lock(&self.monitor.0);
            match state.readers.get(&self.stage_index) {
                Some(reader) => !reader.inspected_statements.contains(statement),
                None => {
                    state.has_writes = true;
                    state.versioned_stages.contains(&self.stage_index)
                }
            }
        };
        if !needs_inspection {
            return work(connection);
        }
        let before = connection.list_accessed_tables()?;
        let result = work(connection)?;
        let after = connection.list_accessed_tables()?;

        let mut state = lock(&self.monitor.0);
        if let Some(reader) = state.readers.get_mut(&self.stage_index) {
            reader.tables.extend(after.read.difference(&before.read).cloned());
            if reader.inspected_statements.len() == MAX_INSPECTED_STATEMENTS {
                reader.inspected_statements.clear();
            }
            reader.inspected_statements.insert(statement.to_owned());
        } else {
            state.versioned_tables.extend(after.changed.difference(&before.changed).cloned());
        }
        Ok(result)
    }
}
