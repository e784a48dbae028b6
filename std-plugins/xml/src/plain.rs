//! A short cut for the records that most files have: children with attributes and one line of text, no two of
//! one name, and no prefixes. The general parser takes several times as long, and gets all that this declines.

use batchbox_formats::{Record, is_same};
use batchbox_sdk::Type;

const ONES: u64 = u64::MAX / 255;

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    /// A bit for each field that has its value.
    given: u128,
}

/// Returns how many line breaks stand before the record, and where it ends.
#[inline]
pub fn record(bytes: &[u8], is_record: impl Fn(&str) -> bool, record: &mut Record) -> Option<(i64, usize)> {
    let mut scanner = Scanner { bytes, at: 0, given: 0 };
    let before = scanner.spaces();
    scanner.take(b'<')?;
    let element = scanner.name().filter(|name| str::from_utf8(name).is_ok_and(&is_record))?;
    for (name, value) in scanner.attributes()? {
        scanner.put(record, name, value)?;
    }
    scanner.spaces();
    loop {
        scanner.take(b'<')?;
        let (name, attributes, text) = (scanner.name()?, scanner.attributes()?, scanner.text()?);
        scanner.end_tag(name)?;
        scanner.put(record, name, text)?;
        for (attribute, value) in attributes {
            scanner.put(record, &[name, b"@", attribute].concat(), value)?;
        }
        scanner.spaces();
        if scanner.end_tag(element).is_some() {
            return Some((before, scanner.at));
        }
    }
}

/// Text as it is written, and whether it has a reference.
type Raw<'a> = (&'a [u8], bool);

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn take(&mut self, byte: u8) -> Option<()> {
        (*self.bytes.get(self.at)? == byte).then(|| self.at += 1)
    }

    /// Returns how many are line breaks.
    #[inline(always)]
    fn spaces(&mut self) -> i64 {
        let mut breaks = 0;
        while let Some(&byte @ (b' ' | b'\t' | b'\n' | b'\r')) = self.bytes.get(self.at) {
            (self.at, breaks) = (self.at + 1, breaks + i64::from(byte == b'\n'));
        }
        breaks
    }

    /// Goes to the next byte that is less than `below` or one of `stops`, and returns it.
    #[inline(always)]
    fn find(&mut self, below: u8, stops: [u8; 3]) -> Option<u8> {
        loop {
            let word = u64::from_le_bytes(*self.bytes.get(self.at..)?.first_chunk()?);
            let is = |byte: u8| (word ^ (ONES * u64::from(byte))).wrapping_sub(ONES);
            let found = (word.wrapping_sub(ONES * u64::from(below)) | is(stops[0]) | is(stops[1]) | is(stops[2]))
                & !word
                & (ONES << 7);
            self.at += found.trailing_zeros() as usize / 8;
            if found != 0 {
                return Some(self.bytes[self.at]);
            }
        }
    }

    #[inline(always)]
    fn name(&mut self) -> Option<&'a [u8]> {
        let start = self.at;
        while let b'-' | b'.' = self.find(b'0', *b">:=")? {
            self.at += 1;
        }
        Some(&self.bytes[start..self.at]).filter(|name| name.first().is_some_and(|&first| first >= b'A'))
    }

    #[inline(always)]
    fn text(&mut self) -> Option<Raw<'a>> {
        self.up_to(b'<')
    }

    #[inline(always)]
    fn up_to(&mut self, end: u8) -> Option<Raw<'a>> {
        let (start, mut has_reference) = (self.at, false);
        while self.find(b' ', [b'&', b'<', end])? == b'&' {
            (self.at, has_reference) = (self.at + 1, true);
        }
        (self.bytes[self.at] == end).then(|| (&self.bytes[start..self.at], has_reference))
    }

    /// The rest of a start tag.
    #[inline(always)]
    fn attributes(&mut self) -> Option<Vec<(&'a [u8], Raw<'a>)>> {
        let mut all = Vec::new();
        while self.take(b'>').is_none() {
            let name = self.take(b' ').and_then(|()| self.name()).filter(|&name| name != b"xmlns")?;
            all.push((name, self.take(b'=').and_then(|()| self.take(b'"')).and_then(|()| self.up_to(b'"'))?));
            self.at += 1;
        }
        Some(all)
    }

    #[inline(always)]
    fn end_tag(&mut self, name: &[u8]) -> Option<()> {
        let [b'<', b'/', found @ .., b'>'] = self.bytes.get(self.at..self.at + name.len() + 3)? else { return None };
        is_same(found, name).then(|| self.at += name.len() + 3)
    }

    #[inline(always)]
    fn put(&mut self, record: &mut Record, name: &[u8], (text, has_reference): Raw<'_>) -> Option<()> {
        let Some(field) = record.field(name).ok()? else { return (!has_reference).then_some(()) };
        self.given |= 1_u128.checked_shl(field as u32).filter(|bit| self.given & bit == 0)?;
        if has_reference {
            record.push(
                Some(field),
                Type::Text,
                quick_xml::escape::unescape(str::from_utf8(text).ok()?).ok()?.as_bytes(),
            );
        } else {
            record.push(Some(field), Type::Text, text);
        }
        Some(())
    }
}
