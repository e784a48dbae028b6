//! End-to-end tests: each runs the real binary in a folder of its own.
//!
//! Unless a test says otherwise, its input is the ids 1 to 100, in chunks of 10. A name that starts
//! with `rule_N` tests that rule of `docs/rules.md`. One that starts with `fN` is a kind of fault that
//! other batch systems have shipped.

mod awkward;
mod campaign;
mod check;
mod chunks;
mod command_line;
mod crashes;
mod csv_files;
mod flows;
mod formats;
mod fuzz;
mod hosting;
mod import;
mod integrity;
mod job_file;
mod languages;
mod life_cycle;
mod listeners;
mod locks;
mod manual;
mod order;
mod outside;
mod partitions;
mod plugin_store;
mod plugin_test;
mod queues;
mod released;
mod repository;
mod restart;
mod samples;
mod sandbox;
mod skip_and_retry;
mod split;
mod sql;
mod standard_processors;
mod support;
mod swap;
mod units;
mod workers;
