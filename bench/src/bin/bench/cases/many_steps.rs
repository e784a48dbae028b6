//! The fixed cost of a step. Each settles the same 100 rows into a file of its own.

use std::num::NonZeroUsize;

use anyhow::Result;

use super::Bench;
use crate::batchbox;
use crate::java::Profile::QuickStart;
use crate::spring::{self, Tuning};
use crate::workload::Workload;

const STEPS: usize = 200;

pub fn run(bench: &Bench) -> Result<String> {
    let workload = Workload::of(100)?;
    let sqlite = Tuning { profile: QuickStart, steps: STEPS, ..Tuning::PLAIN };
    let candidates = [sqlite, Tuning { database: "hsqldb", ..sqlite }, Tuning { steps: STEPS, ..Tuning::PLAIN }];
    let spring = spring::fastest(&bench.java, &workload, &candidates, NonZeroUsize::MIN)?;
    let copy = |step: &str, index| {
        step.replace("\"settle\"", &format!("\"step-{index}\"")).replace("${output}", &format!("${{output}}.{index}"))
    };
    let job = batchbox::varied(&workload, "200 steps", |step| {
        (1..STEPS).map(|index| copy(step, index)).collect::<String>() + step
    })?;
    bench.compare(&[job, spring])
}
