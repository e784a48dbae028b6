//! Each feature through both fronts, on a tiny input, a usual one and ten times that.

use std::fmt::Write;
use std::num::NonZeroUsize;

use anyhow::Result;

use super::Bench;
use super::formats::FIELDS;
use crate::batchbox::{self, TYPES};
use crate::race::race;
use crate::table::grouped;
use crate::workload::Workload;
use crate::{scratch, server};

const USUAL: u64 = 1_000_000;
const WRITER: &str = r#"writer = { plugin = "csv", output = "${output}" }"#;

/// Each with its usual rows, and the keys of its step.
fn features() -> Vec<(String, u64, String)> {
    let table = format!(r#"plugin = "csv", input = "${{input}}", {TYPES}"#);
    let reader = format!("reader = {{ {table} }}");
    let copy = |name: &str, keys: &str| (name.to_owned(), USUAL, format!("{reader}\n{keys}\n{WRITER}"));
    let there_and_back = |format: &str, rows: u64, settings: &str| {
        let file = format!("\"${{output}}.{format}\", {settings}");
        let there = format!("{reader}\nwriter = {{ plugin = {format:?}, output = {file} }}");
        let back = format!("reader = {{ plugin = {format:?}, input = {file} }}\n{WRITER}");
        (format!("to {format} and back"), rows, format!("{there}\n[[step]]\nname = \"back\"\n{back}"))
    };
    let settle = r#"processor = { plugin = "../../sample-plugins/settle/settle.wasm", fee-rate = "0.015" }"#;
    let report = r#"writer = { plugin = "report", output = "${output}", sum = ["amount"], line = "{{ merchant | left(40) }}{{ amount | number(2) | right(14) }}", footer = "{{ sum.amount }}" }"#;
    let split = r#"writer = { plugin = "csv", output = "${output}-days/{key}.csv", split-by = "booked" }
        [[step]]
        name = "join"
        batchlet = { plugin = "file", input = "${output}-days/*.csv", output = "${output}" }"#;
    let merge = format!("reader = [{{ {table}, as = \"a\" }}, {{ {table}, as = \"b\" }}]\nmerge-by = \"id\"\n{WRITER}");
    vec![
        copy("settle", settle),
        copy("settle in 8 partitions", &format!("{settle}\npartitions = 8")),
        copy("select", r#"processor = { plugin = "select", filter = { currency = "EUR" }, drop = ["status"] }"#),
        copy(
            "validate",
            r#"processor = { plugin = "validate", rules = { account = { pattern = "AC[0-9]+" }, id = { min = 1 } } }"#,
        ),
        copy("sort and group", "sort = [\"account\"]\ngroup-by = \"account\""),
        ("merge two files".to_owned(), USUAL, merge),
        ("a file for each key, joined again".to_owned(), USUAL, format!("{reader}\n{split}")),
        ("report".to_owned(), USUAL, format!("{reader}\n{report}")),
        there_and_back("jsonl", USUAL, ""),
        there_and_back("json", USUAL, ""),
        there_and_back("fixed", USUAL, FIELDS),
        there_and_back("xml", USUAL, ""),
        there_and_back("parquet", USUAL, ""),
        // A sheet has a million rows at most.
        there_and_back("xlsx", USUAL / 10, ""),
    ]
}

/// The first run from the command line gives the bytes that all others must. The largest size runs once in each front.
pub fn run(bench: &Bench) -> Result<String> {
    let mut table = "| feature | usual rows | 100 rows, ms | by server | usual, seconds | by server | 10 times, seconds | by server | peak MiB, usual | 10 times |\n\
                     | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |"
        .to_owned();
    for (name, usual, step) in features() {
        let measure = |rows: u64| {
            let (input, expected) = (Workload::in_single_lines(rows)?, format!("{}/produced", scratch::FOLDER));
            let workload = Workload { rows, input, expected };
            let (contender, first) = batchbox::producing(&workload, &name, &step)?;
            let served = server::time(&contender, if rows > usual { NonZeroUsize::MIN } else { bench.runs })?;
            let usage = if rows > usual { first } else { race(&[contender], bench.runs)?.remove(0) };
            anyhow::Ok((usage.wall.as_secs_f64(), served.as_secs_f64(), usage.peak_bytes >> 20))
        };
        let (tiny, middle, large) = (measure(100)?, measure(usual)?, measure(10 * usual)?);
        write!(table, "\n| {name} | {} | {:.0} | {:.0} ", grouped(usual), 1e3 * tiny.0, 1e3 * tiny.1)?;
        write!(
            table,
            "| {:.2} | {:.2} | {:.2} | {:.2} | {} | {} |",
            middle.0, middle.1, large.0, large.1, middle.2, large.2
        )?;
    }
    Ok(table)
}
