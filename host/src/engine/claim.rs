//! Taking over a step's rows of the checkpoint table, and believing them over the repository.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::checkpoint::Checkpoint;
use super::prepare::Preparing;
use super::setup::{START_OVER, Setup};
use super::with_kind;
use crate::database::{Checkpoints, Stored, Work};
use crate::refusal::refuse;
use crate::repository::{Correction, Intent};

/// A step's hold on its rows.
pub struct Claim {
    pub checkpoints: Arc<Checkpoints>,
    /// One for each stored part.
    pub corrections: Vec<Correction>,
}

impl Preparing<'_> {
    /// Fences off earlier executions, and brings `parts` to what the database has committed.
    pub fn claim_database(&self, parts: &mut [(Setup, Checkpoint)]) -> Result<Option<Claim>> {
        let (owned, runtime, target) = (&self.run.owned, &self.run.runtime, self.step.target());
        let name = target.map(|(_, grant)| grant.database.name.as_str());
        if let Some((setup, _)) =
            parts.iter().find(|(setup, checkpoint)| checkpoint.has_progress() && setup.target.as_deref() != name)
        {
            let [before, now] = [setup.target.as_deref(), name]
                .map(|name| name.map_or("no database".to_owned(), |name| format!("the database {name}")));
            refuse!("it has committed to {before}, and now writes to {now}; {START_OVER}");
        }
        let Some((_, grant)) = target else { return Ok(None) };
        let work = Work {
            job: owned.instance.job.clone(),
            identity: owned.instance.identity.clone(),
            step: self.step.name.clone(),
            instance: owned.instance.token.clone(),
            execution: owned.name().to_owned(),
            requires_exactly_once: self
                .step
                .plugins
                .iter()
                .flat_map(|plugin| &plugin.database)
                .all(|grant| grant.requires_exactly_once),
        };
        let checkpoints = Arc::new(Checkpoints::new(self.run.pool(grant, &self.step.name), work));
        let seize = || {
            let (mut transaction, rows) = runtime.block_on(checkpoints.seize(self.only))?;
            // Whoever takes over this execution after the check must wait for the rows, and seizes them last.
            let ours = runtime.block_on(owned.check()).and_then(|()| self.ours(rows, parts, &grant.database.name));
            if ours.is_ok() {
                transaction.commit()?;
            }
            transaction.roll_back();
            Ok(ours)
        };
        runtime.block_on(owned.check_lease())?;
        let rows = self.run.persist(&self.step.retry, &self.run.stop, seize).map_err(with_kind)??;
        Ok(Some(Claim { checkpoints, corrections: self.believe(&rows, parts, &grant.database.name)? }))
    }

    /// The rows to go on from. There are none if those found may be replaced.
    fn ours(&self, mut rows: Vec<Stored>, parts: &[(Setup, Checkpoint)], database: &str) -> Result<Vec<Stored>> {
        let (owned, count) = (&self.run.owned, rows.len());
        if self.only.is_some() && rows.is_empty() {
            refuse!(
                "its database {database} is not the one that the job was started with, as it lacks the step's checkpoint"
            );
        }
        rows.retain(|row| row.sequence > 0);
        let kin = self.run.runtime.block_on(owned.kin())?;
        let is_foreign = rows.iter().any(|row| !kin.contains(&row.execution));
        if rows.is_empty() || !is_foreign && !parts.is_empty() {
            return Ok(rows);
        }
        let is_finished =
            |row: &Stored| serde_json::from_str(&row.record).is_ok_and(|record: Checkpoint| record.finished.is_some());
        let finished = rows.len() == count && rows.iter().all(is_finished);
        let may_repeat = match owned.instance.intent {
            _ if parts.iter().any(|(_, checkpoint)| checkpoint.has_progress()) => false,
            _ if !is_foreign => self.past.completions > 0,
            Intent::Plain => false,
            Intent::New => finished,
            Intent::Forced => true,
        };
        if !may_repeat {
            let (what, flags) = if finished { ("all", "--new") } else { ("some", "--new --force") };
            refuse!(
                "the database {database} already holds {what} of this step's rows for these parameters, from a run that this \
                 instance has no record of: another instance, or another, a lost or a restored repository. \
                 `batchbox run {flags}` would write them again"
            );
        }
        Ok(Vec::new())
    }

    fn believe(&self, rows: &[Stored], parts: &mut [(Setup, Checkpoint)], database: &str) -> Result<Vec<Correction>> {
        let (owned, mut went_back) = (&self.run.owned, false);
        let rejects = self.run.runtime.block_on(owned.repository.reject_counts(owned.instance.id, &self.step.name))?;
        let rows: std::collections::BTreeMap<_, _> = rows.iter().map(|row| (row.part, row)).collect();
        let mut corrections = Vec::new();
        for (number, (_, checkpoint)) in (self.only.map_or(0, i64::from)..).zip(&mut *parts) {
            let recorded = checkpoint.totals;
            match rows.get(&number) {
                None if checkpoint.sequence > 0 => refuse!(
                    "the database {database} has no checkpoint of what this step has committed to it, so it is another \
                     database, or an older copy; bind the right one, or start over with `batchbox run --new --force`"
                ),
                Some(row) if row.sequence != checkpoint.sequence => {
                    let believed: Checkpoint =
                        serde_json::from_str(&row.record).context("its checkpoint in the database cannot be read")?;
                    if believed.stages.len() != checkpoint.stages.len() {
                        refuse!(
                            "the database {database} has gone back to before the step's plugins changed; {START_OVER}"
                        );
                    }
                    went_back |= believed.sequence < checkpoint.sequence;
                    checkpoint.replace(believed);
                }
                _ => {}
            }
            let (stored, skipped) = (rejects.get(&number).copied().unwrap_or(0), checkpoint.totals.skipped);
            if stored < skipped {
                refuse!(
                    "the repository lacks rejects that were committed, so it is an older copy; restore a later one"
                );
            }
            corrections.push(Correction {
                counts: checkpoint.totals - recorded,
                forget_rejects: (stored > skipped).then_some(skipped),
            });
        }
        if went_back {
            (parts[0].1.concluded, parts[0].1.delivered) = (None, false);
            self.run.note(
                &self.step.name,
                &format!("the database {database} has lost commits, so their items are written again"),
            );
        }
        Ok(corrections)
    }
}
