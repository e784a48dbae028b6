//! A plugin's stdout and stderr, which go to its log line by line.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::capability::log::{Log, MAX_LINE};
use crate::lock;
use crate::repository::Level;

#[derive(Clone)]
pub struct Printed(Arc<Mutex<Lines>>);

struct Lines {
    log: Log,
    level: Level,
    /// The start of a line that has not ended yet.
    partial: Vec<u8>,
}

impl Printed {
    pub fn new(log: Log, level: Level) -> Self {
        Self(Arc::new(Mutex::new(Lines { log, level, partial: Vec::new() })))
    }

    /// Logs a line that has not ended, as if it had.
    pub fn end_line(&self) {
        lock(&self.0).end_line();
    }

    fn print(&self, bytes: &[u8]) {
        let mut lines = lock(&self.0);
        for piece in bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(MAX_LINE)) {
            if lines.partial.len() + piece.len() > MAX_LINE {
                lines.end_line();
            }
            lines.partial.extend(piece);
            if piece.ends_with(b"\n") {
                lines.end_line();
            }
        }
    }
}

impl Lines {
    fn end_line(&mut self) {
        if !self.partial.trim_ascii_end().is_empty() {
            self.log.write(self.level, &String::from_utf8_lossy(self.partial.trim_ascii_end()));
        }
        self.partial.clear();
    }
}

impl IsTerminal for Printed {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printed {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    /// The default would write from a task of its own, and lose the last lines before a trap.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Printed {
    fn write(&mut self, bytes: bytes::Bytes) -> StreamResult<()> {
        self.print(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Printed {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Printed {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.print(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
