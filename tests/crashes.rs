//! Kills, power cuts and failing disks. Whatever happens, running the job again must give the bytes
//! and the totals of an undisturbed run.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::samples::payments;
use crate::support::{Outcome, Place, all_but};

/// Runs the job again, unless it had recorded its completion before it died.
pub fn resume(place: &Place) -> Outcome {
    let resumed = place.run();
    if resumed.code != Some(2) {
        return resumed.completes();
    }
    resumed.says("is already complete");
    place.json(&format!("show {}", place.json("list").number("/0/execution")))
}

#[test]
fn fifty_kills_at_seeded_moments_change_nothing() {
    let place = Place::new();
    let expected = payments(&place, 1_000_000);
    let written = expected.matches(",AC").count() as i64;
    let (mut random, mut kills, mut midway) = (fastrand::Rng::with_seed(2), 0, 0);
    while kills < 50 {
        place.lose_repository();
        place.write("out.csv", "earlier");
        let mut patience = 150;
        let ended = loop {
            place.step(&format!(
                r#"chunk-size = {}
                reader = {{ plugin = "csv", input = "payments.csv" }}
                processor = {{ plugin = "@settle", fee-rate = 0.015 }}"#,
                random.choice([7, 30, 1000]).unwrap()
            ));
            let running = place.spawn("run job.toml");
            std::thread::sleep(Duration::from_millis(random.u64(..patience)));
            let outcome = running.kill();
            let output = place.read("out.csv");
            assert!(output == "earlier" || output == expected, "half a file was seen");
            if outcome.code.is_some() {
                break resume(&place);
            }
            // A slow machine gets longer turns, so that the job ends there too.
            (kills, patience) = (kills + 1, patience + 15);
        };
        let ended = ended.totals([1_000_000, written, 1_000_000 - written, 0]);
        assert!(place.read("out.csv") == expected);
        midway += (1..ended.number("/execution"))
            .filter(|id| place.json(&format!("show {id}")).json["steps"][0]["read"].as_i64() > Some(0))
            .count();
    }
    assert!(midway >= 5, "only {midway} kills came after a commit");
}

/// Saved state, skips, a trailer, several outputs, joined partitions, a batchlet, and time for several commits.
fn intricate() -> Place {
    let place = Place::new();
    place.write("in.csv", (1..=100).fold("id,name\n".to_owned(), |text, id| text + &format!("{id},é漢{id}\n")));
    place.job(
        r#"name = "test"
        [[step]]
        name = "work"
        chunk-size = 20
        reader = { plugin = "csv", input = "in.csv" }
        processor = [{ plugin = "@pure", pause = 500, fail = [7, 93], filter = [50] }, { plugin = "@probe" }]
        writer = [{ plugin = "csv", output = "out.csv" }, { plugin = "@probe", output = "out.txt" }]
        skip = { limit = 2, rejects = "rejects.jsonl" }
        [[step]]
        name = "again"
        partitions = 3
        reader = { plugin = "csv", input = "out.csv" }
        writer = [{ plugin = "csv", output = "joined.csv" }, { plugin = "@probe", output = "${partition}.txt" }]
        [[step]]
        name = "receipt"
        batchlet = { plugin = "@receipt", input = "out.txt", output = "receipt.txt" }"#,
    );
    place
}

fn outputs(place: &Place) -> [String; 6] {
    let folder = place.path("").display().to_string();
    ["out.csv", "out.txt", "rejects.jsonl", "joined.csv", "2.txt", "receipt.txt"]
        .map(|name| place.read(name).replace(&folder, ""))
}

/// Strikes at the first matching call, then in a new place at the second, and so on to the last.
/// Returns how many there were.
fn strike_everywhere(effect: &str, calls: &str, check: impl Fn(Outcome)) -> usize {
    let undisturbed = intricate();
    undisturbed.run().completes();
    assert!(undisturbed.read("out.txt").ends_with("end 97 4900\n"));
    let strike = |nth: &usize| {
        let place = intricate();
        let struck = place.run_with("FAULT", &format!("{effect}:{nth}:{calls}"));
        if struck.code == Some(0) {
            return false;
        }
        check(struck);
        resume(&place).totals([100, 97, 1, 2]);
        assert_eq!(outputs(&place), outputs(&undisturbed), "{effect} at call {nth}");
        assert_eq!(place.leftovers().iter().find(|name| name.ends_with(".part")), None, "{effect} at call {nth}");
        true
    };
    (1..).take_while(strike).count()
}

#[test]
fn f4_a_kill_before_each_write_sync_rename_and_delete_changes_nothing() {
    assert!(strike_everywhere("kill", "", |struck| assert_eq!(struck.code, None)) > 40);
}

#[test]
fn nor_does_losing_all_that_was_not_synced() {
    assert!(strike_everywhere("power", "", |struck| assert_eq!(struck.code, None)) > 40);
}

#[test]
fn a_full_disk_fails_the_step_and_loses_nothing() {
    assert!(strike_everywhere("full", "write", |struck| _ = struck.fails("No space left on device")) > 10);
}

#[test]
fn a_failed_sync_or_rename_fails_the_step_and_loses_nothing() {
    assert!(strike_everywhere("broken", ".part", |struck| _ = struck.fails("Input/output error")) > 20);
}

/// The first three overlap, the fourth reads a file of theirs, and the last writes one again.
#[test]
fn steps_that_overlap_survive_a_fault_at_each_call() {
    let job = || {
        let files = [("in", "a"), ("in", "b"), ("in", "c"), ("c", "d"), ("in", "d")];
        let step = |(number, (from, to)): (usize, &(&str, &str))| {
            format!(
                r#"[[step]]
                name = "s{number}"
                reader = {{ plugin = "csv", input = "{from}.csv" }}
                processor = {{ plugin = "@pure", filter = [{number}] }}
                writer = {{ plugin = "csv", output = "{to}.csv", if-exists = "replace" }}
                "#
            )
        };
        let place = Place::new();
        place
            .write("c.csv", "id\n0\n")
            .job(&files.iter().enumerate().map(step).fold("name = \"test\"\n".to_owned(), |job, step| job + &step));
        place
    };
    for fault in ["power:{}:", "broken:{}:.part"] {
        let strike = |nth: &usize| {
            let place = job();
            let struck = place.run_with("FAULT", &fault.replace("{}", &nth.to_string())).code != Some(0);
            let totals = resume(&place).json["totals"].clone();
            assert!(
                (0..5).all(|step| totals[step]["read"] == if step == 3 { 99 } else { 100 }),
                "{fault} at {nth}: {totals}"
            );
            assert_eq!(
                ["a", "b", "c", "d"].map(|name| place.read(&format!("{name}.csv"))),
                [0, 1, 2, 4].map(|id| all_but(&[id]))
            );
            struck
        };
        assert!((1..).take_while(strike).count() >= 15);
    }
}

#[test]
fn a_disk_error_is_never_skipped_or_retried() {
    let place = Place::new();
    place.step("skip = { on = \"*\", limit = 100 }\nretry = { on = \"*\" }");
    place.run_with("FAULT", "full:4:write").fails("[io.disk]").counts([30, 30, 0, 0]).has("/steps/0/rollbacks", 1);
}

#[test]
fn bytes_are_synced_before_their_commit_and_renamed_after_it() {
    let place = Place::with_repository(None);
    place.step("").run_with("FAULT_TRACE", place.path("trace").to_str().unwrap()).completes();
    let folder = place.path("").display().to_string();
    let letter = |line: &str| match line.split_once(' ').unwrap() {
        ("write", _) => Some('w'),
        ("sync", path) if path.ends_with(".part") => Some('s'),
        ("sync", path) if path.ends_with("-wal") => Some('C'),
        ("sync", path) if path == folder.trim_end_matches('/') => Some('d'),
        ("rename", path) if path.ends_with(".part") => Some('r'),
        _ => None,
    };
    let order: String = place.read("trace").lines().filter_map(letter).collect();
    assert!(order[order.find('w').unwrap()..].replace('w', "").starts_with("sdC"), "its name is synced too: {order}");
    assert!(order[order.rfind('w').unwrap()..].replace("sd", "s").contains("sCrdC"), "{order}");
}

#[test]
fn fast_chunks_share_their_syncs() {
    let place = Place::new();
    place.write("in.csv", crate::support::ids(1..=20_000)).step("");
    place.run_with("FAULT_TRACE", place.path("trace").to_str().unwrap()).completes().has("/steps/0/commits", 2000);
    assert!(place.read("trace").matches("sync ").count() < 1000);
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 30, ..Config::default() })]

    /// Against a model: which ids come out, and what the two stateful plugins make of them.
    #[test]
    fn any_failures_chunk_sizes_and_crashes_give_the_models_result(
        bad in prop::collection::vec(prop::collection::vec(1..=100_i64, 0..4), 5),
        runs in prop::collection::vec((1..40_u32, 0..15_i64, 8..40_u32), 0..4),
    ) {
        let place = Place::new();
        let job = |chunk, limit| {
            place.step(&format!(
                r#"chunk-size = {chunk}
                reader = {{ plugin = "@probe", count = 100, fail = {:?} }}
                processor = [{{ plugin = "@probe", panic = {:?} }}, {{ plugin = "@pure", filter = {:?} }}]
                writer = [{{ plugin = "csv", output = "out.csv" }}, {{ plugin = "@probe", output = "out.txt", fail = {:?}, panic = {:?} }}]
                skip = {{ on = ["data", "plugin"], limit = {limit} }}"#,
                bad[0], bad[1], bad[2], bad[3], bad[4]
            ))
        };
        for (chunk, limit, call) in runs {
            job(chunk, limit).run_with("FAULT", &format!("power:{call}:"));
        }
        job(10, 100);

        let (mut csv, mut sum, mut counts) = ("id,sum\n".to_owned(), 0, [100, 0, 0, 0]);
        let mut kept = Vec::new();
        for id in 1..=100 {
            let stage = bad.iter().position(|ids| ids.contains(&id));
            sum += if matches!(stage, Some(0 | 1)) { 0 } else { id };
            counts[match stage { None => 1, Some(2) => 2, _ => 3 }] += 1;
            if stage.is_none() {
                csv += &format!("{id},{sum}\n");
                kept.push(id);
            }
        }
        resume(&place).totals(counts);
        prop_assert_eq!(place.read("out.csv"), csv);
        let lines: String = kept.iter().map(|id| format!("{id}\n")).collect();
        prop_assert_eq!(place.read("out.txt"), format!("begin\n{lines}end {} {}\n", kept.len(), kept.iter().sum::<i64>()));
        prop_assert_eq!(place.rejects(1).len() as i64, counts[3]);
    }
}
