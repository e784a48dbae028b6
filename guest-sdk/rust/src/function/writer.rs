//! A function on one item, as a writer.

use serde::Serialize;

use super::{Context, Function};
use crate::plugin::{self, Plugin};
use crate::{Chunk, Failure, Item, Output, Result, http, sql};

pub trait Writer: Function {
    fn start(context: &mut Context<Self>) -> Result<()>;
    fn write(context: &mut Context<Self>, items: &Chunk) -> Result<Vec<Failure>>;
    fn finish(context: &mut Context<Self>) -> Result<()>;
}

pub struct Writing<F: Writer>(Context<F>);

/// Not `()` even if the function has no state: that a state was saved shows that `start` has run.
#[derive(serde::Deserialize, Serialize)]
#[serde(transparent)]
pub struct Started<T>(T);

impl<F: Writer> Plugin for Writing<F> {
    type Settings = F::Settings;
    type State = Started<F::State>;
    const STATE_VERSION: u32 = F::STATE_VERSION;
    const NEEDS: &'static [&'static str] = F::NEEDS;

    fn open(settings: F::Settings, state: Option<Self::State>) -> Result<Self> {
        let started = state.is_some();
        let mut context = Context::open(settings, state.map(|Started(state)| state))?;
        if !started {
            F::start(&mut context)?;
        }
        Ok(Self(context))
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        self.0.output.flush()?;
        self.0.checkpoint()
    }
}

impl<F: Writer> plugin::Writer for Writing<F> {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        F::write(&mut self.0, &items)
    }

    fn finish(&mut self) -> Result<()> {
        F::finish(&mut self.0)?;
        self.0.output.flush()
    }
}

#[inline(always)]
pub fn write<'a, I: Item<'a>>(
    items: &'a Chunk,
    output: &mut Output,
    mut function: impl FnMut(I, &mut Output) -> Result<()>,
) -> Result<Vec<Failure>> {
    let found = I::find(items)?;
    let mut write = |row| sql::one_item(|| output.all_or_nothing(|output| function(I::get(&found, row)?, output)));
    let failure = |item| {
        let _current_item = http::CurrentItem::enter(item);
        write(item as usize).map(|written| written.err().map(|error| Failure { item, error })).transpose()
    };
    (0..items.len).filter_map(failure).collect()
}
