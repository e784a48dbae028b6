//! The bodies of requests and responses, with bounds on the time and the memory that they take.

use std::fmt;
use std::io::{BufWriter, Seek, Write};
use std::marker::PhantomData;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::{Body, BodyDataStream, HttpBody};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::TryStreamExt;
use jiff::SignedDuration;
use serde::Serialize;
use tempfile::{SpooledData, SpooledTempFile};
use tokio_util::io::ReaderStream;

/// A larger response waits for its client in a temporary file.
const MAX_BUFFERED_BYTES: usize = 256 << 10;

/// The error of a request whose body has stalled for the given `idle-timeout`.
#[derive(Debug)]
pub struct BodyTimeout(Duration);

impl fmt::Display for BodyTimeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let timeout = SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX);
        write!(f, "no part of the body arrived within the server's `idle-timeout` of {timeout:#}; send it again")
    }
}

impl std::error::Error for BodyTimeout {}

pub struct RequestBody {
    /// This is `None` if the client has not declared the length.
    pub length: Option<u64>,
    stream: BodyDataStream,
    idle_timeout: Duration,
}

impl RequestBody {
    pub fn new(body: Body, idle_timeout: Duration) -> Self {
        Self { length: body.size_hint().exact(), stream: body.into_data_stream(), idle_timeout }
    }

    /// Returns `None` at the end of the body.
    pub async fn read_chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = tokio::time::timeout(self.idle_timeout, self.stream.try_next()).await;
        chunk.map_err(|_| BodyTimeout(self.idle_timeout))?.context("the body is incomplete")
    }

    /// Reads the whole body. `check_length` is called with the declared length, and with each length that is reached.
    pub async fn read_to_end(mut self, mut check_length: impl FnMut(u64) -> Result<()>) -> Result<Vec<u8>> {
        check_length(self.length.unwrap_or(0))?;
        let mut bytes = Vec::with_capacity(self.length.unwrap_or(0) as usize);
        while let Some(chunk) = self.read_chunk().await? {
            check_length((bytes.len() + chunk.len()) as u64)?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }
}

pub fn stream_file(file: tokio::fs::File) -> Body {
    Body::from_stream(ReaderStream::with_capacity(file, 256 << 10))
}

/// A JSON response under construction, which moves to a temporary file once it is large.
pub struct JsonBuffer(BufWriter<SpooledTempFile>);

impl JsonBuffer {
    pub fn new() -> Self {
        Self(BufWriter::new(SpooledTempFile::new(MAX_BUFFERED_BYTES)))
    }

    pub fn write_text(&mut self, text: &str) -> Result<()> {
        self.0.write_all(text.as_bytes()).context("cannot buffer the response")
    }

    pub fn into_response(self) -> Result<Response> {
        let mut buffer = self.0.into_inner().map_err(std::io::IntoInnerError::into_error)?;
        let length = buffer.stream_position()?;
        buffer.rewind()?;
        let body = match buffer.into_inner() {
            SpooledData::InMemory(bytes) => Body::from(bytes.into_inner()),
            SpooledData::OnDisk(file) => stream_file(file.into()),
        };
        Ok(([("content-type", "application/json")], [("content-length", length.to_string())], body).into_response())
    }
}

/// A response that is a JSON array of any length. Only one element at a time is in memory.
pub struct JsonArray<T> {
    buffer: JsonBuffer,
    is_empty: bool,
    element_type: PhantomData<fn(T)>,
}

impl<T: Serialize> JsonArray<T> {
    pub fn new() -> Self {
        Self { buffer: JsonBuffer::new(), is_empty: true, element_type: PhantomData }
    }

    pub fn push(&mut self, element: T) -> Result<()> {
        self.buffer.write_text(if self.is_empty { "[" } else { "," })?;
        self.is_empty = false;
        self.buffer.write_text(&serde_json::to_string(&element)?)
    }

    pub fn into_response(mut self) -> Result<Response> {
        self.buffer.write_text(if self.is_empty { "[]" } else { "]" })?;
        self.buffer.into_response()
    }
}
