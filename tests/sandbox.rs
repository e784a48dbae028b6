//! Plugins that break the rules.

use std::fs;

use crate::support::{Background, Outcome, Place, ids, wait_until};

fn rogue(place: &Place, does: &str, rest: &str) -> Outcome {
    place.step(&format!("processor = {{ plugin = \"@rogue\", does = {does:?}, {rest} }}")).json("run job.toml --new")
}

/// A component that claims to be a batchlet, and gets no further than starting `module`.
fn starting(module: &str, limits: &str) -> Outcome {
    let text = format!(
        r#"(component (core module $m {module}) (core instance (instantiate $m))
            (instance $none) (export "batchbox:plugin/batchlet@1.0.0" (instance $none)))"#
    );
    let place = Place::new();
    place
        .write("p.wasm", wat::parse_str(text).unwrap())
        .step(&format!("batchlet = {{ plugin = \"p.wasm\", limits = {{ {limits} }} }}"))
        .run()
}

/// Runs the job and returns its peak memory in MiB, as last seen while it ran.
fn peak_memory(place: &Place) -> (Outcome, u64) {
    place.typed("check job.toml").exits(0);
    let (running, mut peak) = (place.spawn("run job.toml --new"), 0);
    while let Some(kib) = fs::read_to_string(format!("/proc/{}/status", running.id())).unwrap().split("VmHWM:").nth(1) {
        peak = kib.split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10;
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    (running.wait(), peak)
}

#[test]
fn f33_memory_is_summed_over_memories_and_tables() {
    let (limit, message) = (
        "memory = \"64MiB\"",
        "went over its memory limit of 64 MiB; to raise it, give the plugin limits = { memory =",
    );
    starting("(memory 768) (memory 768)", limit).refuses(message);
    starting("(memory 768)", limit).refuses("`batchlet.describe` is missing");
    let grows =
        "(table 1 funcref) (start $s) (func $s (loop (drop (table.grow (ref.null func) (i32.const 100000))) (br 0)))";
    starting(grows, limit).refuses(message);

    let place = Place::new();
    rogue(&place, "hoard-memory", &format!("limits = {{ {limit} }}")).fails(message).says("[limit.memory]");
    rogue(&place, "hoard-memory", "").fails("memory limit of 512 MiB");
    rogue(&place, "nothing", "").completes();
}

#[test]
fn f34_a_result_that_names_one_string_500_times_is_refused_in_bounded_memory() {
    let place = Place::new();
    let (outcome, peak) = peak_memory(place.step(r#"processor = { plugin = "@rogue", does = "alias" }"#));
    outcome.fails("returned limit of 64 MiB");
    assert!(peak < 200, "{peak} MiB");
}

#[test]
fn f34_handles_and_state_are_limited() {
    let place = Place::new();
    rogue(&place, "hoard-handles", "input = \"in.csv\"").fails("handles limit of 10000");
    rogue(&place, "hoard-state", "limits = { state = \"1 MiB\" }").fails("state limit of 1 MiB");
    rogue(&place, "recurse", "").fails("[plugin.trap]");
}

#[test]
fn f34_a_malformed_chunk_is_refused() {
    let place = Place::new();
    for (does, fault) in [
        ("offsets", "its offsets are out of range"),
        ("not-utf8", "utf-8"),
        ("short-column", "it has 0 values for 1 items"),
        ("date", "a date is out of range"),
        ("scale", "a scale is out of range"),
        ("origins", "the origins are out of range"),
        ("failures", "the failures are out of range"),
    ] {
        rogue(&place, does, "").fails(fault).says("[plugin.invalid]").counts([0, 0, 0, 0]);
    }
}

const ONE_SECOND: &str = "limits = { time = \"1s\" }";

#[test]
fn f35_a_call_that_sleeps_or_spins_ends_at_its_time_limit() {
    let place = Place::new();
    place.write("in.csv", ids(1..=1000));
    for (does, read) in [("sleep", 0), ("spin-on-call-50", 490), ("spin-in-open", 0)] {
        // One rollback shows that the call was not made again to narrow it.
        rogue(&place, does, ONE_SECOND)
            .fails("time limit of 1s")
            .counts([read, read, 0, 0])
            .has("/steps/0/rollbacks", 1);
    }
    starting("(start $s) (func $s (loop (br 0)))", "time = \"1s\"").refuses("time limit of 1s");
}

#[test]
fn f35_more_spinners_than_cores_leave_status_and_stop_alive() {
    let place = Place::new();
    let spinners = vec![
        r#"{ plugin = "@rogue", does = "spin-in-open", limits = { time = "1h" } }"#;
        2 * std::thread::available_parallelism().unwrap().get()
    ];
    let running: Background = place.step(&format!("processor = [{}]", spinners.join(", "))).spawn("run job.toml");
    wait_until(|| place.json("show 1").json["status"] == "STARTED");
    place.json("stop 1").exits(0).has("/status", "STOPPED");
    running.wait().exits(3);
}

#[test]
fn f36_a_flood_of_output_leaves_a_bounded_log_with_its_end_and_the_panic() {
    let place = Place::new();
    let (outcome, peak) =
        peak_memory(place.write("in.csv", ids([1])).step(r#"processor = { plugin = "@rogue", does = "print" }"#));
    outcome.fails("panicked: too much to say");
    assert!(peak < 100, "{peak} MiB");
    let log = place.json("logs 1").json;
    let messages: Vec<_> = log.as_array().unwrap().iter().map(|line| line["message"].as_str().unwrap()).collect();
    assert!(messages.concat().len() < 1 << 20 && messages[0].contains("earlier lines were dropped"));
    assert!(messages[messages.len() - 4..].contains(&"panicked: too much to say"));
    assert!(!place.typed("logs 1").prints(r"the \u{1b}[2Jend").stdout.contains('\x1b'));
}

#[test]
fn a_plugin_reaches_nothing_that_it_was_not_granted() {
    let place = Place::new();
    rogue(&place, "look-around", "").fails("0 folders, 0 variables, 0 inputs, output false");
    rogue(&place, "look-around", "input = \"in.csv\", output = \"side.txt\"")
        .fails("0 folders, 0 variables, 1 inputs, output true");
}

#[test]
fn f38_check_names_what_is_wrong_with_a_plugin_file() {
    let place = Place::new();
    place.step(r#"batchlet = { plugin = "p.wasm" }"#).typed("check job.toml").refuses("No such file");
    let wasm = |text| wat::parse_str(text).unwrap();
    for (bytes, fault) in [
        (wasm(r#"(component (import "acme:bank/vault" (instance (export "open" (func)))))"#), "acme:bank/vault"),
        (wasm("(module)"), "a core WebAssembly module, not a component"),
        (wasm("(component)"), "exports no role"),
        (b"#!/bin/sh".to_vec(), "it is not WebAssembly"),
        (fs::read(crate::support::plugin("pure")).unwrap()[..5000].to_vec(), "not a valid component"),
        (fs::read(crate::support::plugin("pure")).unwrap(), "it is not a batchlet; it is a processor"),
    ] {
        place.write("p.wasm", bytes).typed("check job.toml").refuses(fault);
    }
}

#[test]
fn f37_a_plugin_is_compiled_once_and_again_if_its_entry_is_cut() {
    let place = Place::new();
    let run = || assert_eq!(place.step("").json("run job.toml --new --cache cache").completes().stderr, "");
    let entry = || {
        let [entry] = fs::read_dir(place.path("cache/compiled"))
            .unwrap()
            .map(Result::unwrap)
            .collect::<Vec<_>>()
            .try_into()
            .unwrap();
        (entry.path(), entry.metadata().unwrap().len(), entry.metadata().unwrap().modified().unwrap())
    };
    run();
    let (path, length, written) = entry();
    run();
    assert_eq!(entry().2, written);
    for cut in [0, length / 2, length - 1] {
        fs::File::options().write(true).open(&path).unwrap().set_len(cut).unwrap();
        run();
        assert_eq!(entry().1, length);
    }
}

#[test]
fn a_cache_that_others_can_write_is_not_used() {
    use std::os::unix::fs::PermissionsExt;
    let place = Place::new();
    fs::set_permissions(place.write("cache/compiled/x", "").path("cache/compiled"), fs::Permissions::from_mode(0o777))
        .unwrap();
    place.step("").json("run job.toml --cache cache").completes().says("others can write to");
}

#[test]
fn an_interrupted_command_leaves_no_child_running() {
    let place = Place::new();
    place.write(
        "batchbox.toml",
        r#"commands.spawn = ["sh", "-c", "sleep 100 & echo $! >pid.tmp; mv pid.tmp pid; wait"]"#,
    );
    place.step("batchlet = { plugin = \"command\", commands = \"spawn\", command = \"spawn\" }\nstop-grace = \"10ms\"");
    let run = place.spawn("run job.toml");
    wait_until(|| place.has("pid"));
    run.signal(libc::SIGTERM);
    run.wait().exits(3);
    let stat_path = format!("/proc/{}/stat", place.read("pid").trim());
    wait_until(|| fs::read_to_string(&stat_path).map_or(true, |stat| stat.contains(") Z ")));
}

#[test]
fn the_logs_of_one_execution_have_a_total_limit() {
    // Each step logs 16,000 lines, which cost 65 bytes each and just fit `limits.log`.
    let place = Place::with_repository(None);
    place.write("batchbox.toml", r#"commands.print = ["sh", "-c", "yes x | head -n 16000"]"#);
    let batchlet = r#"batchlet = { plugin = "command", commands = "print", command = "print" }"#;
    let steps: String = (1..=34).map(|n| format!("[[step]]\nname = \"s{n}\"\n{batchlet}\n")).collect();
    place.job(&format!("name = \"test\"\n{steps}")).run().completes();
    let count_lines = |step: &str| place.history().number(&format!("SELECT count(*) FROM log WHERE step = '{step}'"));
    assert_eq!(count_lines("s1"), 16_000);
    assert!((100..1000).contains(&count_lines("s34")));
}
