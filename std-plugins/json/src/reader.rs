//! The reader, which holds one element at a time.

use std::io::BufRead;

use batchbox_formats::json::{Parser, Stop};
use batchbox_formats::{Format, Offset, Record, Stream, Typing, broken};
use batchbox_sdk::{Result, same_name, settings, state};

#[settings]
pub struct Settings {
    /// Where the array is, if it is not the whole file: the names of the members around it, as in `data.items`.
    path: Option<String>,
    #[serde(flatten)]
    typing: Typing,
}

#[state]
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    #[default]
    Before,
    /// After an element.
    Inside,
    After,
}

#[state]
#[derive(Clone, Copy)]
pub struct Place {
    offset: Offset,
    stage: Stage,
}

pub struct Array {
    stream: Stream,
    before: Place,
    after: Place,
}

impl Array {
    /// Gives `parse` more of the file until that is enough, and passes what it has parsed.
    #[inline(always)]
    fn parse<T>(&mut self, mut parse: impl FnMut(&mut Parser) -> Result<T, Stop>) -> Result<Option<T>> {
        loop {
            let mut parser = Parser::new(self.stream.rest());
            match (parse(&mut parser), parser.at) {
                (Ok(parsed), length) => {
                    self.stream.consume(length);
                    return Ok(Some(parsed));
                }
                (Err(Stop::Short), _) if self.stream.more()? => {}
                (Err(Stop::Short), _) => return Ok(None),
                (Err(Stop::Bad(cause)), _) => return Err(broken(cause)),
                (Err(Stop::Fatal(error)), _) => return Err(error),
            }
        }
    }

    #[inline(always)]
    fn require<T>(&mut self, parse: impl FnMut(&mut Parser) -> Result<T, Stop>) -> Result<T> {
        self.parse(parse)?.ok_or_else(|| broken("the file ends before its array does"))
    }

    /// Passes all up to the first element, and returns whether there is one.
    fn enter(&mut self, path: Option<&str>) -> Result<bool> {
        match self.parse(|parser| parser.peek())? {
            None => return Err(broken("the file is empty, where an array with no items would be []")),
            Some(b'{') if path.is_none() => {
                return Err(broken(
                    r#"the file holds an object; name its array, as in path = "items", or use the jsonl plugin"#,
                ));
            }
            _ => {}
        }
        for wanted in path.iter().flat_map(|path| path.split('.')) {
            self.require(|parser| parser.take(b"{", &format!("an object with `{wanted}`")))?;
            while !self.require(|parser| {
                parser.name(&mut Vec::new()).map(|name| same_name(&String::from_utf8_lossy(name), wanted))
            })? {
                self.require(|parser| {
                    parser.value(&mut Vec::new()).and_then(|_| parser.take(b",", &format!("a member `{wanted}`")))
                })?;
                self.stream.mark();
            }
        }
        self.require(|parser| parser.take(b"[", "an array"))?;
        let is_empty = self.require(|parser| parser.peek())? == b']';
        self.stream.consume(is_empty.into());
        Ok(!is_empty)
    }
}

impl Format for Array {
    type Settings = Settings;
    type Place = Place;

    fn typing(settings: &Settings) -> Result<Typing> {
        Ok(settings.typing.clone())
    }

    fn open(_: &Settings, file: u32, place: Place, _: Option<u64>) -> Result<Self> {
        Ok(Self { stream: Stream::open(file, place.offset, |_| Ok(None))?, before: place, after: place })
    }

    fn next(&mut self, settings: &Settings, record: &mut Record) -> Result<bool> {
        (self.before, record.line) = (self.after, self.after.offset.lines + 1);
        let more = match self.after.stage {
            Stage::Before => self.enter(settings.path.as_deref())?,
            Stage::Inside => {
                self.require(|parser| {
                    parser.take(b",]", "`,` or `]`").and_then(|byte| if byte == b',' { parser.peek() } else { Ok(0) })
                })? != 0
            }
            Stage::After => return Ok(false),
        };
        record.line = self.stream.mark().lines + 1;
        if more {
            self.require(|parser| {
                record.clear();
                parser.record(record)
            })?;
        } else if settings.path.is_none() && self.parse(|parser| parser.peek())?.is_some() {
            return Err(broken("the file goes on after its array"));
        }
        self.after = Place { offset: self.stream.mark(), stage: if more { Stage::Inside } else { Stage::After } };
        Ok(more)
    }

    fn place(&mut self, before: bool) -> Place {
        let place = if before { self.before } else { self.after };
        self.stream.consumed(place.offset);
        place
    }
}
