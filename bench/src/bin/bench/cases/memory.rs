//! Whether Batchbox's peak memory depends on the size of the input.

use anyhow::Result;

use super::Bench;
use crate::batchbox::{self, DEFAULT_CHUNK};
use crate::workload::Workload;

pub fn run(bench: &Bench) -> Result<String> {
    let (small, large) = (Workload::of(1_000_000)?, Workload::of(10_000_000)?);
    bench.compare(&[batchbox::settle(&small, DEFAULT_CHUNK), batchbox::settle(&large, DEFAULT_CHUNK)])
}
