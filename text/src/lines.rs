//! The lines of one file.

use std::ops::Range;

use crate::{Encoding, File, Result, Text};

pub struct Lines {
    text: Text,
    /// In the window: the line that was read last, and where the next starts.
    last: Range<usize>,
    next: usize,
    /// Of the line that was read last, from 1.
    pub number: i64,
}

impl Lines {
    /// See [`Text::open`]. `number` lines stand before `offset`.
    pub fn open(
        file: impl File,
        encoding: Option<&'static Encoding>,
        offset: u64,
        end: Option<u64>,
        number: i64,
    ) -> Result<Self> {
        Ok(Self { text: Text::open(file, encoding, offset, end)?, last: 0..0, next: 0, number })
    }

    /// Returns false at the end of the file.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        if self.next == self.text.bytes().len() && !self.text.is_last() {
            self.text.advance(self.next)?;
            self.next = 0;
        }
        let rest = &self.text.bytes()[self.next..];
        let Some(length) = memchr::memchr2(b'\n', b'\r', rest) else { return Ok(false) };
        self.last = self.next..self.next + length;
        self.next += length + if rest[length..].starts_with(b"\r\n") { 2 } else { 1 };
        self.number += 1;
        Ok(true)
    }

    /// The line that was read last, without its line break.
    #[inline]
    pub fn line(&self) -> Result<&str> {
        self.text.get(self.last.clone())
    }

    /// The same, whatever its encoding.
    pub fn lossy(&self) -> String {
        String::from_utf8_lossy(self.text.bytes().get(self.last.clone()).unwrap_or_default()).into_owned()
    }

    /// Takes back the last [`Self::advance`].
    pub fn retreat(&mut self) {
        (self.next, self.number) = (self.last.start, self.number - 1);
    }

    /// Where the next line starts in the file. It also tells the host what is consumed.
    pub fn consume(&mut self) -> u64 {
        self.text.consume(self.next)
    }

    /// Passes over lines up to about `offset` in the file.
    pub fn skip_to(&mut self, offset: u64) -> Result<()> {
        let is_short = |lines: &Self| {
            let span = lines.text.span();
            span.start + lines.next as u64 * (span.end - span.start) / (lines.text.bytes().len().max(1) as u64) < offset
        };
        while is_short(self) && self.advance()? {
            if self.text.span().end < offset {
                self.skip_window();
            }
        }
        Ok(())
    }

    /// Counting is far faster than finding each line. Carriage returns take the usual way.
    fn skip_window(&mut self) {
        let rest = &self.text.bytes()[self.next..];
        if self.last.start == 0 && memchr::memchr(b'\r', rest).is_none() {
            self.number += memchr::memchr_iter(b'\n', rest).count() as i64;
            self.next += rest.len();
        }
    }

    pub fn name(&self) -> String {
        self.text.name()
    }
}
