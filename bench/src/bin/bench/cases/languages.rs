//! The settle processor in each language.

use std::fmt::Write;
use std::num::NonZeroUsize;

use anyhow::Result;

use super::Bench;
use crate::batchbox;
use crate::java::Profile::ParallelGc;
use crate::race::{Contender, race};
use crate::spring::{self, Tuning};
use crate::table::grouped;
use crate::workload::Workload;

pub fn run(bench: &Bench) -> Result<String> {
    let (large, small, tiny) = (Workload::of(10_000_000)?, Workload::of(1_000_000)?, Workload::of(100)?);
    let split = Tuning { chunk: 10_000, ..Tuning::PLAIN }.on_all_cores();
    let peer =
        spring::fastest(&bench.java, &large, &[split, Tuning { profile: ParallelGc, ..split }], NonZeroUsize::MIN)?;
    let mut contenders = vec![peer];
    let languages =
        [("Rust", "", &large), ("Go", "-go", &large), ("JavaScript", "-js", &small), ("Python", "-python", &small)];
    for (name, suffix, workload) in languages {
        let step = |step: &str| step.replace("settle/settle.wasm", &format!("settle{suffix}/settle.wasm"));
        let warm = batchbox::varied(&tiny, name, step)?;
        contenders.extend([batchbox::written(workload, name, step)?, warm]);
    }
    let figures = race(&contenders, bench.runs)?;
    let mut table = "| processor | rows | seconds | CPU ns a row | peak MiB | 100 rows, ms |\n\
        | --- | ---: | ---: | ---: | ---: | ---: |"
        .to_owned();
    for index in [1, 3, 5, 7, 0] {
        let (Contender { settings, workload, .. }, usage) = (&contenders[index], &figures[index]);
        let (name, start) = match index {
            0 => (contenders[0].to_string(), String::new()),
            _ => (settings.clone(), figures[index + 1].wall.as_millis().to_string()),
        };
        let (rows, each) = (grouped(workload.rows), grouped(usage.cpu.as_nanos() as u64 / workload.rows));
        write!(
            table,
            "\n| {name} | {rows} | {:.2} | {each} | {} | {start} |",
            usage.wall.as_secs_f64(),
            usage.peak_bytes >> 20
        )?;
    }
    Ok(table)
}
