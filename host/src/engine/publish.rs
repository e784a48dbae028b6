//! What follows the last chunk: joining the files of partitions, and putting all files in place.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use batchbox_items::{Piece, Written};

use super::checkpoint::Checkpoint;
use super::consult::Consultant;
use super::destinations::normalize_destination;
use super::existing_files::{TargetSelector, is_published, select_stale_files};
use super::moving::delete_inputs;
use super::prepare::Prepared;
use super::setup::verify_staged;
use super::{IfExists, Run, Step, with_kind};
use crate::capability::files::{Destination, Mark, Staged};
use crate::paths;
use crate::sandbox::Writer;

/// A staged file, and the place that it is to take.
struct Delivery {
    path: PathBuf,
    staged: PathBuf,
    mark: Mark,
    if_exists: Option<IfExists>,
}

impl Prepared {
    /// Makes one staged file for each destination that several parts have written.
    pub fn join(&self, run: &Run, finished: &[Checkpoint]) -> Result<BTreeMap<PathBuf, Arc<Staged>>> {
        let join = |(path, writers): (&Path, Vec<(usize, usize)>)| {
            let written = |&(part, index): &(usize, usize)| {
                let saved = &finished[part].stages[index];
                Written { state: saved.state.as_deref().map(str::to_owned), size: saved.output.length }
            };
            self.check_same_fields(&writers, finished)?;
            let (step, index) = (&self.parts[writers[0].0].step, writers[0].1);
            let mut joiner = Consultant::<Writer>::open(&step.plugins[index], run, &step.name, None)?;
            let pieces = joiner.call(|joiner| joiner.join(&writers.iter().map(written).collect::<Vec<_>>()))?;

            let joined = Destination::stage(path, &self.parts[0].setup.joined(path), Mark::default())
                .map_err(with_kind)?
                .within(&step.plugins[index].folder);
            let append = |piece: &Piece| match piece {
                Piece::Bytes(bytes) => joined.append(bytes),
                Piece::Copy(span) => {
                    joined.copy(&self.parts[writers[span.file as usize].0].setup.staged(path), span.start..span.end)
                }
            };
            pieces.iter().try_for_each(append).map_err(with_kind)?;
            Ok((path.to_owned(), joined))
        };
        self.outputs().into_iter().filter(|(_, writers)| writers.len() > 1).map(join).collect()
    }

    /// A reader may keep the fields that it has met. A partition that starts without the fields that its predecessor
    /// ended with has then written other bytes than an unpartitioned run would.
    fn check_same_fields(&self, writers: &[(usize, usize)], finished: &[Checkpoint]) -> Result<()> {
        let with_items: Vec<_> = writers
            .iter()
            .filter_map(|&(number, _)| Some((number, finished[number].stages[0].field_hashes?)))
            .collect();
        for [(earlier, earlier_fields), (later, later_fields)] in with_items.array_windows().copied() {
            let [earlier_reader, later_reader] = [earlier, later].map(|number| &self.parts[number].step.plugins[0]);
            let is_same_source =
                earlier_reader.input == later_reader.input && earlier_reader.settings == later_reader.settings;
            ensure!(
                !is_same_source || earlier_fields.last == later_fields.first,
                "partitions {earlier} and {later} have read different fields, so their output would differ from that of \
                 an unpartitioned run; list all fields in the `columns` of the {later_reader}, and start over with \
                 `batchbox run --new`"
            );
        }
        Ok(())
    }

    /// The files that the parts have made by their last commits.
    fn deliveries(&self, finished: &[Checkpoint]) -> Vec<Delivery> {
        let of = |(path, writers): (&Path, Vec<(usize, usize)>)| {
            let (setup, index) = (&self.parts[writers[0].0].setup, writers[0].1);
            let (saved, path) = (&finished[writers[0].0].stages[index], path.to_owned());
            let if_exists = self.parts[writers[0].0].get_output_policy(index).if_exists;
            if let Some(keyed) = setup.keyed(index) {
                let file = |(number, (name, mark)): (_, &(String, _))| Delivery {
                    path: keyed.path(name),
                    staged: keyed.staged(number),
                    mark: *mark,
                    if_exists,
                };
                saved.files.iter().enumerate().map(file).collect()
            } else if writers.len() == 1 {
                vec![Delivery { staged: setup.staged(&path), mark: saved.output, path, if_exists }]
            } else {
                let mark = finished[0].concluded.as_ref().and_then(|conclusion| conclusion.joined.get(&path).copied());
                let staged = self.parts[0].setup.joined(&path);
                vec![Delivery { staged, mark: mark.unwrap_or_default(), path, if_exists }]
            }
        };
        self.outputs().into_iter().flat_map(of).collect()
    }

    /// After a crash in the middle of publishing, each file must be still staged or else in place.
    pub fn verify_deliveries(&self) -> Result<()> {
        let finished: Vec<_> = self.parts.iter().map(|part| part.checkpoint.clone()).collect();
        for Delivery { path, staged, mark, .. } in self.deliveries(&finished) {
            if staged.exists() || !is_published(&path, mark) {
                verify_staged(&staged, mark)?;
            }
        }
        Ok(())
    }

    /// Rolls forward from the last commit, and can be repeated. Every check precedes the first rename.
    pub fn publish(&self, step: &Step, run: &Run, finished: &[Checkpoint]) -> Result<()> {
        let rejects = step.skip.rejects.as_ref().map(|path| self.stage_rejects(path, step, run)).transpose()?;
        let files: Vec<_> = rejects.into_iter().chain(self.deliveries(finished)).collect();
        let mut destinations = BTreeSet::new();
        for Delivery { path, if_exists, .. } in &files {
            ensure!(
                destinations.insert(normalize_destination(path)),
                "two of its files would both be {}; separate `{{key}}` from the rest of `output` so that no two keys, \
                 partitions or writers give one name",
                paths::display(path)
            );
            run.destinations.claim(&step.name, path, *if_exists).map_err(with_kind)?;
        }
        let stale_files = select_stale_files(self, run)?;
        let selector = TargetSelector { deletes_inputs: step.plugins[0].moves, reserved_paths: &destinations };
        let unpublished: Vec<_> = files.iter().filter(|file| !self.is_concluded() || file.staged.exists()).collect();
        let targets = unpublished.iter().map(|file| selector.select(&file.path, file.mark, file.if_exists));
        let targets = targets.collect::<Result<Vec<_>>>()?;

        for (file, target) in unpublished.into_iter().zip(targets) {
            Destination::publish(&file.staged, &target).map_err(with_kind)?;
            if target != file.path {
                let [path, target] = [&file.path, &target].map(|path| paths::display(path));
                run.note(&step.name, &format!("{path} exists already, so the output is {target}"));
            }
        }
        for path in &stale_files {
            std::fs::remove_file(path).with_context(|| format!("cannot delete {}", paths::display(path)))?;
            run.log(&step.name, &format!("deleted the stale file {}", paths::display(path)));
        }
        run.named(files.into_iter().map(|file| file.path).chain(stale_files));
        if step.plugins[0].moves {
            run.write([])?;
            delete_inputs(&self.parts, step, run, finished)?;
        }
        if self.parts.len() > 1 || self.parts[0].setup.spools().next().is_some() {
            self.parts.iter().for_each(|part| part.setup.discard());
        }
        Ok(())
    }

    /// The repository is where rejects are committed, so their file is a copy made at the end.
    fn stage_rejects(&self, path: &Path, step: &Step, run: &Run) -> Result<Delivery> {
        let staged_path = self.parts[0].setup.staged(path);
        let staged =
            Destination::stage(path, &staged_path, Mark::default()).map_err(with_kind)?.within(&step.plugins[0].folder);
        let mut lines = Vec::new();
        run.runtime.block_on(run.owned.repository.rejects(run.owned.instance.id, &step.name, |reject| {
            serde_json::to_writer(&mut lines, reject)?;
            writeln!(lines)?;
            if lines.len() >= 64 << 10 {
                staged.append(&std::mem::take(&mut lines)).map_err(with_kind)?;
            }
            Ok(true)
        }))?;
        staged.append(&lines).and_then(|()| staged.sync()).map_err(with_kind)?;
        let if_exists = step.skip.if_exists;
        // An earlier execution may have published this copy already, which `if-exists` must not take for another file.
        let keeps_existing = matches!(if_exists, Some(IfExists::Fail | IfExists::Number));
        if keeps_existing && self.is_concluded() && is_published(path, staged.mark()) {
            Destination::discard(&staged_path);
        }
        Ok(Delivery { path: path.to_owned(), staged: staged_path, mark: staged.mark(), if_exists })
    }
}
