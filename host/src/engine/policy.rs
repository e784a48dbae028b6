//! Which errors a step skips, and which it retries.

use std::path::PathBuf;
use std::time::Duration;

use batchbox_items::Error;

use super::IfExists;
use crate::database::CONFLICT;

#[derive(Default)]
pub struct Skip {
    pub kinds: Kinds,
    /// For the step, over all executions of an instance.
    pub limit: i64,
    /// A file for the skipped items, written when the step completes.
    pub rejects: Option<PathBuf>,
    /// The `if-exists` of that file.
    pub if_exists: Option<IfExists>,
    /// Fields to keep out of the rejects.
    pub redact: Vec<String>,
}

#[derive(Clone)]
pub struct Retry {
    pub kinds: Kinds,
    /// How many more tries an item or a call gets after its first.
    pub limit: u32,
    /// A lower limit for the items whose error can be skipped.
    pub limit_before_skip: Option<u32>,
    /// Before the first retry. It doubles each time, up to `max_wait`.
    pub wait: Duration,
    pub max_wait: Duration,
}

impl Retry {
    /// How long to wait after `done` retries, if `error` is to get another.
    pub fn wait_for(&self, error: &Error, done: u32) -> Option<Duration> {
        let wait = self.wait.saturating_mul(2_u32.saturating_pow(done)).min(self.max_wait);
        // The other writer is done already.
        let wait = if error.is(CONFLICT) && done == 0 { Duration::ZERO } else { wait };
        (self.kinds.contains(error) && done < self.limit).then_some(wait)
    }
}

impl Default for Retry {
    fn default() -> Self {
        let kinds = Kinds { on: vec!["transient".to_owned()], except: Vec::new() };
        Self {
            kinds,
            limit: 6,
            limit_before_skip: None,
            wait: Duration::from_millis(100),
            max_wait: Duration::from_secs(30),
        }
    }
}

/// A set of error kinds. The empty prefix matches all.
#[derive(Clone, Default)]
pub struct Kinds {
    pub on: Vec<String>,
    pub except: Vec<String>,
}

impl Kinds {
    /// No item is to blame for these, and another try cannot help.
    pub const FINAL: [&str; 2] = ["job", "io"];

    /// The longest prefix that matches decides.
    pub fn contains(&self, error: &Error) -> bool {
        let longest = |prefixes: &[String]| {
            prefixes.iter().filter(|prefix| prefix.is_empty() || error.is(prefix)).map(String::len).max()
        };
        longest(&self.on) > longest(&self.except) && !Self::FINAL.iter().any(|kind| error.is(kind))
    }
}
