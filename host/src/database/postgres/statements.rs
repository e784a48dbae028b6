//! Running statements with bound values. Those go as text, which every type can be read from.

use std::borrow::Cow;
use std::sync::Arc;

use batchbox_items::{Column, Error, Rows, Type, Value};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::Postgres;
use super::binary::Binary;
use super::description::Description;
use crate::database::connection::Arguments;
use crate::database::fit::{Misfits, Slot};
use crate::database::rows::Collector;
use crate::database::{Failed, Rights, Statement, read_only};
use crate::pgwire::{BINARY, TEXT};

/// A plugin that writes its values into its statements must not fill the memory with them.
const MAX_PREPARED: usize = 100;

/// How long the server keeps a statement parsed.
#[derive(Clone, Copy, PartialEq)]
enum Lifetime {
    Transaction,
    /// Only for the checkpoint table, whose columns never change.
    Session,
}

pub struct Prepared {
    /// It is empty for the unnamed statement, which is parsed again in each transaction.
    name: String,
    sql: String,
    description: Arc<Description>,
    parameters: Vec<Slot>,
    /// One that has no binary format comes as text.
    results: Vec<(String, Option<Binary>)>,
}

/// A value as the server reads it.
pub fn text(value: Value<'_>) -> Option<Cow<'_, [u8]>> {
    let mut text = if let Value::Bytes(_) = value { br"\x".to_vec() } else { Vec::new() };
    match value {
        Value::Null => return None,
        Value::Text(text) | Value::Json(text) => return Some(text.as_bytes().into()),
        value => value.print(&mut text),
    }
    Some(text.into())
}

impl Postgres {
    /// Asks the server which types a statement takes and gives.
    fn prepare(&mut self, statement: &Statement, lifetime: Lifetime) -> Result<Arc<Prepared>, Failed> {
        let sql = statement.render(|index| format!("${}", index + 1));
        if let Some(prepared) = self.prepared.get(&sql) {
            return Ok(prepared.clone());
        } else if self.prepared.len() == MAX_PREPARED {
            self.forget_prepared()?;
        }
        // A pooler would leave a named statement to other clients.
        let is_named = lifetime == Lifetime::Session && self.wire.is_direct;
        let name = if is_named { format!("batchbox {:x}", fastrand::u64(..)) } else { String::new() };
        let description = self.describe(&name, &sql)?;
        if description.parameter_oids.len() != statement.names.len() {
            let rule = "values are written as :name, and only where a query or a change of rows takes one";
            return Err(Error::new("job.sql", rule).into());
        }
        let parameters = self.slots(&description.parameter_oids)?;
        let columns = description.columns.iter();
        let results = columns.map(|column| (column.name.clone(), self.find_binary_format(column.oid))).collect();
        let prepared = Arc::new(Prepared { name, sql: sql.clone(), description, parameters, results });
        self.prepared.insert(sql, prepared.clone());
        Ok(prepared)
    }

    pub(super) fn forget_prepared(&mut self) -> Result<(), Failed> {
        for (_, prepared) in self.prepared.drain() {
            if !prepared.name.is_empty() {
                frontend::close(b'S', &prepared.name, &mut self.wire.out)?;
            }
        }
        Ok(())
    }

    /// Queues each run that has no misfit.
    fn queue(
        &mut self,
        statement: &Statement,
        arguments: &Arguments<'_>,
        misfits: &mut Misfits,
        lifetime: Lifetime,
    ) -> Result<Arc<Prepared>, Failed> {
        self.suspect |= self.rights == Rights::Write;
        let (prepared, mut columns) = (self.prepare(statement, lifetime)?, Vec::<Cow<Column>>::new());
        for ((slot, column), &of_job) in prepared.parameters.iter().zip(&arguments.columns).zip(&arguments.of_job) {
            let mut own = Misfits::new();
            columns.push(slot.fit(column, &mut own));
            for (run, error) in own {
                if of_job {
                    return Err(Error { kind: "job.sql".to_owned(), ..error }.into());
                }
                misfits.entry(run).or_insert(error);
            }
        }
        if prepared.name.is_empty() && misfits.len() < arguments.len as usize {
            self.queue_verified_parse(&prepared.sql, &prepared.description)?;
        }
        let formats: Vec<_> = prepared.results.iter().map(|(_, binary)| binary.map_or(TEXT, |_| BINARY)).collect();
        for run in (0..arguments.len).filter(|run| !misfits.contains_key(run)) {
            let values: Vec<_> = columns.iter().map(|column| text(column.get(run as usize % column.len()))).collect();
            self.wire.run(&prepared.name, TEXT, &values, &formats)?;
        }
        Ok(prepared)
    }

    pub(in crate::database) fn query(
        &mut self,
        statement: &Statement,
        arguments: &Arguments<'_>,
        room: usize,
    ) -> Result<Rows, Failed> {
        if self.rights != Rights::Lock {
            return self.fetch_rows(statement, arguments, room);
        }
        // A read-only transaction cannot lock rows, so a function that writes has to be detected afterwards.
        let earlier_writes = if self.may_have_written { self.summarize_writes()? } else { String::new() };
        let rows = self.fetch_rows(statement, arguments, room)?;
        if self.summarize_writes()? == earlier_writes { Ok(rows) } else { Err(read_only().into()) }
    }

    fn fetch_rows(&mut self, statement: &Statement, arguments: &Arguments<'_>, room: usize) -> Result<Rows, Failed> {
        let (mut misfits, mut scratch) = (Misfits::new(), String::new());
        let prepared = self.queue(statement, arguments, &mut misfits, Lifetime::Transaction)?;
        misfits.into_values().try_for_each(Err)?;
        let columns =
            prepared.results.iter().map(|(name, binary)| (name.as_str(), binary.map_or(Type::Text, Binary::ty)));
        // The host's own statements come first, and may have rows too.
        let (mut collector, mut earlier) = (Collector::new(columns, room), self.wire.queued);
        let mut undecodable_column = None;
        self.exchange(|message| {
            match message {
                Message::BindComplete => earlier -= 1,
                Message::DataRow(row) if earlier == 0 && collector.admit() => {
                    let mut ranges = row.ranges();
                    for (index, (name, binary)) in prepared.results.iter().enumerate() {
                        let value = match ranges.next()?.flatten() {
                            Some(range) => binary.unwrap_or(Binary::Text).decode(&row.buffer()[range], &mut scratch),
                            None => Some(Value::Null),
                        };
                        if value.is_none() {
                            undecodable_column.get_or_insert(name);
                        }
                        collector.push(index, value.unwrap_or(Value::Null));
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        if let Some(name) = undecodable_column {
            let message = "a value lies outside the years 1 to 9999; cast it to text in a `query`";
            return Err(Error::new("job.sql", message).in_field(name).into());
        }
        Ok(collector.finish()?)
    }

    pub(in crate::database) fn execute(
        &mut self,
        statement: &Statement,
        arguments: &Arguments<'_>,
        misfits: &mut Misfits,
    ) -> Result<Vec<u64>, Failed> {
        self.queue(statement, arguments, misfits, Lifetime::Transaction)?;
        let mut changed = Vec::new();
        self.exchange(|message| {
            if let Message::CommandComplete(done) = message {
                changed.push(done.tag()?.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0));
            }
            Ok(())
        })?;
        if statement.defines() {
            self.forget_prepared()?;
        }
        // The first are those of the host's own statements.
        Ok(changed.split_off(changed.len() + misfits.len() - arguments.len as usize))
    }

    /// For a statement from [`super::insisting`]. Returns whether it found its row.
    pub(in crate::database) fn commit_if(
        &mut self,
        update: &Statement,
        arguments: &Arguments<'_>,
    ) -> Result<bool, Failed> {
        self.queue(update, arguments, &mut Misfits::new(), Lifetime::Session)?;
        self.script("COMMIT")?;
        match self.flush() {
            // That is its division by zero. A COMMIT that fails ends the transaction.
            Err(Failed(error)) if error.is("data") && self.wire.in_transaction => Ok(false),
            committed => committed.map(|()| true),
        }
    }
}
