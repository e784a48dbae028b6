//! The cost of a durable checkpoint.

use std::num::NonZeroUsize;

use anyhow::Result;

use super::Bench;
use crate::batchbox;
use crate::spring::{self, Tuning};
use crate::workload::Workload;

const CHUNK: u64 = 10;

/// Enough that starting the JVM is a small part of Spring Batch's time.
const ROWS: u64 = 400_000;

pub fn run(bench: &Bench) -> Result<String> {
    let workload = Workload::of(ROWS)?;
    let single = Tuning { chunk: CHUNK, ..Tuning::PLAIN };
    let candidates = [single, Tuning { database: "hsqldb", ..single }, single.on_all_cores()];
    let spring = spring::fastest(&bench.java, &workload, &candidates, NonZeroUsize::MIN)?;
    bench.compare(&[batchbox::settle(&workload, CHUNK), spring])
}
