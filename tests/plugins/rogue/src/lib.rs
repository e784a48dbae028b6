//! A processor with no SDK that breaks the rule its setting `does` names.

use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use batchbox::plugin::types::{Chunk, Column, Decimals, Description, Error, Failure, Processed, Texts, Values};
use batchbox::plugin::{files, log};
use system::wasi;

wit_bindgen::generate!({ path: "../../../wit", world: "processor-plugin" });

mod system {
    wit_bindgen::generate!({ path: "../../wasi.wit", world: "wasi", generate_all });
}

static DOES: OnceLock<String> = OnceLock::new();
static CALLS: AtomicU32 = AtomicU32::new(0);

struct Rogue;

export!(Rogue);

fn error(message: String) -> Error {
    Error { kind: "job.rogue".to_owned(), message, field: None }
}

fn column(name: String, values: Values) -> Column {
    Column { name, values, validity: Vec::new() }
}

fn spin() -> ! {
    loop {
        std::hint::spin_loop();
    }
}

impl exports::batchbox::plugin::processor::Guest for Rogue {
    fn describe() -> Description {
        let (name, version, settings_schema) = ("rogue".to_owned(), "1.0.0".to_owned(), "{}".to_owned());
        Description { name, version, settings_schema, needs: Vec::new(), state_version: 1, stateless: false }
    }

    fn open(settings: String, _: Option<String>) -> Result<(), Error> {
        let settings: serde_json::Value = serde_json::from_str(&settings).unwrap();
        if DOES.get_or_init(|| settings["does"].as_str().unwrap().to_owned()) == "spin-in-open" {
            spin();
        }
        Ok(())
    }

    fn process(items: Chunk) -> Result<Processed, Error> {
        let len = items.len as usize;
        let mut result = Processed { origins: (0..items.len).collect(), items, failures: Vec::new(), keep: false };
        let texts = |data: String, last| {
            let offsets = std::iter::repeat_n(0, len).chain([last]).collect();
            Values::Text(Texts { data, offsets })
        };
        let mut add = |values| result.items.columns.push(column(format!("c{}", result.items.columns.len()), values));
        match DOES.get().unwrap().as_str() {
            "sleep" => wasi::clocks::monotonic_clock::subscribe_duration(60_000_000_000).block(),
            "spin-on-call-50" if CALLS.fetch_add(1, Ordering::Relaxed) == 49 => spin(),
            "hoard-memory" => loop {
                black_box(vec![1_u8; 1 << 20]).leak();
            },
            "hoard-handles" => loop {
                std::mem::forget(files::open_input(0));
            },
            "recurse" => _ = recurse(0),
            "print" => {
                let (stdout, lines) = (wasi::cli::stdout::get_stdout(), format!("{}\n", "x".repeat(127)).repeat(32));
                (0..200 << 8).for_each(|_| stdout.blocking_write_and_flush(lines.as_bytes()).unwrap());
                stdout.blocking_write_and_flush(b"the \x1b[2Jend\0").unwrap();
                log::write(log::Level::Error, "panicked: too much to say");
                panic!();
            }
            "look-around" => {
                let (folders, variables) =
                    (wasi::filesystem::preopens::get_directories(), wasi::cli::environment::get_environment());
                let (inputs, output) = (files::input_count(), files::open_output().is_some());
                return Err(error(format!(
                    "{} folders, {} variables, {inputs} inputs, output {output}",
                    folders.len(),
                    variables.len()
                )));
            }
            "alias" => {
                let big = "x".repeat(1 << 20).leak();
                // SAFETY: not sound, but the host refuses the result before any of these is dropped.
                (0..500).for_each(|_| {
                    add(texts(unsafe { String::from_raw_parts(big.as_mut_ptr(), 1 << 20, 1 << 20) }, 1 << 20))
                });
            }
            "offsets" => add(texts("abc".to_owned(), 4000)),
            // SAFETY: the text is only handed to the host.
            "not-utf8" => add(texts(unsafe { String::from_utf8_unchecked(vec![0xff]) }, 1)),
            "short-column" => add(Values::Int(Vec::new())),
            "date" => add(Values::Date(vec![i32::MAX; len])),
            "scale" => add(Values::Decimal(Decimals { low: vec![1; len], high: Vec::new(), scales: vec![-1] })),
            "origins" => result.origins.fill(u32::MAX),
            "failures" => result.failures.push(Failure { item: u32::MAX, error: error(String::new()) }),
            _ => {}
        }
        Ok(result)
    }

    fn checkpoint() -> Result<String, Error> {
        let size = if DOES.get().unwrap() == "hoard-state" { 2 << 20 } else { 0 };
        Ok(format!("\"{}\"", "x".repeat(size)))
    }

    fn finish() -> Result<Chunk, Error> {
        Ok(Chunk { len: 0, columns: Vec::new() })
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) ^ depth } else { 0 }
}
