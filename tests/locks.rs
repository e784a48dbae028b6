//! Jobs that run side by side: locks, pools and threads.

use crate::flows::{act, job};
use crate::support::{Background, Place, wait_until};

/// Starts another instance of a job whose step waits for a stop, and waits until it logs `text`.
fn start(place: &Place, execution: u32, job_keys: &str, step_keys: &str, text: &str) -> Background {
    place.job(&format!("name = \"test\"\n{job_keys}\nstep = [{}]", act("work", "await-stop", step_keys)));
    let running = place.spawn("run job.toml --new");
    place.await_log(execution, text);
    running
}

const SHARED: &str = r#"locks = [{ name = "ledger", shared = true }]"#;

#[test]
fn an_exclusive_lock_waits_for_shared_ones_and_is_freed_when_its_owner_dies() {
    let place = Place::new();
    let (first, second) = (start(&place, 1, SHARED, "", "acting"), start(&place, 2, "", SHARED, "acting"));
    let third = start(&place, 3, "", r#"locks = ["ledger", "audit"]"#, "waiting for the lock `ledger`");
    // It holds neither while it waits.
    start(&place, 4, r#"locks = "audit""#, "", "acting").kill();
    first.signal(libc::SIGTERM);
    first.wait().exits(3);
    assert!(place.logged(3).is_empty());
    second.kill();
    place.await_log(3, "acting");

    let waiting = start(&place, 5, SHARED, "", "which execution 3 holds");
    waiting.signal(libc::SIGTERM);
    waiting.wait().exits(3).steps("");
    start(&place, 6, "", &format!("{SHARED}, lock-wait = \"200ms\""), "waiting")
        .wait()
        .fails("execution 3 still holds the lock `ledger` after 200ms");
    drop(third);
}

#[test]
fn a_step_can_take_its_own_jobs_lock_and_gives_back_what_it_took() {
    let place = job(&["a", "b"].map(|name| act(name, "OK", r#"locks = ["ledger", "audit"], lock-wait = "0s""#)));
    place.edit("job.toml", "step = [", "locks = \"ledger\"\nstep = [").run().completes();
}

/// How many batchlets have started once `expected` have, and no more do.
fn running(place: &Place, execution: u32, expected: usize) -> usize {
    place.await_log(execution, "acting");
    wait_until(|| place.logged(execution).len() >= expected);
    place.json(&format!("stop {execution}")).exits(0);
    place.logged(execution).len()
}

#[test]
fn rule_33_threads_cap_a_steps_partitions_and_a_whole_job() {
    let place = job(&[act("work", "await-stop", "partitions = 9, threads = 5")]);
    let stopped = (place.spawn("run job.toml"), running(&place, 1, 5));
    assert_eq!(stopped.1, 5);
    stopped.0.wait().exits(3).has("/steps/0/partitions/8/status", "STOPPED");

    let flows = ["a", "b"].map(|name| act(name, "await-stop", "partitions = 4, threads = 4")).join(", ");
    let _running = place
        .job(&format!("name = \"other\"\nthreads = 3\nstep = [{{ name = \"s\", split = [{flows}] }}]"))
        .spawn("run job.toml");
    assert_eq!(running(&place, 2, 3), 3);
}

#[test]
fn rule_33_a_pool_is_shared_by_all_jobs_that_name_it() {
    let place = Place::new();
    place
        .step("pool = \"haevy\"")
        .write("batchbox.toml", "[pools]\nheavy = 3\n")
        .run()
        .refuses("did you mean `heavy`?");
    let _first = start(&place, 1, "", r#"pool = "heavy", partitions = 2, threads = 2"#, "acting 1/2");
    place.await_log(1, "acting 0/2");
    let _second = start(
        &place,
        2,
        "",
        r#"pool = "heavy", partitions = 5, threads = 5"#,
        "waiting for a slot of the pool `heavy`",
    );
    place.await_log(2, "acting");
    assert_eq!(place.logged(2).len(), 1);
    place.json("stop 1").exits(0);
    assert_eq!(running(&place, 2, 3), 3);
}
