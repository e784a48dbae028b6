//! The `step` and `runtime` capabilities.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use batchbox_items::Error;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

pub use super::bindings::batchbox::plugin::step::Partition;
use super::bindings::batchbox::plugin::{runtime, step};
use super::http::idempotency::{KeyGenerator, KeyScope};
use super::{Abort, Capabilities};
use crate::lock;
use crate::repository::Published;

const MAX_PUBLISHED: usize = 1000;

/// Commits a batchlet's state, with what it has published.
pub type Save = Arc<dyn Fn(String, Arc<Published>) -> Result<(), Error> + Send + Sync>;

/// What a plugin sees of its step.
#[derive(Clone, Default)]
pub struct StepView {
    pub stop: CancellationToken,
    pub partition: Option<Partition>,
    pub save: Option<Save>,
    /// A snapshot shares the map until the plugin changes it.
    pub published: Arc<Mutex<Arc<Published>>>,
    /// Whether the plugin has seen a request to stop, and so may have left work undone.
    pub told_to_stop: Arc<AtomicBool>,
    /// Names the plugin among those of all instances, steps and partitions.
    pub identity: Arc<str>,
    /// Names each item of the call at hand, or each of a batchlet's inputs.
    pub items: Arc<Mutex<Vec<String>>>,
    /// Generates the default `Idempotency-Key` of the plugin's requests.
    pub request_keys: Arc<Mutex<KeyGenerator>>,
    /// When the current call reaches its `time` limit.
    pub call_deadline: Option<Instant>,
}

impl StepView {
    pub fn key(&self, item: Option<&str>) -> String {
        hex::encode(&Sha256::digest(format!("{} {}", self.identity, item.unwrap_or_default()))[..16])
    }
}

fn invalid(message: impl std::fmt::Display) -> Abort {
    Abort(Error::new("plugin.invalid", message))
}

impl step::Host for Capabilities {
    fn stop_requested(&mut self) -> wasmtime::Result<bool> {
        let requested = self.grants.step.stop.is_cancelled();
        self.grants.step.told_to_stop.store(requested, Ordering::Relaxed);
        Ok(requested)
    }

    fn this_partition(&mut self) -> wasmtime::Result<Option<Partition>> {
        Ok(self.grants.step.partition.clone())
    }

    fn effect_key(&mut self, item: Option<u32>) -> wasmtime::Result<String> {
        let (step, unknown) = (&self.grants.step, || {
            invalid("only a batchlet's inputs, and the items of a call with effects, have keys")
        });
        let item = item.map(|item| lock(&step.items).get(item as usize).cloned().ok_or_else(unknown)).transpose()?;
        Ok(step.key(item.as_deref()))
    }

    fn publish(&mut self, name: String, value: String) -> wasmtime::Result<()> {
        let value = serde_json::from_str(&value).map_err(|cause| invalid(format!("`{name}` is not JSON: {cause}")))?;
        let mut published = lock(&self.grants.step.published);
        Arc::make_mut(&mut published).insert(name, value);
        if published.len() > MAX_PUBLISHED {
            return Err(invalid(format!("a plugin may publish {MAX_PUBLISHED} values at most")).into());
        }
        Ok((self.state_fits)(serde_json::to_string(&*published)?.len()).map_err(Abort)?)
    }

    fn save(&mut self, state: String) -> wasmtime::Result<()> {
        let step = &self.grants.step;
        let save = step.save.as_ref().ok_or_else(|| invalid("only a batchlet that has state can save it"))?;
        let published = lock(&step.published).clone();
        lock(&step.request_keys).advance_scope(KeyScope::from_state(Some(&state)));
        Ok((self.state_fits)(state.len()).and_then(|()| save(state, published)).map_err(Abort)?)
    }
}

impl runtime::Host for Capabilities {
    fn set_current_item(&mut self, index: Option<u32>) -> wasmtime::Result<()> {
        lock(&self.grants.step.request_keys).current_item = index;
        Ok(())
    }

    fn get_random_u32(&mut self) -> wasmtime::Result<u32> {
        getrandom::u32().map_err(|cause| Abort(Error::new("io.random", cause)).into())
    }
}
