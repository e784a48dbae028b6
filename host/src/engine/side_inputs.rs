//! Checksums of the inputs that a plugin other than a reader uses, such as a file of exchange rates.
//!
//! Every item may depend on all of such a file, so a restart refuses any change to it.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::Result;

use super::prepare::Part;
use super::setup::START_OVER;
use super::{Partitions, Plan, Run, Step, Use, with_kind};
use crate::capability::files::{InputFile, Mark};
use crate::paths;
use crate::refusal::refuse;
use crate::sandbox::Role;

/// A batchlet that has no state and shares its input with no other partition starts from nothing in each execution.
fn needs_checksums(step: &Step, plugin: &Use) -> bool {
    match plugin.role {
        Role::Reader => false,
        Role::Batchlet if plugin.description.stateless => {
            !matches!(step.partitions, None | Some(Partitions { plan: Plan::Files, .. }))
        }
        _ => true,
    }
}

/// Stores the current version of each input in the setups of `parts`, after checking it against the stored version.
pub fn record_input_versions(parts: &mut [Part], run: &Run) -> Result<()> {
    let current = compute_checksums(parts)?;
    let mut changed = BTreeSet::new();
    for part in parts.iter_mut() {
        for (index, stage) in part.setup.stages.iter_mut().enumerate() {
            let plugin = &part.step.plugins[index];
            for (file_index, (path, stored)) in stage.files.iter().zip(&mut stage.checksums).enumerate() {
                // A batchlet that says what it has consumed is checked like a reader, up to that position.
                let has_position =
                    plugin.role == Role::Batchlet && part.checkpoint.stages[index].inputs.contains_key(&file_index);
                let Some(&checksum) = current.get(path).filter(|&checksum| checksum != stored) else { continue };
                if part.checkpoint.has_progress() && !has_position {
                    changed.insert(format!("{}, an `input` of the {plugin},", paths::display(path)));
                }
                *stored = checksum;
            }
            if let Some(inputs) = part.inputs.get(index) {
                stage.stamps = inputs.iter().map(InputFile::describe).collect();
                let checksummed = inputs.iter().filter(|_| needs_checksums(&part.step, plugin));
                stage.checksums = checksummed.map(|input| current[&input.path]).collect();
            }
        }
    }
    for input in changed {
        if !run.owned.is_forced {
            refuse!(
                "{input} has changed since items were committed with it; {START_OVER}. \
                 `--force` resumes with the new content for the remaining items"
            );
        }
        run.warn(&parts[0].step.name, &format!("{input} has changed; the committed items used its earlier content"));
    }
    Ok(())
}

/// Reads each file of the unfinished partitions once, however many of them share it.
fn compute_checksums(parts: &[Part]) -> Result<HashMap<PathBuf, Mark>> {
    let mut checksums = HashMap::new();
    for part in parts {
        let stages = part.step.plugins.iter().zip(&part.inputs);
        for input in stages.filter(|(plugin, _)| needs_checksums(&part.step, plugin)).flat_map(|(_, inputs)| &**inputs)
        {
            if !checksums.contains_key(&input.path) {
                checksums.insert(input.path.clone(), input.compute_checksum().map_err(with_kind)?);
            }
        }
    }
    Ok(checksums)
}
