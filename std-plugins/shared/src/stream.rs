//! A file as UTF-8, for formats whose records do not go by lines.

use std::io::{self, BufRead, Read};

use batchbox_sdk::{Encoding, Result, Source, Text, state};

use crate::{broken, input};

const WINDOW: usize = 128 << 10;

#[state]
#[derive(Clone, Copy)]
pub struct Offset {
    pub bytes: u64,
    /// How many line breaks stand before it.
    pub lines: i64,
}

pub struct Stream {
    source: Source,
    /// It starts with the record at hand, which is kept until the next [`Self::mark`].
    window: Vec<u8>,
    /// Of `window[marked]`.
    mark: Offset,
    marked: usize,
    at: usize,
}

impl Stream {
    /// `declared` gets the file's first bytes. A byte order mark overrides what it says.
    pub fn open(
        file: u32,
        from: Offset,
        declared: impl FnOnce(&[u8]) -> Result<Option<&'static Encoding>>,
    ) -> Result<Self> {
        let mut source = Source::new(input(file)?);
        let start = source.read(0, 200)?;
        let encoding =
            Encoding::for_bom(&start).map_or_else(|| declared(&start), |(encoding, _)| Ok(Some(encoding)))?;
        encoding.into_iter().for_each(|encoding| source.decode(encoding));
        let mark =
            Offset { bytes: from.bytes.max(if source.read(0, 3)? == "\u{feff}".as_bytes() { 3 } else { 0 }), ..from };
        Ok(Self { source, window: Vec::new(), mark, marked: 0, at: 0 })
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.window[self.at..]
    }

    /// Makes [`Self::rest`] longer, unless the file has ended.
    pub fn more(&mut self) -> Result<bool> {
        self.window.drain(..self.marked);
        self.at -= std::mem::take(&mut self.marked);
        if self.window.len() >= Text::MAX_RECORD {
            return Err(broken(format!("the record is longer than the limit of {} MiB", Text::MAX_RECORD >> 20)));
        }
        let length = self.window.len();
        let wanted = length.max(WINDOW).min(Text::MAX_RECORD - length);
        self.window.extend(self.source.read(self.mark.bytes + length as u64, wanted as u32)?);
        Ok(self.window.len() > length)
    }

    /// Says that all so far is dealt with.
    #[inline]
    pub fn mark(&mut self) -> Offset {
        let passed = &self.window[std::mem::replace(&mut self.marked, self.at)..self.at];
        self.mark.bytes += passed.len() as u64;
        self.mark.lines += memchr::memchr_iter(b'\n', passed).count() as i64;
        self.mark
    }

    /// All since the last mark.
    pub fn marked(&self) -> &[u8] {
        &self.window[self.marked..self.at]
    }

    pub fn consumed(&self, end: Offset) {
        self.source.consumed(end.bytes);
    }
}

impl BufRead for Stream {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.rest().is_empty() {
            self.more().map_err(|error| io::Error::other(error.message))?;
        }
        Ok(self.rest())
    }

    #[inline]
    fn consume(&mut self, length: usize) {
        self.at += length;
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&length| self.consume(length))
    }
}
