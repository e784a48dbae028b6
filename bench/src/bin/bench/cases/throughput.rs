//! Batchbox at its defaults against Spring Batch at its best.

use std::num::NonZeroUsize;

use anyhow::Result;

use super::Bench;
use crate::batchbox::{self, DEFAULT_CHUNK};
use crate::java::Profile::ParallelGc;
use crate::spring::{self, Tuning};
use crate::workload::Workload;

pub fn run(bench: &Bench) -> Result<String> {
    let workload = Workload::of(10_000_000)?;
    let single = Tuning { chunk: 10_000, ..Tuning::PLAIN };
    let split = single.on_all_cores();
    let candidates = [
        single,
        Tuning { chunk: 3_000, ..split },
        split,
        Tuning { profile: ParallelGc, ..split },
        Tuning { profile: ParallelGc, chunk: 30_000, ..split },
    ];
    let spring = spring::fastest(&bench.java, &workload, &candidates, NonZeroUsize::MIN)?;
    bench.compare(&[batchbox::settle(&workload, DEFAULT_CHUNK), spring, workload.native()])
}
