//! JSON objects as records, for the `json` and `jsonl` plugins.

mod parse;
mod print;

pub use parse::{Parser, Stop};
pub use print::{Settings, print};
