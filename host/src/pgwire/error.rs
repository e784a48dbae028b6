//! Errors of the client and of the server.

use std::{fmt, io};

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;

#[derive(Debug)]
pub enum Error {
    /// The kinds `InvalidData` and `InvalidInput` are permanent, such as an untrusted certificate.
    Io(io::Error),
    Server(Box<ServerError>),
    /// The deadline has expired or was cancelled. The connection is unusable.
    Timeout,
}

/// The fields of an ErrorResponse.
#[derive(Debug)]
pub struct ServerError {
    /// The SQLSTATE.
    pub code: String,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    pub column: Option<String>,
    /// The call stack, which for a COPY includes the line number.
    pub context: Option<String>,
}

impl Error {
    /// Creates an error that a retry would not resolve.
    pub(super) fn permanent(message: impl ToString) -> Self {
        Self::Io(io::Error::new(io::ErrorKind::InvalidData, message.to_string()))
    }

    /// Whether a new connection may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Io(cause) => !matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput),
            Self::Server(error) => error.is_connection_loss() || error.code == "53300",
            Self::Timeout => true,
        }
    }
}

impl ServerError {
    pub(super) fn parse(response: &ErrorResponseBody) -> Self {
        let get_field = |letter: u8| {
            let field = response.fields().find(|field| Ok(field.type_() == letter)).ok()??;
            Some(String::from_utf8_lossy(field.value_bytes()).into_owned())
        };
        Self {
            code: get_field(b'C').unwrap_or_default(),
            message: get_field(b'M').unwrap_or_default(),
            detail: get_field(b'D'),
            hint: get_field(b'H'),
            column: get_field(b'c'),
            context: get_field(b'W'),
        }
    }

    /// Whether the server has ended the session, or accepts none for the moment.
    pub fn is_connection_loss(&self) -> bool {
        ["08", "57P", "25P03", "25P04"].iter().any(|prefix| self.code.starts_with(prefix))
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

impl From<&ErrorResponseBody> for Error {
    fn from(response: &ErrorResponseBody) -> Self {
        Self::Server(Box::new(ServerError::parse(response)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(cause) => cause.fmt(formatter),
            Self::Server(error) => error.fmt(formatter),
            Self::Timeout => formatter.write_str("the server did not answer"),
        }
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl std::error::Error for ServerError {}
