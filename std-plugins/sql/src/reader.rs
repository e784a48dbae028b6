//! The reader. It fetches a page at a time, each with a short query that starts after the last key.

use std::collections::{BTreeMap, HashSet};

use batchbox_sdk::plugin::{Plugin, Reader};
use batchbox_sdk::serde::Serialize;
use batchbox_sdk::sql::chunks;
use batchbox_sdk::{Column, Error, Reading, Records, Result, Type, Value, log, settings, state};

use crate::Several;
use crate::source::{Key, Page, Range, Source};

/// Past this many rows, a larger page of an indexed key only costs memory and delay.
const INDEXED_PAGE: usize = 4_000;

#[settings]
pub struct Settings {
    /// The table or view to read.
    pub table: Option<String>,
    /// In place of `table`, a query.
    pub query: Option<String>,
    /// The columns that tell each row from all others, and give the order. By default, the table's primary key.
    pub key: Option<Several>,
    /// A condition that the rows must meet.
    pub r#where: Option<String>,
    /// The columns to read, beside the key. By default, all.
    pub columns: Option<Several>,
    /// Values that mark a row as taken, as in `{ done = true }`. Rows that lack them are read, and get them.
    #[serde(default)]
    pub claim: BTreeMap<String, Mark>,
}

#[settings]
#[serde(untagged)]
#[schemars(inline)]
pub enum Mark {
    Bool(bool),
    Int(i64),
    Text(String),
}

impl Mark {
    pub fn column(&self, name: String) -> Column {
        Column::of(
            name,
            match self {
                Self::Bool(value) => Value::Bool(*value),
                Self::Int(value) => Value::Int(*value),
                Self::Text(text) => Value::Text(text),
            },
        )
    }
}

#[state]
pub struct Position {
    pub table: Option<String>,
    /// The last key that was read.
    pub after: Key,
    /// The last key that is its own, in a partition or in a step that writes to the same table.
    pub through: Key,
    /// Whether a claiming reader is on its second round, for the rows that others had locked in its first.
    pub sweeping: bool,
    /// In a partition, the last key of the previous partitions.
    #[serde(default)]
    pub partition_start: Key,
    /// In a partition, the last key of all partitions.
    #[serde(default)]
    pub step_end: Key,
}

impl Position {
    pub fn between(&self, after: Key, through: Key, step_end: Key) -> Self {
        Self { table: self.table.clone(), partition_start: after.clone(), after, through, sweeping: false, step_end }
    }

    /// Returns the key ranges that this or another partition may read later.
    fn list_unread_ranges(&self) -> Vec<Range<'_>> {
        let through = if self.step_end.is_empty() { &self.through } else { &self.step_end };
        let mut ranges = vec![Range { after: &self.after, through, ..Range::default() }];
        if !self.partition_start.is_empty() {
            ranges.push(Range { through: &self.partition_start, ..Range::default() });
        }
        ranges
    }
}

pub struct SqlReader {
    pub source: Source,
    pub position: Position,
    /// What was fetched ahead, and how much of it was read.
    ahead: Option<(Page, u32)>,
    /// How many rows the next page may have, if not as many as are asked for.
    pub page_size: Option<usize>,
    cannot_lock: bool,
    /// How many of the key's first columns had one value throughout the last page.
    shared: usize,
    /// The key before the rows that the last call has claimed, and their keys.
    pub claimed: (Key, HashSet<Key>),
}

impl Plugin for SqlReader {
    type Settings = Settings;
    type State = Position;
    const NEEDS: &'static [&'static str] = &["database"];

    fn open(settings: Settings, position: Option<Position>) -> Result<Self> {
        let (table, is_fresh) = (settings.table.clone(), position.is_none());
        let (source, mut position) =
            (Source::open(settings)?, position.unwrap_or(Position { table: table.clone(), ..Position::default() }));
        // A longer key keeps the order of one that was unique so far.
        let fits = |key: &Key| {
            key.len() <= source.key.len() && key.iter().zip(&source.key).all(|(part, name)| part.column == *name)
        };
        if position.table != table || !fits(&position.after) || !fits(&position.through) {
            return Err(Error::new(
                "job.state",
                "its `table` or its `key` has changed since the checkpoint; undo that",
            ));
        }
        if is_fresh {
            source.refuse_nulls()?;
        }
        // It would never end if it met the rows that its step inserts.
        if position.through.is_empty() && source.claimed.is_empty() && chunks::how_to_read() != Reading::Ahead {
            position.through = source.last_key()?;
        }
        Ok(Self {
            source,
            position,
            ahead: None,
            page_size: None,
            cannot_lock: false,
            shared: 0,
            claimed: Default::default(),
        })
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        self.check_claims().map(|()| &self.position)
    }
}

impl Reader for SqlReader {
    fn read(&mut self, max_records: usize, max_bytes: usize) -> Result<Records> {
        let (page, start) = match self.ahead.take() {
            Some(ahead) => ahead,
            None if self.source.claimed.is_empty() => (self.fetch(max_records, max_bytes)?, 0),
            None => (self.claim(max_records, max_bytes)?, 0),
        };
        let end = page.items.len.min(start.saturating_add(max_records as u32));
        if end > 0 {
            let after = std::mem::replace(&mut self.position.after, self.source.key_at(&page, end as usize - 1));
            if self.source.claimed.is_empty() && chunks::how_to_read() != Reading::Ahead {
                let fetched = Range { after: &after, through: &self.position.after, ..Range::default() };
                self.source.guard_key(fetched, &self.position.list_unread_ranges())?;
            }
        }
        let items = page.items.slice(start..end);
        self.ahead = (end < page.items.len).then_some((page, end));

        let places = match self.source.key_of(&items).collect::<Vec<_>>()[..] {
            [only] => only.clone(),
            _ => {
                let mut places =
                    Column::new(format!("({})", self.source.key.join(", ")), Type::Text, items.len as usize);
                (0..items.len as usize)
                    .for_each(|row| places.push(Value::Text(&format!("({})", self.source.describe(&items, row)))));
                places
            }
        };
        Ok(Records {
            items,
            unreadable: Vec::new(),
            source: self.position.table.clone().unwrap_or("the query's".to_owned()),
            places,
        })
    }
}

impl SqlReader {
    pub fn page(&mut self, rows: usize, lock: &str, max_bytes: usize) -> Result<Page> {
        let range = Range { after: &self.position.after, through: &self.position.through, ..Range::default() };
        // SQLite's transactions lock the whole database.
        let lock = if self.source.is_sqlite { "" } else { lock };
        let fetch =
            |shared| self.source.page(Range { shared, ..range }, &format!("LIMIT {rows} {lock}"), max_bytes as u32);
        // Where a condition fixes the first columns, neither database would seek by a bound on the whole key.
        let page = match fetch(self.shared)? {
            page if page.items.len == 0 && self.shared > 0 => fetch(0)?,
            page => page,
        };
        self.shared = (page.items.len as usize).checked_sub(1).map_or(0, |last| {
            let [first, last] = [0, last].map(|row| self.source.key_at(&page, row));
            first[..first.len() - 1].iter().zip(&last).take_while(|(a, b)| a == b).count()
        });
        // The server sends all that was asked for, even what there is no room for.
        let fitting = max_bytes as u64 * u64::from(page.items.len) / page.items.size().max(1) as u64;
        self.page_size = Some(fitting.clamp(1, 2 * rows as u64) as usize);
        self.source.refuse_repeats(&page, &self.position.after).map(|()| page)
    }

    fn fetch(&mut self, max_records: usize, max_bytes: usize) -> Result<Page> {
        let size = self.page_size.unwrap_or(max_records);
        match chunks::how_to_read() {
            // Without an index each query reads all rows, so there the pages grow as far as their bytes allow.
            Reading::Ahead => {
                let size = if self.source.is_primary { size.min(INDEXED_PAGE.max(max_records)) } else { size };
                self.page(if size > max_records { size - size % max_records } else { size }, "", max_bytes)
            }
            Reading::Locking => self.page(size.min(max_records), "FOR NO KEY UPDATE", max_bytes),
            Reading::LockingIfAble if !self.cannot_lock => {
                match self.page(size.min(max_records), "FOR NO KEY UPDATE", max_bytes) {
                    Err(error) if error.is("job.sql") => {
                        log::warn(format!("the rows are read without locks: {error}"));
                        self.cannot_lock = true;
                        self.fetch(max_records, max_bytes)
                    }
                    page => page,
                }
            }
            _ => self.page(size.min(max_records), "", max_bytes),
        }
    }
}
