//! A server restarts an interrupted execution as it was, for as long as it makes progress.

use crate::support::{Hosting, wait_until};

fn wait_for_commit(hosting: &Hosting, execution: u32) {
    wait_until(|| hosting.json(&format!("show {execution}")).json["steps"][0]["commits"].as_i64() > Some(0));
}

fn crash_and_restart(hosting: &mut Hosting) {
    hosting.server.take().unwrap().kill();
    hosting.start();
}

#[test]
fn an_automatic_restart_keeps_the_job_text_and_the_plugins() {
    for reference in ["stamp", "./own.wasm"] {
        let mut hosting = Hosting::new("");
        let deploy = |version: char, output: &str| {
            hosting.place.stamp(version);
            hosting.json(&format!("plugin push stamp-{version}.wasm")).exits(0);
            hosting.json(&format!("file put stamp-{version}.wasm own.wasm")).exits(0);
            let writer = format!(r#"writer = {{ plugin = "csv", output = "{output}" }}"#);
            format!("rate-limit = 50\nprocessor = {{ plugin = \"{reference}\" }}\n{writer}")
        };
        hosting.publish(&deploy('1', "out.csv")).exits(0);
        hosting.json("run test --no-wait").exits(0);
        wait_for_commit(&hosting, 1);
        hosting.server.take().unwrap().kill();
        hosting.place.stamp('2').edit("job.toml", "out.csv", "other.csv");
        for command in ["plugin push stamp-2.wasm", "file put stamp-2.wasm own.wasm", "job publish job.toml"] {
            hosting.place.typed(&format!("{command} --tenant acme")).exits(0);
        }
        hosting.place.typed("purge --older-than 0s --tenant acme").exits(0);
        hosting.start();
        wait_until(|| hosting.count(&["COMPLETED"]) == 1 || hosting.count(&["FAILED"]) == 2);
        hosting.json("show 2").has("/status", "COMPLETED");
        let expected: String = (1..=100).map(|id| format!("{id},{id},1\n")).collect();
        assert_eq!(hosting.file("out.csv"), format!("id,seen,by\n{expected}"));
    }
}

#[test]
fn crashes_with_progress_between_them_do_not_end_a_job() {
    let mut hosting = Hosting::new("");
    hosting.publish("rate-limit = 2").exits(0);
    hosting.json("run test --no-wait").exits(0);
    for execution in 1..=7 {
        wait_for_commit(&hosting, execution);
        crash_and_restart(&mut hosting);
    }
    wait_until(|| hosting.json("show 8").json["status"] == "STARTED");
}

#[test]
fn a_job_that_crashes_without_progress_is_given_up_and_says_so() {
    let mut hosting = Hosting::new("");
    hosting.push(&["probe"]).publish(r#"batchlet = { plugin = "probe", then = "await-stop" }"#).exits(0);
    hosting.json("run test --no-wait").exits(0);
    for execution in 1..=6 {
        wait_until(|| hosting.json(&format!("show {execution}")).json["status"] == "STARTED");
        crash_and_restart(&mut hosting);
    }
    wait_until(|| hosting.json("show 6").json["status"] == "FAILED");
    hosting.json("show 6").prints("it is not restarted automatically").has("/resumed_as", serde_json::Value::Null);
}
