//! The `log` capability, and the bounded log behind it and behind a plugin's stdout and stderr.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;

use super::Capabilities;
use super::bindings::batchbox::plugin::log;
use super::secrets::Secrets;
use crate::lock;
use crate::repository::{Level, LogLine, LogUpdate};

/// A longer message is cut.
pub const MAX_LINE: usize = 8 << 10;

/// What a line costs beside its message, so that a flood of empty lines is bounded too.
const LINE_OVERHEAD: usize = 64;

/// The default of `limits.log`, which is also the most that a tenant may set.
pub const DEFAULT_LIMIT: usize = 1 << 20;

/// The total for the channels of an execution whose limit is not raised. Beyond it, a channel that gets a line drops
/// its own oldest ones, down to [`MAX_LINE`] bytes.
const MAX_TOTAL_BYTES: usize = 32 << 20;

/// The logs of one execution, until they are stored.
#[derive(Default)]
pub struct Logs {
    numbers: Arc<AtomicI64>,
    total_bytes: Arc<AtomicUsize>,
    /// By step and source.
    channels: Mutex<BTreeMap<(String, String), Shared>>,
}

type Shared = Arc<Mutex<Channel>>;

/// The newest lines of one source, so that a noisy plugin drops only its own.
#[derive(Default)]
struct Channel {
    limit: usize,
    size: usize,
    /// This is shared by the channels that count toward [`MAX_TOTAL_BYTES`], and `None` for any other.
    total_bytes: Option<Arc<AtomicUsize>>,
    lines: VecDeque<LogLine>,
    /// How many lines at the end of `lines` are not stored yet.
    unsaved: usize,
    dropped: u64,
    /// The last line dropped since the log was stored.
    last_dropped: Option<LogLine>,
}

impl Logs {
    /// For one of several processes that log for an execution.
    pub fn numbered_from(first: i64) -> Self {
        Self { numbers: Arc::new(first.into()), ..Self::default() }
    }

    /// The log of `source` in `step`, which keeps about `limit` bytes.
    pub fn open(&self, step: &str, source: &str, limit: usize) -> Log {
        let total_bytes = (limit <= DEFAULT_LIMIT).then(|| self.total_bytes.clone());
        let new = || Arc::new(Mutex::new(Channel { limit, total_bytes, ..Channel::default() }));
        let channel = lock(&self.channels).entry((step.to_owned(), source.to_owned())).or_insert_with(new).clone();
        Log { numbers: self.numbers.clone(), channel, ..Log::default() }
    }

    /// What has changed since the last call.
    pub fn updates(&self) -> Vec<LogUpdate> {
        lock(&self.channels).iter().filter_map(|((step, source), channel)| lock(channel).update(step, source)).collect()
    }
}

impl Channel {
    fn push(&mut self, line: LogLine) {
        self.set_size(self.size + line.message.len() + LINE_OVERHEAD);
        self.lines.push_back(line);
        while self.is_over_limit()
            && self.lines.len() > 1
            && let Some(oldest) = self.lines.pop_front()
        {
            self.set_size(self.size - oldest.message.len() - LINE_OVERHEAD);
            self.dropped += 1;
            self.last_dropped = Some(oldest);
        }
        self.unsaved = self.lines.len().min(self.unsaved + 1);
    }

    fn set_size(&mut self, size: usize) {
        if let Some(total_bytes) = &self.total_bytes {
            total_bytes.fetch_add(size.wrapping_sub(self.size), Ordering::Relaxed);
        }
        self.size = size;
    }

    fn is_over_limit(&self) -> bool {
        let total_bytes = self.total_bytes.as_ref().map_or(0, |total| total.load(Ordering::Relaxed));
        self.size > self.limit || total_bytes > MAX_TOTAL_BYTES && self.size > MAX_LINE
    }

    fn update(&mut self, step: &str, source: &str) -> Option<LogUpdate> {
        let unsaved = std::mem::take(&mut self.unsaved);
        let notice = self.last_dropped.take().map(|last| {
            let message = format!("{} earlier lines were dropped; `limits.log` says how much is kept", self.dropped);
            LogLine { level: Level::Warn, message, ..last }
        });
        (unsaved > 0).then(|| LogUpdate {
            step: step.to_owned(),
            source: source.to_owned(),
            drop_through: notice.as_ref().map(|notice| notice.number),
            lines: notice.into_iter().chain(self.lines.range(self.lines.len() - unsaved..).cloned()).collect(),
        })
    }
}

/// Where one plugin, or the engine, writes. The default one keeps nothing.
#[derive(Clone, Default)]
pub struct Log {
    numbers: Arc<AtomicI64>,
    channel: Shared,
    last_words: Arc<Mutex<Option<String>>>,
    partition: Option<u32>,
    secrets: Secrets,
}

impl Log {
    /// Puts a partition's number in each line.
    pub fn of_partition(self, partition: Option<u32>) -> Self {
        Self { partition, ..self }
    }

    pub fn hiding(self, secrets: &Secrets) -> Self {
        Self { secrets: secrets.clone(), ..self }
    }

    /// The same log, for an instance that runs beside others.
    pub fn fork(&self) -> Self {
        Self { last_words: Arc::default(), ..self.clone() }
    }

    pub fn write(&self, level: Level, message: &str) {
        let message = self.secrets.hide(message);
        let message = message[..message.floor_char_boundary(MAX_LINE)].to_owned();
        if level == Level::Error {
            *lock(&self.last_words) = Some(message.clone());
        }
        let message = self.partition.map(|number| format!("partition {number}: {message}")).unwrap_or(message);
        let mut channel = lock(&self.channel);
        channel.push(LogLine {
            number: self.numbers.fetch_add(1, Ordering::Relaxed),
            time: Timestamp::now(),
            level,
            message,
        });
    }

    /// The last error that was logged since this was last called.
    pub fn take_last_words(&self) -> Option<String> {
        lock(&self.last_words).take()
    }
}

impl log::Host for Capabilities {
    fn write(&mut self, level: log::Level, message: String) -> wasmtime::Result<()> {
        let level = match level {
            log::Level::Debug => Level::Debug,
            log::Level::Info => Level::Info,
            log::Level::Warn => Level::Warn,
            log::Level::Error => Level::Error,
        };
        self.grants.log.write(level, &message);
        Ok(())
    }
}
