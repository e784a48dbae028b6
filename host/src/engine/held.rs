//! A writer that gets its items when the step ends: one that needs `all-items`, or writes a file for each
//! `{key}`. Until then they are committed to a spool.
//!
//! An item that the writer refused only then could be neither skipped nor mended. So each chunk is first
//! tried on an instance whose work is thrown away.

use std::sync::Arc;

use batchbox_items::{Chunk, Column, Error, Failure, Type, Value};
use tokio_util::sync::CancellationToken;

use super::batch::{Fault, Group};
use super::checkpoint::Saved;
use super::order::{Keys, Order, Runs, Spool, Spooled};
use super::stage::{Bound, Stage};
use super::task::Task;
use super::write::Sink;
use crate::capability::files::{Keyed, Staged};
use crate::capability::log::Log;
use crate::sandbox::Writer;

/// Items and bytes to a call. The file must not depend on where the step's chunks ended.
const CALL: (u32, usize) = (1000, 4 << 20);

/// What the host holds for each `{key}` file until it is published, beside its key.
const BYTES_PER_KEYED_FILE: usize = 512;

pub struct Held<'a> {
    task: &'a Task<'a>,
    bound: &'a Bound<'a>,
    trial: Bound<'a>,
    file: &'a Arc<Staged>,
    spool: Spool,
    snapshot: Spooled,
}

impl Bound<'_> {
    /// A held writer, with an output that is thrown away.
    pub fn for_trial(&self, spool: &Staged) -> Result<Self, Fault> {
        let output = (!self.plugin.needs_all_items()).then(|| spool.scratch_beside());
        Ok(Self { output: output.transpose().map_err(|error| self.fault(error))?, log: Log::default(), ..self.clone() })
    }
}

fn start<'a>(bound: &'a Bound<'a>) -> Result<Stage<'a, Writer>, Fault> {
    Stage::open(bound, &Saved::default(), CancellationToken::new())
}

impl<'a> Held<'a> {
    pub fn open(task: &'a Task<'a>, bound: &'a Bound<'a>, file: &'a Arc<Staged>, saved: &Saved) -> Result<Self, Fault> {
        let (snapshot, fault) = (saved.spool.clone().unwrap_or_default(), |error| bound.fault(error));
        Ok(Self {
            task,
            bound,
            trial: bound.for_trial(file)?,
            file,
            spool: Spool::open(file.clone(), snapshot.clone()).map_err(fault)?,
            snapshot,
        })
    }

    /// What stands for `{key}` in the name of each item's file. Where there is none, `failed` hears why.
    fn names(&self, items: &Chunk, mut failed: impl FnMut(Failure)) -> Result<Column, Error> {
        let mut names = Column::new("", Type::Text, items.len as usize);
        let Some(field) = &self.bound.plugin.split_by else { return Ok(names) };
        let Some(keys) = items.column(field, false)? else { return Ok(names) };
        for row in 0..keys.len() {
            let name = Keyed::name(&keys.get(row).to_string());
            names.push(name.as_deref().map_or(Value::Null, Value::Text));
            name.err().into_iter().for_each(|error| failed(Failure { item: row as u32, error: error.in_field(field) }));
        }
        Ok(names)
    }

    /// Writes one file, of the next items of `runs` that have the key `only`.
    fn write_file(bound: &Bound, spool: &Spool, runs: &mut Runs, only: Option<&[u8]>) -> Result<(Chunk, Saved), Fault> {
        let (mut writer, mut first) = (start(bound)?, None);
        loop {
            let items = runs.take(spool, CALL, only, |_, _| ()).map_err(|error| bound.fault(error))?;
            if let Some(refused) = writer.call(|instance| instance.write(&items))?.into_iter().next() {
                return Err(bound.fault(refused.error));
            }
            let first = first.get_or_insert_with(|| items.slice(0..items.len.min(1)));
            if runs.key().is_none_or(|key| only.is_some_and(|only| only != key)) {
                return Ok((std::mem::take(first), writer.seal(true)?));
            }
        }
    }

    /// The spooled items, in the order of their files' names.
    fn by_name(&self) -> Result<Spool, Error> {
        let (mut runs, mut sorted) =
            (Runs::open(&self.spool)?, Spool::open(self.file.scratch_beside()?, Spooled::default())?);
        sorted = sorted.charge_to(self.bound.code().create_reservation("sorting the items by `split-by`"));
        while runs.key().is_some() {
            let items = runs.take(&self.spool, CALL, None, |_, _| ())?;
            sorted.add(&items, &Keys::new(items.len as usize, &[(&self.names(&items, drop)?, false)]), None);
            if sorted.check_spill_due(Order::MEMORY)? || runs.key().is_none() {
                sorted.spill()?;
            }
        }
        sorted.complete();
        Ok(sorted)
    }

    /// One file is open at a time.
    fn write_each(&self, keyed: &Keyed) -> Result<Saved, Fault> {
        let fault = |error| self.bound.fault(error);
        let (sorted, mut files) = (self.by_name().map_err(fault)?, Vec::new());
        let mut runs = Runs::open(&sorted).map_err(fault)?;
        let mut reservation = self.bound.code().create_reservation("the list of `{key}` files");
        keyed.clear().map_err(fault)?;
        while let Some(key) = runs.key().map(<[u8]>::to_vec) {
            reservation.grow(BYTES_PER_KEYED_FILE + key.len()).map_err(fault)?;
            let output = Some(keyed.stage(files.len()).map_err(fault)?.within(&self.bound.plugin.folder));
            let (first, saved) =
                Self::write_file(&Bound { output, ..self.bound.clone() }, &sorted, &mut runs, Some(&key))?;
            files.push((self.names(&first, drop).map_err(fault)?.get(0).to_string(), saved.output));
        }
        let paths = files.iter().map(|(name, _)| keyed.path(name));
        paths.clone().try_for_each(|path| self.bound.plugin.may_reach(&path)).map_err(fault)?;
        self.task.crew.prepared.check_free(paths).map_err(fault)?;
        keyed.sync(files.len()).map_err(fault)?;
        Ok(Saved { files, ..Saved::default() })
    }
}

impl Sink for Held<'_> {
    fn write(&mut self, group: &Group) -> Result<Vec<Failure>, Fault> {
        let (bound, mut refused) = (self.bound, start(&self.trial)?.write(group)?);
        self.names(&group.items, |failure| refused.push(failure)).map_err(|error| bound.fault(error))?;
        refused.sort_by_key(|failure| failure.item);
        refused.dedup_by_key(|failure| failure.item);
        let is_taken = |row: &u32| refused.binary_search_by_key(row, |failure| failure.item).is_err();
        let rest = (!refused.is_empty()).then(|| group.take((0..group.items.len).filter(is_taken)));
        let items = &rest.as_ref().unwrap_or(group).items;
        self.spool.add(items, &Keys::new(items.len as usize, &[]), None);
        self.spool.append().map_err(|error| bound.fault(error)).map(|()| refused)
    }

    fn snapshot(&mut self) -> Result<(), Fault> {
        self.snapshot = self.spool.state.clone();
        Ok(())
    }

    fn restore(&mut self) -> Result<(), Fault> {
        self.spool = Spool::open(self.file.clone(), self.snapshot.clone()).map_err(|error| self.bound.fault(error))?;
        Ok(())
    }

    fn seal(&mut self, last: bool) -> Result<Saved, Fault> {
        if !last {
            return Ok(Saved { spool: Some(self.snapshot.clone()), ..Saved::default() });
        }
        if let Some(keyed) = self.task.part.setup.keyed(self.bound.index) {
            return self.write_each(&keyed);
        }
        let mut runs = Runs::open(&self.spool).map_err(|error| self.bound.fault(error))?;
        Ok(Self::write_file(self.bound, &self.spool, &mut runs, None)?.1)
    }
}
