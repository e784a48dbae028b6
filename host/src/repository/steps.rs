//! What an owner records as its steps run. The engine alone knows what is in a setup or a checkpoint.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use sqlx::{query, query_as};

use super::rows::{for_rows, row, storable};
use super::{
    Counts, Course, Ending, InstanceId, Owned, PluginRecord, Published, Reject, Repository, Status, Transaction,
    rejects,
};

pub struct StoredPart {
    pub setup: String,
    pub checkpoint: String,
}

pub struct NewPart {
    pub stored: StoredPart,
    /// As JSON, the plugins that will work on it; `None` if it has finished already.
    pub plugins: Option<String>,
    pub correction: Correction,
}

/// How a part's history differs from what its target database says was committed.
#[derive(Clone, Copy, Default)]
pub struct Correction {
    /// What the last execution did beyond its record.
    pub counts: Counts,
    /// The number of its first reject that was rolled back.
    pub forget_rejects: Option<i64>,
}

pub struct Beginning {
    pub step: String,
    pub at: Timestamp,
    /// Whether it goes on with an earlier execution's work.
    pub resumed: bool,
    /// Whether to forget the parts and rejects that it has.
    pub afresh: bool,
    pub partitioned: bool,
    /// In plan order. There are none if it could not be set up.
    pub parts: Vec<NewPart>,
}

/// What a commit holds of one part.
pub struct PartCommit {
    pub number: i64,
    pub checkpoint: String,
    /// These two are of this execution so far.
    pub counts: Counts,
    pub course: Course,
    /// The number of its first stored reject that was rolled back.
    pub forget_rejects: Option<i64>,
}

impl Repository {
    /// In plan order.
    pub async fn parts(&self, instance: InstanceId, step: &str) -> Result<Vec<StoredPart>> {
        let select = query_as("SELECT setup, checkpoint FROM part WHERE instance = $1 AND step = $2 ORDER BY number");
        let rows = select.bind(instance.0).bind(step).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(setup, checkpoint)| StoredPart { setup, checkpoint }).collect())
    }

    /// Those of all of an instance's steps.
    pub async fn all_parts(&self, instance: InstanceId) -> Result<Vec<StoredPart>> {
        let select = query_as("SELECT setup, checkpoint FROM part WHERE instance = $1").bind(instance.0);
        let rows = select.fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(setup, checkpoint)| StoredPart { setup, checkpoint }).collect())
    }

    /// The names of an instance's steps in the order of their latest starts, each with whether that has completed.
    pub async fn list_latest_steps(&self, instance: InstanceId) -> Result<Vec<(String, bool)>> {
        let select = query_as::<_, (String, String)>(
            "SELECT s.step, s.status FROM execution e JOIN step_execution s ON s.execution = e.id
             WHERE e.instance = $1 ORDER BY s.execution DESC, s.started DESC, s.step DESC",
        );
        let mut rows = select.bind(instance.0).fetch_all(&self.pool).await?;
        let mut seen = BTreeSet::new();
        rows.retain(|(step, _)| seen.insert(step.clone()));
        Ok(rows.into_iter().rev().map(|(step, status)| (step, status == "COMPLETED")).collect())
    }
}

impl Owned {
    pub(super) async fn begin_step(&self, transaction: &mut Transaction, beginning: &Beginning) -> Result<()> {
        let &Beginning { ref step, at, resumed, afresh, partitioned, ref parts } = beginning;
        let (step, execution, instance) = (step.as_str(), self.execution.0, self.instance.id.0);
        let insert = "INSERT INTO step_execution (execution, step, resumed, partitioned, status, started) VALUES ?";
        let begun = row![execution, step, i64::from(resumed), i64::from(partitioned), "STARTED", at.as_microsecond()];
        for_rows(transaction, insert, [begun].into_iter()).await?;
        if afresh {
            for forget in [
                "DELETE FROM part WHERE instance = $1 AND step = $2",
                "DELETE FROM reject WHERE instance = $1 AND step = $2",
            ] {
                query(forget).bind(instance).bind(step).execute(&mut **transaction).await?;
            }
        }
        let upsert = "INSERT INTO part (instance, step, number, setup, checkpoint) VALUES ?
            ON CONFLICT (instance, step, number)
            DO UPDATE SET setup = excluded.setup, checkpoint = excluded.checkpoint";
        let stored = (0..).zip(parts).map(|(number, NewPart { stored, .. })| {
            row![instance, step, number, stored.setup.as_str(), stored.checkpoint.as_str()]
        });
        for_rows(transaction, upsert, stored).await?;
        for (number, part) in (0..).zip(parts) {
            self.correct(transaction, step, number, part.correction).await?;
        }
        let running =
            (0..).zip(parts).filter_map(|(number, part)| Some(row![execution, step, number, part.plugins.as_deref()?]));
        for_rows(transaction, "INSERT INTO part_execution (execution, step, number, plugins) VALUES ?", running)
            .await?;
        Ok(())
    }

    pub(super) async fn take_over(
        &self,
        on: &mut Transaction,
        step: &str,
        part: i64,
        stored: &StoredPart,
    ) -> Result<()> {
        let update =
            query("UPDATE part SET setup = $4, checkpoint = $5 WHERE instance = $1 AND step = $2 AND number = $3");
        let update = update.bind(self.instance.id.0).bind(step).bind(part).bind(&stored.setup).bind(&stored.checkpoint);
        Ok(update.execute(&mut **on).await.map(drop)?)
    }

    pub(super) async fn correct(
        &self,
        transaction: &mut Transaction,
        step: &str,
        part: i64,
        correction: Correction,
    ) -> Result<()> {
        if let Some(first) = correction.forget_rejects {
            rejects::forget(transaction, self.instance.id, step, part, first).await?;
        }
        if correction.counts == Counts::default() {
            return Ok(());
        }
        let update = "UPDATE part_execution SET
                read = read + v.column4, written = written + v.column5, filtered = filtered + v.column6,
                skipped = skipped + v.column7, commits = commits + v.column8, rollbacks = rollbacks + v.column9
            FROM (VALUES ?) AS v WHERE step = v.column2 AND number = v.column3 AND execution = (
                SELECT max(e.id) FROM execution e JOIN part_execution p ON p.execution = e.id
                WHERE e.instance = v.column1 AND p.step = v.column2 AND p.number = v.column3)";
        let Counts { read, written, filtered, skipped, commits, rollbacks } = correction.counts;
        let row = row![self.instance.id.0, step, part, read, written, filtered, skipped, commits, rollbacks];
        for_rows(transaction, update, [row].into_iter()).await
    }

    pub(super) async fn commit(
        &self,
        transaction: &mut Transaction,
        step: &str,
        parts: &[PartCommit],
        rejects: &[Reject],
    ) -> Result<()> {
        let (execution, instance) = (self.execution.0, self.instance.id.0);
        let update = "UPDATE part SET checkpoint = v.column4 FROM (VALUES ?) AS v
            WHERE instance = v.column1 AND step = v.column2 AND number = v.column3";
        for_rows(
            transaction,
            update,
            parts.iter().map(|part| row![instance, step, part.number, part.checkpoint.as_str()]),
        )
        .await?;

        let update = "UPDATE part_execution SET
                status = v.column4, exit_status = v.column5, error = v.column6, started = v.column7, ended = v.column8,
                read = v.column9, written = v.column10, filtered = v.column11, skipped = v.column12,
                commits = v.column13, rollbacks = v.column14
            FROM (VALUES ?) AS v WHERE execution = v.column1 AND step = v.column2 AND number = v.column3";
        // One that has not started here may have done so on a worker.
        let started = parts.iter().filter(|part| part.course.status != Status::Starting);
        let rows = started.map(|PartCommit { number, counts, course, .. }| {
            let Counts { read, written, filtered, skipped, commits, rollbacks } = *counts;
            let [started, ended] = [course.started, course.ended].map(|time| time.map(Timestamp::as_microsecond));
            let (status, exit_status) = (course.status.to_string(), ended.map(|_| course.exit_status.clone()));
            row![
                execution,
                step,
                *number,
                status,
                exit_status,
                course.error.clone(),
                started,
                ended,
                read,
                written,
                filtered,
                skipped,
                commits,
                rollbacks
            ]
        });
        for_rows(transaction, update, rows).await?;

        for (part, first) in parts.iter().filter_map(|part| Some((part.number, part.forget_rejects?))) {
            rejects::forget(transaction, self.instance.id, step, part, first).await?;
        }
        rejects::insert(transaction, self.instance.id, rejects).await?;
        Ok(())
    }

    pub(super) async fn swapped(
        &self,
        transaction: &mut Transaction,
        step: &str,
        part: i64,
        plugins: &[PluginRecord],
    ) -> Result<()> {
        let update = query("UPDATE part_execution SET plugins = $1 WHERE execution = $2 AND step = $3 AND number = $4");
        let update = update.bind(serde_json::to_string(plugins)?).bind(self.execution.0).bind(step).bind(part);
        Ok(update.execute(&mut **transaction).await.map(drop)?)
    }

    pub(super) async fn end_step(
        &self,
        transaction: &mut Transaction,
        step: &str,
        ending: &Ending,
        published: &Published,
        at: Timestamp,
    ) -> Result<()> {
        query(
            "UPDATE step_execution SET status = $1, exit_status = $2, error = $3, published = $4, ended = $5
             WHERE execution = $6 AND step = $7",
        )
        .bind(ending.status.to_string())
        .bind(storable(&ending.exit_status))
        .bind(ending.error.as_deref().map(storable))
        .bind(serde_json::to_string(published)?)
        .bind(at.as_microsecond())
        .bind(self.execution.0)
        .bind(step)
        .execute(&mut **transaction)
        .await?;
        if ending.status != Status::Completed {
            let unfinished = query(
                "UPDATE part_execution SET status = 'STOPPED', ended = $1, owner = NULL
                 WHERE execution = $2 AND step = $3 AND ended IS NULL",
            );
            unfinished.bind(at.as_microsecond()).bind(self.execution.0).bind(step).execute(&mut **transaction).await?;
        }
        Ok(())
    }
}
