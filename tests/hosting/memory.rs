//! The host's memory and CPU time that a tenant can cause outside its plugins.

use crate::support::{Background, Hosting, Outcome, Place, wait_until};

fn get_peak_memory_mib(process: &Background) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let kib = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    kib.parse::<u64>().unwrap() >> 10
}

/// Builds a component with `module_count` copies of a module that takes much time and memory to compile.
fn build_expensive_component(module_count: usize) -> Vec<u8> {
    let branch = "(if (local.get 0) (then (local.set 0 (call 0 (local.get 0)))))";
    let module = format!("(core module (func (param i32) (result i32) {} (local.get 0)))", branch.repeat(40_000));
    let component = wat::parse_str(format!("(component {module})")).unwrap();
    let (preamble, module_section) = component.split_at(8);
    [preamble, &module_section.repeat(module_count)].concat()
}

#[test]
fn a_job_file_cannot_multiply_its_size_in_the_server() {
    let hosting = Hosting::new("--memory 64MiB");
    let check_job = |head: &str, step_lines: &str| {
        hosting.place.step(step_lines).edit("job.toml", "[[step]]", &format!("{head}\n[[step]]"));
        hosting.json("check job.toml")
    };
    // The default of `pN` has 10^(N+1) bytes.
    let declare_parameters = |last: usize| {
        let declare = |n: usize| format!("p{n} = {{ default = \"{}\" }}\n", format!("${{p{}}}", n - 1).repeat(10));
        format!("[parameters]\np0 = {{ default = \"0123456789\" }}\n{}", (1..=last).map(declare).collect::<String>())
    };
    let use_parameter = |count: usize| {
        format!(r#"writer = {{ plugin = "csv", output = "o.csv", columns = [{}] }}"#, "\"${p5}\",".repeat(count))
    };
    check_job(&declare_parameters(7), "").refuses("has a fault").says("exceed the limit of 16 MiB");
    check_job(&declare_parameters(5), &use_parameter(100)).refuses("exceed the limit of 16 MiB");
    check_job(&declare_parameters(5), &use_parameter(1)).exits(0);

    let parameters: String = (0..1001).map(|n| format!("p{n} = {{}}\n")).collect();
    check_job(&format!("[parameters]\n{parameters}"), "").refuses("1000 parameters at most, not 1001");
    check_job("", &format!("listeners = [{}]", "1,".repeat(100_000))).refuses("may have 100000 at most");
    check_job("", &format!("listeners = [{}]", "1,".repeat(50_000))).refuses("the loaded job needs");
    let refusal = check_job("", &format!("listeners = [\n{}]", "1,\n".repeat(2000))).refuses("1000 faults or more");
    assert!(refusal.stderr.len() < 100_000);
    let body = format!(r#"{{"parameters": {{"n": [{}1]}}}}"#, "1,".repeat(10_000));
    assert_eq!(hosting.api(&hosting.token, "POST /api/check", &body).0, 413);
}

#[test]
fn a_plan_must_fit_the_memory_quota() {
    let hosting = Hosting::new("--memory 64MiB");
    let run_partitions = |count: u32| {
        hosting.place.step(&format!("batchlet = {{ plugin = \"probe\" }}\npartitions = {count}"));
        hosting.json("run job.toml --new")
    };
    hosting.push(&["probe"]);
    run_partitions(20).completes();
    let peak_before = get_peak_memory_mib(hosting.server.as_ref().unwrap());
    run_partitions(20_000).fails("use fewer `partitions`").says("memory quota of 64.0 MiB [limit.quota]");
    assert!(get_peak_memory_mib(hosting.server.as_ref().unwrap()) < peak_before + 64);
    wait_until(|| hosting.json("usage").json["memory"] == 0);
}

#[test]
fn late_settings_and_previews_must_fit_the_memory_quota() {
    let hosting = Hosting::new("--memory 16MiB");
    // Only a partition's own step has this setting's size, as the planner does not know `${partition}`.
    let batchlet = format!(r#"batchlet = {{ plugin = "probe", kind = "${{partition}}{}" }}"#, "x".repeat(100_000));
    hosting.push(&["probe"]).place.step(&format!("{batchlet}\npartitions = 100"));
    hosting.json("run job.toml").fails("use fewer `partitions`");

    let names: Vec<_> = (0..100).map(|n| format!("c{n}")).collect();
    let row = format!("{}1\n", "1,".repeat(100));
    hosting.place.write("wide.csv", format!("id,{}\n{}", names.join(","), row.repeat(1000))).step("");
    hosting.json("file put wide.csv in.csv").exits(0);
    hosting.json("preview job.toml --items 10").exits(0);
    hosting.json("preview job.toml --items 1000").exits(1).prints("the preview needs");
}

#[test]
fn a_pipeline_runs_within_a_small_memory_quota() {
    let hosting = Hosting::new("--memory 12MiB");
    let rows: String = (0..30_000).map(|id| format!("{id},{}\n", "x".repeat(500))).collect();
    hosting.place.write("large.csv", format!("id,text\n{rows}"));
    hosting.json("file put large.csv in.csv").exits(0);
    // The reader is faster than `rate-limit` lets the writer be, so the queue fills.
    hosting.publish("chunk-size = 500\nrate-limit = 40000").exits(0);
    hosting.json("run test").completes();
    assert!(hosting.file("out.csv") == hosting.place.read("large.csv"));
    wait_until(|| hosting.json("usage").json["memory"] == 0);
}

#[test]
fn a_sort_spills_early_to_stay_within_the_memory_quota() {
    let hosting = Hosting::new("--memory 12MiB");
    let format_row = |id: u32| format!("{id},{}\n", "x".repeat(500));
    let shuffled: String = (0..30_000).map(|id| format_row(id * 7919 % 30_000)).collect();
    hosting.place.write("large.csv", format!("id,text\n{shuffled}"));
    hosting.json("file put large.csv in.csv").exits(0);
    hosting.publish("sort = [\"id\"]\nchunk-size = 1000").exits(0);
    hosting.json("run test").completes();
    let expected: String = (0..30_000).map(format_row).collect();
    assert!(hosting.file("out.csv") == format!("id,text\n{expected}"));

    // Sorted runs of one row each need a buffer each during the merge, which the quota does not cover.
    hosting.publish("sort = [\"id\"]\nsort-memory = \"1 B\"\nchunk-bytes = \"1 B\"").exits(0);
    let wide_rows: String = (0..200).map(|id| format!("{id},{}\n", "x".repeat(70_000))).collect();
    hosting.place.write("large.csv", format!("id,text\n{wide_rows}"));
    hosting.json("file put large.csv in.csv").exits(0);
    hosting.json("run test n=1").fails("merging the sorted runs needs").says("memory quota of 12.0 MiB");
}

#[test]
fn compiling_is_refused_beyond_the_memory_quota() {
    let hosting = Hosting::at(Place::new(), "--memory 8MiB", "--cache own-cache");
    hosting.place.write("large.wasm", build_expensive_component(2));
    hosting.json("plugin push large.wasm").refuses("compiling the plugin needs").says("memory quota of 8.0 MiB");
    wait_until(|| hosting.json("usage").json["memory"] == 0);
    hosting.place.write("broken.wasm", &build_expensive_component(1)[..1000]);
    hosting.json("plugin push broken.wasm").refuses("it is not a valid component");
}

#[test]
fn compiling_counts_as_usage_delays_no_other_tenant_and_ends_with_the_server() {
    let mut hosting = Hosting::at(Place::new(), "", "--cache own-cache");
    let other_token = hosting.tenant("other", "");
    hosting.place.stamp('1').write("large.wasm", build_expensive_component(100));
    let _push = Background::of(&mut hosting.command(&hosting.token, "plugin push large.wasm"));
    wait_until(|| hosting.json("usage").json["days"][0]["cpu_seconds"].as_f64() > Some(0.1));
    Outcome::of(&mut hosting.command(&other_token, "plugin push stamp-1.wasm")).has("/name", "stamp");

    let server_id = hosting.server.as_ref().unwrap().id();
    let read_stat = |path: &std::path::Path| std::fs::read_to_string(path).unwrap_or_default();
    let is_running_child = |stat: &str, parent: Option<u32>| {
        let fields: Vec<_> = stat.rsplit(") ").next().unwrap().split(' ').collect();
        fields.len() > 1 && fields[0] != "Z" && parent.is_none_or(|parent| fields[1] == parent.to_string())
    };
    let mut children: Vec<_> = glob::glob("/proc/[0-9]*/stat").unwrap().flatten().collect();
    children.retain(|path| is_running_child(&read_stat(path), Some(server_id)));
    assert_eq!(children.len(), 1, "the first compilation is still running");
    hosting.server = None;
    wait_until(|| !is_running_child(&read_stat(&children[0]), None));
}

#[test]
fn the_rejects_of_a_chunk_must_fit_the_memory_quota() {
    let hosting = Hosting::new("--memory 24MiB");
    hosting.place.write("bad.csv", format!("id,text\n{}", format!("x,{}\n", "a".repeat(100_000)).repeat(300)));
    hosting.json("file put bad.csv in.csv").exits(0);
    let keys = "skip = { limit = 300 }\nchunk-time = \"1h\"\nchunk-bytes = \"1 MiB\"";
    hosting.publish(&format!("{keys}\nchunk-size = 300")).exits(0);
    hosting.json("run test").fails("the rejects of a chunk needs");
    hosting.publish(&format!("{keys}\nchunk-size = 30")).exits(0);
    hosting.json("run test").completes().totals([300, 0, 0, 300]);
    assert_eq!(hosting.json("rejects 2").json.as_array().unwrap().len(), 300);
}
