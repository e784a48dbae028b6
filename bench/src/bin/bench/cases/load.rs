//! From a CSV file into a PostgreSQL table, with a commit every 1,000 rows.

use std::num::NonZeroUsize;

use anyhow::Result;

use super::Bench;
use crate::java::Profile::ParallelGc;
use crate::postgres::Postgres;
use crate::race::Task;
use crate::spring::{self, Tuning};
use crate::workload::Workload;
use crate::{batchbox, machine};

pub fn run(bench: &Bench) -> Result<String> {
    let (server, workload, sample) = (Postgres::start()?, Workload::of(5_000_000)?, Workload::of(500_000)?);
    let checksums = [server.fill(&workload)?, server.fill(&sample)?];
    let [task, sample_task] = checksums.each_ref().map(|checksum| Task::Load(&server, checksum));
    let spring = |work| {
        let single = Tuning { work, database: "postgresql", ..Tuning::PLAIN };
        let split = Tuning { database: single.database, ..single.on_all_cores() };
        let candidates = [single, split, split.doubled(), Tuning { profile: ParallelGc, step: "tasklet", ..split }];
        spring::fastest_at(&bench.java, (&workload, task), (&sample, sample_task), &candidates, NonZeroUsize::MIN)
    };
    bench.compare(&[
        batchbox::with_table(&workload, task, 2 * machine::cores())?,
        batchbox::with_table(&workload, task, 1)?,
        batchbox::with_table(&sample, sample_task, 1)?,
        spring("jdbc")?,
        spring("copy")?,
        server.psql(&workload, task),
    ])
}
