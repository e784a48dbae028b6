//! A later probe, whose saved state has another layout. Its processor does not say so, and would
//! gladly start from zero. Its writer has a new state version.

use batchbox_sdk::plugin::{Plugin, Processor, Writer};
use batchbox_sdk::serde::Serialize;
use batchbox_sdk::{Chunk, Failure, NoSettings, Processed, Result, export, state};

#[state]
#[serde(default)]
struct State {
    total: i64,
}

struct Later<const VERSION: u32>(State);

impl<const VERSION: u32> Plugin for Later<VERSION> {
    type Settings = NoSettings;
    type State = State;
    const STATE_VERSION: u32 = VERSION;

    fn open(_: NoSettings, state: Option<State>) -> Result<Self> {
        Ok(Self(state.unwrap_or_default()))
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        Ok(&self.0)
    }
}

impl Processor for Later<1> {
    fn process(&mut self, items: Chunk) -> Result<Processed> {
        Ok(Processed { origins: (0..items.len).collect(), items, ..Processed::default() })
    }
}

impl Writer for Later<2> {
    fn write(&mut self, _: Chunk) -> Result<Vec<Failure>> {
        Ok(Vec::new())
    }
}

export!(processor: Later<1>, name = "probe");
export!(writer: Later<2>, name = "probe");
