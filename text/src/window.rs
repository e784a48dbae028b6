//! Reading a text file in windows of whole lines.

use std::cell::OnceCell;
use std::ops::Range;

pub use encoding_rs::Encoding;
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::{Error, File, Result, Source};

/// Small enough to stay in the processor's cache between being copied in and being parsed.
const WINDOW: usize = 128 << 10;

/// It is often opened only for a header, or for a small partition.
const FIRST_WINDOW: usize = 8 << 10;

/// A window on a text file: some whole lines, in UTF-8 whatever the file's encoding.
///
/// The window always ends with a line break, which it supplies if the file's last line has none. A
/// position in it maps back to an offset in the file, from which a restart can go on.
pub struct Text {
    file: Source,
    /// That of a gzipped file is not known before its end.
    size: u64,
    encoding: &'static Encoding,
    /// Where the window lies in the file.
    span: Range<u64>,
    window: Vec<u8>,
    /// Whether all of `window` is UTF-8, once somebody has asked.
    valid: OnceCell<bool>,
    /// The window as the file has it, if that differs.
    encoded: Vec<u8>,
    /// The last position that was mapped, in `window` and in `encoded`.
    mapped: (usize, usize),
}

impl Text {
    /// The longest line or record, in bytes of the file.
    pub const MAX_RECORD: usize = 32 << 20;

    /// Opens a window at `offset`, on a file that ends at `end` if that is given. Both are 0 or
    /// what [`Self::consume`] returned. A byte order mark overrides `encoding`, which is UTF-8 by default.
    pub fn open(file: impl File, encoding: Option<&'static Encoding>, offset: u64, end: Option<u64>) -> Result<Self> {
        let mut file = Source::new(file);
        let (encoding, mark) = Encoding::for_bom(&file.read(0, 3)?).unwrap_or((encoding.unwrap_or(UTF_8), 0));
        let size = end.or(file.size()).unwrap_or(u64::MAX);
        let start = offset.max(mark as u64).min(size);
        let (window, encoded) = (Vec::new(), Vec::new());
        let mut text =
            Self { file, size, encoding, span: start..start, window, valid: OnceCell::new(), encoded, mapped: (0, 0) };
        if (mark as u64 + 1..size).contains(&start) {
            let around = text.file.read(start - text.width() as u64, 2 * text.width() as u32)?;
            if around.len() > text.width() && !around.chunks(text.width()).any(|unit| text.is_break(unit)) {
                let name = text.file.name();
                return Err(Error::new("job.input", format!("the last line read from {name} has grown since then")));
            }
        }
        text.load(start, FIRST_WINDOW)?;
        Ok(text)
    }

    /// The encoding with a WHATWG label, such as `windows-1252`.
    pub fn encoding(label: Option<&str>) -> Result<Option<&'static Encoding>> {
        let find = |label: &str| {
            // ISO-2022-JP keeps state from line to line, so it cannot be read from the middle.
            let found =
                Encoding::for_label_no_replacement(label.as_bytes()).filter(|found| found.name() != "ISO-2022-JP");
            found.ok_or_else(|| Error::new("job.settings", format!("`{label}` is not an encoding that can be read")))
        };
        label.map(find).transpose()
    }

    pub fn name(&self) -> String {
        self.file.name()
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.window
    }

    /// The whole window, if none of it is in another encoding than the stated one.
    #[inline(always)]
    pub fn as_str(&self) -> Option<&str> {
        let valid = self.valid.get_or_init(|| simdutf8::basic::from_utf8(&self.window).is_ok());
        // SAFETY: `valid` is cleared whenever `window` changes.
        valid.then(|| unsafe { str::from_utf8_unchecked(&self.window) })
    }

    /// A part of the window, or an error of the kind `data.encoding`.
    #[inline]
    pub fn get(&self, range: Range<usize>) -> Result<&str> {
        let text = self.as_str().and_then(|all| all.get(range.clone()));
        text.or_else(|| str::from_utf8(&self.window[range]).ok()).ok_or_else(|| {
            let hint = r#"name the file's encoding, as in encoding = "windows-1252""#;
            Error::new("data.encoding", format!("the text is not {}; {hint}", self.encoding.name()))
        })
    }

    /// Where the window lies in the file.
    pub fn span(&self) -> Range<u64> {
        self.span.clone()
    }

    /// Whether the window reaches the end of the file.
    pub fn is_last(&self) -> bool {
        self.span.end == self.size
    }

    /// Moves the window's start to `position`, which follows a line break, and its end further on.
    pub fn advance(&mut self, position: usize) -> Result<()> {
        let start = self.offset(position);
        self.load(start, WINDOW.max(2 * (self.span.end - start) as usize))
    }

    /// Tells the host that all before `position` is dealt with, and returns its offset in the file.
    pub fn consume(&mut self, position: usize) -> u64 {
        let offset = self.offset(position);
        self.file.consumed(offset);
        offset
    }

    /// Line breaks are the same in number on both sides of a decoding, so they map positions.
    fn offset(&mut self, position: usize) -> u64 {
        if position == self.window.len() {
            return self.span.end;
        }
        if self.encoding == UTF_8 {
            return self.span.start + position as u64;
        }
        let (from, mut at) = self.mapped;
        for _ in self.window[from..position].iter().filter(|byte| matches!(byte, b'\n' | b'\r')) {
            let mut units = self.encoded[at..].chunks(self.width());
            at += self.width() * units.position(|unit| self.is_break(unit)).map_or(0, |index| index + 1);
        }
        self.mapped = (position, at);
        self.span.start + at as u64
    }

    fn width(&self) -> usize {
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE { 2 } else { 1 }
    }

    fn is_break(&self, unit: &[u8]) -> bool {
        matches!(self.ascii(unit), Some(b'\n' | b'\r'))
    }

    fn ascii(&self, unit: &[u8]) -> Option<u8> {
        match *unit {
            [byte] if self.width() == 1 => Some(byte),
            [byte, 0] if self.encoding == UTF_16LE => Some(byte),
            [0, byte] if self.encoding == UTF_16BE => Some(byte),
            _ => None,
        }
    }

    /// Loads whole lines from `start`, reaching further than the window did.
    fn load(&mut self, start: u64, mut length: usize) -> Result<()> {
        let bytes = loop {
            let wanted = (length.min(Self::MAX_RECORD) as u64).min(self.size - start);
            let mut bytes = self.file.read(start, wanted as u32)?;
            if (bytes.len() as u64) < wanted {
                self.size = start + bytes.len() as u64;
            }
            if start + bytes.len() as u64 == self.size {
                break bytes;
            }
            // A carriage return at the very end may be half of a CRLF.
            let units = bytes.chunks_exact(self.width());
            let whole =
                units.len() - usize::from(units.clone().next_back().and_then(|last| self.ascii(last)) == Some(b'\r'));
            let end =
                units.take(whole).rposition(|unit| self.is_break(unit)).map_or(0, |last| (last + 1) * self.width());
            if start + end as u64 > self.span.end {
                bytes.truncate(end);
                break bytes;
            }
            if length >= Self::MAX_RECORD {
                let limit = Self::MAX_RECORD >> 20;
                return Err(Error::new("job.input", format!("the record is longer than the limit of {limit} MiB")));
            }
            length *= 2;
        };
        (self.span, self.mapped, self.valid) = (start..start + bytes.len() as u64, (0, 0), OnceCell::new());
        if self.encoding == UTF_8 {
            self.window = bytes;
        } else {
            self.window = decode(self.encoding, &bytes);
            self.encoded = bytes;
        }
        if self.window.last().is_some_and(|last| !matches!(last, b'\n' | b'\r')) {
            self.window.push(b'\n');
        }
        Ok(())
    }
}

/// What is malformed in `bytes` stays malformed in the result, so that only its record fails.
fn decode(encoding: &'static Encoding, bytes: &[u8]) -> Vec<u8> {
    match encoding.decode_without_bom_handling(bytes) {
        (text, false) => text.into_owned().into_bytes(),
        (text, true) => text.split(char::REPLACEMENT_CHARACTER).map(str::as_bytes).collect::<Vec<_>>().join(&0xff),
    }
}
