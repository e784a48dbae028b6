//! The PostgreSQL client of jobs and of the repository. A URL means what it means to libpq, or is refused.
//!
//! - `parameters` merges the URL, the service file and the `PG…` variables; `config` validates the result.
//! - `startup` selects a host and `authentication` logs in, over a `socket` with `tls`.
//! - `wire` pipelines statements.
//!
//! The message codec and SCRAM are those of postgres-protocol. Its client, tokio-postgres 0.7.19, would be fast
//! enough: replaying the exchanges of `load` and `export` with it added 2% and 7% to the CPU time that those cases take
//! in the client and the server together. But it lacks what jobs need:
//!
//! - COPY and the description of parameters need a named statement (`s0`, `s1` and so on), which collides with
//!   those of other clients behind PgBouncer in transaction mode.
//! - It requests all results of the extended protocol in binary, so a type without a decoder cannot be read.
//! - It sends Sync after each statement, so a pipelined statement runs in autocommit if the BEGIN before it failed.
//! - It reads no `PG…` variable, service file or password file, and leaves certificate checks to its caller.

mod authentication;
mod certificate;
mod config;
mod error;
mod parameters;
mod password_file;
mod socket;
mod startup;
mod tls;
mod wire;

pub use config::Config;
pub use error::{Error, ServerError};
pub use parameters::Defaults;
pub use wire::{BINARY, Deadline, NO_VALUES, TEXT, Wire};
