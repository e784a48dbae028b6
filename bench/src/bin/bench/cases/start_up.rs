//! The fixed cost of a run: starting, creating the repository, and recording one chunk.

use anyhow::Result;

use super::Bench;
use crate::batchbox::{self, DEFAULT_CHUNK};
use crate::java::Profile::QuickStart;
use crate::spring::{self, Tuning};
use crate::workload::Workload;

pub fn run(bench: &Bench) -> Result<String> {
    let workload = Workload::of(100)?;
    let sqlite = Tuning { profile: QuickStart, ..Tuning::PLAIN };
    let candidates = [sqlite, Tuning { database: "hsqldb", ..sqlite }];
    // Runs this short are cheap to repeat, and too noisy to judge by one.
    let spring = spring::fastest(&bench.java, &workload, &candidates, bench.runs)?;
    bench.compare(&[batchbox::settle(&workload, DEFAULT_CHUNK), spring])
}
