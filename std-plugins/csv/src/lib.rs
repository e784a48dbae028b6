//! The standard `csv` plugin. `docs/csv.md` is its manual.

mod convert;
mod detect;
mod file;
mod header;
mod join;
mod reader;
mod scan;
mod specials;
mod split;
#[cfg(test)]
mod tests;
mod writer;

use batchbox_sdk::{Error, Result, export};

export!(reader: reader::CsvReader, name = "csv");
export!(splitter: reader::CsvReader);
export!(joiner: writer::CsvWriter);
export!(writer: writer::CsvWriter, name = "csv");

/// The byte that a `delimiter` setting names.
fn delimiter(setting: Option<char>) -> Result<Option<u8>> {
    match setting {
        Some(c) if !c.is_ascii() || matches!(c, '"' | '\r' | '\n') => {
            Err(Error::new("job.settings", format!("{c:?} cannot be the delimiter")))
        }
        _ => Ok(setting.map(|c| c as u8)),
    }
}
