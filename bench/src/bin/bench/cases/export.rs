//! From a PostgreSQL table into a CSV file, in the order of its primary key.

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
    let (server, workload) = (Postgres::start()?, Workload::of(5_000_000)?);
    server.fill(&workload)?;
    for sql in ["ALTER TABLE payments ADD PRIMARY KEY (id)", "VACUUM ANALYZE", "CHECKPOINT"] {
        server.run(sql)?;
    }
    let (task, single) = (Task::Export(&server), Tuning { work: "export", ..Tuning::PLAIN });
    let candidates = [
        single,
        single.on_all_cores(),
        single.on_all_cores().doubled(),
        Tuning { profile: ParallelGc, step: "tasklet", ..single.on_all_cores() },
    ];
    bench.compare(&[
        batchbox::with_table(&workload, task, 2 * machine::cores())?,
        batchbox::with_table(&workload, task, 1)?,
        spring::fastest_at(&bench.java, (&workload, task), (&workload, task), &candidates, NonZeroUsize::MIN)?,
    ])
}
