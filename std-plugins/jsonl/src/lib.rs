//! The standard `jsonl` plugin: a JSON object on each line. `docs/json.md` is its manual.

use batchbox_formats::json::{Parser, Settings, print};
use batchbox_formats::{Format, FormatReader, LineFormat, LinePlace, Record, Typing, broken, concatenated, input};
use batchbox_sdk::plugin::{Joiner, Plugin, Writer};
use batchbox_sdk::{Chunk, Error, Failure, Lines, Output, Piece, Result, Written, export};

export!(reader: FormatReader<Jsonl>, name = "jsonl");
export!(splitter: FormatReader<Jsonl>);
export!(writer: JsonlWriter, name = "jsonl");
export!(joiner: JsonlWriter);

struct Jsonl(Lines);

impl Format for Jsonl {
    type Settings = Typing;
    type Place = LinePlace;

    fn typing(settings: &Typing) -> Result<Typing> {
        Ok(settings.clone())
    }

    fn open(_: &Typing, file: u32, place: LinePlace, end: Option<u64>) -> Result<Self> {
        Lines::open(input(file)?, None, place.offset, end, place.lines).map(Self)
    }

    fn next(&mut self, _: &Typing, record: &mut Record) -> Result<bool> {
        loop {
            record.line = self.0.number + 1;
            if !self.0.advance()? {
                return Ok(false);
            }
            let error = match self.0.line().map(str::trim_ascii) {
                Ok("") => continue,
                Ok(line) if record.line == 1 && (line.starts_with('[') || line == "{") => {
                    return Err(broken("this is one JSON document, not one on each line; the json plugin reads those"));
                }
                Ok(line) => match Parser::whole(line.as_bytes(), "line", record)? {
                    Ok(()) => return Ok(true),
                    Err(error) => error,
                },
                Err(error) => Error::new(error.kind, "the text is not UTF-8"),
            };
            record.reject(error, self.0.lossy());
            return Ok(true);
        }
    }

    fn place(&mut self, before: bool) -> LinePlace {
        LinePlace::of(&mut self.0, before)
    }
}

impl LineFormat for Jsonl {
    fn lines(&mut self) -> Option<&mut Lines> {
        Some(&mut self.0)
    }
}

struct JsonlWriter {
    settings: Settings,
    output: Output,
}

impl Plugin for JsonlWriter {
    type Settings = Settings;
    type State = ();
    const NEEDS: &'static [&'static str] = &["output"];

    fn open(settings: Settings, _: Option<()>) -> Result<Self> {
        Ok(Self { settings, output: Output::new() })
    }
}

impl Writer for JsonlWriter {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        let refused = print(&items, &self.settings, [b"", b"\n"], self.output.buffer())?;
        self.output.flush().map(|()| refused)
    }
}

impl Joiner for JsonlWriter {
    fn join(&mut self, partitions: Vec<Written>) -> Result<Vec<Piece>> {
        Ok(concatenated(&partitions))
    }
}
