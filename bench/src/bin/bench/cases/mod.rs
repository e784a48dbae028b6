//! What is measured. A new case is a module and a line in [`CASES`].

mod export;
mod features;
mod formats;
mod languages;
mod load;
mod many_partitions;
mod many_steps;
mod memory;
mod planning;
mod scaling;
mod shapes;
mod small_chunks;
mod sort;
mod start_up;
mod tenants;
mod throughput;
mod workers;

use std::num::NonZeroUsize;

use anyhow::Result;

use crate::java::Java;
use crate::race::{Contender, race};
use crate::table::Table;

pub const CASES: &[Case] = &[
    Case { name: "throughput", title: "A large file", run: throughput::run },
    Case { name: "small-chunks", title: "A commit every ten rows", run: small_chunks::run },
    Case { name: "start-up", title: "A tiny job, with warm caches", run: start_up::run },
    Case { name: "memory", title: "Memory as the input grows", run: memory::run },
    Case { name: "scaling", title: "A CPU-heavy processor, on one core and on two", run: scaling::run },
    Case { name: "planning", title: "Planning the partitions of a 1 GB file", run: planning::run },
    Case { name: "many-partitions", title: "1,000 small partitions", run: many_partitions::run },
    Case { name: "many-steps", title: "200 small steps", run: many_steps::run },
    Case { name: "load", title: "CSV to PostgreSQL", run: load::run },
    Case { name: "export", title: "PostgreSQL to CSV", run: export::run },
    Case { name: "formats", title: "Each format, from CSV and to it", run: formats::run },
    Case { name: "languages", title: "Settle in each language", run: languages::run },
    Case { name: "sort", title: "Sorting within 256 MB", run: sort::run },
    Case { name: "features", title: "Each feature, by command line and by server", run: features::run },
    Case { name: "shapes", title: "Unusual inputs", run: shapes::run },
    Case { name: "tenants", title: "A server with many tenants", run: tenants::run },
    Case { name: "workers", title: "A CPU-heavy job on workers", run: workers::run },
];

pub struct Case {
    pub name: &'static str,
    pub title: &'static str,
    pub run: fn(&Bench) -> Result<String>,
}

pub struct Bench {
    pub runs: NonZeroUsize,
    pub java: Java,
}

impl Bench {
    fn compare(&self, contenders: &[Contender]) -> Result<String> {
        Ok(Table::new(contenders, race(contenders, self.runs)?).to_string())
    }
}
