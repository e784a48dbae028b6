//! PgBouncer, and Batchbox's own pool of connections.

use super::{INSERTS, TABLE};
use crate::support::{Outcome, PgBouncer, Place, PoolMode, SHARED, with_tools};

/// All that one client of a session can leave behind for the next.
const SESSION_STATE: &str = "SELECT (SELECT string_agg(name || '=' || setting, ' ') FROM pg_settings
        WHERE source = 'session' AND name <> 'application_name'),
    (SELECT count(*) FROM pg_prepared_statements),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())";

#[test]
fn jobs_and_the_repository_work_through_pgbouncer_and_leave_no_state() {
    for mode in [PoolMode::Session, PoolMode::Transaction] {
        let (place, ledger) = Place::with_repository(None).with_ledger(true, TABLE);
        let pgbouncer = PgBouncer::start(mode);
        let url = pgbouncer.get_url(&ledger);
        place.step(&format!("{INSERTS}\npartitions = 4\nthreads = 4"));
        // These migrate the repository at the same time, and open several server connections.
        let listings: Vec<_> = (0..3).map(|_| place.spawn(&format!("list --repository {url}"))).collect();
        for listing in listings {
            listing.wait().exits(0);
        }
        place.json(&format!("run job.toml --database ledger={url} --repository {url}")).completes();
        ledger.holds(1..=100);
        let tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1";
        assert_eq!(ledger.run(tables), "batchbox_checkpoint t");

        // Consecutive transactions go to each server connection in turn.
        let session_count = ledger.number("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()");
        let mut psql = with_tools("postgres");
        psql.args(["psql", "-XAt", &url]).args((0..session_count).flat_map(|_| ["-c", SESSION_STATE]));
        assert_eq!(Outcome::of(&mut psql).exits(0).stdout, "|0|0\n".repeat(session_count as usize), "{mode:?}");
    }
}

#[test]
fn writers_leave_a_connection_for_the_reads_of_their_execution() {
    let (place, ledger) = Place::with_repository(None).with_ledger(true, TABLE);
    // Each step reads through one binding while it has a transaction in the other.
    let build_step = |own: &str, other: &str| {
        format!(
            r#"[[step.split]]
            name = "{own}"
            partitions = 2
            threads = 2
            chunk-size = 25
            reader = {{ plugin = "csv", input = "in.csv", types = {{ id = "int" }} }}
            processor = [
                {{ plugin = "@teller", database = "{own}", writes = true, statement = "INSERT INTO t SELECT :id FROM pg_sleep(0.004)" }},
                {{ plugin = "@teller", database = "{other}", query = "SELECT 'x' AS found", limits = {{ time = "20s" }} }},
            ]
            writer = {{ plugin = "csv", output = "{own}.csv" }}
            "#
        )
    };
    let bindings = ["a", "b"].map(|name| format!("{name} = {{ url = {:?}, connections = 2 }}\n", ledger.url));
    place.write("batchbox.toml", format!("[databases]\n{}", bindings.concat()));
    place.job(&format!("name = \"test\"\n[[step]]\nname = \"both\"\n{}{}", build_step("a", "b"), build_step("b", "a")));
    place.run().completes();
    ledger.holds((1..=100).flat_map(|id| [id, id]));
}

#[test]
fn the_repository_works_in_a_database_that_publishes_all_tables() {
    let place = Place::with_repository(Some(SHARED.database()));
    place.history().run("CREATE PUBLICATION everything FOR ALL TABLES");
    place.json("tenant create acme").exits(0);
    place.history().run("DELETE FROM batchbox_repository.audit");
}
