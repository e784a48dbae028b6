//! Write Batchbox plugins in Rust.
//!
//! A plain function on a typed item is a whole processor:
//!
//! ```
//! use batchbox_sdk::prelude::*;
//!
//! #[derive(Item)]
//! struct Payment {
//!     amount: Decimal,
//! }
//!
//! #[derive(Item)]
//! struct Fee {
//!     fee: Decimal,
//! }
//!
//! #[processor(keep)]
//! fn charge(payment: Payment) -> Fee {
//!     Fee { fee: (payment.amount * Decimal::new(15, 3)).round(2, Rounding::HalfEven) }
//! }
//!
//! # fn main() {
//! assert_eq!(charge(Payment { amount: Decimal::from(10) }).fee.to_string(), "0.15");
//! # }
//! ```
//!
//! [`reader`], [`writer`] and [`batchlet`] work the same way. A plugin that wants whole chunks as
//! columns implements the traits in [`plugin`] instead. Off WebAssembly, files live in memory (see
//! `testing`), so `cargo test` runs a plugin's logic natively.

mod files;
#[doc(hidden)]
pub mod function;
#[doc(hidden)]
pub mod glue;
#[cfg_attr(target_arch = "wasm32", path = "host/wasm.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "host/native.rs")]
#[doc(hidden)]
pub mod host;
pub mod http;
mod item;
pub mod log;
pub mod plugin;
pub mod sql;
pub mod step;

pub use batchbox_items::*;
pub use batchbox_sdk_macros::{
    Item, batchlet, checkpoint_policy, decider, listener, partitioner, processor, reader, reducer, settings, state,
    writer,
};
pub use batchbox_text::{Encoding, Lines, Sequential, Source, Text};
pub use files::{Input, Output};
#[cfg(not(target_arch = "wasm32"))]
pub use host::testing;
pub use host::{InputFile, commands, input_count, open_input, queue, secrets};
pub use item::{Field, Item, JsonText};
pub use {schemars, serde, serde_json};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The settings of a plugin that has none.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// What most plugins need.
pub mod prelude {
    pub use crate::{
        ChunkSoFar, Date, Decimal, Error, Event, Input, Item, Outcome, Output, PartitionOutcome, Result, Rounding,
        Timestamp, batchlet, checkpoint_policy, decider, listener, log, partitioner, processor, reader, reducer,
        settings, sql, state, step, writer,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/rust-plugins.md")]
struct Manual;
