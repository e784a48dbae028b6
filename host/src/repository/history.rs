//! Reading what has run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use sqlx::any::AnyRow;
use sqlx::{AnyExecutor, Row, query};

use super::{
    Counts, Course, Execution, ExecutionId, InstanceId, PartitionExecution, PluginRecord, Repository, StepExecution,
    time,
};
use crate::refusal::refuse;

macro_rules! executions {
    ($rest:literal) => {
        query(concat!("SELECT e.* FROM execution e ", $rest))
    };
}

impl Repository {
    pub async fn execution(&self, id: ExecutionId) -> Result<Execution> {
        match executions!("WHERE e.id = $1 AND e.tenant = $2")
            .bind(id.0)
            .bind(&*self.tenant)
            .fetch_optional(&self.pool)
            .await?
        {
            Some(row) => execution(&row),
            None => refuse!(Missing: "there is no execution {id}"),
        }
    }

    /// The last execution of the newest instance with this identity.
    pub async fn latest_by_identity(&self, job: &str, identity: &str) -> Result<Option<Execution>> {
        latest_by_identity(&self.pool, job, identity).await
    }

    /// The last executions of a job's instances that are running, or have most recently failed or stopped. Each is the
    /// newest with its identity.
    pub async fn open_or_once_cut(&self, job: &str) -> Result<Vec<Execution>> {
        // The `|| ''` keeps it from the index of all of the job's executions.
        let query = executions!(
            "WHERE e.id IN (SELECT (SELECT max(id) FROM execution WHERE instance = i.id) FROM instance i
                WHERE i.id IN (SELECT instance FROM (SELECT instance FROM execution WHERE tenant = $1 AND job = $2
                        AND status IN ('FAILED', 'STOPPED') ORDER BY id DESC LIMIT 100) cut
                    UNION SELECT instance FROM execution WHERE tenant = $1 AND job || '' = $2 AND ended IS NULL
                        AND status IN ('STARTING', 'STARTED', 'STOPPING'))
                AND i.id = (SELECT max(id) FROM instance WHERE job = i.job AND identity = i.identity))"
        );
        query.bind(&*self.tenant).bind(job).fetch_all(&self.pool).await?.iter().map(execution).collect()
    }

    /// The instances of a job, the newest first.
    pub async fn list_instances(&self, job: &str) -> Result<Vec<InstanceId>> {
        let select = sqlx::query_scalar("SELECT id FROM instance WHERE job = $1 AND tenant = $2 ORDER BY id DESC");
        let ids = select.bind(job).bind(&*self.tenant).fetch_all(&self.pool).await?;
        Ok(ids.into_iter().map(InstanceId).collect())
    }

    /// The first `max_count` distinct warnings in an execution's log, each with its step and source.
    pub async fn list_warnings(&self, id: ExecutionId, max_count: usize) -> Result<Vec<String>> {
        let select = sqlx::query_as::<_, (String, String, String)>(
            "SELECT step, source, message FROM log WHERE execution = $1 AND level = 'warn'
             GROUP BY step, source, message ORDER BY min(time), min(number) LIMIT $2",
        );
        let rows = select.bind(id.0).bind(max_count as i64).fetch_all(&self.pool).await?;
        let format_row = |(step, source, message): (String, String, String)| match source.as_str() {
            "batchbox" => format!("{step}: {message}"),
            _ => format!("{step}, {source}: {message}"),
        };
        Ok(rows.into_iter().map(format_row).collect())
    }

    pub async fn latest_of(&self, instance: InstanceId) -> Result<Execution> {
        latest_of(&self.pool, instance).await
    }

    /// The execution of the same instance that came next.
    pub async fn successor(&self, of: &Execution) -> Result<Option<ExecutionId>> {
        let select = sqlx::query_scalar("SELECT min(id) FROM execution WHERE instance = $1 AND id > $2");
        let next: Option<i64> = select.bind(of.instance.0).bind(of.id.0).fetch_one(&self.pool).await?;
        Ok(next.map(ExecutionId))
    }

    /// What [`super::Record::Sample`] has stored, the oldest first.
    pub async fn samples<T: DeserializeOwned + Default>(&self, id: ExecutionId) -> Result<Vec<T>> {
        let select = query("SELECT progress FROM sample WHERE execution = $1 ORDER BY time").bind(id.0);
        select.fetch_all(&self.pool).await?.iter().map(|row| json(row, "progress")).collect()
    }

    /// The steps of all of an instance's executions, in the order that they started.
    pub async fn step_executions(&self, instance: InstanceId) -> Result<Vec<StepExecution>> {
        let select = query(
            "SELECT s.* FROM execution e JOIN step_execution s ON s.execution = e.id
             WHERE e.instance = $1 ORDER BY s.execution, s.started, s.step",
        );
        let steps = select.bind(instance.0).fetch_all(&self.pool).await?;
        let select = query(
            "SELECT p.* FROM execution e JOIN part_execution p ON p.execution = e.id
             WHERE e.instance = $1 ORDER BY p.number",
        );
        let key = |row: &AnyRow| anyhow::Ok((row.try_get::<i64, _>("execution")?, row.try_get::<String, _>("step")?));
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for part in select.bind(instance.0).fetch_all(&self.pool).await? {
            parts.entry(key(&part)?).or_default().push(part);
        }
        steps.iter().map(|step| step_execution(step, &parts.remove(&key(step)?).unwrap_or_default())).collect()
    }
}

pub(super) async fn latest_by_identity(
    on: impl AnyExecutor<'_>,
    job: &str,
    identity: &str,
) -> Result<Option<Execution>> {
    let query = executions!(
        "WHERE e.instance = (SELECT max(id) FROM instance WHERE job = $1 AND identity = $2) ORDER BY e.id DESC LIMIT 1"
    );
    query.bind(job).bind(identity).fetch_optional(on).await?.as_ref().map(execution).transpose()
}

pub(super) async fn latest_of(on: impl AnyExecutor<'_>, instance: InstanceId) -> Result<Execution> {
    execution(&executions!("WHERE e.instance = $1 ORDER BY e.id DESC LIMIT 1").bind(instance.0).fetch_one(on).await?)
}

/// Reads an enum by the name that serde gives its case.
pub(super) fn case<T: DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(row.try_get::<String, _>(column)?))?)
}

pub(super) fn json<T: DeserializeOwned + Default>(row: &AnyRow, column: &str) -> Result<T> {
    let text: Option<String> = row.try_get(column)?;
    Ok(text.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
}

fn course(row: &AnyRow) -> Result<Course> {
    let status: super::Status = case(row, "status")?;
    Ok(Course {
        status,
        exit_status: row.try_get::<Option<String>, _>("exit_status")?.unwrap_or(status.to_string()),
        error: row.try_get("error")?,
        started: time(row, "started")?,
        ended: time(row, "ended")?,
    })
}

pub(super) fn execution(row: &AnyRow) -> Result<Execution> {
    Ok(Execution {
        id: ExecutionId(row.try_get("id")?),
        instance: InstanceId(row.try_get("instance")?),
        job: row.try_get("job")?,
        course: course(row)?,
        restartable: row.try_get::<i64, _>("restartable")? == 1,
        job_text: row.try_get("job_text")?,
        job_file: row.try_get::<String, _>("job_file")?.into(),
        parameters: json(row, "parameters")?,
        restart_at: row.try_get("restart_at")?,
    })
}

fn step_execution(row: &AnyRow, parts: &[AnyRow]) -> Result<StepExecution> {
    let partitions = parts.iter().map(partition_execution).collect::<Result<Vec<_>>>()?;
    let (partitioned, mut seen) = (row.try_get::<i64, _>("partitioned")? == 1, BTreeSet::new());
    let mut plugins: Vec<_> = partitions.iter().flat_map(|partition| &partition.plugins).cloned().collect();
    if partitioned {
        plugins.retain(|plugin| seen.insert((plugin.stage, plugin.digest.clone())));
        plugins.iter_mut().for_each(|plugin| (plugin.first_chunk, plugin.last_chunk) = (None, None));
    }
    Ok(StepExecution {
        execution: ExecutionId(row.try_get("execution")?),
        name: row.try_get("step")?,
        course: course(row)?,
        resumed: row.try_get::<i64, _>("resumed")? == 1,
        counts: partitions.iter().map(|partition| partition.counts).sum(),
        published: json(row, "published")?,
        plugins,
        partitions: if partitioned { partitions } else { Vec::new() },
    })
}

pub(super) fn partition_execution(row: &AnyRow) -> Result<PartitionExecution> {
    let counts = Counts {
        read: row.try_get("read")?,
        written: row.try_get("written")?,
        filtered: row.try_get("filtered")?,
        skipped: row.try_get("skipped")?,
        commits: row.try_get("commits")?,
        rollbacks: row.try_get("rollbacks")?,
    };
    let mut plugins: Vec<PluginRecord> = json(row, "plugins")?;
    let end = plugins.iter().filter_map(|plugin| plugin.first_chunk).min().map(|first| first + counts.commits);
    for index in 0..plugins.len() {
        let successor = plugins[index + 1..].iter().find(|later| later.stage == plugins[index].stage);
        let next = successor.map_or(end, |later| later.first_chunk);
        plugins[index].last_chunk = next.filter(|_| next > plugins[index].first_chunk).map(|next| next - 1);
    }
    Ok(PartitionExecution {
        number: row.try_get("number")?,
        worker: row.try_get("worker")?,
        course: course(row)?,
        counts,
        plugins,
    })
}
