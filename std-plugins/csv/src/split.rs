//! Cutting the input into partitions.
//!
//! Whether a line starts a record depends on every quote before it, and a partition must know its
//! first line's number. So a file is skimmed from its start up to its last cut, and nothing is guessed.

use batchbox_sdk::plugin::Splitter;
use batchbox_sdk::{Result, Slice, glue};

use crate::file::CsvFile;
use crate::reader::{CsvReader, Position};

impl Splitter for CsvReader {
    fn split(&mut self, count: usize) -> Result<Vec<Slice>> {
        let open = |file| CsvFile::open(&self.settings, Position { file, ..Position::default() }, None);
        let skip = |csv: &mut CsvFile, offset| {
            let position = csv.skip_to(offset).map(|()| csv.position())?;
            Ok((position.offset, position))
        };
        batchbox_formats::slices(count, open, skip, |from, end| {
            glue::save(&Position { file: 0, end, ..from.unwrap_or_default() })
        })
    }
}
