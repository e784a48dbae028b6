//! Works on its database as its settings say.

use batchbox_sdk::prelude::*;

#[settings]
#[derive(Default)]
#[serde(default)]
struct Settings {
    /// Run for each item, or for each id up to `count`.
    statement: Option<String>,
    /// Gives each item its `found`.
    query: Option<String>,
    /// These ids fail after their statement.
    fail: Vec<i64>,
    /// It makes nothing of its statement's errors.
    careless: bool,
    count: i64,
}

#[derive(Item)]
struct Id {
    id: i64,
}

#[derive(Item)]
struct Found {
    found: Option<String>,
}

fn post(item: &Id, settings: &Settings) -> Result<()> {
    let posted = settings.statement.iter().try_for_each(|statement| sql::execute(statement, item).map(drop));
    posted.or_else(|error| if settings.careless { Ok(()) } else { Err(error) })?;
    if settings.fail.contains(&item.id) { Err(Error::new("data.teller", "the teller says no")) } else { Ok(()) }
}

#[processor(keep)]
fn look_up(item: Id, settings: &Settings) -> Result<Found> {
    post(&item, settings)?;
    let found = settings.query.as_ref().map(|query| sql::query(query, &item)).transpose()?;
    Ok(found.and_then(|mut rows| rows.pop()).unwrap_or(Found { found: None }))
}

#[writer]
fn write(item: Id, settings: &Settings) -> Result<()> {
    post(&item, settings).and_then(|()| if settings.statement.is_none() { sql::insert("t", &[item]) } else { Ok(()) })
}

/// Commits after every tenth.
#[batchlet]
fn count(settings: &Settings, last: &mut i64) -> Result<()> {
    while *last < settings.count {
        *last += 1;
        post(&Id { id: *last }, settings)?;
        if *last % 10 == 0 {
            step::save(last)?;
        }
    }
    Ok(())
}
