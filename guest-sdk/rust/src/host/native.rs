//! The host, as a native unit test sees it: files in memory, a set for each thread.

use std::cell::RefCell;
use std::sync::Arc;

thread_local! {
    static INPUTS: RefCell<Vec<Arc<[u8]>>> = RefCell::default();
    static OUTPUT: RefCell<Vec<u8>> = RefCell::default();
}

/// Stands in for the job file's grants in native tests.
pub mod testing {
    /// Sets the contents of the files that `input` names.
    pub fn set_inputs(files: &[impl AsRef<[u8]>]) {
        super::INPUTS.set(files.iter().map(|bytes| bytes.as_ref().into()).collect());
    }

    /// Empties the file that `output` names, and returns what it held.
    pub fn take_output() -> Vec<u8> {
        super::OUTPUT.take()
    }
}

/// One of the files that `input` names.
pub struct InputFile {
    index: u32,
    bytes: Arc<[u8]>,
}

impl InputFile {
    pub fn name(&self) -> String {
        format!("input {}", self.index)
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Returns `length` bytes from `offset`, or fewer at the end of the file.
    pub fn read(&self, offset: u64, length: u32) -> Vec<u8> {
        self.bytes.iter().skip(offset as usize).take(length as usize).copied().collect()
    }

    /// Says that the bytes before `end` are dealt with, and must not change before a restart.
    pub fn consumed(&self, end: u64) {
        assert!(end <= self.size(), "consumed past the end of the file");
    }
}

/// The number of files that `input` names.
pub fn input_count() -> u32 {
    INPUTS.with_borrow(Vec::len) as u32
}

/// Opens one of the files that `input` names, counting from 0.
pub fn open_input(index: u32) -> Option<InputFile> {
    INPUTS.with_borrow(|files| Some(InputFile { index, bytes: files.get(index as usize)?.clone() }))
}

pub struct OutputFile;

impl OutputFile {
    pub fn append(&self, bytes: &[u8]) {
        OUTPUT.with_borrow_mut(|output| output.extend(bytes));
    }
}

pub fn open_output() -> Option<OutputFile> {
    Some(OutputFile)
}

#[derive(Debug)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

pub fn log(level: Level, message: &str) {
    eprintln!("{level:?}: {message}");
}

/// True once the job was asked to stop.
pub fn stop_requested() -> bool {
    false
}

/// One partition of a step.
pub struct Partition {
    pub number: u32,
    pub count: u32,
    /// A JSON object of its values in the plan.
    pub values: String,
}

/// `None` unless the step is partitioned.
pub fn this_partition() -> Option<Partition> {
    None
}

pub fn publish(name: &str, value: &str) {
    eprintln!("published {name} = {value}");
}

pub fn save(state: &str) {
    eprintln!("saved {state}");
}

/// A key that is the same on every retry and restart: of an item of the call, or of the plugin.
pub fn effect_key(item: Option<u32>) -> String {
    format!("{:032x}", item.map_or(0, |item| item + 1))
}

/// A native test sends no request, so the current item has no effect.
pub fn set_current_item(_index: Option<u32>) {}

fn not_granted<T>() -> crate::Result<T> {
    Err(crate::Error::new("job.grant", "a native test is granted no origin, secret, command or queue"))
}

/// The origins that the plugin's `http` key lists.
pub mod http {
    pub fn send(_request: &crate::Request) -> crate::Result<crate::Response> {
        super::not_granted()
    }
}

/// The secrets that the plugin's `secrets` key lists.
pub mod secrets {
    pub fn get(_name: &str) -> crate::Result<String> {
        super::not_granted()
    }
}

/// The commands that the plugin's `commands` key lists.
pub mod commands {
    pub fn run(_name: &str, _arguments: &[String]) -> crate::Result<crate::Exit> {
        super::not_granted()
    }
}

/// The streams of the NATS server that the plugin's `queue` key names.
pub mod queue {
    pub fn inspect(_name: &str) -> crate::Result<crate::Extent> {
        super::not_granted()
    }

    pub fn fetch(
        _name: &str,
        _subject: Option<&str>,
        _start: u64,
        _most: u32,
        _wait_ms: u32,
    ) -> crate::Result<Vec<crate::Incoming>> {
        super::not_granted()
    }

    pub fn find_gap(_name: &str, _start: u64, _end: u64) -> crate::Result<Option<u64>> {
        super::not_granted()
    }

    pub fn get_message_time(_name: &str, _sequence: u64) -> crate::Result<Option<i64>> {
        super::not_granted()
    }

    pub fn publish(_messages: &[crate::Outgoing]) -> crate::Result<()> {
        super::not_granted()
    }
}

/// A native test has no database.
pub mod sql {
    use crate::{Chunk, Error, Failure, Reading, Result, Rows, Table};

    fn none<T>() -> Result<T> {
        Err(Error::new("job.settings", "a native test has no database"))
    }

    pub fn dialect() -> Option<String> {
        None
    }

    pub fn how_to_read() -> Reading {
        Reading::Ahead
    }

    pub fn query(_statement: &str, _values: &Chunk, _max_bytes: u32) -> Result<Rows> {
        none()
    }

    pub fn execute(_statement: &str, _values: &Chunk) -> Result<Vec<Result<u64>>> {
        none()
    }

    pub fn declare_version_check() {}

    pub fn guard_key(_source: &str, _key: &[String], _fetched: &str, _unread: &str, _values: &Chunk) -> Result<()> {
        none()
    }

    pub fn find_table(_name: &str) -> Result<Table> {
        none()
    }

    pub fn insert(_table: &str, _items: &Chunk) -> Result<Vec<Failure>> {
        none()
    }

    pub fn upsert(_table: &str, _key: &[String], _items: &Chunk) -> Result<Vec<Failure>> {
        none()
    }

    pub fn update(_table: &str, _key: &[String], _version: Option<&str>, _items: &Chunk) -> Result<Vec<Failure>> {
        none()
    }
}

/// Exports nothing, but keeps the plugin's code in use.
#[doc(hidden)]
#[macro_export]
macro_rules! export_role {
    ($role:ident, $exported:ident) => {
        const _: fn() -> $crate::Description = $crate::glue::describe::<$exported>;
    };
}
