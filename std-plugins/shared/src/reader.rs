//! The reader of any format that gives one [`Record`] at a time.
//!
//! The columns are those of the first records, and later ones may add more. A chunk ends before a record that
//! changes them, so an item's fields do not depend on the size of chunks.

use std::collections::BTreeMap;

use batchbox_sdk::plugin::{Plugin, Reader, Splitter};
use batchbox_sdk::schemars::JsonSchema;
use batchbox_sdk::serde::Serialize;
use batchbox_sdk::serde::de::DeserializeOwned;
use batchbox_sdk::serde_json::Value as Json;
use batchbox_sdk::{
    Chunk, Column, DecimalMark, Error, Lines, Notation, Records, Result, Slice, Type, Unreadable, Value, find_name,
    glue, input_count, log, state,
};

use crate::record::{Cell, Field};
use crate::{Record, Typing, input, records, slices};

/// How many records, or bytes of their values, the columns are first taken from.
const SAMPLE: (usize, usize) = (1000, 1 << 20);

pub trait Format: Sized + 'static {
    type Settings: DeserializeOwned + JsonSchema;
    /// Where it is in a file. The default is the start.
    type Place: Serialize + DeserializeOwned + Default + Clone;
    /// What [`Record::line`] counts.
    const UNIT: &str = "line";
    const NEEDS: &[&str] = &["input"];

    fn typing(settings: &Self::Settings) -> Result<Typing>;

    /// What errors and rejects call a file.
    fn source(_: &Self::Settings, file: u32) -> Result<String> {
        Ok(input(file)?.name())
    }

    /// Whether [`Self::next`] would answer without waiting for a record to arrive.
    fn is_ready(&self) -> bool {
        true
    }

    /// In a partition, the file may `end` early.
    fn open(settings: &Self::Settings, file: u32, place: Self::Place, end: Option<u64>) -> Result<Self>;

    /// Fills the record, or returns false at the end of the file. An error is at the record's `line`.
    fn next(&mut self, settings: &Self::Settings, record: &mut Record) -> Result<bool>;

    /// The place after the last record, or `before` it. It also tells the host what is consumed.
    fn place(&mut self, before: bool) -> Self::Place;
}

/// One whose files can be cut at line breaks.
pub trait LineFormat: Format {
    /// `None` if a record depends on those before it.
    fn lines(&mut self) -> Option<&mut Lines>;
}

#[state]
#[derive(Clone, Copy)]
pub struct LinePlace {
    pub offset: u64,
    pub lines: i64,
}

impl LinePlace {
    /// See [`Format::place`].
    pub fn of(lines: &mut Lines, before: bool) -> Self {
        if before {
            lines.retreat();
        }
        let place = Self { offset: lines.consume(), lines: lines.number };
        if before {
            _ = lines.advance();
        }
        place
    }
}

#[state]
pub struct Position<Place> {
    file: u32,
    place: Place,
    /// In a partition, where its last file ends for it.
    end: Option<u64>,
    fields: Vec<Field>,
}

pub struct FormatReader<F: Format> {
    settings: F::Settings,
    format: F,
    file: u32,
    end: Option<u64>,
    record: Record,
    /// Whether the record is for the next chunk.
    held: bool,
}

fn at<F: Format>(settings: &F::Settings, file: u32, place: String, error: Error) -> Error {
    let name = F::source(settings, file).unwrap_or_default();
    Error { message: format!("{name}{place}: {}", error.message), ..error }
}

fn open<F: Format>(settings: &F::Settings, file: u32, place: F::Place, end: Option<u64>) -> Result<F> {
    F::open(settings, file, place, end.filter(|_| file + 1 == input_count()))
        .map_err(|error| at::<F>(settings, file, String::new(), error))
}

/// The type of a column that has values of both.
fn wider(a: Type, b: Type) -> Option<Type> {
    match (a, b) {
        _ if a == b => Some(a),
        (Type::Int, wide @ Type::Decimal(_)) | (wide @ Type::Decimal(_), Type::Int) => Some(wide),
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Some(Type::Timestamp),
        _ => None,
    }
}

impl<F: Format> Plugin for FormatReader<F> {
    type Settings = F::Settings;
    type State = Position<F::Place>;
    const NEEDS: &'static [&'static str] = F::NEEDS;

    fn open(settings: F::Settings, position: Option<Self::State>) -> Result<Self> {
        let Position { file, place, end, fields } = position.unwrap_or_default();
        let (record, is_new) = (Record::new(F::typing(&settings)?, fields.clone()), fields.is_empty());
        let mut reader =
            Self { format: open(&settings, file, place.clone(), end)?, settings, file, end, record, held: false };
        if is_new {
            reader.sample()?;
            (reader.format, reader.file) = (open(&reader.settings, file, place, end)?, file);
        }
        Ok(reader)
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        Ok(Position {
            file: self.file,
            place: self.format.place(self.held),
            end: self.end,
            fields: self.record.fields.clone(),
        })
    }
}

impl<F: Format> FormatReader<F> {
    /// Reads a record of the current file.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        let known = self.record.fields.len();
        self.record.clear();
        let read = self.format.next(&self.settings, &mut self.record);
        let more = read
            .map_err(|error| at::<F>(&self.settings, self.file, format!(" {} {}", F::UNIT, self.record.line), error))?;
        if self.record.fault.is_some() {
            self.record.cells.clear();
            self.record.truncate(known);
        }
        Ok(more)
    }

    fn next_file(&mut self) -> Result<bool> {
        let more = self.file + 1 < input_count();
        if more {
            (self.format, self.file) =
                (open(&self.settings, self.file + 1, F::Place::default(), self.end)?, self.file + 1);
        }
        Ok(more)
    }

    /// An error in the file is reported when its turn comes.
    fn sample(&mut self) -> Result<()> {
        let (mut count, mut bytes) = (0, 0);
        while count < SAMPLE.0 && bytes < SAMPLE.1 && self.format.is_ready() {
            match self.advance() {
                Ok(true) => (count, bytes) = (count + 1, bytes + self.record.bytes.len()),
                Ok(false) if self.next_file().unwrap_or(false) => continue,
                _ => break,
            }
            for &Cell { column, ty, .. } in &self.record.cells {
                let known = self.record.fields[column].ty.get_or_insert(ty);
                *known = wider(*known, ty).unwrap_or(*known);
            }
        }
        let untyped =
            self.record.fields.iter().zip(&self.record.declared).filter(|(field, ty)| field.ty.or(**ty).is_none());
        for (field, _) in untyped.filter(|_| count > 0 && !self.record.typing.columns.is_empty()) {
            log::warn(format!("`columns` names `{}`, which has no value in the first {count} records", field.name));
        }
        let names = self.record.fields.iter().map(|field| field.name.as_str());
        let is_missing = |wanted: &&String| find_name(names.clone(), wanted).is_none() && names.len() > 0;
        self.record.typing.types.keys().find(is_missing).map_or(Ok(()), |wanted| {
            let names = names.clone().collect::<Vec<_>>().join(", ");
            let cause = format!(
                "`types` names `{wanted}`, but the first records have: {names}; `columns` can list a rare field"
            );
            Err(Error::new("job.columns", cause))
        })
    }

    /// Whether the record needs other columns than the chunk's. With `adopt`, it gets them.
    #[inline]
    fn differs(&mut self, adopt: bool) -> bool {
        let (Record { cells, fields, declared, .. }, mut differs) = (&mut self.record, false);
        for &Cell { column, ty, .. } in &*cells {
            let known = &mut fields[column].ty;
            if *known != Some(ty) && declared[column].is_none() {
                let needed = Some(known.and_then(|known| wider(known, ty)).unwrap_or(ty));
                differs |= needed != *known;
                *known = if adopt { needed } else { *known };
            }
        }
        differs
    }
}

impl<F: Format> Reader for FormatReader<F> {
    fn read(&mut self, max_records: usize, max_bytes: usize) -> Result<Records> {
        while !self.held && !self.advance()? {
            if !self.next_file()? {
                return self.finish(self.texts(0), BTreeMap::new(), Vec::new());
            }
        }
        self.differs(true);
        let (mut texts, mut bad) = (
            self.texts(max_records.min(max_bytes / 16 / self.record.fields.len().max(1)).min(1 << 14)),
            BTreeMap::new(),
        );
        let (mut lines, mut bytes) = (Vec::new(), 0);
        loop {
            if let Some((error, text)) = self.place(&mut texts, lines.len()) {
                bytes += text.len();
                bad.insert(
                    lines.len() as u32,
                    Unreadable { index: lines.len() as u32, error, content: Json::from(text).to_string() },
                );
            }
            lines.push(self.record.line);
            bytes += self.record.bytes.len() + 4 * texts.len();
            self.held = lines.len() < max_records && bytes < max_bytes && self.format.is_ready() && self.advance()?;
            if !self.held || self.record.fields.len() > texts.len() || self.differs(false) {
                return self.finish(texts, bad, lines);
            }
        }
    }
}

impl<F: Format> FormatReader<F> {
    fn texts(&self, capacity: usize) -> Vec<Column> {
        self.record.fields.iter().map(|field| Column::new(&field.name, Type::Text, capacity)).collect()
    }

    /// Makes the record row `row` of the columns, and returns its fault.
    #[inline]
    fn place(&mut self, texts: &mut [Column], row: usize) -> Option<(Error, String)> {
        let Record { bytes, cells, declared, typing, fault, .. } = &mut self.record;
        let mut reject = |error| _ = fault.get_or_insert_with(|| (error, String::from_utf8_lossy(bytes).into_owned()));
        // SAFETY: ASCII is UTF-8. A record is too short for the general check to be fast.
        let ascii = bytes.is_ascii().then(|| unsafe { str::from_utf8_unchecked(bytes) });
        let (text, mut start, mut placed) = (ascii.or_else(|| simdutf8::basic::from_utf8(bytes).ok()), 0, 0);
        for &Cell { column, ty, end } in &*cells {
            let (value, declared, column) =
                (text.and_then(|text| text.get(start..end)), declared[column], &mut texts[column]);
            start = end;
            match (value, ty, declared) {
                (None, ..) => reject(Error::new("data.encoding", "the text is not UTF-8")),
                _ if column.len() > row => {
                    reject(Error::new("data.parse", "the record has it twice").in_field(&column.name))
                }
                (Some(value), Type::Text, Some(Type::Json)) => column.push(Value::Text(&Json::from(value).to_string())),
                (Some(value), Type::Decimal(_) | Type::Float, Some(Type::Int | Type::Float | Type::Decimal(_)))
                    if typing.decimal_mark == Some(DecimalMark::Comma) =>
                {
                    column.push(Value::Text(&value.replace('.', ",")))
                }
                (Some(value), ..) => column.push(Value::Text(value)),
            }
            placed += 1;
        }
        if texts.is_empty() {
            reject(Error::new("data.parse", "the record has no fields"));
        }
        if placed < texts.len() || fault.is_some() {
            texts.iter_mut().filter(|column| column.len() == row).for_each(Column::push_null);
        }
        fault.take()
    }

    fn finish(&self, texts: Vec<Column>, mut bad: BTreeMap<u32, Unreadable>, lines: Vec<i64>) -> Result<Records> {
        let (Record { fields, declared, typing, .. }, mut all) =
            (&self.record, Chunk { len: lines.len() as u32, columns: texts });
        let mut typed = Vec::new();
        for (place, column) in all.columns.iter().enumerate() {
            let Some(ty) = declared[place].or(fields[place].ty).filter(|&ty| ty != Type::Text) else { continue };
            let notation = if declared[place].is_some() { typing.notation() } else { Notation::default() };
            let converted = column.convert(ty, notation, |row, cause| {
                let (index, content) = (row as u32, Json::Object(all.to_json(row)).to_string());
                bad.entry(index).or_insert(Unreadable { index, error: cause.in_field(&column.name), content });
            });
            typed.push((place, converted));
        }
        typed.into_iter().for_each(|(place, column)| all.columns[place] = column);
        Ok(records(all, bad, F::source(&self.settings, self.file)?, F::UNIT, lines))
    }
}

impl<F: LineFormat> Splitter for FormatReader<F> {
    fn split(&mut self, count: usize) -> Result<Vec<Slice>> {
        let open = |file| Ok((open::<F>(&self.settings, file, F::Place::default(), None)?, input(file)?.size()));
        let skip = |(format, size): &mut (F, u64), offset| {
            let reached = format.lines().map(|lines| lines.skip_to(offset).map(|()| lines.consume())).transpose()?;
            Ok((reached.unwrap_or(*size), format.place(false)))
        };
        let fields = &self.record.fields;
        slices(count, open, skip, |place, end| {
            glue::save(&Position { file: 0, place: place.unwrap_or_default(), end, fields: fields.clone() })
        })
    }
}
