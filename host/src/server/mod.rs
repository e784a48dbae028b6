//! `batchbox serve`: the operator's API over HTTP, the console, and the chores that keep tenants' jobs running.

mod access;
pub mod api;
mod body;
mod call;
mod chores;
mod concurrency;
mod connection;
mod console;
mod metrics;
mod route;
mod worker;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Router;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::operator::{Operator, Rank, Token};
pub use access::TENANT_HEADER;
pub use worker::work;

pub struct Server {
    /// The platform's own.
    operator: Operator,
    /// The hash of a token that no repository has, and who has it.
    master: Option<(String, Token)>,
    allowances: Mutex<HashMap<String, access::Allowance>>,
    concurrency_limits: concurrency::ConcurrencyLimits,
    metrics: metrics::Metrics,
    /// The schedules that are being fired, by tenant and name.
    firing: Mutex<HashSet<(String, String)>>,
    /// Says that an execution may be able to start.
    news: Notify,
}

impl Server {
    fn new(operator: Operator, master: Option<(String, Token)>) -> Arc<Self> {
        Arc::new(Self {
            operator,
            master,
            allowances: Mutex::default(),
            concurrency_limits: Default::default(),
            firing: Mutex::default(),
            metrics: Default::default(),
            news: Notify::new(),
        })
    }

    fn listen(self: &Arc<Self>, listener: TcpListener) -> JoinHandle<()> {
        tokio::spawn(connection::accept_connections(listener, self.router(), self.operator.get_idle_timeout()))
    }

    fn router(self: &Arc<Self>) -> Router {
        let (routes, open) = (api::routes(), Router::new().route("/healthz", get(metrics::health)));
        let document = route::openapi(&routes).to_string();
        let open = open.route("/openapi.json", get(([("content-type", "application/json")], document)));
        let router = routes.into_iter().fold(open.merge(console::router()), |router, route| route.add_to(router));
        let router = router.fallback(call::no_route).method_not_allowed_fallback(call::no_route);
        router.layer(axum::middleware::from_fn_with_state(self.clone(), access::guard)).with_state(self.clone())
    }
}

/// Runs up to `slots` executions at once, unless workers do. After `stop`, those end at a commit, and are queued for
/// the next start.
pub async fn serve(operator: Operator, listener: TcpListener, slots: usize, stop: CancellationToken) -> Result<()> {
    operator.repository().await?;
    let bus = operator.bus().await?;

    let server = Server::new(operator, None);
    tracing::info!(url = format!("http://{}", listener.local_addr()?), "listening");
    let http = server.listen(listener);
    chores::run(&server, slots, bus.as_deref(), &stop).await;
    http.abort();
    Ok(())
}

/// Serves the API to this process alone, so that its commands need no second way to do the same. Returns the URL and
/// a token.
pub async fn serve_self(operator: Operator) -> Result<(String, String)> {
    let (listener, secret) = (TcpListener::bind("127.0.0.1:0").await?, Token::new_secret()?);
    let url = format!("http://{}", listener.local_addr()?);
    let (id, label) = ("local".to_owned(), "the command line".to_owned());
    let token =
        Token { id, tenant: String::new(), role: Rank::Admin, label, created: jiff::Timestamp::now(), revoked: None };
    Server::new(operator, Some((Token::hash(&secret), token))).listen(listener);
    Ok((url, secret))
}
