//! Instances, executions and the operator's verbs.

use crate::support::{Background, Place, ids, wait_until};

const WAITS: &str = r#"batchlet = { plugin = "@probe", then = "await-stop" }"#;
const HANGS_AT_35: &str = r#"processor = { plugin = "@pure", hang = 35 }"#;

const PARAMETERS: &str = r#"name = "test"
    [parameters]
    day = { type = "date" }
    file = { type = "path", default = "in.csv" }
    then = { default = "fail", identifying = false }
    kind = { default = "data.first", identifying = false }
    [[step]]
    name = "work"
    batchlet = { plugin = "@probe", then = "${then}", kind = "${kind}" }"#;

/// A run that is in chunk 4, with the first three committed.
fn hanging(place: &Place) -> Background {
    let running = place.step(HANGS_AT_35).spawn("run job.toml");
    wait_until(|| place.json("show 1").json["steps"][0]["read"] == 30);
    running
}

#[test]
fn rule_1_identifying_parameters_name_an_instance_in_any_order_and_spelling() {
    let place = Place::new();
    place.job(PARAMETERS).json("run job.toml day=2027-01-02 file=in.csv").exits(1).has("/instance", 1);
    place
        .json("run ./job.toml file=sub/../in.csv day=2027-1-2 then=OK")
        .completes()
        .has("/instance", 1)
        .has("/execution", 2);
    place.json("run job.toml day=2027-01-02").refuses("is already complete");
    place.json("run job.toml day=2027-01-03 then=OK").completes().has("/instance", 2);
    place.json("run job.toml day=2027-01-02 then=OK --new").completes().has("/instance", 3);
}

#[test]
fn rule_1_twenty_equal_launches_give_one_winner() {
    let place = Place::new();
    place.step(r#"processor = { plugin = "@pure", pause = 2000 }"#).typed("check job.toml").exits(0);
    let launched: Vec<_> = (0..20).map(|_| place.spawn("run job.toml")).collect();
    let (winners, losers): (Vec<_>, _) =
        launched.into_iter().map(Background::wait).partition(|outcome| outcome.code == Some(0));
    assert_eq!(winners.len(), 1);
    losers.into_iter().for_each(|loser| _ = loser.refuses("is already"));
    assert_eq!(place.read("out.csv"), ids(1..=100));
}

#[test]
fn f14_fifty_instances_start_at_once_on_a_repository_that_does_not_exist_yet() {
    let place = Place::new();
    place.step("").edit("job.toml", "out.csv", "out/${n}.csv").edit(
        "job.toml",
        "[[step]]",
        "[parameters]\nn = {}\n[[step]]",
    );
    place.typed("check job.toml").exits(0);
    let launched: Vec<_> = (0..50).map(|n| place.spawn(&format!("run job.toml n={n}"))).collect();
    let mut executions: Vec<_> =
        launched.into_iter().map(|running| running.wait().completes().number("/execution")).collect();
    executions.sort();
    assert_eq!(executions, (1..=50).collect::<Vec<_>>());
    (0..50).for_each(|n| assert_eq!(place.read(&format!("out/{n}.csv")), ids(1..=100)));
}

#[test]
fn rule_2_an_execution_whose_owner_died_shows_as_failed() {
    let place = Place::new();
    let running = hanging(&place);
    place.json("show 1").has("/status", "STARTED");
    place.json("abandon 1").refuses("is running");
    running.kill();
    place.json("list").has("/0/status", "FAILED");
    place.json("show 1").has("/steps/0/status", "FAILED").counts([30, 30, 0, 0]);
    place.step("").run().completes().totals([100, 100, 0, 0]);
}

#[test]
fn rule_2_a_stop_shows_as_stopping_until_the_owner_heeds_it() {
    let place = Place::new();
    let running = hanging(&place);
    // With nothing left to store, the owner is not paused inside a transaction.
    place.await_log(1, "at 35");
    running.signal(libc::SIGSTOP);
    place.json("stop 1 --no-wait").exits(0).has("/status", "STOPPING");
    running.signal(libc::SIGCONT);
    running.wait().exits(3).has("/status", "STOPPED");
    place.json("stop 1").refuses("is not running");
}

#[test]
fn an_owner_that_was_taken_for_dead_commits_nothing_more() {
    let place = Place::with_repository(None);
    let running = place
        .write("in.csv", ids(1..=100_000))
        .step(r#"processor = { plugin = "@pure", pause = 1000 }"#)
        .spawn("run job.toml");
    wait_until(|| place.json("show 1").json["steps"][0]["read"].as_i64() > Some(0));
    std::fs::remove_dir_all(place.path(".batchbox/repository.db.locks")).unwrap();
    let read = place.json("show 1").has("/status", "FAILED").number("/steps/0/read");
    running.wait().fails("was taken for dead");
    place.step("").run().completes().counts([100_000 - read, 100_000 - read, 0, 0]);
    assert!(place.read("out.csv") == ids(1..=100_000));
}

#[test]
fn rule_3_a_batchlets_result_is_its_steps_exit_status_and_not_the_jobs() {
    let place = Place::new();
    let done = place.step(r#"batchlet = { plugin = "@probe", then = "ALL GOOD" }"#).run().completes();
    done.steps("work:ALL GOOD").has("/steps/0/status", "COMPLETED").has("/exit_status", "COMPLETED");
}

#[test]
fn f12_a_signal_or_the_stop_verb_ends_a_chunk_step_at_a_commit() {
    for signal in [Some(libc::SIGTERM), Some(libc::SIGINT), None] {
        let place = Place::new();
        let running = hanging(&place);
        match signal {
            Some(signal) => _ = running.signal(signal),
            None => _ = place.json("stop 1").exits(0).has("/status", "STOPPED"),
        }
        running.wait().exits(3).steps("work:STOPPED").counts([30, 30, 0, 0]).says("to resume: batchbox restart 1");
        assert!(!place.has("out.csv"));
        place.step("").json("restart 1").completes().counts([70, 70, 0, 0]);
        assert_eq!(place.read("out.csv"), ids(1..=100));
    }
}

#[test]
fn f12_a_stop_just_after_launch_leaves_a_restartable_execution() {
    let place = Place::with_repository(None);
    // With an empty cache, the signal comes while the plugins are compiled.
    let running = place.step(HANGS_AT_35).spawn("run job.toml --cache cold");
    wait_until(|| place.has(".batchbox"));
    running.signal(libc::SIGTERM);
    running.wait().exits(3).has("/status", "STOPPED");
    place.step("").json("restart 1").completes().totals([100, 100, 0, 0]);
}

#[test]
fn rule_4_a_batchlet_sees_a_stop_or_is_interrupted_and_no_step_follows() {
    for batchlet in [WAITS, "batchlet = { plugin = \"@probe\", then = \"spin\" }\nstop-grace = \"200ms\""] {
        let place = Place::new();
        let running = place
            .step(&format!("{batchlet}\n[[step]]\nname = \"next\"\nbatchlet = {{ plugin = \"@probe\" }}"))
            .spawn("run job.toml");
        place.await_log(1, "acting");
        place.json("stop 1").exits(0);
        running.wait().exits(3).steps("work:STOPPED");
    }
}

#[test]
fn a_stop_ends_the_wait_for_a_retry() {
    let place = Place::new();
    place.step("batchlet = { plugin = \"@probe\", then = \"fail\", kind = \"transient\" }\nretry = { wait = \"1h\" }");
    let running = place.spawn("run job.toml");
    place.await_log(1, "trying again");
    running.signal(libc::SIGTERM);
    running.wait().exits(3);
}

#[test]
fn rule_5_each_reason_not_to_restart_has_its_own_refusal() {
    let place = Place::new();
    place.job(PARAMETERS).json("run job.toml day=2027-01-01").exits(1);
    place.json("restart 1").exits(1);
    place.json("restart 1").refuses("execution 1 is not the latest of its instance; execution 2 is");
    place.json("restart 2 then=OK").completes();
    place.json("restart 3").refuses("is already complete");

    place.json("run job.toml day=2027-01-02").exits(1);
    place.json("abandon 4").exits(0).has("/status", "ABANDONED");
    place.json("restart 4").refuses("was abandoned");
    place.json("run job.toml day=2027-01-02").refuses("was abandoned");

    place.edit("job.toml", "[parameters]", "restartable = false\n[parameters]");
    assert!(!place.json("run job.toml day=2027-01-03").exits(1).stderr.contains("to resume"));
    place.json("restart 5").refuses("restartable = false");
    place.json("restart 99").refuses("there is no execution 99");
}

#[test]
fn rule_6_a_restart_keeps_the_parameters_and_another_instance_inherits_nothing() {
    let place = Place::new();
    place.job(PARAMETERS).json("run job.toml day=2027-01-02 kind=data.given").fails("[data.given]");
    place.json("restart 1").fails("[data.given]");
    place.json("run job.toml day=2027-01-02").fails("[data.given]");
    place.json("restart 3 kind=data.anew day=2027-1-2").fails("[data.anew]");
    place.json("restart 4 day=2027-01-03").refuses("`day` identifies the instance");
    place.json("run job.toml day=2027-01-02 --new").fails("[data.first]");
}

#[test]
fn abandoning_deletes_the_staged_files() {
    let place = Place::new();
    place.step(r#"processor = { plugin = "@pure", fail = [35] }"#).run().exits(1);
    assert_eq!(place.leftovers().len(), 1);
    place.json("abandon 1").exits(0);
    assert!(place.leftovers().is_empty());
}

#[test]
fn two_runs_cannot_hold_one_destination() {
    let place = Place::new();
    let running = hanging(&place);
    place.json("run job.toml --new").refuses("another run is writing it");
    place.json("run job.toml --repository sqlite:other.db").refuses("another run is writing it");
    running.kill();
    assert_eq!(place.json("list").json.as_array().unwrap().len(), 1);

    place
        .step(r#"processor = { plugin = "@pure", filter = [1] }"#)
        .json("run job.toml --new")
        .completes()
        .has("/execution", 2)
        .has("/instance", 2);
    place.json("restart 1").completes();
    assert_eq!(place.read("out.csv"), ids(1..=100));
}

#[test]
fn an_output_cannot_be_the_steps_own_input() {
    let place = Place::new();
    std::os::unix::fs::symlink("in.csv", place.path("link.csv")).unwrap();
    place.step("").edit("job.toml", "out.csv", "link.csv").run().refuses("is an input or another output of this step");
    place
        .write("out.csv", ids(1..=2))
        .step("")
        .edit("job.toml", "in.csv", "*.csv")
        .run()
        .refuses("is both its input and its output");
    place.step("").edit("job.toml", "out.csv", "/dev/null").run().refuses("not a regular file");
    assert_eq!(place.read("in.csv"), ids(1..=100));
}
