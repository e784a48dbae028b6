//! Finding the item that makes a whole call fail.

use std::time::Instant;

use super::Step;
use super::batch::{Batch, Fault, Group};
use crate::database::LOST;

/// A stage, or several that succeed and fail together.
pub trait Attempt {
    /// Whether the items of a step's `group-by` or `merge-by` get to it together, and so fail together.
    const KEEPS_GROUPS: bool;

    /// Works on `group` and adds the results to `batch`. After an error, `batch` is unchanged.
    fn attempt(&mut self, group: &Group, batch: &mut Batch) -> Result<(), Fault>;

    fn snapshot(&mut self) -> Result<(), Fault>;

    /// Undoes all since the last snapshot.
    fn restore(&mut self) -> Result<(), Fault>;
}

/// Passes the batch's items through `stage`. A call that fails is undone and made again with each
/// half of its items, until one item is left to blame.
pub fn narrow<A: Attempt>(stage: &mut A, step: &Step, batch: &mut Batch) -> Result<(), Fault> {
    let mut waiting = std::mem::take(&mut batch.groups);
    // Only the last batch carries empty groups on, for the sake of their columns.
    waiting.retain(|group| batch.last || group.items.len > 0);
    waiting.reverse();
    while let Some(group) = waiting.pop() {
        let (began, attempted) = (Instant::now(), stage.attempt(&group, batch));
        batch.cost.working += began.elapsed();
        batch.cost.bytes = batch.cost.bytes.max(group.items.size());
        let Err(fault) = attempted else {
            let began = Instant::now();
            stage.snapshot()?;
            batch.cost.saving += began.elapsed();
            continue;
        };
        let (len, skippable) = (group.items.len, step.skip.kinds.contains(&fault.error));
        // Halving is also worth it only to name the item, but not if each try takes a time limit.
        let an_items_fault = ["data", "plugin"].iter().any(|kind| fault.error.is(kind));
        if len == 0 || fault.error.is(LOST) || !(skippable || an_items_fault) {
            return Err(fault);
        }
        stage.restore()?;
        let group_of =
            |row: u32| group.records[row as usize].map(|record| batch.starts.partition_point(|&start| start <= record));
        let may_cut = |&row: &u32| !A::KEEPS_GROUPS || batch.starts.is_empty() || group_of(row - 1) != group_of(row);
        if let Some(cut) = (1..len).filter(may_cut).min_by_key(|row| row.abs_diff(len / 2)) {
            waiting.extend([group.take(cut..len), group.take(0..cut)]);
        } else {
            batch.failed.extend((0..len).map(|row| group.fail(row, fault.clone())));
            if !skippable {
                break;
            }
        }
    }
    Ok(())
}
