//! The requests of every SDK carry an `Idempotency-Key` by default.

use std::collections::{BTreeMap, BTreeSet};

use super::{batchlet, step};
use crate::support::{Outcome, Place, Web};

const LANGUAGES: [&str; 4] = ["rust", "go", "js", "python"];

fn run_job(place: &Place) -> Outcome {
    Outcome::of(place.command("run job.toml --json").env("no_proxy", "*"))
}

fn format_settings(web: &Web) -> String {
    format!(r#"http = "{0}", url = "{0}""#, web.origin)
}

/// Asserts that each of `expected_count` logical requests was always sent with one key, and no other request with it.
#[track_caller]
fn assert_one_key_per_request(web: &Web, expected_count: usize) {
    let mut keys_by_request = BTreeMap::<_, BTreeSet<_>>::new();
    for (request, key) in web.requests().iter().zip(web.keys()) {
        // The last word of the body is random.
        let entry_and_id = request.lines().last().unwrap().rsplit_once(' ').unwrap().0;
        keys_by_request.entry(entry_and_id.to_owned()).or_default().insert(key);
    }
    assert!(web.requests().len() > expected_count, "no request was repeated");
    assert!(keys_by_request.values().all(|keys| keys.len() == 1), "{keys_by_request:?}");
    assert_eq!(keys_by_request.values().collect::<BTreeSet<_>>().len(), expected_count, "{keys_by_request:?}");
}

#[test]
fn the_keys_of_an_item_survive_bisection_and_a_restart_with_other_chunks() {
    for language in LANGUAGES {
        let place = Place::new();
        let processor_server = Web::start(|_| "200 OK".to_owned());
        let writer_server = Web::start(|_| "200 OK".to_owned());
        place.write("in.csv", "id,text\n1,a\n2,a\n3,crash\n4,refuse\n5,a\n");
        let lines = format!(r#"processor = {{ plugin = "@LANG", {} }}"#, format_settings(&processor_server));
        run_job(step(&place, language, &lines)).fails("a bug");
        let restart_lines = "\nchunk-size = 2\nskip = { on = [\"data\", \"plugin.trap\"], limit = 2 }";
        run_job(step(&place, language, &(lines + restart_lines))).completes();
        assert_one_key_per_request(&processor_server, 8);

        let place = Place::new();
        place.write("in.csv", "id,text\n1,a\n2,a\n3,refuse\n");
        let lines = format!(r#"writer = {{ plugin = "@LANG", output = "out", {} }}"#, format_settings(&writer_server));
        run_job(step(&place, language, &lines)).fails("not this one");
        run_job(step(&place, language, &(lines + restart_lines))).completes();
        assert_one_key_per_request(&writer_server, 6);
    }
}

#[test]
fn a_restarted_batchlet_repeats_only_the_keys_since_its_last_save() {
    for language in LANGUAGES {
        let place = Place::new();
        // The batchlet sends the same three requests before each of its three saves.
        let web = Web::start(|index| if index == 5 { "403 Forbidden" } else { "200 OK" }.to_owned());
        batchlet(&place, language, &format!(r#"does = "post", {}"#, format_settings(&web)));
        run_job(&place).fails("refused");
        run_job(&place).completes();
        let keys = web.keys();
        assert_eq!(keys[3..6], keys[6..9], "{language}");
        assert_eq!(keys.iter().collect::<BTreeSet<_>>().len(), 9, "{language}");
        assert!(web.requests()[0].ends_with("\r\n\r\na") && web.requests()[2].ends_with(&place.read("in.csv")));
    }
}

#[test]
fn a_python_batchlet_sends_large_bodies_that_together_exceed_its_memory() {
    let place = Place::new();
    let web = Web::start(|_| "200 OK".to_owned());
    let settings = format!(r#"does = "upload", limits = {{ memory = "48 MiB" }}, {}"#, format_settings(&web));
    batchlet(&place, "python", &settings);
    run_job(&place).completes();
    assert_eq!(web.requests().iter().filter(|request| request.len() > 8 << 20).count(), 8);
}
