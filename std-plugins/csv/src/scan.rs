//! Finding the records and fields in a window of whole lines.

use std::ops::Range;

use batchbox_sdk::{Error, append};

use crate::specials::Specials;

pub use batchbox_formats::MAX_COLUMNS;

/// Where a field's text is, inside its quotes if it has any.
#[derive(Clone, Copy, Default)]
pub struct Field {
    start: u32,
    /// The top bit says that the text holds doubled quotes.
    end: u32,
}

impl Field {
    const ESCAPED: u32 = 1 << 31;

    #[inline(always)]
    fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..(self.end & !Self::ESCAPED) as usize
    }

    /// The range if the text there is the value, and else one that lies outside every window.
    #[inline(always)]
    pub fn verbatim(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The value, given the text in [`Self::range`].
    pub fn unescape<'a>(self, text: &'a str, scratch: &'a mut Vec<u8>) -> &'a str {
        if self.end & Self::ESCAPED == 0 {
            return text;
        }
        scratch.clear();
        // Cut after each quote, every other piece is the second quote of a pair.
        text.as_bytes().split_inclusive(|&byte| byte == b'"').step_by(2).for_each(|piece| append(scratch, piece));
        // SAFETY: it is `text` less some ASCII bytes.
        unsafe { str::from_utf8_unchecked(scratch) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scanned {
    /// A record of so many fields.
    Record(usize),
    /// A line with nothing but delimiters and spaces.
    Blank,
    /// A record with text after a closing quote.
    StrayText,
    /// The window ends before the record does, or has none left. The scanner has not moved.
    End,
}

/// The error of a file whose last window ends inside a record.
pub fn unclosed_quote() -> Error {
    Error::new("data.parse", "a quote opens in this record, and the file ends before it closes")
}

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// Whether spaces around a field are no part of it.
    pub trim: bool,
}

/// Steps from one special byte to the next, so that it never looks at the bytes between.
pub struct Scanner<'a> {
    bytes: &'a [u8],
    dialect: Dialect,
    specials: Specials<'a>,
    /// Where the next record starts.
    pub position: usize,
    /// The number of its line.
    pub line: i64,
}

impl<'a> Scanner<'a> {
    /// `bytes` ends with a line break, unless it is empty.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], dialect: Dialect, position: usize, line: i64) -> Self {
        Self { bytes, dialect, specials: Specials::new(bytes, dialect.delimiter, position), position, line }
    }

    /// Room for the fields of any record in the window, and for one past the limit.
    pub fn room(&self) -> Vec<Field> {
        // Counting in bytes vectorises, and this is done five times for each file.
        let count =
            |block: &[u8]| block.iter().fold(0, |count, &byte| count + u8::from(byte == self.dialect.delimiter));
        let delimiters: usize = self.bytes.chunks(128).map(count).map(usize::from).sum();
        vec![Field::default(); delimiters.min(MAX_COLUMNS) + 1]
    }

    /// Puts the next record's fields in `fields`, as far as there is room.
    #[inline(always)]
    pub fn record(&mut self, fields: &mut [Field]) -> Scanned {
        let (start, line) = (self.position, self.line);
        let Some(scanned) = self.fields(fields) else {
            self.line = line;
            return Scanned::End;
        };
        let is_blank = |&byte: &u8| byte <= b' ' && byte.is_ascii_whitespace() || byte == self.dialect.delimiter;
        if is_blank(&self.bytes[start]) && self.bytes[start..self.position].iter().all(is_blank) {
            Scanned::Blank
        } else {
            scanned
        }
    }

    #[inline(always)]
    fn fields(&mut self, fields: &mut [Field]) -> Option<Scanned> {
        let (mut start, mut count, mut stray_text) = (self.position, 0, false);
        loop {
            let mut at = self.specials.next()?;
            let mut field = Field::new(start, at);
            if self.bytes[at] == b'"' {
                // A quote in the middle of a field, as in `4" pipe`, is text.
                if at > start && !(self.dialect.trim && self.bytes[start..at].trim_ascii().is_empty()) {
                    continue;
                }
                field = self.quoted(at + 1)?;
                at = self.specials.find(|&at| self.bytes[at] != b'"')?;
                let after = field.range().end + 1;
                stray_text |= at > after && self.bytes[after..at].iter().any(|&byte| byte != b' ');
            } else if self.dialect.trim {
                let rest = self.bytes[start..at].trim_ascii_start();
                field = Field::new(at - rest.len(), at - rest.len() + rest.trim_ascii_end().len());
            }
            if let Some(slot) = fields.get_mut(count) {
                *slot = field;
            }
            (start, count) = (at + 1, count + 1);
            if self.bytes[at] != self.dialect.delimiter {
                self.position = self.line_break(at);
                return Some(if stray_text { Scanned::StrayText } else { Scanned::Record(count) });
            }
        }
    }

    /// Reads up to the closing quote.
    #[inline(always)]
    fn quoted(&mut self, start: usize) -> Option<Field> {
        let mut escaped = 0;
        loop {
            let at = self.specials.next()?;
            match self.bytes[at] {
                b'"' if self.bytes[at + 1] == b'"' => {
                    self.specials.next();
                    escaped = Field::ESCAPED;
                }
                b'"' => return Some(Field { start: start as u32, end: at as u32 | escaped }),
                b'\n' | b'\r' => _ = self.line_break(at),
                _ => {}
            }
        }
    }

    /// Passes the line break at `at`, and returns where the next line starts.
    #[inline(always)]
    fn line_break(&mut self, at: usize) -> usize {
        self.line += 1;
        if self.bytes[at] == b'\r' && self.bytes.get(at + 1) == Some(&b'\n') {
            self.specials.next();
            return at + 2;
        }
        at + 1
    }
}
