//! The writer, which puts each element on a line of its own.

use batchbox_formats::json::{Settings, print};
use batchbox_sdk::plugin::{Joiner, Plugin, Writer};
use batchbox_sdk::serde::Serialize;
use batchbox_sdk::{Chunk, Failure, Output, Piece, Result, Span, Written};

const EMPTY: &str = "[]\n";
const END: &str = "\n]\n";

pub struct JsonWriter {
    settings: Settings,
    output: Output,
    has_items: bool,
}

impl Plugin for JsonWriter {
    type Settings = Settings;
    type State = bool;
    const NEEDS: &'static [&'static str] = &["output"];

    fn open(settings: Settings, has_items: Option<bool>) -> Result<Self> {
        Ok(Self { settings, output: Output::new(), has_items: has_items.unwrap_or(false) })
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        Ok(self.has_items)
    }
}

impl Writer for JsonWriter {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        let refused = print(&items, &self.settings, [b",\n", b""], self.output.buffer())?;
        if let (false, Some(first)) = (self.has_items, self.output.buffer().first_mut()) {
            (*first, self.has_items) = (b'[', true);
        }
        self.output.flush().map(|()| refused)
    }

    fn finish(&mut self) -> Result<()> {
        self.output.write(if self.has_items { END } else { EMPTY }).and_then(|()| self.output.flush())
    }
}

impl Joiner for JsonWriter {
    fn join(&mut self, partitions: Vec<Written>) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for (file, Written { size, .. }) in
            (0..).zip(partitions).filter(|(_, written)| written.size > EMPTY.len() as u64)
        {
            let before = if pieces.is_empty() { "[" } else { "," };
            pieces.extend([
                Piece::Bytes(before.into()),
                Piece::Copy(Span { file, start: 1, end: size - END.len() as u64 }),
            ]);
        }
        pieces.push(Piece::Bytes(if pieces.is_empty() { EMPTY } else { END }.into()));
        Ok(pieces)
    }
}
