//! The files that a plugin's `input` and `output` keys grant.

use std::fmt;

use batchbox_text::{Cursor, File};

use crate::host::{self, InputFile, OutputFile};
use crate::{Error, Result};

/// The lines of the files that `input` names. A reader's place in them is saved for it.
#[derive(Default)]
pub struct Input(pub(crate) Cursor);

impl Input {
    /// Starts at the first line of the first file.
    pub fn new() -> Self {
        Self::default()
    }

    /// The next line without its line break, or `None` at the end of the current file.
    pub fn line(&mut self) -> Result<Option<&str>> {
        self.0.line(host::open_input)
    }

    /// The number of the line that was read last, from 1.
    pub fn line_number(&self) -> i64 {
        self.0.line_number()
    }

    /// Moves to the next file, if there is one. In a reader, returning `None` does this.
    pub fn next_file(&mut self) -> bool {
        self.0.next_file(host::input_count())
    }
}

impl File for InputFile {
    fn name(&self) -> String {
        self.name()
    }

    fn size(&self) -> u64 {
        self.size()
    }

    fn read(&self, offset: u64, length: u32) -> Vec<u8> {
        self.read(offset, length)
    }

    fn consumed(&self, end: u64) {
        self.consumed(end);
    }
}

/// The file that `output` names, behind a buffer. `write!` and `writeln!` work on it.
#[derive(Default)]
pub struct Output {
    buffer: Vec<u8>,
    file: Option<OutputFile>,
    /// Set while the buffer holds a part of an item that may yet fail.
    held: bool,
    unbuffered: bool,
}

impl Output {
    const BUFFER: usize = 256 << 10;

    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn unbuffered() -> Self {
        Self { unbuffered: true, ..Self::default() }
    }

    /// Whether the plugin has one. A writer that needs `all-items` is first tried without.
    pub fn is_granted() -> bool {
        host::open_output().is_some()
    }

    /// For a library that takes a `std::io::Write`.
    pub fn writer() -> impl std::io::Write + Send {
        std::io::BufWriter::with_capacity(Self::BUFFER, Appender)
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        crate::append(&mut self.buffer, bytes.as_ref());
        self.flush_if_full()
    }

    /// What `write!` calls.
    pub fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> Result<()> {
        std::io::Write::write_fmt(&mut self.buffer, text)?;
        self.flush_if_full()
    }

    /// The bytes that are not in the file yet, to append to.
    #[inline(always)]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    /// Hands the buffer to the host. The SDK does this for a plain function.
    pub fn flush(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.file = self.file.take().or_else(host::open_output);
        let file = self.file.as_ref().ok_or_else(|| Error::new("job.settings", "the plugin was given no `output`"))?;
        self.buffer.chunks(Self::BUFFER).for_each(|bytes| file.append(bytes));
        self.buffer.clear();
        Ok(())
    }

    /// Keeps all that `write` writes if it succeeds, and none of it if it fails.
    #[inline(always)]
    pub fn all_or_nothing(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let start = self.buffer.len();
        self.held = true;
        let written = write(self).inspect_err(|_| self.buffer.truncate(start));
        self.held = false;
        written.and_then(|()| self.flush_if_full())
    }

    #[inline(always)]
    fn flush_if_full(&mut self) -> Result<()> {
        if self.buffer.len() < Self::BUFFER && !self.unbuffered || self.held { Ok(()) } else { self.flush() }
    }
}

struct Appender;

impl std::io::Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        host::open_output().ok_or(std::io::ErrorKind::NotFound)?.append(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
