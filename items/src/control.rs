//! What partitions and the roles that steer a job exchange. `wit/types.wit` documents each field.

use std::ops::{AddAssign, Sub};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Json};

wit! { record,
    /// Some bytes of one of several files.
    #[derive(Copy)]
    #[repr(C)]
    pub struct Span {
        pub file: u32,
        pub start: u64,
        pub end: u64,
    }
}

wit! { record,
    /// The share of a reader's input that one partition gets.
    pub struct Slice {
        pub state: Json,
        pub spans: Vec<Span>,
    }
}

wit! { record,
    /// What one partition's writer has left.
    pub struct Written {
        pub state: Option<Json>,
        pub size: u64,
    }
}

wit! { variant,
    /// A part of a joined file.
    pub enum Piece {
        #[cfg_attr(feature = "host", component(name = "copy"))]
        Copy(Span),
        #[cfg_attr(feature = "host", component(name = "bytes"))]
        Bytes(Vec<u8>),
    }
}

wit! { record,
    /// Committed work, and the chunks that were rolled back.
    #[derive(Copy, Default, Serialize, Deserialize)]
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    #[repr(C)]
    pub struct Counts {
        pub read: i64,
        pub written: i64,
        pub filtered: i64,
        pub skipped: i64,
        pub commits: i64,
        pub rollbacks: i64,
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.written += other.written;
        self.filtered += other.filtered;
        self.skipped += other.skipped;
        self.commits += other.commits;
        self.rollbacks += other.rollbacks;
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            read: self.read - other.read,
            written: self.written - other.written,
            filtered: self.filtered - other.filtered,
            skipped: self.skipped - other.skipped,
            commits: self.commits - other.commits,
            rollbacks: self.rollbacks - other.rollbacks,
        }
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |mut sum, counts| {
            sum += counts;
            sum
        })
    }
}

wit! { record,
    /// How a job, a step or a partition is doing, or how it ended.
    #[derive(Default, Serialize, Deserialize)]
    pub struct Outcome {
        pub name: String,
        pub status: String,
        #[cfg_attr(feature = "host", component(name = "exit-status"))]
        pub exit_status: String,
        pub error: Option<String>,
        pub counts: Counts,
        pub published: Json,
    }
}

impl Outcome {
    /// The value that was published as `name`, if any was.
    pub fn value<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let mut published: serde_json::Map<_, _> = serde_json::from_str(&self.published).unwrap_or_default();
        Ok(published.remove(name).map(serde_json::from_value).transpose()?)
    }
}

wit! { record,
    /// How one partition ended.
    #[derive(Default)]
    pub struct PartitionOutcome {
        pub number: u32,
        pub values: Json,
        pub outcome: Outcome,
        pub states: Vec<Option<Json>>,
    }
}

impl PartitionOutcome {
    /// The last state of the step's plugin at `index`, where the reader or the batchlet is 0.
    pub fn state<T: DeserializeOwned>(&self, index: usize) -> Result<Option<T>, Error> {
        Ok(self.states.get(index).and_then(Option::as_deref).map(serde_json::from_str).transpose()?)
    }
}

wit! { record,
    /// Something that a listener hears of.
    #[derive(Default)]
    pub struct Event {
        pub kind: String,
        pub partition: Option<u32>,
        pub outcome: Outcome,
        pub reject: Option<Json>,
    }
}

wit! { record,
    /// The chunk that a checkpoint policy is asked about.
    #[derive(Copy, Default)]
    #[repr(C)]
    pub struct ChunkSoFar {
        pub number: u64,
        pub records: u64,
        #[cfg_attr(feature = "host", component(name = "elapsed-millis"))]
        pub elapsed_millis: u64,
    }
}
