//! One request to the API, and its answer.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::Server;
use super::body::{BodyTimeout, stream_file};
use crate::Denial;
use crate::operator::{ExecutionId, Operator, Token};
use crate::store::is_host_fault;

pub struct Call {
    pub server: Arc<Server>,
    pub operator: Operator,
    pub token: Token,
    /// What stands for `{name}` and the like in the route's path.
    pub path: HashMap<String, String>,
}

impl Call {
    /// The one part of the path that varies.
    pub fn name(&self) -> &str {
        self.path.values().next().map_or("", String::as_str)
    }

    pub fn id(&self) -> Result<ExecutionId> {
        self.name().parse().ok().with_context(|| format!("{:?} is not the number of an execution", self.name()))
    }

    /// Adds to the audit trail. What was done stays done if that fails.
    pub async fn did(&self, deed: String) {
        let Token { id, label, tenant, .. } = &self.token;
        let is_own = self.server.master.is_some();
        let who = if is_own {
            label.clone()
        } else {
            format!("{} {id} {label}", if tenant.is_empty() { "platform token" } else { "token" })
        };
        let audit = async { self.operator.repository().await?.audit(who.trim_end(), &deed).await };
        audit.await.unwrap_or_else(|error| tracing::error!(who, deed, "cannot add to the audit trail: {error:#}"));
    }
}

fn json(status: StatusCode, text: String) -> Response {
    (status, [("content-type", "application/json")], text).into_response()
}

pub fn problem(status: StatusCode, why: &str) -> Response {
    let mut response = json(status, serde_json::json!({ "status": "REFUSED", "error": why }).to_string());
    let (name, value) = match status {
        StatusCode::UNAUTHORIZED => ("www-authenticate", "Bearer"),
        StatusCode::TOO_MANY_REQUESTS => ("retry-after", "1"),
        _ => return response,
    };
    response.headers_mut().insert(name, axum::http::HeaderValue::from_static(value));
    response
}

pub fn no_token() -> Response {
    problem(
        StatusCode::UNAUTHORIZED,
        "this takes a token that is not revoked, as in BATCHBOX_TOKEN or `Authorization: Bearer`",
    )
}

pub fn failure(error: &anyhow::Error) -> Response {
    let status = match error.downcast_ref() {
        Some(Denial::Missing(_)) => StatusCode::NOT_FOUND,
        Some(Denial::Forbidden(_)) => StatusCode::FORBIDDEN,
        Some(Denial::TooLarge(_)) => StatusCode::PAYLOAD_TOO_LARGE,
        Some(Denial::TooMany(_)) => StatusCode::TOO_MANY_REQUESTS,
        None if error.is::<BodyTimeout>() => StatusCode::REQUEST_TIMEOUT,
        None if is_host_fault(error) => {
            tracing::error!("{error:#}");
            return problem(StatusCode::SERVICE_UNAVAILABLE, "the server cannot do that now; its log says why");
        }
        None => StatusCode::BAD_REQUEST,
    };
    problem(status, &format!("{error:#}"))
}

pub async fn no_route(State(server): State<Arc<Server>>, headers: HeaderMap) -> Response {
    match server.token(&headers).await {
        Ok(Some(_)) => problem(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them"),
        Ok(None) => no_token(),
        Err(error) => failure(&error),
    }
}

/// A file to save, which no browser will show.
pub fn download(file: tokio::fs::File, length: u64) -> Response {
    let headers = [("content-type", "application/octet-stream"), ("content-disposition", "attachment")];
    (headers, [("content-length", length.to_string())], stream_file(file)).into_response()
}
