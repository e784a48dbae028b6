//! The repository: owners on several hosts, leases, and old history.

use crate::sql::{INSERTS, TABLE};
use crate::support::{Background, Mishap, Outcome, Place, Proxy, SHARED, ids, numbers, wait_until};

/// Starts a command as on another machine, which does not see this one's lock files.
fn elsewhere(place: &Place, line: &str) -> Background {
    std::fs::create_dir_all(place.path("elsewhere")).unwrap();
    Background::of(place.command(&format!("{line} --json")).env("TMPDIR", place.path("elsewhere")))
}

fn leased() -> Place {
    let place = Place::with_repository(Some(SHARED.database()));
    place.write("batchbox.toml", "lease = \"3s\"");
    place
}

#[test]
fn f10_only_the_job_of_the_host_that_died_becomes_restartable() {
    let place = leased();
    place.step("batchlet = { plugin = \"@probe\", then = \"await-stop\" }");
    let start = |execution| {
        let running = elsewhere(&place, "run job.toml --new");
        place.await_log(execution, "acting");
        running
    };
    let (_alive, dead) = (start(1), start(2));
    dead.kill();
    wait_until(|| place.json("show 2").json["status"] == "FAILED");
    place.json("show 2").has("/error", "its process did not renew its lease");
    place.json("show 1").has("/status", "STARTED");
    place.edit("job.toml", "await-stop", "OK").json("restart 2").completes();
}

#[test]
fn f11_a_host_that_wakes_after_a_takeover_changes_nothing() {
    let (place, ledger) = leased().with_ledger(true, "CREATE TABLE t (id bigint PRIMARY KEY, found text)");
    let step = |pause| {
        format!(
            r#"writer = [{{ plugin = "sql", database = "ledger", table = "t" }}, {{ plugin = "csv", output = "out.csv" }}]
        processor = [
            {{ plugin = "@teller", database = "ledger", writes = true, statement = "LOCK TABLE t IN SHARE ROW EXCLUSIVE MODE" }},
            {{ plugin = "@pure", {pause} }},
        ]"#
        )
    };
    // It is paused inside a transaction, with a lock that the next owner needs.
    let first = elsewhere(place.step(&step("pause = 30000")), "run job.toml");
    let is_inside = "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND mode = 'ShareRowExclusiveLock'
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    wait_until(|| {
        first.signal(libc::SIGSTOP);
        let caught = ledger.number("SELECT count(*) FROM t") >= 20 && ledger.number(is_inside) == 1;
        if !caught {
            first.signal(libc::SIGCONT);
        }
        caught
    });
    wait_until(|| place.json("show 1").json["status"] == "FAILED");

    // The first wakes while the second is at work on the same files and rows.
    let second = place.step(&step("hang = 85")).spawn("run job.toml");
    place.await_log(2, "at 85");
    first.signal(libc::SIGCONT);
    first.wait().fails("was taken for dead");
    ledger.holds(1..=80);
    place.json("run job.toml --new --force --database ledger=sqlite:other.db").refuses("another run is writing it");
    second.kill();
    place.step(&step("pause = 0")).run().completes().totals([100, 100, 0, 0]);
    ledger.holds(1..=100);
    assert_eq!(
        (place.read("out.csv").replace(",found", "").replace(',', ""), place.leftovers()),
        (ids(1..=100), Vec::new())
    );
}

#[test]
fn an_owner_whose_rows_were_seized_commits_nothing_more() {
    let (place, ledger) = Place::new().with_ledger(true, TABLE);
    let running =
        place.step(&format!("{INSERTS}\nprocessor = {{ plugin = \"@pure\", pause = 20000 }}")).spawn("run job.toml");
    wait_until(|| ledger.number("SELECT count(*) FROM t") > 0);
    let rows = ledger.number("UPDATE batchbox_checkpoint SET fence = 0 RETURNING sequence * 10");
    running.wait().fails("another run has taken over");
    ledger.holds(1..=rows);
}

#[test]
fn a_record_whose_commit_is_lost_or_unanswered_is_stored_once() {
    for mishap in [Mishap::Unanswered, Mishap::Unsent] {
        let strike = |nth: &usize| {
            let place = Place::with_repository(Some(SHARED.database()));
            place.step("processor = { plugin = \"@pure\", fail = [7] }\nskip = { limit = 1 }").json("list").exits(0);
            let proxy = Proxy::new(&place.history(), mishap, *nth, "COMMIT\0");
            Outcome::of(place.command("run job.toml --json").env("BATCHBOX_REPOSITORY", &proxy.url))
                .completes()
                .totals([100, 99, 0, 1]);
            assert_eq!(place.rejects(1).len(), 1);
            proxy.has_struck()
        };
        // The first is the launch.
        assert!((2..).take_while(strike).count() >= 2);
    }
}

#[test]
fn f16_a_long_history_slows_nothing_and_purge_keeps_what_can_restart() {
    let place = Place::new();
    let job = "name = \"test\"\nparameters = { then = {} }\n[[step]]\nname = \"work\"\nbatchlet = { plugin = \"@probe\", then = \"${then}\" }";
    place.job(job).json("run job.toml then=fail").exits(1);
    let (history, many) = (place.history(), numbers(100_000));
    let schema = if history.is_sqlite() { "" } else { "SET search_path = batchbox_repository;" };
    history.run(&format!(
        "{schema}
        {many} INSERT INTO instance SELECT id + 1, '', 'test', 'old ' || id, '', 'plain' FROM n;
        {many} INSERT INTO execution (id, instance, tenant, job, job_file, parameters, owner, status, started, ended)
            SELECT id + 1, id + 1, '', 'test', '', '{{}}', '', 'COMPLETED', 0, 0 FROM n;
        UPDATE counter SET value = 100001; ANALYZE"
    ));

    // The shell counts the bytes that its children have read, and the server the rows.
    let lines = ["run job.toml then=OK", "list", "list test", "list other", "show 1"];
    let script = lines.map(|line| format!("\"$0\" {line} >/dev/null || exit;")).concat() + "grep rchar /proc/$$/io";
    let rows_read = || {
        history.number("SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables WHERE relname IN ('execution', 'instance')")
    };
    let is_quiet = || history.number("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()") == 1;
    let settled = || {
        if history.is_sqlite() {
            0
        } else {
            wait_until(is_quiet);
            rows_read()
        }
    };
    let (before, mut shell) = (settled(), std::process::Command::new("sh"));
    let command = place.command("");
    shell
        .args(["-c", &script])
        .arg(command.get_program())
        .current_dir(place.path(""))
        .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let bytes: i64 = Outcome::of(&mut shell).exits(0).stdout.trim_start_matches("rchar:").trim().parse().unwrap();
    assert!(bytes < 3_000_000 && settled() - before < 2000, "{bytes} bytes and {} rows were read", settled() - before);

    place.json("purge --older-than 1d").exits(0).has("/purged", 100_000);
    place.json("run job.toml then=fail --new").exits(1);
    place.json("abandon 100003").exits(0);
    // The abandoned instance stays, or `run` would take up the first again.
    place.json("purge --older-than 0s").has("/purged", 1);
    place.json("show 100002").refuses("there is no execution");
    place.json("restart 1").fails("the probe says no");
}
