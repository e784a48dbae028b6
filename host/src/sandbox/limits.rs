//! What one instance may use.

use std::time::Duration;

use batchbox_items::Error;
use bytesize::ByteSize;
use jiff::SignedDuration;
use wasmtime::ResourceLimiter;

use super::MemoryReservation;
use crate::capability::{Abort, log};

/// The host parses and compiles a plugin's settings schema, which takes many times the size of its text.
const MAX_SCHEMA_BYTES: usize = 1 << 20;

pub fn parse_settings_schema(text: &str) -> anyhow::Result<serde_json::Value> {
    anyhow::ensure!(text.len() <= MAX_SCHEMA_BYTES, "it is larger than the limit of {} MiB", MAX_SCHEMA_BYTES >> 20);
    Ok(serde_json::from_str(text)?)
}

/// The keys of a plugin's `limits` table.
#[derive(Clone, Copy, PartialEq)]
pub struct Limits {
    /// Bytes, over all of its memories and tables.
    pub memory: usize,
    /// Wall time of one call, time in the host included.
    pub time: Duration,
    /// Bytes that it may hand to the host at once.
    pub returned: usize,
    /// Bytes of saved state.
    pub state: usize,
    /// Resources held at once, such as open inputs.
    pub handles: usize,
    /// Bytes of its log that are kept.
    pub log: usize,
    /// How long a statement waits for a lock in its database.
    pub lock_wait: Duration,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        memory: 512 << 20,
        time: Duration::from_secs(60),
        returned: 64 << 20,
        state: 16 << 20,
        handles: 10_000,
        log: log::DEFAULT_LIMIT,
        // PostgreSQL looks for a deadlock after a second. By then the chunk has given way, so that the
        // other client is not the one to fail.
        lock_wait: Duration::from_millis(750),
    };

    /// A batchlet's whole work is one call.
    pub const BATCHLET: Self =
        Self { time: Duration::from_secs(3600), lock_wait: Duration::from_secs(10), ..Self::DEFAULT };

    pub(super) fn over_time(&self) -> Error {
        let time = |time| format!("{:#}", SignedDuration::try_from(time).unwrap_or(SignedDuration::MAX));
        over("time", &time(self.time), &format!("{:?}", time(self.time.saturating_mul(2))))
    }

    pub(super) fn state_fits(&self, size: usize) -> Result<(), Error> {
        if size > self.state { Err(over_size("state", self.state)) } else { Ok(()) }
    }

    pub(super) fn over_handles(&self) -> Error {
        over("handles", &self.handles.to_string(), &self.handles.saturating_mul(2).to_string())
    }
}

pub(super) fn over_size(name: &str, limit: usize) -> Error {
    let size = |bytes| ByteSize(bytes as u64).to_string().replace(".0 ", " ");
    over(name, &size(limit), &format!("{:?}", size(limit.saturating_mul(2))))
}

fn over(name: &str, limit: &str, higher: &str) -> Error {
    let advice = format!("to raise it, give the plugin limits = {{ {name} = {higher} }}");
    Error::new(format!("limit.{name}"), format!("the plugin went over its {name} limit of {limit}; {advice}"))
}

/// Sums an instance's memories and tables, which wasmtime's own limiter would count one by one.
pub struct MemoryBudget {
    pub limit: usize,
    pub used: usize,
    pub reservation: MemoryReservation,
}

impl MemoryBudget {
    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let more = (desired - current).saturating_mul(unit);
        if self.used.saturating_add(more) > self.limit {
            return Err(Abort(over_size("memory", self.limit)).into());
        }
        self.reservation.grow(more).map_err(Abort)?;
        self.used += more;
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }

    /// Each memory reserves 4 GiB of address space, however small it is.
    fn memories(&self) -> usize {
        16
    }

    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        256
    }
}
