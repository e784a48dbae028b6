//! The standard `xlsx` plugin: one sheet of a workbook. `docs/xlsx.md` is its manual.

mod cells;
mod reader;
mod writer;

use batchbox_formats::FormatReader;
use batchbox_sdk::export;

export!(reader: FormatReader<reader::Sheet>, name = "xlsx");
export!(writer: writer::XlsxWriter, name = "xlsx");
