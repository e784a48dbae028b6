//! Workers share a step's skip limit, and their jobs leave no staged files, components or slots behind.

use super::list_files;
use crate::support::{Background, Nats, Outcome, Place, SHARED, ids, wait_until};

struct Cluster {
    _worker: Background,
    directory: Place,
    nats: Nats,
}

impl Cluster {
    fn start() -> Self {
        let directory = Place::with_repository(Some(SHARED.database()));
        let nats = Nats::start("");
        let mut command = directory.command(&format!("worker --slots 4 --nats {}", nats.url));
        Self { _worker: Background::of(command.stderr(std::process::Stdio::null())), directory, nats }
    }

    fn run_job(&self) -> Outcome {
        self.directory.json(&format!("run job.toml --nats {}", self.nats.url))
    }
}

#[test]
fn workers_commit_no_more_skips_than_the_limit() {
    let cluster = Cluster::start();
    let failing_ids: Vec<_> = (1..=20).map(|number| number * 5).collect();
    let processor = format!(r#"processor = {{ plugin = "@pure", fail = {failing_ids:?} }}"#);
    cluster.directory.step(&format!("partitions = 4\nthreads = 4\nskip = {{ limit = 6 }}\n{processor}"));
    for _ in 0..2 {
        assert!(cluster.run_job().fails("the skip limit of 6").number("/totals/0/skipped") <= 6);
    }
    cluster.directory.edit("job.toml", "limit = 6", "limit = 19");
    assert!(cluster.run_job().fails("the skip limit of 19").number("/totals/0/skipped") <= 19);
    cluster.directory.edit("job.toml", "limit = 19", "limit = 20");
    cluster.run_job().completes().totals([100, 80, 0, 20]);
}

#[test]
fn abandon_and_purge_free_the_staged_files_and_the_components_of_a_job() {
    let cluster = Cluster::start();
    let directory = &cluster.directory;
    directory.step(
        r#"partitions = 2
        processor = { plugin = "@pure", fail = [95] }
        writer = { plugin = "csv", output = "out/a.csv" }"#,
    );
    cluster.run_job().exits(1);
    let staged_files = list_files(directory, "out");
    directory.edit("job.toml", "a.csv\"", "a.csv\", crlf = true");
    cluster.run_job().refuses("its settings have changed");
    assert_eq!(list_files(directory, "out"), staged_files);

    // This kill leaves a copy that no checkpoint refers to.
    assert_eq!(directory.run_with("FAULT", "kill:1:.part").code, None);
    assert!(list_files(directory, "out").len() > staged_files.len());
    directory.json("abandon 2").exits(0);
    assert_eq!(list_files(directory, "out"), Vec::<String>::new());

    directory.stamp('1').json("plugin push stamp-1.wasm").exits(0);
    let count_components = || directory.history().number("SELECT count(*) FROM batchbox_repository.component");
    assert!(count_components() > 1);
    wait_until(|| {
        directory.json("purge --older-than 0s").exits(0);
        count_components() == 1
    });
    directory.json("plugin inspect stamp").exits(0);
}

#[test]
fn a_slot_whose_release_lost_its_connection_does_not_block_the_next_step() {
    let directory = Place::with_repository(Some(SHARED.database()));
    let format_step = |name: &str| {
        let writer = format!(r#"writer = {{ plugin = "csv", output = "{name}.csv" }}"#);
        format!(r#"{{ name = "{name}", pool = "one", reader = {{ plugin = "csv", input = "in.csv" }}, {writer} }}"#)
    };
    super::write_job(&directory, &[&format_step("a"), &format_step("b")]).write("batchbox.toml", "pools.one = 1");
    directory.json("list").exits(0);
    directory.history().run(
        "CREATE SEQUENCE delete_count;
         CREATE FUNCTION disconnect() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('public.delete_count') = 1 THEN
                PERFORM pg_terminate_backend(pg_backend_pid()); PERFORM pg_sleep(1);
            END IF;
            RETURN old;
         END $$;
         CREATE TRIGGER disconnect BEFORE DELETE ON batchbox_repository.held_lock
            FOR EACH ROW EXECUTE FUNCTION disconnect()",
    );
    let running = directory.spawn("run job.toml");
    wait_until(|| directory.has("b.csv"));
    running.wait().completes();
    assert_eq!(directory.read("b.csv"), ids(1..=100));
    assert!(directory.history().number("SELECT last_value FROM delete_count") > 1);
}
