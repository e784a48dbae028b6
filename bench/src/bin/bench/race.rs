//! Times contenders against each other.

use std::fmt;
use std::num::NonZeroUsize;

use anyhow::{Result, ensure};

use crate::postgres::Postgres;
use crate::process::{self, Usage};
use crate::scratch;
use crate::workload::{Workload, same_files};

#[derive(Clone, Copy)]
pub enum Task<'a> {
    /// From the workload's input to its expected bytes, in [`scratch::OUTPUT`].
    File,
    /// Into the server's table, which must then have this checksum.
    Load(&'a Postgres, &'a str),
    /// From that table into [`scratch::OUTPUT`].
    Export(&'a Postgres),
}

/// A command that does a task with a workload, and keeps its state in [`scratch::RUN`].
pub struct Contender<'a> {
    pub name: &'static str,
    pub settings: String,
    pub workload: &'a Workload,
    pub task: Task<'a>,
    pub program: &'a str,
    pub arguments: Vec<String>,
}

impl Contender<'_> {
    /// Starts from a fresh repository, and fails unless the output is right.
    pub fn run(&self) -> Result<Usage> {
        scratch::reset_run()?;
        if let Task::Load(server, _) = self.task {
            server.reset()?;
        }
        let usage = process::measure(self.program, &self.arguments)?;
        let is_right = match self.task {
            Task::File => same_files(scratch::OUTPUT, &self.workload.expected)?,
            Task::Load(server, checksum) => server.checksum()? == checksum,
            Task::Export(_) => same_files(scratch::OUTPUT, &self.workload.input)?,
        };
        ensure!(is_right, "wrong output from {self}");
        Ok(usage)
    }
}

impl fmt::Display for Contender<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.settings)
    }
}

/// Each contender's medians. They take turns, so that a slow spell of the machine falls on all of them.
pub fn race(contenders: &[Contender], runs: NonZeroUsize) -> Result<Vec<Usage>> {
    let mut samples: Vec<Vec<Usage>> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..runs.get() {
        for (contender, samples) in contenders.iter().zip(&mut samples) {
            let usage = contender.run()?;
            eprintln!("{:9.3} s  {contender}", usage.wall.as_secs_f64());
            samples.push(usage);
        }
    }
    Ok(samples.iter().map(|samples| medians(samples)).collect())
}

fn medians(samples: &[Usage]) -> Usage {
    Usage {
        wall: median(samples, |usage| usage.wall),
        cpu: median(samples, |usage| usage.cpu),
        peak_bytes: median(samples, |usage| usage.peak_bytes),
    }
}

/// Of an even count, the upper of the middle two.
pub fn median<S, T: Ord>(samples: &[S], figure: fn(&S) -> T) -> T {
    let mut figures: Vec<T> = samples.iter().map(figure).collect();
    figures.sort();
    figures.swap_remove(figures.len() / 2)
}
