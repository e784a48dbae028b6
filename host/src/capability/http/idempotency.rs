//! Derives the `Idempotency-Key` of a request for which the plugin has set none.
//!
//! Receivers store these keys, so the bytes that are hashed here must not change between releases.
//!
//! A request for an item is identified by the item, the method, the URL without its query, and the number of earlier
//! such requests. A timestamp in its query or body therefore does not change its key.
//!
//! Any other request belongs to a scope, such as a batchlet's saved state. A retry may send other requests in that
//! scope than the first attempt did, so the query and the body are part of the key too.

use std::collections::HashMap;

use batchbox_items::Request;
use sha2::{Digest, Sha256};
use url::{Position, Url};

/// This bounds the host memory of one plugin instance's counters to about 16 MiB.
const MAX_COUNTER_COUNT: usize = 200_000;

type Hash = [u8; 16];

/// Hashes `parts` with their lengths, so that their boundaries matter.
fn hash_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    let digest = hasher.finalize();
    std::array::from_fn(|index| digest[index])
}

/// Identifies the unit of work that a retry or a restart repeats as a whole.
#[derive(Clone, Copy, PartialEq)]
pub struct KeyScope(Hash);

impl KeyScope {
    /// Covers a call to a processor or a writer with these items.
    pub fn from_items(item_names: &[String]) -> Self {
        Self(hash_parts([&b"items"[..]].into_iter().chain(item_names.iter().map(String::as_bytes))))
    }

    /// Covers what a plugin does from this saved state on.
    pub fn from_state(state: Option<&str>) -> Self {
        Self(hash_parts([b"state", state.unwrap_or_default().as_bytes()]))
    }

    /// Covers work that is never replayed: readers and control plugins must get current responses after a restart.
    fn generate_unique() -> Self {
        let mut bytes = Hash::default();
        getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
        Self(bytes)
    }
}

#[derive(Default)]
struct Counter {
    request_count: u32,
    /// The content hash of the latest request, until that request succeeds.
    unconfirmed_content: Option<Hash>,
}

pub struct RequestKey {
    pub header_value: String,
    counter_id: Hash,
}

/// Generates the keys of one plugin instance.
#[derive(Default)]
pub struct KeyGenerator {
    /// `None` stands for a unique scope that no request has needed yet.
    scope: Option<KeyScope>,
    /// The index of the item that the plugin is processing, if it has reported one.
    pub current_item: Option<u32>,
    counters: HashMap<Hash, Counter>,
    /// How often `counters` was cleared within the scope, because it was full.
    overflow_count: u32,
}

impl KeyGenerator {
    /// With `None`, the keys are unique.
    pub fn new(scope: Option<KeyScope>) -> Self {
        Self { scope, ..Self::default() }
    }

    /// Keeps counting if `scope` is the current one, so that later requests do not repeat earlier keys.
    pub fn advance_scope(&mut self, scope: KeyScope) {
        if self.scope != Some(scope) {
            *self = Self::new(Some(scope));
        }
    }

    /// `item_name` is that of the current item, and `input_name` that of the file that `request` uploads.
    /// A request that repeats a failed one gets the same key.
    pub fn generate_key(
        &mut self,
        identity: &str,
        item_name: Option<&str>,
        request: &Request,
        url: &Url,
        input_name: &[u8],
    ) -> RequestKey {
        if self.counters.len() == MAX_COUNTER_COUNT {
            self.counters.clear();
            self.overflow_count += 1;
        }
        let origin = url.origin().ascii_serialization();
        let target = hash_parts([identity, &request.method, &origin, url.path()].map(str::as_bytes));
        let content =
            hash_parts([url[Position::AfterPath..Position::AfterQuery].as_bytes(), &request.body, input_name]);
        let counter_id = match item_name {
            Some(item_name) => hash_parts([&target, item_name.as_bytes()]),
            None => hash_parts([&target[..], &self.scope.get_or_insert_with(KeyScope::generate_unique).0, &content]),
        };
        let counter = self.counters.entry(counter_id).or_default();
        if counter.unconfirmed_content.replace(content) != Some(content) {
            counter.request_count += 1;
        }
        let key =
            hash_parts([&counter_id[..], &self.overflow_count.to_le_bytes(), &counter.request_count.to_le_bytes()]);
        RequestKey { header_value: hex::encode(key), counter_id }
    }

    /// Records that the request has succeeded, so that an identical one counts as a new request.
    pub fn confirm_request(&mut self, key: &RequestKey) {
        if let Some(counter) = self.counters.get_mut(&key.counter_id) {
            counter.unconfirmed_content = None;
        }
    }
}
