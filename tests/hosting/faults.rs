//! Faults of the server itself, and reloading its configuration.

use std::fs::File;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::support::{Background, Hosting, Nats, Outcome, Place, SHARED, wait_until};

/// Changes the operator's file and keeps its modification time, so that only a signal makes a process read it again.
fn replace_config_unnoticed(place: &Place, text: &str) {
    let modified = place.path("batchbox.toml").metadata().unwrap().modified().unwrap();
    File::open(place.write("batchbox.toml", text).path("batchbox.toml")).unwrap().set_modified(modified).unwrap();
}

#[test]
fn a_server_without_file_descriptors_answers_503_and_logs_the_cause() {
    // With SQLite, the repository needs no new descriptor for a request.
    let hosting = Hosting::at(Place::with_repository(None), "", "");
    hosting.place.stamp('1').step("processor = { plugin = \"./stamp.wasm\" }");
    hosting.json("file put stamp-1.wasm stamp.wasm").exits(0);
    hosting.json("job publish job.toml").exits(0);
    // The agent keeps its connection, as the server could accept no other.
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let get_status = |method: &str, path: &str, body: &str| {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}/api/{path}", hosting.url));
        let request = request.header("authorization", format!("Bearer {}", hosting.token)).body(body).unwrap();
        let mut response = agent.run(request).unwrap();
        response.body_mut().read_to_vec().unwrap();
        response.status().as_u16()
    };
    let requests = [
        ("GET", "files/in.csv", ""),
        ("GET", "files", ""),
        ("POST", "check", r#"{"job": "test"}"#),
        ("PUT", "files/new", ""),
    ];
    let get_statuses = || requests.map(|(method, path, body)| get_status(method, path, body));
    assert_eq!(get_statuses(), [200; 4]);

    let server_id = Pid::from_raw(hosting.server.as_ref().unwrap().id() as i32);
    let exhausted = Rlimit { current: Some(3), ..getrlimit(Resource::Nofile) };
    let usual = prlimit(server_id, Resource::Nofile, exhausted).unwrap();
    assert_eq!(get_statuses(), [503; 4]);
    let log = hosting.place.read("server.log");
    assert!(
        log.lines().any(|line| line.contains("ERROR") && line.contains("stamp.wasm: Too many open files")),
        "{log}"
    );
    prlimit(server_id, Resource::Nofile, usual).unwrap();
    assert_eq!(get_statuses(), [200; 4]);
}

#[test]
fn cpu_time_is_kept_until_the_repository_takes_it() {
    let hosting = Hosting::at(Place::with_repository(Some(SHARED.database())), "", "");
    let repository = hosting.place.history();
    repository.run("ALTER TABLE batchbox_repository.usage ADD CONSTRAINT outage CHECK (cpu_micros = 0)");
    hosting.place.step("");
    hosting.json("run job.toml").completes();
    Outcome::of(&mut hosting.command(&hosting.tenant("other", ""), "run job.toml")).completes();
    let count_failures = || hosting.place.read("server.log").matches("outage").count();
    let earlier_count = count_failures();
    wait_until(|| count_failures() > earlier_count);
    repository.run("ALTER TABLE batchbox_repository.usage DROP CONSTRAINT outage");
    wait_until(|| repository.number("SELECT count(*) FROM batchbox_repository.usage WHERE cpu_micros > 0") == 2);
}

#[test]
fn sighup_makes_a_server_reload_its_configuration() {
    let place = Place::new();
    place.write("batchbox.toml", "");
    let hosting = Hosting::at(place, "", "");
    hosting.place.step(r#"processor = { plugin = "select", secrets = "token" }"#);
    replace_config_unnoticed(&hosting.place, "tenants.acme.secrets.token = \"x\"");
    hosting.json("check job.toml").refuses("is not set");
    hosting.server.as_ref().unwrap().signal(libc::SIGHUP);
    wait_until(|| hosting.json("check job.toml").code == Some(0));

    replace_config_unnoticed(&hosting.place, "[[[");
    hosting.server.as_ref().unwrap().signal(libc::SIGHUP);
    wait_until(|| hosting.place.read("server.log").contains("the operator's file stays as it was"));
    hosting.json("check job.toml").exits(0);
}

#[test]
fn sighup_makes_a_worker_reload_the_operators_own_bindings() {
    let place = Place::with_repository(Some(SHARED.database()));
    let nats = Nats::start("");
    place.write("batchbox.toml", "");
    place.step("batchlet = { plugin = \"command\", commands = \"true\", command = \"true\" }\npartitions = 2");
    let log = File::create(place.path("worker.log")).unwrap();
    let worker = Background::of(place.command(&format!("worker --nats {}", nats.url)).stderr(log));
    wait_until(|| place.read("worker.log").contains("working"));
    place.write("batchbox.toml", "commands.true = [\"true\"]");
    worker.signal(libc::SIGHUP);
    wait_until(|| place.read("worker.log").contains("reloaded"));
    place.json(&format!("run job.toml --nats {}", nats.url)).completes();
}
