//! One server with many tenants, and with one that misbehaves.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::Bench;
use crate::server::{Server, Tenant};
use crate::workload::{Workload, same_files};

const TENANTS: usize = 200;
const JOBS_EACH: usize = 10;
const HOSTILE_JOBS: u32 = 16;

const SPIN: &str = r#"batchlet = { plugin = "probe", then = "spin" }"#;
const HOARD: &str = r#"reader = { plugin = "csv", input = "payments.csv" }
processor = { plugin = "rogue", does = "hoard-memory" }
writer = { plugin = "csv", output = "${n}.csv" }"#;

pub fn run(bench: &Bench) -> Result<String> {
    Ok(format!("{}\n\n{}", crowd()?, neighbour(bench)?))
}

fn crowd() -> Result<String> {
    let (server, workload) = (Server::start()?, Workload::of(100)?);
    let names: Vec<_> = (0..TENANTS).map(|index| format!("tenant-{index}")).collect();
    let tenants = names.iter().map(|name| server.tenant(name, 4, &workload.input)).collect::<Result<Vec<_>>>()?;
    let jobs: Vec<_> =
        (0..JOBS_EACH).flat_map(|round| tenants.iter().map(move |tenant| (tenant, format!("{round}.csv")))).collect();
    let mut table = "| jobs done | seconds | jobs/s | server MiB |\n| ---: | ---: | ---: | ---: |".to_owned();
    let started = Instant::now();
    let (submitted, queued) = std::sync::mpsc::channel();
    scope(|threads| {
        threads.spawn(|| {
            let submitted = submitted;
            let submit = |(tenant, output): &(&Tenant, String)| tenant.submit("settle", json!({ "output": output }));
            jobs.iter().try_for_each(|job| submitted.send(submit(job)))
        });
        for (done, ((tenant, _), execution)) in (1..).zip(jobs.iter().zip(queued)) {
            tenant.await_completion(execution?)?;
            if done % (jobs.len() / 4) == 0 {
                let (seconds, memory) = (started.elapsed().as_secs_f64(), server.resident_mib()?);
                write!(table, "\n| {done} | {seconds:.1} | {:.0} | {memory} |", done as f64 / seconds)?;
            }
        }
        anyhow::Ok(())
    })?;
    for (tenant, output) in &jobs {
        ensure!(same_files(&tenant.path(output), &workload.expected)?, "wrong output for {}", tenant.name);
    }
    Ok(table)
}

fn neighbour(bench: &Bench) -> Result<String> {
    let (server, workload) = (Server::start()?, Workload::of(5_000_000)?);
    let (honest, hostile) = (
        server.tenant("honest", 4, &workload.input)?,
        server.tenant("hostile", HOSTILE_JOBS, &Workload::of(100)?.input)?,
    );
    for (name, plugin, step) in [("spin", "probe", SPIN), ("hoard", "rogue", HOARD)] {
        hostile.send("POST /plugins", &format!("tests/plugins/{plugin}/{plugin}.wasm"))?;
        hostile.publish(&format!("name = {name:?}\nparameters = {{ n = {{}} }}\n[[step]]\nname = \"work\"\n{step}"))?;
    }
    let alone = measure(bench, honest, &workload, "alone")?;
    let is_over = AtomicBool::new(false);
    let beside = scope(|threads| {
        let trouble = threads.spawn(|| make_trouble(hostile, &is_over));
        sleep(Duration::from_secs(2));
        let beside = measure(bench, honest, &workload, "beside");
        is_over.store(true, Relaxed);
        trouble.join().map_err(|_| anyhow!("a thread panicked"))?.and(beside)
    })?;
    let mut table =
        "| settle, 5,000,000 rows | seconds | time ratio | API p99, ms |\n| --- | ---: | ---: | ---: |".to_owned();
    for (label, (time, p99)) in [("alone", alone), ("beside 16 jobs that spin or exhaust their memory", beside)] {
        let (seconds, ratio) = (time.as_secs_f64(), time.div_duration_f64(alone.0));
        write!(table, "\n| {label} | {seconds:.2} | {ratio:.2} | {:.1} |", p99.as_secs_f64() * 1e3)?;
    }
    Ok(table)
}

/// Half of the jobs spin. The others take memory until they fail, and are then replaced.
fn make_trouble(tenant: Tenant, is_over: &AtomicBool) -> Result<()> {
    let mut numbers = 0..;
    let mut submit = |job| tenant.submit(job, json!({ "n": numbers.next() }));
    let mut half = |job| (0..HOSTILE_JOBS / 2).map(|_| submit(job)).collect::<Result<Vec<_>>>();
    let (spinning, mut hoarding) = (half("spin")?, half("hoard")?);
    while !is_over.load(Relaxed) {
        for execution in &mut hoarding {
            if tenant.outcome(*execution)?.is_some() {
                *execution = submit("hoard")?;
            }
        }
        sleep(Duration::from_millis(100));
    }
    for execution in spinning {
        ensure!(tenant.outcome(execution)?.is_none(), "execution {execution} has stopped spinning");
    }
    Ok(())
}

/// The median time of a job, and the 99th percentile of the calls that ask for its status meanwhile.
fn measure(bench: &Bench, tenant: Tenant, workload: &Workload, label: &str) -> Result<(Duration, Duration)> {
    let (mut times, mut calls) = (Vec::new(), Vec::new());
    for run in 0..bench.runs.get() {
        let (output, started) = (format!("{label}-{run}.csv"), Instant::now());
        let execution = tenant.submit("settle", json!({ "output": output }))?;
        loop {
            let asked = Instant::now();
            let outcome = tenant.outcome(execution)?;
            calls.push(asked.elapsed());
            if outcome.is_some() {
                break;
            }
            sleep(Duration::from_millis(10));
        }
        times.push(started.elapsed());
        ensure!(same_files(&tenant.path(&output), &workload.expected)?, "wrong output {label}");
    }
    times.sort();
    calls.sort();
    Ok((times[times.len() / 2], calls[calls.len() * 99 / 100]))
}
