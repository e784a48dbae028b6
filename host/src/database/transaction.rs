//! A transaction that plugins work in, but only the host begins and ends.
//!
//! It begins with its first statement, and has a savepoint at its last mark. A statement that is cut short,
//! by a time limit or a stop, closes the connection, so none goes back to the pool in an unknown state.

use std::time::Duration;

use batchbox_items::Error;

use super::connection::Connection;
use super::pool::Borrowed;
use super::{Dialect, LOST, Pool, Rights, SCHEMA_CHANGED, Terms, postgres};

pub struct Transaction {
    pub(super) pool: Pool,
    /// `None` if it only reads.
    writer: Option<Writer>,
    state: State,
    /// Whether the server may still be at an earlier transaction of this writer.
    stray: bool,
}

pub(super) struct Writer {
    /// What the server knows its transactions by, so that they can be ended from another connection.
    pub label: String,
    /// How long the server lets one stay open with nothing to do.
    pub idle: Duration,
    pub requires_exactly_once: bool,
}

#[derive(Default)]
struct State {
    borrowed: Option<Borrowed>,
    /// What has still to be done about the savepoint.
    due: Option<&'static str>,
    /// The rights and the limits of the statements since the last mark, if there were any.
    used: Option<(Rights, Duration, Duration)>,
    /// Whether any of them may have changed or locked something.
    changed: bool,
    /// The same, before the last mark.
    kept: bool,
    /// Why nothing more can be done before an undo.
    failure: Option<Error>,
}

const MARK: &str = "RELEASE batchbox;SAVEPOINT batchbox;";
const UNDO: &str = "ROLLBACK TO batchbox;";

impl Transaction {
    pub fn reading(pool: Pool) -> Self {
        Self { pool, writer: None, state: State::default(), stray: false }
    }

    pub(super) fn writing(pool: Pool, writer: Writer) -> Self {
        Self { writer: Some(writer), ..Self::reading(pool) }
    }

    /// Lets `work` run statements, once a connection is free. If one fails, all since the last mark is
    /// undone, which the caller can live with only if that was nothing.
    pub async fn run<T>(
        &mut self,
        terms: &Terms,
        work: impl FnOnce(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.check()?;
        let (mut borrowed, mut script) = match self.state.borrowed.take() {
            Some(borrowed) => (borrowed, self.state.due.take().unwrap_or_default().to_owned()),
            None => (self.pool.borrow(self.writer.as_ref()).await.map_err(|error| self.lose(error))?, self.beginning()),
        };
        let used = Some((terms.rights, terms.time, terms.lock_wait));
        // The host's statement is the last before a commit, and needs no savepoint of its own.
        if terms.rights == Rights::Host && script == MARK {
            script.clear();
        } else if !self.is_sqlite() && (!script.is_empty() || self.state.used != used) {
            script += &postgres::limits(terms);
        }
        self.state.used = used;

        let outcome = borrowed.connection.control(&script, terms).and_then(|()| work(&mut borrowed.connection));
        if outcome.as_ref().is_err_and(|error| error.is(SCHEMA_CHANGED)) {
            // The idle connections have cached the same definition.
            self.pool.close();
        }
        match &outcome {
            Err(error) if error.is(LOST) || !borrowed.connection.is_in_transaction() => {
                return Err(self.lose(error.clone()));
            }
            Err(error) if self.state.changed => self.state.failure = Some(error.clone()),
            Err(_) => (self.state.due, self.state.used) = (Some(UNDO), None),
            Ok(_) => (self.state.changed, self.stray) = (self.state.changed || terms.rights > Rights::Read, false),
        }
        self.state.borrowed = Some(borrowed);
        outcome
    }

    fn is_sqlite(&self) -> bool {
        self.pool.database.dialect() == Dialect::Sqlite
    }

    fn beginning(&self) -> String {
        let begin = match &self.writer {
            None => "BEGIN;".to_owned(),
            // A transaction that had begun by reading would fail as busy, where this one waits.
            Some(_) if self.is_sqlite() => "BEGIN IMMEDIATE;".to_owned(),
            Some(writer) => postgres::beginning(writer, self.stray),
        };
        begin + "SAVEPOINT batchbox;"
    }

    fn lose(&mut self, error: Error) -> Error {
        if error.is(LOST) {
            self.pool.distrust();
        }
        self.stray = true;
        self.state.failure.insert(error).clone()
    }

    /// Fails if a statement has, and took earlier work with it.
    pub fn check(&self) -> Result<(), Error> {
        self.state.failure.clone().map_or(Ok(()), Err)
    }

    /// Keeps what has been done through a later [`Self::undo`].
    pub fn mark(&mut self) {
        let state = &mut self.state;
        if state.used.take().is_some() {
            // Whatever a plugin that only reads may have slipped in is dropped.
            state.due = Some(if state.changed { MARK } else { UNDO });
            state.kept |= std::mem::take(&mut state.changed);
        }
    }

    /// Takes back all since the last mark. If the connection has gone with earlier work, it stays failed.
    pub fn undo(&mut self) {
        let state = &mut self.state;
        if state.borrowed.is_some() {
            (state.due, state.changed, state.failure) = (state.used.take().map(|_| UNDO).or(state.due), false, None);
        } else if !state.kept {
            *state = State::default();
        }
    }

    pub async fn check_deferred(&mut self) -> Result<(), Error> {
        if !self.state.changed {
            return Ok(());
        }
        self.run(&Terms::of_host(), Connection::check_deferred).await
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        self.check().and_then(|()| self.finish("COMMIT", &Terms::of_host()))
    }

    /// After a statement that has committed.
    pub(super) fn committed(&mut self) {
        std::mem::take(&mut self.state).borrowed.into_iter().for_each(|borrowed| self.pool.give_back(borrowed));
    }

    /// If the server does not answer, closing the connection does the same.
    pub fn roll_back(&mut self) {
        _ = self.finish("ROLLBACK", &Terms { time: Duration::from_secs(5), ..Terms::of_host() });
    }

    fn finish(&mut self, how: &str, terms: &Terms) -> Result<(), Error> {
        let Some(mut borrowed) = std::mem::take(&mut self.state).borrowed else { return Ok(()) };
        let finished = borrowed.connection.control(how, terms).and_then(|()| borrowed.connection.flush());
        if finished.is_ok() {
            self.pool.give_back(borrowed)
        } else {
            self.stray = true
        }
        finished
    }
}
