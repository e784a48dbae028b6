//! Finding a file's delimiter and header.
//!
//! A wrong guess would misread every record, so each possible reading is tried on the first lines,
//! and the job is asked to decide if more than one fits.

use batchbox_formats::title::{Row, SAMPLE, Title, below_title};
use batchbox_sdk::serde::{Deserialize, Serialize};
use batchbox_sdk::{Error, Result, Text};

use crate::scan::{Dialect, Field, Scanned, Scanner};

/// The usual one first: it is taken if a file has only one column.
pub const DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(crate = "batchbox_sdk::serde")]
pub struct Layout {
    pub delimiter: u8,
    /// The line of the header, or of the first record if there is none.
    pub line: i64,
}

/// What the job says of the file.
pub struct Hints<'a> {
    pub delimiter: Option<u8>,
    pub line: Option<i64>,
    /// Columns that the header must have.
    pub names: Vec<&'a str>,
}

/// One way to read the file.
struct Reading {
    layout: Layout,
    width: usize,
    /// The share of the records below the header that are as wide as it is.
    fit: f32,
    title: Title,
}

/// The layout of a file. `text` is at its start.
pub fn detect(text: &mut Text, hints: &Hints<'_>) -> Result<Layout> {
    let header_line = hints.line.unwrap_or(1);
    let lacks = |text: &Text, line: i64| text.bytes()[line_start(text.bytes(), line)..].trim_ascii().is_empty();
    while !text.is_last() && lacks(text, header_line) {
        text.advance(0)?;
    }
    // A record that is too long to sample is reported when its turn comes.
    let wants_more =
        |text: &Text| text.bytes().len() < 64 << 10 && lacks(text, header_line.saturating_add(SAMPLE as i64));
    while !text.is_last() && wants_more(text) && text.advance(0).is_ok() {}
    let bytes = text.bytes();
    let (declared, after_declaration) = match bytes {
        // Excel's way to name the delimiter.
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..]
            if delimiter.is_ascii() && !b"\"\r\n".contains(delimiter) =>
        {
            (Some(*delimiter), 2)
        }
        _ => (None, 1),
    };
    let delimiters = hints.delimiter.or(declared).map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let first_line = hints.line.unwrap_or(after_declaration);
    let readings: Vec<Reading> = delimiters
        .iter()
        .filter_map(|&delimiter| reading(&sample(bytes, delimiter, first_line), delimiter, hints))
        .collect();

    let those = |fits: fn(&Reading) -> bool| readings.iter().filter(|reading| fits(reading)).collect::<Vec<_>>();
    let tiers = [
        those(|reading| reading.width > 1 && reading.fit == 1.0 && reading.title == Title::None),
        those(|reading| reading.width > 1 && reading.fit >= 0.5),
        those(|reading| reading.width > 1),
    ];
    let Some(mut best) = tiers.into_iter().find(|tier| !tier.is_empty()) else {
        let line = readings.first().map_or(first_line, |reading| reading.layout.line);
        return Ok(Layout { delimiter: delimiters[0], line });
    };
    best.sort_by_key(|reading| std::cmp::Reverse(reading.width));
    let settings = |reading: &Reading| {
        format!("delimiter = \"{}\", header-line = {}", reading.layout.delimiter.escape_ascii(), reading.layout.line)
    };
    let doubt = match best[..] {
        [one, other, ..] if one.width == other.width || one.layout.line != other.layout.line => {
            format!("the file can be read in two ways; give the reader {}, or else {}", settings(one), settings(other))
        }
        [one, ..] if one.title == Title::Possible => format!(
            "the file starts with a title or with the header of one column; for a title give the reader {}, \
             and else header-line = {first_line} and its delimiter",
            settings(one)
        ),
        _ => return Ok(best[0].layout),
    };
    Err(Error::new("job.ambiguous", doubt))
}

/// The first records from `first_line` on, as `delimiter` cuts them.
fn sample(bytes: &[u8], delimiter: u8, first_line: i64) -> Vec<Row> {
    let mut scanner = Scanner::new(bytes, Dialect { delimiter, trim: true }, line_start(bytes, first_line), first_line);
    let (mut rows, mut fields) = (Vec::new(), scanner.room());
    // Enough of each cell to tell a name from a number.
    let cell =
        |field: &Field| String::from_utf8_lossy(&bytes[field.range()][..field.range().len().min(200)]).into_owned();
    while rows.len() < SAMPLE {
        let line = scanner.line;
        match scanner.record(&mut fields) {
            Scanned::End => break,
            Scanned::Blank => {}
            Scanned::Record(count) => rows.push(Row { line, cells: fields.iter().take(count).map(cell).collect() }),
            Scanned::StrayText => rows.push(Row { line, cells: Vec::new() }),
        }
    }
    rows
}

/// Where line number `line` starts, or the end if there are fewer lines.
pub fn line_start(bytes: &[u8], line: i64) -> usize {
    let ends_line = |at: &usize| bytes[*at] == b'\n' || bytes[*at] == b'\r' && bytes.get(at + 1) != Some(&b'\n');
    let mut starts = [0].into_iter().chain((0..bytes.len()).filter(ends_line).map(|at| at + 1));
    starts.nth(usize::try_from(line - 1).unwrap_or(usize::MAX)).unwrap_or(bytes.len())
}

fn reading(rows: &[Row], delimiter: u8, hints: &Hints<'_>) -> Option<Reading> {
    let (index, title) =
        hints.line.is_none().then(|| below_title(rows, &hints.names)).flatten().unwrap_or((0, Title::None));
    let (header, records) = rows[index..].split_first()?;
    let width = header.cells.len();
    let fitting = records.iter().filter(|row| row.cells.len() == width).count();
    let fit = if records.is_empty() { 1.0 } else { fitting as f32 / records.len() as f32 };
    Some(Reading { layout: Layout { delimiter, line: header.line }, width, fit, title })
}
