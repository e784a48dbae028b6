//! Steps that read a table and write to it, or to its database.

mod changed_keys;

use super::{filled, sql};
use crate::support::{Place, ids, numbers, on_both, wait_until};

const STATUSES: &str = "CREATE TABLE t (id bigint PRIMARY KEY, n bigint, status text);
    INSERT INTO t VALUES (1, 0, 'new'), (2, 0, 'new'), (3, 0, 'new')";

#[test]
fn a_claimed_row_that_is_written_back_whole_stays_claimed() {
    on_both(&filled(25), |place, ledger| {
        let reader = sql("reader", r#"table = "t", claim = { done = true }, writes = true"#);
        place
            .step(&(reader + &sql("writer", r#"table = "t", mode = "update""#)))
            .run()
            .completes()
            .counts([25, 25, 0, 0]);
        assert_eq!(ledger.number("SELECT count(*) FROM t WHERE done"), 25);
    });
}

#[test]
fn a_step_that_frees_its_claimed_rows_commits_nothing() {
    on_both(STATUSES, |place, ledger| {
        let reader = sql("reader", r#"table = "t", claim = { status = "taken" }, writes = true"#);
        let writer = sql("writer", r#"statement = "UPDATE t SET status = 'done', n = n + 1 WHERE id = :id""#);
        place.step(&(reader + &writer + "partitions = 2")).run().fails("its rows would be claimed again");
        assert_eq!(ledger.run("SELECT n, status FROM t"), "0,new 0,new 0,new");
        place.edit("job.toml", "claim", "where = \"status = 'new'\", claim").run().completes();
        assert_eq!(ledger.run("SELECT n, status FROM t"), "1,done 1,done 1,done");
    });
}

#[test]
fn a_reader_does_not_meet_the_rows_that_its_step_appends() {
    for partitions in ["", "partitions = 2\nthreads = 1"] {
        on_both(&filled(25), |place, ledger| {
            let writer = sql("writer", r#"statement = "INSERT INTO t (id) VALUES (:id + 25)""#);
            place
                .step(&(sql("reader", r#"table = "t""#) + &writer + partitions))
                .run()
                .completes()
                .counts([25, 25, 0, 0]);
            ledger.holds(1..=50);
        });
    }
}

#[test]
fn a_reader_that_sorts_cannot_lock_the_rows_that_its_step_changes() {
    on_both(&filled(3), |place, ledger| {
        let writer = sql("writer", r#"statement = "UPDATE t SET n = :n + 1 WHERE id = :id""#);
        place.step(&(sql("reader", r#"table = "t""#) + &writer + "sort = [\"n\"]"));
        // The second run starts from the sorted spool.
        for _ in 0..2 {
            place.run().fails("a reader that locks");
        }
        assert_eq!(ledger.number("SELECT sum(n) FROM t"), 0);
        place.edit("job.toml", r#"table = "t""#, r#"table = "t", lock = false"#).run().completes();
        assert_eq!(ledger.number("SELECT sum(n) FROM t"), 3);
    });
}

/// The writer waits for an advisory lock at the row 15, while the test asks whether that row is locked.
#[test]
fn a_reader_locks_its_rows_only_if_the_step_changes_their_table_without_a_version() {
    let setup = "CREATE VIEW alias AS SELECT * FROM t; CREATE TABLE copy (id bigint);
        CREATE FUNCTION pause(id bigint) RETURNS bigint LANGUAGE plpgsql AS
            'BEGIN IF id = 15 THEN PERFORM pg_advisory_xact_lock(1); END IF; RETURN id; END';
        CREATE FUNCTION bump(row_id bigint) RETURNS void LANGUAGE sql AS 'UPDATE t SET n = n + 1 WHERE id = row_id'";
    let update = "UPDATE t SET n = n + 1 WHERE id = (SELECT pause(:id))";
    for (reader, statement, version, expects_locks) in [
        (r#"table = "alias", key = "id""#, update, "", true),
        (r#"table = "t""#, "SELECT bump(pause(:id))", "", true),
        (r#"table = "t""#, update, r#", version = "n""#, false),
        (r#"table = "t", lock = false"#, update, "", false),
        (r#"table = "t""#, "INSERT INTO copy SELECT pause(:id) FROM t WHERE id = 1", "", false),
    ] {
        let (place, ledger) = Place::new().with_ledger(true, &(filled(20) + setup));
        let mut client = ledger.connect();
        client.run("SELECT pg_advisory_lock(1)");
        let writer = sql("writer", &format!(r#"statement = "{statement}", limits = {{ lock-wait = "1m" }}{version}"#));
        let running = place.step(&(sql("reader", reader) + &writer)).spawn("run job.toml");
        let waiting =
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
        wait_until(|| client.run(waiting) == "1");
        let is_locked = client.run("SELECT id FROM t WHERE id = 18 FOR UPDATE SKIP LOCKED").is_empty();
        client.run("SELECT pg_advisory_unlock(1)");
        running.wait().completes().counts([20, 20, 0, 0]);
        assert_eq!(is_locked, expects_locks, "{reader} with {statement}{version}");
        assert_eq!(ledger.number("SELECT sum(n) + (SELECT count(*) FROM copy) FROM t"), 20);
    }
}

#[test]
fn a_reader_inside_the_transaction_is_still_sorted() {
    for keys in ["commit = \"step\"", "chunk-time = \"1h\""] {
        on_both(&(filled(25) + "CREATE TABLE copy (id bigint)"), |place, _| {
            let writers = r#"writer = [{ plugin = "sql", database = "ledger", table = "copy" }, { plugin = "csv", output = "out.csv" }]"#;
            let reader = sql("reader", r#"table = "t", columns = "id""#);
            place.step(&format!("{reader}{writers}\nsort = [\"-id\"]\n{keys}")).run().completes();
            assert_eq!(place.read("out.csv"), ids((1..=25).rev()));
        });
    }
}

#[test]
fn a_key_of_several_columns_gives_each_row_once_in_order() {
    let fill = format!("{} INSERT INTO t SELECT id / 90, id / 25, id FROM n", numbers(200));
    on_both(&format!("CREATE TABLE t (a bigint, b bigint, id bigint, PRIMARY KEY (a, b, id)); {fill}"), |place, _| {
        for (condition, expected) in [("TRUE", 1..=200), ("a = 1", 90..=179)] {
            let reader = sql("reader", &format!(r#"table = "t", where = "{condition}; -- note", lock = true"#));
            let writer = r#"writer = { plugin = "csv", output = "out.csv", columns = ["id"] }"#;
            place.step(&(reader + writer)).json("run job.toml --new").completes();
            assert_eq!(place.read("out.csv"), ids(expected));
        }
    });
}

#[test]
fn an_item_is_not_refused_for_the_sake_of_one_that_was_taken_back() {
    on_both(
        "CREATE TABLE a (id int PRIMARY KEY, v int); CREATE TABLE b (id int, v int CHECK (v > 0))",
        |place, ledger| {
            let writer = |table| format!(r#"{{ plugin = "sql", database = "ledger", table = "{table}" }}"#);
            place.write("in.csv", "id,v\n1,-5\n1,7\n2,3\n2,4\n3,-1\n3,9\n");
            place.step(&format!("writer = [{}, {}]\nskip = {{ limit = 9 }}", writer("a"), writer("b")));
            place.run().completes().counts([6, 3, 0, 3]);
            assert_eq!(
                ["a", "b"].map(|table| ledger.run(&format!("SELECT * FROM {table} ORDER BY id"))),
                ["1,7 2,3 3,9"; 2]
            );
        },
    );
}
