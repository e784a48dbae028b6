//! The readers and processors of a part, as functions on batches.

use batchbox_items::Error;
use tokio_util::sync::CancellationToken;

use super::Step;
use super::batch::{Batch, Fault};
use super::checkpoint::Checkpoint;
use super::order::{Merger, Sorter, Source};
use super::process::process;
use super::read::{RECHECK, read};
use super::stage::{Bound, Stage};
use crate::sandbox::Calls;

#[derive(Clone, Copy)]
pub struct Stages<'a> {
    pub step: &'a Step,
    pub from: &'a Checkpoint,
    pub interrupt: &'a CancellationToken,
}

impl<'env> Stages<'env> {
    /// The readers, as one. With none, its batches are empty.
    pub fn source(self, readers: &'env [Bound]) -> Source<'env> {
        let step = self.step;
        let one = |bound: &'env Bound| {
            let (from, mut pass) = (&self.from.stages[bound.index], self.reader(bound));
            // A restart after a finished sort reads no more, so only opening the reader reveals its tables.
            if from.spool.is_some()
                && bound.get_source_monitor().is_some()
                && let Some(fault) = pass(Batch::empty(), RECHECK).fault
            {
                let fail: Source = Box::new(move |_| Batch::failure(fault.clone()));
                return (bound, from, fail);
            }
            let read: Source = Box::new(move |wanted| {
                if self.interrupt.is_cancelled() {
                    return Batch::failure(bound.fault(Error::new("job.stopped", "the step was stopped")));
                }
                pass(Batch::empty(), wanted)
            });
            match &bound.spool {
                Some(spool) => (bound, from, Sorter::source(step, bound, spool, from, read)),
                None => (bound, from, read),
            }
        };
        let mut source: Source = match readers {
            [] => Box::new(|_| Batch::empty()),
            [only] if step.order.groups.is_empty() => one(only).2,
            _ => Merger::source(step, readers.iter().map(one)),
        };
        if !step.names_items() {
            return source;
        }
        Box::new(move |wanted| {
            let mut batch = source(wanted);
            batch.take_checksums();
            batch
        })
    }

    /// Passes a batch through `processors`, one after the other.
    pub fn in_turn(self, processors: &'env [Bound]) -> impl FnMut(Batch) -> Batch + Send + use<'env> {
        let mut passes: Vec<_> = processors.iter().map(|bound| self.processor(bound)).collect();
        move |batch| passes.iter_mut().fold(batch, |batch, pass| pass(batch))
    }

    /// Fills each batch with so many records.
    fn reader(self, bound: &'env Bound) -> impl FnMut(Batch, u32) -> Batch {
        self.stage(bound, move |reader, batch, wanted| read(reader, wanted, self.step, batch))
    }

    pub fn processor(self, bound: &'env Bound) -> impl FnMut(Batch) -> Batch {
        let mut pass = self.stage(bound, move |processor, batch, ()| process(processor, self.step, batch));
        move |batch| pass(batch, ())
    }

    /// Does `work` on each batch that has no fault yet. The plugin is opened for the first, so that an
    /// error of `open` has its place in the order too.
    fn stage<C: Calls, A>(
        self,
        bound: &'env Bound,
        work: impl Fn(&mut Stage<C>, &mut Batch, A) -> Result<(), Fault>,
    ) -> impl FnMut(Batch, A) -> Batch {
        let mut opened = None;
        let mut try_work = move |batch: &mut Batch, argument| match &mut opened {
            Some(stage) => work(stage, batch, argument),
            None => work(
                opened.insert(Stage::open(bound, &self.from.stages[bound.index], self.interrupt.clone())?),
                batch,
                argument,
            ),
        };
        move |mut batch, argument| {
            if batch.fault.is_none() {
                batch.fault = try_work(&mut batch, argument).err();
            }
            batch
        }
    }
}
