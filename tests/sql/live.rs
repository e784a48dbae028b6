//! Working beside other clients: locks, time limits, and updates that must not be lost.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{INSERTS, TABLE, filled, sql};
use crate::support::{Database, Mishap, Place, Proxy, ROOT, numbers, on_both, plugin, wait_until};

const ACCOUNTS: i64 = 3000;

/// Interest is 1.00 on each account, however many of the postings it has had.
fn accrue_beside_postings(job: &str, edit: (&str, &str), posting: &str) -> Vec<i64> {
    let rollbacks = std::cell::RefCell::new(Vec::new());
    on_both("", |place, ledger| {
        let samples = ROOT.join("sample-plugins");
        place.json(&format!("run {:?}", samples.join("load/job.toml"))).completes();
        ledger.run(&format!(
            "DELETE FROM accounts; {} INSERT INTO accounts SELECT id, '', '', '2027-01-01', 10000, 0 FROM n",
            numbers(ACCOUNTS as u32)
        ));
        std::fs::copy(plugin("interest"), place.path("interest.wasm")).unwrap();
        place
            .write("job.toml", std::fs::read(samples.join("interest").join(job)).unwrap())
            .edit("job.toml", edit.0, edit.1);
        place.typed("check job.toml").exits(0);

        let done = AtomicBool::new(false);
        let (ended, cents) = std::thread::scope(|scope| {
            let poster = scope.spawn(|| {
                let (mut client, mut random, mut cents) = (ledger.connect(), fastrand::Rng::with_seed(1), 0);
                while !done.load(SeqCst) && cents < 4000 * ACCOUNTS / 100 {
                    // One in a hundred accounts at a time, in the order that the job locks them in.
                    let ids: Vec<_> = (random.i64(1..=100)..=ACCOUNTS).step_by(100).collect();
                    let updates: String =
                        ids.iter().map(|id| format!("UPDATE accounts SET {posting} WHERE id = {id};")).collect();
                    client.run(&format!("BEGIN; {updates} COMMIT"));
                    cents += ids.len() as i64;
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
                cents
            });
            let ended = place.json("run job.toml day=2027-01-02");
            done.store(true, SeqCst);
            (ended, poster.join().unwrap())
        });
        rollbacks.borrow_mut().push(ended.completes().counts([ACCOUNTS, ACCOUNTS, 0, 0]).number("/steps/0/rollbacks"));
        assert_eq!(ledger.number("SELECT round(sum(balance) * 100) FROM accounts"), ACCOUNTS * 1_000_100 + cents);
    });
    rollbacks.into_inner()
}

const POSTING: &str = "balance = balance + 0.01";
const SLOWLY: (&str, &str) = ("chunk-size = 200", "chunk-size = 200\nrate-limit = 6000");

#[test]
fn interest_loses_no_update_in_the_sample_as_written() {
    accrue_beside_postings("job.toml", ("", ""), POSTING);
}

#[test]
fn nor_with_locks_that_nobody_asked_for() {
    accrue_beside_postings("job.toml", (", lock = true }", " }\nrate-limit = 6000"), POSTING);
}

#[test]
fn nor_with_a_version_column() {
    let rollbacks = accrue_beside_postings("optimistic.toml", SLOWLY, &format!("{POSTING}, version = version + 1"));
    // The first count is PostgreSQL's. In SQLite the chunk's transaction excludes other writers while it reads.
    assert!(rollbacks[0] > 0, "there was no conflict: {rollbacks:?}");
}

#[test]
fn rows_that_cannot_be_locked_are_read_all_the_same_unless_the_job_insists() {
    let (place, ledger) = Place::new().with_ledger(true, &filled(100));
    let step = |lock| {
        sql("reader", &format!(r#"query = "SELECT id, count(*) AS n FROM t GROUP BY id", key = "id"{lock}"#))
            + &sql("writer", r#"table = "t", mode = "update""#)
    };
    place.step(&step(", lock = true")).run().fails("is not allowed with GROUP BY");
    place.step(&step("")).run().completes();
    assert_eq!(ledger.number("SELECT sum(n) FROM t"), 100);
}

#[test]
fn a_lock_is_waited_for_briefly_and_then_again() {
    on_both(&filled(100), |place, ledger| {
        let step = |retry: &str| {
            sql("writer", r#"statement = "UPDATE t SET n = n + 1 WHERE id = :id", limits = { lock-wait = "20ms" }"#)
                + retry
        };
        let slow = "\nprocessor = { plugin = \"@pure\", pause = 10000 }";
        let (running, mut other) = (place.step(&step(slow)).spawn("run job.toml"), ledger.connect());
        wait_until(|| ledger.number("SELECT sum(n) FROM t") > 0);
        other.run("BEGIN; UPDATE t SET n = n + 10 WHERE id = 100");
        place.await_log(1, "[transient.busy]; trying again");
        other.run("COMMIT");
        running.wait().completes();
        assert_eq!(ledger.number("SELECT sum(n) FROM t"), 110);
    });
}

#[test]
fn a_deadlock_is_retried() {
    let (place, ledger) = Place::new().with_ledger(true, &filled(100));
    let mut other = ledger.connect();
    other.run("SET deadlock_timeout = '1min'; BEGIN; UPDATE t SET n = n + 10 WHERE id = 35");
    let running = place
        .step(&sql("writer", r#"statement = "UPDATE t SET n = n + 1 WHERE id = :id", limits = { lock-wait = "1m" }"#))
        .spawn("run job.toml");
    wait_until(|| {
        ledger.number(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
        ) == 1
    });
    other.run("UPDATE t SET n = n + 10 WHERE id = 31; COMMIT");
    running.wait().completes().says("[transient.deadlock]; trying again");
    assert_eq!(ledger.number("SELECT sum(n) FROM t"), 120);
}

#[test]
fn a_claiming_reader_comes_back_for_a_row_that_another_client_had_locked() {
    let (place, ledger) = Place::new().with_ledger(true, &filled(100));
    let mut other = ledger.connect();
    other.run("BEGIN; UPDATE t SET n = 1 WHERE id = 35");
    let running = place
        .step(&(sql("reader", r#"table = "t", claim = { done = true }, writes = true"#) + "partitions = 2"))
        .spawn("run job.toml");
    wait_until(|| ledger.number("SELECT count(*) FROM t WHERE done") == 99);
    other.run("COMMIT");
    running.wait().completes().counts([100, 100, 0, 0]);
}

fn busy_connections(ledger: &Database) -> i64 {
    ledger.number("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state <> 'idle' AND backend_type = 'client backend' AND pid <> pg_backend_pid()")
}

#[test]
fn a_slow_statement_ends_at_the_time_limit_or_a_stop() {
    on_both(TABLE, |place, ledger| {
        let run = format!(r#"run = "INSERT INTO t VALUES (1); {} SELECT count(*) FROM n""#, numbers(2_000_000_000));
        place.step(&sql("batchlet", &format!(r#"{run}, limits = {{ time = "300ms" }}"#))).run().fails("[limit.time]");
        let running = place.step(&(sql("batchlet", &run) + "stop-grace = \"100ms\"")).spawn("run job.toml");
        wait_until(|| place.json("show 2").json["steps"][0]["status"] == "STARTED");
        running.signal(libc::SIGTERM);
        running.wait().exits(3);
        wait_until(|| ledger.is_sqlite() || busy_connections(ledger) == 0);
        ledger.holds([]);
    });
}

#[test]
fn f40_a_time_limit_that_fires_while_a_transaction_begins_leaves_none_open() {
    let (place, ledger) = Place::new().with_ledger(true, TABLE);
    // The server has begun the third chunk's transaction, and never hears that its client has gone.
    let proxy = Proxy::new(&ledger, Mishap::Held, 5, "SET LOCAL application_name");
    place.step(&(sql("writer", r#"table = "t", limits = { time = "2s" }"#) + "retry = { on = \"limit.time\" }"));
    let done = place.json(&format!("run job.toml --database ledger={}", proxy.url)).completes();
    done.says("[limit.time]; trying again").counts([100, 100, 0, 0]);
    ledger.holds(1..=100);
    wait_until(|| busy_connections(&ledger) == 0);
}

#[test]
fn f15_sixteen_partitions_share_four_connections_and_keep_their_lease() {
    let role = format!("clerk_{}", fastrand::u32(..));
    let (place, ledger) = Place::with_repository(Some(crate::support::SHARED.database()))
        .with_ledger(true, &format!("{} CREATE TABLE u (id bigint); CREATE ROLE {role} LOGIN SUPERUSER", filled(320)));
    let writer = sql("writer", r#"statement = "INSERT INTO u SELECT :id FROM pg_sleep(0.05)""#);
    place.write("batchbox.toml", "lease = \"3s\"\n[databases]\nledger = { connections = 4 }");
    place.step(&format!("partitions = 16\nthreads = 16\nchunk-size = 5\n{}{writer}", sql("reader", r#"table = "t""#)));
    let (running, mut most) = (
        place
            .spawn(&format!("run job.toml --database ledger={}", ledger.url.replace("postgres@", &format!("{role}@")))),
        0,
    );
    // Each look at the repository would fail an execution whose lease had run out.
    wait_until(|| {
        most = most.max(ledger.number(&format!("SELECT count(*) FROM pg_stat_activity WHERE usename = '{role}'")));
        ["COMPLETED", "FAILED"].iter().any(|status| place.json("list").json[0]["status"] == *status)
    });
    running.wait().completes();
    assert_eq!((most, ledger.run("SELECT count(DISTINCT id), count(*) FROM u")), (4, "320,320".to_owned()));
}

#[test]
fn a_rate_limit_holds_over_all_partitions() {
    let (place, ledger) = Place::new().with_ledger(false, TABLE);
    let done = place.step(&format!("{INSERTS}\nchunk-size = 1000\nrate-limit = 50\npartitions = 2")).run().completes();
    let time = |name: &str| done.json["steps"][0][name].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time("ended").duration_since(time("started")).as_millis() >= 2000);
    ledger.holds(1..=100);
}
