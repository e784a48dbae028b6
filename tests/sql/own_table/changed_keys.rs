//! A step that changes or adds keys of its reader fails before that chunk commits.

use crate::sql::sql;
use crate::support::{Database, Outcome, Place, Web, numbers, on_both};

const TABLE: &str = r#"table = "t""#;
const BY_POSITION: &str = r#"table = "t", key = ["position", "id"]"#;
const CHANGED: &str = "the step changes the reader's key";
const ADVICE: &str = "give the reader a `key` that the step does not change";
const INSERTED: &str = "which its reader would read later";

/// Creates 30 rows whose ids and positions are multiples of 100.
fn build_setup() -> String {
    format!(
        "CREATE TABLE t (id bigint PRIMARY KEY, position bigint, version bigint DEFAULT 0, visits bigint DEFAULT 0);
         CREATE VIEW renamed AS SELECT id AS number, visits FROM t;
         CREATE VIEW shifted AS SELECT id, position + 150 AS position, version FROM t;
         CREATE TABLE requests (id bigint);
         {} INSERT INTO t (id, position) SELECT id * 100, id * 100 FROM n;",
        numbers(30)
    )
}

fn run_new_instance(place: &Place, reader: &str, writer: &str, step_keys: &str) -> Outcome {
    place.step(&(sql("reader", reader) + &sql("writer", writer) + step_keys)).json("run job.toml --new --force")
}

fn format_statement(statement: &str) -> String {
    format!("statement = {statement:?}")
}

fn dump_table(ledger: &Database) -> String {
    ledger.run("SELECT * FROM t ORDER BY id")
}

#[test]
fn a_changed_key_fails_however_the_write_is_spelled() {
    on_both(&build_setup(), |place, ledger| {
        ledger.run(if ledger.is_sqlite() {
            "CREATE TRIGGER shift AFTER INSERT ON requests BEGIN UPDATE t SET id = id + 150 WHERE id = new.id; END"
        } else {
            "CREATE FUNCTION shift() RETURNS trigger LANGUAGE plpgsql AS
                 'BEGIN UPDATE t SET id = id + 150 WHERE id = new.id; RETURN new; END';
             CREATE TRIGGER shift AFTER INSERT ON requests FOR EACH ROW EXECUTE FUNCTION shift()"
        });
        let original = dump_table(ledger);
        let shift_id = format_statement("UPDATE t SET id = id + 150 WHERE id = :id");
        let shift_position = format_statement("UPDATE t SET (visits, position) = (1, position + 1050) WHERE id = :id");
        let shift_number = format_statement("UPDATE t SET id = id + 150 WHERE id = :number");
        let insert_copy = format_statement("INSERT INTO t (id) VALUES (:id + 150)");
        let shift_read_row = format_statement(
            "UPDATE t SET id = CASE id WHEN :id THEN id ELSE id + 1950 END WHERE :id IN (id, id + 1000)",
        );
        let shift_unread_row = format_statement(
            "UPDATE t SET id = CASE id WHEN :id THEN id ELSE id - 1950 END WHERE :id IN (id, id - 2000)",
        );
        for (reader, writer, step_keys, expected) in [
            (TABLE, shift_id.as_str(), "", CHANGED),
            (TABLE, &shift_id, "partitions = 2", CHANGED),
            (TABLE, &shift_id, "commit = \"step\"", CHANGED),
            (r#"table = "t", lock = true"#, &shift_id, "", CHANGED),
            (r#"table = "t", lock = false"#, &shift_id, "group-by = \"id\"", CHANGED),
            (TABLE, r#"table = "requests", columns = "id""#, "", CHANGED),
            (BY_POSITION, &shift_position, "", CHANGED),
            (r#"table = "renamed", key = "number""#, &shift_number, "", CHANGED),
            (r#"query = "SELECT * FROM t WHERE visits = 0", key = "id""#, &shift_id, "", CHANGED),
            (
                r#"table = "shifted", key = "position""#,
                r#"table = "t", mode = "upsert""#,
                "",
                "to those that are unread",
            ),
            (
                r#"table = "shifted", key = "position""#,
                r#"table = "t", version = "version""#,
                "",
                "to those that are unread",
            ),
            (TABLE, &insert_copy, "", INSERTED),
            (TABLE, &shift_read_row, "", ADVICE),
            (TABLE, &shift_unread_row, "", ADVICE),
        ] {
            println!("{reader} with {writer} {step_keys}");
            run_new_instance(place, reader, writer, &format!("retry = {{ limit = 1 }}\n{step_keys}")).fails(expected);
            assert_eq!(dump_table(ledger), original);
        }
    });
}

#[test]
fn a_key_that_only_a_later_chunk_changes_fails_that_chunk() {
    on_both(&build_setup(), |place, ledger| {
        let statement = "UPDATE t SET visits = visits + 1, id = CASE id WHEN 1500 THEN 2550 ELSE id END WHERE id = :id";
        run_new_instance(place, TABLE, &format_statement(statement), "").fails("of a row to (2550)");
        assert_eq!(ledger.run("SELECT sum(visits), max(id) FROM t WHERE visits > 0"), "10,1000");
    });
}

#[test]
fn a_row_that_one_partition_inserts_for_another_fails() {
    on_both(&build_setup(), |place, ledger| {
        let writer = format_statement("INSERT INTO t (id) SELECT 2550 FROM t WHERE id = :id AND id = 100");
        run_new_instance(place, TABLE, &writer, "partitions = 2\nthreads = 1").fails(INSERTED);
        assert_eq!(ledger.number("SELECT count(*) FROM t"), 30);
    });
}

#[test]
fn writes_that_leave_the_unread_keys_alone_complete() {
    on_both(&build_setup(), |place, ledger| {
        ledger.run("CREATE TABLE original AS SELECT * FROM t");
        let visit = format_statement("UPDATE t SET visits = visits + 1, position = position WHERE id = :id");
        let visit_other = format_statement("UPDATE t SET visits = visits + 1 WHERE id = 3100 - :id");
        let insert_marked = format_statement("INSERT INTO t (id, visits) VALUES (:id + 150, 1)");
        let delete = format_statement("DELETE FROM t WHERE id = :id");
        for (reader, writer, expected_rows_and_visits) in [
            (BY_POSITION, visit.as_str(), "30,30"),
            (BY_POSITION, r#"table = "t", mode = "upsert""#, "30,0"),
            (r#"query = "SELECT * FROM t WHERE visits = 0", key = "id""#, &visit, "30,30"),
            (r#"table = "shifted", key = "position""#, &visit, "30,30"),
            (TABLE, &visit_other, "30,30"),
            (r#"table = "t", where = "visits = 0""#, &insert_marked, "60,30"),
            (TABLE, &delete, "0,NULL"),
        ] {
            println!("{reader} with {writer}");
            run_new_instance(place, reader, writer, "").completes().counts([30, 30, 0, 0]).has("/steps/0/rollbacks", 0);
            assert_eq!(ledger.run("SELECT count(*), sum(visits) FROM t"), expected_rows_and_visits);
            ledger.run("DELETE FROM t; INSERT INTO t SELECT * FROM original");
        }
    });
}

#[test]
fn a_key_that_moves_a_row_to_another_table_partition_fails() {
    let setup = "CREATE TABLE t (id bigint PRIMARY KEY, visits bigint) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (1001); CREATE TABLE high PARTITION OF t DEFAULT;
        INSERT INTO t SELECT id * 100, 0 FROM generate_series(1, 30) AS id";
    let (place, ledger) = Place::new().with_ledger(true, setup);
    let original = dump_table(&ledger);
    run_new_instance(&place, TABLE, &format_statement("UPDATE t SET id = id + 1050 WHERE id = :id"), "")
        .fails(INSERTED);
    assert_eq!(dump_table(&ledger), original);
    run_new_instance(&place, TABLE, &format_statement("UPDATE t SET visits = 1 WHERE id = :id"), "").completes();
}

#[test]
fn a_step_with_external_effects_repeats_no_chunk_to_take_its_locks() {
    on_both(&build_setup(), |place, ledger| {
        let web = Web::start(|_| "200 OK".to_owned());
        let processor = format!(r#"processor = {{ plugin = "@caller", http = "{0}", url = "{0}" }}"#, web.origin);
        let writer = sql("writer", &format_statement("UPDATE t SET visits = visits + 1 WHERE id = :id"));
        place.step(&(sql("reader", TABLE) + &writer + &processor));
        Outcome::of(place.command("run job.toml").env("NO_PROXY", "127.0.0.1")).completes();
        assert_eq!((web.requests().len(), ledger.number("SELECT sum(visits) FROM t")), (30, 30));
    });
}

#[test]
fn a_step_with_external_effects_stops_locking_if_it_changes_only_other_tables() {
    on_both(&build_setup(), |place, ledger| {
        let client_database = ledger.clone();
        // The update waits for ever if the step still holds the row, or SQLite's write lock, during its last request.
        let web = Web::start(move |request_index| {
            if request_index == 29 {
                client_database.run("UPDATE t SET visits = 1 WHERE id = 3000");
            }
            "200 OK".to_owned()
        });
        let processor = format!(r#"processor = {{ plugin = "@caller", http = "{0}", url = "{0}" }}"#, web.origin);
        place.step(&(sql("reader", TABLE) + &sql("writer", r#"table = "requests", columns = "id""#) + &processor));
        Outcome::of(place.command("run job.toml").env("NO_PROXY", "127.0.0.1")).completes();
        assert_eq!((web.requests().len(), ledger.number("SELECT count(*) FROM requests")), (30, 30));
    });
}
