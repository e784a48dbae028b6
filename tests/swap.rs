//! Moving an execution to another version of a plugin.

use std::time::Duration;

use serde_json::Value;

use crate::crashes::resume;
use crate::support::{Background, Place, ids, wait_until};

const ITEMS: i64 = 300;

/// Each partition reads the same ids from a file of its own, for about `seconds`.
fn stamping(partitions: usize, seconds: i64) -> Place {
    let place = Place::new();
    (0..partitions).for_each(|number| _ = place.write(&format!("in-{number}.csv"), ids(1..=ITEMS)));
    let (each, plan) = if partitions > 1 { ("${partition}", "partitions = \"files\"\nthreads = 3") } else { ("0", "") };
    place.step(&format!(
        r#"reader = {{ plugin = "csv", input = "in-*.csv", types = {{ id = "int" }} }}
        processor = {{ plugin = "stamp" }}
        writer = {{ plugin = "csv", output = "out-{each}.csv" }}
        rate-limit = {}
        {plan}"#,
        ITEMS * partitions as i64 / seconds
    ));
    place.stamp('1').stamp('2').typed("plugin push stamp-1.wasm").exits(0);
    place.typed("plugin push stamp-2.wasm --no-default").exits(0);
    place
}

fn under_way(place: &Place) -> Background {
    let running = place.spawn("run job.toml");
    wait_until(|| place.json("show 1").json["steps"][0]["commits"].as_i64() > Some(3));
    running
}

/// Checks that each item was written once, by the version that history names, and returns each partition's versions.
fn versions(place: &Place, partitions: usize) -> Vec<String> {
    let executions = place.json("list").json.as_array().unwrap().len();
    let steps: Vec<_> = (1..=executions).map(|id| place.json(&format!("show {id}")).json["steps"][0].clone()).collect();
    let of_partition = |number: usize| {
        let (mut expected, mut versions, mut next) = ("id,seen,by\n".to_owned(), String::new(), 1);
        let parts = steps.iter().flat_map(|step| match step["partitions"].as_array() {
            Some(all) if partitions > 1 => all.iter().find(|part| part["number"] == number),
            _ => Some(step),
        });
        for plugin in parts.flat_map(|part| part["plugins"].as_array()).flatten().filter(|plugin| plugin["stage"] == 1)
        {
            let (Value::Number(last), version) = (&plugin["last_chunk"], plugin["version"].as_str().unwrap()) else {
                continue;
            };
            assert_eq!(plugin["first_chunk"], next, "{steps:?}");
            let rows = next * 10 - 9..=last.as_i64().unwrap() * 10;
            expected.extend(rows.map(|id| format!("{id},{id},{version}\n")));
            (next, versions) = (last.as_i64().unwrap() + 1, versions.trim_end_matches(version).to_owned() + version);
        }
        assert_eq!((next, place.read(&format!("out-{number}.csv"))), (ITEMS / 10 + 1, expected));
        versions
    };
    (0..partitions).map(of_partition).collect()
}

#[test]
fn a_stateful_processor_is_swapped_there_and_back_in_the_middle_of_a_run() {
    let place = stamping(1, 6);
    let running = under_way(&place);
    place.json("swap 1 stamp@2").exits(0).has("/in_use", true);
    wait_until(|| place.json("show 1").json["steps"][0]["plugins"][2]["last_chunk"].is_i64());
    place.typed("swap 1 ./stamp-1.wasm").exits(0).prints("now uses stamp 1");
    running.wait().completes();
    assert_eq!(versions(&place, 1), ["121"]);
    place.typed("show 1").prints("stamp 2").prints(" to 30");
    place.typed("swap 1 stamp@2").refuses("is COMPLETED");
}

#[test]
fn partitions_that_run_and_that_wait_are_swapped() {
    let place = stamping(4, 6);
    let running = under_way(&place);
    place.json("swap 1 stamp@2").exits(0).has("/in_use", true);
    running.wait().completes();
    assert_eq!(versions(&place, 4), ["12", "12", "12", "2"]);
    place.typed("show 1").prints("  partition 3  processor  stamp 2");
}

#[test]
fn a_kill_during_a_swap_loses_nothing_and_the_restart_keeps_the_swap() {
    let mut random = fastrand::Rng::with_seed(6);
    for partitions in [1, 3, 1, 3, 1, 3] {
        let place = stamping(partitions, 3);
        let (running, swapping) = (under_way(&place), place.spawn("swap 1 stamp@2"));
        std::thread::sleep(Duration::from_millis(random.u64(..250)));
        running.kill();
        swapping.wait().exits(0);
        place.edit("job.toml", "rate-limit", "# rate-limit");
        resume(&place);
        assert!(versions(&place, partitions).iter().all(|versions| versions.ends_with('2')));
    }
}

#[test]
fn a_kill_at_each_call_after_a_swap_leaves_history_true() {
    let strike = |nth: &usize| {
        let place = stamping(1, 1);
        place.edit("job.toml", "rate-limit", "# rate-limit").stamp('e').typed("plugin push stamp-e.wasm").exits(0);
        place.run().fails("smudged");
        place.json("swap 1 stamp@2").has("/in_use", false);
        let struck = place.run_with("FAULT", &format!("power:{nth}:")).code != Some(0);
        resume(&place);
        assert_eq!(versions(&place, 1), ["e2"], "call {nth}");
        struck
    };
    assert!((1..).step_by(2).take_while(strike).count() > 2);
}

#[test]
fn a_version_that_does_not_fit_is_refused_and_the_job_goes_on() {
    let place = stamping(2, 6);
    let mask = crate::support::plugin("mask").display().to_string();
    place.stamp('s').stamp('r').stamp('o');
    let refusals = [
        ("stamp-s.wasm", "it has state version 2, and 1 has state version 1"),
        ("stamp-r.wasm", "the settings do not fit it: \"ink\" is a required"),
        ("stamp-o.wasm", "stamp o fails to open: no ink"),
        (&mask, "the job has no reader, processor, writer or batchlet named mask"),
    ];
    refusals.iter().for_each(|(plugin, _)| _ = place.typed(&format!("plugin inspect {plugin}")).exits(0));
    let running = under_way(&place);
    for (plugin, why) in refusals {
        place.typed(&format!("swap 1 {plugin}")).refuses(why);
    }
    running.wait().completes();
    assert_eq!(versions(&place, 2), ["1", "1"]);
}

#[test]
fn a_version_in_another_role_is_refused() {
    let place = Place::new();
    place.step("reader = { plugin = \"@probe\", count = 100 }\nrate-limit = 10");
    let successor = crate::support::plugin("successor");
    let running = place.spawn("run job.toml");
    wait_until(|| place.json("show 1").json["status"] == "STARTED");
    place.typed(&format!("swap 1 {successor:?}")).refuses("it is not a reader");
    running.kill();
}

#[test]
fn a_swap_lapses_once_the_job_names_other_code() {
    let place = stamping(1, 1);
    place.edit("job.toml", "rate-limit", "# rate-limit").stamp('e').stamp('3');
    place.edit("in-0.csv", "\n15\n", "\nx\n").run().fails("line 16");
    place.typed("swap 1 stamp-e.wasm").exits(0);
    place.edit("in-0.csv", "\nx\n", "\n15\n").run().fails("smudged");
    place.run().fails("smudged");
    place.typed("plugin push stamp-3.wasm").exits(0);
    place.run().completes();
    assert_eq!(versions(&place, 1), ["1e3"]);
}

#[test]
fn a_new_instance_sheds_a_leak() {
    let place = Place::new();
    place
        .stamp('l')
        .step(r#"processor = { plugin = "stamp-l.wasm", limits = { memory = "12 MiB" } }"#)
        .run()
        .completes();
    assert!(place.read("out.csv").ends_with("\n100,100,l\n"));
}

#[test]
fn a_swap_for_a_failed_execution_lapses_with_a_later_fix() {
    let place = stamping(1, 1);
    place.edit("job.toml", "rate-limit", "# rate-limit").stamp('e').typed("plugin push stamp-e.wasm").exits(0);
    place.run().fails("smudged");
    place.json("swap 1 stamp@2").has("/in_use", false);
    place.stamp('3').typed("plugin push stamp-3.wasm").exits(0);
    place.run().completes();
    assert_eq!(versions(&place, 1), ["e3"]);
}

#[test]
fn a_swap_that_fails_on_its_first_chunk_is_refused_and_the_old_version_continues() {
    let directory = Place::new();
    directory.stamp('1').stamp('e').typed("plugin push stamp-1.wasm").exits(0);
    directory.step(r#"processor = { plugin = "stamp" }"#).edit("in.csv", "\n31\n", "\nxx\n").run().fails("line 32");
    directory.edit("in.csv", "xx", "31").json("swap 1 ./stamp-e.wasm").exits(0);
    directory.run().completes().says("no swap, as stamp e fails on its first chunk").says("smudged");
    let expected: String = (1..=100).map(|id| format!("{id},{id},1\n")).collect();
    assert_eq!(directory.read("out.csv"), format!("id,seen,by\n{expected}"));

    // Every chunk has the id that version `e` fails.
    directory.write("in.csv", ids([35; 300])).edit("job.toml", "chunk-size", "rate-limit = 100\nchunk-size");
    let running = directory.spawn("run job.toml --new");
    wait_until(|| directory.json("show 3").json["steps"][0]["commits"].as_i64() > Some(0));
    directory.json("swap 3 ./stamp-e.wasm").refuses("fails on its first chunk");
    running.wait().completes().counts([300, 300, 0, 0]);
}

#[test]
fn a_swap_that_has_committed_a_chunk_holds_through_later_failures() {
    let directory = Place::new();
    directory.stamp('1').stamp('e').typed("plugin push stamp-1.wasm").exits(0);
    directory.step(r#"processor = { plugin = "stamp" }"#).edit("in.csv", "\n11\n", "\nxx\n").run().exits(1);
    directory.edit("in.csv", "xx", "11").json("swap 1 ./stamp-e.wasm").exits(0);
    directory.run().fails("smudged").counts([20, 20, 0, 0]);
    directory.run().fails("smudged").counts([0, 0, 0, 0]);
}
