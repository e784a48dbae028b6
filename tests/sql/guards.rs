//! What a plugin cannot do in its database.

use super::{INSERTS, TABLE, filled, sql};
use crate::support::{Database, Place, SHARED, on_both};

fn batchlet(place: &Place, statement: &str) -> crate::support::Outcome {
    place.step(&sql("batchlet", &format!("run = ['INSERT INTO t VALUES (1)', {statement:?}]"))).run()
}

#[test]
fn a_plugin_cannot_leave_its_transaction_or_touch_the_checkpoints() {
    on_both(TABLE, |place, ledger| {
        for statement in [
            "COMMIT",
            "/* x */ end",
            "SELECT 1; ROLLBACK",
            "RELEASE batchbox",
            "ATTACH 'x.db' AS x",
            "VACUUM INTO 'x.db'",
            "PRAGMA synchronous = OFF",
            "PREPARE TRANSACTION 'x'",
            "COPY t TO STDOUT",
        ] {
            batchlet(place, statement).fails("a plugin's statement cannot start with");
        }
        batchlet(place, r#"DELETE FROM "batchbox_checkpoint""#).fails("cannot touch batchbox_checkpoint");
        place.step(&sql("writer", r#"table = "Batchbox_Checkpoint""#)).run().fails("cannot touch batchbox_checkpoint");
        if ledger.is_sqlite() {
            batchlet(place, "DELETE FROM 'batchbox_checkpoint'").fails("cannot touch");
            batchlet(place, "CREATE UNIQUE INDEX one ON t (id); INSERT OR ROLLBACK INTO t VALUES (1)").fails("UNIQUE");
        } else {
            batchlet(place, "DO $$ BEGIN EXECUTE 'UPDATE batchbox' || '_checkpoint SET record = record'; END $$")
                .fails("cannot touch");
            batchlet(place, "DO $$ BEGIN COMMIT; END $$").fails("invalid transaction termination");
        }
        ledger.holds([]);
        assert!(!place.has("x.db"));
    });
}

#[test]
fn a_plugin_cannot_change_a_repository_in_its_database() {
    let mut place = Place::with_repository(Some(SHARED.database()));
    place.ledger = place.repository.clone();
    place.history().run("CREATE TABLE t (id bigint); CREATE TABLE log (id bigint)");
    batchlet(&place, "DO $$ BEGIN DELETE FROM batchbox_repository.log; END $$").fails("cannot touch");
    batchlet(&place, "INSERT INTO log VALUES (1)").completes();
}

#[test]
fn a_reader_or_a_processor_only_reads_unless_it_is_granted_more() {
    on_both(&filled(3), |place, ledger| {
        let mut changes = vec![
            "DELETE FROM t RETURNING id AS found",
            "WITH x AS (SELECT 1) UPDATE t SET n = 1 RETURNING id AS found",
        ];
        if !ledger.is_sqlite() {
            ledger.run("CREATE FUNCTION wipe() RETURNS bigint LANGUAGE sql AS 'DELETE FROM t RETURNING id'");
            changes.push("SELECT wipe() AS found");
        }
        // Outside a chunk's transaction, and inside one.
        for writer in ["", &sql("writer", r#"statement = "SELECT 1""#)] {
            for change in &changes {
                place.step(&format!(
                    "processor = {{ plugin = \"@teller\", database = \"ledger\", query = {change:?} }}\n{writer}"
                ));
                place.run().fails("may only read its database");
            }
        }
        place
            .step(&sql("reader", r#"table = "t", claim = { done = true }, lock = true"#))
            .run()
            .fails("`writes = true` lets it");
        place.step(r#"processor = { plugin = "@teller", query = "SELECT 1" }"#).run().fails("was given no `database`");
        assert_eq!(ledger.run("SELECT count(*), sum(n) FROM t WHERE NOT done"), "3,0");
    });
}

#[test]
fn without_the_right_to_create_the_checkpoint_table_the_error_has_the_statements_for_a_dba() {
    let role = format!("clerk_{}", fastrand::u32(..));
    let setup = format!(
        "{TABLE} CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC; GRANT INSERT ON t TO {role}"
    );
    let (place, ledger) = Place::new().with_ledger(true, &setup);
    let clerk = Database::at(ledger.url.replace("postgres@", &format!("{role}@")));
    let run = || place.step(INSERTS).json(&format!("run job.toml --database ledger={}", clerk.url));
    let failed = run().fails("Have a DBA run this:");
    ledger.run(failed.stderr.split_once("this:").unwrap().1.split_once(" [job").unwrap().0);
    run().completes();
    ledger.holds(1..=100);
}
