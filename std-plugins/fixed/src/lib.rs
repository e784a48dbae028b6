//! The standard `fixed` plugin: lines whose fields go by position. `docs/fixed.md` is its manual.

mod layout;
mod reader;
mod writer;

use batchbox_formats::FormatReader;
use batchbox_sdk::export;

export!(reader: FormatReader<reader::Fixed>, name = "fixed");
export!(splitter: FormatReader<reader::Fixed>);
export!(writer: writer::FixedWriter, name = "fixed");
export!(joiner: writer::FixedWriter);
