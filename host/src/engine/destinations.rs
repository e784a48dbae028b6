//! The files that the steps of one job instance write, so that no step overwrites the unread output of another.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use batchbox_items::Error;

use super::IfExists;
use crate::{lock, paths};

/// Paths are stored with the links in their directories resolved.
#[derive(Default)]
pub struct Destinations(Mutex<BTreeMap<PathBuf, Output>>);

struct Output {
    step: String,
    is_read: bool,
}

pub fn describe_output_clash(path: &Path, other_step: &str) -> String {
    format!(
        "{} would replace the output of step {other_step}, which no step has read; \
         give it another name, or set if-exists = \"replace\"",
        paths::display(path)
    )
}

/// Returns the key of `path` in [`Destinations`].
pub fn normalize_destination(path: &Path) -> PathBuf {
    paths::resolve_parent(path).unwrap_or_else(|_| path.to_owned())
}

impl Destinations {
    /// Records that `step` writes `path`. Fails if that would destroy the unread output of another step.
    pub fn claim(&self, step: &str, path: &Path, if_exists: Option<IfExists>) -> Result<(), Error> {
        let path = normalize_destination(path);
        let mut outputs = lock(&self.0);
        if let Some(other) = outputs.get(&path).filter(|other| other.step != step && !other.is_read)
            && !matches!(if_exists, Some(IfExists::Replace | IfExists::Number))
        {
            return Err(Error::new("job.output", describe_output_clash(&path, &other.step)));
        }
        outputs.insert(path, Output { step: step.to_owned(), is_read: false });
        Ok(())
    }

    /// Records a file that `step` has published in an earlier execution.
    pub fn restore(&self, step: &str, path: &Path) {
        lock(&self.0).insert(normalize_destination(path), Output { step: step.to_owned(), is_read: false });
    }

    /// Forgets the outputs of a step that starts again or has not completed.
    pub fn release(&self, step: &str) {
        lock(&self.0).retain(|_, output| output.step != step);
    }

    pub fn record_reads<'a>(&self, inputs: impl IntoIterator<Item = &'a PathBuf>) {
        if lock(&self.0).is_empty() {
            return;
        }
        for path in inputs.into_iter().filter_map(|input| paths::resolve(input).ok()) {
            lock(&self.0).entry(path).and_modify(|output| output.is_read = true);
        }
    }

    pub fn contains(&self, path: &Path) -> bool {
        lock(&self.0).contains_key(&normalize_destination(path))
    }
}
