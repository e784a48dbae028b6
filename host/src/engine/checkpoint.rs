//! The record from which a part of a step goes on. It is stored as JSON, so its fields are a released format.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use batchbox_items::Chunk;
use serde::{Deserialize, Serialize};

use super::order::{Cut, Spooled};
use crate::capability::files::Mark;
use crate::repository::{Counts, Ending, Published, Status};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Over all executions.
    pub totals: Counts,
    /// One for each of the step's plugins.
    pub stages: Vec<Saved>,
    /// The exit status, once the part has made its last commit.
    pub finished: Option<String>,
    /// In the first part of a partitioned step, once only publishing is left.
    pub concluded: Option<Conclusion>,
    /// In the first part, if the step's files are in place but a listener could still fail it. They
    /// may be collected long before it is restarted.
    pub delivered: bool,
    /// How many transactions the part has committed in its step's database.
    pub sequence: i64,
}

/// What comes of a step's parts together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Conclusion {
    pub exit_status: String,
    /// What the reducer published.
    pub published: Published,
    /// The staged files that were joined from those of several parts, by destination.
    pub joined: BTreeMap<PathBuf, Mark>,
}

impl Checkpoint {
    pub fn has_progress(&self) -> bool {
        self.totals.commits > 0
            || self.sequence > 0
            || self.finished.is_some()
            || self.stages.iter().any(|saved| saved.spool.is_some())
    }

    /// Takes on the record from a database, which leaves out the marks that this has already.
    pub fn replace(&mut self, mut record: Self) {
        for (saved, earlier) in record.stages.iter_mut().zip(&mut self.stages) {
            earlier.inputs.append(&mut saved.inputs);
            saved.inputs = std::mem::take(&mut earlier.inputs);
        }
        record.totals.rollbacks = self.totals.rollbacks;
        *self = record;
    }

    /// How the part has ended, if nothing has failed it.
    pub fn ending(&self) -> Ending {
        match self.finished.clone() {
            Some(exit_status) => Ending { exit_status, ..Ending::new(Status::Completed) },
            None => Ending::new(Status::Stopped),
        }
    }

    /// Where two plugins publish one name, the later wins.
    pub fn published(&self) -> Published {
        self.stages.iter().flat_map(|saved| saved.published.as_ref().clone()).collect()
    }
}

/// One plugin at the end of a chunk.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Saved {
    pub state: Option<Arc<str>>,
    /// By the input's index. On its way through the pipeline, it holds only the marks that moved.
    pub inputs: BTreeMap<usize, Mark>,
    pub output: Mark,
    pub published: Arc<Published>,
    /// Of a reader whose items are sorted, or a writer that gets its items at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spool: Option<Spooled>,
    /// Of a reader whose items are grouped or merged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
    /// Of a writer that has written a file for each `{key}`: what stands for that in its name, and its bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<(String, Mark)>,
    /// Whether the `when` of a writer has matched an item.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_matched: bool,
    /// Set once the reader of a partition has returned items.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field_hashes: Option<FieldHashes>,
}

/// Checksums of the field names of a partition's first items and of its latest.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FieldHashes {
    pub first: u32,
    pub last: u32,
}

impl FieldHashes {
    /// Returns `None` if there are no items.
    pub fn of(items: &Chunk) -> Option<Self> {
        let mut hasher = crc32fast::Hasher::new();
        items.columns.iter().for_each(|column| hasher.update(&[column.name.as_bytes(), b"\n"].concat()));
        let hash = hasher.finalize();
        (items.len > 0).then_some(Self { first: hash, last: hash })
    }
}

impl Saved {
    /// How many bytes of its inputs the marks cover.
    pub fn consumed(&self) -> u64 {
        self.inputs.values().map(|mark| mark.length).sum()
    }

    pub fn state_size(&self) -> usize {
        self.state.as_deref().map_or(0, str::len)
    }

    /// Itself with no marks, as it is passed on when none has moved.
    pub fn unmoved(&self) -> Self {
        Self { inputs: BTreeMap::new(), ..self.clone() }
    }

    /// Itself, leaving all but the marks behind.
    pub fn take(&mut self) -> Self {
        Self { inputs: std::mem::take(&mut self.inputs), ..self.clone() }
    }

    pub fn advance(&mut self, later: Self) {
        (self.spool, self.cut, self.files) = (later.spool, later.cut, later.files);
        self.inputs.extend(later.inputs);
        self.has_matched |= later.has_matched;
        if let Some(FieldHashes { first, last }) = later.field_hashes {
            self.field_hashes = Some(FieldHashes { first: self.field_hashes.map_or(first, |known| known.first), last });
        }
        (self.state, self.output) = (later.state.or(self.state.take()), later.output);
        if !later.published.is_empty() {
            Arc::make_mut(&mut self.published).extend(later.published.as_ref().clone());
        }
    }
}
