//! The `Retry-After` header.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::{run, upload};
use crate::support::{Place, Web, ids, wait_until};

/// Returns a server that answers with `head` for one second after the first request.
fn start_limited_server(head: &'static str) -> Web {
    let first_request_time = OnceLock::new();
    Web::start(move |index| {
        let is_limited = first_request_time.get_or_init(Instant::now).elapsed() < Duration::from_secs(1);
        if index == 0 || is_limited { head } else { "200 OK" }.to_owned()
    })
}

fn assert_single_resend(web: &Web) {
    let keys = web.keys();
    assert!(keys.len() == 2 && keys[0] == keys[1], "{keys:?}");
}

#[test]
fn the_host_resends_the_request_of_a_plugin_that_does_not_retry() {
    let place = Place::new();
    let web = start_limited_server("429 Too Many Requests\r\nretry-after: 1");
    place.step(&format!(r#"processor = {{ plugin = "@caller", http = "{0}", url = "{0}" }}"#, web.origin));
    run(place.write("in.csv", ids([1])), "").completes().has("/steps/0/rollbacks", 0);
    assert_single_resend(&web);
}

#[test]
fn a_delay_that_does_not_fit_in_the_call_delays_the_retry_of_the_step() {
    let place = Place::new();
    // The server's clock is years behind, and the delay is one second.
    let web = start_limited_server(
        "503 Unavailable\r\ndate: Sun, 06 Nov 1994 08:49:37 GMT\r\nretry-after: Sun, 06 Nov 1994 08:49:38 GMT",
    );
    place.step(&(upload(&web, r#"body = "x", limits = { time = "1900ms" }"#) + "\nretry = { max-wait = \"1ms\" }"));
    run(&place, "").completes().has("/steps/0/rollbacks", 1);
    assert_single_resend(&web);
}

#[test]
fn no_request_goes_to_an_origin_during_its_delay_and_a_very_long_delay_fails_the_step() {
    let place = Place::new();
    let web = Web::start(|_| "429 Too Many Requests\r\nretry-after: 18446744073709551615".to_owned());
    place
        .step(&format!(r#"processor = {{ plugin = "@caller", http = "{0}", url = "{0}", attempts = 5 }}"#, web.origin));
    run(&place, "").fails("has asked for a delay (`Retry-After`)").says("raise `retry.max-wait`");
    assert_eq!(web.requests().len(), 1);
}

#[test]
fn resends_are_limited_and_a_stop_ends_the_wait() {
    let place = Place::new();
    let web = Web::start(|index| format!("429 Too Many Requests\r\nretry-after: {}", if index < 4 { 0 } else { 600 }));
    run(place.step(&(upload(&web, r#"body = "x""#) + "\nretry = { limit = 0 }")), "").fails("answered 429");
    assert_eq!(web.requests().len(), 4);

    place.step(&(upload(&web, r#"body = "x""#) + "\nstop-grace = \"1h\""));
    let running = crate::support::Background::of(place.command("run job.toml --json").env("no_proxy", "*"));
    wait_until(|| web.requests().len() == 5);
    running.signal(libc::SIGTERM);
    running.wait().has("/status", "STOPPED");
}
