//! Reading the records of one file, window by window.

use batchbox_formats::input;
use batchbox_sdk::{Error, Records, Result, Text, input_count, log};

use crate::convert::Collected;
use crate::detect::{Hints, detect, line_start};
use crate::header::Header;
use crate::reader::{Position, Settings};
use crate::scan::{Field, Scanned, Scanner, unclosed_quote};
use crate::specials::Skim;

/// How many fields are scanned before they are converted: few enough to stay in the first cache.
const FIELDS_AT_ONCE: usize = 2048;

pub struct CsvFile {
    pub index: u32,
    end: Option<u64>,
    name: String,
    text: Text,
    header: Header,
    has_fitted: bool,
    /// Where the next record starts in the window, and its line.
    position: usize,
    line: i64,
    /// The records that are scanned and not converted yet.
    fields: Vec<Field>,
    lines: Vec<i64>,
}

fn at(name: &str, line: i64, error: Error) -> Error {
    Error { message: format!("{name} line {line}: {}", error.message), ..error }
}

impl CsvFile {
    /// A file that starts with the header of the one `before` it, whose records fitted that, has its layout too.
    pub fn open(settings: &Settings, saved: Position, before: Option<&Self>) -> Result<Self> {
        let (name, encoding) = (input(saved.file)?.name(), settings.encoding()?);
        let mut text = Text::open(input(saved.file)?, encoding, 0, None).map_err(|error| at(&name, 1, error))?;
        let hints = Hints {
            delimiter: crate::delimiter(settings.delimiter)?,
            line: settings.header_line.or(settings.columns.as_ref().map(|_| 1)),
            names: settings.types.keys().map(String::as_str).collect(),
        };
        let known =
            before.filter(|file| file.has_fitted && file.header.starts(text.bytes())).map(|file| file.header.layout);
        let layout = saved
            .layout
            .or(known)
            .map_or_else(|| detect(&mut text, &hints), Ok)
            .map_err(|error| at(&name, 1, error))?;
        if saved.layout.is_none() && hints.line.is_none() && layout.line > 1 {
            log::info(format!("{name}: the header is on line {}; the lines above it are not read", layout.line));
        }
        let header = Header::read(&mut text, layout, settings).map_err(|error| at(&name, layout.line, error))?;
        let (mut position, mut line) = header.end;
        let end = saved.end.filter(|_| saved.file + 1 == input_count());
        if saved.layout.is_some() || end.is_some() {
            let offset = if saved.layout.is_some() { saved.offset } else { text.consume(position) };
            (position, line) = (0, if saved.layout.is_some() { saved.line } else { line });
            text = Text::open(input(saved.file)?, encoding, offset, end).map_err(|error| at(&name, line, error))?;
        }
        let lines = vec![0; FIELDS_AT_ONCE.div_ceil(header.width.max(1)).max(16)];
        let fields = vec![Field::default(); lines.len() * header.width];
        Ok(Self {
            index: saved.file,
            end: saved.end,
            name,
            text,
            header,
            has_fitted: false,
            position,
            line,
            fields,
            lines,
        })
    }

    /// Also tells the host what is consumed.
    pub fn position(&mut self) -> Position {
        Position {
            file: self.index,
            layout: Some(self.header.layout),
            offset: self.text.consume(self.position),
            line: self.line,
            end: self.end,
        }
    }

    /// Passes over whole records, without reading them, up to about `offset` in the file.
    pub fn skip_to(&mut self, offset: u64) -> Result<()> {
        let mut skim = Skim::new(self.header.dialect);
        loop {
            let (bytes, span) = (self.text.bytes(), self.text.span());
            let share = offset.saturating_sub(span.start).min(span.end - span.start);
            let goal = (share * bytes.len() as u64).checked_div(span.end - span.start).unwrap_or(0) as usize;
            while self.position < bytes.len() && (self.position < goal || skim.in_quotes) {
                let from = self.position.max(goal.saturating_sub(1));
                let end = from + line_start(&bytes[from..], 2);
                self.line += skim.lines(&bytes[self.position..end]);
                self.position = end;
            }
            if offset <= span.end && !skim.in_quotes || !self.next_window()? {
                return Ok(());
            }
        }
    }

    pub fn read(&mut self, max_records: usize, max_bytes: usize) -> Result<Records> {
        let left =
            if self.text.is_last() { max_bytes.min(8 * (self.text.bytes().len() - self.position)) } else { max_bytes };
        let capacity = max_records.min(left / 16 / self.header.width.max(1)).min(1 << 14);
        let (mut collected, mut bytes) = (Collected::new(&self.header, capacity), 0);
        while collected.len() < max_records && (bytes < max_bytes || collected.len() == 0) {
            let before = self.position;
            let (count, odd) =
                self.scan(self.lines.len().min(max_records - collected.len()), max_bytes.saturating_sub(bytes));
            collected.accept(&self.lines[..count], &self.fields, &self.text, &self.header);
            bytes += self.position - before;
            self.has_fitted |= count > 0;
            match odd {
                None => {}
                Some((Scanned::End, ..)) if !self.next_window()? => break,
                Some((Scanned::End, ..)) => {}
                Some((scanned, start, line)) => {
                    let error = self.fault(scanned, line)?;
                    collected.reject(line, error, &self.text.bytes()[start..self.position]);
                }
            }
        }
        Ok(collected.finish(self.name.clone()))
    }

    /// Scans up to `records` that fit the header, and returns their number. If it stopped at
    /// something else, it also returns that, with its start and its line.
    #[inline(never)]
    fn scan(&mut self, records: usize, bytes: usize) -> (usize, Option<(Scanned, usize, i64)>) {
        let (named, width, limit) = (self.header.columns.len(), self.header.width, self.position.saturating_add(bytes));
        let mut scanner = Scanner::new(self.text.bytes(), self.header.dialect, self.position, self.line);
        let (fields, lines, mut count) = (&mut self.fields[..], &mut self.lines[..records], 0);
        let odd = loop {
            let (start, line, slots) = (scanner.position, scanner.line, &mut fields[count * named..][..width]);
            match scanner.record(slots) {
                Scanned::Record(found)
                    if found == named
                        || found == width && slots[named..].iter().all(|field| field.range().is_empty()) =>
                {
                    lines[count] = line;
                    count += 1;
                    if count == lines.len() || scanner.position >= limit {
                        break None;
                    }
                }
                Scanned::Blank => {}
                odd => break Some((odd, start, line)),
            }
        };
        (self.position, self.line) = (scanner.position, scanner.line);
        (count, odd)
    }

    /// Returns false at the end of the file.
    fn next_window(&mut self) -> Result<bool> {
        let moved = match (self.text.is_last(), self.position == self.text.bytes().len()) {
            (true, true) => return Ok(false),
            (true, false) => Err(unclosed_quote()),
            (false, _) => self.text.advance(self.position),
        };
        moved.map_err(|error| at(&self.name, self.line, error))?;
        self.position = 0;
        Ok(true)
    }

    /// What is wrong with the record that started on `line` and was just scanned.
    fn fault(&self, scanned: Scanned, line: i64) -> Result<Error> {
        let (width, header) = (self.header.width, &self.header.origin);
        let cause = match scanned {
            Scanned::Record(found) if found == width => {
                format!("the record has a value in a column that {header} does not name")
            }
            Scanned::Record(found) => {
                format!("the record has {found} fields, but {header} has {width}")
            }
            // A stray opening quote swallows the records after it, and skipping would lose those too.
            _ if self.line > line + 1 => {
                let cause =
                    format!("a quote opens in this record and is not properly closed by line {}", self.line - 1);
                return Err(at(&self.name, line, Error::new("data.parse", cause)));
            }
            _ => "a closing quote has text after it; a quote inside a quoted field is written twice".to_owned(),
        };
        Ok(Error::new("data.parse", cause))
    }
}
