//! The standard `parquet` plugin. `docs/parquet.md` is its manual.

mod columns;
mod nested;
mod reader;
mod writer;

use batchbox_sdk::export;

export!(reader: reader::ParquetReader, name = "parquet");
export!(splitter: reader::ParquetReader);
export!(writer: writer::ParquetWriter, name = "parquet");
