//! Restores what `generate.py` recorded into a test directory and fresh databases.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Database, Hosting, Outcome, Place, ROOT, SHARED, Web, free_port, plugin};

/// The working directory of the released binary, which its stored paths start with.
pub const RECORDED_DIRECTORY: &str = "/tmp/batchbox-release";
pub const TENANT_DIRECTORY: &str = ".batchbox/tenants/acme";
const RECORDED_ORIGIN: &str = "http://receiver.invalid";

#[derive(Deserialize)]
pub struct Manifest {
    /// The last execution of each recorded instance, by the name that `generate.py` gave it.
    pub executions: BTreeMap<String, i64>,
    /// The secret of each token, by its label.
    pub tokens: BTreeMap<String, String>,
    /// The idempotency keys that the released binary sent, by URL path. The receiver refused the last of each list.
    pub keys: BTreeMap<String, Vec<String>>,
    /// The creation time of the NATS stream, in microseconds.
    pub stream_created: i64,
    pub cron: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum FileContent {
    Text(String),
    Binary { hex: String },
    Directory,
}

/// One release's recording with one kind of database.
pub struct Recording {
    directory: PathBuf,
    pub manifest: Manifest,
}

/// A restored recording. Its server runs only after `hosting.start()`.
pub struct Fixture {
    pub hosting: Hosting,
    pub ledger: Database,
    pub manifest: Manifest,
    receiver: Web,
}

pub fn list_recordings() -> Vec<Recording> {
    let manifests = glob::glob(ROOT.join("tests/released/*/*/manifest.json").to_str().unwrap()).unwrap();
    let load = |path: PathBuf| Recording {
        manifest: serde_json::from_slice(&fs::read(&path).unwrap()).unwrap(),
        directory: path.parent().unwrap().to_owned(),
    };
    let recordings: Vec<_> = manifests.map(Result::unwrap).map(load).collect();
    assert!(recordings.len() >= 2, "tests/released lacks the recordings for SQLite and PostgreSQL");
    recordings
}

/// Restores each recording in turn.
pub fn restore_all() -> impl Iterator<Item = Fixture> {
    list_recordings().into_iter().map(|recording| recording.restore(&[]))
}

/// A text in a recording, and what takes its place.
pub struct Replacement {
    pub recorded: String,
    pub restored: String,
}

/// Returns the identities of the operator's instances that have a `path` parameter. They hash the absolute path.
fn compute_identities(directory: &str) -> Vec<String> {
    let identifying_parameters = [
        json!({ "day": "2027-01-01", "input": format!("{directory}/in.csv") }),
        json!({ "day": "2027-01-02", "input": format!("{directory}/in.csv") }),
        json!({ "input": format!("{directory}/invalid.csv") }),
        json!({ "output": format!("{directory}/count/swapped.csv") }),
        json!({ "output": format!("{directory}/count/swap-requested.csv") }),
    ];
    identifying_parameters.iter().map(|parameters| hex::encode(Sha256::digest(parameters.to_string()))).collect()
}

impl Recording {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory.join(name)).unwrap()
    }

    pub fn restore(self, extra_replacements: &[Replacement]) -> Fixture {
        println!("restoring {}", self.directory.display());
        let is_postgres = self.directory.ends_with("postgres");
        let (place, ledger) =
            Place::with_repository(is_postgres.then(|| SHARED.database())).with_ledger(is_postgres, "");
        let receiver = Web::start(|_| "200 OK".to_owned());
        let directory = get_directory(&place);

        let mut replacements = vec![
            Replacement { recorded: RECORDED_DIRECTORY.to_owned(), restored: directory.clone() },
            // The stored `key` of a file's partition is hashed into idempotency keys, so it keeps the recorded path.
            Replacement {
                recorded: format!(r#""key":"{directory}"#),
                restored: format!(r#""key":"{RECORDED_DIRECTORY}"#),
            },
            Replacement { recorded: RECORDED_ORIGIN.to_owned(), restored: receiver.origin.clone() },
        ];
        for (recorded, restored) in
            compute_identities(RECORDED_DIRECTORY).into_iter().zip(compute_identities(&directory))
        {
            assert!(self.read("repository.sql").contains(&recorded), "the release stored no identity {recorded}");
            replacements.push(Replacement { recorded, restored });
        }
        let read_relocated = |name: &str| {
            let all = replacements.iter().chain(extra_replacements);
            all.fold(self.read(name), |text, Replacement { recorded, restored }| text.replace(recorded, restored))
        };

        write_files(&place, serde_json::from_str(&read_relocated("files.json")).unwrap());
        for directory in ["", TENANT_DIRECTORY] {
            for name in ["caller", "probe"] {
                fs::copy(plugin(name), place.path(directory).join(format!("{name}.wasm"))).unwrap();
            }
        }
        place.write("batchbox.toml", format!("{}databases.ledger = {:?}\n", place.read("batchbox.toml"), ledger.url));
        // An SQLite dump inserts rows before the tables that they refer to exist.
        let prelude = if is_postgres { "" } else { "PRAGMA foreign_keys = OFF;" };
        place.history().run(&format!("{prelude}{}", read_relocated("repository.sql")));
        ledger.run(&read_relocated("ledger.sql"));

        let url = format!("http://127.0.0.1:{}", free_port());
        let token = self.manifest.tokens["admin"].clone();
        let hosting = Hosting { server: None, place, url, token, more: String::new() };
        Fixture { hosting, ledger, manifest: self.manifest, receiver }
    }
}

/// Returns the absolute path of the test directory, with no trailing slash.
pub fn get_directory(place: &Place) -> String {
    place.path("").to_str().unwrap().trim_end_matches('/').to_owned()
}

fn write_files(place: &Place, files: BTreeMap<String, FileContent>) {
    for (name, content) in files {
        match content {
            FileContent::Text(text) => _ = place.write(&name, text),
            FileContent::Binary { hex } => _ = place.write(&name, hex::decode(hex).unwrap()),
            FileContent::Directory => fs::create_dir_all(place.path(&name)).unwrap(),
        }
    }
}

impl Fixture {
    pub fn place(&self) -> &Place {
        &self.hosting.place
    }

    /// Runs a command with `--json`. For a recorded instance whose name starts with `tenant-`, it goes to the server.
    pub fn run_for(&self, name: &str, line: &str) -> Outcome {
        if name.starts_with("tenant-") { self.hosting.json(line) } else { self.place().json(line) }
    }

    pub fn show(&self, name: &str) -> Outcome {
        self.run_for(name, &format!("show {}", self.manifest.executions[name])).exits(0)
    }

    /// Runs `line`, which must complete the recorded instance `name`. `expected_reads` lists the steps that run, by
    /// name, as `step:records`. The counts show that no step started over.
    #[track_caller]
    pub fn resume(&self, name: &str, line: &str, expected_reads: &str) -> Outcome {
        let outcome = self.run_for(name, line).completes().has("/instance", self.show(name).number("/instance"));
        let describe = |step: &Value| format!("{}:{}", step["name"].as_str().unwrap(), step["read"]);
        let mut reads: Vec<_> = outcome.json["steps"].as_array().unwrap().iter().map(describe).collect();
        reads.sort();
        assert_eq!(reads.join(" "), expected_reads, "records read by `{line}`");
        outcome
    }

    /// Returns the idempotency keys of the requests to `path` since the restore.
    pub fn list_sent_keys(&self, path: &str) -> Vec<String> {
        let requests = self.receiver.requests().into_iter().zip(self.receiver.keys());
        requests.filter(|(request, _)| request.starts_with(&format!("POST {path} "))).map(|(_, key)| key).collect()
    }

    /// Computes an idempotency key of the recorded instance `name` from the text that identifies its item.
    ///
    /// A key that hashes an absolute path differs in the test directory. So a test checks that its text gives the recorded
    /// key for the recorded directory, which shows that it is the release's, and the sent key for the test directory.
    pub fn compute_key(&self, name: &str, item_text: &str) -> String {
        let schema = if self.ledger.is_sqlite() { "" } else { "batchbox_repository." };
        let instance = self.show(name).number("/instance");
        let token = self.place().history().run(&format!("SELECT token FROM {schema}instance WHERE id = {instance}"));
        hex::encode(&Sha256::digest(format!("{token} {item_text}"))[..16])
    }

    /// Asserts that `directory` holds no staged file, spool or lock.
    #[track_caller]
    pub fn assert_no_hidden_files(&self, directory: impl AsRef<Path>) {
        let entries = fs::read_dir(self.place().path("").join(directory)).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        assert_eq!(names.filter(|name| name.starts_with('.')).collect::<Vec<_>>(), [""; 0]);
    }
}
