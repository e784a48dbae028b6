//! Items, held as columns.

use std::ops::Range;

use serde_json::{Map, Value as JsonValue};

use crate::{Column, Error, find_name, same_name};

wit! { record,
    /// Some items, held as one column for each field.
    #[derive(Default)]
    pub struct Chunk {
        pub len: u32,
        pub columns: Vec<Column>,
    }
}

impl Chunk {
    /// The items at `rows`, in that order.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self { len: rows.len() as u32, columns: self.columns.iter().map(|column| column.take(rows)).collect() }
    }

    /// The items in a range.
    pub fn slice(&self, rows: Range<u32>) -> Self {
        Self { len: rows.len() as u32, columns: self.columns.iter().map(|column| column.slice(rows.clone())).collect() }
    }

    /// The index of the column that `name` means, by the rules of [`find_name`].
    pub fn find(&self, name: &str) -> Option<usize> {
        find_name(self.columns.iter().map(|column| column.name.as_str()), name)
    }

    /// The column that `name` means. Only an `optional` one may be missing, unless there are no items.
    pub fn column(&self, name: &str, optional: bool) -> Result<Option<&Column>, Error> {
        if let Some(index) = self.find(name) {
            return Ok(Some(&self.columns[index]));
        }
        let names = self.columns.iter().map(|column| column.name.as_str());
        let several = names.clone().any(|other| same_name(other, name));
        if self.len == 0 || optional && !several {
            return Ok(None);
        }
        let (count, names) = (if several { "more than one" } else { "no" }, names.collect::<Vec<_>>().join(", "));
        Err(Error::new("job.columns", format!("the items have {count} column `{name}`; they have: {names}")))
    }

    /// Gives each of these items the other fields of its origin in `input`.
    pub fn keeping(self, input: &Self, origins: &[u32]) -> Self {
        let mut replacements = vec![None; input.columns.len()];
        let mut added = Vec::new();
        for column in self.columns {
            match input.find(&column.name).filter(|&index| replacements[index].is_none()) {
                Some(index) => replacements[index] = Some(Column { name: input.columns[index].name.clone(), ..column }),
                None => added.push(column),
            }
        }
        let all_in_place = origins.iter().copied().eq(0..input.len);
        let kept = input.columns.iter().zip(replacements).map(|(column, replacement)| {
            replacement.unwrap_or_else(|| if all_in_place { column.clone() } else { column.take(origins) })
        });
        Self { len: self.len, columns: kept.chain(added).collect() }
    }

    /// One item, as a JSON object.
    pub fn to_json(&self, row: usize) -> Map<String, JsonValue> {
        self.columns.iter().map(|column| (column.name.clone(), column.get(row).to_json())).collect()
    }

    /// About how many bytes the items take.
    pub fn size(&self) -> usize {
        self.columns.iter().map(Column::size).sum()
    }
}
