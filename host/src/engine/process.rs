//! A processor's stage.

use batchbox_items::Processed;

use super::Step;
use super::batch::{Batch, Fault, Group};
use super::narrow::{Attempt, narrow};
use super::stage::Stage;
use crate::sandbox::{Instance, Processor};

/// Replaces the batch's items with what the processor makes of them.
pub fn process(processor: &mut Stage<Processor>, step: &Step, batch: &mut Batch) -> Result<(), Fault> {
    if processor.bound.plugin.outside.has_effects() {
        if batch.is_doomed(step) {
            batch.groups.clear();
            return Ok(());
        }
        batch.name_items(step);
    }
    narrow(processor, step, batch)?;
    if batch.last {
        let last = processor.call(Instance::<Processor>::finish)?.into_iter().filter(|items| items.len > 0);
        batch.groups.extend(last.map(|items| Group::new(vec![None; items.len as usize], items)));
        processor.mark_effects()?;
    }
    batch.saved.push(processor.take_saved());
    Ok(())
}

impl Attempt for Stage<'_, Processor> {
    const KEEPS_GROUPS: bool = true;

    fn attempt(&mut self, group: &Group, batch: &mut Batch) -> Result<(), Fault> {
        let (mut accounted_for, mut previous) = (0, None);
        self.announce(group);
        for Processed { items, origins, failures, .. } in self.call(|instance| instance.process(&group.items))? {
            accounted_for +=
                failures.len() + origins.iter().filter(|&&origin| previous.replace(origin) != Some(origin)).count();
            batch
                .failed
                .extend(failures.into_iter().map(|failure| group.fail(failure.item, self.bound.fault(failure.error))));
            batch
                .groups
                .push(Group::new(origins.iter().map(|&origin| group.records[origin as usize]).collect(), items));
        }
        batch.filtered += i64::from(group.items.len) - accounted_for as i64;
        Ok(())
    }

    fn snapshot(&mut self) -> Result<(), Fault> {
        Stage::snapshot(self)
    }

    fn restore(&mut self) -> Result<(), Fault> {
        Stage::restore(self)
    }
}
