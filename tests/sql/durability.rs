//! Writes that a chunk's commit would not cover are refused.

use super::{INSERTS, filled, sql};
use crate::support::{Place, SHARED};

#[test]
fn an_unlogged_or_foreign_table_is_refused_however_it_is_reached() {
    let (place, ledger) = Place::new().with_ledger(true, "");
    ledger.run(&format!(
        "CREATE UNLOGGED TABLE t (id bigint); CREATE VIEW through_view AS TABLE t;
         CREATE TABLE partitioned (id bigint) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF partitioned FOR VALUES FROM (0) TO (50);
         CREATE UNLOGGED TABLE high PARTITION OF partitioned DEFAULT;
         CREATE TABLE remote (id bigint); CREATE EXTENSION postgres_fdw;
         CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '{}', dbname '{}');
         CREATE USER MAPPING FOR postgres SERVER loopback OPTIONS (user 'postgres');
         CREATE FOREIGN TABLE far (id bigint) SERVER loopback OPTIONS (table_name 'remote')",
        SHARED.port,
        ledger.name()
    ));
    for (role, settings, cause) in [
        ("writer", r#"table = "t""#, "the table t is unlogged"),
        ("writer", r#"table = "through_view""#, "the table t is unlogged"),
        ("writer", r#"table = "partitioned""#, "the table high is unlogged"),
        ("writer", r#"statement = "INSERT INTO t VALUES (:id)""#, "the table t is unlogged"),
        ("batchlet", r#"run = "CREATE UNLOGGED TABLE made AS SELECT 1""#, "the table made is unlogged"),
        ("writer", r#"table = "far""#, "the table far is foreign"),
        ("writer", r#"statement = "INSERT INTO far VALUES (:id)""#, "the table far is foreign"),
    ] {
        place.step(&sql(role, settings)).json("run job.toml --new").fails(cause).says("`exactly-once = false`");
    }
    assert_eq!(ledger.run("TABLE t UNION ALL TABLE partitioned UNION ALL TABLE remote"), "");

    place.step(&INSERTS.replace("table =", "exactly-once = false, table =")).json("run job.toml --new").completes();
    ledger.holds(1..=100);
    let reads_and_truncates = r#"run = "INSERT INTO low SELECT id FROM t WHERE id < 9; TRUNCATE t""#;
    place.step(&sql("batchlet", reads_and_truncates)).json("run job.toml --new").completes();
}

#[test]
fn a_locking_reader_cannot_write_through_a_function() {
    let function = "CREATE TABLE u (id bigint);
        CREATE FUNCTION record(id bigint) RETURNS boolean LANGUAGE sql AS 'INSERT INTO u VALUES (id) RETURNING true'";
    let (place, ledger) = Place::new().with_ledger(true, &(filled(30) + function));
    let writer = sql("writer", r#"table = "u", columns = "id""#);
    // In the second case, the writer has already locked `u` in the same transaction.
    for (condition, commit) in [("record(id)", "chunk"), ("id < 25 OR record(id)", "step")] {
        let reader = sql("reader", &format!(r#"table = "t", lock = true, where = "{condition}""#));
        place.step(&format!("{reader}{writer}commit = {commit:?}"));
        place.json("run job.toml --new").fails("may only read its database");
        assert_eq!(ledger.number("SELECT count(*) FROM u"), 0);
    }
}
