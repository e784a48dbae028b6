//! Which kind each of the server's errors has, by its SQLSTATE.

use std::io;

use batchbox_items::Error;

use crate::database::{Failed, LOST, Rights, busy, read_only, too_slow};
use crate::pgwire::{self, ServerError};

impl From<io::Error> for Failed {
    fn from(cause: io::Error) -> Self {
        Self(convert_error(cause.into(), Rights::Host))
    }
}

/// `rights` are those of the statement that has failed.
pub fn convert_error(error: pgwire::Error, rights: Rights) -> Error {
    match error {
        pgwire::Error::Server(error) => convert_server_error(*error, rights),
        pgwire::Error::Timeout if rights != Rights::Host => too_slow(),
        error => Error::new(if error.is_transient() { LOST } else { "io.database" }, error),
    }
}

fn convert_server_error(error: ServerError, rights: Rights) -> Error {
    let is_connection_loss = error.is_connection_loss();
    let ServerError { code, message, detail, hint, column, .. } = error;
    let (code, message) = (code.as_str(), message.as_str());
    let kind = match (code.get(..2).unwrap_or_default(), code) {
        _ if is_connection_loss => LOST,
        (_, "57014") if message.contains("timeout") => return too_slow(),
        (_, "55P03") => return busy(message),
        (_, "25006") if rights == Rights::Read => return Error::new("job.sql", format!("{message}: {}", read_only())),
        (_, "25006") => {
            let advice = "bind a writable one, or list the hosts in the URL with target_session_attrs=read-write";
            return Error::new("io.database", format!("{message}: the server is read-only; {advice}"));
        }
        (_, "40P01") => "transient.deadlock",
        ("40", _) | (_, "53300" | "57014") => "transient.busy",
        ("23" | "44", _) => "data.constraint",
        ("21" | "22", _) | (_, "54000") => "data.value",
        ("P0", _) => "data.refused",
        ("28" | "3D" | "53" | "58" | "XX", _) => "io.database",
        _ => "job.sql",
    };
    // The detail of these is the whole row, which `redact` could not be sure to find its fields in.
    let detail = detail.as_deref().filter(|_| kind.starts_with("data") && !["23502", "23514", "44000"].contains(&code));
    let parts: Vec<_> =
        [Some(message), detail, hint.as_deref().filter(|_| kind == "job.sql")].into_iter().flatten().collect();
    Error { field: column, ..Error::new(kind, parts.join(": ").trim_end_matches('.')) }
}
