//! The web console, and signing in to it. A browser keeps its token in a cookie that no script can read.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::FormRejection;
use axum::extract::{Form, Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};

use super::Server;
use super::access::COOKIE;
use super::call::{failure, no_route};

macro_rules! assets {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("console/", $name)))),*] };
}

const ASSETS: [(&str, &str); 9] =
    assets!("app.js", "api.js", "chart.js", "dom.js", "flow.js", "forms.js", "pages.js", "run.js", "style.css");

pub fn router() -> Router<Arc<Server>> {
    let sign_out = async |headers: HeaderMap| with_cookie(&headers, "; Max-Age=0");
    Router::new()
        .route("/", get(page).post(sign_in))
        .route("/sign-out", post(sign_out))
        .route("/console/{name}", get(asset))
}

/// With no token, the form that asks for one is the body of the refusal.
fn ask_for_token(message: &str) -> Response {
    let page = Html(include_str!("console/sign-in.html").replace("MESSAGE", message));
    (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")], page).into_response()
}

async fn page(State(server): State<Arc<Server>>, headers: HeaderMap) -> Response {
    match server.token(&headers).await {
        Ok(Some(_)) => Html(include_str!("console/index.html")).into_response(),
        Ok(None) => ask_for_token(""),
        Err(error) => failure(&error),
    }
}

async fn asset(State(server): State<Arc<Server>>, Path(name): Path<String>, headers: HeaderMap) -> Response {
    match (server.token(&headers).await, ASSETS.iter().find(|(known, _)| *known == name)) {
        (Ok(Some(_)), Some((_, text))) => {
            let kind = if name.ends_with(".css") { "text/css" } else { "text/javascript" };
            ([("content-type", format!("{kind}; charset=utf-8"))], *text).into_response()
        }
        _ => no_route(State(server), headers).await,
    }
}

async fn sign_in(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    form: Result<Form<HashMap<String, String>>, FormRejection>,
) -> Response {
    let secret = form.ok().and_then(|Form(mut form)| form.remove("token")).unwrap_or_default();
    match async { server.operator.repository().await?.find_token(secret.trim()).await }.await {
        Ok(Some(token)) if token.tenant.is_empty() => ask_for_token("The console takes the token of a tenant."),
        Ok(Some(_)) => with_cookie(&headers, secret.trim()),
        Ok(None) => ask_for_token("That token is not known, or has been revoked."),
        Err(error) => failure(&error),
    }
}

fn with_cookie(headers: &HeaderMap, value: &str) -> Response {
    let is_secure = headers.get("origin").is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie =
        format!("{COOKIE}={value}; HttpOnly; SameSite=Strict; Path=/{}", if is_secure { "; Secure" } else { "" });
    ([("set-cookie", cookie)], Redirect::to("/")).into_response()
}
