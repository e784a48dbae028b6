//! TCP and Unix sockets.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use rustls::{ClientConnection, StreamOwned};
use socket2::{SockRef, TcpKeepalive};

use super::config::Host;
use super::parameters::Parameters;

pub trait Socket: Read + Write + Send {
    fn fd(&self) -> BorrowedFd<'_>;
}

macro_rules! sockets {
    ($($socket:ty $(: $inner:ident)?),*) => {$(
        impl Socket for $socket {
            fn fd(&self) -> BorrowedFd<'_> {
                self$(.$inner)?.as_fd()
            }
        }
    )*};
}

sockets!(TcpStream, UnixStream, StreamOwned<ClientConnection, TcpStream>: sock);

pub enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub fn resolve_endpoints(host: &Host) -> io::Result<Vec<Endpoint>> {
    Ok(match host.address {
        Some(address) => vec![Endpoint::Tcp(SocketAddr::new(address, host.port))],
        None if host.name.starts_with('/') => {
            vec![Endpoint::Unix(Path::new(&host.name).join(format!(".s.PGSQL.{}", host.port)))]
        }
        None => (host.name.as_str(), host.port).to_socket_addrs()?.map(Endpoint::Tcp).collect(),
    })
}

pub struct TcpOptions {
    keepalive: Option<TcpKeepalive>,
    user_timeout: Option<Duration>,
}

impl TcpOptions {
    pub fn from_parameters(parameters: &Parameters) -> Result<Self> {
        // Zero selects the system's default.
        let get_positive = |name| -> Result<Option<u32>> {
            Ok(parameters.get_integer(name)?.filter(|&value| value > 0).map(i32::unsigned_abs))
        };
        let mut keepalive = TcpKeepalive::new();
        if let Some(seconds) = get_positive("keepalives_idle")? {
            keepalive = keepalive.with_time(Duration::from_secs(seconds.into()));
        }
        if let Some(seconds) = get_positive("keepalives_interval")? {
            keepalive = keepalive.with_interval(Duration::from_secs(seconds.into()));
        }
        if let Some(count) = get_positive("keepalives_count")? {
            keepalive = keepalive.with_retries(count);
        }
        Ok(Self {
            keepalive: (parameters.get_integer("keepalives")? != Some(0)).then_some(keepalive),
            user_timeout: get_positive("tcp_user_timeout")?.map(|millis| Duration::from_millis(millis.into())),
        })
    }

    /// The stream is blocking, and `timeout` also limits each read of the TLS handshake.
    pub fn connect(&self, address: &SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
        let stream = TcpStream::connect_timeout(address, timeout)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(timeout))?;
        if let Some(keepalive) = &self.keepalive {
            SockRef::from(&stream).set_tcp_keepalive(keepalive)?;
        }
        if self.user_timeout.is_some() {
            SockRef::from(&stream).set_tcp_user_timeout(self.user_timeout)?;
        }
        Ok(stream)
    }
}
