//! A stable sort by one column of text, against GNU sort.

use anyhow::Result;

use super::Bench;
use crate::race::{Contender, Task};
use crate::workload::Workload;
use crate::{batchbox, machine, scratch};

const STEP: &str = r#"reader = { plugin = "csv", input = "${input}" }
    writer = { plugin = "csv", output = "${output}" }
    sort = "account""#;

pub fn run(bench: &Bench) -> Result<String> {
    let (rows, expected) = (10_000_000, format!("{}/sorted.csv", scratch::FOLDER));
    let workload = Workload { rows, input: Workload::in_single_lines(rows)?, expected };
    let options = format!("-S 256M --parallel={}", machine::cores());
    let (input, output, folder) = (&workload.input, scratch::OUTPUT, scratch::RUN);
    let sort = format!("LC_ALL=C sort -s -t, -k2,2 {options} -T {folder}");
    let script = format!("(read -r header; echo $header; {sort}) < {input} > {output} && sync {output}");
    let arguments = vec!["-c".to_owned(), script];
    let peer = Contender {
        name: "GNU sort",
        settings: options,
        workload: &workload,
        task: Task::File,
        program: "sh",
        arguments,
    };
    bench.compare(&[batchbox::producing(&workload, "defaults", STEP)?.0, peer])
}
