//! Cutting a reader's rows into ranges of its key, with as many rows in each.

use batchbox_sdk::plugin::Splitter;
use batchbox_sdk::{Field, Result, Slice, glue};

use crate::reader::SqlReader;
use crate::source::{Key, Range};

impl Splitter for SqlReader {
    fn split(&mut self, count: usize) -> Result<Vec<Slice>> {
        let step_end = if self.source.claimed.is_empty() { self.source.last_key()? } else { Key::new() };
        let slice = |after, through| {
            Ok(Slice {
                state: glue::save(&self.position.between(after, through, step_end.clone()))?,
                spans: Vec::new(),
            })
        };
        // Readers that claim their rows share them out as they go.
        if !self.source.claimed.is_empty() {
            return (0..count).map(|_| slice(Key::new(), Key::new())).collect();
        }
        let counted = self.source.select("count(*)", Range::default(), "TRUE", "", 1)?.items;
        let rows = i64::get(&counted.columns[0], 0)? as u64;
        let count = (count as u64).min(rows);
        let (mut slices, mut after) = (Vec::new(), Key::new());
        for number in 1..count {
            let size = number * rows / count - (number - 1) * rows / count;
            let last = self.source.page(
                Range { after: &after, ..Range::default() },
                &format!("LIMIT 1 OFFSET {}", size - 1),
                1,
            )?;
            if last.items.len == 0 {
                break;
            }
            let through = self.source.key_at(&last, 0);
            slices.push(slice(std::mem::replace(&mut after, through.clone()), through)?);
        }
        // Were the last open at its end, it could meet rows that the others have inserted.
        slices.push(slice(after, step_end.clone())?);
        Ok(slices)
    }
}
