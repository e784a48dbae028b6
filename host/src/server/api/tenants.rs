//! Tenants, their tokens, and their accounts.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::executions::Limit;
use crate::operator::{Deed, Quotas, Rank, Tenant, Token, Usage};
use crate::server::body::JsonArray;
use crate::server::call::Call;
use crate::server::route::{Json, Query};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTenant {
    pub name: String,
    /// Those that are not to have their defaults.
    #[serde(default)]
    #[schemars(with = "Quotas")]
    pub quotas: Map<String, Value>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub role: Rank,
    /// Who has it, for the audit trail.
    #[serde(default)]
    pub label: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Secret {
    #[serde(flatten)]
    pub token: Token,
    /// It is told only this once.
    pub secret: String,
}

pub async fn me(call: Call, (): ()) -> Result<Json<Token>> {
    Ok(Json(call.token))
}

pub async fn list(call: Call, (): ()) -> Result<Json<Vec<Tenant>>> {
    call.operator.repository().await?.tenants().await.map(Json)
}

pub async fn create(call: Call, Json(NewTenant { name, quotas }): Json<NewTenant>) -> Result<Json<Tenant>> {
    let tenant = call.operator.create_tenant(&name, quotas).await?;
    call.did(format!("created the tenant {name}")).await;
    Ok(Json(tenant))
}

pub async fn change(call: Call, Json(quotas): Json<Map<String, Value>>) -> Result<Json<Tenant>> {
    let tenant = call.operator.change_quotas(call.name(), quotas.clone()).await?;
    call.server.news.notify_one();
    call.did(format!("gave the tenant {} the quotas {}", tenant.name, Value::from(quotas))).await;
    Ok(Json(tenant))
}

pub async fn usage(call: Call, (): ()) -> Result<Json<Usage>> {
    call.operator.usage().await.map(Json)
}

pub async fn audit(call: Call, Query(Limit { limit }): Query<Limit>) -> Result<JsonArray<Deed>> {
    let mut entries = JsonArray::new();
    let limit = limit.unwrap_or(100).min(100_000);
    call.operator.repository().await?.visit_audit_trail(limit, |entry| entries.push(entry)).await?;
    Ok(entries)
}

pub async fn tokens(call: Call, (): ()) -> Result<Json<Vec<Token>>> {
    call.operator.repository().await?.tokens().await.map(Json)
}

pub async fn create_token(call: Call, Json(NewToken { role, label }): Json<NewToken>) -> Result<Json<Secret>> {
    let (token, secret) = call.operator.create_token(role, &label).await?;
    call.did(format!("created the token {} with the role {role}", token.id)).await;
    Ok(Json(Secret { token, secret }))
}

pub async fn revoke(call: Call, (): ()) -> Result<Json<Token>> {
    let token = call.operator.repository().await?.revoke_token(call.name()).await?;
    call.did(format!("revoked the token {}", token.id)).await;
    Ok(Json(token))
}

pub async fn workers(call: Call, (): ()) -> Result<Json<Vec<crate::operator::Worker>>> {
    call.operator.repository().await?.workers().await.map(Json)
}
