//! What a checkpoint belongs to, and whether a restart may go on from it.
//!
//! A restart takes the job file and the plugins as they are now, because that is how a fault gets
//! fixed. It refuses only what would make the checkpoint wrong.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use batchbox_items::Error;
use serde::{Deserialize, Serialize};

use super::checkpoint::{Checkpoint, Saved};
use super::plan::Share;
use super::{Step, Use, with_kind};
use crate::capability::files::{Destination, Keyed, Mark};
use crate::paths;
use crate::refusal::refuse;
use crate::repository::{PluginRecord, StoredPart};
use crate::sandbox::{Digest, Role};

/// It is stored as JSON, so its fields are a released format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    /// Tells its staged files from those of others with the same destination.
    pub token: String,
    /// Tells its requests, commands and messages from those of the step's other parts.
    pub key: String,
    /// Its values in the plan, if it is a partition.
    pub values: Option<serde_json::Value>,
    /// If its reader has a slice of its files: their sizes, and the slice's.
    pub cut: Option<(Vec<u64>, u64)>,
    pub stages: Vec<StageSetup>,
    /// The database that it commits in.
    pub target: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StageSetup {
    role: Role,
    name: String,
    version: String,
    digest: Digest,
    /// `None` if it is stateless.
    state_version: Option<u32>,
    settings: serde_json::Value,
    pub input: Vec<PathBuf>,
    /// The files that `input` named when the step first started.
    pub files: Vec<PathBuf>,
    /// The size and modification time of each of `files` when the partition last opened them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stamps: Vec<String>,
    /// The checksum of each whole file, if they are side inputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checksums: Vec<Mark>,
    pub moves: bool,
    pub output: Option<PathBuf>,
    spool: Option<PathBuf>,
    arrangement: BTreeMap<String, serde_json::Value>,
    database: Option<String>,
    /// Whether the checkpoint holds nothing of it, so that it can come, go or change at will.
    free: bool,
}

pub const START_OVER: &str = "undo that, or start over with `batchbox run --new`";

impl Setup {
    /// For a part that starts from nothing.
    pub fn new(
        step: &Step,
        token: String,
        key: String,
        Share { values, mut files, cut, .. }: Share,
    ) -> Result<Self, Error> {
        let stages =
            step.plugins.iter().map(|plugin| StageSetup::new(plugin, files.take())).collect::<Result<_, _>>()?;
        Ok(Self { token, key, values, cut, stages, target: target(step) })
    }

    /// Carries a checkpoint over to the step as it is now, and tells `note` what has changed.
    pub fn resume(
        self,
        checkpoint: Checkpoint,
        step: &Step,
        mut note: impl FnMut(String),
    ) -> Result<(Self, Checkpoint)> {
        let mut earlier: Vec<_> = self.stages.into_iter().zip(checkpoint.stages).collect();
        let (mut stages, mut saved) = (Vec::new(), Vec::new());
        for plugin in &step.plugins {
            let free = is_free(plugin);
            let counterpart = |(stage, _): &(StageSetup, Saved)| {
                if free { stage.free && stage.name == plugin.description.name } else { !stage.free }
            };
            let (before, kept) = earlier.iter().position(counterpart).map(|index| earlier.remove(index)).unzip();
            let same_input = before.as_ref().filter(|before| !free || before.input == plugin.input);
            let mut stage =
                StageSetup::new(plugin, same_input.map(|before| before.files.clone())).map_err(with_kind)?;
            if let Some(before) = same_input {
                stage.stamps.clone_from(&before.stamps);
                stage.checksums.clone_from(&before.checksums);
            }
            match before {
                Some(before) => {
                    if !free && let Some(conflict) = stage.conflict(&before) {
                        refuse!("{plugin} cannot go on from the checkpoint: {conflict}; {START_OVER}");
                    }
                    stage.changes(&before).for_each(|change| note(format!("{plugin} {change}")));
                }
                None if free => note(format!("{plugin} is new")),
                None => refuse!("{plugin} is new, and would miss the items that are committed; {START_OVER}"),
            }
            let mut kept: Saved = kept.unwrap_or_default();
            if let Some(cut) = &mut kept.cut {
                cut.verify_bytes(&stage.files);
            }
            stages.push(stage);
            saved.push(if free { Saved { published: kept.published, ..Saved::default() } } else { kept });
        }
        for (gone, _) in earlier {
            if !gone.free {
                refuse!(
                    "the checkpoint holds the work of the {} {}, which is gone; {START_OVER}",
                    gone.role,
                    gone.name
                );
            }
            note(format!("the processor {} is gone", gone.name));
        }
        Ok((Self { stages, target: target(step), ..self }, Checkpoint { stages: saved, ..checkpoint }))
    }

    /// Checks that the files hold the bytes that the checkpoint was taken of.
    pub fn verify(&self, checkpoint: &Checkpoint) -> Result<()> {
        let finished = checkpoint.finished.is_some();
        let cut_sizes = self.cut.iter().filter(|_| !finished).flat_map(|(sizes, _)| sizes);
        for (path, &size) in self.stages[0].files.iter().zip(cut_sizes) {
            if path.metadata().is_ok_and(|file| file.len() != size) {
                let path = paths::display(path);
                refuse!(
                    "{path} was cut into partitions when it had {size} bytes, \
                     and another length would shift them; {START_OVER}"
                );
            }
        }
        for (index, (stage, saved)) in self.stages.iter().zip(&checkpoint.stages).enumerate() {
            // A file that is done with may have been cleared away.
            // The whole of a processor's or a writer's input is checked by its checksum instead.
            let has_position = stage.checksums.is_empty() || stage.role == Role::Batchlet;
            let marked =
                saved.inputs.iter().filter(|_| has_position).map(|(&index, &mark)| (&stage.files[index], mark));
            for (path, mark) in marked.filter(|(path, _)| !finished || path.exists()) {
                if let Some(fault) = difference(path, mark) {
                    refuse!(
                        "bytes {} to {} of {} are committed, but the file {fault}; {START_OVER}",
                        mark.start,
                        mark.end(),
                        paths::display(path)
                    );
                }
            }
            if let Some((spool, spooled)) = self.spool(index).zip(saved.spool.as_ref()).filter(|_| !finished) {
                verify_staged(&spool, spooled.mark)?;
            }
            if let Some(keyed) = self.keyed(index) {
                let mut files = saved.files.iter().enumerate();
                files.try_for_each(|(number, (_, mark))| verify_staged(&keyed.staged(number), *mark))?;
            } else if let Some(output) = stage.output.as_deref().filter(|_| finished || saved.output.length > 0) {
                verify_staged(&self.staged(output), saved.output)?;
            }
        }
        Ok(())
    }

    pub fn staged(&self, output: &Path) -> PathBuf {
        Destination::staged_path(output, &self.token)
    }

    /// Where the files of several partitions are joined, if this is the step's first.
    pub fn joined(&self, output: &Path) -> PathBuf {
        Destination::staged_path(output, &format!("{}-joined", self.token))
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Path> {
        self.stages.iter().filter_map(|stage| stage.output.as_deref())
    }

    pub fn list_input_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.stages.iter().flat_map(|stage| &stage.files)
    }

    /// The destination and the content of each file that a `{key}` output has produced by `checkpoint`.
    pub fn list_keyed_files(&self, checkpoint: &Checkpoint) -> Vec<(PathBuf, Mark)> {
        let mut files = Vec::new();
        for (index, saved) in checkpoint.stages.iter().enumerate() {
            let Some(keyed) = self.keyed(index) else { continue };
            files.extend(saved.files.iter().map(|(key, content)| (keyed.path(key), *content)));
        }
        files
    }

    /// Where the items of the plugin at `index` wait, if they do.
    pub fn spool(&self, index: usize) -> Option<PathBuf> {
        self.stages[index].spool.as_ref().map(|path| Destination::staged_path(path, &format!("{}-spool", self.token)))
    }

    /// The files of the plugin at `index`, if it writes one for each key.
    pub fn keyed(&self, index: usize) -> Option<Keyed> {
        self.stages[index].output.as_deref().and_then(|output| Keyed::new(output, self.staged(output)))
    }

    pub fn spools(&self) -> impl Iterator<Item = PathBuf> {
        (0..self.stages.len()).filter_map(|index| self.spool(index))
    }

    pub fn all_staged(&self) -> impl Iterator<Item = PathBuf> {
        self.outputs().flat_map(|output| [self.staged(output), self.joined(output)]).chain(self.spools())
    }

    /// Deletes the staged files. One that cannot be deleted only takes up room.
    pub fn discard(&self) {
        self.all_staged().for_each(|staged| Destination::discard(&staged));
    }

    pub fn records(&self, first_chunk: i64) -> Vec<PluginRecord> {
        let record = |(stage, setup): (usize, &StageSetup)| PluginRecord {
            stage,
            role: setup.role.to_string(),
            name: setup.name.clone(),
            version: setup.version.clone(),
            digest: setup.digest.to_string(),
            first_chunk: Some(first_chunk),
            last_chunk: None,
        };
        self.stages.iter().enumerate().map(record).collect()
    }
}

pub fn decode(part: &StoredPart) -> Result<(Setup, Checkpoint)> {
    Ok((serde_json::from_str(&part.setup)?, serde_json::from_str(&part.checkpoint)?))
}

/// The database that a stored part has committed to.
pub fn written_database(part: &StoredPart) -> Result<Option<String>> {
    decode(part).map(|(setup, checkpoint)| setup.target.filter(|_| checkpoint.sequence > 0))
}

fn target(step: &Step) -> Option<String> {
    step.target().map(|(_, grant)| grant.database.name.clone())
}

pub fn verify_staged(staged: &Path, mark: Mark) -> Result<()> {
    match difference(staged, mark) {
        Some(fault) => {
            refuse!("the staged file {} holds committed output, but it {fault}; {START_OVER}", paths::display(staged))
        }
        None => Ok(()),
    }
}

/// How the file differs from what `mark` was taken of.
fn difference(path: &Path, mark: Mark) -> Option<String> {
    match path.metadata().and_then(|file| Ok((file.len() < mark.end(), mark.matches(path)?))) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Some("is missing".to_owned()),
        Err(cause) => Some(format!("cannot be read: {cause}")),
        Ok((true, _)) => Some("is now too short".to_owned()),
        Ok((_, same)) => (!same).then(|| "has changed there".to_owned()),
    }
}

fn is_free(plugin: &Use) -> bool {
    plugin.role == Role::Processor
        && plugin.description.stateless
        && plugin.output.is_none()
        && plugin.target().is_none()
}

impl StageSetup {
    fn new(plugin: &Use, files: Option<Vec<PathBuf>>) -> Result<Self, Error> {
        let description = &plugin.description;
        Ok(Self {
            role: plugin.role,
            name: description.name.clone(),
            version: description.version.clone(),
            digest: plugin.plugin.digest.clone(),
            state_version: (!description.stateless).then_some(description.state_version),
            settings: plugin.all_settings(),
            input: plugin.input.clone(),
            files: files.map_or_else(|| plugin.files(), Ok)?,
            stamps: Vec::new(),
            checksums: Vec::new(),
            moves: plugin.moves,
            output: plugin.output.clone(),
            spool: plugin.spool.clone(),
            arrangement: plugin.arrangement.clone(),
            database: plugin.database.as_ref().map(|grant| grant.database.name.clone()),
            free: is_free(plugin),
        })
    }

    /// Why this cannot take over the checkpoint of `before`.
    fn conflict(&self, before: &Self) -> Option<String> {
        let state = |stage: &Self| stage.state_version.map_or("no state".to_owned(), |n| format!("state version {n}"));
        if (self.role, &self.name) != (before.role, &before.name) {
            Some(format!(
                "it is the {} {}, and the saved state is that of the {} {}",
                self.role, self.name, before.role, before.name
            ))
        } else if self.state_version != before.state_version {
            Some(format!(
                "{} {} has {}, and {} saved {}",
                self.name,
                self.version,
                state(self),
                before.version,
                state(before)
            ))
        } else if self.input != before.input {
            Some("its `input` has changed".to_owned())
        } else if self.output != before.output {
            Some("its `output` has changed".to_owned())
        } else if (&self.arrangement, &self.spool) != (&before.arrangement, &before.spool) {
            Some(format!("what orders or picks its items has changed from {}", serde_json::json!(before.arrangement)))
        } else if self.role == Role::Reader && self.database != before.database {
            Some("its `database` has changed".to_owned())
        } else if self.role == Role::Writer && self.settings != before.settings {
            Some(format!("its settings have changed from {}", before.settings))
        } else {
            None
        }
    }

    fn changes(&self, before: &Self) -> impl Iterator<Item = String> {
        let code = || {
            format!(
                "has changed from {} ({:.19}) to {} ({:.19})",
                before.version, before.digest, self.version, self.digest
            )
        };
        let settings = || format!("has the settings {} in place of {}", self.settings, before.settings);
        [(self.digest != before.digest).then(code), (self.settings != before.settings).then(settings)]
            .into_iter()
            .flatten()
    }
}
