//! The writer.

use batchbox_sdk::plugin::{Plugin, Writer};
use batchbox_sdk::serde::Serialize;
use batchbox_sdk::{
    Chunk, Column, Error, Failure, Output, Printed, Result, Type, Value, Values, append, settings, state,
};

use crate::specials::Specials;

#[settings]
#[derive(Default)]
#[serde(default)]
pub struct Settings {
    /// The columns to write, in order. By default, all that the items have.
    #[schemars(length(min = 1))]
    columns: Option<Vec<String>>,
    /// The character between fields. A comma by default.
    delimiter: Option<char>,
    /// Whether to write the header. True by default.
    header: Option<bool>,
    /// Whether to start with a byte order mark, which Excel needs to read the file as UTF-8.
    bom: bool,
    /// Whether to end lines with CRLF instead of LF.
    crlf: bool,
}

#[state]
pub struct State {
    /// The file's columns, once they are fixed and the header is written.
    pub columns: Option<Vec<String>>,
    /// The bytes before the first record.
    pub header: u64,
}

pub struct CsvWriter {
    settings: Settings,
    delimiter: u8,
    state: State,
    /// The columns of the last empty chunk, which are the header if no item ever comes.
    announced: Vec<String>,
    output: Output,
}

impl Plugin for CsvWriter {
    type Settings = Settings;
    type State = State;
    const NEEDS: &'static [&'static str] = &["output"];

    fn open(settings: Settings, state: Option<State>) -> Result<Self> {
        let delimiter = crate::delimiter(settings.delimiter)?.unwrap_or(b',');
        Ok(Self { settings, delimiter, state: state.unwrap_or_default(), announced: Vec::new(), output: Output::new() })
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        Ok(&self.state)
    }
}

impl Writer for CsvWriter {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        let names = || items.columns.iter().map(|column| column.name.clone()).collect();
        if items.len == 0 {
            if self.announced.is_empty() {
                self.announced = names();
            }
            return Ok(Vec::new());
        }
        if self.state.columns.is_none() {
            self.start(names());
        }
        self.print(&self.arrange(&items)?);
        self.output.flush()?;
        Ok(Vec::new())
    }

    fn finish(&mut self) -> Result<()> {
        if self.state.columns.is_none() {
            let names = std::mem::take(&mut self.announced);
            self.start(names);
        }
        self.output.flush()
    }
}

impl CsvWriter {
    /// Fixes the columns and writes the header.
    fn start(&mut self, offered: Vec<String>) {
        let names = self.settings.columns.clone().unwrap_or(offered);
        if self.settings.bom {
            self.output.buffer().extend("\u{feff}".as_bytes());
        }
        if self.settings.header != Some(false) {
            let cell = |name: &String| Column::of("", Value::Text(name));
            self.print(&names.iter().map(cell).collect::<Vec<_>>().iter().collect::<Vec<_>>());
        }
        self.state = State { columns: Some(names), header: self.output.buffer().len() as u64 };
    }

    /// The chunk's columns, in the file's order.
    fn arrange<'a>(&self, items: &'a Chunk) -> Result<Vec<&'a Column>> {
        let names = self.state.columns.as_deref().unwrap_or_default();
        let offered = || items.columns.iter().map(|column| column.name.as_str());
        if offered().eq(names) {
            return Ok(items.columns.iter().collect());
        }
        let found: Option<Vec<_>> = names.iter().map(|name| Some(&items.columns[items.find(name)?])).collect();
        found.filter(|found| self.settings.columns.is_some() || found.len() == items.columns.len()).ok_or_else(|| {
            let (names, offered) = (names.join(", "), offered().collect::<Vec<_>>().join(", "));
            Error::new("job.columns", format!("the file has the columns {names}, but the items have {offered}"))
        })
    }

    fn print(&mut self, columns: &[&Column]) {
        let Some(first) = columns.first() else { return };
        let mut cells: Vec<_> = columns.iter().map(|column| (quoted(column, self.delimiter), self.delimiter)).collect();
        // A reader passes over a line that looks blank, so such a record shows a quoted field.
        if columns.iter().all(|column| matches!(column.ty(), Type::Text | Type::Bytes) || !column.validity.is_empty()) {
            for row in 0..first.len() {
                if cells.iter().all(|(column, _)| column.get(row).iter().all(u8::is_ascii_whitespace)) {
                    let text = cells[0].0.get(row).to_vec();
                    cells[0].0.replace(row, |out| quote(&text, out));
                }
            }
        }
        if self.settings.crlf {
            cells[columns.len() - 1].1 = b'\r';
            cells.push((Printed::blank(first.len()), b'\n'));
        } else {
            cells[columns.len() - 1].1 = b'\n';
        }
        Printed::interleave(cells, self.output.buffer());
    }
}

/// A column's values as text, with quotes around those that hold a special byte.
#[inline(never)]
fn quoted(column: &Column, delimiter: u8) -> Printed {
    let mut printed = column.print();
    match &column.values {
        // One pass over all of the text finds the few values that need them.
        Values::Text(texts) | Values::Json(texts) => {
            let mut row = 0;
            for at in Specials::new(texts.data.as_bytes(), delimiter, 0) {
                if at >= texts.offsets[row] as usize {
                    row += texts.offsets[row + 1..].iter().take_while(|&&end| end as usize <= at).count();
                    if !column.is_null(row) {
                        printed.replace(row, |out| quote(texts.get(row).as_bytes(), out));
                    }
                    row += 1;
                }
            }
        }
        _ if delimiter.is_ascii_alphanumeric() || b"+-.:".contains(&delimiter) => {
            for row in 0..column.len() {
                if printed.get(row).contains(&delimiter) {
                    printed.replace(row, |out| quote(column.get(row).to_string().as_bytes(), out));
                }
            }
        }
        _ => {}
    }
    printed
}

#[inline(never)]
fn quote(text: &[u8], out: &mut Vec<u8>) {
    for (index, part) in text.split(|&byte| byte == b'"').enumerate() {
        append(out, if index == 0 { b"\"" } else { b"\"\"" });
        append(out, part);
    }
    out.push(b'"');
}
