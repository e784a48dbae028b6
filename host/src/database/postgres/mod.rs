//! PostgreSQL.

mod binary;
mod bulk;
mod catalog;
mod description;
mod errors;
mod guards;
mod rounds;
mod session;
mod statements;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use batchbox_items::Error;
use postgres_protocol::message::backend::Message;

use super::transaction::Writer;
use super::{Failed, Rights, SCHEMA_CHANGED, Terms};
use crate::pgwire::{self, Config, Deadline, NO_VALUES, TEXT, Wire};
use description::Description;
use errors::convert_error;
use session::Session;

pub struct Postgres {
    wire: Wire,
    session: Session,
    /// Those of the statements that are queued.
    rights: Rights,
    pub(super) requires_exactly_once: bool,
    /// By their text.
    prepared: HashMap<String, Arc<statements::Prepared>>,
    /// By the table's qualified name.
    table_checks: HashMap<String, catalog::TableChecks>,
    /// What the Describe that is queued must return.
    expected_description: Option<Arc<Description>>,
    guarded: Option<guards::Guarded>,
    /// Whether a plugin has run anything that could reach any table since that was last checked.
    suspect: bool,
    /// Whether a statement of the current transaction had the right to write.
    may_have_written: bool,
    /// Whether a COPY has failed.
    has_refused: bool,
    /// The context of the server's last error.
    error_context: String,
}

/// A query that ends the transactions whose labels start with `label`.
pub fn ending(label: &str) -> String {
    format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE starts_with(application_name, '{label}') AND pid <> pg_backend_pid()"
    )
}

pub fn beginning(Writer { label, idle, .. }: &Writer, stray: bool) -> String {
    let (end, idle) = (if stray { ending(label) + ";" } else { String::new() }, millis(*idle));
    format!("BEGIN;{end}SET LOCAL application_name = '{label}';SET LOCAL idle_in_transaction_session_timeout = {idle};")
}

/// They last until the savepoint is rolled back to.
pub fn limits(terms: &Terms) -> String {
    let (time, wait) = (millis(terms.statement_time()), millis(terms.lock_wait));
    let access = if terms.rights == Rights::Read { "SET LOCAL transaction_read_only = on" } else { "" };
    format!("SET LOCAL statement_timeout = {time};SET LOCAL lock_timeout = {wait};{access}")
}

/// `update` as a statement that fails unless it finds a row, so that a COMMIT can follow it unseen. The commit
/// then waits for the disk whatever the server's default, as the step's end must not outlast it.
pub fn insisting(update: &str) -> String {
    format!(
        "WITH updated AS ({update} RETURNING 1) SELECT 1 / count(*),
            CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
         FROM updated"
    )
}

/// To the server, 0 means no limit.
fn millis(time: Duration) -> u128 {
    time.as_millis().clamp(1, i32::MAX as u128)
}

impl Postgres {
    pub(super) fn connect(config: &Config) -> Result<Self, Failed> {
        let convert = |error| convert_error(error, Rights::Host);
        let mut wire = config.connect().map_err(convert)?;
        Ok(Self {
            session: Session::configure(&mut wire).map_err(convert)?,
            wire,
            rights: Rights::Host,
            requires_exactly_once: true,
            prepared: HashMap::new(),
            table_checks: HashMap::new(),
            expected_description: None,
            guarded: None,
            suspect: false,
            may_have_written: false,
            has_refused: false,
            error_context: String::new(),
        })
    }

    pub fn is_in_transaction(&self) -> bool {
        self.wire.in_transaction
    }

    /// The statements wait for the next exchange.
    pub(super) fn control(&mut self, script: &str, next: &Terms) -> Result<(), Failed> {
        self.wire.deadline = Deadline { started: next.began, timeout: next.time, cancellation: next.interrupt.clone() };
        self.rights = next.rights;
        let script = match script.strip_prefix("BEGIN;") {
            Some(rest) => self.begin().map(|()| rest)?,
            None => script,
        };
        self.may_have_written |= next.rights >= Rights::Write;
        self.script(script)
    }

    fn begin(&mut self) -> io::Result<()> {
        self.may_have_written = false;
        self.wire.queue_begin()?;
        match &self.session.transaction_setup {
            Some(setup) => self.wire.run_once(setup, TEXT, NO_VALUES),
            None => Ok(()),
        }
    }

    fn script(&mut self, script: &str) -> Result<(), Failed> {
        Ok(script.split_terminator(';').try_for_each(|sql| self.wire.run_once(sql, TEXT, NO_VALUES))?)
    }

    /// As [`Wire::exchange`]. It also fails if a description is not the expected one, whatever else has followed.
    fn exchange(&mut self, mut visit: impl FnMut(Message) -> io::Result<()>) -> Result<(), Failed> {
        let expected = self.expected_description.take();
        let mut actual = Description::default();
        let mut has_changed = false;
        let outcome = self.wire.exchange(|message| {
            if let Some(expected) = &expected
                && actual.update(&message)?
            {
                has_changed = actual != **expected;
            }
            if has_changed { Ok(()) } else { visit(message) }
        });
        if has_changed && (outcome.is_ok() || self.wire.in_transaction) {
            self.forget_prepared()?;
            return Err(Error::new(SCHEMA_CHANGED, "the columns of a table were altered while the step ran").into());
        }
        outcome.map_err(|error| {
            if let pgwire::Error::Server(error) = &error {
                self.error_context = error.context.clone().unwrap_or_default();
            }
            convert_error(error, self.rights).into()
        })
    }

    pub(super) fn flush(&mut self) -> Result<(), Failed> {
        self.exchange(|_| Ok(()))
    }

    pub(super) fn check_deferred(&mut self) -> Result<(), Failed> {
        let check = "SAVEPOINT deferred;SET CONSTRAINTS ALL IMMEDIATE;ROLLBACK TO deferred;RELEASE deferred";
        self.script(check).and_then(|()| self.flush())
    }

    /// The rows of one of the host's own queries, with nulls as empty text.
    fn ask<const N: usize>(&mut self, sql: &str, values: &[&str]) -> Result<Vec<[String; N]>, Failed> {
        self.wire.run_once(sql, TEXT, &values.iter().map(Some).collect::<Vec<_>>())?;
        self.answer()
    }

    /// The rows of the last statement that is queued.
    fn answer<const N: usize>(&mut self) -> Result<Vec<[String; N]>, Failed> {
        let mut rows = Vec::new();
        self.exchange(|message| {
            match message {
                Message::BindComplete => rows.clear(),
                message => rows.extend(Wire::parse_text_row(&message)?),
            }
            Ok(())
        })?;
        Ok(rows)
    }
}
