//! A skipped item has no effect in the step's database, and is never lost from view.

use crate::support::{Place, on_both};

#[test]
fn an_item_that_a_later_stage_skips_leaves_no_changes_of_a_processor() {
    let setup = "CREATE TABLE t (id bigint CHECK (id NOT IN (4, 5, 60))); CREATE TABLE debits (id bigint)";
    on_both(setup, |directory, ledger| {
        for step_keys in ["", "commit = \"step\"", "chunk-time = \"1h\"", "partitions = 3"] {
            ledger.run("DELETE FROM t; DELETE FROM debits");
            directory.step(&format!(
                r#"{step_keys}
                skip = {{ limit = 5 }}
                processor = [
                    {{ plugin = "@teller", database = "ledger", writes = true, statement = "INSERT INTO debits VALUES (:id)", fail = [7] }},
                    {{ plugin = "@pure", fail = [100] }},
                ]
                writer = {{ plugin = "sql", database = "ledger", table = "t", columns = ["id"] }}"#
            ));
            let outcome = directory.json("run job.toml --new").completes().counts([100, 95, 0, 5]);
            let expected = (1..=100).filter(|id| ![4, 5, 7, 60, 100].contains(id));
            ledger.holds(expected.clone());
            assert_eq!(ledger.number("SELECT count(*) FROM debits"), 95, "{step_keys}");
            assert_eq!(ledger.number("SELECT sum(id) FROM debits"), expected.sum::<i64>(), "{step_keys}");
            let rejects = directory.rejects(outcome.number("/execution") as u32);
            let ids: Vec<_> = rejects.iter().map(|reject| reject["content"]["id"].as_i64().unwrap()).collect();
            assert_eq!(ids, [4, 5, 7, 60, 100], "{step_keys}");
        }
    });
}

#[test]
fn the_error_of_a_control_total_lists_the_items_that_were_skipped() {
    for (bad_id, step_keys) in [(3, ""), (99, ""), (3, "partitions = 2")] {
        let directory = Place::new();
        directory.edit("in.csv", &format!("\n{bad_id}\n"), "\nx\n");
        directory.step(&format!(
            r#"{step_keys}
            skip = {{ limit = 1 }}
            processor = {{ plugin = "validate", totals = [{{ equals = 100 }}] }}
            writer = []"#
        ));
        directory.run().fails("the first skipped items were").says(&format!("in.csv line {}", bad_id + 1));
    }
}
