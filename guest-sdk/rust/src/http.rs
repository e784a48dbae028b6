//! Requests to the origins that the plugin's `http` key lists.
//!
//! The host adds an `Idempotency-Key` header to a request that has none. `docs/batchlets.md` describes the keys.

use std::cell::Cell;

use crate::{Request, Response, Result, host};

thread_local! {
    static CURRENT_ITEM: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Any status is a response. In a function on one item, the request gets that item's key.
pub fn send(request: &Request) -> Result<Response> {
    host::set_current_item(CURRENT_ITEM.get());
    host::http::send(request)
}

/// Sends a request for the item at `index` of the chunk. A plugin that takes whole chunks uses this, so that the
/// request keeps its key when the chunk's boundaries change.
pub fn send_for_item(index: u32, request: &Request) -> Result<Response> {
    let _current_item = CurrentItem::enter(index);
    send(request)
}

/// Attributes requests to an item until it is dropped.
pub(crate) struct CurrentItem {
    previous_index: Option<u32>,
}

impl CurrentItem {
    #[inline(always)]
    pub(crate) fn enter(index: u32) -> Self {
        Self { previous_index: CURRENT_ITEM.replace(Some(index)) }
    }
}

impl Drop for CurrentItem {
    #[inline(always)]
    fn drop(&mut self) {
        CURRENT_ITEM.set(self.previous_index);
    }
}
