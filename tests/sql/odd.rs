//! Types, keys and statements that are seldom met, and must still give right results or an error.

mod sqlite_affinity;

use super::{filled, sql};
use crate::support::{Database, Place, on_both};

fn loading(postgres: bool, setup: &str, input: &str, settings: &str) -> (Place, Database) {
    let (place, ledger) = Place::new().with_ledger(postgres, setup);
    let reader = "reader = { plugin = \"csv\", input = \"in.csv\" }\nskip = { limit = 9 }\n";
    place.write("in.csv", input).step(&(reader.to_owned() + &sql("writer", settings)));
    (place, ledger)
}

#[test]
fn no_column_rounds_or_cuts_a_value() {
    let long = "n".repeat(64);
    for (postgres, ty, good, bad) in [
        (true, "numeric(5, -2)", "100", "149"),
        (true, "money", "$1.50", "1.0051"),
        (true, "time(0)", "10:00:01", "10:00:00.7"),
        (true, "interval(1)", "00:00:01.7", "1.75 seconds"),
        (true, "name", "n", &long),
        (true, "\"char\"", "h", "hello"),
        (false, "STRING", "123", "00123"),
        (false, "UUID", "1e", "12345678123412341234123456789012"),
        (false, "JSON", "1.5", "12345678901234567890123"),
        (false, "DECIMAL TEXT", "0.000001000000000000000000", "x"),
    ] {
        let (place, ledger) =
            loading(postgres, &format!("CREATE TABLE t (v {ty})"), &format!("v\n{good}\n{bad}\n"), "table = \"t\"");
        place.run().completes().counts([2, 1, 0, 1]);
        assert_eq!(ledger.run("SELECT v FROM t"), good, "{ty}");
    }
}

#[test]
fn empty_text_is_a_key_like_any_other() {
    let setup = "CREATE TYPE kind AS ENUM ('', 'x'); CREATE TABLE t (a kind, id bigint, PRIMARY KEY (a, id));
        INSERT INTO t SELECT a, id FROM unnest(enum_range(NULL::kind)) a, generate_series(1, 25) id";
    let (place, _) = Place::new().with_ledger(true, setup);
    place.step(&sql("reader", "table = \"t\"")).run().completes().counts([50, 50, 0, 0]);
}

#[test]
fn the_key_of_a_table_with_heirs_is_checked() {
    let (place, _) = Place::new()
        .with_ledger(true, &(filled(25) + "CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (10)"));
    place.step(&sql("reader", "table = \"t\"")).run().fails("several rows have (10)");
}

#[test]
fn two_spellings_of_a_key_take_effect_in_order() {
    let id = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa";
    let setup = format!("CREATE TABLE t (id uuid PRIMARY KEY, v int); INSERT INTO t VALUES ('{id}', 0)");
    for mode in ["update", "upsert"] {
        let input = format!("id,v\n{id},1\n{},2\n", id.to_uppercase());
        let (place, ledger) = loading(true, &setup, &input, &format!("table = \"t\", mode = {mode:?}"));
        place.run().completes().counts([2, 2, 0, 0]);
        assert_eq!(ledger.run("SELECT v FROM t"), "2");
    }
}

#[test]
fn a_time_that_sqlite_keeps_in_another_spelling_is_not_upserted_twice() {
    let setup = "CREATE TABLE t (at DATETIME PRIMARY KEY, v int); INSERT INTO t VALUES ('2027-01-01T10:00:00Z', 0)";
    let (place, ledger) = loading(false, setup, "at,v\n2027-01-01T10:00:00Z,1\n", "table = \"t\", mode = \"upsert\"");
    place.run().fails("would be looked for as \"2027-01-01 10:00:00\"");
    ledger.run("UPDATE t SET at = datetime(at)");
    place.run().completes();
    assert_eq!(ledger.run("SELECT v FROM t"), "1");
}

#[test]
fn an_identity_column_is_not_updated() {
    let setup =
        "CREATE TABLE t (id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY, v int); INSERT INTO t (id) VALUES (1)";
    let (place, ledger) = loading(true, setup, "id,n,v\n1,1,5\n2,7,6\n", "table = \"t\", mode = \"upsert\"");
    place.run().completes();
    assert_eq!(ledger.run("SELECT * FROM t ORDER BY id"), "1,1,5 2,7,6");
}

#[test]
fn an_update_must_match_however_it_starts() {
    on_both(&filled(99), |place, _| {
        for start in ["/* fix */", "WITH other AS (SELECT 1)"] {
            let writer = sql("writer", &format!(r#"statement = "{start} UPDATE t SET n = 1 WHERE id = :id""#));
            place.step(&writer).json("run job.toml --new --force").fails("line 101: the statement changed no row");
        }
    });
}

#[test]
fn values_that_a_step_publishes_pick_the_same_rows_in_both_databases() {
    let setup = "CREATE TABLE t (id bigint PRIMARY KEY, at timestamp, a decimal(9, 2)); INSERT INTO t VALUES
        (1, '2027-01-02 09:00:00', 1.5), (2, '2027-01-02 10:00:00', -2.5), (3, '2027-01-03 08:00:00', 3.5)";
    on_both(setup, |place, _| {
        let first = sql("batchlet", r#"run = "SELECT * FROM t", query = "SELECT at, a FROM t WHERE id = 1""#);
        let condition = "at > ${steps.first.at} AND abs(a) > ${steps.first.a} AND at > ${since:-2000-01-01}";
        let second = sql("reader", &format!(r#"table = "t", where = "{condition}""#));
        let since = r#"parameters = { since = { type = "timestamp", default = "2027-01-02T09:30:00Z" } }"#;
        place.job(&format!(
            "name = \"j\"\n{since}\n[[step]]\nname = \"first\"\n{first}[[step]]\nname = \"second\"\n{second}"
        ));
        place.run().completes().has("/steps/0/published/changed", 0).has("/steps/1/read", 2);
    });
}

#[test]
fn a_bad_parameter_is_never_an_items_fault() {
    let (place, _) = loading(true, &filled(1), "id\n1\n", r#"statement = "UPDATE t SET n = :x WHERE id = :id""#);
    place
        .edit("job.toml", "[[step]]", "parameters = { x = {} }\n[[step]]")
        .json("run job.toml x=abc")
        .fails("[job.sql]");
}

#[test]
fn a_name_is_no_keyword() {
    let (place, _) = Place::new().with_ledger(true, r#"CREATE TABLE t (id int PRIMARY KEY, "delete" int, begin int)"#);
    place.step(&sql("reader", r#"table = "t", columns = "delete""#)).run().completes();
    let script = r#"run = "CREATE VIEW v AS SELECT begin FROM t; DELETE FROM t""#;
    place.step(&sql("batchlet", script)).json("run job.toml --new").completes();
}
