//! What listeners hear, and what they can change.

use crate::support::{Place, ids};

fn with_job_listener(place: &Place, settings: &str) {
    let listener = format!(
        "listeners = {{ plugin = {:?}, tag = \"job \", {settings} }}\n[[step]]",
        crate::support::plugin("probe")
    );
    place.edit("job.toml", "[[step]]", &listener);
}

#[test]
fn rule_31_befores_come_in_file_order_and_afters_in_reverse() {
    let place = Place::new();
    place.write("in.csv", ids(1..=15)).step(
        r#"listeners = [{ plugin = "@probe", tag = "a " }, { plugin = "@probe", tag = "b " }]
        processor = { plugin = "@pure", fail = [12], kind = "transient.busy" }
        retry = { limit = 1, wait = "0s" }
        skip = { on = "transient", limit = 1 }"#,
    );
    with_job_listener(&place, "");
    place.run().completes().has("/steps/0/published/heard", 9);
    let log = place.logged(1);
    let heard: Vec<_> = log.iter().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect();
    let both = |kind: &str| {
        if kind.starts_with("after") { format!("b {kind},a {kind}") } else { format!("a {kind},b {kind}") }
    };
    let of_step = [
        "before-step",
        "before-chunk",
        "after-chunk",
        "before-chunk",
        "retry",
        "before-chunk",
        "skip",
        "after-chunk",
        "after-step",
    ];
    assert_eq!(heard.join(","), format!("job before-job,{},job after-job", of_step.map(both).join(",")));
    let line = |start| log.iter().rfind(|line| line.starts_with(start)).unwrap();
    assert!(line("a retry").contains("12 will not do") && line("a skip").contains(r#""content":{"id":12}"#));
    assert_eq!([line("a after-chunk"), line("a after-step")], ["a after-chunk STARTED 5", "a after-step COMPLETED 15"]);
}

#[test]
fn rule_31_afters_come_on_failure_too_see_the_error_and_may_set_the_exit_status() {
    let place = Place::new();
    place.step("listeners = { plugin = \"@probe\", says = \"SORRY\" }").edit("job.toml", "in.csv", "none.csv");
    with_job_listener(&place, "says = \"VERY SORRY\"");
    place
        .run()
        .fails("none.csv")
        .steps("work:SORRY")
        .has("/steps/0/status", "FAILED")
        .has("/exit_status", "VERY SORRY");
    let log = place.logged(1);
    assert!(
        log[2].starts_with("after-step FAILED 0 cannot read")
            && log[3].starts_with("job after-job FAILED 0 step work: cannot read")
    );
}

#[test]
fn rule_31_a_listeners_error_fails_its_step_or_job() {
    for (event, read) in
        [("before-step", 0), ("before-chunk", 0), ("after-chunk", 0), ("skip", 30), ("after-step", 100)]
    {
        let place = Place::new();
        place
            .edit("in.csv", "\n35\n", "\nx\n")
            .step(&format!("listeners = {{ plugin = \"@probe\", fails = {event:?} }}\nskip = {{ limit = 9 }}"));
        place.run().fails("step work: listener").has("/steps/0/read", read).has("/steps/0/status", "FAILED");
        place.step("skip = { limit = 9 }").run().completes().totals([100, 99, 0, 1]);
    }
    for (event, steps) in [("before-job", ""), ("after-job", "work:COMPLETED")] {
        let place = Place::new();
        with_job_listener(place.step(""), &format!("fails = {event:?}"));
        place.run().fails("the probe says no").steps(steps);
    }
}

#[test]
fn a_file_that_was_published_before_a_listener_failed_is_not_published_again() {
    let place = Place::new();
    place.step("listeners = { plugin = \"@probe\", fails = \"after-step\" }").run().exits(1);
    std::fs::remove_file(place.path("out.csv")).unwrap();
    place.step("").run().completes().totals([100, 100, 0, 0]);
    assert!(!place.has("out.csv"));
}

#[test]
fn check_says_that_listeners_may_hear_things_twice_and_cannot_write() {
    let place = Place::new();
    place.step("listeners = { plugin = \"@probe\" }").typed("check job.toml").exits(0).prints("at least once");
    place
        .step("listeners = { plugin = \"@probe\", output = \"x\" }")
        .typed("check job.toml")
        .refuses("a listener cannot have an `output`");
}
