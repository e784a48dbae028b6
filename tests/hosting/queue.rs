//! The queue, and what a server does when it starts and stops.

use super::RUNNING;
use crate::support::{Hosting, Outcome, Place, ids, wait_until};

const SLOW: &str = "writer = { plugin = \"csv\", output = \"${n}.csv\" }\nrate-limit = 100";

fn submit(hosting: &Hosting, numbers: impl Iterator<Item = u32>) {
    for n in numbers {
        assert_eq!(
            hosting
                .api(
                    &hosting.token,
                    "POST /api/executions",
                    &format!(r#"{{"job": "test", "parameters": {{"n": {n}}}}}"#)
                )
                .0,
            200
        );
    }
}

#[test]
fn f13_slots_come_back_after_a_kill_and_are_never_too_many() {
    let mut hosting = Hosting::new("--running 2");
    hosting.publish(&SLOW.replace("= 100", "= 200")).exits(0);
    submit(&hosting, 0..2);
    wait_until(|| hosting.count(&["STARTED"]) == 2);
    hosting.server = None;
    hosting.start();
    let _second = hosting.serve(&format!("http://127.0.0.1:{}", crate::support::free_port()));
    submit(&hosting, 2..12);
    let mut queued = 0;
    wait_until(|| {
        queued = queued.max(hosting.count(&["QUEUED"]));
        assert!(hosting.count(&RUNNING) <= 2);
        hosting.count(&["COMPLETED"]) == 12
    });
    assert!(queued >= 6);
    let all = hosting.executions();
    let time =
        |execution: &serde_json::Value, key: &str| execution[key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    for start in all.iter().map(|execution| time(execution, "started")) {
        assert!(
            all.iter().filter(|other| (time(other, "started")..time(other, "ended")).contains(&start)).count() <= 2
        );
    }
}

#[test]
fn kills_with_20_jobs_running_or_queued_lose_none() {
    // No job starts before all are queued, or on a busy machine most would end before the first kill.
    let mut hosting = Hosting::at(crate::support::Place::new(), "--running 8", "--slots 0");
    hosting.publish(SLOW).exits(0);
    submit(&hosting, 0..20);
    hosting.server = None;
    hosting.more.clear();
    hosting.start();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3 {
        wait_until(|| hosting.count(&["STARTED"]) > 0);
        std::thread::sleep(std::time::Duration::from_millis(random.u64(100..500)));
        hosting.server = None;
        hosting.start();
    }
    wait_until(|| hosting.count(&["COMPLETED"]) == 20);
    assert!(hosting.count(&["FAILED"]) >= 8);
    (0..20).for_each(|n| assert_eq!(hosting.file(&format!("{n}.csv")), ids(1..=100)));
    hosting.json("usage").has("/days/0/items", 2000).has("/queued", 0);
}

#[test]
fn sigterm_stops_at_a_commit_and_the_next_start_carries_on() {
    let mut hosting = Hosting::new("");
    hosting.publish(&SLOW.replace("= 100", "= 30")).exits(0);
    let following = crate::support::Background::of(&mut hosting.command(&hosting.token, "run test"));
    wait_until(|| hosting.json("show 1").json["steps"][0]["commits"].as_i64() > Some(0));
    let server = hosting.server.take().unwrap();
    server.signal(libc::SIGTERM);
    server.wait().exits(0);
    hosting.place.json("list --tenant acme").has("/0/status", "QUEUED").has("/1/status", "STOPPED");
    hosting.start();
    following.wait().completes().has("/execution", 2).totals([100, 100, 0, 0]);
    assert_eq!(hosting.file("0.csv"), ids(1..=100));
}

#[test]
fn a_job_that_keeps_dying_or_is_not_restartable_stays_failed() {
    let mut hosting = Hosting::new("");
    hosting.push(&["probe"]).publish("batchlet = { plugin = \"probe\", then = \"await-stop\" }").exits(0);
    submit(&hosting, 0..1);
    hosting.place.edit("job.toml", "name = \"test\"", "name = \"once\"\nrestartable = false");
    hosting.json("run job.toml --no-wait").exits(0);
    for deaths in [0, 2, 3, 4, 5, 6] {
        wait_until(|| {
            hosting.count(&["FAILED"]) == deaths && hosting.count(&["STARTED"]) == 1 + usize::from(deaths == 0)
        });
        hosting.server = None;
        hosting.start();
    }
    wait_until(|| hosting.count(&["FAILED"]) == 7);
    assert_eq!(hosting.executions().len(), 7);
}

#[test]
fn tenants_take_turns() {
    let mut hosting = Hosting::at(Place::new(), "", "--slots 0");
    let other = hosting.tenant("other", "");
    hosting.publish("writer = { plugin = \"csv\", output = \"${n}.csv\" }").exits(0);
    submit(&hosting, 0..6);
    (0..2)
        .for_each(|n| _ = Outcome::of(&mut hosting.command(&other, &format!("run job.toml n={n} --no-wait"))).exits(0));
    (hosting.server, hosting.more) = (None, "--slots 1".to_owned());
    hosting.start();
    wait_until(|| hosting.count(&["COMPLETED"]) == 6);
    let started =
        |execution: &serde_json::Value| execution["started"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let last_of_other = started(&Outcome::of(&mut hosting.command(&other, "list")).json[0]);
    assert!(hosting.executions().iter().filter(|ours| started(ours) < last_of_other).count() <= 2);
}
