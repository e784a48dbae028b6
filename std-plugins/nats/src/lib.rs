//! The standard `nats` plugin: a JSON object in each message of a JetStream stream. `docs/queues.md` is its manual.

mod reader;
mod writer;

use batchbox_formats::FormatReader;
use batchbox_sdk::export;

export!(reader: FormatReader<reader::Messages>, name = "nats");
export!(writer: writer::Publisher, name = "nats");
