//! Published jobs, and their schedules.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operator::{Definition, PublishedJob, Rule, Schedule};
use crate::server::call::Call;
use crate::server::route::Json;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Publication {
    /// Its file's name, which tells TOML from job XML.
    #[serde(default)]
    pub file: String,
    pub text: String,
}

pub async fn list(call: Call, (): ()) -> Result<Json<Vec<PublishedJob>>> {
    call.operator.repository().await?.published_jobs().await.map(Json)
}

pub async fn publish(call: Call, Json(Publication { file, text }): Json<Publication>) -> Result<Json<PublishedJob>> {
    let job = call.operator.publish(&file, text).await?;
    call.did(format!("published the job {}", job.name)).await;
    Ok(Json(job))
}

pub async fn read(call: Call, (): ()) -> Result<Json<Definition>> {
    call.operator.definition(call.name()).await.map(Json)
}

pub async fn remove(call: Call, (): ()) -> Result<Json<PublishedJob>> {
    let job = call.operator.unpublish(call.name()).await?;
    call.did(format!("removed the job {}", job.name)).await;
    Ok(Json(job))
}

pub async fn schedules(call: Call, (): ()) -> Result<Json<Vec<Schedule>>> {
    call.operator.schedules().await.map(Json)
}

pub async fn schedule(call: Call, Json(rule): Json<Rule>) -> Result<Json<Schedule>> {
    let set = call.operator.set_schedule(call.name(), rule).await?;
    call.did(format!(
        "set the schedule {} to run {} at {} in {}",
        set.name, set.rule.job, set.rule.cron, set.rule.zone
    ))
    .await;
    Ok(Json(set))
}

pub async fn unschedule(call: Call, (): ()) -> Result<Json<Schedule>> {
    let removed = call.operator.remove_schedule(call.name()).await?;
    call.did(format!("removed the schedule {}", removed.name)).await;
    Ok(Json(removed))
}
