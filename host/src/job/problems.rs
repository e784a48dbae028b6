//! The faults of a job file, each shown at its line.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::Result;

use super::document::Node;
use crate::lock;
use crate::refusal::refuse;

/// After this many, more would only hide the first.
const MAX_SHOWN: usize = 50;

/// At most this many faults are kept, and as many warnings.
const MAX_KEPT: usize = 1000;

/// A longer message is truncated, as it may quote a value or list names.
const MAX_MESSAGE_BYTES: usize = 2 << 10;

pub struct Problems {
    path: String,
    pub source: String,
    /// The span's start and end, and the message.
    found: Mutex<BTreeSet<(usize, usize, String)>>,
    /// By where they start.
    doubts: Mutex<BTreeSet<(usize, String)>>,
    /// The size of the values that `${…}` has inserted since the last [`Self::check`].
    pub expanded_bytes: AtomicUsize,
}

impl Problems {
    pub fn new(path: &Path, source: String) -> Self {
        Self {
            path: path.display().to_string(),
            source,
            found: Mutex::default(),
            doubts: Mutex::default(),
            expanded_bytes: AtomicUsize::new(0),
        }
    }

    pub fn add(&self, node: &Node, message: impl Into<String>) {
        self.add_at(node.span.clone(), message);
    }

    pub fn add_at(&self, span: Range<usize>, message: impl Into<String>) {
        insert_bounded(&mut lock(&self.found), (span.start, span.end, truncate_message(message.into())));
    }

    pub fn warn(&self, span: &Range<usize>, message: impl Into<String>) {
        insert_bounded(&mut lock(&self.doubts), (span.start, truncate_message(message.into())));
    }

    pub fn warnings(&self) -> Vec<String> {
        let (mut line, mut counted) = (1, 0);
        let warning = |(start, message): &(usize, String)| {
            line += self.source[std::mem::replace(&mut counted, *start)..*start].matches('\n').count();
            format!("{}:{line}: {message}", self.path)
        };
        lock(&self.doubts).iter().map(warning).collect()
    }

    /// Refuses the job if anything was found.
    pub fn check(&self) -> Result<()> {
        self.expanded_bytes.store(0, Relaxed);
        let found = std::mem::take(&mut *lock(&self.found));
        if found.is_empty() {
            return Ok(());
        }
        let shown = found.iter().take(MAX_SHOWN).map(|(start, end, message)| {
            let snippet =
                Snippet::source(&self.source).path(&self.path).annotation(AnnotationKind::Primary.span(*start..*end));
            Renderer::plain().render(&[Level::ERROR.primary_title(message).element(snippet)])
        });
        let count = match found.len() {
            1 => "a fault".to_owned(),
            MAX_KEPT => format!("{MAX_KEPT} faults or more"),
            count => format!("{count} faults"),
        };
        refuse!("{} has {count}\n\n{}", self.path, shown.collect::<Vec<_>>().join("\n\n"))
    }
}

/// Keeps the [`MAX_KEPT`] entries that come first in the file.
fn insert_bounded<T: Ord>(entries: &mut BTreeSet<T>, entry: T) {
    entries.insert(entry);
    if entries.len() > MAX_KEPT {
        entries.pop_last();
    }
}

fn truncate_message(message: String) -> String {
    if message.len() <= MAX_MESSAGE_BYTES {
        return message;
    }
    format!("{}…", &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)])
}
