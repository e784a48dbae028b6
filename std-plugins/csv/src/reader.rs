//! The reader: its settings, its saved position, and the walk from file to file.

use std::collections::BTreeMap;

use batchbox_formats::wrong;
use batchbox_sdk::plugin::{Plugin, Reader};
use batchbox_sdk::serde::Serialize;
use batchbox_sdk::{DateOrder, DecimalMark, Encoding, Records, Result, Text, Type, input_count, settings, state};

use crate::detect::Layout;
use crate::file::CsvFile;

#[settings]
#[derive(Default)]
#[serde(default)]
pub struct Settings {
    /// The types of the columns that are not text, as in `{ id = "int", amount = "decimal(2)" }`.
    pub types: BTreeMap<String, Type>,
    /// The character between fields. By default, whichever of `,` `;` tab and `|` the header uses.
    pub delimiter: Option<char>,
    /// The file's encoding, such as `windows-1252`. UTF-8 by default; a byte order mark overrides it.
    encoding: Option<String>,
    /// The line that the header is on. By default the first, after any title.
    #[schemars(range(min = 1))]
    pub header_line: Option<i64>,
    /// Names for the columns of a file that has no header.
    #[schemars(length(min = 1))]
    pub columns: Option<Vec<String>>,
    /// Whether to drop spaces around unquoted fields. By default, if the header has them throughout.
    pub trim: Option<bool>,
    /// The character before the decimals, for files where `1,213` or `1.213` could mean two numbers.
    pub decimal_mark: Option<DecimalMark>,
    /// Whether `03/04/2027` starts with the day or the month.
    pub date_order: Option<DateOrder>,
}

impl Settings {
    pub fn encoding(&self) -> Result<Option<&'static Encoding>> {
        Text::encoding(self.encoding.as_deref())
    }
}

#[state]
#[derive(Clone, Copy)]
pub struct Position {
    pub file: u32,
    /// `None` until the file's header is read. Saved, so that mending a line cannot change it.
    pub layout: Option<Layout>,
    pub offset: u64,
    pub line: i64,
    /// In a partition, where its last file ends for it.
    pub end: Option<u64>,
}

pub struct CsvReader {
    pub settings: Settings,
    file: CsvFile,
}

impl Plugin for CsvReader {
    type Settings = Settings;
    type State = Position;
    const NEEDS: &'static [&'static str] = &["input"];

    fn open(settings: Settings, position: Option<Position>) -> Result<Self> {
        let is_number = |ty: &Type| matches!(ty, Type::Int | Type::Float | Type::Decimal(_));
        // Whatever read the text as a number later would not know the mark.
        if settings.decimal_mark == Some(DecimalMark::Comma) && !settings.types.values().any(is_number) {
            return Err(wrong("`decimal-mark` holds only for the numbers that `types` names, and it names none"));
        }
        Ok(Self { file: CsvFile::open(&settings, position.unwrap_or_default(), None)?, settings })
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        Ok(self.file.position())
    }
}

impl Reader for CsvReader {
    fn read(&mut self, max_records: usize, max_bytes: usize) -> Result<Records> {
        let mut records = self.file.read(max_records, max_bytes)?;
        while records.places.is_empty() && self.file.index + 1 < input_count() {
            let Position { file, end, .. } = self.file.position();
            let next = Position { file: file + 1, end, ..Position::default() };
            self.file = CsvFile::open(&self.settings, next, Some(&self.file))?;
            let next = self.file.read(max_records, max_bytes)?;
            // An empty file must not hide the header of the one before it.
            if !next.items.columns.is_empty() {
                records = next;
            }
        }
        Ok(records)
    }
}
