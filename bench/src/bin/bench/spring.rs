//! Spring Batch, running the job in `bench/spring` at the best of several settings.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};

use crate::batchbox::DEFAULT_CHUNK;
use crate::java::{Java, Profile};
use crate::race::{Contender, Task, race};
use crate::table::grouped;
use crate::workload::Workload;
use crate::{machine, scratch};

const JAR: &str = "bench/spring/target/settle.jar";

/// The young generation grows with the rows in flight. Chunks that outlive it double the time; room to spare only adds
/// to the memory.
const ROWS_PER_YOUNG_MIB: u64 = 128;
const MIN_YOUNG_MIB: u64 = 128;

/// Apart from the profile, these are the jar's own settings.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub profile: Profile,
    pub work: &'static str,
    pub format: &'static str,
    pub database: &'static str,
    pub step: &'static str,
    pub chunk: u64,
    pub partitions: usize,
    pub threads: usize,
    pub steps: usize,
}

impl Tuning {
    /// One step on one thread, for candidates to differ from.
    pub const PLAIN: Self = Self {
        profile: Profile::SerialGc,
        work: "settle",
        format: "csv",
        database: "sqlite",
        step: "chunk",
        chunk: DEFAULT_CHUNK,
        partitions: 1,
        threads: 1,
        steps: 1,
    };

    /// With a partition on each core.
    pub fn on_all_cores(self) -> Self {
        Self { database: "hsqldb", partitions: machine::cores(), threads: machine::cores(), ..self }
    }

    /// With twice the partitions and threads, for work that waits for a server.
    pub fn doubled(self) -> Self {
        Self { partitions: 2 * self.partitions, threads: 2 * self.threads, ..self }
    }

    fn contender<'a>(
        self,
        java: &'a Java,
        workload: &'a Workload,
        task: Task<'a>,
        mut arguments: Vec<String>,
    ) -> Contender<'a> {
        let Self { profile, work, format, database, step, chunk, partitions, threads, steps } = self;
        let young_mib = (chunk * threads as u64 / ROWS_PER_YOUNG_MIB).max(MIN_YOUNG_MIB);
        let server = match task {
            Task::File => "",
            Task::Load(server, _) | Task::Export(server) => &server.place,
        };
        let repository =
            if database == "postgresql" { server.to_owned() } else { format!("{}/repository", scratch::RUN) };
        arguments.extend([
            format!("-Xmn{young_mib}m"),
            "-jar".into(),
            JAR.into(),
            format!("input={}", workload.input),
            format!("output={}", scratch::OUTPUT),
            format!("repository={repository}"),
            format!("work={work}"),
            format!("format={format}"),
            format!("server={server}"),
            format!("database={database}"),
            format!("step={step}"),
            format!("chunk={chunk}"),
            format!("partitions={partitions}"),
            format!("threads={threads}"),
            format!("steps={steps}"),
        ]);
        let threads = if threads == 1 { "one thread".into() } else { format!("{threads} threads") };
        let threads = if partitions == 1 { threads } else { format!("{partitions} partitions, {threads}") };
        let settings = format!("chunks of {}, {threads}, {step} step, {database}, {}", grouped(chunk), profile.name());
        let name = match work {
            "jdbc" => "Spring Batch, JDBC writer",
            "copy" => "Spring Batch, COPY writer",
            _ => "Spring Batch",
        };
        Contender { name, settings, workload, task, program: &java.program, arguments }
    }
}

/// Races the candidates on this machine, because the winner depends on its cores and its disk.
pub fn fastest<'a>(
    java: &'a Java,
    workload: &'a Workload,
    candidates: &[Tuning],
    runs: NonZeroUsize,
) -> Result<Contender<'a>> {
    let sample = Workload::of((workload.rows / 10).max(workload.rows.min(100_000)))?;
    fastest_at(java, (workload, Task::File), (&sample, Task::File), candidates, runs)
}

/// The same for any task. Each candidate's cache is trained on `training`.
pub fn fastest_at<'a>(
    java: &'a Java,
    (workload, task): (&'a Workload, Task<'a>),
    training: (&Workload, Task),
    candidates: &[Tuning],
    runs: NonZeroUsize,
) -> Result<Contender<'a>> {
    let mut contenders = Vec::new();
    for (index, tuning) in candidates.iter().enumerate() {
        let cache = format!("{}/spring-{}-{}-{index}.cache", scratch::FOLDER, tuning.work, workload.rows);
        tuning.contender(java, training.0, training.1, tuning.profile.training(&cache)).run()?;
        contenders.push(tuning.contender(java, workload, task, tuning.profile.trained(&cache)));
    }
    let figures = race(&contenders, runs)?;
    let (winner, _) =
        contenders.into_iter().zip(figures).min_by_key(|(_, usage)| usage.wall).context("no candidates")?;
    eprintln!("  fastest:   {winner}");
    Ok(winner)
}
