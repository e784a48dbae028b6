//! Schedules. The unit test beside their code covers a change of the clocks.

use jiff::{Timestamp, ToSpan};

use crate::support::{Hosting, Place, free_port, wait_until};

fn publish(hosting: &Hosting, parameter: &str, lines: &str) {
    hosting.place.step(lines).edit("job.toml", "[[step]]", &format!("parameters = {{ {parameter} }}\n[[step]]"));
    hosting.json("job publish job.toml").exits(0);
}

/// The oldest first.
fn given(hosting: &Hosting, parameter: &str) -> Vec<String> {
    hosting
        .executions()
        .iter()
        .rev()
        .map(|execution| execution["parameters"][parameter].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn each_time_fires_once_with_two_servers_and_across_their_deaths() {
    let mut hosting = Hosting::new("");
    let second = hosting.serve(&format!("http://127.0.0.1:{}", free_port()));
    publish(&hosting, "time = { type = \"timestamp\" }", "writer = []");
    hosting.json("schedule set tick test --cron '* * * * * *' --overlap allow").exits(0);
    wait_until(|| hosting.count(&["COMPLETED"]) >= 3);
    second.kill();
    hosting.server = None;
    std::thread::sleep(std::time::Duration::from_secs(2));
    hosting.start();
    wait_until(|| hosting.count(&["COMPLETED"]) >= 7);
    hosting.json("schedule remove tick").exits(0);
    let mut executions = hosting.executions();
    executions.sort_by_key(|execution| execution["instance"].as_i64());
    executions.dedup_by_key(|execution| execution["instance"].as_i64());
    let times: Vec<Timestamp> =
        executions.iter().map(|one| one["parameters"]["time"].as_str().unwrap().parse().unwrap()).collect();
    assert!(times.windows(2).all(|pair| pair[0] + 1.second() == pair[1]), "{times:?}");
    assert!(!hosting.json("audit").stdout.contains("did not run"));
}

#[test]
fn missed_dates_run_as_the_schedule_says() {
    let today = Timestamp::now().in_tz("Pacific/Auckland").unwrap().start_of_day().unwrap();
    let day = |ago: i64| today.checked_sub(ago.days()).unwrap();
    for (missed, expected) in [("all", &[3, 2, 1, 0][..]), ("latest", &[0]), ("none", &[])] {
        let hosting = Hosting::new("");
        publish(&hosting, "date = { type = \"date\" }", "writer = []");
        hosting
            .json(&format!("schedule set nightly test --cron '0 0 * * *' --zone Pacific/Auckland --missed {missed}"))
            .exits(0);
        let table = if hosting.place.repository.is_some() { "batchbox_repository.schedule" } else { "schedule" };
        hosting.place.history().run(&format!("UPDATE {table} SET next = {}", day(3).timestamp().as_microsecond()));
        wait_until(|| {
            hosting.json("schedule list").json[0]["next"].as_str().unwrap().parse::<Timestamp>().unwrap()
                > Timestamp::now()
        });
        assert_eq!(
            given(&hosting, "date"),
            expected.iter().map(|&ago| day(ago).date().to_string()).collect::<Vec<_>>()
        );
        assert_eq!(hosting.json("audit").stdout.contains("it was missed"), missed != "all");
    }
}

#[test]
fn an_overlapping_time_waits_or_is_skipped() {
    for overlap in ["wait", "skip"] {
        let hosting = Hosting::new("");
        publish(hosting.push(&["probe"]), "time = {}", "batchlet = { plugin = \"probe\", then = \"await-stop\" }");
        hosting.json(&format!("schedule set tick test --cron '* * * * * *' --overlap {overlap}")).exits(0);
        wait_until(|| hosting.count(&["STARTED"]) == 1);
        std::thread::sleep(std::time::Duration::from_millis(2500));
        assert_eq!(hosting.executions().len(), 1);
        hosting.json("stop 1").exits(0);
        wait_until(|| hosting.executions().len() == 2);
        let [first, second] = [0, 1].map(|index| given(&hosting, "time")[index].parse::<Timestamp>().unwrap());
        assert_eq!(first + 1.second() == second, overlap == "wait");
    }
}

#[test]
fn a_time_that_names_no_instance_gets_a_new_one() {
    let hosting = Hosting::new("");
    publish(&hosting, "time = { identifying = false }", "writer = []");
    hosting.json("schedule set tick test time=now --cron '* * * * * *'").refuses("the schedule gives `time` itself");
    hosting.json("schedule set tick test --cron '* * * * * *'").exits(0);
    wait_until(|| hosting.count(&["COMPLETED"]) >= 2);
}

fn await_problem(hosting: &Hosting, text: &str) {
    wait_until(|| hosting.json("schedule list").json[0]["problem"].as_str().is_some_and(|why| why.contains(text)));
}

#[test]
fn no_time_is_lost_while_the_job_does_not_load() {
    let hosting = Hosting::new("");
    let upload = || hosting.json("file put stamp-1.wasm stamp.wasm").exits(0);
    hosting.place.stamp('1');
    upload();
    publish(&hosting, "time = {}", "processor = { plugin = \"./stamp.wasm\" }");
    hosting.json("schedule set tick test --cron '* * * * * *'").exits(0);
    wait_until(|| hosting.count(&["COMPLETED"]) >= 1);
    hosting.json("file remove stamp.wasm").exits(0);
    await_problem(&hosting, "waits to run test");
    let before = hosting.executions().len();
    upload();
    wait_until(|| hosting.executions().len() > before);
    let times: Vec<Timestamp> = given(&hosting, "time").iter().map(|time| time.parse().unwrap()).collect();
    assert!(times.windows(2).all(|pair| pair[0] + 1.second() == pair[1]), "{times:?}");
}

#[test]
fn times_wait_for_a_run_that_has_written_half_of_its_rows() {
    let (place, ledger) = Place::new().with_ledger(false, "CREATE TABLE t (id bigint)");
    place.write("batchbox.toml", format!("[tenants.acme]\ndatabases = {{ ledger = {:?} }}", ledger.url));
    place.edit("in.csv", "\n15\n", "\nx\n");
    let hosting = Hosting::at(place, "", "");
    hosting.publish(r#"writer = { plugin = "sql", database = "ledger", table = "t" }"#).exits(0);
    hosting.json("schedule set tick test --cron '* * * * * *'").exits(0);
    await_problem(&hosting, "execution 1 has committed some of its rows to the database ledger; restart or abandon it");
    assert_eq!((hosting.executions().len(), ledger.number("SELECT count(*) FROM t")), (1, 10));
    hosting.place.edit("in.csv", "\nx\n", "\n15\n");
    hosting.json("file put in.csv in.csv").exits(0);
    hosting.json("abandon 1").exits(0);
    wait_until(|| hosting.count(&["COMPLETED"]) >= 1);
    hosting.json("show 2").has("/instance", 2).counts([100, 100, 0, 0]);
}

#[test]
fn changing_a_schedule_drops_no_time_that_is_due() {
    let mut hosting = Hosting::new("");
    publish(&hosting, "date = { type = \"date\" }, region = { default = \"a\" }", "writer = []");
    hosting.server = None;
    let set_schedule =
        |options: &str| hosting.place.json(&format!("schedule set nightly test {options} --tenant acme"));
    set_schedule("--cron '0 0 * * *'").exits(0);
    let table = if hosting.place.repository.is_some() { "batchbox_repository.schedule" } else { "schedule" };
    let overdue: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
    hosting.place.history().run(&format!("UPDATE {table} SET next = {}", overdue.as_microsecond()));
    set_schedule("region=b --cron '0 0 * * *'").has("/next", overdue.to_string());
    set_schedule("region=b --cron '0 1 * * *'").refuses("has not run for 2026-01-01T00:00:00Z yet");
    set_schedule(&format!("region={} --cron '0 0 * * *'", "x".repeat(20_000))).refuses("16 KiB at most");
}
