//! Batchbox, running the settle sample or a job made from it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::process::Usage;
use crate::race::{Contender, Task};
use crate::table::grouped;
use crate::workload::Workload;
use crate::{process, scratch};

pub const DEFAULT_CHUNK: u64 = 1_000;

pub const TYPES: &str = r#"types = { id = "int", booked = "date", amount = "decimal(2)" }"#;

pub const PROGRAM: &str = "target/release/batchbox";
pub const SAMPLE: &str = "sample-plugins/settle/job.toml";

pub fn repository() -> String {
    format!("--repository=sqlite:{}/repository.db", scratch::RUN)
}

pub fn settle(workload: &Workload, chunk: u64) -> Contender<'_> {
    contender(workload, SAMPLE, chunk, format!("chunks of {}", grouped(chunk)))
}

/// The sample, with its step replaced by what `steps` makes of that.
pub fn varied<'a>(workload: &'a Workload, settings: &str, steps: impl Fn(&str) -> String) -> Result<Contender<'a>> {
    warmed(written(workload, settings, steps)?)
}

/// As [`varied`], with no run to fill the cache.
pub fn written<'a>(workload: &'a Workload, settings: &str, steps: impl Fn(&str) -> String) -> Result<Contender<'a>> {
    let sample = fs::read_to_string(SAMPLE)?.replace("./settle.wasm", "../../sample-plugins/settle/settle.wasm");
    let (head, step) = sample.split_at(sample.find("[[step]]").context("the sample has no step")?);
    let job = format!("{}/{}.toml", scratch::FOLDER, settings.replace(|c: char| !c.is_alphanumeric(), "-"));
    fs::write(&job, head.to_owned() + &steps(step))?;
    Ok(contender(workload, &job, DEFAULT_CHUNK, settings.to_owned()))
}

/// It may have plugins that are not compiled yet.
fn warmed(contender: Contender<'_>) -> Result<Contender<'_>> {
    contender.run().map(|_| contender)
}

fn contender<'a>(workload: &'a Workload, job: &str, chunk: u64, settings: String) -> Contender<'a> {
    let parameters =
        [format!("input={}", workload.input), format!("output={}", scratch::OUTPUT), format!("chunk={chunk}")];
    let arguments = ["run".into(), job.into(), repository()].into_iter().chain(parameters).collect();
    Contender { name: "Batchbox", settings, workload, task: Task::File, program: PROGRAM, arguments }
}

/// Its output becomes the workload's expected bytes, for others to match. Returns what that run used too.
pub fn producing<'a>(workload: &'a Workload, settings: &str, step: &str) -> Result<(Contender<'a>, Usage)> {
    let contender = written(workload, settings, |_| format!("[[step]]\nname = \"work\"\n{step}"))?;
    scratch::reset_run()?;
    let usage = process::measure(contender.program, &contender.arguments)?;
    fs::rename(scratch::OUTPUT, &workload.expected)?;
    Ok((contender, usage))
}

/// The file of its job.
pub fn job_of<'a>(contender: &'a Contender) -> &'a Path {
    contender.arguments[1].as_ref()
}

/// A load or an export, with a SQLite repository.
pub fn with_table<'a>(workload: &'a Workload, task: Task<'a>, partitions: usize) -> Result<Contender<'a>> {
    let file = format!(r#"plugin = "csv", input = "${{input}}", {TYPES}"#);
    const TABLE: &str = r#"plugin = "sql", database = "ledger", table = "payments""#;
    let (server, reader, writer) = match task {
        Task::Load(server, _) => (server, &*file, TABLE),
        Task::Export(server) => (server, TABLE, r#"plugin = "csv", output = "${output}""#),
        Task::File => bail!("this task has no table"),
    };
    let (settings, line) = match partitions {
        1 => (String::new(), String::new()),
        _ => (format!(", {partitions} partitions"), format!("partitions = {partitions}")),
    };
    let step = |_: &str| format!("[[step]]\nname = \"copy\"\nreader = {{ {reader} }}\nwriter = {{ {writer} }}\n{line}");
    let mut contender = written(workload, &format!("chunks of {}{settings}", grouped(DEFAULT_CHUNK)), step)?;
    contender.arguments.push(format!("--database=ledger={}", server.url()));
    warmed(Contender { task, ..contender })
}

/// Fills the compile cache, as a training run fills the JVM's.
pub fn warm_up() -> Result<()> {
    settle(&Workload::of(100)?, DEFAULT_CHUNK).run().map(drop)
}
