//! Transitions, flows, splits, decisions, and values that pass between steps.

use crate::support::{Place, ids};

/// A batchlet step that ends with the exit status `then`, as an inline table with `more` keys.
pub fn act(name: &str, then: &str, more: &str) -> String {
    format!(r#"{{ name = "{name}", batchlet = {{ plugin = "@probe", then = "{then}" }}, {more} }}"#)
}

fn decision(name: &str, settings: &str, more: &str) -> String {
    format!(r#"{{ name = "{name}", decider = {{ plugin = "@probe", {settings} }}, {more} }}"#)
}

fn group(kind: &str, name: &str, inside: &[String], more: &str) -> String {
    format!(r#"{{ name = "{name}", {kind} = [{}], {more} }}"#, inside.join(",\n"))
}

pub fn job(elements: &[String]) -> Place {
    let place = Place::new();
    place.job(&format!("name = \"test\"\nstep = [\n{}\n]", elements.join(",\n")));
    place
}

#[test]
fn rule_8_the_first_pattern_that_matches_the_whole_exit_status_wins() {
    let on = r#"on = [{ status = "A", to = "a" }, { status = "A?", to = "b" }, { status = "*[x]*", to = "c" }, { status = "A*", to = "d" }]"#;
    for (status, next) in [("A", "a"), ("AB", "b"), ("Aé", "b"), ("A[x]", "c"), ("ABx", "d"), ("a", "e"), ("BA", "e")]
    {
        let ends = ["e", "a", "b", "c", "d"].map(|name| act(name, "OK", "next = false"));
        job(&[&[act("first", status, on)], &ends[..]].concat())
            .run()
            .completes()
            .steps(&format!("first:{status} {next}:OK"));
    }
}

#[test]
fn rule_8_check_warns_of_a_pattern_that_can_never_match() {
    for (first, second, warns) in
        [("*", "OK", true), ("A*", "A?*", true), ("A?", "A*", false), ("?*", "*", false), ("A", "A?", false)]
    {
        let on = format!(r#"on = [{{ status = "{first}", then = "end" }}, {{ status = "{second}", then = "fail" }}]"#);
        let checked = job(&[act("a", "OK", &on)]).typed("check job.toml").exits(0);
        assert_eq!(
            checked.stdout.contains(&format!("job.toml:3: `{second}` can never match")),
            warns,
            "{first} then {second}"
        );
    }
}

#[test]
fn rule_9_a_transition_then_a_failure_then_next_then_the_following_step() {
    let rest = [act("b", "OK", ""), act("c", "OK", "")];
    let run = |then, more| job(&[&[act("a", then, more)], &rest[..]].concat()).run();
    run("OK", "").completes().steps("a:OK b:OK c:OK");
    run("OK", r#"next = "c""#).completes().steps("a:OK c:OK");
    run("OK", "next = false").completes().steps("a:OK");
    run("fail", r#"next = "c", on = [{ status = "OK", to = "b" }]"#).fails("step a: batchlet").steps("a:FAILED");
    run("fail", r#"on = [{ status = "*", to = "c" }]"#).completes().steps("a:FAILED c:OK");
}

#[test]
fn rule_9_an_always_step_runs_after_a_failure_and_the_job_still_fails() {
    let flow = group("flow", "f", &[act("a", "fail", ""), act("b", "OK", ""), act("inner", "OK", "always = true")], "");
    let place = job(&[flow, act("c", "OK", ""), act("notice", "${steps.a.status}", "always = true")]);
    place.run().fails("step a:").steps("a:FAILED inner:OK notice:FAILED").has("/steps/2/status", "COMPLETED");
    place.edit("job.toml", "\"fail\"", "\"OK\"").run().completes().steps("a:OK b:OK inner:OK c:OK notice:COMPLETED");
}

#[test]
fn a_failure_that_a_transition_catches_leaves_no_staged_file() {
    let place = Place::new();
    place
        .edit("in.csv", "\n35\n", "\nx\n")
        .step(r#"on = [{ status = "FAILED", then = "end" }]"#)
        .run()
        .completes()
        .counts([30, 30, 0, 0]);
    assert!(place.leftovers().is_empty() && !place.has("out.csv"));
}

#[test]
fn rule_10_end_fail_and_stop_finish_the_whole_job_and_leave_the_step_alone() {
    for (then, code, status) in [("end", 0, "COMPLETED"), ("fail", 1, "FAILED"), ("stop", 3, "STOPPED")] {
        for (setting, exit_status) in [("", status), (r#"exit-status = "TOLD""#, "TOLD")] {
            let on = format!(r#"on = [{{ status = "OK", then = "{then}", {setting} }}]"#);
            let ended = job(&[group("flow", "f", &[act("a", "OK", &on), act("b", "OK", "")], ""), act("c", "OK", "")])
                .run()
                .exits(code);
            ended
                .has("/status", status)
                .has("/exit_status", exit_status)
                .steps("a:OK")
                .has("/steps/0/status", "COMPLETED");
        }
    }
}

#[test]
fn rule_11_stop_may_say_where_one_restart_begins() {
    let stop = r#"on = [{ status = "OK", then = "stop", restart-at = "c" }]"#;
    let place = job(&[act("a", "OK", stop), act("b", "OK", ""), act("c", "fail", "")]);
    place.run().exits(3).has("/restart_at", "c");
    place.run().exits(1).steps("c:FAILED");
    place.run().exits(3).steps("");
    place.edit("job.toml", "restart-at = \"c\"", "restart-at = \"d\"").run().refuses("which `d` is not");
}

#[test]
fn rule_12_no_element_is_reached_twice_and_targets_lie_in_the_same_scope() {
    job(&[act("a", "OK", ""), act("b", "OK", r#"next = "a""#)]).run().fails("`a` was reached twice").steps("a:OK b:OK");
    let refused = job(&[
        act("a", "OK", r#"next = "inner""#),
        group("flow", "f", &[act("inner", "OK", r#"on = [{ status = "*", to = "a" }]"#)], r#"next = "nowhere""#),
        group("split", "s", &[act("left", "OK", r#"next = "right""#), act("right", "OK", "")], ""),
    ]);
    refused
        .run()
        .refuses("has 4 faults")
        .says("`inner` lies in another scope")
        .says("`a` lies in another scope")
        .says("there is no `nowhere`")
        .says("`right` cannot follow here");
}

#[test]
fn rule_13_a_flow_ends_when_a_child_has_nowhere_to_go_and_takes_its_exit_status() {
    let children = [act("a", "ONE", ""), act("b", "TWO", "next = false"), act("c", "THREE", "")];
    let flow = group("flow", "f", &children, r#"on = [{ status = "TWO", to = "e" }]"#);
    job(&[flow, act("d", "OK", ""), act("e", "OK", "")]).run().completes().steps("a:ONE b:TWO e:OK");
}

#[test]
fn rule_14_a_splits_flows_run_at_the_same_time_and_a_stop_reaches_all() {
    let place = job(&[
        group("split", "s", &["a", "b", "c"].map(|name| act(name, "await-stop", "")), ""),
        act("after", "OK", ""),
    ]);
    let running = place.spawn("run job.toml");
    ["a", "b", "c"].iter().for_each(|name| place.await_log(1, &format!(" {name}, batchlet")));
    running.signal(libc::SIGTERM);
    let stopped = running.wait().exits(3);
    assert!(stopped.json["steps"].as_array().unwrap().iter().map(|step| &step["status"]).eq(["STOPPED"; 3]));
}

#[test]
fn rule_14_the_other_flows_finish_and_the_worst_end_wins() {
    let ends = |then: &str| {
        act(
            &format!("{then}s"),
            "OK",
            &format!(r#"on = [{{ status = "*", then = "{then}", exit-status = "{then}" }}]"#),
        )
    };
    let slow = r#"{ name = "slow", reader = { plugin = "@probe", count = 100 }, processor = { plugin = "@pure", pause = 1000 } }"#;
    for (thens, code, winner) in
        [(&["end", "stop", "fail"][..], 1, "fail"), (&["end", "stop"], 3, "stop"), (&["end"], 0, "end")]
    {
        let flows: Vec<_> = thens
            .iter()
            .map(|then| ends(then))
            .chain([group("flow", "f", &[slow.to_owned(), act("last", "OK", "")], "")])
            .collect();
        let ended = job(&[group("split", "s", &flows, ""), act("after", "OK", "")])
            .run()
            .exits(code)
            .has("/exit_status", winner);
        assert!(ended.stdout.contains("\"last\"") && !ended.stdout.contains("\"after\""));
    }
}

#[test]
fn rule_15_a_decider_sees_the_step_before_and_its_result_is_the_jobs_exit_status() {
    let reads = r#"{ name = "a", reader = { plugin = "@probe", count = 7 } }"#.to_owned();
    let decides = decision("d", "", r#"on = [{ status = "a=*", to = "c" }]"#);
    job(&[reads, decides, act("b", "OK", ""), act("c", "OK", "")])
        .run()
        .completes()
        .steps("a:COMPLETED c:OK")
        .has("/exit_status", "a=COMPLETED/7");

    let flows = [group("flow", "f", &[act("a", "A", ""), act("b", "B", "")], ""), act("c", "C", "")];
    job(&[group("split", "s", &flows, ""), decision("d", "", "")]).run().completes().has("/exit_status", "b=B/0+c=C/0");
    job(&[act("a", "OK", ""), decision("d", r#"fails = "always""#, "")]).run().fails("decision d: decider");
    job(&[decision("d", "", ""), act("a", "OK", "")]).run().refuses("cannot come first");
}

#[test]
fn rule_16_a_restart_follows_stored_exit_statuses_and_asks_deciders_again() {
    let place = job(&[
        act("a", "LEFT", r#"on = [{ status = "LEFT", to = "d" }]"#),
        act("b", "OK", ""),
        decision("d", r#"says = "WAIT""#, r#"on = [{ status = "WAIT", then = "stop" }]"#),
        act("c", "OK", ""),
    ]);
    place.run().exits(3).steps("a:LEFT");
    place.edit("job.toml", "then = \"LEFT\"", "then = \"RIGHT\"").edit("job.toml", "says = \"WAIT\"", "");
    place.run().completes().steps("c:OK").has("/exit_status", "a=LEFT/0");
}

#[test]
fn rule_17_a_failure_stands_once_the_job_has_gone_another_way() {
    let restarted = |on: &str, of_fallback: &str| {
        let place = job(&[
            act("pay", "fail", &format!(r#"next = "report", on = [{on}]"#)),
            act("fallback", "OK", of_fallback),
            act("report", "fail", ""),
        ]);
        place.run().exits(1);
        let mended = place.read("job.toml").replace("then = \"fail\" },", "then = \"OK\" },");
        place.write("job.toml", mended).run().completes()
    };
    let to_fallback = r#"{ status = "FAILED", to = "fallback" }"#;
    restarted(to_fallback, "").steps("report:OK");
    restarted(to_fallback, r#"on = [{ status = "*", then = "fail" }]"#).steps("pay:OK report:OK");
    restarted(r#"{ status = "*", to = "report" }"#, "").steps("pay:OK report:OK");

    let restarted = |elements: &[String]| {
        let place = job(elements);
        place.run().exits(1);
        place.write("job.toml", place.read("job.toml").replace("\"fail\" },", "\"OK\" },")).run().completes()
    };
    let pay = |more: &str| act("pay", "fail", &format!("on = [{to_fallback}], {more}"));
    restarted(&[pay(""), act("post", "OK", ""), act("fallback", "fail", "")]).steps("pay:OK post:OK fallback:OK");
    let strict = r#"on = [{ then = "end", status = "OK" }, { then = "fail", status = "*" }]"#;
    restarted(&[pay(r#"next = "report""#), act("fallback", "OK", ""), act("report", "fail", strict)])
        .steps("report:OK");
    let inside = [pay("next = false"), act("fallback", "TOLD", "")];
    restarted(&[group("flow", "f", &inside, r#"on = [{ then = "fail", status = "TOLD" }]"#)]).steps("pay:OK");
}

#[test]
fn rule_19_a_batchlet_gets_its_state_back_and_published_values_survive_a_restart() {
    let counts = r#"{ name = "a", batchlet = { plugin = "@probe", count = 5, fail = [4] } }"#.to_owned();
    let reads = r#"{ name = "b.1", reader = { plugin = "@probe", count = "${steps.a.last}", fail = [2] }, skip = { limit = 1 } }"#.to_owned();
    let place = job(&[
        counts,
        reads,
        act("c", "fail", ""),
        act("d", "${steps.a.last} ${steps.b.1.skipped} ${steps.a.none:-nothing}", ""),
    ]);
    place.run().fails("step a:").has("/steps/0/published/last", 3);
    place.edit("job.toml", "[4]", "[]").run().fails("step c:").has("/steps/1/read", 5);
    assert_eq!(place.logged(2)[..3], ["acting", "at 4", "at 5"]);
    place.edit("job.toml", "\"fail\"", "\"OK\"").run().completes().steps("c:OK d:5 1 nothing");
}

#[test]
fn a_batchlets_saved_state_survives_a_kill() {
    let place = Place::new();
    let running = place.step(r#"batchlet = { plugin = "@probe", count = 3, then = "spin" }"#).spawn("run job.toml");
    crate::support::wait_until(|| place.json("show 1").json["steps"][0]["commits"] == 3);
    running.kill();
    place.step(r#"batchlet = { plugin = "@probe", count = 4 }"#).run().completes();
    assert_eq!(place.logged(2), ["acting", "at 4"]);
}

#[test]
fn a_value_that_no_step_has_is_refused_or_fails_its_step() {
    job(&[act("load", "OK", ""), act("b", "${steps.laod.read}", "")]).run().refuses("did you mean `load`?");
    job(&[act("a", "OK", ""), act("b", "${steps.a.sum}", "")])
        .run()
        .fails("the step a has published no `sum`")
        .steps("a:OK b:FAILED");
    job(&[act("a", "${steps.b.read}", ""), act("b", "OK", "")]).run().fails("the step b has not run");
    job(&[act("a", "OK", r#"next = "${steps.a.exit-status}""#)]).run().refuses("only parameters can be used here");
}

#[test]
fn a_steps_input_may_be_an_earlier_steps_output() {
    let place = Place::new();
    let second = "[[step]]\nname = \"copy\"\nreader = { plugin = \"csv\", input = \"out.csv\" }\nwriter = { plugin = \"csv\", output = \"${steps.work.written}.csv\" }";
    place.step(&format!("{}\n{}\n{second}", crate::support::READER, crate::support::WRITER)).run().completes();
    assert_eq!(place.read("100.csv"), ids(1..=100));
}

#[test]
fn an_always_step_follows_the_last_work_even_across_a_stop() {
    let place = Place::new();
    let job = |work: &str| {
        let step =
            |name: &str, keys: &str| format!("[[step]]\nname = {name:?}\nbatchlet = {{ plugin = \"@probe\"{keys}\n");
        place.job(&format!("name = \"test\"\n{}{}", step("work", work), step("cleanup", " }\nalways = true")))
    };
    job(", then = \"fail\" }").run().exits(1).steps("work:FAILED cleanup:COMPLETED");
    job(" }\non = [{ status = \"*\", then = \"stop\" }]").run().exits(3).steps("work:COMPLETED");
    job(" }").run().completes().steps("cleanup:COMPLETED");
}

const ON_FAILED_TO_FALLBACK: &str = r#"next = "report", on = [{ status = "FAILED", to = "fallback" }]"#;

/// Runs a job that fails, makes all of its batchlets succeed, and asserts which steps the restart runs.
#[track_caller]
fn assert_restart_runs(elements: &[String], expected_steps: &str) {
    let place = job(elements);
    place.run().exits(1);
    let fixed = place.read("job.toml").replace(r#"then = "fail" },"#, r#"then = "OK" },"#);
    place.write("job.toml", fixed).run().completes().steps(expected_steps);
}

#[test]
fn rule_13_a_flow_or_split_catches_a_failure_inside_it() {
    let run = |outer: String| job(&[outer, act("fallback", "OK", ""), act("report", "OK", "")]).run();
    let children = [act("pay", "fail", ""), act("post", "OK", ""), act("cleanup", "OK", "always = true")];
    run(group("flow", "f", &children, ON_FAILED_TO_FALLBACK))
        .completes()
        .steps("pay:FAILED cleanup:OK fallback:OK report:OK");
    let inner = [group("flow", "inner", &children[..2], "")];
    for kind in ["flow", "split"] {
        run(group(kind, "outer", &inner, ON_FAILED_TO_FALLBACK)).completes().steps("pay:FAILED fallback:OK report:OK");
    }
    run(group("flow", "f", &inner, r#"on = [{ status = "FAIL*", then = "fail", exit-status = "UNPAID" }]"#))
        .fails("step pay:")
        .has("/exit_status", "UNPAID");
    run(group("flow", "f", &inner, r#"on = [{ status = "*", then = "end" }]"#)).fails("step pay:").steps("pay:FAILED");
}

#[test]
fn rule_10_a_flow_or_split_does_not_catch_a_transition_that_ends_the_job() {
    let fails_job = act("verify", "BAD", r#"on = [{ status = "BAD", then = "fail" }]"#);
    for (kind, children) in [("flow", vec![fails_job.clone()]), ("split", vec![act("pay", "fail", ""), fails_job])] {
        let outer = group(kind, "outer", &children, ON_FAILED_TO_FALLBACK);
        let outcome = job(&[outer, act("fallback", "OK", ""), act("report", "OK", "")]).run().exits(1);
        assert!(!outcome.stdout.contains("fallback"), "{}", outcome.stdout);
    }
}

#[test]
fn rule_17_a_flows_failure_stands_after_a_fallback_and_resumes_after_an_alert() {
    let children = [group("flow", "inner", &[act("prepare", "OK", ""), act("pay", "fail", "")], "")];
    for kind in ["flow", "split"] {
        let outer = || group(kind, "outer", &children, ON_FAILED_TO_FALLBACK);
        assert_restart_runs(&[outer(), act("fallback", "OK", ""), act("report", "fail", "")], "report:OK");
        assert_restart_runs(&[outer(), act("fallback", "fail", ""), act("report", "OK", "")], "fallback:OK report:OK");
        let alert = act("fallback", "OK", r#"on = [{ status = "*", then = "fail" }]"#);
        assert_restart_runs(&[outer(), alert, act("report", "OK", "")], "pay:OK report:OK");
    }
}

#[test]
fn rule_17_a_failure_stands_after_a_fallback_that_is_a_flow_or_is_followed_by_a_decision() {
    let pay = || act("pay", "fail", ON_FAILED_TO_FALLBACK);
    let fallback_flow = group("flow", "fallback", &[act("transfer", "OK", ""), act("confirm", "fail", "")], "");
    assert_restart_runs(&[pay(), fallback_flow, act("report", "OK", "")], "confirm:OK report:OK");
    let alert_flow = group("flow", "fallback", &[act("alert", "OK", r#"on = [{ status = "*", then = "fail" }]"#)], "");
    assert_restart_runs(&[pay(), alert_flow, act("report", "OK", "")], "pay:OK report:OK");

    let fallback = || act("fallback", "OK", "");
    assert_restart_runs(&[pay(), fallback(), decision("d", "", ""), act("report", "fail", "")], "report:OK");
    let children = [act("pay", "fail", r#"next = false, on = [{ status = "FAILED", to = "fallback" }]"#), fallback()];
    let flow = group("flow", "f", &children, r#"on = [{ status = "EMPTY", then = "end" }]"#);
    assert_restart_runs(&[flow, act("report", "fail", "")], "report:OK");
}
