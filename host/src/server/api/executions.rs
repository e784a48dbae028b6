//! Running jobs, and what has run.

use std::collections::BTreeMap;
use std::io::{BufWriter, Seek, Write};
use std::time::Duration;

use anyhow::Result;
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Refusal;
use crate::operator::{
    Checked, Definition, Execution, ExecutionId, LogEntry, Preview, RETENTION, Rank, Reject, Report, Request, Sample,
    age,
};
use crate::refusal::refuse;
use crate::server::body::JsonArray;
use crate::server::call::Call;
use crate::server::call::download;
use crate::server::route::{Json, Query};

/// Each value is text, a number or a truth value.
type Parameters = BTreeMap<String, Value>;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Submission {
    /// A published job's name. With `text`, a file's name, which tells TOML from job XML.
    pub job: String,
    /// A job file to run without publishing it. That takes the role admin.
    pub text: Option<String>,
    pub parameters: Parameters,
    /// Start another instance, although one has these parameters.
    pub new: bool,
    /// Resume although a processor's or a writer's input has changed. With `new`, start although the other instance is
    /// unfinished and has committed rows to a database.
    pub force: bool,
    /// How many records a preview reads. 5 by default, and 1,000 at most.
    pub items: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Queued {
    pub execution: ExecutionId,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Restart {
    pub parameters: Parameters,
    /// Resume although a processor's or a writer's input has changed.
    pub force: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    job: Option<String>,
    limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    pub limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Purge {
    /// As in `30d`. 90 days by default.
    older_than: Option<String>,
}

fn texts(parameters: &Parameters) -> Result<Vec<(String, String)>> {
    let text = |(name, value): (&String, &Value)| match value {
        Value::String(text) => Ok((name.clone(), text.clone())),
        Value::Number(_) | Value::Bool(_) => Ok((name.clone(), value.to_string())),
        _ => refuse!("the parameter `{name}` must be text, a number or a truth value"),
    };
    parameters.iter().map(text).collect()
}

impl Submission {
    fn request(&self, call: &Call) -> Result<Request> {
        if self.text.is_some() && call.token.role < Rank::Admin {
            refuse!(Forbidden: "a job that is not published takes the role admin");
        } else if self.text.is_none() && self.job.is_empty() {
            refuse!("expected `job`, the name of a published job");
        }
        Ok(Request { job: self.job.clone().into(), text: self.text.clone(), parameters: texts(&self.parameters)? })
    }
}

pub async fn run(call: Call, Json(submission): Json<Submission>) -> Result<Json<Queued>> {
    let execution = call.operator.enqueue_run(&submission.request(&call)?, submission.new, submission.force).await?;
    let kind = if submission.text.is_some() { "the unpublished " } else { "" };
    queued(&call, execution, format!("queued {kind}{}", submission.job)).await
}

pub async fn restart(call: Call, Json(Restart { parameters, force }): Json<Restart>) -> Result<Json<Queued>> {
    let execution = call.operator.enqueue_restart(call.id()?, &texts(&parameters)?, force).await?;
    queued(&call, execution, format!("restarted execution {}", call.id()?)).await
}

async fn queued(call: &Call, execution: ExecutionId, deed: String) -> Result<Json<Queued>> {
    call.server.news.notify_one();
    call.did(format!("{deed} as execution {execution}")).await;
    Ok(Json(Queued { execution }))
}

pub async fn check(call: Call, Json(submission): Json<Submission>) -> Result<Json<Checked>> {
    call.operator.check(&submission.request(&call)?).await.map(Json)
}

pub async fn preview(call: Call, Json(submission): Json<Submission>) -> Result<Json<Vec<Preview>>> {
    call.operator.preview(&submission.request(&call)?, submission.items.unwrap_or(5).clamp(1, 1000)).await.map(Json)
}

pub async fn list(call: Call, Query(Selection { job, limit }): Query<Selection>) -> Result<JsonArray<Execution>> {
    let mut executions = JsonArray::new();
    let limit = limit.unwrap_or(100).min(10_000);
    let repository = call.operator.repository().await?;
    repository.visit_executions(job.as_deref(), limit, |execution| executions.push(execution)).await?;
    Ok(executions)
}

pub async fn show(call: Call, (): ()) -> Result<Json<Report>> {
    call.operator.report(call.id()?).await.map(Json)
}

pub async fn job(call: Call, (): ()) -> Result<Json<Definition>> {
    call.operator.definition_for(call.id()?).await.map(Json)
}

pub async fn logs(call: Call, (): ()) -> Result<JsonArray<LogEntry>> {
    let mut entries = JsonArray::new();
    call.operator.visit_log(call.id()?, |entry| entries.push(entry)).await?;
    Ok(entries)
}

pub async fn progress(call: Call, (): ()) -> Result<Json<Vec<Sample>>> {
    call.operator.samples(call.id()?).await.map(Json)
}

/// A JSON array with one on each line. There may be millions, so they pass through a file.
pub async fn rejects(call: Call, Query(Limit { limit }): Query<Limit>) -> Result<Response> {
    let (mut out, mut before) = (BufWriter::new(tempfile::tempfile()?), "");
    write!(out, "[")?;
    let add = |reject: &Reject| {
        let line = serde_json::to_string(reject)?;
        Ok(write!(out, "{}\n{line}", std::mem::replace(&mut before, ","))?)
    };
    call.operator.rejects(call.id()?, limit.map_or(usize::MAX, |limit| limit as usize), add).await?;
    writeln!(out, "\n]")?;
    let mut file = out.into_inner()?;
    let length = file.stream_position()?;
    file.rewind()?;
    Ok(download(file.into(), length))
}

/// It does not wait.
pub async fn stop(call: Call, (): ()) -> Result<Json<Report>> {
    let report = call.operator.stop(call.id()?, Duration::ZERO).await?;
    call.did(format!("stopped execution {}", call.id()?)).await;
    Ok(Json(report))
}

pub async fn abandon(call: Call, (): ()) -> Result<Json<Report>> {
    let report = call.operator.abandon(call.id()?).await?;
    call.did(format!("abandoned execution {}", call.id()?)).await;
    Ok(Json(report))
}

pub async fn purge(call: Call, Json(Purge { older_than }): Json<Purge>) -> Result<Json<Value>> {
    let older_than = older_than.as_deref().unwrap_or(RETENTION);
    let purged = call.operator.purge(age(older_than).map_err(|why| Refusal(why.to_owned()))?).await?;
    call.did(format!("purged {purged} instances older than {older_than}")).await;
    Ok(Json(json!({ "purged": purged })))
}
