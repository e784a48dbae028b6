//! The registry client against mock servers: redirects, challenges and rate limits.

use std::fs;

use serde_json::json;

use super::{digest, run_with, runs_as};
use crate::support::{Place, Web};

const LOGIN_HEADER: &str = "authorization: Basic dXNlcjpwYXNzd29yZA==";

/// Gives `registry` the login `user:password`, and returns the reference of a plugin there.
fn configure_login(place: &Place, registry: &Web) -> String {
    let host = registry.origin.trim_prefix("http://");
    place.write("batchbox.toml", format!("[registries]\n{host:?} = \"user:password\""));
    format!("oci://{host}/team/stamp")
}

#[test]
fn the_login_follows_a_redirect_only_within_its_origin() {
    let place = Place::new();
    let component = fs::read(place.stamp('1').path("stamp-1.wasm")).unwrap();
    let manifest = json!({ "layers": [{ "mediaType": "application/wasm", "digest": digest(&component) }] }).to_string();
    let storage = Web::start_at("127.0.0.1", move |_, _| Web::build_reply("200 OK", component.clone()));
    let storage_redirect = format!("307 Moved\r\nlocation: {}/bucket", storage.origin);
    let registry = Web::start_at("127.0.0.1", move |_, request| match request {
        _ if !request.contains(LOGIN_HEADER) => Web::build_reply("401 No\r\nwww-authenticate: Basic realm=\"r\"", ""),
        _ if request.contains("/manifests/") => Web::build_reply("302 Found\r\nlocation: /manifest", ""),
        _ if request.contains("/blobs/") => Web::build_reply(&storage_redirect, ""),
        _ => Web::build_reply("200 OK", manifest.clone()),
    });
    runs_as(&place, &configure_login(&place, &registry), "1");
    assert!(!storage.requests().concat().contains("authorization"), "{:?}", storage.requests());
}

#[test]
fn the_target_of_a_redirect_cannot_ask_for_the_login() {
    let place = Place::new();
    let token_server = Web::start(|_| "403 Forbidden".to_owned());
    let challenge = format!("401 No\r\nwww-authenticate: Bearer realm=\"{}/token\"", token_server.origin);
    let storage = Web::start(move |_| challenge.clone());
    let redirect = format!("307 Moved\r\nlocation: {}/bucket", storage.origin);
    let registry = Web::start(move |_| redirect.clone());
    run_with(&place, &configure_login(&place, &registry)).refuses("the registry refuses");
    assert_eq!(token_server.requests(), [""; 0]);
}

#[test]
fn a_rate_limited_request_is_resent_and_a_challenge_without_a_scope_gets_the_pull_scope() {
    let place = Place::new();
    let token_server = Web::start(|_| "403 Forbidden".to_owned());
    let challenge = format!("401 No\r\nwww-authenticate: Bearer realm=\"{}/token\"", token_server.origin);
    let registry = Web::start(move |index| if index == 0 { "429 No\r\nretry-after: 0" } else { &challenge }.to_owned());
    run_with(&place, &configure_login(&place, &registry)).refuses("the registry refuses");
    let request = &token_server.requests()[0];
    assert!(
        request.starts_with("GET /token?scope=repository%3Ateam%2Fstamp%3Apull ") && request.contains(LOGIN_HEADER)
    );
}
