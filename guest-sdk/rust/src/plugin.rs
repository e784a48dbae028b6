//! Plugins that work on whole chunks. `wit/roles.wit` says when each method is called.
//!
//! Implement [`Plugin`] and one role for a type, and name it in [`export!`](crate::export).

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Chunk, Failure, Piece, Processed, Records, Result, Slice, Written};

/// What every role has.
pub trait Plugin: Sized + 'static {
    type Settings: DeserializeOwned + JsonSchema;

    /// All that survives a restart. `()` declares the plugin stateless.
    type State: Serialize + DeserializeOwned + 'static;

    /// Raise it when saved state of an earlier version would be misread.
    const STATE_VERSION: u32 = 1;

    /// The grants that the plugin cannot work without: `input`, `output`, `database` and so on; see `wit/types.wit`.
    const NEEDS: &'static [&'static str] = &[];

    /// `state` is `None` at the start of a step.
    fn open(settings: Self::Settings, state: Option<Self::State>) -> Result<Self>;

    /// Returns the state, or anything that serialises as it does. A stateless plugin is never asked.
    fn checkpoint(&mut self) -> Result<impl Serialize> {
        Err::<(), _>(crate::Error::new("job.state", "the plugin has state, but no `checkpoint`"))
    }
}

pub trait Reader: Plugin {
    /// Returning no records ends the input.
    fn read(&mut self, max_records: usize, max_bytes: usize) -> Result<Records>;
}

/// A reader whose input can be cut into partitions. Export it as `splitter` too.
pub trait Splitter: Reader {
    fn split(&mut self, count: usize) -> Result<Vec<Slice>>;
}

pub trait Processor: Plugin {
    fn process(&mut self, items: Chunk) -> Result<Processed>;

    /// Returns last items.
    fn finish(&mut self) -> Result<Chunk> {
        Ok(Chunk::default())
    }
}

pub trait Writer: Plugin {
    /// Returns the items that it refused.
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>>;

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A writer whose partitions can share one output. Export it as `joiner` too.
pub trait Joiner: Writer {
    fn join(&mut self, partitions: Vec<Written>) -> Result<Vec<Piece>>;
}

pub trait Batchlet: Plugin {
    /// May return the step's exit status.
    fn run(&mut self) -> Result<Option<String>>;
}

/// A role of `wit/control.wit`, which answers one kind of question. A decider, say, is a
/// `Control<Vec<Outcome>, String>`.
pub trait Control<Question, Answer>: Plugin {
    /// The events that a listener wants.
    const EVENTS: &'static [&'static str] = &[];

    fn answer(&mut self, question: Question) -> Result<Answer>;
}

/// Exports a [`Plugin`] in a role: `export!(reader: Ledger);`. It has the version of its crate, and
/// the name too unless `name = "…"` follows.
#[macro_export]
macro_rules! export {
    ($role:ident: $plugin:ty) => {
        $crate::export!($role: $plugin, name = env!("CARGO_PKG_NAME"));
    };
    ($role:ident: $plugin:ty, name = $name:expr) => {
        const _: () = {
            struct Component;

            impl $crate::glue::Exported for Component {
                type Plugin = $plugin;
                const NAME: &'static str = $name;
                const VERSION: &'static str = env!("CARGO_PKG_VERSION");
            }

            $crate::export_role!($role, Component);
        };
    };
}
