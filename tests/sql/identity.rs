//! Another repository, another instance or another database is noticed.

use super::{INSERTS, TABLE, sql};
use crate::support::{Place, on_both};

fn fails_at_35(place: &Place) {
    place
        .step(&format!("{INSERTS}\nprocessor = {{ plugin = \"@pure\", fail = [35] }}"))
        .run()
        .exits(1)
        .counts([30, 30, 0, 0]);
    place.step(INSERTS);
}

#[test]
fn a_new_or_second_repository_does_not_load_the_rows_again() {
    on_both(TABLE, |place, ledger| {
        fails_at_35(place);
        place.json("run job.toml --repository sqlite:second.db").refuses("already holds some of this step's rows");
        place.json("run job.toml --repository sqlite:second.db --new").refuses("--new --force");
        place.run().completes();
        place.lose_repository();
        place.run().refuses("already holds all of this step's rows");
        ledger.holds(1..=100);
        place.json("run job.toml --new").completes();
        ledger.holds((1..=100).flat_map(|id| [id, id]));
    });
}

#[test]
fn a_restored_repository_is_refused() {
    let (place, ledger) = Place::with_repository(None).with_ledger(true, TABLE);
    fails_at_35(&place);
    place.history().run(&format!("VACUUM INTO '{}'", place.path("backup.db").display()));
    place.run().completes();
    place.json("run job.toml --repository sqlite:backup.db").refuses("a lost or a restored repository");
    ledger.holds(1..=100);
}

#[test]
fn new_needs_force_to_leave_committed_rows_behind() {
    on_both(TABLE, |place, ledger| {
        fails_at_35(place);
        place.json("run job.toml --new").refuses("is unfinished, and has committed rows to the database ledger");
        place.json("run job.toml --new --force").completes().has("/instance", 2);
        place.json("restart 1").refuses("another instance");
        assert_eq!(ledger.number("SELECT count(*) FROM t"), 130);
        place.json("run job.toml --new").completes();
    });
}

#[test]
fn a_restart_refuses_another_database_and_believes_one_that_has_lost_commits() {
    on_both(TABLE, |place, ledger| {
        fails_at_35(place);
        ledger.run("CREATE TABLE saved AS SELECT * FROM batchbox_checkpoint");
        let bad =
            |ids| format!("{INSERTS}\nprocessor = {{ plugin = \"@pure\", fail = {ids} }}\nskip = {{ limit = 1 }}");
        place.step(&bad("[45, 75]")).run().exits(1).totals([70, 69, 0, 1]);
        place.json("run job.toml --database ledger=sqlite:other.db").refuses("so it is another database");
        place
            .edit("job.toml", "ledger", "other")
            .json("run job.toml --database other=sqlite:other.db")
            .refuses("has committed to the database ledger");

        ledger.run("DELETE FROM t WHERE id > 30; DELETE FROM batchbox_checkpoint; INSERT INTO batchbox_checkpoint SELECT * FROM saved");
        place.step(&bad("[]")).run().completes().says("has lost commits").totals([100, 100, 0, 0]);
        ledger.holds(1..=100);
        assert!(place.rejects(1).is_empty());
    });
}

#[test]
fn a_step_that_may_start_again_runs_again() {
    on_both(TABLE, |place, ledger| {
        let first = sql("batchlet", r#"run = "INSERT INTO t VALUES (1)""#);
        place.step(&format!("{first}allow-start-if-complete = true\n[[step]]\nname = \"next\"\nbatchlet = {{ plugin = \"@probe\", then = \"fail\" }}"));
        place.run().exits(1);
        place.edit("job.toml", "fail", "OK").run().completes();
        ledger.holds([1, 1]);
    });
}
