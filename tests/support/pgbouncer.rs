//! A real PgBouncer in front of the shared PostgreSQL server.

use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Background, Database, SHARED, free_port, wait_until};

const NOBODY_UID: u32 = 65_534;

#[derive(Clone, Copy, Debug)]
pub enum PoolMode {
    Session,
    Transaction,
}

pub struct PgBouncer {
    port: u16,
    _process: Background,
    _directory: TempDir,
}

impl PgBouncer {
    /// Apart from `mode` it has the default settings, and rotates its server connections as a busy one would.
    pub fn start(mode: PoolMode) -> Self {
        let directory = TempDir::new().unwrap();
        fs::set_permissions(directory.path(), Permissions::from_mode(0o755)).unwrap();
        let port = free_port();
        let pool_mode = format!("{mode:?}").to_lowercase();
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = users\npool_mode = {pool_mode}\nserver_round_robin = 1\n",
            SHARED.port
        );
        fs::write(directory.path().join("pgbouncer.ini"), config).unwrap();
        fs::write(directory.path().join("users"), "\"postgres\" \"\"\n").unwrap();
        let mut command = Command::new("pgbouncer");
        command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
        command.arg("pgbouncer.ini").current_dir(directory.path()).stderr(Stdio::null());
        // It refuses to run as root.
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY_UID);
        }
        let process = Background::of(&mut command);
        wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { port, _process: process, _directory: directory }
    }

    /// `database` is on the shared server.
    pub fn get_url(&self, database: &Database) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{}", self.port, database.name())
    }
}
