//! The scratch folder. It is left behind only by a failure, as the evidence.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, ensure};

pub const FOLDER: &str = "target/bench";

/// Holds one run's output and repository, and is emptied before each run.
pub const RUN: &str = "target/bench/run";
pub const OUTPUT: &str = "target/bench/run/settled.csv";

pub fn create() -> Result<()> {
    ensure!(Path::new("bench/Cargo.toml").exists(), "run this from the root of the repository");
    empty(FOLDER)
}

pub fn remove() -> Result<()> {
    Ok(fs::remove_dir_all(FOLDER)?)
}

pub fn reset_run() -> Result<()> {
    // Some file systems are slow to create files after many were deleted, so those wait until the end.
    if fs::read_dir(RUN).is_ok_and(|entries| entries.count() > 100) {
        fs::rename(RUN, format!("{RUN}-{}", fastrand::u64(..)))?;
    }
    empty(RUN)?;
    // Otherwise the next contender's first sync would pay for deleting the last one's output.
    Ok(File::open(FOLDER)?.sync_all()?)
}

fn empty(folder: &str) -> Result<()> {
    if Path::new(folder).exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}
