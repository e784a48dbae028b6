//! Holding a step to its `rate-limit`.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// Shared by a step's parts.
pub struct Pace {
    per_second: u32,
    /// When the records so far would be done, at that rate.
    due: Mutex<Instant>,
}

impl Pace {
    pub fn new(per_second: u32) -> Self {
        Self { per_second, due: Mutex::new(Instant::now()) }
    }

    /// How long to wait after `records` more. Time that was lost is not made up for with a burst.
    pub fn wait_after(&self, records: usize) -> Duration {
        let (mut due, now) = (lock(&self.due), Instant::now());
        *due = now.max(*due + Duration::from_secs(records as u64) / self.per_second);
        *due - now
    }
}
