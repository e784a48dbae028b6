//! The partitioner: a partition for each row of a query.

use batchbox_sdk::plugin::{Control, Plugin};
use batchbox_sdk::serde_json::Value as Json;
use batchbox_sdk::{Chunk, Result, settings};

use crate::{fetch, values};

#[settings]
pub struct SqlPartitioner {
    /// Each of its rows is a partition, and each column one of that partition's values.
    query: String,
}

impl Plugin for SqlPartitioner {
    type Settings = Self;
    type State = ();
    const NEEDS: &'static [&'static str] = &["database"];

    fn open(settings: Self, _: Option<()>) -> Result<Self> {
        Ok(settings)
    }
}

impl Control<u32, Vec<String>> for SqlPartitioner {
    fn answer(&mut self, _threads: u32) -> Result<Vec<String>> {
        let rows = fetch(&self.query, &Chunk::default())?;
        Ok((0..rows.len as usize).map(|row| Json::Object(values(&rows, row)).to_string()).collect())
    }
}
