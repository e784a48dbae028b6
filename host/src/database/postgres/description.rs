//! The types of a statement's parameters and results.
//!
//! Values are encoded and decoded by a cached description, and another client can alter a table between two
//! transactions. So each use of one is pipelined with a new Describe, whose table locks last until the commit.

use std::io;
use std::sync::Arc;

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::Postgres;
use crate::database::Failed;

#[derive(Default, PartialEq)]
pub struct Description {
    pub parameter_oids: Vec<u32>,
    pub columns: Vec<ResultColumn>,
}

#[derive(PartialEq)]
pub struct ResultColumn {
    pub name: String,
    pub oid: u32,
    modifier: i32,
}

impl Description {
    /// Returns whether `message` has completed the description.
    pub fn update(&mut self, message: &Message) -> io::Result<bool> {
        match message {
            Message::ParameterDescription(parameters) => self.parameter_oids = parameters.parameters().collect()?,
            Message::RowDescription(row) => {
                let columns = row.fields().map(|field| {
                    let name = field.name().to_owned();
                    Ok(ResultColumn { name, oid: field.type_oid(), modifier: field.type_modifier() })
                });
                self.columns = columns.collect()?;
            }
            _ => {}
        }
        Ok(matches!(message, Message::RowDescription(_) | Message::NoData))
    }
}

impl Postgres {
    /// Prepares `sql` as the statement `name`, which is empty for the unnamed one.
    pub(super) fn describe(&mut self, name: &str, sql: &str) -> Result<Arc<Description>, Failed> {
        if name.is_empty() {
            self.wire.parse_unnamed(sql)?;
        } else {
            frontend::parse(name, sql, [], &mut self.wire.out)?;
        }
        frontend::describe(b'S', name, &mut self.wire.out)?;
        let mut description = Description::default();
        self.exchange(|message| description.update(&message).map(drop))?;
        Ok(Arc::new(description))
    }

    /// Makes `sql` the unnamed statement. The next exchange fails unless its description is still `expected`.
    pub(super) fn queue_verified_parse(&mut self, sql: &str, expected: &Arc<Description>) -> io::Result<()> {
        if self.wire.parse_unnamed(sql)? {
            frontend::describe(b'S', "", &mut self.wire.out)?;
            self.expected_description = Some(expected.clone());
        }
        Ok(())
    }
}
