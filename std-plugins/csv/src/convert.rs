//! Turning scanned fields into typed columns.

use std::borrow::Cow;
use std::collections::BTreeMap;

use batchbox_sdk::serde::Serializer;
use batchbox_sdk::serde_json::{self, Value as Json};
use batchbox_sdk::{Chunk, Column, Error, Notation, Records, Text, Type, Unreadable};

use crate::header::Header;
use crate::scan::Field;

/// The records of one call, as they are collected.
pub struct Collected {
    /// Has a row for every record, until the bad ones are taken out.
    items: Chunk,
    lines: Vec<i64>,
    bad: BTreeMap<u32, Unreadable>,
}

impl Collected {
    pub fn new(header: &Header, capacity: usize) -> Self {
        let columns = header.columns.iter().map(|(name, ty)| Column::new(name, *ty, capacity)).collect();
        Self { items: Chunk { len: 0, columns }, lines: Vec::with_capacity(capacity), bad: BTreeMap::new() }
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// Adds a record that could not be cut into the file's columns.
    pub fn reject(&mut self, line: i64, error: Error, text: &[u8]) {
        let (index, text) = (self.len() as u32, String::from_utf8_lossy(text));
        self.bad.insert(
            index,
            Unreadable { index, error, content: Json::from(text.trim_end_matches(['\r', '\n'])).to_string() },
        );
        self.items.columns.iter_mut().for_each(Column::push_null);
        self.lines.push(line);
    }

    /// Adds the records on `lines`, whose fields follow one another. It goes a column at a time, so
    /// that each loop has one type to deal with.
    pub fn accept(&mut self, lines: &[i64], fields: &[Field], text: &Text, header: &Header) {
        let (first, width) = (self.lines.len(), header.columns.len());
        for (index, (column, &(_, ty))) in self.items.columns.iter_mut().zip(&header.columns).enumerate() {
            let cells = Cells { fields, width, index, rows: lines.len() };
            for (row, error) in fill(column, ty, cells, text, header.notation) {
                let (index, record) = ((first + row) as u32, &fields[row * width..][..width]);
                self.bad.entry(index).or_insert_with(|| Unreadable {
                    index,
                    error,
                    content: content(record, text, header),
                });
            }
        }
        self.lines.extend(lines);
    }

    pub fn finish(mut self, source: String) -> Records {
        self.items.len = self.len() as u32;
        batchbox_formats::records(self.items, self.bad, source, "line", self.lines)
    }
}

/// One column's fields, among those of whole records.
struct Cells<'a> {
    fields: &'a [Field],
    width: usize,
    index: usize,
    rows: usize,
}

/// Pushes the cells, with a null for each that fails.
#[inline(never)]
fn fill(column: &mut Column, ty: Type, cells: Cells<'_>, text: &Text, notation: Notation) -> Vec<(usize, Error)> {
    let Cells { fields, width, index, rows } = cells;
    let (mut errors, mut scratch, mut row) = (Vec::new(), Vec::new(), 0);
    loop {
        let spans = (row..rows).map(move |row| fields[row * width + index].verbatim());
        row += column.extend_usual(text.as_str().unwrap_or_default(), spans, ty, notation);
        let usual_end = row;
        while row < rows && ty != Type::Text && fields[row * width + index].range().is_empty() {
            column.push_null();
            row += 1;
        }
        if row == rows {
            return errors;
        } else if row > usual_end {
            continue;
        }
        let field = fields[row * width + index];
        let pushed = match text.get(field.range()) {
            Ok(raw) => column
                .push_parsed(field.unescape(raw, &mut scratch), ty, notation)
                .map_err(|error| error.in_field(&column.name)),
            Err(error) => Err(error.in_field(&column.name)),
        };
        if let Err(error) = pushed {
            column.push_null();
            errors.push((row, error));
        }
        row += 1;
    }
}

/// A bad record's fields, as a JSON object of texts.
fn content(record: &[Field], text: &Text, header: &Header) -> String {
    let value = |field: &Field| match text.as_str().and_then(|all| all.get(field.verbatim())) {
        Some(value) => Cow::from(value),
        None => {
            field.unescape(&String::from_utf8_lossy(&text.bytes()[field.range()]), &mut Vec::new()).to_owned().into()
        }
    };
    let mut json = Vec::with_capacity(256);
    let fields = header.columns.iter().zip(record).map(|((name, _), field)| (name, value(field)));
    serde_json::Serializer::new(&mut json).collect_map(fields).expect("texts can be printed");
    String::from_utf8(json).expect("JSON is UTF-8")
}
