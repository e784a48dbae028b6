//! The chunk loop.
//!
//! The reader and the processors decide nothing: failures and errors travel on in the batch, with the
//! states taken at its end. So they can run ahead on threads of their own. The last stage sees the
//! batches in input order, and judges, writes and commits each. What ran ahead of a setback is dropped.
//!
//! From the first stage that works in the chunk's transaction on, none runs ahead.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::{self, Scope};

use tokio_util::sync::CancellationToken;

use super::batch::Batch;
use super::checkpoint::Checkpoint;
use super::chunking::Chunking;
use super::judge::{Judge, Setback};
use super::queue::{Receiver, Sender, queue};
use super::read::RECHECK;
use super::stage::Bound;
use super::stages::Stages;
use super::task::Task;
use super::write::Writers;
use crate::database::Rights;
use crate::sandbox::Role;

/// Works from the checkpoint `from` to the part's last commit, a stop, a swap, a change of the readers'
/// protection or a setback.
pub fn run(task: &Task, from: &Checkpoint, judge: &mut Judge) -> Result<(), Setback> {
    let mut chunking = Chunking::open(task, from, judge.size_limit)?;
    let (wanted, interrupt) = (AtomicU32::new(chunking.wanted()), task.stop.child_token());
    let (early, never) =
        (Early { task, stages: Stages { step: task.step, from, interrupt: &interrupt } }, CancellationToken::new());
    let stages = &task.bound[..task.bound.partition_point(|bound| bound.plugin.role != Role::Writer)];
    // The readers act as one, so they are all on the same side.
    let first_inside = stages.iter().position(Bound::is_inside).unwrap_or(stages.len());
    let (ahead, inside) = stages.split_at(if first_inside < task.step.readers().count() { 0 } else { first_inside });
    let (readers, processors) = apart(inside);
    let is_rechecked = readers.iter().filter_map(Bound::share).any(|share| share.rights == Rights::Write);
    let protection = task.target.as_ref().and_then(|target| target.source_protection.as_ref());
    let initial_protection = protection.filter(|protection| protection.is_active());
    thread::scope(|scope| {
        let _end_the_early_stages = interrupt.drop_guard_ref();
        let batches = early.batches(scope, ahead, &wanted);
        // A stop waits for these, as what they have done is in the transaction.
        let late = Stages { interrupt: &never, ..early.stages };
        let mut source = late.source(readers);
        let writing_index = processors.iter().position(|bound| bound.plugin.is_writing_processor());
        let (before_writing, from_writing) = processors.split_at(writing_index.unwrap_or(processors.len()));
        let mut process_before_writing = late.in_turn(before_writing);
        let mut process_from_writing = late.in_turn(from_writing);
        let mut writers =
            Writers::open(task.step, &task.bound, from, Some(task)).map_err(|fault| judge.setback(&fault))?;

        for batch in batches.take_while(|_| !task.stop.is_cancelled()) {
            let mut batch = if readers.is_empty() { batch } else { source(chunking.wanted()) };
            if let Some(protection) = protection.filter(|_| batch.fault.is_none()) {
                batch.fault = protection.prepare_batch().err();
            }
            let mut batch = process_before_writing(Batch { first: chunking.records(), ..batch });
            judge.exclusions.apply(&mut batch);
            let mut batch = process_from_writing(batch);
            chunking.begin(&batch)?;
            chunking.shrink_after_timeout(&batch, judge)?;
            judge.review(&mut batch)?;
            let written = writers.write(&mut batch).map_err(|fault| batch.fault = Some(fault)).unwrap_or(0);
            if is_rechecked && !batch.last && batch.fault.is_none() {
                batch.fault = source(RECHECK).fault;
            }
            if let Some(protection) = protection.filter(|_| batch.fault.is_none()) {
                match protection.check_batch() {
                    Ok(false) => {}
                    Ok(true) => return Ok(judge.rolled_back()?),
                    Err(fault) => batch.fault = Some(fault),
                }
            }
            chunking.shrink_after_timeout(&batch, judge)?;
            judge.pass(&mut batch)?;
            let (last, records) = (batch.last, batch.places.len());
            chunking.add(batch, written, judge)?;
            if last || chunking.is_at_commit() && task.is_swap_due() {
                return Ok(());
            }
            // The next attempt lets the readers leave the transaction.
            if chunking.is_at_commit() && initial_protection.is_some_and(|protection| !protection.is_active()) {
                return Ok(());
            }
            if let Some(pace) = &task.crew.pace {
                task.run().sleep(pace.wait_after(records), task.stop);
            }
            wanted.store(chunking.wanted(), Relaxed);
        }
        chunking.stop(judge)
    })
}

/// The readers, and the processors.
fn apart<'a, 'b>(stages: &'a [Bound<'b>]) -> (&'a [Bound<'b>], &'a [Bound<'b>]) {
    stages.split_at(stages.partition_point(|bound| bound.plugin.role == Role::Reader))
}

/// The stages before the writers.
#[derive(Clone, Copy)]
struct Early<'a> {
    task: &'a Task<'a>,
    stages: Stages<'a>,
}

impl<'env> Early<'env> {
    /// The batches, after `stages`.
    fn batches<'scope>(
        self,
        scope: &'scope Scope<'scope, 'env>,
        stages: &'env [Bound],
        wanted: &'env AtomicU32,
    ) -> Box<dyn Iterator<Item = Batch> + 'scope> {
        let Task { step, width, .. } = self.task;
        let (readers, processors) = apart(stages);
        let mut source = self.stages.source(readers);
        let mut batches = (0..).map(move |sequence| Batch { sequence, ..source(wanted.load(Relaxed)) }).peekable();

        // Threads gain nothing with one core or one chunk. And a chunk that ends by the clock or by a
        // policy needs a reader that waits to be told how much to read.
        if *width == 1
            || stages.is_empty()
            || !step.chunks.go_by_size()
            || batches.peek().is_some_and(|first| self.task.is_all_input(first))
        {
            return Box::new(batches.map(self.stages.in_turn(processors)));
        }
        let create_queue = || queue(step.plugins[0].plugin.create_reservation("the chunks between two stages"));
        let (sender, mut receiver) = create_queue();
        scope.spawn(move || self.forward(batches, &sender));
        for bound in processors {
            let (sender, next) = create_queue();
            let instances = if bound.plugin.description.stateless && bound.output.is_none() { *width } else { 1 };
            self.spawn_processor(scope, bound, instances, std::mem::replace(&mut receiver, next), sender);
        }
        Box::new(receiver)
    }

    /// Starts one instance. It starts the next of `instances` when it finds that work is waiting.
    fn spawn_processor<'scope>(
        self,
        scope: &'scope Scope<'scope, 'env>,
        bound: &'env Bound,
        instances: u32,
        input: Receiver,
        output: Sender,
    ) {
        scope.spawn(move || {
            let mut pass = self.stages.processor(bound);
            let mut spare = (instances > 1).then(|| (input.clone(), output.clone()));
            let batches = input.map(|batch| {
                if let Some((input, output)) = spare.take_if(|(input, _)| input.has_more()) {
                    self.spawn_processor(scope, bound, instances - 1, input, output);
                }
                pass(batch)
            });
            self.forward(batches, &output);
        });
    }

    fn forward(self, batches: impl Iterator<Item = Batch>, to: &Sender) {
        for batch in batches {
            let ends = batch.ends(self.task.step);
            if !to.send(batch, ends) || ends || self.stages.interrupt.is_cancelled() {
                break;
            }
        }
    }
}
