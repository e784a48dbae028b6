//! The calls of each role in `wit/roles.wit`. What a guest returns is checked here, so the engine
//! can trust it.

use std::fmt;

use batchbox_items::{Chunk, Error, Failure, Piece, Processed, Records, Slice, Written};
use serde::{Deserialize, Serialize};

use super::instance::{Exports, Fallible, Instance};
use super::per_item::ItemProcessor;
use super::sheets::SheetProcessor;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Reader,
    Processor,
    Writer,
    Batchlet,
    Decider,
    Listener,
    CheckpointPolicy,
    Partitioner,
    Reducer,
}

impl Role {
    pub const ALL: [Self; 9] = [
        Self::Reader,
        Self::Processor,
        Self::Writer,
        Self::Batchlet,
        Self::Decider,
        Self::Listener,
        Self::CheckpointPolicy,
        Self::Partitioner,
        Self::Reducer,
    ];

    /// Whether it is a stage of a chunk step.
    pub fn handles_items(self) -> bool {
        matches!(self, Self::Reader | Self::Processor | Self::Writer)
    }

    /// The interfaces that a plugin can play the role by. The first has the role's name.
    pub(super) fn interfaces(self) -> &'static [&'static str] {
        match self {
            Self::Reader => &["reader"],
            Self::Processor => &["processor", "sheet-processor", "item-processor"],
            Self::Writer => &["writer"],
            Self::Batchlet => &["batchlet"],
            Self::Decider => &["decider"],
            Self::Listener => &["listener"],
            Self::CheckpointPolicy => &["checkpoint-policy"],
            Self::Partitioner => &["partitioner"],
            Self::Reducer => &["reducer"],
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.interfaces()[0])
    }
}

/// The functions that are particular to a role.
pub trait Calls: Sized + Send + 'static {
    const ROLE: Role;

    fn find(exports: &mut Exports<'_>) -> Result<Self, Error>;
}

pub(super) fn invalid(fault: impl fmt::Display) -> Error {
    Error::new("plugin.invalid", format!("the plugin returned a malformed result: {fault}"))
}

pub struct Reader {
    read: Fallible<(u32, u32), Records>,
    split: Option<Fallible<(u32,), Vec<Slice>>>,
}

impl Calls for Reader {
    const ROLE: Role = Role::Reader;

    fn find(exports: &mut Exports<'_>) -> Result<Self, Error> {
        Ok(Self { read: exports.get("read")?, split: exports.beside("splitter", "split")? })
    }
}

impl Instance<Reader> {
    pub fn read(&mut self, max_records: u32, max_bytes: u32) -> Result<Records, Error> {
        let records = self.cell.call(self.calls.read, (max_records, max_bytes))?;
        records.check(max_records).map_err(invalid).map(|()| records)
    }

    /// `sizes` are those of its inputs.
    pub fn split(&mut self, count: u32, sizes: &[u64]) -> Result<Vec<Slice>, Error> {
        // It may have to look at all of the input.
        self.cell.limits.time = self.cell.limits.time.saturating_mul(60);
        let slices = self.cell.call(self.calls.split.ok_or_else(|| invalid("it has no splitter"))?, (count,))?;
        Slice::check_all(&slices, count, sizes).map_err(invalid).map(|()| slices)
    }
}

pub enum Processor {
    Columns { process: Fallible<(&'static Chunk,), Processed>, finish: Fallible<(), Chunk> },
    Sheets(SheetProcessor),
    Items(ItemProcessor),
}

impl Calls for Processor {
    const ROLE: Role = Role::Processor;

    fn find(exports: &mut Exports<'_>) -> Result<Self, Error> {
        Ok(match exports.interface {
            "processor" => Self::Columns { process: exports.get("process")?, finish: exports.get("finish")? },
            "sheet-processor" => Self::Sheets(SheetProcessor::find(exports)?),
            _ => Self::Items(ItemProcessor::find(exports)?),
        })
    }
}

impl Instance<Processor> {
    /// Returns several results if the outputs do not all have the same columns. Their items have
    /// the kept fields already.
    pub fn process(&mut self, items: &Chunk) -> Result<Vec<Processed>, Error> {
        let mut processed = match &mut self.calls {
            Processor::Items(processor) => return processor.process(&mut self.cell, items),
            Processor::Sheets(processor) => processor.process(&mut self.cell, items)?,
            Processor::Columns { process, .. } => self.cell.call(*process, (items,))?,
        };
        processed.check(items.len).map_err(invalid)?;
        if processed.keep {
            processed.items = processed.items.keeping(items, &processed.origins);
        }
        Ok(vec![processed])
    }

    pub fn finish(&mut self) -> Result<Vec<Chunk>, Error> {
        match &self.calls {
            Processor::Items(processor) => processor.finish(&mut self.cell),
            Processor::Sheets(processor) => processor.finish(&mut self.cell).map(|items| vec![items]),
            Processor::Columns { finish, .. } => {
                let items = self.cell.call(*finish, ())?;
                items.check().map_err(invalid).map(|()| vec![items])
            }
        }
    }
}

pub struct Writer {
    write: Fallible<(&'static Chunk,), Vec<Failure>>,
    finish: Fallible<(), ()>,
    join: Option<Fallible<(&'static [Written],), Vec<Piece>>>,
}

impl Calls for Writer {
    const ROLE: Role = Role::Writer;

    fn find(exports: &mut Exports<'_>) -> Result<Self, Error> {
        Ok(Self {
            write: exports.get("write")?,
            finish: exports.get("finish")?,
            join: exports.beside("joiner", "join")?,
        })
    }
}

impl Instance<Writer> {
    pub fn write(&mut self, items: &Chunk) -> Result<Vec<Failure>, Error> {
        let refused = self.cell.call(self.calls.write, (items,))?;
        Failure::check_all(&refused, items.len).map_err(invalid).map(|()| refused)
    }

    pub fn finish(&mut self) -> Result<(), Error> {
        self.cell.call(self.calls.finish, ())
    }

    pub fn join(&mut self, partitions: &[Written]) -> Result<Vec<Piece>, Error> {
        let pieces = self.cell.call(self.calls.join.ok_or_else(|| invalid("it has no joiner"))?, (partitions,))?;
        Piece::check_all(&pieces, partitions).map_err(invalid).map(|()| pieces)
    }
}

pub struct Batchlet(Fallible<(), Option<String>>);

impl Calls for Batchlet {
    const ROLE: Role = Role::Batchlet;

    fn find(exports: &mut Exports<'_>) -> Result<Self, Error> {
        exports.get("run").map(Self)
    }
}

impl Instance<Batchlet> {
    pub fn run(&mut self) -> Result<Option<String>, Error> {
        self.cell.call(self.calls.0, ())
    }
}
