//! The extended query protocol. Statements are queued and sent together, on the caller's thread.

use std::io::{self, ErrorKind::WouldBlock};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use rustix::event::{PollFd, PollFlags, poll};
use tokio_util::sync::CancellationToken;

use super::Error;
use super::socket::Socket;

/// How often a wait checks its deadline.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub const TEXT: i16 = 0;
pub const BINARY: i16 = 1;

pub const NO_VALUES: &[Option<&str>] = &[];

pub struct Deadline {
    pub started: Instant,
    pub timeout: Duration,
    pub cancellation: CancellationToken,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self { started: Instant::now(), timeout, cancellation: CancellationToken::new() }
    }

    fn is_expired(&self) -> bool {
        self.started.elapsed() > self.timeout || self.cancellation.is_cancelled()
    }
}

pub struct Wire {
    socket: Box<dyn Socket>,
    pub out: BytesMut,
    input: BytesMut,
    scratch: Box<[u8]>,
    pub deadline: Deadline,
    /// How many executions are queued.
    pub queued: usize,
    /// An exchange that does not reach ReadyForQuery leaves it false.
    pub in_transaction: bool,
    /// Whether no pooler is in between. Otherwise other clients share the server's session between transactions,
    /// so no setting, named statement or advisory lock may outlast one.
    pub is_direct: bool,
    /// The text of the unnamed statement, while the current transaction can reuse it.
    unnamed_sql: String,
}

impl Wire {
    pub(super) fn new(socket: Box<dyn Socket>, deadline: Deadline) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(socket.fd(), true)?;
        Ok(Self {
            socket,
            out: BytesMut::new(),
            input: BytesMut::new(),
            scratch: vec![0; 64 << 10].into(),
            deadline,
            queued: 0,
            in_transaction: false,
            is_direct: false,
            unnamed_sql: String::new(),
        })
    }

    /// Batchbox's locking and fencing rely on this isolation level, whatever the server's default is.
    pub fn queue_begin(&mut self) -> io::Result<()> {
        self.in_transaction = true;
        self.run_once("BEGIN ISOLATION LEVEL READ COMMITTED", TEXT, NO_VALUES)
    }

    /// Makes `sql` the unnamed statement. Returns false if it already is.
    pub fn parse_unnamed(&mut self, sql: &str) -> io::Result<bool> {
        if self.unnamed_sql == sql {
            return Ok(false);
        }
        frontend::parse("", sql, [], &mut self.out)?;
        sql.clone_into(&mut self.unnamed_sql);
        Ok(true)
    }

    /// Queues an execution of the statement `name`, with `values` in `format` and results in `result_formats`.
    pub fn run(
        &mut self,
        name: &str,
        format: i16,
        values: &[Option<impl AsRef<[u8]>>],
        result_formats: &[i16],
    ) -> io::Result<()> {
        let put = |value: &Option<_>, out: &mut BytesMut| {
            Ok(value.as_ref().map(|value| out.put_slice(AsRef::as_ref(value))).map_or(IsNull::Yes, |()| IsNull::No))
        };
        let bound = frontend::bind("", name, [format], values, put, result_formats.iter().copied(), &mut self.out);
        bound.map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "a statement has too many values"))?;
        self.queued += 1;
        frontend::execute("", 0, &mut self.out)
    }

    /// Queues a statement that runs once, with results as text.
    pub fn run_once(&mut self, sql: &str, format: i16, values: &[Option<impl AsRef<[u8]>>]) -> io::Result<()> {
        self.unnamed_sql.clear();
        frontend::parse("", sql, [], &mut self.out)?;
        self.run("", format, values, &[])
    }

    /// Queues a statement with binary `values` of the types `oids`. Its results are binary, and are described.
    pub fn run_typed(&mut self, sql: &str, oids: &[u32], values: &[Option<Vec<u8>>]) -> io::Result<()> {
        self.unnamed_sql.clear();
        frontend::parse("", sql, oids.iter().copied(), &mut self.out)?;
        frontend::describe(b'S', "", &mut self.out)?;
        self.run("", BINARY, values, &[BINARY])
    }

    /// Runs several statements that semicolons separate, after those that are queued.
    pub fn run_script(&mut self, script: &str) -> Result<(), Error> {
        self.flush()?;
        self.unnamed_sql.clear();
        frontend::query(script, &mut self.out)?;
        self.receive_responses(|_| Ok(()))
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        self.exchange(|_| Ok(()))
    }

    /// Sends all that is queued, and passes the responses to `visit`. After an error the server skips the rest, so
    /// no statement runs unless the BEGIN before it has.
    pub fn exchange(&mut self, visit: impl FnMut(Message) -> io::Result<()>) -> Result<(), Error> {
        frontend::sync(&mut self.out);
        let outcome = self.receive_responses(visit);
        if outcome.is_err() || !self.in_transaction {
            self.unnamed_sql.clear();
        }
        outcome
    }

    /// Exchanges the queued statements, and returns the last row that any of them gives.
    pub fn fetch_row<const COUNT: usize>(&mut self) -> Result<[String; COUNT], Error> {
        let mut last_row = None;
        self.exchange(|message| {
            last_row = Self::parse_text_row(&message)?.or(last_row.take());
            Ok(())
        })?;
        last_row.ok_or_else(|| Error::permanent("the server returned no row for a query about its session"))
    }

    /// Returns the values of a DataRow that has `COUNT` of them, with nulls as empty text.
    pub fn parse_text_row<const COUNT: usize>(message: &Message) -> io::Result<Option<[String; COUNT]>> {
        let Message::DataRow(row) = message else { return Ok(None) };
        let decode = |range: Option<_>| Ok(String::from_utf8_lossy(&row.buffer()[range.unwrap_or(0..0)]).into_owned());
        Ok(row.ranges().map(decode).collect::<Vec<_>>()?.try_into().ok())
    }

    /// Whether the server has sent something to an idle connection, as it does before it closes one.
    pub fn has_unsolicited_input(&self) -> bool {
        !self.input.is_empty() || self.poll_socket(PollFlags::IN, Duration::ZERO).unwrap_or(true)
    }

    fn receive_responses(&mut self, mut visit: impl FnMut(Message) -> io::Result<()>) -> Result<(), Error> {
        self.queued = 0;
        self.in_transaction = false;
        let mut outcome = Ok(());
        loop {
            match self.receive() {
                Ok(Message::ReadyForQuery(ready)) => {
                    self.in_transaction = ready.status() != b'I';
                    return outcome;
                }
                Ok(Message::ErrorResponse(response)) => outcome = Err(Error::from(&response)),
                Ok(message) if outcome.is_ok() => outcome = visit(message).map_err(Error::Io),
                Ok(_) => {}
                // A server that closes the connection may have sent the reason.
                Err(error) => return Err(outcome.err().filter(Error::is_transient).unwrap_or(error)),
            }
        }
    }

    /// It reads while it writes, because otherwise both ends could block on full buffers.
    pub(super) fn receive(&mut self) -> Result<Message, Error> {
        loop {
            if let Some(message) = Message::parse(&mut self.input)? {
                return Ok(message);
            }
            let had_output = !self.out.is_empty();
            let sending = self.send();
            // A response takes time to arrive. After a failed write, one with the reason may already be waiting.
            if had_output && sending.is_ok() {
                self.wait_for_socket(matches!(sending, Ok(true)))?;
            }
            match self.socket.read(&mut self.scratch) {
                Ok(0) => return Err(io::Error::other("the server has closed the connection").into()),
                Ok(length) => self.input.extend_from_slice(&self.scratch[..length]),
                Err(cause) if cause.kind() != WouldBlock => return Err(cause.into()),
                Err(_) if had_output => _ = sending?,
                Err(_) => self.wait_for_socket(sending?)?,
            }
            if self.deadline.is_expired() {
                return Err(Error::Timeout);
            }
        }
    }

    /// Returns whether there is more to send.
    pub fn send(&mut self) -> io::Result<bool> {
        let mut send_all = || {
            while !self.out.is_empty() {
                let length = self.socket.write(&self.out)?;
                self.out.advance(length);
            }
            self.socket.flush()
        };
        send_all().map(|()| false).or_else(|cause| if cause.kind() == WouldBlock { Ok(true) } else { Err(cause) })
    }

    fn wait_for_socket(&self, is_sending: bool) -> io::Result<()> {
        let events = if is_sending { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        self.poll_socket(events, POLL_INTERVAL).map(drop)
    }

    /// Returns whether any of `events` has occurred within `timeout`.
    fn poll_socket(&self, events: PollFlags, timeout: Duration) -> io::Result<bool> {
        let timeout = timeout.try_into().ok();
        let ready_count = rustix::io::retry_on_intr(|| {
            poll(&mut [PollFd::from_borrowed_fd(self.socket.fd(), events)], timeout.as_ref())
        })?;
        Ok(ready_count > 0)
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        // Terminate prevents an error in the server's log. Statements that are still queued must never run.
        if self.out.is_empty() {
            frontend::terminate(&mut self.out);
            _ = self.send();
        }
    }
}
