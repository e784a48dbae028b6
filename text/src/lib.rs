//! Reading a plugin's input as text, from any point that a checkpoint names.
//!
//! The Rust SDK runs this inside the sandbox, and the host runs it for the other SDKs. So a line is the
//! same thing in every language.

mod cursor;
mod lines;
mod source;
mod window;

use batchbox_items::Error;

pub use cursor::{Cursor, Position};
pub use lines::Lines;
pub use source::{Sequential, Source};
pub use window::{Encoding, Text};

type Result<T> = std::result::Result<T, Error>;

/// An `input` of `wit/capabilities.wit`.
pub trait File: Send + Sync + 'static {
    fn name(&self) -> String;

    fn size(&self) -> u64;

    /// Returns `length` bytes from `offset`, or fewer at the end of the file.
    fn read(&self, offset: u64, length: u32) -> Vec<u8>;

    /// Says that the bytes before `end` are dealt with, and must not change before a restart.
    fn consumed(&self, end: u64);
}
