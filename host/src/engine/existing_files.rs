//! What publishing does about files that exist already: `if-exists` and `stale-files`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::prepare::Prepared;
use super::setup::decode;
use super::{IfExists, Run, StaleFiles, with_kind};
use crate::capability::files::Mark;
use crate::paths;

/// How many stale files an error names.
const MAX_LISTED_FILES: usize = 5;

/// `report.csv`, `report.1.csv`, `report.2.csv` and so on.
fn list_numbered_paths(path: &Path) -> impl Iterator<Item = PathBuf> {
    let numbered = (1_u64..).map(move |number| {
        let numbered = path.with_extension(number.to_string());
        path.extension().map(|extension| numbered.with_added_extension(extension)).unwrap_or(numbered)
    });
    std::iter::once(path.to_owned()).chain(numbered)
}

/// Whether `content` is at `path`, or at one of its numbered names.
pub fn is_published(path: &Path, content: Mark) -> bool {
    list_numbered_paths(path).take_while(|path| path.exists()).any(|path| content.is_all_of(&path))
}

pub fn check_absent(path: &Path, if_exists: Option<IfExists>) -> Result<()> {
    if if_exists == Some(IfExists::Fail) && path.exists() {
        bail!("{} exists already, and `if-exists` is \"fail\"; move it away, and restart", paths::display(path));
    }
    Ok(())
}

/// Chooses the path under which an output is published.
pub struct TargetSelector<'a> {
    /// Whether the step deletes its inputs, so that an existing file may be the only copy of an earlier input.
    pub deletes_inputs: bool,
    /// The step's own destinations, which no numbered file may take.
    pub reserved_paths: &'a BTreeSet<PathBuf>,
}

impl TargetSelector<'_> {
    pub fn select(&self, path: &Path, content: Mark, if_exists: Option<IfExists>) -> Result<PathBuf> {
        check_absent(path, if_exists)?;
        match if_exists {
            Some(IfExists::Number) => {
                let is_free = |name: &PathBuf| !name.exists() && (name == path || !self.reserved_paths.contains(name));
                Ok(list_numbered_paths(path).find(is_free).unwrap_or_default())
            }
            None if self.deletes_inputs && path.exists() && !content.is_all_of(path) => bail!(
                "{} exists with other content, and may be the only copy of an earlier input; move it away, or set \
                 `if-exists` to \"number\" or \"replace\", and restart",
                paths::display(path)
            ),
            _ => Ok(path.to_owned()),
        }
    }
}

/// Returns the stale files that publishing must delete, and fails if any other would stay without permission. The
/// step's own destinations must be claimed already.
pub fn select_stale_files(prepared: &Prepared, run: &Run) -> Result<BTreeSet<PathBuf>> {
    let inputs = std::cell::LazyCell::new(|| prepared.inputs());
    let mut deletable = BTreeSet::new();
    for part in &prepared.parts {
        for (index, keyed) in (0..part.setup.stages.len()).filter_map(|index| Some((index, part.setup.keyed(index)?))) {
            let policy = part.get_output_policy(index);
            let default = if policy.if_exists == Some(IfExists::Number) { StaleFiles::Keep } else { StaleFiles::Fail };
            let action = policy.stale_files.unwrap_or(default);
            if action == StaleFiles::Keep {
                continue;
            }
            let mut stale = keyed.list_existing().map_err(with_kind)?;
            stale.retain(|path| {
                !run.destinations.contains(path) && !path.canonicalize().is_ok_and(|path| inputs.contains(&path))
            });
            if action == StaleFiles::Fail && !stale.is_empty() {
                bail!(
                    "files that this run does not write match its `output`, and could be taken for its result: {}; \
                     remove them, or set `stale-files` to \"delete\" or \"keep\", and restart",
                    format_paths(&stale)
                );
            }
            deletable.extend(stale);
        }
    }
    check_published_unchanged(deletable.clone(), run).map(|()| deletable)
}

/// Fails unless an earlier instance of the job has published each of `files` with the content that it has now.
fn check_published_unchanged(mut files: BTreeSet<PathBuf>, run: &Run) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let repository = &run.owned.repository;
    for instance in run.runtime.block_on(repository.list_instances(&run.owned.instance.job))? {
        for stored in run.runtime.block_on(repository.all_parts(instance))? {
            let (setup, checkpoint) = decode(&stored)?;
            for (path, content) in setup.list_keyed_files(&checkpoint) {
                if files.contains(&path) && content.is_all_of(&path) {
                    files.remove(&path);
                }
            }
        }
        if files.is_empty() {
            return Ok(());
        }
    }
    bail!(
        "stale-files = \"delete\" deletes only files that this job has published and that are unchanged, which its \
         history does not show for {}; remove them, or set `stale-files` to \"keep\", and restart",
        format_paths(&Vec::from_iter(files))
    )
}

fn format_paths(files: &[PathBuf]) -> String {
    let names: Vec<_> = files.iter().take(MAX_LISTED_FILES).map(|path| paths::display(path).to_string()).collect();
    match files.len() - names.len() {
        0 => names.join(", "),
        unlisted_count => format!("{} and {unlisted_count} more", names.join(", ")),
    }
}
