//! The adapter that feeds a `sheet-processor` from chunks.

use batchbox_items::{Chunk, Error, Failure, Processed};
use wasmtime::component::{ComponentType, Lift, TypedFunc};

use super::guest::Cell;
use super::instance::{Exports, Fallible};
use crate::capability::fields::{Field, Sheet};

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct ProcessedSheet {
    items: Sheet,
    origins: Vec<u32>,
    failures: Vec<Failure>,
    keep: bool,
}

type Takes = Option<Vec<Field>>;

pub struct SheetProcessor {
    takes: TypedFunc<(), (Takes,)>,
    /// What that has returned.
    taken: Option<Takes>,
    process: Fallible<(Sheet, Vec<Failure>), ProcessedSheet>,
    finish: Fallible<(), Sheet>,
}

impl SheetProcessor {
    pub fn find(exports: &mut Exports<'_>) -> Result<Self, Error> {
        let (takes, process, finish) = (exports.get("takes")?, exports.get("process")?, exports.get("finish")?);
        Ok(Self { takes, taken: None, process, finish })
    }

    pub fn process(&mut self, cell: &mut Cell, items: &Chunk) -> Result<Processed, Error> {
        let fields = match &mut self.taken {
            Some(fields) => fields,
            unknown => unknown.insert(cell.run(async |store| self.takes.call_async(store, ()).await)?.0),
        };
        let ProcessedSheet { items, origins, failures, keep } =
            cell.call(self.process, Sheet::of(items, fields.as_deref())?)?;
        // A filter returns no columns of its own, which only `keep` makes valid.
        let is_filter = keep && items.columns.is_empty();
        let items = if is_filter { Chunk { len: items.len, columns: Vec::new() } } else { items.to_chunk()? };
        Ok(Processed { items, origins, failures, keep })
    }

    pub fn finish(&self, cell: &mut Cell) -> Result<Chunk, Error> {
        cell.call(self.finish, ())?.to_chunk()
    }
}
