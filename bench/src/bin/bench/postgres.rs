//! A PostgreSQL server on the same cores, with a table of payments.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::race::{Contender, Task};
use crate::workload::Workload;

/// Large enough that no checkpoint falls into a run. Commits wait for the disk, as they do by default.
const SETTINGS: [&str; 3] = ["shared_buffers = 1GB", "max_wal_size = 8GB", "autovacuum = off"];

const TABLE: &str = "CREATE TABLE payments (
    id bigint, account text, booked date, amount numeric(12, 2), currency text, merchant text, status text)";

const CHECKSUM: &str = "SELECT count(*), sum(hashtextextended(payments::text, 0)) FROM payments";

pub struct Postgres {
    script: Child,
    /// As in `HOST:PORT/DATABASE`.
    pub place: String,
}

impl Postgres {
    pub fn start() -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut command = Command::new("scripts/postgres");
        let mut script =
            command.arg(port.to_string()).args(SETTINGS).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        BufReader::new(script.stdout.take().context("it has no stdout")?)
            .lines()
            .next()
            .context("PostgreSQL did not start")??;
        let server = Self { script, place: format!("127.0.0.1:{port}/postgres") };
        eprintln!("PostgreSQL {}", server.run("SHOW server_version")?.trim());
        Ok(server)
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@{}", self.place)
    }

    pub fn run(&self, sql: &str) -> Result<String> {
        let output = Command::new("psql").args([&self.url(), "-XAtc", sql]).output().context("cannot start psql")?;
        ensure!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// What its processes have used, those that have ended too. It reads Linux's /proc.
    pub fn cpu(&self) -> Result<Duration> {
        let main = self.run("SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)")?;
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", main.trim()))?;
        let stats = children
            .split_whitespace()
            .chain([main.trim()])
            .flat_map(|id| std::fs::read_to_string(format!("/proc/{id}/stat")));
        let ticks = |stat: String| stat.split(' ').skip(13).take(4).flat_map(str::parse::<u64>).sum::<u64>();
        Ok(Duration::from_millis(10 * stats.map(ticks).sum::<u64>()))
    }

    /// Leaves only an empty table.
    pub fn reset(&self) -> Result<()> {
        self.run(&format!("DROP SCHEMA public CASCADE; CREATE SCHEMA public; {TABLE}"))?;
        self.run("CHECKPOINT").map(drop)
    }

    pub fn checksum(&self) -> Result<String> {
        self.run(CHECKSUM)
    }

    /// Loads the workload with psql, and returns the table's checksum.
    pub fn fill(&self, workload: &Workload) -> Result<String> {
        self.reset()?;
        self.run(&copy(workload))?;
        self.checksum()
    }

    pub fn psql<'a>(&self, workload: &'a Workload, task: Task<'a>) -> Contender<'a> {
        let arguments = vec![self.url(), "-Xc".into(), copy(workload)];
        Contender {
            name: "psql \\copy",
            settings: "one transaction".into(),
            workload,
            task,
            program: "psql",
            arguments,
        }
    }
}

fn copy(workload: &Workload) -> String {
    format!("\\copy payments FROM '{}' CSV HEADER", workload.input)
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.script.stdin = None;
        _ = self.script.wait();
    }
}
