//! The standard `xml` plugin: an element for each item. `docs/xml.md` is its manual.

mod plain;
mod reader;
mod tree;
mod writer;

use batchbox_formats::FormatReader;
use batchbox_sdk::export;

export!(reader: FormatReader<reader::Xml>, name = "xml");
export!(writer: writer::XmlWriter, name = "xml");
export!(joiner: writer::XmlWriter);
