//! Inputs that are nothing like payments, copied from CSV to CSV.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;

use super::Bench;
use crate::java::Profile::ParallelGc;
use crate::process::Usage;
use crate::race::{Contender, Task, race};
use crate::spring::{self, Tuning};
use crate::workload::Workload;
use crate::{batchbox, scratch, server};

const BYTES: u64 = 100_000_000;
const KEYS: u64 = 200_000;

/// The right output is known for each row, as is the row itself.
struct Shape {
    name: &'static str,
    columns: u64,
    /// Gives a field as it is read, from the numbers of its row and its column. It is written with no quotes.
    field: fn(u64, u64) -> String,
    work: Work,
    file_bytes: u64,
}

#[derive(PartialEq)]
enum Work {
    Copy,
    /// Every tenth row has an id that is no number.
    Skip,
    /// The second field becomes the row's number among those with the same first.
    Tally,
}

const USUAL: Shape = Shape {
    name: "",
    columns: 7,
    field: |row, column| format!("v{}", row * column),
    work: Work::Copy,
    file_bytes: u64::MAX,
};

const SHAPES: [Shape; 8] = [
    Shape { name: "300 columns", columns: 300, ..USUAL },
    Shape { name: "100 KB fields", columns: 2, field: |row, _| format!("{row:09} ").repeat(10_000) + ".", ..USUAL },
    Shape { name: "all quoted", field: |row, _| format!("\"v{row}\""), ..USUAL },
    Shape {
        name: "mostly null",
        columns: 40,
        field: |row, column| if (row + column).is_multiple_of(10) { format!("v{row}") } else { String::new() },
        ..USUAL
    },
    Shape { name: "not ASCII", field: |row, _| format!("漢字é{row}"), ..USUAL },
    Shape { name: "10% rejects", work: Work::Skip, ..USUAL },
    Shape { name: "files of 10 KB", file_bytes: 10_000, ..USUAL },
    Shape { name: "a state of 200,000 keys", field: |row, _| format!("key{}", row % KEYS), work: Work::Tally, ..USUAL },
];

impl Shape {
    /// It ends at so many rows or bytes. Returns the size of its input too.
    fn workload(&self, most_rows: u64, most_bytes: u64) -> Result<(Workload, u64)> {
        let folder = format!("{}/shape-{}", scratch::FOLDER, fastrand::u64(..));
        let (expected, mut rows, mut size) = (format!("{folder}/expected"), 0, 0);
        fs::create_dir_all(&folder)?;
        let header = (1..self.columns).fold("id".to_owned(), |header, column| format!("{header},c{column}"));
        let mut output = BufWriter::new(File::create(&expected)?);
        writeln!(output, "{header}")?;
        while rows < most_rows && size < most_bytes {
            let mut input = BufWriter::new(File::create(format!("{folder}/{rows:09}.csv"))?);
            writeln!(input, "{header}")?;
            let end = (size / self.file_bytes + 1).saturating_mul(self.file_bytes).min(most_bytes);
            while rows < most_rows && size < end {
                rows += 1;
                let mut fields: Vec<_> = (1..self.columns).map(|column| (self.field)(rows, column)).collect();
                let is_bad = self.work == Work::Skip && rows.is_multiple_of(10);
                let line = format!("{}{rows},{}\n", if is_bad { "x" } else { "" }, fields.join(","));
                input.write_all(line.as_bytes())?;
                size += line.len() as u64;
                if self.work == Work::Tally {
                    fields[1] = rows.div_ceil(KEYS).to_string();
                }
                if !is_bad {
                    writeln!(output, "{rows},{}", fields.join(",").replace('"', ""))?;
                }
            }
            input.flush()?;
        }
        output.flush()?;
        // SAFETY: it takes no arguments. Otherwise the inputs would be written back during a timed run.
        unsafe { libc::sync() };
        Ok((Workload { rows, input: format!("{folder}/*.csv"), expected }, size))
    }

    fn ours<'a>(&self, workload: &'a Workload) -> Result<Contender<'a>> {
        let keys = match self.work {
            Work::Copy => String::new(),
            Work::Skip => format!("skip = {{ limit = {} }}", workload.rows / 10),
            Work::Tally => r#"processor = { plugin = "../../bench/plugins/tally/tally.wasm" }"#.to_owned(),
        };
        let copy = r#"[[step]]
            name = "copy"
            reader = { plugin = "csv", input = "${input}", types = { id = "int" } }
            writer = { plugin = "csv", output = "${output}" }"#;
        batchbox::written(workload, &format!("{}, {} rows", self.name, workload.rows), |_| format!("{copy}\n{keys}"))
    }

    /// Its chunks have about 1 MB. A state cannot be partitioned, and is better saved seldom.
    fn peer<'a>(&self, bench: &'a Bench, workload: &'a Workload) -> Result<Contender<'a>> {
        let split = Tuning { chunk: workload.rows / 100, ..Tuning::PLAIN.on_all_cores() };
        let usual = match self.work {
            Work::Copy => Tuning { work: "rows", ..split },
            Work::Skip => Tuning { work: "skip", ..split },
            Work::Tally => Tuning { work: "tally", chunk: 10 * split.chunk, ..Tuning::PLAIN },
        };
        let candidates = [usual, Tuning { profile: ParallelGc, chunk: 2 * usual.chunk, ..usual }];
        spring::fastest_at(&bench.java, (workload, Task::File), (workload, Task::File), &candidates, NonZeroUsize::MIN)
    }
}

pub fn run(bench: &Bench) -> Result<String> {
    let payments = Workload::of(1_500_000)?;
    let mut table = "| input | 100 rows, ms | 100 MB, seconds | by server | Spring Batch | its time ratio | time a byte, to settle's | 1 GB, seconds | peak MiB, 100 MB | 1 GB |\n\
                     | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |"
        .to_owned();
    for shape in &SHAPES {
        let ((tiny, _), (usual, size)) = (shape.workload(100, u64::MAX)?, shape.workload(u64::MAX, BYTES)?);
        shape.ours(&tiny)?.run()?;
        let settle = batchbox::settle(&payments, batchbox::DEFAULT_CHUNK);
        let contenders = [shape.ours(&tiny)?, shape.ours(&usual)?, shape.peer(bench, &usual)?, settle];
        let (figures, served) =
            (race(&contenders, bench.runs)?, server::time(&contenders[1], bench.runs)?.as_secs_f64());
        let [tiny, ours, peer, settle] = [0, 1, 2, 3].map(|index| figures[index].wall.as_secs_f64());
        let ratio = ours / size as f64 / (settle / fs::metadata(&payments.input)?.len() as f64);
        write!(
            table,
            "\n| {} | {:.0} | {ours:.2} | {served:.2} | {peer:.2} | {:.1} | {ratio:.1} ",
            shape.name,
            1e3 * tiny,
            peer / ours
        )?;

        let (large, _) = shape.workload(u64::MAX, 10 * BYTES)?;
        let Usage { wall, peak_bytes, .. } = race(&[shape.ours(&large)?], bench.runs)?.remove(0);
        write!(table, "| {:.2} | {} | {} |", wall.as_secs_f64(), figures[1].peak_bytes >> 20, peak_bytes >> 20)?;
        fs::remove_dir_all(Path::new(&large.expected).with_file_name(""))?;
    }
    Ok(table)
}
