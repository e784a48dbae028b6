//! A folder to run the binary in, and ways to look at what it did.

mod built;
mod database;
mod hosting;
mod nats;
mod outcome;
mod pgbouncer;
mod server;
mod web;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub use built::{BINARY, ROOT, guests, plugin, tool, with_tools};
pub use database::{Client, Database, numbers};
pub use hosting::Hosting;
pub use nats::Nats;
pub use outcome::Outcome;
pub use pgbouncer::{PgBouncer, PoolMode};
pub use server::{Mishap, Proxy, SHARED, Server, free_port};
pub use web::Web;

pub struct Place {
    folder: TempDir,
    /// In PostgreSQL. Without one, the usual file serves.
    pub repository: Option<Database>,
    /// What is bound as `ledger`.
    pub ledger: Option<Database>,
}

/// Runs a test with each kind of database as `ledger`, after `setup` there.
pub fn on_both(setup: &str, test: impl Fn(&Place, &Database)) {
    for postgres in [true, false] {
        let (place, ledger) = Place::new().with_ledger(postgres, setup);
        println!("with {}", ledger.url);
        test(&place, &ledger);
    }
}

/// A CSV file of these ids.
pub fn ids(ids: impl IntoIterator<Item = i64>) -> String {
    ids.into_iter().fold("id\n".to_owned(), |text, id| text + &format!("{id}\n"))
}

pub fn all_but(left_out: &[i64]) -> String {
    ids((1..=100).filter(|id| !left_out.contains(id)))
}

pub const READER: &str = r#"reader = { plugin = "csv", input = "in.csv", types = { id = "int" } }"#;
pub const WRITER: &str = r#"writer = { plugin = "csv", output = "out.csv" }"#;

/// Polls, because what is awaited happens in another process.
#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Place {
    /// With the ids 1 to 100 in `in.csv`. `TEST_REPOSITORY=postgres` puts its repository there.
    pub fn new() -> Self {
        Self::with_repository(
            std::env::var("TEST_REPOSITORY").is_ok_and(|kind| kind == "postgres").then(|| SHARED.database()),
        )
    }

    pub fn with_repository(repository: Option<Database>) -> Self {
        let place = Self { folder: TempDir::new().unwrap(), repository, ledger: None };
        place.write("in.csv", ids(1..=100));
        place
    }

    pub fn with_ledger(mut self, postgres: bool, setup: &str) -> (Self, Database) {
        let ledger = if postgres {
            SHARED.database()
        } else {
            Database::at(format!("sqlite:{}", self.path("ledger.db").display()))
        };
        ledger.run(setup);
        self.ledger = Some(ledger.clone());
        (self, ledger)
    }

    /// Once a command has made it.
    pub fn history(&self) -> Database {
        self.repository
            .clone()
            .unwrap_or(Database::at(format!("sqlite:{}", self.path(".batchbox/repository.db").display())))
    }

    pub fn lose_repository(&self) {
        self.repository
            .iter()
            .for_each(|repository| _ = repository.run("DROP SCHEMA IF EXISTS batchbox_repository CASCADE"));
        _ = fs::remove_dir_all(self.path(".batchbox"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) -> &Self {
        assert!(self.read(name).contains(old), "{name} has no {old:?}");
        self.write(name, self.read(name).replacen(old, new, 1))
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// The staged and lock files that are lying around.
    pub fn leftovers(&self) -> Vec<String> {
        let names = fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with('.') && name != ".batchbox").collect()
    }

    /// Writes `job.toml`. `@name` stands for the path of that test or sample plugin.
    pub fn job(&self, text: &str) -> &Self {
        let mut pieces = text.split("\"@");
        let start = pieces.next().unwrap().to_owned();
        let resolved =
            pieces.map(|piece| piece.split_once('"').unwrap()).map(|(name, rest)| format!("{:?}{rest}", plugin(name)));
        self.write("job.toml", resolved.fold(start, |text, piece| text + &piece))
    }

    /// Writes `stamp-VERSION.wasm`; see `tests/plugins/stamp`.
    pub fn stamp(&self, version: char) -> &Self {
        let mut bytes = fs::read(plugin("stamp")).unwrap();
        let at = bytes.windows(9).position(|text| text == b"edition-1").unwrap();
        bytes[at + 8] = version as u8;
        self.write(&format!("stamp-{version}.wasm"), bytes)
    }

    /// A job of one step named `work`, in chunks of 10. Its reader and writer are CSV unless `lines`
    /// give others.
    pub fn step(&self, lines: &str) -> &Self {
        let lacks = |key: &str| !lines.contains(&format!("{key} =")) && !lines.contains("batchlet =");
        let defaults = [("chunk-size", "chunk-size = 10"), ("reader", READER), ("writer", WRITER)];
        let defaults: Vec<_> = defaults.into_iter().filter(|(key, _)| lacks(key)).map(|(_, line)| line).collect();
        self.job(&format!("name = \"test\"\n[[step]]\nname = \"work\"\n{}\n{lines}\n", defaults.join("\n")))
    }

    /// `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        self.command_of(BINARY.as_ref(), line)
    }

    pub fn command_of(&self, program: &Path, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shlex::split(line).unwrap()).current_dir(self.path(""));
        command
            .env_remove("BATCHBOX_REPOSITORY")
            .env_remove("BATCHBOX_SERVER")
            .env_remove("BATCHBOX_NATS")
            .env("BATCHBOX_CACHE", built::cache());
        for (variable, database) in
            [("BATCHBOX_REPOSITORY", &self.repository), ("BATCHBOX_DATABASE_LEDGER", &self.ledger)]
        {
            command.envs(database.iter().map(|database| (variable, &database.url)));
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a command as it is typed.
    pub fn typed(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    /// Runs a command with `--json`.
    pub fn json(&self, line: &str) -> Outcome {
        self.typed(&format!("{line} --json"))
    }

    pub fn run(&self) -> Outcome {
        self.json("run job.toml")
    }

    /// Runs the job with a fault; see `tests/faults`.
    pub fn run_with(&self, variable: &str, value: &str) -> Outcome {
        Outcome::of(self.command("run job.toml --json").env("LD_PRELOAD", tool("libfaults.so")).env(variable, value))
    }

    pub fn spawn(&self, line: &str) -> Background {
        Background::of(&mut self.command(&format!("{line} --json")))
    }

    pub fn rejects(&self, execution: u32) -> Vec<Value> {
        self.json(&format!("rejects {execution}")).exits(0).json.as_array().unwrap().clone()
    }

    /// What the plugins of an execution have logged.
    pub fn logged(&self, execution: u32) -> Vec<String> {
        let log = self.json(&format!("logs {execution}")).exits(0).json;
        let lines = log.as_array().unwrap().iter().filter(|line| line["source"] != "batchbox");
        lines.map(|line| line["message"].as_str().unwrap().trim_end().to_owned()).collect()
    }

    /// Waits until the execution has logged `text`.
    pub fn await_log(&self, execution: u32, text: &str) {
        wait_until(|| self.typed(&format!("logs {execution}")).stdout.contains(text));
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let shared =
            [&self.repository, &self.ledger].into_iter().flatten().filter_map(|database| database.url.rsplit_once('/'));
        for (server, name) in shared
            .filter(|(server, _)| server.starts_with("postgres") && server.ends_with(&format!(":{}", SHARED.port)))
        {
            Database::at(format!("{server}/postgres")).run(&format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)"));
        }
    }
}

/// A process that does not outlive its test.
pub struct Background(Option<Child>);

impl Background {
    pub fn of(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn signal(&self, signal: i32) -> &Self {
        // SAFETY: the child is not reaped yet, so its id is still its own.
        assert_eq!(unsafe { libc::kill(self.0.as_ref().unwrap().id() as i32, signal) }, 0);
        self
    }

    pub fn id(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn wait(mut self) -> Outcome {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }

    pub fn kill(self) -> Outcome {
        self.signal(libc::SIGKILL);
        self.wait()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }
}
