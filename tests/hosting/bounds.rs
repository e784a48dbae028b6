//! What a tenant's job can reach, and its quotas.

use std::os::unix::fs::symlink;

use crate::support::{Hosting, Outcome, Place, Web, ids, wait_until};

#[test]
fn no_path_link_or_pattern_leaves_the_tenants_folder() {
    let hosting = Hosting::new("");
    let (place, _) = (&hosting.place, hosting.tenant("other", ""));
    symlink(place.path(".batchbox/tenants/other"), place.path(".batchbox/tenants/acme/link")).unwrap();
    place.stamp('1').write("link.csv", "id\nlink\n");
    hosting.json("file put link.csv link.csv").exits(0);
    let outside = place.path("in.csv").display().to_string();
    for path in ["../other/in.csv", &outside, "link/in.csv", "a/../../other/in.csv", ".hidden", ".*/other/in.csv", "."]
    {
        let lines = [
            format!("reader = {{ plugin = \"csv\", input = {path:?} }}"),
            format!("writer = {{ plugin = \"csv\", output = {path:?} }}"),
            format!("skip = {{ limit = 1, rejects = {path:?} }}"),
            format!("sort = [\"id\"]\nsort-folder = {path:?}"),
            format!("processor = {{ plugin = \"{path}/../../stamp-1.wasm\" }}").replace("\"./", "\"../"),
        ];
        for lines in &lines[..if path.starts_with('a') { 5 } else { 4 }] {
            hosting.publish(lines).refuses("is outside the tenant's folder");
        }
        let encoded = percent_encoding::utf8_percent_encode(path, percent_encoding::NON_ALPHANUMERIC);
        for (method, body) in [("GET", ""), ("PUT", "x"), ("DELETE", "")] {
            assert_eq!(hosting.api(&hosting.token, &format!("{method} /api/files/{encoded}"), body).0, 400, "{path}");
        }
    }
    hosting.publish(&format!("processor = {{ plugin = {:?} }}", place.path("stamp-1.wasm"))).refuses("is outside");
    hosting.json(&format!("plugin inspect {}", "../../../stamp-1.wasm")).refuses("is outside");
    hosting.publish("reader = { plugin = \"csv\", input = \"${n}\" }").exits(0);
    hosting.json("run test n=../other/in.csv").refuses("is outside");
    hosting.json("run test n=*/in.csv").fails("link/in.csv is outside");
    hosting.json("preview test n=*/in.csv").exits(1).prints("is outside");
    hosting.publish("reader = { plugin = \"csv\", input = \"link.csv\" }\nwriter = { plugin = \"csv\", output = \"{key}/in.csv\", split-by = \"id\" }").exits(0);
    hosting.json("run test").fails("is outside");
    assert_eq!(place.read(".batchbox/tenants/other/in.csv"), ids(1..=100));
    assert_eq!(hosting.json("file list").json.as_array().unwrap().len(), 2);
}

#[test]
fn a_tenant_has_only_what_the_operator_gives_it() {
    let ((place, ledger), web) =
        (Place::new().with_ledger(false, "CREATE TABLE t (id bigint)"), Web::start(|_| "200 OK".into()));
    let own = "[secrets]\ntoken = \"x\"\n[commands]\ntrue = [\"true\"]\n";
    place.write("batchbox.toml", own);
    let hosting = Hosting::at(place, "", "");
    let (load, send) = (
        r#"writer = { plugin = "sql", database = "ledger", table = "t" }"#,
        format!(r#"batchlet = {{ plugin = "http", url = "{0}/", http = "{0}", input = "in.csv" }}"#, web.origin),
    );
    for (lines, cause) in [
        (load, "`ledger` is not bound"),
        (&send, "has not given the tenant"),
        (r#"processor = { plugin = "select", secrets = "token" }"#, "is not set"),
        (r#"processor = { plugin = "select", commands = "true" }"#, "has no command"),
        (r#"processor = { plugin = "oci://127.0.0.1:1/a" }"#, "the tenant has no registry"),
        (r#"processor = { plugin = "select", limits = { memory = "3 GiB" } }"#, "cannot raise `memory`"),
        (r#"processor = { plugin = "select", limits = { returned = "1 GiB" } }"#, "cannot raise `returned`"),
        ("threads = 10000", "a tenant may have"),
        ("chunk-bytes = \"1 GiB\"", "a tenant may have 64.0 MiB at most"),
    ] {
        hosting.publish(lines).refuses(cause);
    }
    let table =
        |name| format!("[tenants.{name}]\nhttp = [{:?}]\ndatabases = {{ ledger = {:?} }}\n", web.origin, ledger.url);
    hosting.place.write("batchbox.toml", format!("{own}{}{}", table("acme"), table("other")));
    hosting.publish(&send).exits(0);
    hosting.json("run test n=1").completes();
    hosting.publish(load).exits(0);
    hosting.json("run test").completes();
    // The same job and parameters of another tenant are other work.
    Outcome::of(&mut hosting.command(&hosting.tenant("other", ""), "run job.toml")).completes();
    assert_eq!((ledger.number("SELECT count(*) FROM t"), web.requests().len()), (200, 1));
}

#[test]
fn a_command_gets_only_the_environment_that_the_operator_lists() {
    let hosting = Hosting::new("");
    let list_variables = |entry: &str| {
        hosting.place.write("batchbox.toml", format!("tenants.acme.commands.env = {entry}"));
        hosting.place.step(r#"batchlet = { plugin = "command", commands = "env", command = "env" }"#);
        let id = hosting.json("run job.toml --new").completes().number("/execution");
        let log = hosting.json(&format!("logs {id}")).json;
        let lines = log.as_array().unwrap().iter().filter(|line| line["source"] != "batchbox");
        let messages = lines.map(|line| line["message"].as_str().unwrap().to_owned());
        messages.filter(|line| !line.starts_with("BATCHBOX_KEY=") && !line.starts_with("PATH=")).collect::<Vec<_>>()
    };
    assert_eq!(list_variables(r#"["env"]"#), [""; 0]);
    let entry = r#"{ run = ["env"], environment = { REGION = "a=b" }, inherit = ["NO_PROXY", "NOT_SET_ANYWHERE"] }"#;
    assert_eq!(list_variables(entry), ["NO_PROXY=127.0.0.1", "REGION=a=b"]);
}

#[test]
fn locks_and_plugins_are_each_tenants_own() {
    let hosting = Hosting::new("");
    hosting
        .push(&["probe"])
        .publish("batchlet = { plugin = \"probe\", then = \"await-stop\" }\nlocks = [\"a\"]")
        .exits(0);
    hosting.json("run test --no-wait").exits(0);
    wait_until(|| hosting.json("logs 1").stdout.contains("acting"));
    let other = hosting.tenant("other", "");
    Outcome::of(&mut hosting.command(&other, "run job.toml")).refuses("neither pushed");
    hosting.place.step("locks = [\"a\"]\nlock-wait = \"1s\"");
    Outcome::of(&mut hosting.command(&other, "run job.toml")).completes();
}

#[test]
fn quotas_hold() {
    let hosting = Hosting::new("--memory 32MiB --disk 400KB --upload 100KB --running 1 --queued 2");
    hosting.place.write("large.csv", ids(1..=30_000)).write("fits.csv", ids(1..=15_000));
    hosting.json("file put large.csv large.csv").refuses("upload quota of 97.7 KiB");
    hosting.json(&format!("plugin push {:?}", crate::support::plugin("probe"))).refuses("larger than");
    hosting.json("file put fits.csv in.csv").exits(0);
    hosting.publish("writer = { plugin = \"jsonl\", output = \"${n}.out\" }\nchunk-size = 1000").exits(0);
    hosting.json("run test n=1").completes();
    hosting.json("run test n=2").fails("disk quota of 390.6 KiB is used up [io.quota]");
    hosting.json("file put fits.csv more.csv").refuses("disk quota");
    hosting.json("file remove 1.out").exits(0);
    hosting.json("restart 2").completes().totals([15_000, 15_000, 0, 0]);

    hosting.place.typed("tenant set acme --disk 1GiB --upload 1GiB").exits(0);
    hosting.push(&["rogue", "probe"]).publish("processor = { plugin = \"rogue\", does = \"hoard-memory\" }").exits(0);
    hosting.json("run test n=3").fails("memory quota of 32.0 MiB [limit.quota]");
    wait_until(|| hosting.json("usage").json["memory"] == 0);

    hosting.publish("batchlet = { plugin = \"probe\", then = \"await-stop\" }").exits(0);
    hosting.json("run test n=4 --no-wait").exits(0);
    wait_until(|| hosting.count(&["STARTED"]) == 1);
    (5..=6).for_each(|n| _ = hosting.json(&format!("run test n={n} --no-wait")).exits(0));
    hosting.json("run test n=7 --no-wait").refuses("2 executions queued, which is its quota");
    hosting.json("run test n=5 --no-wait").refuses("already running");
    hosting.json("stop 6").has("/status", "STOPPED");

    let slow = hosting.tenant("slow", "--requests 1");
    assert!((0..20).any(|_| hosting.api(&slow, "GET /api/me", "").0 == 429));
    wait_until(|| hosting.api(&slow, "GET /api/me", "").0 == 200);
}
