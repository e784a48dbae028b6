//! The step that the plugin runs in.

use serde::Serialize;

pub use crate::host::{Partition, effect_key, stop_requested, this_partition};
use crate::{Result, glue, host};

/// Sets a value that later steps can use as `${steps.STEP.NAME}`.
pub fn publish(name: &str, value: &impl Serialize) -> Result<()> {
    glue::save(value).map(|json| host::publish(name, &json))
}

/// Commits a batchlet's state, with its output so far. A restart or a retry goes on from here.
pub fn save(state: &impl Serialize) -> Result<()> {
    glue::save(state).map(|json| host::save(&json))
}
