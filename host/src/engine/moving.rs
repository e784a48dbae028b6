//! Which of a batchlet's inputs `move` takes, and deleting them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::checkpoint::Checkpoint;
use super::file_history::{StepRecord, load_step_records};
use super::prepare::Part;
use super::{Run, Step, with_kind};
use crate::capability::files::{FileId, InputFile};
use crate::paths;

/// Returns the inputs that the `move` of `step` must leave, with a warning for each.
pub fn select_unprocessed_inputs(step: &Step, run: &Run) -> Result<BTreeSet<PathBuf>> {
    if !step.plugins[0].moves {
        return Ok(BTreeSet::new());
    }
    let files = step.plugins[0].files().map_err(with_kind)?;
    let unprocessed = find_unprocessed_inputs(&files, step, run)?;
    ensure!(
        files.is_empty() || unprocessed.len() < files.len(),
        "`move` takes none of the files: each, such as {}, was added or changed after an earlier step read its `input`",
        paths::display(&files[0])
    );
    unprocessed.iter().for_each(|path| warn_of_unprocessed_input(path, step, run));
    Ok(unprocessed)
}

fn warn_of_unprocessed_input(path: &Path, step: &Step, run: &Run) {
    let path = paths::display(path);
    run.warn(&step.name, &format!("{path} stays, as it was added or changed after an earlier step read its `input`"));
}

/// Returns those of `candidates` that have changed since another step read them, or that match the `input` of a step
/// that did not get them. Files are compared by identity, so the spelling of paths and patterns does not matter.
fn find_unprocessed_inputs(candidates: &[PathBuf], step: &Step, run: &Run) -> Result<BTreeSet<PathBuf>> {
    run.write([])?;
    let candidates: HashMap<_, _> = candidates.iter().filter_map(|path| Some((FileId::of(path)?, path))).collect();
    let mut unprocessed = BTreeSet::new();
    // A later step has replaced or moved these, so an earlier step's version of them is obsolete.
    let mut rewritten = HashSet::new();
    let mut moved = BTreeSet::new();
    for record in load_step_records(run)?.rev() {
        let record = record?;
        if record.name == step.name {
            continue;
        }
        let inputs = record.list_inputs();
        if record.is_move() && record.is_complete {
            moved.extend(inputs.into_keys().map(Path::to_owned));
        } else if inputs.keys().any(|path| !moved.contains(*path)) {
            let versions: HashMap<_, _> =
                inputs.iter().filter_map(|(path, version)| Some((FileId::of(path)?, (*path, version)))).collect();
            for id in list_matching_files(&record).filter(|id| !rewritten.contains(id)) {
                let is_unprocessed = |candidate: &&&PathBuf| match versions.get(&id) {
                    Some((path, version)) => !moved.contains(*path) && version.has_changed(candidate),
                    None => !run.destinations.contains(candidate),
                };
                unprocessed.extend(candidates.get(&id).filter(is_unprocessed).map(|path| path.to_path_buf()));
            }
        }
        rewritten.extend(record.list_outputs().filter(|_| record.is_complete).filter_map(|path| FileId::of(&path)));
    }
    Ok(unprocessed)
}

/// Lists the files that the `input` of the step's plugins names now.
fn list_matching_files(record: &StepRecord) -> impl Iterator<Item = FileId> {
    let paths = record.list_patterns().into_iter().flat_map(|pattern| InputFile::find(pattern).unwrap_or_default());
    paths.filter_map(|path| FileId::of(&path))
}

/// Deletes each input that holds exactly what the batchlet has consumed, and what the earlier steps have read. The
/// latter is checked again because a restart keeps the files that the step was planned with.
pub fn delete_inputs(parts: &[Part], step: &Step, run: &Run, finished: &[Checkpoint]) -> Result<()> {
    let files: Vec<_> = parts.iter().flat_map(|part| part.setup.stages[0].files.clone()).collect();
    let unprocessed = find_unprocessed_inputs(&files, step, run)?;
    for (part, checkpoint) in parts.iter().zip(finished) {
        for (index, path) in part.setup.stages[0].files.iter().enumerate().filter(|(_, path)| path.exists()) {
            if unprocessed.contains(path) {
                warn_of_unprocessed_input(path, step, run);
            } else if checkpoint.stages[0].inputs.get(&index).copied().unwrap_or_default().is_all_of(path) {
                std::fs::remove_file(path).with_context(|| format!("cannot delete {}", paths::display(path)))?;
                run.named([path.clone()].into_iter());
            } else {
                let path = paths::display(path);
                run.warn(&step.name, &format!("{path} stays, as it holds more or other bytes than were taken"));
            }
        }
    }
    Ok(())
}
