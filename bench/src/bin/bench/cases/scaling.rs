//! What a second core gives a job whose processor does most of the work.

use anyhow::Result;

use super::Bench;
use crate::batchbox;
use crate::race::Contender;
use crate::workload::Workload;

const SCORING: &str = r#"processor = [{ plugin = "../../bench/plugins/scoring/scoring.wasm" }, "#;

pub fn run(bench: &Bench) -> Result<String> {
    let workload = Workload::of(1_000_000)?;
    let on = |settings, cores, more: &str| {
        batchbox::varied(&workload, settings, |step| scored(step) + more).map(|job| pinned(job, cores))
    };
    bench.compare(&[
        on("one core", "0", "")?,
        on("two cores", "0,1", "")?,
        on("two cores, 2 partitions", "0,1", "partitions = 2")?,
    ])
}

/// The step, with a costly processor before its own.
pub fn scored(step: &str) -> String {
    let scored =
        |line: &str| line.strip_prefix("processor = ").map_or(line.to_owned(), |settle| format!("{SCORING}{settle}]"));
    step.lines().map(|line| scored(line) + "\n").collect()
}

pub fn pinned<'a>(job: Contender<'a>, cores: &str) -> Contender<'a> {
    let arguments = ["--cpu-list".into(), cores.into(), job.program.into()].into_iter().chain(job.arguments).collect();
    Contender { program: "taskset", arguments, ..job }
}
