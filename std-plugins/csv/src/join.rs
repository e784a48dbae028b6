//! Joining the files of partitions: one header, then everyone's records.

use batchbox_sdk::plugin::Joiner;
use batchbox_sdk::{Error, Piece, Result, Span, Written, serde_json};

use crate::writer::{CsvWriter, State};

impl Joiner for CsvWriter {
    fn join(&mut self, partitions: Vec<Written>) -> Result<Vec<Piece>> {
        let (mut pieces, mut first) = (Vec::new(), None);
        for (file, Written { state, size }) in (0..).zip(&partitions) {
            let State { columns, header } = serde_json::from_str(state.as_deref().unwrap_or_default())?;
            // A writer fixes its columns with its first item.
            let Some(columns) = columns else { continue };
            let expected: &Vec<String> = first.get_or_insert_with(|| columns.clone());
            if *expected != columns {
                let (columns, expected) = (columns.join(", "), expected.join(", "));
                let cause = format!("partition {file} has the columns {columns}, and an earlier one {expected}");
                return Err(Error::new("job.columns", format!("{cause}; give the writer `columns`, and start over")));
            }
            pieces.push(Piece::Copy(Span { file, start: if pieces.is_empty() { 0 } else { header }, end: *size }));
        }
        // With no items at all, the file is the header of one that knew its columns.
        let fullest = (0..).zip(&partitions).map(|(file, written)| Span { file, start: 0, end: written.size });
        Ok(if pieces.is_empty() {
            fullest.max_by_key(|span| span.end).map(Piece::Copy).into_iter().collect()
        } else {
            pieces
        })
    }
}
