//! Each row exactly once, through kills, lost answers and restarts of the server.

use std::time::Duration;

use super::{INSERTS, TABLE, filled, sql};
use crate::crashes::resume;
use crate::support::{Database, Mishap, Outcome, Place, Proxy, Server, ids, numbers, on_both, wait_until};

const TABLE_AND_FILE: &str =
    r#"writer = [{ plugin = "sql", database = "ledger", table = "t" }, { plugin = "csv", output = "out.csv" }]"#;

/// Steps that each put the ids 1 to `rows` into `t`: to a table alone, with a file, in partitions, and as batchlets.
fn shapes(rows: u32, chunk: u32) -> [String; 5] {
    let chunks = format!("chunk-size = {chunk}\n");
    [
        format!("{chunks}{INSERTS}"),
        format!("{chunks}{TABLE_AND_FILE}"),
        format!("{chunks}{TABLE_AND_FILE}\npartitions = 3"),
        sql("batchlet", &format!(r#"run = "{} INSERT INTO t SELECT id FROM n""#, numbers(rows))),
        format!(
            r#"batchlet = {{ plugin = "@teller", database = "ledger", count = {rows}, statement = "INSERT INTO t VALUES (:id)" }}"#
        ),
    ]
}

#[track_caller]
fn check(place: &Place, ledger: &Database, ended: Outcome, rows: i64) {
    ledger.holds(1..=rows);
    let job = place.read("job.toml");
    if !job.contains("batchlet") {
        ended.totals([rows, rows, 0, 0]);
    }
    assert!(!job.contains("out.csv") || place.read("out.csv") == ids(1..=rows));
}

/// Starts anew each time that the job gets to its end.
fn fifty_kills(postgres: bool, shape: usize, rows: u32) {
    let (place, ledger) = Place::new().with_ledger(postgres, TABLE);
    place.write("in.csv", ids(1..=rows.into())).step(&shapes(rows, 100)[shape]).typed("check job.toml").exits(0);
    let began = std::time::Instant::now();
    place.run().completes();
    let whole = began.elapsed();
    let (mut random, mut kills, mut midway) = (fastrand::Rng::with_seed(4 + shape as u64), 0, 0);
    while kills < 50 {
        ledger.run("DELETE FROM t; DELETE FROM batchbox_checkpoint");
        place.lose_repository();
        let mut patience = whole / 3;
        let ended = loop {
            let running = place.spawn("run job.toml");
            std::thread::sleep(patience.mul_f64(random.f64()));
            if running.kill().code.is_some() {
                break resume(&place);
            }
            midway += usize::from((1..rows.into()).contains(&ledger.number("SELECT count(*) FROM t")));
            (kills, patience) = (kills + 1, patience + whole / 10 + Duration::from_millis(5));
        };
        check(&place, &ledger, ended, rows.into());
    }
    // The SQL batchlet is one transaction.
    assert!(if shape == 3 { midway == 0 } else { midway >= 5 }, "{midway} kills left some of the rows");
}

#[test]
fn fifty_kills_of_a_load_into_postgres() {
    fifty_kills(true, 0, 50_000);
}

#[test]
fn fifty_kills_of_a_load_into_sqlite() {
    fifty_kills(false, 0, 20_000);
}

#[test]
fn fifty_kills_of_a_step_that_writes_a_table_and_a_file() {
    fifty_kills(true, 1, 30_000);
    fifty_kills(false, 2, 15_000);
}

#[test]
fn fifty_kills_of_a_sql_batchlet() {
    fifty_kills(true, 3, 100_000);
    fifty_kills(false, 3, 100_000);
}

/// The commits before the first chunk's: the rows of the checkpoint table are seized, and then made.
const OPENING: usize = 2;

/// For the first, a middle and the last commit of each shape.
fn at_commits(test: impl Fn(&Place, &Database, usize)) {
    for (shape, commits) in shapes(100, 10).iter().zip([&[1, 4, 11][..], &[1, 4, 11], &[5], &[1], &[4, 11]]) {
        for commit in commits {
            let (place, ledger) = Place::new().with_ledger(true, TABLE);
            println!("commit {commit} of {shape}");
            test(place.step(shape), &ledger, OPENING + commit);
        }
    }
}

#[test]
fn f3_a_kill_between_the_two_commits() {
    at_commits(|place, ledger, nth| {
        let proxy = Proxy::new(ledger, Mishap::Held, nth, "COMMIT\0");
        let running = place.spawn(&format!("run job.toml --database ledger={}", proxy.url));
        wait_until(|| proxy.has_struck());
        running.kill();
        let recorded = place.json("show 1").number("/steps/0/commits");
        assert!(
            ledger.number("SELECT sum(sequence) FROM batchbox_checkpoint") > recorded,
            "the repository is not behind"
        );
        check(place, ledger, place.run().completes(), 100);
    });
}

#[test]
fn a_commit_whose_answer_is_lost_or_that_never_arrives() {
    for mishap in [Mishap::Unanswered, Mishap::Unsent] {
        at_commits(|place, ledger, nth| {
            let proxy = Proxy::new(ledger, mishap, nth, "COMMIT\0");
            let ended = place.json(&format!("run job.toml --database ledger={}", proxy.url)).completes();
            assert!(proxy.has_struck());
            check(place, ledger, ended.has("/steps/0/rollbacks", i64::from(mishap == Mishap::Unsent)), 100);
        });
    }
}

#[test]
fn a_commit_that_stays_in_doubt_fails_the_step_and_a_restart_finds_out() {
    let (place, ledger) = Place::new().with_ledger(true, TABLE);
    place.step(&format!("{TABLE_AND_FILE}\nretry = {{ limit = 0 }}"));
    let inner = Proxy::new(&ledger, Mishap::Unsent, 1, "SET fence = fence");
    let outer = Proxy::new(&Database::at(inner.url), Mishap::Unanswered, OPENING + 1, "COMMIT\0");
    place
        .json(&format!("run job.toml --database ledger={}", outer.url))
        .fails("a commit got no answer")
        .counts([0, 0, 0, 0]);
    check(&place, &ledger, place.run().completes().counts([90, 90, 0, 0]), 100);
}

#[test]
fn a_restart_of_postgres_under_the_target_and_the_repository() {
    // A commit that does not wait for the disk would be lost.
    let mut server = Server::start(&["synchronous_commit = off", "wal_writer_delay = 10s"]);
    let slow = r#"processor = { plugin = "@pure", pause = 500 }"#;
    let [table, with_file, ..] = shapes(4000, 10);
    let sleeps =
        sql("batchlet", &format!(r#"run = "{} INSERT INTO t SELECT id FROM n; SELECT pg_sleep(2)""#, numbers(4000)));
    let runs = [
        (format!("{table}\n{slow}"), false),
        (format!("{with_file}\n{slow}"), false),
        (format!("{with_file}\n{slow}"), true),
        (sleeps, false),
    ];
    let runs = runs.map(|(step, holds_repository)| {
        let ledger = server.database();
        let mut place = Place::with_repository(holds_repository.then(|| ledger.clone()));
        ledger.run(TABLE);
        place.ledger = Some(ledger.clone());
        place.write("in.csv", ids(1..=4000)).step(&step).typed("check job.toml").exits(0);
        (place, ledger)
    });
    let running: Vec<_> = runs.iter().map(|(place, _)| place.spawn("run job.toml")).collect();
    let asleep = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    wait_until(|| {
        runs[..3].iter().all(|(_, ledger)| ledger.number("SELECT count(*) FROM t") > 0) && runs[3].1.number(asleep) == 1
    });
    server.crash_and_restart();
    for ((place, ledger), running) in runs.iter().zip(running) {
        check(place, ledger, running.wait().completes().says("[transient.connection]; trying again"), 4000);
    }
}

/// That covers each point of a commit in SQLite, and each between it and the repository's.
#[test]
fn a_kill_or_a_power_cut_before_each_sync_changes_nothing() {
    for postgres in [true, false] {
        let strike = |nth: &usize| {
            let (place, ledger) =
                Place::new().with_ledger(postgres, "CREATE TABLE t (id bigint CHECK (id NOT IN (7, 93)))");
            place.step(&format!("chunk-size = 40\n{TABLE_AND_FILE}\nskip = {{ limit = 2 }}"));
            if place.run_with("FAULT", &format!("power:{nth}:sync")).code.is_some() {
                return false;
            }
            resume(&place).totals([100, 98, 0, 2]);
            ledger.holds((1..=100).filter(|id| ![7, 93].contains(id)));
            assert_eq!(
                (place.read("out.csv"), place.rejects(1).len()),
                (crate::support::all_but(&[7, 93]), 2),
                "at sync {nth}"
            );
            true
        };
        assert!((1..).take_while(strike).count() >= if postgres { 4 } else { 15 });
    }
}

#[test]
fn f24_rows_that_leave_the_query_as_they_are_done_are_each_done_once() {
    let marks = sql("writer", r#"statement = "UPDATE t SET done = true, n = n + 1 WHERE id = :id""#);
    let counts = sql("writer", r#"statement = "UPDATE t SET n = n + 1 WHERE id = :id""#);
    let claims = sql("reader", r#"table = "t", claim = { done = true }, writes = true"#);
    for step in [sql("reader", r#"table = "t", where = "NOT done""#) + &marks, claims + &counts + "partitions = 3"] {
        on_both(&filled(2000), |place, ledger| {
            let running =
                place.step(&format!("{step}\nprocessor = {{ plugin = \"@pure\", pause = 100 }}")).spawn("run job.toml");
            wait_until(|| ledger.number("SELECT sum(n) FROM t") > 100);
            assert_eq!(running.kill().code, None);
            place.step(&step).run().completes().totals([2000, 2000, 0, 0]);
            assert_eq!(ledger.run("SELECT n, count(*) FROM t WHERE done GROUP BY n"), "1,2000");
        });
    }
}

#[test]
fn rule_23_a_whole_step_is_one_transaction() {
    on_both(TABLE, |place, ledger| {
        let step = |fail| {
            format!(
                "commit = \"step\"\nprocessor = {{ plugin = \"@pure\", fail = {fail} }}\nskip = {{ limit = 1 }}\n{INSERTS}"
            )
        };
        place.step(&step("[5, 95]")).run().exits(1).counts([0, 0, 0, 0]);
        assert_eq!((ledger.number("SELECT count(*) FROM t"), place.rejects(1).len()), (0, 1));
        place.step(&step("[6]")).run().completes().totals([100, 99, 0, 1]).has("/steps/0/commits", 1);
        ledger.holds((1..=100).filter(|&id| id != 6));
        assert_eq!(place.rejects(2)[0]["content"]["id"], 6);
    });
}

#[test]
fn a_stop_ends_at_a_commit_and_leaves_no_transaction_open() {
    on_both(&filled(1000), |place, ledger| {
        let step = |pause| {
            sql("reader", r#"table = "t", claim = { done = true }, writes = true"#)
                + &format!(
                    "chunk-time = \"50ms\"\nchunk-size = 100\nprocessor = {{ plugin = \"@pure\", pause = {pause} }}"
                )
        };
        let running = place.step(&step(2000)).spawn("run job.toml");
        wait_until(|| ledger.number("SELECT count(*) FROM t WHERE done") > 0);
        running.signal(libc::SIGTERM);
        assert_eq!(running.wait().exits(3).number("/steps/0/read"), ledger.number("SELECT count(*) FROM t WHERE done"));
        place.step(&step(0)).run().completes();
        assert_eq!(place.read("out.csv").lines().count(), 1001);
    });
}
