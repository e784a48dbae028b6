//! A part that is one call.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use batchbox_items::Error;
use tokio_util::sync::CancellationToken;

use super::checkpoint::{Checkpoint, Saved};
use super::commit::Sealed;
use super::judge::{Judge, Setback};
use super::stage::Stage;
use super::task::Task;
use crate::capability::files::{Files, Staged};
use crate::capability::step::Save;
use crate::lock;
use crate::repository::{Counts, Status};
use crate::sandbox::{Batchlet, Instance};

/// Runs the batchlet, and commits its output unless it was stopped.
pub fn run(task: &Task, from: &Checkpoint, judge: &mut Judge) -> Result<(), Setback> {
    let (bound, interrupt) = (&task.bound[0], CancellationToken::new());
    let mut grants = bound.grants(&from.stages[0]);
    grants.step.save = (!bound.plugin.description.stateless).then(|| save(task, grants.files.clone()));
    let told_to_stop = grants.step.told_to_stop.clone();

    let grace = task.run().runtime.spawn({
        let (stop, grace, interrupt) = (task.stop.clone(), task.step.stop_grace, interrupt.clone());
        async move {
            stop.cancelled().await;
            tokio::time::sleep(grace).await;
            interrupt.cancel();
        }
    });
    let ran =
        Stage::<Batchlet>::open_with(bound, grants, &from.stages[0], interrupt.clone()).and_then(|mut batchlet| {
            let finished = Some(batchlet.call(Instance::run)?.unwrap_or(Status::Completed.to_string()));
            batchlet.mark_effects()?;
            Ok(Sealed { stages: vec![batchlet.take_saved()], finished, ..Sealed::default() })
        });
    grace.abort();
    match ran {
        _ if told_to_stop.load(Ordering::Relaxed) => Ok(()),
        Ok(sealed) => task.commit(sealed, judge),
        Err(_) if interrupt.is_cancelled() => Ok(()),
        Err(fault) => Err(judge.setback(&fault)),
    }
}

/// What `step.save` does. It waits for the disk, as the batchlet may next do what cannot be undone.
fn save(task: &Task, files: Files) -> Save {
    let (commits, target, number) = (task.crew.commits.clone(), task.target.clone(), task.number);
    let run = task.crew.run.clone();
    let step = task.part.step.clone();
    Arc::new(move |state, published| {
        let (inputs, output) =
            (lock(&files.inputs).take_marks()?, files.output.as_deref().map(Staged::mark).unwrap_or_default());
        let stages = vec![Saved { state: Some(state.into()), inputs, output, published, ..Saved::default() }];
        let sealed = Sealed { stages, counts: Counts { commits: 1, ..Counts::default() }, ..Sealed::default() };
        // This thread is inside the guest's call on the runtime, where it must not block on that again.
        let commit = || match &target {
            Some(target) => target.commit(sealed).map(|committed| committed.map_err(|fault| fault.error)),
            None => commits.add(number, sealed).and_then(|()| commits.flush()).map(Ok),
        };
        let committed = std::thread::scope(|scope| crate::join(scope.spawn(commit)));
        committed.map_err(|cause| Error::new("io.commit", format!("{cause:#}")))??;
        run.record_progress(&step);
        Ok(())
    })
}
