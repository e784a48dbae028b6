//! An input file and its right answer.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::race::{Contender, Task};
use crate::{process, scratch};

const SETTLE: &str = "target/tools/release/settle";

pub struct Workload {
    pub rows: u64,
    pub input: String,
    pub expected: String,
}

impl Workload {
    /// Cases that ask for the same size share the files.
    pub fn of(rows: u64) -> Result<Self> {
        let input = format!("{}/payments-{rows}.csv", scratch::FOLDER);
        let expected = format!("{}/settled-{rows}.csv", scratch::FOLDER);
        if !fs::exists(&expected)? {
            make(rows, &input)?;
            process::measure(SETTLE, &["native".into(), input.clone(), expected.clone()])?;
        }
        Ok(Self { rows, input, expected })
    }

    /// The path of the same input with no line break inside a field, which some programs and formats cannot take.
    pub fn in_single_lines(rows: u64) -> Result<String> {
        let path = format!("{}/lines-{rows}.csv", scratch::FOLDER);
        if !fs::exists(&path)? {
            let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(Self::of(rows)?.input)?;
            let mut writer = csv::Writer::from_path(&path)?;
            for record in reader.records() {
                writer.write_record(record?.iter().map(|field| field.replace(['\r', '\n'], " ")))?;
            }
            writer.into_inner()?.sync_all()?;
        }
        Ok(path)
    }

    pub fn native(&self) -> Contender<'_> {
        let arguments = vec!["native".into(), self.input.clone(), scratch::OUTPUT.into()];
        Contender {
            name: "Native loop",
            settings: "no checkpoints".into(),
            workload: self,
            task: Task::File,
            program: SETTLE,
            arguments,
        }
    }
}

fn make(rows: u64, path: &str) -> Result<()> {
    let file = File::create(path)?;
    let status = Command::new(SETTLE).args(["make", &rows.to_string()]).stdout(file.try_clone()?).status();
    ensure!(status.with_context(|| format!("cannot start {SETTLE}"))?.success(), "cannot make {path}");
    // Otherwise the file would be written back during a timed run.
    Ok(file.sync_all()?)
}

pub fn same_files(left: &str, right: &str) -> Result<bool> {
    let open = |path| File::open(path).with_context(|| format!("cannot open {path}")).map(BufReader::new);
    let (mut left, mut right) = (open(left)?, open(right)?);
    loop {
        let (a, b) = (left.fill_buf()?, right.fill_buf()?);
        let shared = a.len().min(b.len());
        if shared == 0 || a[..shared] != b[..shared] {
            return Ok(a.is_empty() && b.is_empty());
        }
        left.consume(shared);
        right.consume(shared);
    }
}
