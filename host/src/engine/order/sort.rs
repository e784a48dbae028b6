//! Sorting a reader's items.
//!
//! First they all go to the spool. Each run is committed with the reader's position, in a batch that has
//! only the records that could not be read. Then the runs are merged, and each chunk is committed with
//! what is left of them.

use std::sync::Arc;

use batchbox_items::Error;

use super::{Keys, Runs, Source, Spool};
use crate::capability::files::Staged;
use crate::engine::Step;
use crate::engine::batch::{Batch, Failed, Group};
use crate::engine::checkpoint::Saved;
use crate::engine::stage::Bound;

/// No commit depends on how much is read at a time.
const RECORDS: u32 = 1000;

pub struct Sorter<'a> {
    step: &'a Step,
    read: Source<'a>,
    spool: Spool,
    /// The reader's.
    saved: Saved,
    runs: Option<Runs>,
}

impl<'a> Sorter<'a> {
    pub fn source(
        step: &'a Step,
        bound: &'a Bound,
        file: &'a Arc<Staged>,
        from: &'a Saved,
        read: Source<'a>,
    ) -> Source<'a> {
        let spool = Spool::open(file.clone(), from.spool.clone().unwrap_or_default());
        let spool = spool.map(|spool| spool.charge_to(bound.code().create_reservation("the sort buffer")));
        let mut sorter = spool.map(|spool| Self { step, read, spool, saved: from.unmoved(), runs: None });
        Box::new(move |wanted| {
            let next = sorter.as_mut().map_err(|error| error.clone()).and_then(|sorter| sorter.next(wanted));
            next.unwrap_or_else(|error| Batch::failure(bound.fault(error)))
        })
    }

    fn next(&mut self, wanted: u32) -> Result<Batch, Error> {
        let mut batch = if self.spool.state.complete { self.merge(wanted)? } else { self.fill()? };
        batch.saved = vec![Saved { spool: Some(self.spool.state.clone()), ..self.saved.take() }];
        Ok(batch)
    }

    fn fill(&mut self) -> Result<Batch, Error> {
        let (mut bad, mut bad_size) = (Batch::empty(), 0);
        loop {
            let mut batch = (self.read)(RECORDS);
            if batch.ends(self.step) && !batch.last {
                return Ok(Batch { groups: Vec::new(), ..batch });
            }
            for Group { items, records, .. } in &batch.groups {
                let keys = Keys::of(items, &self.step.order.sort, &mut self.spool.state.types)?;
                self.spool.add(items, &keys, Some((&batch, records)));
            }
            for failed in std::mem::take(&mut batch.failed) {
                bad_size += failed.size();
                let record = failed.record.map(|record| bad.add_from(&batch, record));
                bad.failed.push(Failed { record, ..failed });
            }
            batch.saved.into_iter().for_each(|saved| self.saved.advance(saved));
            let exceeds_skip_limit = bad.failed.len() as i64 > self.step.skip.limit;
            let is_full = self.spool.check_spill_due(self.step.order.memory.saturating_sub(bad_size))?;
            if batch.last || exceeds_skip_limit || is_full {
                self.spool.spill()?;
                if batch.last {
                    self.spool.complete();
                }
                return Ok(bad);
            }
        }
    }

    fn merge(&mut self, wanted: u32) -> Result<Batch, Error> {
        let runs = match &mut self.runs {
            Some(runs) => runs,
            None => self.runs.insert(Runs::open(&self.spool)?),
        };
        let (mut batch, labels) = (Batch::empty(), &self.spool.state.labels);
        let size = (wanted, self.step.chunks.bytes as usize);
        let items = runs.take(&self.spool, size, None, |label, place| _ = batch.add(&labels[label], place))?;
        batch.last = items.len == 0;
        batch.groups.push(Group::new((0..items.len).map(Some).collect(), items));
        self.spool.state.runs = runs.left();
        Ok(batch)
    }
}
