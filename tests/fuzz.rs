//! Seeded damage to files that we parse. `FUZZ` says how many of each kind.

use std::fs;

use fastrand::Rng;

use crate::formats::{FORMATS, TYPES, awkward_rows, reader, writer};
use crate::support::{Outcome, Place, ROOT};

const ROW_COUNT: u32 = 12;

const PIECES: [&[u8]; 24] = [
    b"\"",
    b"\\",
    b"\n",
    b"\r",
    b",",
    b"\0",
    b"\xff",
    b"\xe6\xbc",
    b"<",
    b"</",
    b"&#x",
    b"<![CDATA[",
    b"<!--",
    b"{",
    b"]",
    b"\\ud800",
    b"1e999",
    b"-",
    b"99999999999999999999999999999999999999999",
    b"${",
    b"}",
    b"=",
    b"0",
    b" ",
];

fn seeds() -> impl Iterator<Item = u64> {
    0..std::env::var("FUZZ").map_or(25, |count| count.parse().unwrap())
}

fn damaged(mut bytes: Vec<u8>, seed: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(seed);
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        let end = bytes.len().min(at + random.choice([0, 0, 1, 1, 3, 20, 400]).unwrap());
        let piece = match random.u8(..5) {
            0 => Vec::new(),
            1 => vec![random.u8(..)],
            2 => bytes[random.usize(..=at)..at].to_vec(),
            _ => random.choice(PIECES).unwrap().to_vec(),
        };
        bytes.splice(at..end, piece);
    }
    bytes
}

#[track_caller]
fn assert_no_crash(outcome: &Outcome, case: &str) {
    let has_crashed = ["panicked", "[plugin.", "[limit."].iter().any(|sign| outcome.stderr.contains(sign));
    assert!(matches!(outcome.code, Some(0..=2)) && !has_crashed, "{case}: {}", outcome.stderr);
}

#[derive(Debug, PartialEq)]
enum ReadResult {
    Completed { output: String, skipped_count: i64 },
    Failed { error: String },
}

/// Converts the file `damaged` to JSON Lines. `step_lines` has the reader.
fn read_in_chunks(place: &Place, step_lines: &str, chunk_size: u32, case: &str) -> ReadResult {
    let lines =
        format!("{step_lines}\n{}chunk-size = {chunk_size}\nskip = {{ limit = 1000 }}", writer("jsonl", "out", ""));
    let outcome = place.step(&lines).json("run job.toml --new");
    assert_no_crash(&outcome, case);
    if outcome.code == Some(0) {
        return ReadResult::Completed { output: place.read("out"), skipped_count: outcome.number("/steps/0/skipped") };
    }
    let error = outcome.json["error"].as_str().unwrap_or_default().to_owned();
    let names_input = error.contains("/damaged") || error.ends_with("[job.columns]");
    let blames_input = outcome.code == Some(1) && error.starts_with("step work: reader ") && names_input;
    assert!(blames_input, "{case}: the run failed for another cause than the damaged file: {}", outcome.stderr);
    ReadResult::Failed { error }
}

/// Reads the file `whole`, and damaged copies of it, in chunks of 1 and of 1,000. `whole` has [`ROW_COUNT`] records.
fn fuzz_reader(place: &Place, format: &str, step_lines: &str) {
    let read = |bytes: Vec<u8>, case: &str| {
        place.write("damaged", bytes);
        let [small, large] = [1, 1000].map(|chunk_size| read_in_chunks(place, step_lines, chunk_size, case));
        assert_eq!(small, large, "{case}: the result depends on the chunk size");
        small
    };
    let whole = fs::read(place.path("whole")).unwrap();
    let intact = read(whole.clone(), &format!("{format}, undamaged"));
    let has_all_rows =
        matches!(&intact, ReadResult::Completed { output, .. } if output.lines().count() == ROW_COUNT as usize);
    assert!(has_all_rows, "{format}: the undamaged file does not give {ROW_COUNT} items: {intact:?}");

    let results: Vec<_> =
        seeds().map(|seed| read(damaged(whole.clone(), seed), &format!("{format}, seed {seed}"))).collect();
    let is_compared = |result: &ReadResult| matches!(result, ReadResult::Completed { .. }) && *result != intact;
    assert!(results.iter().any(is_compared), "{format}: no damaged file completed with other items or skips");
}

/// Returns a directory with the file `whole` in this format.
fn write_whole_file(format: &str, writer_settings: &str) -> Place {
    let place = Place::with_repository(None);
    place.write("in.csv", awkward_rows(ROW_COUNT));
    place.step(&(reader("csv", "in.csv", TYPES) + &writer(format, "whole", writer_settings))).run().completes();
    place
}

/// Parquet and xlsx are parsed by libraries.
#[test]
fn a_damaged_file_crashes_no_reader_and_reads_the_same_in_any_chunks() {
    for (format, writer_settings, reader_settings) in &FORMATS[..5] {
        fuzz_reader(&write_whole_file(format, writer_settings), format, &reader(format, "damaged", reader_settings));
    }
}

#[test]
#[should_panic(expected = "the run failed for another cause than the damaged file")]
fn the_fuzzing_detects_runs_that_all_fail_for_another_cause() {
    fuzz_reader(&write_whole_file("csv", ""), "csv", &reader("csv", "missing", TYPES));
}

#[test]
#[should_panic(expected = "the undamaged file does not give 12 items")]
fn the_fuzzing_detects_a_reader_that_rejects_every_file() {
    fuzz_reader(&write_whole_file("csv", ""), "json", &reader("json", "damaged", TYPES));
}

#[test]
fn a_damaged_job_file_crashes_nothing() {
    let place = Place::with_repository(None);
    let jobs = glob::glob(ROOT.join("sample-plugins/*/job.[tx]*").to_str().unwrap()).unwrap().map(Result::unwrap);
    let jobs: Vec<_> = jobs.collect();
    for seed in seeds().flat_map(|seed| [2 * seed, 2 * seed + 1]) {
        let job = &jobs[seed as usize % jobs.len()];
        let name = job.file_name().unwrap().to_str().unwrap();
        let outcome = place.write(name, damaged(fs::read(job).unwrap(), seed)).typed(&format!("check {name}"));
        assert_no_crash(&outcome, &format!("seed {seed}"));
        // The samples' inputs are absent, so a job that is still valid is refused for one of those.
        let names_cause = outcome.stderr.contains(name) || outcome.stderr.contains("No such file");
        assert!(outcome.code == Some(2) && names_cause, "seed {seed}: {}{}", outcome.stdout, outcome.stderr);
    }
}
