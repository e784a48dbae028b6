//! The share of a partitioned run that goes on finding where to cut.

use std::process::Command;

use anyhow::{Context, Result};

use super::Bench;
use crate::workload::Workload;
use crate::{batchbox, machine};

/// About 1 GB.
const ROWS: u64 = 16_000_000;

pub fn run(bench: &Bench) -> Result<String> {
    let workload = Workload::of(ROWS)?;
    let mut table =
        "| partitions | bytes | seconds | planning seconds | share |\n| ---: | ---: | ---: | ---: | ---: |".to_owned();
    for count in [machine::cores(), 64] {
        let job =
            batchbox::varied(&workload, &format!("{count} partitions"), |step| format!("{step}partitions = {count}"))?;
        let mut runs = (0..bench.runs.get())
            .map(|_| Ok((job.run()?.wall.as_secs_f64(), planning()?)))
            .collect::<Result<Vec<_>>>()?;
        runs.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
        let ((whole, planning), bytes) =
            (runs[runs.len() / 2], crate::table::grouped(std::fs::metadata(&workload.input)?.len()));
        table += &format!("\n| {count} | {bytes} | {whole:.3} | {planning:.3} | {:.3} |", planning / whole);
    }
    Ok(table)
}

/// The seconds that the last run says it took.
fn planning() -> Result<f64> {
    let log = String::from_utf8(
        Command::new(batchbox::PROGRAM).args(["logs", "1", &batchbox::repository()]).output()?.stdout,
    )?;
    let seconds =
        log.split_once("partitions in ").and_then(|(_, rest)| rest.split_once('s')).context("no plan was logged")?.0;
    Ok(seconds.parse()?)
}
