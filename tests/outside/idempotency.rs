//! The default `Idempotency-Key` of a plugin that takes whole chunks. `languages/requests.rs` covers the SDKs' loops.

use std::collections::BTreeSet;

use super::{run, upload};
use crate::support::{Place, Web, ids};

/// Returns a server that answers 500 to the request at `failing_index`.
fn start_server(failing_index: usize) -> Web {
    Web::start(move |index| if index == failing_index { "500 Error" } else { "200 OK" }.to_owned())
}

fn write_job<'a>(place: &'a Place, web: &Web, chunk_size: u32, settings: &str) -> &'a Place {
    place.write("in.csv", ids(1..=4)).step(&format!(
        "chunk-size = {chunk_size}\nprocessor = {{ plugin = \"@caller\", http = \"{0}\", url = \"{0}\", {settings} }}",
        web.origin
    ))
}

fn count_distinct(keys: &[String]) -> usize {
    keys.iter().collect::<BTreeSet<_>>().len()
}

#[test]
fn a_request_for_an_item_keeps_its_key_when_the_chunk_size_changes() {
    let place = Place::new();
    let web = start_server(2);
    run(write_job(&place, &web, 4, r#"key = "item""#), "").fails("500");
    run(write_job(&place, &web, 1, r#"key = "item""#), "").completes();
    let keys = web.keys();
    assert_eq!(keys[..3], keys[3..6]);
    assert_eq!(count_distinct(&keys), 4);
}

#[test]
fn identical_requests_for_no_particular_item_have_distinct_keys_that_survive_a_retry() {
    let place = Place::new();
    let web = start_server(3);
    run(write_job(&place, &web, 2, r#"key = "chunk", error-kind = "transient.caller""#), "").completes();
    let keys = web.keys();
    assert_eq!(keys[2..4], keys[4..]);
    assert_eq!(count_distinct(&keys), 4);
}

#[test]
fn a_plugin_that_repeats_a_failed_request_repeats_its_key() {
    let place = Place::new();
    let web = start_server(1);
    run(write_job(&place, &web, 4, r#"key = "item", attempts = 2"#), "").completes();
    let keys = web.keys();
    assert_eq!(keys[1], keys[2]);
    assert_eq!(count_distinct(&keys), 4);
}

#[test]
fn an_empty_key_removes_the_header() {
    let place = Place::new();
    let web = Web::start(|_| "200 OK".to_owned());
    run(place.step(&upload(&web, r#"headers = { Idempotency-Key = "" }"#)), "").completes();
    assert!(!web.requests()[0].contains("idempotency-key"));
}
