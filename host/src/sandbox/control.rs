//! The calls of the roles in `wit/control.wit`.

use batchbox_items::{ChunkSoFar, Error, Event, Json, Outcome, PartitionOutcome};

use super::instance::{Exports, Fallible, Instance};
use super::roles::{Calls, Role};

/// A role whose work is one call.
macro_rules! asked {
    ($($role:ident.$call:ident($question:ty) -> $answer:ty;)*) => {$(
        pub struct $role(Fallible<($question,), $answer>);

        impl Calls for $role {
            const ROLE: Role = Role::$role;

            fn find(exports: &mut Exports<'_>) -> Result<Self, Error> {
                exports.get(stringify!($call)).map(Self)
            }
        }

        impl Instance<$role> {
            pub fn $call(&mut self, question: $question) -> Result<$answer, Error> {
                self.cell.call(self.calls.0, (question,))
            }
        }
    )*};
}

asked! {
    Decider.decide(Vec<Outcome>) -> String;
    CheckpointPolicy.more(ChunkSoFar) -> u32;
    Partitioner.plan(u32) -> Vec<Json>;
    Reducer.reduce(Vec<PartitionOutcome>) -> Option<String>;
}

pub struct Listener {
    events: Fallible<(), Vec<String>>,
    notify: Fallible<(&'static Event,), Option<String>>,
}

impl Calls for Listener {
    const ROLE: Role = Role::Listener;

    fn find(exports: &mut Exports<'_>) -> Result<Self, Error> {
        Ok(Self { events: exports.get("events")?, notify: exports.get("notify")? })
    }
}

impl Instance<Listener> {
    pub fn events(&mut self) -> Result<Vec<String>, Error> {
        self.cell.call(self.calls.events, ())
    }

    pub fn notify(&mut self, event: &Event) -> Result<Option<String>, Error> {
        self.cell.call(self.calls.notify, (event,))
    }
}
