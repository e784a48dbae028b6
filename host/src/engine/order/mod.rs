//! Putting items in order: `sort`, `group-by` and `merge-by`, and the spool that items wait in.
//!
//! A sort wraps one reader, and a merge wraps all of them. To the stages after them, they are a reader.

mod gather;
mod keys;
mod merge;
mod rows;
mod runs;
mod sort;
mod spool;

pub use keys::{By, Keys};
pub use merge::{Cut, Merger};
pub use runs::Runs;
pub use sort::Sorter;
pub use spool::{Spool, Spooled};

use super::batch::Batch;

/// What a step says of the order of its items.
pub struct Order {
    pub sort: Vec<By>,
    /// Of `group-by` or `merge-by`.
    pub groups: Vec<By>,
    /// For the items that one sort holds at a time.
    pub memory: usize,
}

impl Order {
    pub const MEMORY: usize = 32 << 20;

    pub fn is_given(&self) -> bool {
        !self.sort.is_empty() || !self.groups.is_empty()
    }
}

/// Gives the next batch, of about so many records.
pub type Source<'a> = Box<dyn FnMut(u32) -> Batch + Send + 'a>;
