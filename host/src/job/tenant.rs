//! What a tenant's job is held to, beside its folder.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use url::Origin;

use super::document::Node;
use super::problems::Problems;
use crate::capability::files::Folder;
use crate::cores;
use crate::engine::Step;
use crate::sandbox::Limits;

pub const MAX_STEPS: usize = 1000;
const MAX_PLUGINS: usize = 100;
const MAX_SKIPS: i64 = 1_000_000;
/// The host gathers up to `chunk-bytes` of grouped or sorted items outside any plugin.
const MAX_CHUNK_BYTES: u32 = 64 << 20;
pub const MAX_VALUES: usize = 100_000;

pub struct Bounds {
    pub folder: Arc<Folder>,
    pub origins: Vec<Origin>,
    pub memory: usize,
}

impl Bounds {
    /// The quota holds memory down anyway, so only what costs the host outside an instance is refused.
    pub fn check_limits(&self, limits: &Limits, table: &Node, problems: &Problems) {
        let most = Limits { lock_wait: Duration::from_secs(60), ..Limits::BATCHLET };
        let over = [
            ("memory", limits.memory > self.memory.max(most.memory)),
            ("time", limits.time > most.time),
            ("returned", limits.returned > most.returned),
            ("state", limits.state > most.state),
            ("handles", limits.handles > most.handles),
            ("log", limits.log > most.log),
            ("lock-wait", limits.lock_wait > most.lock_wait),
        ];
        for (key, _) in over.into_iter().filter(|(_, is_over)| *is_over) {
            problems.add(table.get(key).unwrap_or(table), format!("a tenant cannot raise `{key}` so far"));
        }
    }

    pub fn check_step(&self, step: &Step, table: &Node, problems: &Problems) {
        let (threads, memory) = (4 * cores(), self.memory.min(512 << 20) / 2);
        let over = [
            ("threads", step.threads > Some(threads), threads.to_string()),
            (
                "sort-memory",
                table.get("sort-memory").is_some() && step.order.memory > memory,
                ByteSize(memory as u64).to_string(),
            ),
            ("chunk-bytes", step.chunks.bytes > MAX_CHUNK_BYTES, ByteSize(MAX_CHUNK_BYTES.into()).to_string()),
            ("skip", step.skip.limit > MAX_SKIPS, format!("a limit of {MAX_SKIPS}")),
            (
                "processor",
                step.plugins.len() + step.listeners.len() > MAX_PLUGINS,
                format!("{MAX_PLUGINS} plugins in a step"),
            ),
        ];
        for (key, _, most) in over.into_iter().filter(|(_, is_over, _)| *is_over) {
            problems.add(table.get(key).unwrap_or(table), format!("a tenant may have {most} at most"));
        }
    }
}
