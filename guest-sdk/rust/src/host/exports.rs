//! Each exported interface, for any plugin that has its trait.

use crate::glue::{Exported, checkpoint, describe, open, with};
use crate::plugin::{Batchlet, Control, Joiner, Processor, Reader, Splitter, Writer};
use crate::{
    Chunk, ChunkSoFar, Description, Event, Failure, Json, Outcome, PartitionOutcome, Piece, Processed, Records, Result,
    Slice, Written,
};

macro_rules! role {
    ($module:ident: $role:path { $($calls:item)* }) => {
        impl<E: Exported<Plugin: $role>> super::$module::Guest for E {
            fn describe() -> Description {
                describe::<E>()
            }

            fn open(settings: Json, state: Option<Json>) -> Result<()> {
                open::<E>(&settings, state.as_deref())
            }

            $($calls)*
        }
    };
}

macro_rules! control {
    ($module:ident, $call:ident($question:ty) -> $answer:ty $(, $more:item)?) => {
        role!($module: Control<$question, $answer> {
            fn $call(question: $question) -> Result<$answer> {
                with::<E, _>(|plugin| plugin.answer(question))
            }

            $($more)?
        });
    };
}

role!(reader: Reader {
    fn read(max_records: u32, max_bytes: u32) -> Result<Records> {
        with::<E, _>(|plugin| plugin.read(max_records as usize, max_bytes as usize))
    }

    fn checkpoint() -> Result<Json> {
        checkpoint::<E>()
    }
});

role!(processor: Processor {
    fn process(items: Chunk) -> Result<Processed> {
        with::<E, _>(|plugin| plugin.process(items))
    }

    fn checkpoint() -> Result<Json> {
        checkpoint::<E>()
    }

    fn finish() -> Result<Chunk> {
        with::<E, _>(Processor::finish)
    }
});

role!(writer: Writer {
    fn write(items: Chunk) -> Result<Vec<Failure>> {
        with::<E, _>(|plugin| plugin.write(items))
    }

    fn checkpoint() -> Result<Json> {
        checkpoint::<E>()
    }

    fn finish() -> Result<()> {
        with::<E, _>(Writer::finish)
    }
});

role!(batchlet: Batchlet {
    fn run() -> Result<Option<String>> {
        with::<E, _>(Batchlet::run)
    }
});

control!(decider, decide(Vec<Outcome>) -> String);
control!(checkpoint_policy, more(ChunkSoFar) -> u32);
control!(partitioner, plan(u32) -> Vec<Json>);
control!(reducer, reduce(Vec<PartitionOutcome>) -> Option<String>);
control!(
    listener,
    notify(Event) -> Option<String>,
    fn events() -> Result<Vec<String>> {
        Ok(E::Plugin::EVENTS.iter().map(ToString::to_string).collect())
    }
);

impl<E: Exported<Plugin: Splitter>> super::splitter::Guest for E {
    fn split(count: u32) -> Result<Vec<Slice>> {
        with::<E, _>(|plugin| plugin.split(count as usize))
    }
}

impl<E: Exported<Plugin: Joiner>> super::joiner::Guest for E {
    fn join(partitions: Vec<Written>) -> Result<Vec<Piece>> {
        with::<E, _>(|plugin| plugin.join(partitions))
    }
}
