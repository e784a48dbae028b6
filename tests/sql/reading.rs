//! The sql reader.

mod key_types;

use super::{filled, sql};
use crate::support::{Place, ids, numbers, on_both};

const FAILS_AT_35: &str = r#"processor = { plugin = "@pure", fail = [35] }"#;

#[test]
fn f23_a_key_that_repeats_or_is_null_is_a_clear_failure() {
    on_both(
        "CREATE TABLE t (k bigint, id bigint); INSERT INTO t VALUES (1, 1), (2, 2), (2, 3), (3, 4)",
        |place, ledger| {
            let step = |chunk, key| {
                place.step(&format!("chunk-size = {chunk}\n{}", sql("reader", &format!("table = \"t\"{key}"))))
            };
            step(2, "").run().fails("it needs a `key`");
            for chunk in [2, 10, 1] {
                step(chunk, r#", key = "k""#).run().fails("the key (k) is not unique: several rows have (2)");
            }
            step(2, r#", key = "id""#).run().fails("its `table` or its `key` has changed");
            step(2, r#", key = ["k", "id"]"#).run().completes().counts([3, 3, 0, 0]);
            assert_eq!(place.read("out.csv"), "k,id\n1,1\n2,2\n2,3\n3,4\n");
            ledger.run("INSERT INTO t VALUES (NULL, 5)");
            place.json("run job.toml --new").fails("a row has a null in its key");
        },
    );
    let (place, _) =
        Place::new().with_ledger(false, "CREATE TABLE t (k text COLLATE NOCASE); INSERT INTO t VALUES ('a'), ('A')");
    place.step(&format!("chunk-size = 1\n{}", sql("reader", r#"table = "t", key = "k""#))).run().fails("is not unique");
}

#[test]
fn a_restart_goes_on_after_its_key_whatever_rows_have_come_and_gone() {
    on_both(&filled(100), |place, ledger| {
        let reader = sql("reader", r#"query = "SELECT id FROM t; ", key = "ID""#);
        place.step(&format!("{reader}{FAILS_AT_35}")).run().fails("the query's id 35").counts([30, 30, 0, 0]);
        ledger.run("DELETE FROM t WHERE id < 20; INSERT INTO t (id) VALUES (101)");
        place.step(&reader).run().completes();
        assert_eq!(place.read("out.csv"), ids(1..=101));
    });
}

#[test]
fn keys_of_any_type_and_number_give_each_row_once() {
    let rows = format!(
        "CREATE TABLE t (name text, day date, at timestamp, amount numeric(9, 2), id bigint, PRIMARY KEY (name, day, at, amount));
         CREATE TABLE u (a date, b timestamp); INSERT INTO u VALUES ('2027-01-02', '2027-01-02T08:00:00Z'), ('2027-01-03', '2027-01-02 09:00:00.5');
         {} INSERT INTO t SELECT substr(' é''1', 1 + id % 4), a, b, id / 10.0, id FROM n, u", numbers(50));
    on_both(&rows, |place, _| {
        place
            .step(&format!("chunk-size = 1000\n{}", sql("reader", r#"table = "t""#)))
            .run()
            .completes()
            .counts([100, 100, 0, 0]);
        let whole = place.read("out.csv");
        for more in ["", "partitions = 7"] {
            place
                .step(&format!("chunk-size = 3\n{}{more}", sql("reader", r#"table = "t", lock = true"#)))
                .json("run job.toml --new")
                .completes();
            assert_eq!(place.read("out.csv"), whole);
        }
    });
}

#[test]
fn partitions_have_even_shares_and_must_not_overlap() {
    on_both(&(filled(100) + "UPDATE t SET id = id + 1000000 WHERE id > 90"), |place, _| {
        let reader = sql("reader", r#"table = "t", columns = "id""#);
        let done = place.step(&format!("{reader}partitions = 4")).run().completes();
        assert!((0..4).all(|number| done.number(&format!("/steps/0/partitions/{number}/read")) == 25));
        place
            .step(&format!("{reader}partitions = 500"))
            .json("run job.toml --new")
            .completes()
            .counts([100, 100, 0, 0]);
        place
            .step(&format!("{reader}partitions = [{{ a = 1 }}, {{ a = 2 }}]"))
            .json("run job.toml --new")
            .fails("both read the database ledger");
    });
}

#[test]
fn an_empty_table_still_gives_its_header_and_a_preview_changes_nothing() {
    on_both(&filled(3), |place, ledger| {
        place.step(&sql("reader", r#"table = "t", where = "id < 0 -- none""#)).run().completes();
        assert_eq!(place.read("out.csv"), "id,n,done\n");
        place
            .step(&sql("reader", r#"table = "t", lock = true"#))
            .json("preview job.toml")
            .exits(0)
            .has("/0/items/2/done", false);
        place
            .step(&sql("reader", r#"table = "t", claim = { done = true }, writes = true"#))
            .typed("preview job.toml")
            .prints("it would change");
        assert_eq!(ledger.number("SELECT count(*) FROM t WHERE done"), 0);
    });
}

/// In KiB.
fn peak_memory(place: &Place, line: &str) -> i64 {
    let (running, mut peak) = (place.spawn(line), 0);
    let status = format!("/proc/{}/status", running.id());
    // The line goes when the process ends.
    while let Some(line) = std::fs::read_to_string(&status).unwrap().lines().find(|line| line.starts_with("VmHWM:")) {
        peak = line.split_whitespace().nth(1).unwrap().parse().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    running.wait().completes();
    peak
}

#[test]
fn f25_memory_follows_the_chunk_and_not_the_table() {
    // The view keeps the server from storing 2 GB.
    let rows = "CREATE TABLE t (id bigint PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 2000000);
        CREATE VIEW wide AS SELECT id, repeat('x', 1024) AS filler FROM t; ANALYZE t";
    let (place, _) = Place::new().with_ledger(true, rows);
    let reader = sql("reader", r#"table = "wide", key = "id", where = "id <= :last""#);
    place.job(&format!(
        "name = \"test\"\nparameters = {{ last = {{}} }}\n[[step]]\nname = \"work\"\n{reader}{}",
        crate::support::WRITER
    ));
    place.typed("check job.toml").exits(0);
    let [small, large] = [100_000, 2_000_000].map(|last| peak_memory(&place, &format!("run job.toml last={last}")));
    assert!(place.path("out.csv").metadata().unwrap().len() > 2_000_000 * 1024);
    assert!(large < 150 << 10 && large < 2 * small, "{small} KiB, and then {large} KiB");
}
