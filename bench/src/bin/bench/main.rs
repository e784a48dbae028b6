//! Times Batchbox against Spring Batch and a native loop, and prints the figures as Markdown.

mod batchbox;
mod cases;
mod java;
mod machine;
mod postgres;
mod process;
mod race;
mod scratch;
mod server;
mod spring;
mod table;
mod workload;

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::cases::{Bench, CASES};
use crate::java::Java;

/// Times Batchbox against Spring Batch and a native loop
///
/// Run it from the root of the repository with `make bench`, which builds what it needs. It uses the JDK in JAVA_HOME,
/// or else the `java` on PATH.
#[derive(Parser)]
#[command(name = "bench")]
struct Arguments {
    /// The cases to run; all of them if none is named
    #[arg(value_parser = case_names())]
    cases: Vec<String>,
    /// How many timed runs each figure is the median of
    #[arg(long, default_value = "5")]
    runs: NonZeroUsize,
}

fn case_names() -> PossibleValuesParser {
    PossibleValuesParser::new(CASES.iter().map(|case| PossibleValue::new(case.name).help(case.title)))
}

fn main() -> Result<()> {
    let Arguments { cases, runs } = Arguments::parse();
    scratch::create()?;
    batchbox::warm_up()?;
    let bench = Bench { runs, java: Java::find()? };

    println!("{}, {} cores, {}. Whole processes, median of {runs}.", machine::cpu(), machine::cores(), bench.java.name);
    for case in CASES.iter().filter(|case| cases.is_empty() || cases.iter().any(|name| name == case.name)) {
        eprintln!("{}", case.name);
        let table = (case.run)(&bench).with_context(|| format!("the {} case failed", case.name))?;
        println!("\n### {}\n\n{table}", case.title);
    }
    scratch::remove()
}
