//! A file's header, and the typed columns that it makes with the job's settings.

use std::collections::HashSet;

use batchbox_formats::broken;
use batchbox_sdk::{DecimalMark, Error, Notation, Result, Text, Type, find_name};

use crate::detect::{DELIMITERS, Layout, line_start};
use crate::reader::Settings;
use crate::scan::{Dialect, Field, MAX_COLUMNS, Scanned, Scanner, unclosed_quote};

pub struct Header {
    pub layout: Layout,
    pub dialect: Dialect,
    pub notation: Notation,
    pub columns: Vec<(String, Type)>,
    /// The fields in each record: the columns, and any unnamed ones after them.
    pub width: usize,
    /// Where the records start in the file's first window, and on which line.
    pub end: (usize, i64),
    /// What gives the names, for errors.
    pub origin: String,
    /// Its own, if it is a first line of several names that could be cut in no other way.
    bytes: Option<Vec<u8>>,
}

impl Header {
    /// `text` is at the start of the file.
    pub fn read(text: &mut Text, layout: Layout, settings: &Settings) -> Result<Self> {
        let mut dialect = Dialect { delimiter: layout.delimiter, trim: settings.trim.unwrap_or(false) };
        let (names, end) = match &settings.columns {
            Some(names) => (names.clone(), (line_start(text.bytes(), layout.line), layout.line)),
            None => {
                let (mut fields, mut end) = scan(text, dialect, layout.line)?;
                let is_padded =
                    |field: &Field| text.bytes()[field.range().start - 1..].starts_with(&[layout.delimiter, b' ']);
                if settings.trim.is_none() && fields.len() > 1 && fields[1..].iter().all(is_padded) {
                    dialect.trim = true;
                    (fields, end) = scan(text, dialect, layout.line)?;
                }
                let name = |field: &Field| Ok(field.unescape(text.get(field.range())?, &mut Vec::new()).to_owned());
                (fields.iter().map(name).collect::<Result<_>>()?, end)
            }
        };
        // Where the semicolon separates fields, it is often because the comma marks decimals.
        let unstated = if layout.delimiter == b';' { DecimalMark::Unknown } else { DecimalMark::LikelyPoint };
        let notation =
            Notation { decimal_mark: settings.decimal_mark.unwrap_or(unstated), date_order: settings.date_order };
        let is_plain =
            settings.columns.is_none() && layout.line == 1 && names.len() > 1 && !names.contains(&String::new());
        let origin = if settings.columns.is_some() {
            "`columns`".to_owned()
        } else {
            format!("the header on line {}", layout.line)
        };
        let has_other = |bytes: &&[u8]| bytes.iter().any(|byte| *byte != layout.delimiter && DELIMITERS.contains(byte));
        let bytes = text.bytes().get(..end.0).filter(|bytes| is_plain && !has_other(bytes)).map(<[u8]>::to_vec);
        Ok(Self {
            layout,
            dialect,
            notation,
            columns: columns(&names, settings)?,
            width: names.len(),
            end,
            origin,
            bytes,
        })
    }

    /// Whether another file starts with it.
    pub fn starts(&self, file: &[u8]) -> bool {
        self.bytes.as_ref().is_some_and(|bytes| file.starts_with(bytes))
    }
}

/// The fields of the first record from `line` on, and where it ends. An empty file has none.
fn scan(text: &mut Text, dialect: Dialect, line: i64) -> Result<(Vec<Field>, (usize, i64))> {
    let mut scanner = Scanner::new(text.bytes(), dialect, line_start(text.bytes(), line), line);
    let mut fields = scanner.room();
    let scanned = std::iter::repeat_with(|| scanner.record(&mut fields)).find(|scanned| *scanned != Scanned::Blank);
    let end = (scanner.position, scanner.line);
    match scanned {
        Some(Scanned::Record(count @ ..=MAX_COLUMNS)) => Ok((fields[..count].to_vec(), end)),
        Some(Scanned::Record(count)) => {
            Err(broken(format!("the header has {count} columns, and the limit is {MAX_COLUMNS}")))
        }
        Some(Scanned::StrayText) => Err(broken("the header has text after a closing quote")),
        _ if !text.is_last() => text.advance(0).and_then(|()| scan(text, dialect, line)),
        _ if end.0 < text.bytes().len() => Err(unclosed_quote()),
        _ if line > 1 && !text.bytes().trim_ascii().is_empty() => Err(broken("the file ends before its header")),
        _ => Ok((Vec::new(), end)),
    }
}

fn columns(names: &[String], settings: &Settings) -> Result<Vec<(String, Type)>> {
    let fault = |message: String| Err(Error::new("job.columns", message));
    // Spreadsheets end each line with delimiters for columns that were once used.
    let names = &names[..names.iter().rposition(|name| !name.is_empty()).map_or(names.len().min(1), |last| last + 1)];
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
        return Err(broken(format!("the header has two columns named {name:?}")));
    }
    let mut columns: Vec<_> = names.iter().map(|name| (name.clone(), Type::Text)).collect();
    for (wanted, ty) in settings.types.iter().filter(|_| !names.is_empty()) {
        let Some(index) = find_name(names.iter().map(String::as_str), wanted) else {
            return fault(format!("`types` names the column `{wanted}`, but the header has: {}", names.join(", ")));
        };
        columns[index].1 = *ty;
    }
    Ok(columns)
}
