//! Converting payments from CSV to each format, and back.

use std::fmt::Write;
use std::num::NonZeroUsize;

use anyhow::Result;

use super::Bench;
use crate::batchbox::{self, TYPES};
use crate::java::Profile::ParallelGc;
use crate::race::{Contender, Task, race};
use crate::scratch;
use crate::spring::{self, Tuning};
use crate::table::grouped;
use crate::workload::Workload;

pub const FIELDS: &str = r#"fields = [
    { name = "id", width = 10, type = "int", pad = " " }, { name = "account", width = 10 },
    { name = "booked", width = 10, type = "date" }, { name = "amount", width = 12, type = "decimal(2)", pad = " " },
    { name = "currency", width = 3 }, { name = "merchant", width = 40 }, { name = "status", width = 10 }]"#;

/// Each with its rows, the settings of its writer and its reader, and whether Spring Batch has it.
const FORMATS: [(&str, u64, &str, &str, bool); 6] = [
    ("jsonl", 5_000_000, "", TYPES, true),
    ("json", 5_000_000, "", TYPES, true),
    ("fixed", 5_000_000, FIELDS, FIELDS, true),
    ("xml", 5_000_000, "", TYPES, true),
    ("parquet", 5_000_000, "", "", false),
    ("xlsx", 500_000, "", TYPES, false),
];

fn step((reader, reading): (&str, &str), (writer, writing): (&str, &str), partitions: bool) -> String {
    format!(
        r#"reader = {{ plugin = "{reader}", input = "${{input}}", {reading} }}
        writer = {{ plugin = "{writer}", output = "${{output}}", {writing} }}
        {}"#,
        if partitions { r#"partitions = "auto""# } else { "" }
    )
}

pub fn run(bench: &Bench) -> Result<String> {
    let mut table = "| conversion | rows | seconds | peak MiB | Spring Batch seconds | its peak MiB | time ratio |\n\
        | --- | ---: | ---: | ---: | ---: | ---: | ---: |"
        .to_owned();
    for (format, rows, writing, reading, has_peer) in FORMATS {
        let (csv, converted) = (Workload::in_single_lines(rows)?, format!("{}/converted", scratch::FOLDER));
        let there = Workload { rows, input: csv.clone(), expected: converted.clone() };
        let back = Workload { rows, input: converted, expected: csv };
        let (single, is_lines) =
            (Tuning { format, chunk: 10_000, ..Tuning::PLAIN }, ["jsonl", "fixed"].contains(&format));

        let (writer, _) = batchbox::producing(&there, "write", &step(("csv", TYPES), (format, writing), false))?;
        let peer = has_peer.then_some(Tuning { work: "write", ..single.on_all_cores() });
        write!(table, "\n| CSV to {format} {}", row(bench, writer, peer)?)?;

        let steps =
            |_: &str| "[[step]]\nname = \"work\"\n".to_owned() + &step((format, reading), ("csv", ""), is_lines);
        let peer = has_peer.then_some(Tuning { work: "read", ..if is_lines { single.on_all_cores() } else { single } });
        write!(table, "\n| {format} to CSV {}", row(bench, batchbox::varied(&back, "read", steps)?, peer)?)?;
    }
    Ok(table)
}

fn row(bench: &Bench, ours: Contender, peer: Option<Tuning>) -> Result<String> {
    let task = (ours.workload, Task::File);
    let tuned = |tuning| {
        spring::fastest_at(
            &bench.java,
            task,
            task,
            &[tuning, Tuning { profile: ParallelGc, ..tuning }],
            NonZeroUsize::MIN,
        )
    };
    let contenders: Vec<_> = [ours].into_iter().chain(peer.map(tuned).transpose()?).collect();
    let figures = race(&contenders, bench.runs)?;
    let cells = |index: usize| {
        figures
            .get(index)
            .map_or(" | ".to_owned(), |usage| format!("{:.3} | {}", usage.wall.as_secs_f64(), usage.peak_bytes >> 20))
    };
    let ratio = figures.get(1).map_or_default(|peer| format!("{:.2}", peer.wall.div_duration_f64(figures[0].wall)));
    Ok(format!("| {} | {} | {} | {ratio} |", grouped(task.0.rows), cells(0), cells(1)))
}
