//! The rows of a sheet, one at a time.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::atomic::Ordering::Relaxed;

use batchbox_formats::{MAX_COLUMNS, broken, input};
use batchbox_sdk::{Error, Result, Sequential, Type, find_name};
use calamine::{DataRef, Reader, SheetVisible, Xlsx, XlsxCellFormulaMetadataRecord, XlsxCellReader};

struct File(Sequential);

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Seek for File {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.0.0.size().checked_add_signed(step),
            SeekFrom::Current(step) => self.0.1.load(Relaxed).checked_add_signed(step),
        };
        offset.inspect(|&offset| self.0.1.store(offset, Relaxed)).ok_or(io::ErrorKind::InvalidInput.into())
    }
}

type Cells<'a> = XlsxCellReader<'a, BufReader<File>>;

self_cell::self_cell! {
    struct Workbook {
        owner: self_cell::MutBorrow<Xlsx<BufReader<File>>>,
        #[not_covariant]
        dependent: Cells,
    }
}

/// Its column from 0, and its value. One that shows an error such as #N/A has no type.
pub type Cell = (usize, Option<Type>, String);

pub struct Rows {
    workbook: Workbook,
    /// The first cell of the next row, with that row's number.
    next: Option<(i64, Cell)>,
    ended: bool,
}

/// With no name, the sheet is the only one that has any value and is not hidden.
fn choose(workbook: &mut Xlsx<BufReader<File>>, wanted: Option<&str>) -> Result<String> {
    let sheets =
        workbook.sheets_metadata().iter().filter(|sheet| wanted.is_some() || sheet.visible == SheetVisible::Visible);
    let mut names: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();
    let (all, first) = (names.join(", "), names.first().cloned());
    let chosen = match wanted {
        Some(wanted) => find_name(names.iter().map(String::as_str), wanted).map(|index| names.swap_remove(index)),
        None => {
            names.retain(|name| {
                workbook.worksheet_cells_reader(name).is_ok_and(|mut cells| {
                    std::iter::from_fn(|| cells.next_cell().ok()?.map(|cell| *cell.get_value() != DataRef::Empty))
                        .any(|is_filled| is_filled)
                })
            });
            if names.len() > 1 {
                return Err(Error::new(
                    "job.ambiguous",
                    format!("it has several sheets; give the reader `sheet`, as one of: {all}"),
                ));
            }
            names.pop().or(first)
        }
    };
    chosen.ok_or_else(|| Error::new("job.settings", format!("it has no such sheet; it has: {all}")))
}

impl Rows {
    pub fn open(file: u32, sheet: Option<&str>) -> Result<Self> {
        let file = BufReader::with_capacity(64 << 10, File(Sequential::new(input(file)?, 0)));
        let mut workbook =
            Xlsx::new(file).map_err(|cause| broken(format!("it cannot be read as an xlsx file: {cause}")))?;
        let name = choose(&mut workbook, sheet)?;
        let workbook = Workbook::try_new(self_cell::MutBorrow::new(workbook), |workbook| {
            workbook.borrow_mut().worksheet_cells_reader(&name)
        });
        Ok(Self { workbook: workbook.map_err(broken)?, next: None, ended: false })
    }

    /// The next row that has any value, with its number from 1.
    pub fn next(&mut self) -> Result<Option<(i64, Vec<Cell>)>> {
        let mut row = self.next.take().map(|(number, cell)| (number, vec![cell]));
        while !self.ended && self.next.is_none() {
            let read = self.workbook.with_dependent_mut(|_, cells| {
                let value = |cell: &XlsxCellFormulaMetadataRecord<'_>| match (&cell.value, &cell.formula) {
                    (DataRef::Empty, Some(_)) => {
                        (None, "a formula with no stored result; open the file and save it".to_owned())
                    }
                    (value, _) => typed(value),
                };
                cells.next_cell_with_formula_metadata().map(|cell| cell.map(|cell| (cell.pos, value(&cell))))
            });
            match read.map_err(broken)? {
                None => self.ended = true,
                Some((_, (_, text))) if text.is_empty() => {}
                Some(((_, column), _)) if column as usize >= MAX_COLUMNS => {
                    return Err(broken(format!("it has more than {MAX_COLUMNS} columns")));
                }
                Some(((index, column), (ty, text))) => match row.get_or_insert((i64::from(index) + 1, Vec::new())) {
                    (number, cells) if *number == i64::from(index) + 1 => cells.push((column as usize, ty, text)),
                    _ => self.next = Some((i64::from(index) + 1, (column as usize, ty, text))),
                },
            }
        }
        Ok(row)
    }
}

fn typed(value: &DataRef<'_>) -> (Option<Type>, String) {
    let (ty, text) = match value {
        DataRef::Empty => (Type::Text, String::new()),
        DataRef::String(text) | DataRef::DurationIso(text) => (Type::Text, text.clone()),
        DataRef::SharedString(text) => (Type::Text, (*text).to_owned()),
        DataRef::Bool(value) => (Type::Bool, value.to_string()),
        DataRef::Int(value) => (Type::Int, value.to_string()),
        DataRef::Float(value) => {
            // A spreadsheet shows 15 digits. Any more are the noise of its arithmetic.
            let text = Some(value.to_string())
                .filter(|text| text.len() <= 15)
                .unwrap_or_else(|| format!("{value:.14e}").parse().unwrap_or(*value).to_string());
            (
                if text.len() > 30 {
                    Type::Float
                } else if text.contains('.') || text.len() > 18 {
                    Type::Decimal(None)
                } else {
                    Type::Int
                },
                text,
            )
        }
        DataRef::DateTimeIso(text) => (if text.len() > 10 { Type::Timestamp } else { Type::Date }, text.clone()),
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64() * 86_400.0).round() as i64;
            (
                Type::Text,
                format!(
                    "{}{:02}:{:02}:{:02}",
                    if seconds < 0 { "-" } else { "" },
                    seconds.abs() / 3600,
                    seconds.abs() / 60 % 60,
                    seconds.abs() % 60
                ),
            )
        }
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, 0) => (Type::Date, format!("{year:04}-{month:02}-{day:02}")),
            (year, month, day, hour, minute, second, milli) => (
                Type::Timestamp,
                format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z"),
            ),
        },
        DataRef::Error(error) => return (None, error.to_string()),
    };
    (Some(ty), text)
}
