//! The reader.

use std::collections::VecDeque;

use batchbox_formats::title::{Row, SAMPLE, Title, below_title};
use batchbox_formats::{Format, Record, Typing};
use batchbox_sdk::{Error, Result, find_name, settings};

use crate::cells::{Cell, Rows};

#[settings]
pub struct Settings {
    /// The name of the sheet. It may be left out if only one has values.
    sheet: Option<String>,
    /// The row that the header is in. By default the first, after any title.
    #[schemars(range(min = 1))]
    header_row: Option<i64>,
    #[serde(flatten)]
    typing: Typing,
}

pub struct Sheet {
    rows: Rows,
    /// Those that were read to find the header.
    ahead: VecDeque<(i64, Vec<Cell>)>,
    /// By column. Empty where there is none.
    names: Vec<String>,
    /// Whether `names` are spelt as in the files before.
    is_respelt: bool,
    /// The numbers of the last two rows that were read.
    before: i64,
    after: i64,
}

/// The number of the header's row.
fn find_header(rows: &VecDeque<(i64, Vec<Cell>)>, typing: &Typing) -> Result<i64> {
    let columns = rows.iter().flat_map(|(_, cells)| cells).map(|(column, ..)| *column);
    let (first, last) = (columns.clone().min().unwrap_or(0), columns.max().unwrap_or(0));
    let row = |(line, cells): &(i64, Vec<Cell>)| {
        let mut texts = vec![String::new(); last + 1 - first];
        cells.iter().for_each(|(column, _, text)| texts[column - first].clone_from(text));
        Row { line: *line, cells: texts }
    };
    let names: Vec<_> = typing.types.keys().chain(&typing.columns).map(String::as_str).collect();
    match below_title(&rows.iter().map(row).collect::<Vec<_>>(), &names) {
        Some((_, Title::Possible)) => {
            Err(Error::new("job.ambiguous", "its first row may be a title or the header; give the reader `header-row`"))
        }
        found => Ok(rows.get(found.map_or(0, |(index, _)| index)).map_or(0, |(number, _)| *number)),
    }
}

impl Sheet {
    fn row(&mut self) -> Result<Option<(i64, Vec<Cell>)>> {
        self.ahead.pop_front().map_or_else(|| self.rows.next(), |row| Ok(Some(row)))
    }

    /// The first row after row `number`.
    fn row_after(&mut self, number: i64) -> Result<Option<(i64, Vec<Cell>)>> {
        std::iter::from_fn(|| self.row().transpose())
            .find(|row| !row.as_ref().is_ok_and(|row| row.0 <= number))
            .transpose()
    }
}

impl Format for Sheet {
    type Settings = Settings;
    /// The number of the last row that was read.
    type Place = i64;
    const UNIT: &str = "row";

    fn typing(settings: &Settings) -> Result<Typing> {
        Ok(settings.typing.clone())
    }

    fn open(settings: &Settings, file: u32, after: i64, _: Option<u64>) -> Result<Self> {
        let mut rows = Rows::open(file, settings.sheet.as_deref())?;
        let ahead = std::iter::from_fn(|| rows.next().transpose()).take(SAMPLE).collect::<Result<_>>()?;
        let header = settings.header_row.map_or_else(|| find_header(&ahead, &settings.typing), Ok)?;
        let mut sheet = Self { rows, ahead, names: Vec::new(), is_respelt: false, before: after, after };
        for (column, _, name) in sheet.row_after(header - 1)?.map(|(_, cells)| cells).unwrap_or_default() {
            if sheet.names.iter().any(|other| other == name.trim()) {
                return Err(Error::new("job.columns", format!("the header has two columns named {name:?}")));
            }
            sheet.names.resize(sheet.names.len().max(column + 1), String::new());
            name.trim().clone_into(&mut sheet.names[column]);
        }
        let names = sheet.names.iter().map(String::as_str);
        let is_missing = |wanted: &&String| file == 0 && names.len() > 0 && find_name(names.clone(), wanted).is_none();
        if let Some(wanted) = settings.typing.columns.iter().find(is_missing) {
            let cause = format!("`columns` names `{wanted}`, but the header has: {}", sheet.names.join(", "));
            return Err(Error::new("job.columns", cause));
        }
        Ok(sheet)
    }

    fn next(&mut self, _: &Settings, record: &mut Record) -> Result<bool> {
        let unchecked = if std::mem::replace(&mut self.is_respelt, true) { 0 } else { self.names.len() };
        for index in 0..unchecked {
            let known = record.spelling(&self.names[index]).filter(|known| !self.names.iter().any(|own| own == known));
            known.into_iter().for_each(|known| known.clone_into(&mut self.names[index]));
        }
        let field = |name: &String| if name.is_empty() { Ok(None) } else { record.field(name.as_bytes()) };
        let fields = self.names.iter().map(field).collect::<Result<Vec<_>>>()?;
        record.line = self.after + 1;
        let Some((number, cells)) = self.row_after(self.after)? else { return Ok(false) };
        (self.before, self.after, record.line) = (self.after, number, number);
        let content = || cells.iter().map(|(.., text)| text.as_str()).collect::<Vec<_>>().join("\t");
        for (column, ty, text) in &cells {
            match (self.names.get(*column).filter(|name| !name.is_empty()), ty) {
                (Some(_), Some(ty)) => record.push(fields[*column], *ty, text.as_bytes()),
                (Some(_), None) if fields[*column].is_none() => {}
                (Some(name), None) => {
                    record.reject(Error::new("data.parse", format!("the cell shows {text}")).in_field(name), content())
                }
                (None, _) => record.reject(
                    Error::new("data.parse", "the row has a value in a column that the header does not name"),
                    content(),
                ),
            }
        }
        Ok(true)
    }

    /// All of the file counts as consumed, since it cannot be mended in one place only.
    fn place(&mut self, before: bool) -> i64 {
        if before { self.before } else { self.after }
    }
}
