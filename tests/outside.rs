//! The `file`, `http` and `command` batchlets, and the capabilities behind them.

mod delivery;
mod idempotency;
mod proxies;
mod retry_after;
mod secret_encoding;

use std::os::unix::process::CommandExt;

use crate::crashes::resume;
use crate::support::{Background, Outcome, Place, Web, ids, wait_until};

fn run(place: &Place, more: &str) -> Outcome {
    let mut command = place.command(&format!("run job.toml --json {more}"));
    Outcome::of(command.env("NO_PROXY", "127.0.0.1").env("BATCHBOX_SECRET_TOKEN", "s3cr3t"))
}

#[test]
fn file_copies_and_a_move_survives_a_fault_at_each_call() {
    let copy = Place::new();
    copy.step(r#"batchlet = { plugin = "file", input = "in.csv", output = "done/in.csv" }"#).run().completes();
    assert_eq!(copy.read("done/in.csv"), copy.read("in.csv"));
    let strike = |nth: &usize| {
        let place = Place::new();
        place.write("new/a.csv", "a").write("new/b.csv", "b").step(
            r#"batchlet = { plugin = "file", input = "new/*.csv", output = "done/${partition.file}", move = true }
            partitions = "files""#,
        );
        let struck = place.run_with("FAULT", &format!("power:{nth}:")).code != Some(0);
        let came_again = !place.has("new/a.csv");
        if came_again {
            place.write("new/a.csv", "the next day's");
        }
        resume(&place);
        assert_eq!(place.read("done/a.csv") + &place.read("done/b.csv"), "ab", "call {nth}");
        assert!(place.has("new/a.csv") == came_again && !place.has("new/b.csv"), "call {nth}");
        struck
    };
    assert!((1..).take_while(strike).count() > 10);
}

#[test]
fn http_sends_each_file_with_a_key_that_lasts_through_retries_and_restarts() {
    let (place, web) = (
        Place::new(),
        Web::start(|number| ["200 OK", "503 Busy", "403 No"].get(number).unwrap_or(&"200 OK").to_string()),
    );
    place.write("b.csv", "second").step(&format!(
        r#"batchlet = {{ plugin = "http", input = ["in.csv", "b.csv"], output = "answers", http = "{0}", secrets = "token",
            url = "{0}/in", query = {{ note = "a&b=c" }}, headers = {{ Authorization = "Bearer {{secret.token}}" }} }}"#,
        web.origin
    ));
    run(&place, "").fails("the server answered 403 answer");
    run(&place, "").completes();
    let (requests, keys) = (web.requests(), web.keys());
    assert!(
        requests[0].starts_with("POST /in?note=a%26b%3Dc ") && requests[0].contains("authorization: Bearer s3cr3t")
    );
    assert!(requests.len() == 4 && requests[0].ends_with(&ids(1..=100)) && requests[3].ends_with("second"));
    assert!(keys[0] != keys[1] && keys[1] == keys[2] && keys[1] == keys[3]);
    assert_eq!(place.read("answers"), "answeranswer");
    run(&place, "--new").completes();
    assert_ne!(web.keys()[4], keys[0]);
    place.run().refuses("BATCHBOX_SECRET_TOKEN");
}

#[test]
fn http_reaches_only_granted_origins_even_by_redirect() {
    let (place, other) = (Place::new(), Web::start(|_| "200 OK".to_owned()));
    let location = format!("307 Moved\r\nlocation: {}/there", other.origin);
    let web = Web::start(move |_| location.clone());
    let send = |url: &str, granted: &[&str], header: &str| {
        let settings = format!(
            r#"url = {url:?}, http = {granted:?}, json = {{ done = true }}, headers = {{ {header} = "mine" }}"#
        );
        run(place.step(&format!("batchlet = {{ plugin = \"http\", {settings} }}")), "--new")
    };
    for url in [&web.origin, &other.origin, &format!("{}@{}", web.origin, &other.origin[7..])] {
        send(url, &[&web.origin], "x-key").fails(&format!("the origin {} is not in the plugin's `http`", other.origin));
    }
    send(&other.origin, &[&other.origin], "Host").fails("cannot set the header");
    send(&other.origin, &[&format!("{}/path", other.origin)], "x-key").refuses("an origin with no path");
    assert_eq!(other.requests(), [""; 0]);
    send(&web.origin, &[&web.origin, &other.origin], "x-key").completes();
    assert!(other.requests()[0].ends_with("{\"done\":true}") && !other.requests()[0].contains("mine"));
    place.typed("check job.toml").prints("at least once");
}

#[test]
fn each_item_has_a_key_of_its_own_wherever_chunks_end() {
    let (place, web) = (Place::new(), Web::start(|number| if number == 7 { "500 No" } else { "200 OK" }.to_owned()));
    let step = |size: u32| {
        place.write("in.csv", ids(1..=10)).step(&format!(
            r#"chunk-size = {size}
            processor = [{{ plugin = "@pure", double = [6] }}, {{ plugin = "@caller", http = "{0}", url = "{0}" }}]"#,
            web.origin
        ))
    };
    run(step(4), "").fails("500");
    run(step(3), "").completes();
    let keys = web.keys();
    assert_eq!((keys.len(), &keys[4..8]), (15, &keys[8..12]));
    assert_eq!(keys.iter().collect::<std::collections::BTreeSet<_>>().len(), 11);
}

#[test]
fn a_secret_is_only_for_its_plugin_and_stays_out_of_logs_and_errors() {
    let place = Place::new();
    let step = |grant: &str| {
        run(place.step(&format!("processor = {{ plugin = \"@caller\", blurt = \"token\", {grant} }}")), "--new")
    };
    step("secrets = [\"token\"]").fails("it is [secret token]");
    assert_eq!(place.logged(1)[0], "it is [secret token]");
    step("").fails("the secret `token` is not in the plugin's `secrets`");
}

#[test]
fn command_runs_what_the_operator_listed_with_no_shell() {
    let place = Place::new();
    place.write(
        "batchbox.toml",
        r#"[commands]
        say = ["printf", "%s\\n"]
        env = ["env"]
        end = ["sh", "-c", "echo why; exit $0"]
        nap = ["sleep"]"#,
    );
    let command = |name: &str, more: &str| {
        run(
            place.step(&format!(
                "batchlet = {{ plugin = \"command\", commands = {name:?}, command = {name:?}, {more} }}"
            )),
            "--new",
        )
    };
    command("say", r#"arguments = ["a b; touch x", "$(touch x) *"]"#).completes();
    assert!(place.logged(1) == ["a b; touch x", "$(touch x) *"] && !place.has("x"));
    command("env", "").completes();
    let own: Vec<_> = place.logged(2).into_iter().filter(|line| line.starts_with("BATCHBOX_")).collect();
    assert!(own.len() == 1 && own[0].starts_with("BATCHBOX_KEY="), "{own:?}");
    command("end", r#"arguments = ["3"]"#).fails("`end` exited with 3: why");
    command("end", r#"arguments = ["3"], accept = [3]"#).has("/steps/0/exit_status", "3");
    command("nap", r#"arguments = ["600"], limits = { time = "200ms" }"#).fails("limit.time");
    command("rm", "").refuses("has no command `rm`");
    place.step(r#"batchlet = { plugin = "command", commands = "say", command = "env" }"#);
    run(&place, "--new").fails("the command `env` is not in the plugin's `commands`");
}

fn upload(web: &Web, more: &str) -> String {
    format!(r#"batchlet = {{ plugin = "http", http = "{0}", url = "{0}", {more} }}"#, web.origin)
}

#[test]
fn a_file_keeps_its_key_when_others_come_or_go() {
    for (plan, first, second) in [("", "b", "ab"), ("partitions = \"files\"\nthreads = 1", "ab", "b")] {
        let (place, web) = (Place::new(), Web::start(|_| "403 No".to_owned()));
        place.step(&format!("{}\n{plan}", upload(&web, r#"input = "new/*""#)));
        for names in [first, second] {
            _ = std::fs::remove_dir_all(place.path("new"));
            names.chars().for_each(|name| _ = place.write(&format!("new/{name}"), name.to_string()));
            run(&place, "").fails("403");
        }
        let sent: Vec<_> = web.requests().iter().map(|text| text.ends_with('b')).zip(web.keys()).collect();
        assert!(sent.iter().any(|(is_b, _)| *is_b) && sent.iter().any(|(is_b, _)| !is_b));
        assert!(sent.iter().all(|a| sent.iter().all(|b| (a.0 == b.0) == (a.1 == b.1))), "{sent:?}");
    }
}

#[test]
fn a_move_leaves_a_file_that_came_too_late_to_be_read() {
    for (output, plan) in [("done/${partition.file}", "partitions = \"files\""), ("done/a.csv", "")] {
        let place = Place::new();
        place.write("new/a.csv", "id\n1\nx\n").job(&format!(
            r#"name = "test"
            [[step]]
            name = "read"
            chunk-size = 1
            reader = {{ plugin = "csv", input = "new/*.csv", types = {{ id = "int" }} }}
            [[step]]
            name = "archive"
            batchlet = {{ plugin = "file", input = "new/*.csv", output = "{output}", move = true }}
            {plan}"#
        ));
        place.run().fails("line 3");
        place.edit("new/a.csv", "x", "2").write("new/0.csv", "id\n3\n").run().completes().says("0.csv stays");
        assert_eq!(place.read("done/a.csv"), ids(1..=2));
        assert!(place.has("new/0.csv") && !place.has("new/a.csv") && !place.has("done/0.csv"));
    }
}

#[test]
fn an_always_step_has_a_new_key_for_new_news() {
    let (place, web) = (Place::new(), Web::start(|_| "200 OK".to_owned()));
    let tell = upload(&web, r#"body = "${steps.work.status}""#);
    place.step(&format!(
        "batchlet = {{ plugin = \"@probe\", then = \"fail\" }}\n[[step]]\nname = \"tell\"\nalways = true\n{tell}"
    ));
    run(&place, "").fails("the probe says no");
    run(place.edit("job.toml", "\"fail\"", "\"OK\""), "").completes();
    assert!(web.requests()[1].ends_with("COMPLETED") && web.keys()[0] != web.keys()[1]);
}

#[test]
fn an_upload_that_is_answered_with_302_is_not_sent_again() {
    let (place, web) = (Place::new(), Web::start(|_| "302 Found\r\nlocation: /receipt".to_owned()));
    run(place.step(&upload(&web, r#"input = "in.csv", move = true"#)), "").fails("the server answered 302");
    assert!(web.requests().len() == 1 && place.has("in.csv"));
}

#[test]
fn a_value_cannot_ask_for_a_secret_and_a_url_does_not_show_one() {
    let (place, web) = (Place::new(), Web::start(|_| "200 OK".to_owned()));
    let send = upload(&web, r#"secrets = "token", headers = { X-Name = "${name}", X-Key = "{secret.${which}}" }"#);
    place.step(&format!("{send}\n[parameters]\nname = {{}}\nwhich = {{ default = \"token\" }}"));
    run(&place, "name={secret.token}").refuses("a value cannot bring in `{secret.`");
    run(&place, "name=a").completes();
    assert!(web.requests().len() == 1 && web.requests()[0].contains("x-key: s3cr3t"));

    place.write("batchbox.toml", r#"commands = { echo = ["echo"] }"#).step(
        r#"batchlet = { plugin = "command", commands = "echo", command = "echo", secrets = "key", arguments = ["?k=a%20b"] }"#,
    );
    place.run_with("BATCHBOX_SECRET_KEY", "a b").completes();
    assert_eq!(place.logged(2), ["?k=[secret key]"]);
}

#[test]
fn ctrl_c_in_a_terminal_leaves_a_command_its_grace() {
    let place = Place::new();
    place.write("batchbox.toml", r#"commands = { slow = ["sh", "-c", "touch begun; sleep 1; touch done"] }"#);
    place.step(r#"batchlet = { plugin = "command", commands = "slow", command = "slow" }"#);
    let running = Background::of(place.command("run job.toml --json").process_group(0));
    wait_until(|| place.has("begun"));
    // SAFETY: it takes no pointers.
    unsafe { libc::killpg(running.id() as i32, libc::SIGINT) };
    running.wait().completes();
    assert!(place.has("done"));
}

#[test]
fn nothing_is_sent_of_a_chunk_that_has_a_bad_line() {
    let (place, web) = (Place::new(), Web::start(|_| "200 OK".to_owned()));
    place.step(&format!(r#"processor = {{ plugin = "@caller", http = "{0}", url = "{0}" }}"#, web.origin));
    run(place.write("in.csv", "id\n1\n2,3\n4\n"), "").fails("line 3");
    run(place.write("in.csv", "id\n1\n4\n"), "").completes();
    assert_eq!(web.requests().len(), 2);
}

#[test]
fn a_move_takes_no_file_in_place_of_one_that_was_read() {
    let place = Place::new();
    place.write("new/a.csv", ids([1])).job(
        r#"name = "test"
        step = [
            { name = "read", reader = { plugin = "csv", input = "new/*.csv" } },
            { name = "between", batchlet = { plugin = "@probe", then = "fail" } },
            { name = "archive", batchlet = { plugin = "file", input = "new/*.csv", output = "done.csv", move = true } },
        ]"#,
    );
    place.run().fails("step between");
    place.edit("job.toml", "\"fail\"", "\"OK\"").write("new/a.csv", ids([2])).run().fails("none of the files");
    std::fs::rename(place.path("new/a.csv"), place.path("new/b.csv")).unwrap();
    place.run().fails("none of the files");
    place.write("new/a.csv", ids([1])).run().completes();
    assert!(place.has("new/b.csv") && place.read("done.csv") == ids([1]));
}
