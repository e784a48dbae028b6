//! The settle workload: its input, and its right answer from a plain native loop.

mod make;
mod native;

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

const PAYMENT_COLUMNS: [&str; 7] = ["id", "account", "booked", "amount", "currency", "merchant", "status"];

/// Makes and settles card payments
#[derive(Parser)]
#[command(name = "settle")]
enum Verb {
    /// Write random payments to standard output, as CSV
    Make {
        rows: u64,
        #[arg(default_value_t = 1)]
        seed: u64,
    },
    /// Settle payments on one thread, with no sandbox and no checkpoints
    Native { input: PathBuf, output: PathBuf },
}

fn main() -> Result<()> {
    match Verb::parse() {
        Verb::Make { rows, seed } => make::payments(rows, seed, io::stdout().lock()),
        Verb::Native { input, output } => native::settle(&input, &output),
    }
}
