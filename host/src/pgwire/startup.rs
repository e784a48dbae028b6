//! Selecting a host, and deciding whether to use TLS with it, in the order that libpq tries them.

use std::io;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;

use super::authentication::Login;
use super::config::{Config, Host, SessionTarget};
use super::socket::{Endpoint, Socket, resolve_endpoints};
use super::tls::{TlsMode, request_tls};
use super::{Deadline, Error, NO_VALUES, TEXT, Wire};

const SESSION_QUERY: &str = "SELECT pg_backend_pid(), pg_is_in_recovery(), current_setting('transaction_read_only')";

const CANNOT_CONNECT_NOW: &str = "57P03";

struct Session {
    wire: Wire,
    is_standby: bool,
    is_read_only: bool,
}

impl Session {
    fn satisfies(&self, target: SessionTarget) -> bool {
        match target {
            SessionTarget::Any => true,
            SessionTarget::ReadWrite => !self.is_read_only,
            SessionTarget::ReadOnly => self.is_read_only,
            SessionTarget::Primary => !self.is_standby,
            SessionTarget::Standby | SessionTarget::PreferStandby => self.is_standby,
        }
    }
}

impl Config {
    /// Returns a connection to the first host that is reachable and satisfies `target_session_attrs`.
    pub fn connect(&self) -> Result<Wire, Error> {
        let mut hosts: Vec<_> = self.hosts.iter().enumerate().collect();
        if self.shuffles_hosts {
            fastrand::shuffle(&mut hosts);
        }
        let mut fallback = None;
        let mut failures = Vec::new();
        for (index, host) in hosts {
            let error = match self.connect_to_host(host) {
                Ok(session) if session.satisfies(self.session_target) => return Ok(session.wire),
                Ok(session) => {
                    let access = if session.is_read_only { "read-only" } else { "writable" };
                    let role = if session.is_standby { "standby" } else { "primary" };
                    if self.session_target == SessionTarget::PreferStandby {
                        fallback.get_or_insert(session.wire);
                    }
                    io::Error::other(format!("it is a {access} {role}, which `target_session_attrs` excludes")).into()
                }
                Err(error) if is_unavailable(&error) => error,
                Err(error) => return Err(error),
            };
            if self.hosts.len() == 1 {
                return fallback.ok_or(error);
            }
            failures.push(format!("host {}: {error}", index + 1));
        }
        fallback.ok_or_else(|| io::Error::other(failures.join("; ")).into())
    }

    fn connect_to_host(&self, host: &Host) -> Result<Session, Error> {
        let mut endpoints = resolve_endpoints(host)?;
        if self.shuffles_hosts {
            fastrand::shuffle(&mut endpoints);
        }
        let mut outcome = Err(io::Error::other("`host` has no address").into());
        for endpoint in endpoints {
            outcome = match endpoint {
                Endpoint::Tcp(address) => self.connect_over_tcp(host, &address),
                Endpoint::Unix(path) => self.open_session(host, Box::new(UnixStream::connect(path)?), None),
            };
            if !outcome.as_ref().is_err_and(is_unavailable) {
                break;
            }
        }
        outcome
    }

    /// With `allow` and `prefer`, a refusal leads to a second attempt with the other choice of encryption.
    fn connect_over_tcp(&self, host: &Host, address: &SocketAddr) -> Result<Session, Error> {
        let mode = self.tls.mode;
        let open_stream = || self.tcp.connect(address, self.connect_timeout);
        let open_plain = |stream| self.open_session(host, Box::new(stream), None);
        let open_encrypted = |stream| {
            let stream = self.tls.perform_handshake(stream, &host.name)?;
            let certificate = stream.conn.peer_certificates().and_then(<[_]>::first).map(|leaf| leaf.to_vec());
            self.open_session(host, Box::new(stream), certificate)
        };
        let mut stream = open_stream()?;
        if mode <= TlsMode::Allow {
            return match open_plain(stream) {
                Err(error @ Error::Server(_)) if mode == TlsMode::Allow => {
                    let mut stream = open_stream()?;
                    if request_tls(&mut stream)? { open_encrypted(stream) } else { Err(error) }
                }
                outcome => outcome,
            };
        }
        match (request_tls(&mut stream)?, mode) {
            (true, TlsMode::Prefer) => match open_encrypted(stream) {
                // The first error is the informative one: a server that requires TLS refuses the second attempt.
                Err(error) if !error.is_transient() => open_plain(open_stream()?).map_err(|_| error),
                outcome => outcome,
            },
            (true, _) => open_encrypted(stream),
            (false, TlsMode::Prefer) => open_plain(stream),
            (false, _) => Err(Error::permanent("the server does not offer TLS, which `sslmode` requires")),
        }
    }

    fn open_session(
        &self,
        host: &Host,
        socket: Box<dyn Socket>,
        certificate: Option<Vec<u8>>,
    ) -> Result<Session, Error> {
        let mut wire = Wire::new(socket, Deadline::after(self.connect_timeout))?;
        let announced_process_id = Login { config: self, host, certificate }.start_session(&mut wire)?;
        wire.queue_begin()?;
        wire.run_once(SESSION_QUERY, TEXT, NO_VALUES)?;
        wire.run_once("ROLLBACK", TEXT, NO_VALUES)?;
        let [process_id, in_recovery, read_only] = wire.fetch_row()?;
        // A pooler announces a process id of its own.
        wire.is_direct = process_id == announced_process_id.to_string();
        Ok(Session { wire, is_standby: in_recovery == "t", is_read_only: read_only == "on" })
    }
}

/// Whether the next address is tried. As in libpq, a server that refuses the login ends the search.
fn is_unavailable(error: &Error) -> bool {
    match error {
        Error::Server(error) => error.code == CANNOT_CONNECT_NOW,
        error => error.is_transient(),
    }
}
