//! Protects the readers of a step that changes the tables that they read, against lost updates and moved keys.
//!
//! Readers start without protection. If a chunk's writes turn out to change their tables, that chunk is repeated with
//! it. A step with external effects should not repeat a chunk, so it starts with protection and drops it if it can.

use std::sync::Arc;
use std::time::Duration;

use batchbox_items::Error;
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use super::Step;
use super::batch::Fault;
use crate::database::{
    Connection, KeyGuard, MonitoredReader, Protection, Rights, SourceMonitor, StageMonitor, Terms, Transaction,
};
use crate::sandbox::Role;

pub struct SourceProtection {
    monitor: Arc<SourceMonitor>,
    transaction: Arc<Mutex<Transaction>>,
    runtime: Handle,
    /// The stage indexes of the monitored readers and of the stages that may write.
    monitored_stages: Vec<usize>,
    first_reader_index: usize,
    /// The time limit of the checks.
    timeout: Duration,
    /// Whether the step sorts, groups or merges, so that its readers are ahead of its chunks.
    is_ordered: bool,
    is_sorted: bool,
}

impl SourceProtection {
    /// Returns `None` if no reader reads `database` while another stage may write to it.
    pub fn new(step: &Step, database: &str, transaction: Arc<Mutex<Transaction>>, runtime: Handle) -> Option<Self> {
        let mut readers = Vec::new();
        let mut monitored_stages = Vec::new();
        let mut has_explicit_locks = false;
        for (stage_index, plugin) in step.plugins.iter().enumerate() {
            let Some(grant) = plugin.database.as_ref().filter(|grant| grant.database.name == database) else {
                continue;
            };
            // A reader that writes marks its rows, and checks those marks itself.
            if plugin.role == Role::Reader && grant.rights < Rights::Write {
                readers.push(MonitoredReader { stage_index, locks_by_default: grant.locks_by_default });
                has_explicit_locks |= grant.locks;
                monitored_stages.push(stage_index);
            } else if plugin.role != Role::Reader && grant.rights == Rights::Write {
                monitored_stages.push(stage_index);
            }
        }
        let first_reader_index = readers.first().filter(|_| monitored_stages.len() > readers.len())?.stage_index;
        let is_ordered = step.order.is_given();
        let is_sorted = !step.order.sort.is_empty();
        let has_effects = step.plugins.iter().any(|plugin| plugin.role != Role::Reader && plugin.outside.has_effects());
        let initial_protection = if has_effects && !is_ordered {
            Protection::RowLocks
        } else if (has_effects || has_explicit_locks) && !is_sorted {
            Protection::KeyGuard
        } else {
            Protection::None
        };
        Some(Self {
            monitor: Arc::new(SourceMonitor::new(&readers, initial_protection)),
            transaction,
            runtime,
            monitored_stages,
            first_reader_index,
            timeout: step.plugins[first_reader_index].limits.time,
            is_ordered,
            is_sorted,
        })
    }

    pub fn get_stage_monitor(&self, stage_index: usize) -> Option<StageMonitor> {
        let is_monitored = self.monitored_stages.contains(&stage_index);
        is_monitored.then(|| StageMonitor { monitor: self.monitor.clone(), stage_index })
    }

    /// Whether the readers must work inside the chunk's transaction.
    pub fn is_active(&self) -> bool {
        self.monitor.get_protection() > Protection::None
    }

    /// Must be called between reading a batch and its first write.
    pub fn prepare_batch(&self) -> Result<(), Fault> {
        self.visit_key_guards(KeyGuard::record_baseline)
    }

    /// Checks the writes of a batch. Returns whether its chunk must be repeated with more protection.
    pub fn check_batch(&self) -> Result<bool, Fault> {
        if self.monitor.take_has_writes() {
            let required = self.run(|connection| self.monitor.find_required_protection(connection))?;
            if let Some(required) = required
                && self.monitor.require_protection(self.adapt_to_order(required)?)
            {
                return Ok(true);
            }
            self.visit_key_guards(KeyGuard::check)?;
            if self.monitor.take_needs_repeat() {
                return Ok(true);
            }
        }
        // The next chunk of a merge starts with the rest of each reader's last page.
        self.monitor.drop_pages(usize::from(self.is_ordered));
        Ok(false)
    }

    /// Must be called after a rollback, as the readers then fetch their pages again.
    pub fn reset(&self) {
        self.monitor.take_has_writes();
        self.monitor.drop_pages(0);
    }

    fn adapt_to_order(&self, required: Protection) -> Result<Protection, Fault> {
        match required {
            Protection::RowLocks if self.is_ordered => {
                let message = "the step changes a table that it reads, and a reader that locks cannot read ahead to \
                    sort, group or merge; give the writer a `version` column, or the reader `lock = false` if no \
                    other client changes those rows";
                Err(Fault { stage: self.first_reader_index, error: Error::new("job.settings", message) })
            }
            // A sort reads all rows before the first write.
            _ if self.is_sorted => Ok(Protection::None),
            required => Ok(required),
        }
    }

    fn visit_key_guards(&self, action: fn(&mut KeyGuard, &mut Connection) -> Result<(), Error>) -> Result<(), Fault> {
        if !self.monitor.has_guarded_pages() {
            return Ok(());
        }
        let mut stage = self.first_reader_index;
        let result = self.run(|connection| {
            let Some(failure) = self.monitor.visit_key_guards(|guard| action(guard, connection)) else { return Ok(()) };
            stage = failure.stage_index;
            Err(failure.error)
        });
        result.map_err(|fault| Fault { stage, ..fault })
    }

    /// Runs `work` in the chunk's transaction. The statements contain a reader's SQL, so they get no host rights.
    fn run<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T, Error>) -> Result<T, Fault> {
        let terms = Terms { rights: Rights::Write, time: self.timeout, ..Terms::of_host() };
        let mut transaction = self.transaction.blocking_lock();
        let result = self.runtime.block_on(transaction.run(&terms, work));
        transaction.mark();
        result.map_err(|error| Fault { stage: self.first_reader_index, error })
    }
}
