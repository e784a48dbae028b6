//! The standard `json` plugin: an array of objects. `docs/json.md` is its manual.

mod reader;
mod writer;

use batchbox_formats::FormatReader;
use batchbox_sdk::export;

export!(reader: FormatReader<reader::Array>, name = "json");
export!(writer: writer::JsonWriter, name = "json");
export!(joiner: writer::JsonWriter);
