//! Where chunks end, and how many cores work on them.

use crate::support::{Place, all_but, ids, wait_until};

#[test]
fn rule_20_a_policy_says_where_chunks_end() {
    let place = Place::new();
    let policy = "checkpoint-policy = { plugin = \"@probe\", sizes = [5, 20] }\nchunk-size = 15";
    place.step(&format!("{policy}\nprocessor = {{ plugin = \"@pure\", fail = [3, 29, 38] }}\nskip = {{ limit = 2 }}"));
    place.run().fails("skip limit").counts([25, 24, 0, 1]).has("/steps/0/commits", 3);
    place
        .edit("job.toml", "limit = 2", "limit = 3")
        .run()
        .completes()
        .totals([100, 97, 0, 3])
        .has("/totals/0/commits", 10);
    assert_eq!(place.read("out.csv"), all_but(&[3, 29, 38]));
    place.edit("job.toml", "sizes", "fails = \"always\", sizes").json("run job.toml --new").fails("checkpoint-policy");
}

#[test]
fn rule_20_a_chunk_ends_at_its_time() {
    let place = Place::new();
    // No eleven items fit in the time, however fast the machine is.
    place.step("chunk-size = 1000\nchunk-time = \"20ms\"\nprocessor = { plugin = \"@pure\", pause = 2000 }");
    assert!(place.run().completes().number("/steps/0/commits") >= 9);
    assert_eq!(place.read("out.csv"), ids(1..=100));
    place
        .step("chunk-size = 40\nchunk-time = \"1h\"")
        .json("run job.toml --new")
        .completes()
        .has("/steps/0/commits", 3);
}

#[test]
fn rule_4_a_stop_commits_a_chunk_that_is_still_waiting_for_its_time() {
    let place = Place::new();
    let running = place
        .step("chunk-size = 1000\nchunk-time = \"1h\"\nprocessor = { plugin = \"@pure\", hang = 35 }")
        .spawn("run job.toml");
    place.await_log(1, "at 35");
    running.signal(libc::SIGTERM);
    assert!((1..35).contains(&running.wait().exits(3).number("/steps/0/read")));
    place.step("").run().completes();
    assert_eq!(place.read("out.csv"), ids(1..=100));
}

#[test]
fn rule_23_a_step_that_is_one_transaction_commits_all_or_nothing() {
    let place = Place::new();
    let step = |processor: &str| {
        place.step(&format!(
            "commit = \"step\"\nskip = {{ limit = 2 }}\nprocessor = {{ plugin = \"@pure\", {processor} }}"
        ))
    };
    step("fail = [5, 15, 95]").run().fails("skip limit").counts([0, 0, 0, 0]).has("/steps/0/rollbacks", 1);
    assert!(place.rejects(1).len() == 2 && place.leftovers().is_empty());

    let running = step("fail = [7], hang = 35").spawn("run job.toml");
    wait_until(|| place.json("rejects 2").json[0]["content"]["id"] == 7);
    running.signal(libc::SIGTERM);
    running.wait().exits(3).counts([0, 0, 0, 0]).has("/steps/0/rollbacks", 1);

    step("fail = [6, 16]").run().completes().counts([100, 98, 0, 2]).has("/steps/0/commits", 1);
    assert_eq!(place.rejects(3).iter().map(|reject| &reject["content"]["id"]).collect::<Vec<_>>(), [6, 16]);
    assert_eq!(place.read("out.csv"), all_but(&[6, 16]));
    place
        .edit("job.toml", "commit", "partitions = 2\ncommit")
        .typed("check job.toml")
        .refuses("so it cannot be partitioned");
}

#[test]
fn rule_23_a_retry_starts_the_step_over() {
    let place = Place::new();
    place.edit("in.csv", "\n2\n", "\nx\n").step(
        r#"commit = "step"
        processor = { plugin = "@pure", fail = [35], kind = "transient.busy", log = true }
        retry = { limit = 2, wait = "0s" }
        skip = { on = ["data", "transient"], limit = 2 }"#,
    );
    place.run().completes().counts([100, 98, 0, 2]).has("/steps/0/rollbacks", 2);
    assert_eq!(place.logged(1).iter().filter(|line| *line == "at 1").count(), 3);
    assert_eq!(place.rejects(1).len(), 2);
}

#[test]
fn a_stateless_processor_works_on_several_chunks_at_once_and_their_order_is_kept() {
    let place = Place::new();
    // While one instance hangs at the first item, another gets to the last.
    let running = place
        .step("threads = 2\nprocessor = { plugin = \"@pure\", hang = 11, pause = 1000, log = true }")
        .spawn("run job.toml");
    place.await_log(1, "at 100");
    running.signal(libc::SIGTERM);
    running.wait().exits(3).counts([10, 10, 0, 0]);

    place.write("in.csv", ids(1..=50_000));
    place.step("threads = 8\nprocessor = [{ plugin = \"@pure\", panic = [777], filter = [5] }, { plugin = \"@pure\" }]\nskip = { on = \"*\", limit = 1 }");
    place.json("run job.toml --new").completes().counts([50_000, 49_998, 1, 1]);
    assert!(place.read("out.csv") == ids((1..=50_000).filter(|id| ![5, 777].contains(id))));
}

#[test]
fn chunks_grow_with_a_large_state_unless_the_job_sets_their_size() {
    let place = Place::new();
    let rows = |second: fn(i64) -> i64| {
        (0..200_000).fold("c1,c2\n".to_owned(), |text, row| text + &format!("{},{}\n", row % 50_000, second(row)))
    };
    place.write("in.csv", rows(|_| 0));
    place.step(
        "reader = { plugin = \"csv\", input = \"in.csv\" }\nprocessor = { plugin = \"@tally\" }\nchunk-size = 1000",
    );
    place.run().completes().has("/steps/0/commits", 200);
    assert!(place.read("out.csv") == rows(|row| row / 50_000 + 1));
    let grown = place.edit("job.toml", "chunk-size = 1000", "threads = 1").json("run job.toml --new").completes();
    assert!(grown.number("/steps/0/commits") < 100);
    assert!(place.read("out.csv") == rows(|row| row / 50_000 + 1));
}

#[test]
fn a_restart_as_one_transaction_keeps_the_rejects_that_were_committed() {
    let place = Place::new();
    place.edit("in.csv", "\n2\n", "\nx\n").edit("in.csv", "\n52\n", "\ny\n");
    place
        .step("skip = { limit = 9 }\nprocessor = { plugin = \"@pure\", fail = [35], kind = \"other\" }")
        .run()
        .exits(1);
    place.step("skip = { limit = 9 }\ncommit = \"step\"").run().completes();
    assert_eq!(place.rejects(2).iter().map(|reject| &reject["content"]["id"]).collect::<Vec<_>>(), ["x", "y"]);
}
