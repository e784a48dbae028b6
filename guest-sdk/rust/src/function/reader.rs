//! A function that returns the next item, as a reader.

use batchbox_text::{Cursor, Position};
use serde::{Deserialize, Serialize};

use super::{Context, Function};
use crate::glue::save;
use crate::plugin::{self, Plugin};
use crate::{Chunk, Column, Error, Input, Item, Records, Result, Type, Unreadable, Value};

pub trait Reader: Function {
    /// Pushes the next item, and returns whether there was one.
    fn next(context: &mut Context<Self>, items: &mut Chunk) -> Result<bool>;
}

pub fn push_read<'a, T: Item<'a>>(read: Result<Option<T>>, items: &mut Chunk) -> Result<bool> {
    if items.columns.is_empty() {
        items.columns = T::columns(0);
    }
    let Some(item) = read? else { return Ok(false) };
    item.push(&mut items.columns);
    items.len += 1;
    Ok(true)
}

pub struct Reading<F: Reader> {
    context: Context<F>,
    /// How many were met, which is a record's place if there is no file.
    records: i64,
    /// Whether the function has ended the current file. It is then not asked again, wherever the chunk ends.
    ended: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Saved<T> {
    records: i64,
    input: Position,
    state: T,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ended: bool,
}

impl<F: Reader> Plugin for Reading<F> {
    type Settings = F::Settings;
    type State = Saved<F::State>;
    const STATE_VERSION: u32 = F::STATE_VERSION;
    const NEEDS: &'static [&'static str] = F::NEEDS;

    fn open(settings: F::Settings, saved: Option<Self::State>) -> Result<Self> {
        let (records, position, ended) =
            saved.as_ref().map(|saved| (saved.records, saved.input, saved.ended)).unwrap_or_default();
        let context = Context::open(settings, saved.map(|saved| saved.state))?;
        Ok(Self { context: Context { input: Input(Cursor::at(position)), ..context }, records, ended })
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        Ok(Saved {
            records: self.records,
            input: self.context.input.0.position(),
            state: &self.context.state,
            ended: self.ended,
        })
    }
}

impl<F: Reader> Reading<F> {
    const HAS_FILE: bool = !F::NEEDS.is_empty();

    fn place(&self) -> i64 {
        if Self::HAS_FILE { self.context.input.line_number() } else { self.records + 1 }
    }

    fn source(&self) -> String {
        self.context.input.0.file_name().unwrap_or_default()
    }

    /// Differs after a call of the function if the call moved on.
    fn progress(&self) -> Result<String> {
        save(&(self.context.input.line_number(), &self.context.state))
    }

    fn fatal(&self, error: Error) -> Error {
        let place = if Self::HAS_FILE { format!("{} line", self.source()) } else { "record".to_owned() };
        Error { message: format!("{place} {}: {}", self.place(), error.message), ..error }
    }
}

impl<F: Reader> plugin::Reader for Reading<F> {
    fn read(&mut self, max_records: usize, max_bytes: usize) -> Result<Records> {
        let (mut items, mut unreadable) = (Chunk::default(), Vec::new());
        let mut places = Column::new(if Self::HAS_FILE { "line" } else { "record" }, Type::Int, 0);
        let (mut failed, mut bad_bytes) = (false, 0);
        while places.len() < max_records && items.size() * usize::from(items.len > 0) + bad_bytes < max_bytes {
            // A function that is stuck fails again at once. So it is enough to watch the call after
            // a failure, and the chunk's last call, which has none after it.
            let before = (failed || places.len() + 1 == max_records).then(|| self.progress()).transpose()?;
            let outcome = if self.ended { Ok(false) } else { F::next(&mut self.context, &mut items) };
            (failed, self.ended) = (outcome.is_err(), matches!(outcome, Ok(false)));
            match outcome {
                Ok(true) => {}
                Ok(false) if places.is_empty() && self.context.input.next_file() => {
                    self.ended = false;
                    continue;
                }
                Ok(false) => break,
                Err(error) if error.is("transient") || error.is("job") => return Err(self.fatal(error)),
                Err(error) if before == Some(self.progress()?) => {
                    let repeated = |last: &Unreadable| last.index as usize + 1 == places.len() && last.error == error;
                    self.records -= i64::from(unreadable.last().is_some_and(repeated));
                    return Err(self.fatal(error));
                }
                Err(error) => {
                    let content = save(&self.context.input.0.last_line())?;
                    bad_bytes += content.len();
                    unreadable.push(Unreadable { index: places.len() as u32, error, content });
                }
            }
            places.push(Value::Int(self.place()));
            self.records += 1;
        }
        Ok(Records { items, unreadable, source: self.source(), places })
    }
}
