//! Steps in partitions.

use std::time::Duration;

use crate::crashes::resume;
use crate::flows::{act, job};
use crate::samples::payments;
use crate::support::{Outcome, Place, READER, WRITER, all_but, ids, wait_until};

/// Each partition of the first step that ran, as its number and the first letter of its status.
fn ran(outcome: &Outcome) -> String {
    let partitions = outcome.json["steps"][0]["partitions"].as_array().unwrap();
    partitions
        .iter()
        .map(|partition| format!("{}{}", partition["number"], &partition["status"].as_str().unwrap()[..1]))
        .collect()
}

/// Four files of 25 ids each.
fn quarters() -> Place {
    let place = Place::new();
    (0..4).for_each(|index| {
        _ = place
            .write(&format!("in/{}.csv", ["b", "c", "d", "e"][index as usize]), ids(index * 25 + 1..=index * 25 + 25))
    });
    place
}

const QUARTERS: &str = r#"reader = { plugin = "csv", input = "in/*.csv" }"#;

#[test]
fn f27_a_file_is_cut_at_true_record_boundaries() {
    let place = Place::new();
    let rows =
        (1..=100).fold("id,note\n".to_owned(), |text, id| text + &format!("{id},\"see\n{},\"\"x\"\"\n\"\n", id + 1000));
    place.write("in.csv", &rows);
    for count in [1, 2, 7, 200] {
        let done = place
            .step(&format!("partitions = {count}"))
            .json("run job.toml --new")
            .completes()
            .counts([100, 100, 0, 0]);
        assert_eq!(done.json["steps"][0]["partitions"].as_array().unwrap().len(), count.min(100));
        assert_eq!(place.read("out.csv"), rows);
        assert!(place.leftovers().is_empty());
    }
}

#[test]
fn a_joined_file_has_the_bytes_of_an_unpartitioned_run() {
    let place = quarters();
    place.write("in/a.csv", "").write("in/f.csv", "id\n");
    let all: Vec<_> = (1..=100).collect();
    for filtered in [&[][..], &all[..60], &all[..]] {
        let step = format!(
            "{QUARTERS}\nprocessor = {{ plugin = \"@pure\", filter = {filtered:?} }}\n{}",
            WRITER.replace(" }", ", bom = true }")
        );
        for partitions in ["1", "3", "9", "\"files\"", "\"auto\""] {
            place.step(&format!("{step}\npartitions = {partitions}")).json("run job.toml --new").completes();
            assert_eq!(place.read("out.csv"), format!("\u{feff}{}", all_but(filtered)), "{partitions}");
        }
    }
}

#[test]
fn auto_goes_by_the_threads_and_the_size_of_the_input() {
    let place = Place::new();
    assert_eq!(ran(&place.step("partitions = \"auto\"\nthreads = 3").run().completes()), "0C");
    assert_eq!(
        ran(&place.write("in.csv", ids(1..=700_000)).edit("job.toml", "= 10", "= 1000").json("run job.toml --new")),
        "0C1C2C"
    );
}

#[test]
fn a_reader_that_cannot_cut_its_input_gets_whole_files() {
    let place = Place::new();
    (1..=5).for_each(|day| _ = place.write(&format!("{day}.journal"), format!("2027-01-0{day} A 1 x\n")));
    let done =
        place.step("reader = { plugin = \"@journal\", input = \"*.journal\" }\npartitions = 2").run().completes();
    done.has("/steps/0/partitions/0/read", 2).has("/steps/0/partitions/1/read", 3);
    assert_eq!(place.read("out.csv").lines().map(|line| &line[9..10]).collect::<String>(), "c12345");
}

#[test]
fn rule_32_a_partition_sees_its_number_and_values_and_they_are_in_its_logs_errors_and_files() {
    let place =
        job(&[act("work", "${partition.then}", r#"partitions = [{ then = "OK" }, { then = "fail" }], threads = 1"#)]);
    assert_eq!(ran(&place.run().fails("step work: partition 1: batchlet")), "0C1F");
    assert_eq!(
        place.logged(1),
        [r#"partition 0: acting 0/2 {"then":"OK"}"#, r#"partition 1: acting 1/2 {"then":"fail"}"#]
    );

    let place = quarters();
    place
        .step(&format!(
            "{QUARTERS}\npartitions = \"files\"\n{}",
            WRITER.replace("out.csv", "out/${partition}-${partition.stem}.csv")
        ))
        .run()
        .completes();
    assert_eq!(place.read("out/2-d.csv"), ids(51..=75));
}

#[test]
fn a_bad_record_in_any_partition_is_named_by_its_line_in_the_file() {
    let place = Place::new();
    place
        .edit("in.csv", "\n88\n", "\nxx\n")
        .step("partitions = 4")
        .run()
        .fails("partition 3: reader csv: ")
        .says("in.csv line 89, column id");
    place.edit("in.csv", "\nxx\n", "\n088\n").run().refuses("another length would shift them");
    place.edit("in.csv", "\n088\n", "\n88\n").edit("in.csv", "\n12\n", "\n21\n").run().refuses("has changed there");
    assert_eq!(ran(&place.write("in.csv", ids(1..=100)).run().completes()), "3C");
    assert_eq!(place.read("out.csv"), ids(1..=100));
}

#[test]
fn f20_the_skip_limit_spans_all_partitions() {
    let place = Place::new();
    place.step("partitions = 4\nprocessor = { plugin = \"@pure\", fail = [15, 40, 65, 90] }\nskip = { limit = 3 }");
    assert_eq!(place.run().fails("the skip limit of 3 is used up").number("/steps/0/skipped"), 3);
    place.edit("job.toml", "limit = 3", "limit = 4").run().completes().totals([100, 96, 0, 4]);
    assert_eq!(place.rejects(1).iter().map(|reject| &reject["content"]["id"]).collect::<Vec<_>>(), [15, 40, 65, 90]);
}

#[test]
fn f26_rule_35_a_restart_runs_only_the_unfinished_partitions_of_the_stored_plan() {
    let place = quarters();
    let failed = place
        .step(&format!("{QUARTERS}\npartitions = 4\nprocessor = {{ plugin = \"@pure\", fail = [65] }}"))
        .run()
        .exits(1);
    assert_eq!(ran(&failed), "0C1C2F3C");
    place.write("in/a.csv", ids(900..=999)).step(&format!("{QUARTERS}\npartitions = 8"));
    assert_eq!(ran(&place.run().completes().totals([100, 100, 0, 0])), "2C");
    assert_eq!(place.read("out.csv"), ids(1..=100));
}

#[test]
fn rule_35_a_plan_is_kept_once_it_is_made_and_made_again_if_planning_failed() {
    let place = job(&[act(
        "work",
        "fail",
        r#"partitions = { partitioner = { plugin = "@probe", fails = "always", plan = [{}, {}] } }"#,
    )]);
    assert_eq!(ran(&place.run().fails("partitioner")), "");
    assert_eq!(ran(&place.edit("job.toml", "fails = \"always\", ", "").run().fails("(and 1 more failed)")), "0F1F");
    assert_eq!(
        ran(&place.edit("job.toml", "{}, {}", "{}").edit("job.toml", "\"fail\"", "\"OK\"").run().completes()),
        "0C1C"
    );
}

#[test]
fn rule_34_a_failed_partition_stops_the_others_only_if_the_job_asks() {
    let plan = r#"threads = 3, partitions = { plan = [{ then = "await-stop" }, { then = "fail" }, { then = "await-stop" }], stop-on-failure = true }"#;
    let place = job(&[act("work", "${partition.then}", plan), act("next", "OK", "")]);
    assert_eq!(ran(&place.run().exits(1).steps("work:FAILED")), "0S1F2S");

    let running = place.edit("job.toml", "= true", "= false").spawn("run job.toml");
    wait_until(|| place.json("show 2").json["steps"][0]["partitions"][1]["status"] == "FAILED");
    place.json("show 2").has("/steps/0/partitions/2/status", "STARTED").steps("work:STARTED");
    running.signal(libc::SIGTERM);
    assert_eq!(ran(&running.wait().exits(1)), "0S1F2S");
}

#[test]
fn rule_36_a_reducer_gets_each_partitions_status_and_state_in_plan_order() {
    let place = Place::new();
    place.step(&format!(
        r#"{READER}
        processor = {{ plugin = "@probe", fail = [50] }}
        writer = {{ plugin = "csv", output = "out-${{partition}}.csv" }}
        partitions = {{ plan = 3, reducer = {{ plugin = "@probe" }} }}
        [[step]]
        name = "next"
        batchlet = {{ plugin = "@probe", then = "${{steps.work.sum}}" }}"#
    ));
    place.run().exits(1).steps("work:0C1F2C").has("/steps/0/status", "FAILED");
    place
        .edit("job.toml", "[50]", "[]")
        .edit("job.toml", "reducer = {", "reducer = { fails = \"always\",")
        .run()
        .fails("reducer");
    assert!(!place.has("out-0.csv"));
    place.edit("job.toml", "fails = \"always\",", "").run().completes().steps("work:0C1C2C next:5050");
    assert!(place.has("out-0.csv") && place.leftovers().is_empty());
}

#[test]
fn rule_37_a_step_has_summed_counts_and_a_row_for_each_partition() {
    let place = quarters();
    place.step(&format!("{QUARTERS}\npartitions = \"files\"\nprocessor = {{ plugin = \"@pure\", filter = [30] }}"));
    place
        .run()
        .completes()
        .counts([100, 99, 1, 0])
        .has("/steps/0/commits", 12)
        .has("/steps/0/partitions/1/written", 24);
    let shown = place.typed("show 1").exits(0).stdout;
    let row: Vec<_> = shown.lines().find(|line| line.contains("partition 1")).unwrap().split_whitespace().collect();
    assert_eq!(row[2..9], ["COMPLETED", "25", "24", "1", "0", "3", "0"]);
    assert!(row[9].ends_with('s'));
}

#[test]
fn plans_with_gaps_or_overlaps_are_refused() {
    let place = Place::new();
    let ranges = |next: &str| format!(r#"[{{ from = 1, to = 10 }}, {{ from = {next}, to = 100 }}]"#);
    let batchlet = "batchlet = { plugin = \"@probe\" }";
    place
        .step(&format!("{batchlet}\npartitions = {}", ranges("11")))
        .run()
        .refuses("partitions 0 and 1 leave a gap: one ends before 10, and the next starts at 11");
    place.step(&format!("{batchlet}\npartitions = {}", ranges("\"9\""))).run().refuses("partitions 0 and 1 overlap");
    place.step(&format!("{batchlet}\npartitions = {}", ranges("10"))).run().completes();
    let planned =
        format!("{batchlet}\npartitions = {{ partitioner = {{ plugin = \"@probe\", plan = {} }} }}", ranges("9"));
    place.step(&planned).json("run job.toml --new").fails("partitions 0 and 1 overlap");
    place.step("partitions = [{}, {}]").json("run job.toml --new").fails("partitions 0 and 1 overlap: both read");
}

#[test]
fn check_refuses_partitions_that_could_not_give_the_right_result() {
    let place = Place::new();
    for (lines, fault) in [
        ("processor = { plugin = \"@probe\" }", "has state, which would start anew in each partition"),
        ("writer = { plugin = \"@probe\", output = \"out.txt\" }", "cannot join files; put ${partition} in its name"),
        ("reader = { plugin = \"@probe\", count = 5 }", "cannot cut its input"),
        ("skip = { limit = 1, rejects = \"${partition}.jsonl\" }", "only for the stages and chunks"),
    ] {
        place.step(&format!("{lines}\npartitions = 2")).typed("check job.toml").refuses(fault);
    }
    place
        .step(&WRITER.replace("out.csv", "${partition}"))
        .typed("check job.toml")
        .refuses("of a step that has `partitions`");
    place.step("partitions = 0").typed("check job.toml").refuses("expected a count from 1");
}

#[test]
fn f37_a_plugin_in_sixteen_partitions_is_compiled_once() {
    let place = Place::new();
    let entries = || {
        let entries = std::fs::read_dir(place.path("cache/compiled")).unwrap().map(Result::unwrap);
        entries
            .map(|entry| (entry.file_name(), entry.metadata().unwrap().modified().unwrap()))
            .collect::<std::collections::BTreeSet<_>>()
    };
    place.step("partitions = 16\nprocessor = { plugin = \"@pure\", filter = [\"${partition}\"] }");
    let cache = place.path("cache").display().to_string();
    let compiled = |trace: &str| {
        let mut run = place.command("run job.toml --new --cache cache");
        Outcome::of(run.env("LD_PRELOAD", crate::support::tool("libfaults.so")).env("FAULT_TRACE", place.path(trace)))
            .completes();
        place.read(trace).lines().filter(|line| line.starts_with("sync") && line.contains(&cache)).count()
    };
    assert_eq!(compiled("first"), 2);
    let before = entries();
    assert_eq!((compiled("second"), entries()), (0, before));
}

#[test]
fn a_partitioned_job_with_a_split_gives_the_same_bytes_after_kills_at_seeded_moments() {
    let place = Place::new();
    let expected = payments(&place, 200_000);
    let flow = |name: &str, partitions| {
        format!(
            r#"[[step.split]]
            name = "{name}"
            partitions = {partitions}
            chunk-size = 9
            reader = {{ plugin = "csv", input = "payments.csv" }}
            processor = {{ plugin = "@settle", fee-rate = 0.015 }}
            writer = {{ plugin = "csv", output = "{name}.csv" }}
            "#
        )
    };
    place.job(&format!("name = \"test\"\n[[step]]\nname = \"both\"\n{}{}", flow("a", 7), flow("b", 24)));
    let (mut random, mut kills, mut finished_early) = (fastrand::Rng::with_seed(4), 0, 0);
    while kills < 25 {
        _ = std::fs::remove_dir_all(place.path(".batchbox"));
        for patience in (200..).step_by(25) {
            let running = place.spawn("run job.toml");
            std::thread::sleep(Duration::from_millis(random.u64(..patience)));
            if running.kill().code.is_some() {
                break;
            }
            kills += 1;
        }
        let ended = resume(&place).has("/totals/0/read", 200_000).has("/totals/1/read", 200_000);
        assert!(place.read("a.csv") == expected && place.read("b.csv") == expected);

        let (last, mut finished) = (ended.number("/execution"), std::collections::BTreeSet::new());
        for id in 1..=last {
            for step in place.json(&format!("show {id}")).json["steps"].as_array().unwrap() {
                for partition in step["partitions"].as_array().unwrap() {
                    let key = format!("{} {}", step["name"], partition["number"]);
                    assert!(!finished.contains(&key), "partition {key} ran again");
                    if partition["status"] == "COMPLETED" {
                        finished_early += i32::from(id < last);
                        finished.insert(key);
                    }
                }
            }
        }
    }
    assert!(finished_early > 0);
}
