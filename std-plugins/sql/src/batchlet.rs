//! The batchlet: statements in one transaction.

use batchbox_sdk::plugin::{Batchlet, Plugin};
use batchbox_sdk::{Chunk, Result, settings, sql, step};

use crate::{Several, fetch, values, wrong};

#[settings]
pub struct Settings {
    /// Statements, in a list or with semicolons between them. How many rows they change is published as `changed`.
    run: Option<Several>,
    /// A query that follows them and gives one row, whose columns are published.
    query: Option<String>,
}

pub struct SqlBatchlet {
    run: Vec<String>,
    query: Option<String>,
}

impl Plugin for SqlBatchlet {
    type Settings = Settings;
    type State = ();
    const NEEDS: &'static [&'static str] = &["database"];

    fn open(Settings { run, query }: Settings, _: Option<()>) -> Result<Self> {
        if run.is_none() && query.is_none() {
            Err(wrong("it needs `run` or `query`"))
        } else {
            Ok(Self { run: Several::list(run), query })
        }
    }
}

impl Batchlet for SqlBatchlet {
    fn run(&mut self) -> Result<Option<String>> {
        let changed = self.run.iter().map(|statements| sql::execute(statements, &())).sum::<Result<u64>>()?;
        step::publish("changed", &changed)?;
        if let Some(query) = &self.query {
            let rows = fetch(query, &Chunk::default())?;
            if rows.len != 1 {
                return Err(wrong(format!("`query` must give one row, and gave {}", rows.len)));
            }
            values(&rows, 0).iter().try_for_each(|(name, value)| step::publish(name, value))?;
        }
        Ok(None)
    }
}
