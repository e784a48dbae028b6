//! The sql writer and batchlet, and bad rows.

use super::{INSERTS, TABLE, filled, sql};
use crate::support::{Place, all_but, on_both};

const CHECKED: &str = "CREATE TABLE t (id bigint CHECK (id NOT IN (34, 35)))";

#[test]
fn f2_a_retryable_error_gets_a_new_transaction() {
    let once = "CREATE SEQUENCE seen;
        CREATE FUNCTION once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.id = 35 THEN IF nextval('seen') = 1 THEN RAISE 'not now' USING ERRCODE = '40001'; END IF; END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER once BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION once()";
    let (place, ledger) = Place::new().with_ledger(true, &format!("{TABLE}{once}"));
    place
        .step(INSERTS)
        .run()
        .completes()
        .counts([100, 100, 0, 0])
        .has("/steps/0/rollbacks", 1)
        .says("not now [transient.busy]");
    ledger.holds(1..=100);
    assert_eq!(ledger.number("SELECT count(DISTINCT xmin::text) FROM t"), 10);
}

#[test]
fn f17_rows_that_break_a_constraint_fail_the_step_or_are_skipped() {
    for writer in [r#"table = "t""#, r#"statement = "INSERT INTO t VALUES (:id)""#] {
        on_both(CHECKED, |place, ledger| {
            let step = format!(
                r#"writer = [{{ plugin = "csv", output = "out.csv" }}, {{ plugin = "sql", database = "ledger", {writer} }}]
                processor = {{ plugin = "@pure", log = true }}"#
            );
            place.step(&step).run().fails("in.csv line 35: ").says("[data.constraint]").counts([30, 30, 0, 0]);
            ledger.holds(1..=30);
            place.step(&format!("{step}\nskip = {{ limit = 2 }}")).run().completes().totals([100, 98, 0, 2]);
            ledger.holds((1..=100).filter(|id| ![34, 35].contains(id)));
            assert_eq!((place.read("out.csv"), place.logged(2).len()), (all_but(&[34, 35]), 70));
            let rejects = place.rejects(2);
            assert!(rejects.len() == 2 && rejects[1]["source"].as_str().unwrap().ends_with("in.csv line 36"));
            assert!(rejects[0]["message"].as_str().unwrap().to_lowercase().contains("check constraint"));
        });
    }
}

#[test]
fn f18_the_counts_add_up() {
    on_both("CREATE TABLE t (id bigint CHECK (id <> 25))", |place, ledger| {
        let filter = format!("processor = {{ plugin = \"@pure\", filter = {:?} }}", (1..=10).collect::<Vec<_>>());
        place
            .write("in.csv", crate::support::ids(1..=30))
            .step(&format!("{INSERTS}\n{filter}\nskip = {{ limit = 1 }}"));
        place.run().completes().counts([30, 19, 10, 1]);
        ledger.holds((11..=30).filter(|&id| id != 25));
    });
}

#[test]
fn many_refused_rows_of_any_kind_leave_just_the_others() {
    let tables = "CREATE TABLE p (id bigint PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE t (id bigint PRIMARY KEY CHECK (id % 7 <> 0), parent bigint REFERENCES p, name text NOT NULL)";
    on_both(tables, |place, ledger| {
        let row = |id| {
            format!(
                "{},{},a\n",
                if id % 11 == 0 { id - 2 } else { id },
                match id % 50 {
                    3 => "2",
                    4 => "x",
                    _ => "1",
                }
            )
        };
        place.write("in.csv", (1..=2000).fold("id,parent,name\n".to_owned(), |text, id| text + &row(id)));
        place.step(&format!("chunk-size = 700\n{INSERTS}\nskip = {{ limit = 2000 }}")).run().completes();
        let good =
            (1..=2000).filter(|id| ![3, 4].contains(&(id % 50))).map(|id| if id % 11 == 0 { id - 2 } else { id });
        let good: std::collections::BTreeSet<_> = good.filter(|id| id % 7 != 0).collect();
        assert_eq!(place.rejects(1).len(), 2000 - good.len());
        ledger.holds(good);
    });
}

/// With no trigger the server names the line, in small chunks and in those that it buffers.
#[test]
fn refused_rows_are_told_from_their_neighbours() {
    for (chunk, other) in [(300, "text"), (5000, "text"), (300, "uuid"), (5000, "uuid")] {
        let table = format!("CREATE TABLE t (id int PRIMARY KEY CHECK (id % 97 > 1), name varchar(20), other {other})");
        let (place, ledger) = Place::new().with_ledger(true, &table);
        let row = |id: i64| {
            format!(
                "{},\"{}\",\n",
                if id % 50 == 0 { id - 1 } else { id },
                if id % 71 == 0 { "a name that is too long, line 1" } else { "a\nb, line 2" }
            )
        };
        place.write("in.csv", (1..=5000).fold("id,name,other\n".to_owned(), |text, id| text + &row(id)));
        place.step(&format!("chunk-size = {chunk}\n{INSERTS}\nskip = {{ limit = 5000 }}")).run().completes();
        let good = (1..=5000)
            .filter(|id| id % 71 != 0)
            .map(|id| if id % 50 == 0 { id - 1 } else { id })
            .filter(|id| id % 97 > 1);
        ledger.holds(good.collect::<std::collections::BTreeSet<_>>());
    }
}

#[test]
fn a_constraint_that_waits_for_the_commit_names_its_row_too() {
    let tables = format!(
        "CREATE TABLE p (id bigint PRIMARY KEY); {} INSERT INTO p SELECT id FROM n WHERE id <> 35;
        CREATE TABLE t (id bigint REFERENCES p DEFERRABLE INITIALLY DEFERRED)",
        crate::support::numbers(100)
    );
    on_both(&tables, |place, ledger| {
        place.step(INSERTS).run().fails("in.csv line 36: ").counts([30, 30, 0, 0]);
        place.step(&format!("{INSERTS}\nskip = {{ limit = 1 }}")).run().completes().totals([100, 99, 0, 1]);
        ledger.holds((1..=100).filter(|&id| id != 35));
    });
}

#[test]
fn changes_to_one_row_follow_one_another_at_any_chunk_size() {
    for chunk in [1, 100] {
        on_both(&filled(3), |place, ledger| {
            place.write("in.csv", "ID,N\n1,5\n4,6\n1,7\n2,8\n4,9\n1,10\n1,1\n1,1\n3,1\n");
            let run = |settings| {
                place
                    .step(&format!("chunk-size = {chunk}\n{}", sql("writer", settings)))
                    .json("run job.toml --new --force")
            };
            let rows = || ledger.run("SELECT id, n FROM t ORDER BY id");
            run(r#"table = "t", mode = "update""#).fails("in.csv line 3: no row of");
            run(r#"table = "t", mode = "update", allow-unmatched = true"#).completes();
            assert_eq!(rows(), "1,1 2,8 3,1");
            run(r#"table = "t", mode = "upsert", key = "id""#).completes();
            assert_eq!(rows(), "1,1 2,8 3,1 4,9");
            run(r#"statement = "UPDATE t SET n = n * 2 + :n WHERE id = :id""#).completes();
            assert_eq!(rows(), "1,211 2,24 3,3 4,57");
            run(r#"statement = "DELETE FROM t WHERE id = :id RETURNING n""#)
                .fails("in.csv line 4: the statement changed no row");
        });
    }
}

#[test]
fn a_field_with_no_column_is_never_dropped_silently() {
    on_both(TABLE, |place, ledger| {
        place.write("in.csv", "id,note\n1,a\n").step(INSERTS).run().fails("has no column `note`; it has: id");
        place.step(&sql("writer", r#"table = "nope""#)).run().fails("no table or view `nope`");
        place
            .step(&sql("writer", r#"statement = "INSERT INTO t VALUES (:di)""#))
            .run()
            .fails("`:di` is neither a field (id, note)");
        place.step(&sql("writer", r#"table = "T", columns = "ID""#)).run().completes();
        ledger.holds([1]);
    });
}

#[test]
fn views_policies_identities_and_generated_columns_are_written_as_insert_would() {
    let tables = r#"CREATE SCHEMA "Other side";
        CREATE TABLE "Other side"."a b" (id int GENERATED ALWAYS AS IDENTITY, twice int GENERATED ALWAYS AS (id * 2) STORED);
        CREATE VIEW t AS SELECT id FROM "Other side"."a b" WHERE id < 100 WITH CHECK OPTION"#;
    let (place, ledger) = Place::new().with_ledger(true, tables);
    place.step(&format!("{INSERTS}\nskip = {{ limit = 1 }}")).run().completes().counts([100, 99, 0, 1]);
    place
        .write("in.csv", "id,twice\n100,0\n")
        .step(&sql("writer", r#"table = '"Other side"."a b"'"#))
        .json("run job.toml --new")
        .completes();
    assert_eq!(ledger.run(r#"SELECT count(*), sum(twice) FROM "Other side"."a b""#), "100,10100");
}

#[test]
fn a_batchlet_is_all_or_nothing_and_publishes_what_it_did() {
    on_both(TABLE, |place, ledger| {
        let run = r#"run = ["INSERT INTO t VALUES (1), (2); -- a ; comment\n CREATE TABLE u (a text DEFAULT ';')", "INSERT INTO v DEFAULT VALUES;"]"#;
        place
            .step(&sql("batchlet", &format!(r#"{run}, query = "SELECT max(id) AS last FROM t""#)))
            .run()
            .fails("[job.sql]");
        ledger.holds([]);
        let done = place.edit("job.toml", "INTO v", "INTO u").run().completes();
        done.has("/steps/0/published", serde_json::json!({"changed": 3, "last": 2}));
    });
    let (place, ledger) = Place::new().with_ledger(false, TABLE);
    let trigger =
        "CREATE TRIGGER twice AFTER INSERT ON t BEGIN UPDATE t SET id = CASE WHEN 1 THEN id * 2 END; SELECT 1; END";
    place.step(&sql("batchlet", &format!(r#"run = "{trigger}; INSERT INTO t VALUES (2)""#))).run().completes();
    ledger.holds([4]);
}

#[test]
fn any_plugin_works_inside_the_chunks_transaction_and_a_failed_item_leaves_no_trace() {
    on_both(&format!("{CHECKED}; CREATE TABLE u (id bigint)"), |place, ledger| {
        place.step(r#"skip = { limit = 4 }
            processor = [
                { plugin = "@teller", database = "ledger", writes = true, statement = "INSERT INTO u VALUES (:id)", fail = [7] },
                { plugin = "@teller", database = "ledger", query = "SELECT count(*) AS found FROM u WHERE id <= :id" },
            ]
            writer = [
                { plugin = "@teller", database = "ledger", statement = "INSERT INTO t VALUES (:id)", fail = [50] },
                { plugin = "csv", output = "out.csv" },
            ]"#);
        place.run().completes().counts([100, 96, 0, 4]);
        ledger.holds((1..=100).filter(|id| ![7, 34, 35, 50].contains(id)));
        assert!(place.read("out.csv").contains("\n6,6\n8,7\n") && place.read("out.csv").ends_with("\n100,96\n"));

        // One that ignores an error does not lose the rows before it.
        ledger.run("DELETE FROM t");
        place.edit("job.toml", "fail = [50]", "careless = true").json("run job.toml --new").completes();
        ledger.holds((1..=100).filter(|id| ![7, 34, 35].contains(id)));
    });
}
