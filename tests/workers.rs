//! Running on workers: three processes, with NATS and a repository on PostgreSQL.

mod nats_setups;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;

use crate::support::{
    Background, Client, Database, Hosting, Mishap, Nats, Outcome, Place, Proxy, ROOT, SHARED, free_port, ids, plugin,
    wait_until, with_tools,
};

const TABLE: &str = "CREATE TABLE t (id bigint)";
const INTO_TABLE: &str = r#"writer = { plugin = "sql", database = "ledger", table = "t" }"#;
const INTO_FILE: &str = "processor = [{ plugin = \"scoring\" }, { plugin = \"scoring\" }]\nchunk-size = 100";
const AWAIT_STOP: &str = "batchlet = { plugin = \"@probe\", then = \"await-stop\" }";

fn place() -> (Place, Database) {
    let (place, ledger) = Place::with_repository(Some(SHARED.database())).with_ledger(true, TABLE);
    place.write("batchbox.toml", format!("lease = \"3s\"\ntenants.acme.databases.ledger = {:?}", ledger.url));
    (place, ledger)
}

fn worker(place: &Place, nats: &Nats, options: &str) -> Background {
    let log = File::options().create(true).append(true).open(place.path("workers.log")).unwrap();
    Background::of(place.command(&format!("worker --nats {} {options}", nats.url)).stderr(log))
}

fn run(place: &Place, nats: &Nats) -> Background {
    place.spawn(&format!("run job.toml --nats {}", nats.url))
}

/// It keeps its connection, as a new one for each poll would take the cores from the workers.
fn poll(place: &Place, sql: &str) -> i64 {
    thread_local!(static CLIENTS: RefCell<BTreeMap<String, Client>> = RefCell::default());
    let history = place.history();
    CLIENTS
        .with_borrow_mut(|all| all.entry(history.url.clone()).or_insert_with(|| history.connect()).run(sql))
        .parse()
        .unwrap()
}

/// `rest` follows FROM, and names tables of the repository.
fn count(place: &Place, rest: &str) -> i64 {
    poll(place, &format!("SELECT count(*) FROM batchbox_repository.{rest}"))
}

fn await_parts(place: &Place, condition: &str, least: i64) {
    let exists = "SELECT count(to_regclass('batchbox_repository.part_execution'))";
    wait_until(|| poll(place, exists) == 1 && count(place, &format!("part_execution WHERE {condition}")) >= least);
}

/// A tenant's job of 64 partitions, under way.
struct Cluster {
    workers: Vec<Background>,
    hosting: Hosting,
    nats: Nats,
}

impl Cluster {
    /// Pauses a worker that is in the middle of a partition, and either runs the execution too or does not.
    fn pause(&mut self, coordinates: bool) -> Background {
        let (place, mut turn) = (&self.hosting.place, 0);
        wait_until(|| {
            turn = (turn + 1) % self.workers.len();
            let its = format!("owner LIKE '{}-%' AND ended IS NULL", self.workers[turn].id());
            let is_midway = || count(place, &format!("part_execution WHERE {its} AND commits > 0")) == 1;
            assert!(count(place, "execution WHERE ended IS NULL") > 0, "the job ended before the fault");
            if (count(place, &format!("execution WHERE {its}")) == 1) != coordinates || !is_midway() {
                return false;
            }
            self.workers[turn].signal(libc::SIGSTOP);
            // The server may be finishing a commit of its.
            std::thread::sleep(std::time::Duration::from_millis(50));
            let is_caught = is_midway();
            if !is_caught {
                self.workers[turn].signal(libc::SIGCONT);
            }
            is_caught
        });
        self.workers.remove(turn)
    }

    fn pause_until(&mut self, coordinates: bool, given_up: &str) {
        let paused = self.pause(coordinates);
        wait_until(|| count(&self.hosting.place, given_up) > 0);
        paused.signal(libc::SIGCONT);
        self.workers.push(paused);
    }
}

fn survives(into_table: bool, fault: fn(&mut Cluster)) {
    let ((place, ledger), nats) = (place(), Nats::start(""));
    let (lines, items) = if into_table { (INTO_TABLE, 128_000) } else { (INTO_FILE, 500_000) };
    place.write("in.csv", ids(1..=items));
    let hosting = Hosting::at(place, "", &format!("--nats {}", nats.url));
    let workers = ["a", "b", "c"].map(|name| worker(&hosting.place, &nats, &format!("--name {name} --slots 1"))).into();
    hosting.push(&["scoring"]).publish(&format!("{lines}\npartitions = 64")).exits(0);
    hosting.json("run test --no-wait").exits(0);
    await_parts(&hosting.place, "status = 'COMPLETED'", 3);
    let mut cluster = Cluster { workers, hosting, nats };
    fault(&mut cluster);

    let Cluster { hosting, .. } = &cluster;
    wait_until(|| count(&hosting.place, "execution WHERE ended IS NULL") == 0);
    let last = hosting.executions()[0]["execution"].clone();
    hosting.json(&format!("show {last}")).has("/status", "COMPLETED").totals([items, items, 0, 0]);
    assert_eq!(count(&hosting.place, "part_execution WHERE status = 'COMPLETED' AND worker IS NULL"), 0);
    if into_table { ledger.holds(1..=items) } else { assert!(hosting.file("out.csv") == ids(1..=items)) }
}

macro_rules! faults {
    ($($name:ident: $fault:expr,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn into_a_table() {
                survives(true, $fault);
            }

            #[test]
            fn into_a_file() {
                survives(false, $fault);
            }
        }
    )*};
}

faults! {
    a_worker_is_killed: |cluster| {
        cluster.pause(false).kill();
        await_parts(&cluster.hosting.place, "deaths > 0", 1);
    },
    a_worker_is_paused_past_its_lease: |cluster| cluster.pause_until(false, "part_execution WHERE claims > 1"),
    the_coordinator_is_paused_past_its_lease: |cluster| cluster.pause_until(true, "part_execution WHERE execution > 1 AND claims > 0"),
    a_worker_drains: |cluster| {
        let worker = cluster.pause(false);
        worker.signal(libc::SIGTERM).signal(libc::SIGCONT);
        worker.wait().exits(0);
        assert_eq!(count(&cluster.hosting.place, "worker"), 2);
    },
    nats_is_restarted: |cluster| {
        cluster.nats.kill();
        wait_until(|| count(&cluster.hosting.place, "part_execution WHERE owner IS NOT NULL") == 0);
        assert!(count(&cluster.hosting.place, "part_execution WHERE ended IS NULL") > 0);
        cluster.nats.restart();
    },
    the_stream_is_deleted: |cluster| assert_eq!(cluster.nats.delete_streams(), 1),
    the_server_and_the_coordinator_are_killed: |cluster| {
        cluster.hosting.server = None;
        cluster.pause(true).kill();
        wait_until(|| count(&cluster.hosting.place, "execution") > 1);
        cluster.hosting.start();
    },
}

#[test]
fn a_run_waits_for_a_worker_of_its_pool_which_fetches_its_plugins() {
    let ((place, _), nats) = (place(), Nats::start(""));
    place.write("batchbox.toml", "pools = { heavy = 2 }").write("own.wasm", std::fs::read(plugin("scoring")).unwrap());
    place.step("processor = { plugin = \"./own.wasm\" }\npartitions = 4\npool = \"heavy\"");
    let (_other, running) = (worker(&place, &nats, "--name other"), run(&place, &nats));
    place.await_log(1, "no worker of the pool `heavy` is alive");
    std::fs::remove_file(place.path("own.wasm")).unwrap();
    place.write("job.toml", "changed meanwhile");
    let _heavy = worker(&place, &nats, "--name strong --pool light,heavy");
    running.wait().completes().totals([100, 100, 0, 0]);
    assert_eq!((place.read("out.csv"), place.leftovers()), (ids(1..=100), vec![]));
    place.typed("show 1").prints("partition 3 on strong");
}

#[test]
fn a_partition_that_keeps_killing_its_worker_fails() {
    let ((place, _), nats) = (place(), Nats::start(""));
    place.step(&format!("{AWAIT_STOP}\npartitions = [{{ n = 1 }}]"));
    let running = run(&place, &nats);
    for deaths in 0..5 {
        let _doomed = worker(&place, &nats, "");
        await_parts(&place, &format!("deaths = {deaths} AND status = 'STARTED'"), 1);
    }
    running.wait().fails("partition 0: 5 workers died");
}

#[test]
fn a_worker_that_dies_after_its_last_commit_leaves_nothing_to_do_again() {
    for writer in [INTO_TABLE, ""] {
        let ((place, ledger), nats) = (place(), Nats::start(""));
        place.step(&format!("{writer}\npartitions = 2"));
        let running = run(&place, &nats);
        await_parts(&place, "offer IS NOT NULL", 2);
        let proxy = Proxy::new(&place.history(), Mishap::Held, 1, "SET owner = NULL, status = $4");
        let doomed = worker(&place, &nats, &format!("--slots 1 --repository {}", proxy.url));
        wait_until(|| proxy.has_struck());
        doomed.kill();
        let _next = worker(&place, &nats, "");
        running.wait().completes().says("has lost its worker").totals([100, 100, 0, 0]);
        if writer.is_empty() { assert_eq!(place.read("out.csv"), ids(1..=100)) } else { ledger.holds(1..=100) }
    }
}

#[test]
fn stop_and_swap_reach_workers() {
    let ((place, _), nats) = (place(), Nats::start(""));
    (0..2).for_each(|number| _ = place.write(&format!("in-{number}.csv"), ids(1..=300_000)));
    place.stamp('1').stamp('2').step(
        r#"reader = { plugin = "csv", input = "in-*.csv", types = { id = "int" } }
        processor = [{ plugin = "./stamp-1.wasm" }, { plugin = "@scoring" }, { plugin = "@scoring" }]
        writer = { plugin = "csv", output = "out-${partition}.csv" }
        partitions = "files""#,
    );
    let (first, running) = (worker(&place, &nats, "--slots 2"), run(&place, &nats));
    await_parts(&place, "commits > 0", 2);
    place.json("swap 1 ./stamp-2.wasm").exits(0).has("/in_use", true);
    first.kill();
    let _second = worker(&place, &nats, "--slots 2");
    await_parts(&place, "claims = 2 AND status = 'STARTED'", 2);
    place.json("stop 1").has("/status", "STOPPED");
    let stopped = running.wait().exits(3);
    run(&place, &nats).wait().completes().totals([600_000, 600_000, 0, 0]);
    for number in 0..2 {
        let by_first = 10 * stopped.number(&format!("/steps/0/partitions/{number}/plugins/1/last_chunk"));
        let rows = (1..=300_000).map(|id| format!("{id},{id},{}\n", 1 + i64::from(id > by_first)));
        assert!(place.read(&format!("out-{number}.csv")) == "id,seen,by\n".to_owned() + &rows.collect::<String>());
    }
}

#[test]
fn workers_share_the_skip_limit_and_later_steps_see_their_work() {
    let ((place, _), nats) = (place(), Nats::start(""));
    place.write("in.csv", ids(1..=100).replace("\n5\n", "\nfive\n").replace("\n95\n", "\nmany\n"));
    place.step("partitions = 2\nskip = { limit = 1 }");
    let next = r#"[[step]]
        name = "next"
        reader = { plugin = "csv", input = "out.csv" }
        writer = { plugin = "csv", output = "read-${steps.work.written}.csv" }
        partitions = 2"#;
    place.write("job.toml", place.read("job.toml") + next);
    let _worker = worker(&place, &nats, "--slots 2");
    run(&place, &nats).wait().fails("the skip limit of 1 is used up");
    place.run().fails("the skip limit of 1 is used up");
    place.edit("job.toml", "limit = 1", "limit = 2");
    run(&place, &nats).wait().completes();
    assert_eq!((place.read("read-98.csv"), place.rejects(3).len()), (crate::support::all_but(&[5, 95]), 2));
}

#[test]
fn a_worker_with_other_files_or_another_database_does_no_work() {
    let ((place, ledger), (_other, wrong), nats) = (place(), place(), Nats::start(""));
    place.step(&format!("{INTO_TABLE}\npartitions = 2"));
    let misbound = worker(&place, &nats, &format!("--name odd --database ledger={}", wrong.url));
    run(&place, &nats).wait().fails("worker odd: its database ledger is not the one");
    place.step("reader = { plugin = \"sql\", database = \"ledger\", table = \"t\", key = \"id\" }\npartitions = 2");
    run(&place, &nats).wait().fails("worker odd: its database ledger is not the one");
    misbound.kill();
    assert_eq!((ledger.number("SELECT count(*) FROM t"), wrong.number("SELECT count(*) FROM t")), (0, 0));

    // What the worker then finds is what it would on a disk of its own.
    for (execution, file, cause) in
        [(3, ".out.csv.lock", "does not see the folder of"), (4, "in.csv", "is another file")]
    {
        place.step("partitions = 2");
        let running = run(&place, &nats);
        await_parts(&place, &format!("execution = {execution} AND offer IS NOT NULL"), 2);
        place.write(file, "");
        let _worker = worker(&place, &nats, "");
        running.wait().fails(cause);
    }
}

#[test]
fn what_is_missing_is_told() {
    let (nats, sqlite) = (Nats::start(""), Place::with_repository(None));
    sqlite.step("partitions = 2");
    for verb in ["run job.toml", "worker", "serve --listen 127.0.0.1:0"] {
        sqlite.json(&format!("{verb} --nats {}", nats.url)).refuses("need a repository on PostgreSQL");
    }
    sqlite.json("worker").refuses("a worker needs --nats");

    let hosting = Hosting::at(place().0, "", &format!("--nats {}", nats.url));
    hosting.publish("").exits(0);
    let following = Background::of(&mut hosting.command(&hosting.token, "run test"));
    wait_until(|| hosting.json("show 1").json["lacks_worker"] == true);
    hosting.place.write("own.toml", "folder = \"elsewhere\"");
    let _astray = worker(&hosting.place, &nats, "--name astray --config own.toml");
    following.wait().fails("does not see the tenant's files");
    assert!(hosting.api(&hosting.token_for("--platform"), "GET /api/workers", "").1.contains("astray"));
}

#[test]
fn nats_may_need_a_password_and_tls() {
    let (place, _) = place();
    let certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let mut openssl = std::process::Command::new("openssl");
    Outcome::of(openssl.args(certificate.split_whitespace()).current_dir(place.path(""))).exits(0);
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| place.path(name).display().to_string());
    let mut nats = Nats::start(&format!(
        "--user batch --pass s3@cret --tlsverify --tlscert {cert} --tlskey {key} --tlscacert {cert}"
    ));
    nats.url = format!("tls://batch:s3%40cret@127.0.0.1:{}?ca=cert.pem&cert=cert.pem&key=key.pem", nats.port);
    place.step("partitions = 2");
    for wrong in
        [nats.url.replace("%40", "%41"), nats.url.replace("ca=cert.pem&", ""), nats.url.replace("&cert=cert.pem", "")]
    {
        let refused = place.json(&format!("run job.toml --nats {wrong}")).refuses("cannot connect to NATS");
        assert!(!refused.stdout.contains("cret"));
    }
    let _worker = worker(&place, &nats, "");
    run(&place, &nats).wait().completes().totals([100, 100, 0, 0]);
}

#[test]
fn the_example_for_one_machine_runs() {
    plugin("settle");
    let mut example = with_tools("postgres nats");
    example.arg("deploy/one-machine").args([(); 3].map(|()| free_port().to_string())).current_dir(&*ROOT);
    Outcome::of(example.env("NO_PROXY", "127.0.0.1")).exits(0).prints("COMPLETED").prints("partition 3 on ");
}
