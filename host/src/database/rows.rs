//! Collecting the rows of a query into columns.

use std::collections::HashSet;

use batchbox_items::{Chunk, Column, Error, Rows, Type, Value};

pub struct Collector {
    columns: Vec<Column>,
    len: u32,
    /// How many more bytes it takes.
    room: usize,
    more: bool,
}

impl Collector {
    pub fn new<'a>(columns: impl Iterator<Item = (&'a str, Type)>, room: usize) -> Self {
        Self {
            columns: columns.map(|(name, ty)| Column::new(name, ty, 0)).collect(),
            len: 0,
            room: room.max(1),
            more: false,
        }
    }

    /// Starts a row, if there is room. Each column then needs a [`Self::push`].
    pub fn admit(&mut self) -> bool {
        self.more = self.room == 0;
        self.len += u32::from(!self.more && !self.columns.is_empty());
        !self.more
    }

    #[inline]
    pub fn push(&mut self, index: usize, value: Value<'_>) {
        self.room = self.room.saturating_sub(size(value));
        self.columns[index].push_any(value);
    }

    pub fn finish(self) -> Result<Rows, Error> {
        let mut names = HashSet::new();
        if let Some(Column { name, .. }) = self.columns.iter().find(|column| !names.insert(&column.name)) {
            return Err(Error::new("job.sql", format!("the query has two columns `{name}`; tell them apart with AS")));
        }
        Ok(Rows { items: Chunk { len: self.len, columns: self.columns }, more: self.more })
    }
}

fn size(value: Value<'_>) -> usize {
    8 + match value {
        Value::Text(text) | Value::Json(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        _ => 0,
    }
}
