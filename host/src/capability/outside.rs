//! What a plugin may reach beyond its files and its database.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use batchbox_items::Error;
use url::Origin;

pub use super::commands::CommandSpec;
use super::http::retry_after::OriginDelays;
use super::secrets::Secrets;
use crate::nats::Nats;

#[derive(Default)]
pub struct Outside {
    pub origins: Vec<Origin>,
    /// The `Retry-After` delays of `origins`, shared by all instances of the plugin.
    pub origin_delays: OriginDelays,
    pub secrets: Secrets,
    pub commands: BTreeMap<String, CommandSpec>,
    /// Where commands run.
    pub folder: PathBuf,
    pub queue: Option<Arc<Nats>>,
    /// Whether it is a reader, which may not publish.
    pub only_reads: bool,
}

impl Outside {
    /// Whether it can do what no commit covers.
    pub fn has_effects(&self) -> bool {
        !self.origins.is_empty() || !self.commands.is_empty() || self.publishes()
    }

    pub fn publishes(&self) -> bool {
        self.queue.is_some() && !self.only_reads
    }
}

pub(super) fn not_granted(what: impl std::fmt::Display, key: &str) -> Error {
    Error::new("job.grant", format!("{what} is not in the plugin's `{key}`"))
}
