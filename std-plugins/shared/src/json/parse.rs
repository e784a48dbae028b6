//! Parsing an object into a record. A nested value stays JSON, and a number keeps its digits.

use batchbox_sdk::serde::de::IgnoredAny;
use batchbox_sdk::{Decimal, Error, Type, serde_json};

use crate::{MAX_DEPTH, Record, too_deep};

pub enum Stop {
    /// The bytes end inside the value.
    Short,
    /// They are not JSON.
    Bad(String),
    Fatal(Error),
}

pub struct Parser<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

#[cold]
fn expected(what: &str, found: u8) -> Stop {
    Stop::Bad(format!("expected {what}, not `{}`", found.escape_ascii()))
}

#[cold]
fn invalid(cause: serde_json::Error) -> Stop {
    Stop::Bad(cause.to_string().split(" at line").next().unwrap_or_default().to_owned())
}

impl<'a> Parser<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    /// Fills the record from a `unit`, such as a line, that is to be one object. The inner error rejects it.
    #[inline]
    pub fn whole(bytes: &'a [u8], unit: &str, record: &mut Record) -> Result<Result<(), Error>, Error> {
        let mut parser = Self::new(bytes);
        Ok(Err(match parser.record(record) {
            Ok(()) if parser.at == bytes.len() => return Ok(Ok(())),
            Ok(()) => Error::new("data.parse", format!("the {unit} goes on after its object")),
            Err(Stop::Short) => Error::new("data.parse", format!("the {unit} is not a whole object")),
            Err(Stop::Bad(cause)) => Error::new("data.parse", cause),
            Err(Stop::Fatal(error)) => return Err(error),
        }))
    }

    /// The next byte that is no space. It is not passed.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8, Stop> {
        loop {
            match *self.bytes.get(self.at).ok_or(Stop::Short)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// Passes the next byte, which must be one of `allowed`.
    #[inline(always)]
    #[expect(clippy::manual_contains, reason = "that is a call, and this is unrolled")]
    pub fn take<const N: usize>(&mut self, allowed: &[u8; N], what: &str) -> Result<u8, Stop> {
        let byte = self.peek()?;
        self.at += 1;
        if allowed.iter().any(|&one| one == byte) { Ok(byte) } else { Err(expected(what, byte)) }
    }

    /// Any other value than an object is passed, and makes the record bad.
    #[inline]
    pub fn record(&mut self, record: &mut Record) -> Result<(), Stop> {
        let (mut name, mut value) = (Vec::new(), Vec::new());
        if self.peek()? != b'{' {
            let start = self.at;
            self.value(&mut value)?;
            record.reject(
                Error::new("data.parse", "the record is not an object"),
                String::from_utf8_lossy(&self.bytes[start..self.at]),
            );
            return Ok(());
        }
        self.at += 1;
        if self.peek()? == b'}' {
            self.at += 1;
            return Ok(());
        }
        loop {
            let field = record.field(self.name(&mut name)?).map_err(Stop::Fatal)?;
            if let Some((ty, text)) = self.value(&mut value)? {
                record.push(field, ty, text);
            }
            if self.take(b",}", "`,` or `}`")? == b'}' {
                return Ok(());
            }
        }
    }

    /// A member's name, and its colon.
    #[inline(always)]
    pub fn name<'s>(&mut self, scratch: &'s mut Vec<u8>) -> Result<&'s [u8], Stop>
    where
        'a: 's,
    {
        self.take(b"\"", "a name in double quotes")?;
        let name = self.string(scratch)?;
        self.take(b":", "`:`").map(|_| name)
    }

    /// `None` for a null.
    #[inline(always)]
    pub fn value<'s>(&mut self, scratch: &'s mut Vec<u8>) -> Result<Option<(Type, &'s [u8])>, Stop>
    where
        'a: 's,
    {
        Ok(Some(match self.peek()? {
            b'"' => {
                self.at += 1;
                (Type::Text, self.string(scratch)?)
            }
            b'{' | b'[' => (Type::Json, self.nested(scratch)?),
            b'-' | b'0'..=b'9' => self.number()?,
            first => match self.word()? {
                b"null" => return Ok(None),
                word @ (b"true" | b"false") => (Type::Bool, word),
                _ => return Err(expected("a value", first)),
            },
        }))
    }

    /// After its opening quote.
    #[inline(always)]
    fn string<'s>(&mut self, scratch: &'s mut Vec<u8>) -> Result<&'s [u8], Stop>
    where
        'a: 's,
    {
        const ONES: u64 = u64::MAX / 255;
        let start = self.at;
        while let Some(word) = self.bytes[self.at..].first_chunk().copied().map(u64::from_le_bytes) {
            let is = |byte: u8| (word ^ (ONES * u64::from(byte))).wrapping_sub(ONES) & !word & (ONES << 7);
            let found = is(b'"') | is(b'\\');
            self.at += found.trailing_zeros() as usize / 8;
            if found != 0 {
                break;
            }
        }
        if self.bytes.get(self.at) == Some(&b'"') {
            self.at += 1;
            return Ok(&self.bytes[start..self.at - 1]);
        }
        self.rest_of_string(start, scratch)
    }

    #[inline(never)]
    fn rest_of_string<'s>(&mut self, start: usize, scratch: &'s mut Vec<u8>) -> Result<&'s [u8], Stop>
    where
        'a: 's,
    {
        if !self.pass_string()? {
            return Ok(&self.bytes[start..self.at - 1]);
        }
        *scratch = serde_json::from_slice::<String>(&self.bytes[start - 1..self.at]).map_err(invalid)?.into();
        Ok(scratch)
    }

    /// Returns whether it has an escape.
    fn pass_string(&mut self) -> Result<bool, Stop> {
        let mut escaped = false;
        loop {
            let byte = *self.bytes.get(self.at).ok_or(Stop::Short)?;
            (self.at, escaped) = (self.at + 1 + usize::from(byte == b'\\'), escaped || byte == b'\\');
            if byte == b'"' {
                return Ok(escaped);
            }
        }
    }

    #[inline(always)]
    fn word(&mut self) -> Result<&'a [u8], Stop> {
        let rest = &self.bytes[self.at..];
        let length = rest.iter().position(|byte| matches!(byte, b',' | b'}' | b']' | ..=b' ')).ok_or(Stop::Short)?;
        self.at += length;
        Ok(&rest[..length])
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(Type, &'a [u8]), Stop> {
        let word = self.word()?;
        let digits = word.strip_prefix(b"-").unwrap_or(word);
        let (whole, rest) = digits.split_at(digits.iter().take_while(|byte| byte.is_ascii_digit()).count());
        match (whole, rest) {
            ([] | [b'0', _, ..], _) => {}
            (_, []) if digits.len() <= 18 => return Ok((Type::Int, word)),
            (_, [b'.', fraction @ ..])
                if (1..=18).contains(&fraction.len())
                    && whole.len() <= 18
                    && fraction.iter().all(u8::is_ascii_digit) =>
            {
                return Ok((Type::Decimal(None), word));
            }
            _ => {}
        }
        unusual_number(word)
    }

    /// Without the spaces between its parts.
    #[inline(never)]
    fn nested<'s>(&mut self, text: &'s mut Vec<u8>) -> Result<&'s [u8], Stop> {
        let (first, mut depth) = (self.at, 0);
        text.clear();
        while depth > 0 || text.is_empty() {
            let (byte, start) = (self.peek()?, self.at);
            self.at += 1;
            match byte {
                b'"' => _ = self.pass_string()?,
                b'{' | b'[' if depth == MAX_DEPTH => return Err(Stop::Bad(too_deep())),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            text.extend(&self.bytes[start..self.at]);
        }
        serde_json::from_slice::<IgnoredAny>(&self.bytes[first..self.at]).map(|_| &text[..]).map_err(invalid)
    }
}

/// One that is no decimal, such as 1e300, stays JSON.
#[cold]
fn unusual_number(word: &[u8]) -> Result<(Type, &[u8]), Stop> {
    serde_json::from_slice::<IgnoredAny>(word).map_err(invalid)?;
    let text = String::from_utf8_lossy(word);
    let ty = if text.parse::<i64>().is_ok() {
        Type::Int
    } else {
        text.parse::<Decimal>().map_or(Type::Json, |_| Type::Decimal(None))
    };
    Ok((ty, word))
}
