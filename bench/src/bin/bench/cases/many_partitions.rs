//! The fixed cost of a partition.

use std::num::NonZeroUsize;

use anyhow::Result;

use super::Bench;
use crate::batchbox;
use crate::java::Profile::QuickStart;
use crate::spring::{self, Tuning};
use crate::workload::Workload;

const PARTITIONS: usize = 1000;

pub fn run(bench: &Bench) -> Result<String> {
    let workload = Workload::of(100 * PARTITIONS as u64)?;
    let single = Tuning { profile: QuickStart, partitions: PARTITIONS, ..Tuning::PLAIN };
    let parallel = Tuning { partitions: PARTITIONS, ..single.on_all_cores() };
    let candidates = [single, parallel, Tuning { profile: Tuning::PLAIN.profile, ..parallel }];
    let spring = spring::fastest(&bench.java, &workload, &candidates, NonZeroUsize::MIN)?;
    bench.compare(&[
        batchbox::varied(&workload, "1,000 partitions", |step| format!("{step}partitions = {PARTITIONS}"))?,
        spring,
    ])
}
