//! `/healthz`, and `/metrics` in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::Server;
use super::call::Call;
use crate::lock;
use crate::operator::{Load, Status};

/// Each with its type and its meaning.
const SERIES: [(&str, &str, &str); 6] = [
    ("http_requests_total", "counter", "Requests that this server has answered."),
    ("executions_ended_total", "counter", "Executions that this server has run."),
    ("executions_running", "gauge", "On all servers and workers."),
    ("executions_queued", "gauge", "Waiting for their turn."),
    ("plugin_cpu_seconds_total", "counter", "In this server."),
    ("plugin_memory_bytes", "gauge", "In this server."),
];

/// By series and labels.
#[derive(Default)]
pub struct Metrics(Mutex<BTreeMap<(&'static str, String), f64>>);

/// A tenant's name needs no escapes.
fn of(tenant: &str) -> String {
    format!("tenant=\"{tenant}\"")
}

impl Metrics {
    fn add(&self, series: &'static str, labels: String, more: f64) {
        *lock(&self.0).entry((series, labels)).or_default() += more;
    }

    pub fn count_request(&self, status: u16) {
        self.add("http_requests_total", format!("status=\"{status}\""), 1.0);
    }

    pub fn count_execution(&self, tenant: &str, status: Status) {
        self.add("executions_ended_total", format!("{},status=\"{status}\"", of(tenant)), 1.0);
    }

    pub fn count_load(&self, Load { tenant, memory, cpu }: &Load) {
        self.add("plugin_cpu_seconds_total", of(tenant), cpu.as_secs_f64());
        lock(&self.0).insert(("plugin_memory_bytes", of(tenant)), *memory as f64);
    }
}

pub async fn metrics(call: Call, (): ()) -> Result<Response> {
    let waiting = call.operator.repository().await?.waiting().await?;
    let (mut values, mut text) = (lock(&call.server.metrics.0).clone(), String::new());
    for waiting in waiting {
        values.insert(("executions_running", of(&waiting.tenant)), waiting.running as f64);
        values.insert(("executions_queued", of(&waiting.tenant)), waiting.queued as f64);
    }
    for (name, kind, help) in SERIES {
        writeln!(text, "# HELP batchbox_{name} {help}\n# TYPE batchbox_{name} {kind}")?;
        for ((_, labels), value) in values.iter().filter(|((series, _), _)| *series == name) {
            writeln!(text, "batchbox_{name}{{{labels}}} {value}")?;
        }
    }
    Ok(([("content-type", "text/plain; version=0.0.4")], text).into_response())
}

pub async fn health(State(server): State<Arc<Server>>) -> (StatusCode, &'static str) {
    match async { server.operator.repository().await?.find_token("").await }.await {
        Ok(_) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the repository does not answer\n"),
    }
}
