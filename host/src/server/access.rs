//! Who is calling, and whether they may.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::Server;
use super::call::problem;
use crate::lock;
use crate::operator::{Operator, Rank, Token};
use crate::refusal::refuse;

/// With it, the platform's operator acts for a tenant.
pub const TENANT_HEADER: &str = "batchbox-tenant";
pub const COOKIE: &str = "batchbox";

/// What a route asks of a token.
#[derive(Clone, Copy)]
pub enum Needs {
    /// This role, for a tenant.
    Tenant(Rank),
    /// This role, as the platform's operator.
    Platform(Rank),
    Either(Rank),
}

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Stands before every route.
pub async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let (began, method, path) = (Instant::now(), request.method().clone(), request.uri().path().to_owned());
    let mut response = if method != Method::GET && is_cross_site(request.headers()) {
        problem(StatusCode::FORBIDDEN, "a request from another site is refused")
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    let status = response.status().as_u16();
    server.metrics.count_request(status);
    if method != Method::GET || status >= 400 {
        tracing::info!(%method, path, status, millis = began.elapsed().as_millis() as u64, "request");
    }
    response
}

/// A browser says where a request comes from in one of two headers. Other clients send neither.
fn is_cross_site(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text(headers, "host"),
        (None, None) => false,
    }
}

fn secret(headers: &HeaderMap) -> Option<&str> {
    let cookie =
        || text(headers, "cookie")?.split("; ").find_map(|cookie| cookie.strip_prefix(COOKIE)?.strip_prefix('='));
    let bearer = text(headers, "authorization").and_then(|value| value.split_once(' '));
    bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret).or_else(cookie)
}

/// How many requests a tenant has in hand. It can save up two seconds' worth.
pub struct Allowance {
    left: f64,
    at: Instant,
}

impl Server {
    pub(super) async fn token(&self, headers: &HeaderMap) -> Result<Option<Token>> {
        match (secret(headers), &self.master) {
            (None, _) => Ok(None),
            (Some(secret), Some((hash, token))) => Ok((Token::hash(secret) == *hash).then(|| token.clone())),
            (Some(secret), None) => self.operator.repository().await?.find_token(secret).await,
        }
    }

    /// The operator that the token may use.
    pub(super) async fn admit(&self, token: &Token, headers: &HeaderMap, needs: Needs) -> Result<Operator> {
        let (Needs::Tenant(role) | Needs::Platform(role) | Needs::Either(role)) = needs;
        let (named, is_platform) = (text(headers, TENANT_HEADER), token.tenant.is_empty());
        let tenant = if is_platform { named } else { Some(&*token.tenant) };
        if !is_platform && (matches!(needs, Needs::Platform(_)) || named.is_some_and(|named| named != token.tenant)) {
            refuse!(Forbidden: "this takes a token of the platform's operator");
        }
        let operator = match (tenant, needs) {
            (None, Needs::Tenant(_)) => {
                refuse!("this is for a tenant: name one with --tenant, or the header {TENANT_HEADER}")
            }
            (None, _) | (_, Needs::Platform(_)) => self.operator.clone(),
            (Some(tenant), _) => self.operator.tenant(tenant).await?,
        };
        if let Some(rate) = operator.quotas().filter(|_| !is_platform).map(|quotas| f64::from(quotas.requests)) {
            let (mut all, now) = (lock(&self.allowances), Instant::now());
            let own = all.entry(token.tenant.clone()).or_insert(Allowance { left: 2.0 * rate, at: now });
            *own = Allowance { left: (own.left + (now - own.at).as_secs_f64() * rate).min(2.0 * rate), at: now };
            if own.left < 1.0 {
                refuse!(TooMany: "the tenant is over its quota of {rate} requests a second");
            }
            own.left -= 1.0;
        }
        if token.role < role {
            refuse!(Forbidden: "this takes the role {role}, and the token has {}", token.role);
        }
        Ok(operator)
    }
}
