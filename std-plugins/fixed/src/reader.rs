//! The reader.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use batchbox_formats::{Format, LineFormat, LinePlace, Record, Typing, broken, input, wrong};
use batchbox_sdk::{DateOrder, DecimalMark, Error, Lines, Result, Text, Type, settings, state};

use crate::layout::{Layout, Placed, RECORD, Unit};

#[settings]
pub struct Settings {
    #[serde(flatten)]
    layout: Layout,
    /// Whether lines may have lost the spaces at their ends.
    #[serde(default)]
    ragged: bool,
    /// The file's encoding, such as `windows-1252`. UTF-8 by default; a byte order mark overrides it.
    encoding: Option<String>,
    /// The character before the decimals, where `1,213` or `1.213` could mean two numbers.
    decimal_mark: Option<DecimalMark>,
    /// Whether `03/04/2027` starts with the day or the month.
    date_order: Option<DateOrder>,
}

#[state]
#[derive(Clone)]
pub struct Place {
    line: LinePlace,
    carried: Carried,
}

/// By name, each value and whether its point is implied.
type Carried = Rc<BTreeMap<String, (String, bool)>>;

pub struct Fixed {
    lines: Lines,
    kinds: Vec<Placed>,
    unit: Unit,
    carried: Carried,
    /// For each kind. They are made with its first record.
    cuts: Vec<Vec<Cut>>,
    number: String,
}

/// How a named field is taken from its line.
#[derive(Clone)]
struct Cut {
    name: String,
    column: Option<usize>,
    span: Range<usize>,
    /// Whether it loses the spaces at its start, and at its end.
    trims: (bool, bool),
    /// What else than spaces or zeros fills a value that is no text.
    pad: Option<char>,
    implied: Option<u8>,
    is_carried: bool,
}

impl Format for Fixed {
    type Settings = Settings;
    type Place = Place;

    fn typing(settings: &Settings) -> Result<Typing> {
        let mut typing =
            Typing { decimal_mark: settings.decimal_mark, date_order: settings.date_order, ..Typing::default() };
        let record = settings.layout.has_kinds().then(|| (RECORD.to_owned(), Type::Text));
        let fields = settings.layout.placed()?.into_iter().flat_map(|placed| placed.kind.fields);
        for (name, ty) in record.into_iter().chain(fields.filter_map(|field| Some((field.name.clone()?, field.ty())))) {
            match typing.types.insert(name.clone(), ty) {
                Some(other) if other != ty => return Err(wrong(format!("`{name}` is both {other} and {ty}"))),
                Some(_) => {}
                None => typing.columns.push(name),
            }
        }
        Ok(typing)
    }

    fn open(settings: &Settings, file: u32, Place { line, carried }: Place, end: Option<u64>) -> Result<Self> {
        let (encoding, kinds) = (Text::encoding(settings.encoding.as_deref())?, settings.layout.placed()?);
        let unit = match encoding.filter(|encoding| encoding.name() != "UTF-8") {
            Some(other) if !other.is_single_byte() && settings.layout.unit == Unit::Bytes => {
                return Err(wrong(format!("the bytes of {} cannot be counted", other.name())));
            }
            Some(_) => Unit::Characters,
            None => settings.layout.unit,
        };
        let (lines, cuts) =
            (Lines::open(input(file)?, encoding, line.offset, end, line.lines)?, vec![Vec::new(); kinds.len()]);
        Ok(Self { lines, kinds, unit, carried, cuts, number: String::new() })
    }

    fn next(&mut self, settings: &Settings, record: &mut Record) -> Result<bool> {
        loop {
            record.line = self.lines.number + 1;
            if !self.lines.advance()? {
                return Ok(false);
            }
            match self.cut(settings, record) {
                Ok(true) => return Ok(true),
                Ok(false) => record.clear(),
                Err(error) if error.is("job") => return Err(error),
                // Were it skipped, the records after it would get the values of an earlier one.
                Err(error)
                    if kind_of(&self.kinds, &self.lines.lossy())
                        .is_some_and(|kind| !self.kinds[kind].kind.carry.is_empty()) =>
                {
                    return Err(broken(error));
                }
                Err(error) => {
                    record.reject(error, self.lines.lossy());
                    return Ok(true);
                }
            }
        }
    }

    fn place(&mut self, before: bool) -> Place {
        Place { line: LinePlace::of(&mut self.lines, before), carried: self.carried.clone() }
    }
}

impl LineFormat for Fixed {
    fn lines(&mut self) -> Option<&mut Lines> {
        self.kinds.iter().all(|placed| placed.kind.carry.is_empty()).then_some(&mut self.lines)
    }
}

/// The index of the one with the longest prefix that `line` starts with.
#[inline]
fn kind_of(kinds: &[Placed], line: &str) -> Option<usize> {
    let prefix = |index: &usize| &kinds[*index].kind.prefix;
    let matching = (0..kinds.len()).filter(|index| prefix(index).bytes().eq(line.bytes().take(prefix(index).len())));
    matching.min_by_key(|index| usize::MAX - prefix(index).len())
}

impl Fixed {
    /// Returns whether the line is an item.
    fn cut(&mut self, settings: &Settings, record: &mut Record) -> Result<bool> {
        let line = self.lines.line()?;
        // Old tools end a file with Ctrl-Z.
        if line.bytes().all(|byte| matches!(byte, b' ' | b'\t' | 0x1a)) {
            return Ok(false);
        }
        let index = kind_of(&self.kinds, line)
            .ok_or_else(|| Error::new("data.parse", "the line starts with no prefix of `records`"))?;
        let (Placed { kind, spans, length }, cuts) = (&self.kinds[index], &mut self.cuts[index]);
        let fault = |cause: String| Error::new("data.length", cause);
        let is_bytewise = self.unit == Unit::Bytes || line.is_ascii();
        let found = if is_bytewise { line.len() } else { line.chars().count() };
        if found != *length && !(settings.ragged && found < *length) && !(kind.ignore && kind.fields.is_empty()) {
            let hint = if !line.is_ascii() {
                "; `unit` says whether to count characters or bytes"
            } else if found < *length {
                "; `ragged` allows that"
            } else {
                ""
            };
            return Err(fault(format!("the line has {found} {}, and should have {length}{hint}", self.unit.name())));
        }
        if cuts.is_empty() {
            for (field, span) in kind.fields.iter().zip(spans) {
                let Some(name) = &field.name else { continue };
                let (is_text, is_right) = (field.ty() == Type::Text, field.is_right(Type::Text));
                cuts.push(Cut {
                    name: name.clone(),
                    column: record.field(name.as_bytes())?,
                    span: span.clone(),
                    trims: (!is_text || is_right, !is_text || !is_right),
                    pad: field.pad.filter(|pad| !is_text && !pad.is_ascii_digit() && !" +-.".contains(*pad)),
                    implied: field.implied,
                    is_carried: kind.carry.contains(name),
                });
            }
        }
        if settings.layout.has_kinds() {
            record.push(Some(0), Type::Text, kind.name.as_bytes());
        }
        // The position after the last field, and its offset in the line.
        let mut last = (0, 0);
        for Cut { name, column, span, trims, pad, implied, is_carried } in &*cuts {
            let (mut start, mut end) = (span.start.min(line.len()), span.end.min(line.len()));
            if !is_bytewise {
                start = after(line, last.1, span.start - last.0);
                end = after(line, start, span.len());
                last = (span.end, end);
            }
            let Some(mut text) = line.get(start..end) else {
                return Err(fault(format!("position {} cuts a character", span.end)));
            };
            text = if trims.0 { without_indent(text) } else { text };
            text = if trims.1 { without_padding(text) } else { text };
            text = pad.map_or(text, |pad| text.trim_matches(pad));
            if let Some(scale) = implied.filter(|_| !text.is_empty()) {
                text = with_point(text, scale.into(), &mut self.number).ok_or_else(|| {
                    Error::new("data.parse", format!("{text:?} is not a number with no point")).in_field(name)
                })?;
            }
            record.push(*column, if implied.is_some() { Type::Decimal(None) } else { Type::Text }, text.as_bytes());
            if *is_carried {
                Rc::make_mut(&mut self.carried).insert(name.clone(), (text.to_owned(), implied.is_some()));
            }
        }
        if self.carried.is_empty() {
            return Ok(!kind.ignore);
        }
        for (name, (text, implied)) in
            self.carried.iter().filter(|(name, _)| !kind.fields.iter().any(|field| field.name.as_ref() == Some(name)))
        {
            let column = record.field(name.as_bytes())?;
            record.push(column, if *implied { Type::Decimal(None) } else { Type::Text }, text.as_bytes());
        }
        Ok(!kind.ignore)
    }
}

/// The offset that lies `count` characters after `start`, or the end of the line.
fn after(line: &str, mut start: usize, mut count: usize) -> usize {
    while count > 0 && start < line.len() {
        let end = line.ceil_char_boundary(start + count);
        let passed = &line[start..end];
        (start, count) = (end, count - if passed.is_ascii() { passed.len() } else { passed.chars().count() });
    }
    start
}

const SPACES: u64 = u64::from_le_bytes([b' '; 8]);

/// Most of a wide field is spaces, which this and the next pass eight at a time.
#[inline(always)]
fn without_padding(text: &str) -> &str {
    let mut end = text.len();
    while let Some(&word) = text.as_bytes()[..end].last_chunk() {
        let spaces = (u64::from_le_bytes(word) ^ SPACES).leading_zeros() as usize / 8;
        end -= spaces;
        if spaces < 8 {
            break;
        }
    }
    text[..end].trim_ascii_end()
}

#[inline(always)]
fn without_indent(text: &str) -> &str {
    let spaces = text.as_bytes().first_chunk().map_or(0, |&word| (u64::from_le_bytes(word) ^ SPACES).trailing_zeros());
    text[spaces as usize / 8..].trim_ascii_start()
}

/// Digits, with a sign before or after them, as a number of which the last `scale` stand behind the point.
fn with_point<'a>(text: &str, scale: usize, number: &'a mut String) -> Option<&'a str> {
    let negative = text.strip_prefix('-').or(text.strip_suffix('-'));
    let digits = negative.or(text.strip_prefix('+')).or(text.strip_suffix('+')).unwrap_or(text).trim_ascii();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    number.clear();
    number.extend(negative.map(|_| '-').into_iter().chain(whole.is_empty().then_some('0')).chain(whole.chars()));
    number.extend(
        (scale > 0)
            .then_some('.')
            .into_iter()
            .chain(std::iter::repeat_n('0', scale - fraction.len()))
            .chain(fraction.chars()),
    );
    Some(number)
}
