//! `batchbox serve`.

mod access;
mod bounds;
mod connections;
mod faults;
mod files;
mod memory;
mod queue;
mod schedules;

use crate::support::{Background, Hosting, Outcome, ROOT, all_but, ids, wait_until, with_tools};

const RUNNING: [&str; 3] = ["STARTING", "STARTED", "STOPPING"];

#[test]
fn the_verbs_work_against_a_server() {
    let hosting = Hosting::new("");
    let lines = "processor = { plugin = \"probe\", fail = [7, 35] }\nwriter = { plugin = \"csv\", output = \"a/${n}.csv\" }\nskip = { limit = 1 }";
    hosting.publish(lines).refuses("job.toml:").says("neither pushed");
    hosting.push(&["probe"]).publish(lines).exits(0).has("/name", "test");
    hosting.json("check test").exits(0).has("/steps/0", "work");
    hosting.json("preview test --items 2").exits(0).has("/0/items/1/id", 2);
    hosting
        .json("run test n=1")
        .fails("processor probe: in.csv line 36")
        .says("to resume: batchbox restart 1 --server");
    hosting.json("rejects 1").has("/0/source", "in.csv line 8");
    hosting.json("plugin test --from 1").exits(0);
    hosting.publish(&lines.replace("limit = 1", "limit = 2")).exits(0);
    hosting.json("restart 1").completes().totals([100, 98, 0, 2]);
    hosting.json("run test n=1").refuses("already complete");
    hosting.json("run test m=1").refuses("no parameter `m`");
    hosting.json("run nothing").refuses("no job named nothing is published");
    hosting.json("file get a/1.csv got.csv").exits(0);
    assert_eq!(
        hosting
            .place
            .read("got.csv")
            .lines()
            .map(|line| line.split(',').next().unwrap().to_owned() + "\n")
            .collect::<String>(),
        all_but(&[7, 35])
    );
    hosting.json("file list").has("/0/path", "a/1.csv");
    hosting.json("list test").has("/0/execution", 2).has("/1/status", "FAILED");
    hosting.json("show 1").has("/resumed_as", 2).has("/job_file", "job.toml");
    hosting.json("logs 2").exits(0);
    hosting.json("plugin inspect probe").has("/name", "probe");
    hosting.json("usage").has("/days/0/executions", 2).has("/days/0/items", 100);
    hosting.json("audit").has("/0/did", "restarted execution 1 as execution 2");
    hosting.json("purge --older-than 0s").has("/purged", 1);
    hosting.json("file remove a/1.csv").exits(0);
    hosting.json("job remove test").exits(0);
    assert!(
        hosting.place.read("server.log").lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
    );
}

#[test]
fn a_job_that_is_not_published_runs_and_can_be_stopped_swapped_and_abandoned() {
    let hosting = Hosting::new("");
    hosting.place.stamp('1').stamp('2').step("processor = { plugin = \"stamp@1\" }\nrate-limit = 10");
    (1..=2).for_each(|version| _ = hosting.json(&format!("plugin push stamp-{version}.wasm")).exits(0));
    let operator = hosting.token_for("--tenant acme --role operator");
    Outcome::of(&mut hosting.command(&operator, "run job.toml")).refuses("takes the role admin");
    let following = Background::of(&mut hosting.command(&hosting.token, "run job.toml"));
    wait_until(|| hosting.count(&["STARTED"]) == 1);
    hosting.json("swap 1 stamp@2").has("/in_use", true);
    following.signal(libc::SIGINT);
    following.wait().exits(3);
    hosting.json("restart 1 --no-wait").has("/execution", 2);
    hosting.json("stop 2").has("/status", "STOPPED");
    hosting.json("abandon 2").has("/status", "ABANDONED");
    hosting.json("swap stamp@1").has("/default", true);
}

#[test]
fn the_operator_acts_for_a_tenant_and_reads_metrics() {
    let hosting = Hosting::new("");
    hosting.publish("").exits(0);
    hosting.place.json("run test --tenant acme").completes();
    assert_eq!(hosting.file("out.csv"), ids(1..=100));
    hosting.place.typed("token create").refuses("--tenant NAME or --platform");
    hosting.place.typed("tenant create ../x").refuses("small letters");
    hosting.place.typed("tenant set acme --running 0").refuses("above 0");
    hosting.place.json("show 1").refuses("there is no execution 1");
    let platform = hosting.token_for("--platform --role viewer");
    wait_until(|| {
        let (_, metrics) = hosting.api(&platform, "GET /metrics", "");
        metrics.contains("batchbox_executions_ended_total{tenant=\"acme\",status=\"COMPLETED\"} 1\n")
            && metrics.contains("batchbox_plugin_cpu_seconds_total{tenant=\"acme\"} 0.0")
    });
    Outcome::of(&mut hosting.command(&platform, "list --tenant acme")).has("/0/job", "test");
    Outcome::of(&mut hosting.command(&platform, "tenant create other")).refuses("takes the role admin");
}

#[test]
fn old_history_is_purged() {
    let mut hosting = Hosting::new("");
    hosting.publish("").exits(0);
    hosting.json("run test").completes();
    hosting.server = None;
    hosting.place.write("batchbox.toml", "retention = \"0s\"");
    hosting.start();
    wait_until(|| hosting.executions().is_empty() && hosting.json("audit").json[0].is_null());
}

#[test]
fn in_the_console_a_job_is_started_fails_and_is_restarted() {
    let hosting = Hosting::new("");
    let mut browser = with_tools("node chromium");
    browser.args(["scripts/npm-tools", "node", "tests/hosting/console.js", &hosting.url, &hosting.token]);
    Outcome::of(browser.current_dir(&*ROOT)).exits(0);
    assert_eq!(hosting.file("<b>out.csv"), "id\n1\n3\n4\n");
}

#[test]
fn a_fault_in_the_operators_file_holds_up_no_tenant() {
    let mut hosting = Hosting::new("");
    hosting.server = None;
    hosting.place.write("batchbox.toml", "[tenants.acme]\nsecrets = { token = \"x\" }");
    hosting.place.step(r#"processor = { plugin = "select", secrets = "token" }"#);
    hosting.start();
    hosting.place.write("batchbox.toml", "[tenants.acme");
    hosting.json("run job.toml").completes();
    assert!(hosting.place.read("server.log").contains("the operator's file stays as it was"));
}

#[test]
fn a_run_that_waits_ends_at_once_when_its_token_is_revoked() {
    let hosting = Hosting::new("");
    hosting.push(&["probe"]).publish("batchlet = { plugin = \"probe\", then = \"await-stop\" }").exits(0);
    let token = hosting.place.json("token create --tenant acme").json;
    let (id, secret) = (token["id"].as_str().unwrap(), format!("{}\r\n", token["secret"].as_str().unwrap()));
    let following = Background::of(&mut hosting.command(&secret, "run test"));
    wait_until(|| hosting.count(&["STARTED"]) == 1);
    hosting.place.json(&format!("token revoke {id}")).refuses("a tenant's takes --tenant NAME");
    hosting.json(&format!("token revoke {id}")).exits(0);
    following.wait().fails("execution 1 may still be running: this takes a token that is not revoked");
}

#[test]
fn mistakes_are_told_in_a_tenants_terms() {
    let hosting = Hosting::new("");
    hosting.publish(r#"processor = { plugin = "./fees.wasm" }"#).refuses("`file put` uploads one");
    hosting.publish(r#"writer = { plugin = "sql", database = "ledger", table = "t" }"#).refuses("under [tenants.NAME]");
    hosting.publish("").exits(0);
    hosting.json("schedule set s test n=1 n=2 --cron '0 0 * * *'").refuses("`n` is given twice");
    hosting.place.edit("job.toml", "\"test\"", "\"..\"");
    hosting.json("job publish job.toml").refuses("no URL could name");
    assert!(hosting.api(&hosting.token, "POST /api/executions", "job=test").1.contains("the body is not JSON"));
    Outcome::of(hosting.place.command("list").env("BATCHBOX_SERVER", "")).exits(0);
}
