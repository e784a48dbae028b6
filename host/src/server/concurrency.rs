//! Limits the requests that one tenant has in progress, each of which holds file descriptors and buffers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::body::{Body, HttpBody};
use axum::response::Response;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::lock;
use crate::refusal::refuse;

/// A body up to this size does not make a request an upload.
const MAX_SMALL_BODY_BYTES: u64 = 64 << 10;

/// Uploads have a limit of their own, so that a tenant whose uploads have stalled can still control its jobs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RequestClass {
    Upload,
    Other,
}

impl RequestClass {
    /// `length` is `None` if the client has not declared it.
    pub fn from_body_length(length: Option<u64>) -> Self {
        if length.is_some_and(|length| length <= MAX_SMALL_BODY_BYTES) { Self::Other } else { Self::Upload }
    }
}

#[derive(Default)]
pub struct ConcurrencyLimits(Mutex<HashMap<(String, RequestClass), Arc<Semaphore>>>);

/// A request counts as in progress until its permit is dropped.
pub struct RequestPermit {
    _permit: OwnedSemaphorePermit,
}

impl ConcurrencyLimits {
    /// `tenant` is that of the token, so the platform's operator has limits of its own.
    pub fn acquire_permit(&self, tenant: &str, class: RequestClass) -> Result<RequestPermit> {
        let (limit, noun) = match class {
            RequestClass::Upload => (64, "uploads"),
            RequestClass::Other => (128, "requests"),
        };
        let mut semaphores = lock(&self.0);
        let semaphore = semaphores.entry((tenant.to_owned(), class)).or_insert_with(|| Semaphore::new(limit).into());
        match semaphore.clone().try_acquire_owned() {
            Ok(permit) => Ok(RequestPermit { _permit: permit }),
            Err(_) => {
                refuse!(TooMany: "the tenant is at its limit of {limit} {noun} in progress; retry after one ends")
            }
        }
    }
}

impl RequestPermit {
    /// Keeps the permit until a streamed response is sent or its connection is closed.
    pub fn attach_to(self, response: Response) -> Response {
        if response.body().size_hint().exact().is_some() {
            return response;
        }
        response.map(|body| {
            Body::from_stream(body.into_data_stream().inspect(move |_| {
                let _permit = &self;
            }))
        })
    }
}
