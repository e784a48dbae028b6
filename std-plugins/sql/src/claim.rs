//! Reading the rows that lack a mark, and marking them in the chunk's transaction.

use batchbox_sdk::sql::chunks;
use batchbox_sdk::{Chunk, Result};

use crate::reader::SqlReader;
use crate::source::{Key, Page, Range};
use crate::wrong;

impl SqlReader {
    pub fn claim(&mut self, max_records: usize, max_bytes: usize) -> Result<Page> {
        let lock = if self.position.sweeping { "FOR NO KEY UPDATE" } else { "FOR NO KEY UPDATE SKIP LOCKED" };
        let mut page = self.page(self.page_size.unwrap_or(max_records).min(max_records), lock, max_bytes)?;
        if page.items.len == 0 && !self.position.sweeping {
            (self.position.after, self.position.sweeping, self.page_size) = (Key::new(), true, None);
            return self.claim(max_records, max_bytes);
        }
        let marks = self.source.claimed.iter().map(|mark| mark.take(&vec![0; page.items.len as usize]));
        let marked =
            Chunk { len: page.items.len, columns: self.source.key_of(&page.items).cloned().chain(marks).collect() };
        let refused =
            chunks::update(self.position.table.as_deref().unwrap_or_default(), &self.source.key, None, &marked)?;
        refused.into_iter().try_for_each(|failure| Err(failure.error))?;
        self.claimed = (self.position.after.clone(), self.source.keys_in(&page).into_iter().collect());
        // A writer that puts the rows back whole must not take the marks away.
        for mark in marked.columns.into_iter().skip(self.source.key.len()) {
            if let Some(column) = page.items.columns.iter_mut().find(|column| column.name == mark.name) {
                *column = mark;
            }
        }
        Ok(page)
    }

    /// The host asks again after the writers. A row that could be claimed again by then would take effect twice.
    pub fn check_claims(&self) -> Result<()> {
        let (after, claimed) = &self.claimed;
        if claimed.is_empty() {
            return Ok(());
        }
        let free = self.source.keys(Range { after, through: &self.position.after, ..Range::default() })?;
        if free.iter().any(|key| claimed.contains(key)) {
            let cause = "the step changes what `claim` has set, so its rows would be claimed again";
            return Err(wrong(format!(r#"{cause}; leave that alone, or add a `where` such as "status = 'new'""#)));
        }
        Ok(())
    }
}
