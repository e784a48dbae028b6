//! The writers' stage. An item is written by all that it is for, or by none.

use std::collections::{BTreeMap, BTreeSet};

use batchbox_items::Failure;
use tokio_util::sync::CancellationToken;

use super::Step;
use super::batch::{Batch, Fault, Group};
use super::checkpoint::{Checkpoint, Saved};
use super::held::Held;
use super::narrow::{Attempt, narrow};
use super::stage::{Bound, Stage};
use super::task::Task;
use crate::sandbox::{Instance, Role, Writer};

/// A writer at work.
pub trait Sink {
    /// Returns the items that it refused.
    fn write(&mut self, group: &Group) -> Result<Vec<Failure>, Fault>;

    fn snapshot(&mut self) -> Result<(), Fault>;

    fn restore(&mut self) -> Result<(), Fault>;

    /// For a chunk's checkpoint. With the `last`, it finishes.
    fn seal(&mut self, last: bool) -> Result<Saved, Fault>;
}

impl Sink for Stage<'_, Writer> {
    fn write(&mut self, group: &Group) -> Result<Vec<Failure>, Fault> {
        self.announce(group);
        self.call(|instance| instance.write(&group.items))
    }

    fn snapshot(&mut self) -> Result<(), Fault> {
        Stage::snapshot(self)
    }

    fn restore(&mut self) -> Result<(), Fault> {
        Stage::restore(self)
    }

    fn seal(&mut self, last: bool) -> Result<Saved, Fault> {
        if last {
            self.call(Instance::<Writer>::finish)?;
            self.mark_effects()?;
        }
        Ok(self.take_saved())
    }
}

pub struct Writers<'a> {
    step: &'a Step,
    /// Those with effects are last, as nothing can be taken back from them.
    sinks: Vec<(&'a Bound<'a>, Box<dyn Sink + 'a>)>,
    /// Of the batch at hand.
    written: i64,
    /// The stage indexes of the writers whose `when` has matched an item.
    matched_stages: BTreeSet<usize>,
}

impl<'a> Writers<'a> {
    /// Writers are never interrupted: a stop waits for the chunk that they are at.
    /// With no `task`, none is held.
    pub fn open(
        step: &'a Step,
        bound: &'a [Bound<'a>],
        from: &Checkpoint,
        task: Option<&'a Task<'a>>,
    ) -> Result<Self, Fault> {
        let open = |bound: &'a Bound<'a>| {
            let saved = &from.stages[bound.index];
            let sink: Box<dyn Sink> = match bound.spool.as_ref().zip(task) {
                Some((spool, task)) => Box::new(Held::open(task, bound, spool, saved)?),
                None => Box::new(Stage::<Writer>::open(bound, saved, CancellationToken::new())?),
            };
            Ok((bound, sink))
        };
        let mut writers: Vec<_> = bound.iter().filter(|bound| bound.plugin.role == Role::Writer).collect();
        writers.sort_by_key(|bound| bound.plugin.outside.has_effects());
        Ok(Self {
            step,
            sinks: writers.into_iter().map(open).collect::<Result<_, _>>()?,
            written: 0,
            matched_stages: BTreeSet::new(),
        })
    }

    /// Returns how many items were written. With no writers, that is all of them.
    pub fn write(&mut self, batch: &mut Batch) -> Result<i64, Fault> {
        if self.sinks.iter().any(|(bound, _)| bound.plugin.outside.has_effects()) {
            batch.name_items(self.step);
        }
        narrow(self, self.step, batch)?;
        let mut sinks: Vec<_> = self.sinks.iter_mut().collect();
        sinks.sort_by_key(|(bound, _)| bound.index);
        for (bound, sink) in sinks {
            let has_matched = self.matched_stages.contains(&bound.index);
            batch.saved.push(Saved { has_matched, ..sink.seal(batch.last)? });
        }
        Ok(std::mem::take(&mut self.written))
    }
}

impl Attempt for Writers<'_> {
    const KEEPS_GROUPS: bool = false;

    fn attempt(&mut self, all: &Group, batch: &mut Batch) -> Result<(), Fault> {
        let wanted = |bound: &Bound| {
            bound
                .plugin
                .when
                .as_ref()
                .map(|when| when.matches(&all.items))
                .transpose()
                .map_err(|error| bound.fault(error))
        };
        let wanted = self.sinks.iter().map(|(bound, _)| wanted(bound)).collect::<Result<Vec<_>, _>>()?;
        for ((bound, _), matches) in self.sinks.iter().zip(&wanted) {
            if matches.as_ref().is_some_and(|matches| matches.contains(&true)) {
                self.matched_stages.insert(bound.index);
            }
        }
        let is_for = |writer: usize, row: u32| wanted[writer].as_ref().is_none_or(|wanted| wanted[row as usize]);
        // By row, the writer that has refused it, and why.
        let (len, mut failed, mut next) = (all.items.len, BTreeMap::<u32, (usize, Fault)>::new(), 0);
        while let Some((bound, sink)) = self.sinks.get_mut(next) {
            if bound.plugin.outside.has_effects()
                && (batch.is_doomed(self.step)
                    || failed.values().any(|(_, of)| !self.step.skip.kinds.contains(&of.error)))
            {
                break;
            }
            let is_due = |&row: &u32| is_for(next, row) && !failed.contains_key(&row);
            let rows =
                (wanted[next].is_some() || !failed.is_empty()).then(|| (0..len).filter(is_due).collect::<Vec<_>>());
            let refused =
                sink.write(rows.as_ref().map(|rows| all.take(rows.iter().copied())).as_ref().unwrap_or(all))?;
            let mut is_taken_back = false;
            for Failure { item, error } in refused {
                let row = rows.as_ref().map_or(item, |rows| rows[item as usize]);
                failed.insert(row, (next, bound.fault(error)));
                // Another writer may have refused a later item only for this one's sake, as for a key that they share.
                if failed.range(row..).any(|(_, (writer, _))| *writer != next) {
                    failed.split_off(&(row + 1));
                    is_taken_back = true;
                    break;
                }
                is_taken_back |= (0..next).any(|earlier| is_for(earlier, row));
            }
            next += 1;
            // A writer has an item that it should not, or lacks one, so they all start again.
            if is_taken_back {
                self.sinks[..next].iter_mut().try_for_each(|(_, sink)| sink.restore())?;
                next = 0;
            }
        }
        if let Some(target) = self.sinks.last().and_then(|(bound, _)| bound.target.as_ref()) {
            target.check_deferred()?;
        }
        let all_choose = !wanted.is_empty() && wanted.iter().all(Option::is_some);
        let is_unwanted = |&row: &u32| !(0..wanted.len()).any(|writer| is_for(writer, row));
        let filtered = if all_choose { (0..len).filter(is_unwanted).count() as i64 } else { 0 };
        batch.filtered += filtered;
        self.written += i64::from(len) - filtered - failed.len() as i64;
        batch.failed.extend(failed.into_iter().map(|(row, (_, fault))| all.fail(row, fault)));
        Ok(())
    }

    fn snapshot(&mut self) -> Result<(), Fault> {
        self.sinks.iter_mut().try_for_each(|(_, sink)| sink.snapshot())
    }

    fn restore(&mut self) -> Result<(), Fault> {
        self.sinks.iter_mut().try_for_each(|(_, sink)| sink.restore())
    }
}
