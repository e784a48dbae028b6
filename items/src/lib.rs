//! The values and columnar chunks that Batchbox and its plugins exchange.
//!
//! The host, the Rust SDK and the standard plugins all use this crate, so a value is parsed and
//! printed the same way everywhere. Its public records are those of `wit/types.wit`, field for field.

/// Declares a type of `wit/types.wit`. With the `host` feature, wasmtime can lift and lower it, and
/// checks it against the WIT of each component that it loads. A guest hands over a list of records of
/// plain numbers as it lies in memory, so such a record must be `repr(C)`.
macro_rules! wit {
    ($shape:ident, $(#[$meta:meta])* pub $keyword:ident $name:ident $body:tt) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        #[cfg_attr(
            feature = "host",
            derive(wasmtime::component::ComponentType, wasmtime::component::Lift, wasmtime::component::Lower),
            component($shape)
        )]
        pub $keyword $name $body
    };
}

mod append;
mod bulk_parse;
mod calls;
mod check;
mod chunk;
mod column;
mod control;
mod convert;
mod date;
mod decimal;
mod digits;
mod matching;
mod names;
mod notation;
mod number;
mod outside;
mod printed;
mod sql;
mod timestamp;
mod value;

pub use append::append;
pub use calls::{Description, Error, Failure, Json, Processed, Records, Unreadable};
pub use chunk::Chunk;
pub use column::{Blobs, Column, Decimals, Texts, Values};
pub use control::{ChunkSoFar, Counts, Event, Outcome, PartitionOutcome, Piece, Slice, Span, Written};
pub use date::Date;
pub use decimal::{Decimal, Rounding};
pub use matching::When;
pub use names::{find_name, same_name};
pub use notation::{DateOrder, DecimalMark, Notation, Parse, ParseError};
pub use outside::{Exit, Extent, Header, Incoming, Outgoing, Request, Response};
pub use printed::Printed;
pub use sql::{Reading, Rows, Table};
pub use timestamp::Timestamp;
pub use value::{Type, Value};
