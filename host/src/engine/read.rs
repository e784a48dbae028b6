//! The reader's stage.

use std::time::Instant;

use batchbox_items::{Error, Records};

use super::Step;
use super::batch::{Batch, Failed, Fault, Group};
use super::checkpoint::{FieldHashes, Saved};
use super::stage::Stage;
use crate::repository::Published;
use crate::sandbox::Reader;

/// In place of a size: the reader is only asked for its checkpoint again, now that the writers are done with the
/// chunk. That lets one that marks its rows refuse what they have done to the marks.
pub const RECHECK: u32 = 0;

/// Fills `batch` with the next records.
pub fn read(reader: &mut Stage<Reader>, size: u32, step: &Step, batch: &mut Batch) -> Result<(), Fault> {
    if size == RECHECK {
        return reader.snapshot();
    }
    let (before, began) = (reader.state(), Instant::now());
    let Records { items, unreadable, source, places } =
        reader.call(|instance| instance.read(size, step.chunks.bytes))?;
    batch.cost.working = began.elapsed();
    reader.snapshot()?;
    batch.cost.saving = began.elapsed() - batch.cost.working;
    batch.labels = vec![format!("{}{source} {}", step.prefix(reader.bound.index), places.name).into()];
    (batch.last, batch.places) = (places.is_empty(), places);

    if !batch.last && reader.state() == before {
        let stuck = Error::new("plugin.invalid", "the reader returned records, but its saved state did not move on");
        let error = unreadable.into_iter().next().map_or(stuck, |bad| bad.error);
        return Err(reader
            .bound
            .fault(Error { message: format!("{}: {}", batch.source_of(Some(0)), error.message), ..error }));
    }

    let mut bad = unreadable.iter().map(|bad| bad.index).peekable();
    let mut records = Vec::with_capacity(items.len as usize);
    records.extend((0..batch.places.len() as u32).filter(|record| bad.next_if_eq(record).is_none()).map(Some));
    let is_partition = reader.bound.partition.is_some() && !step.order.is_given();
    let field_hashes = is_partition.then(|| FieldHashes::of(&items)).flatten();
    batch.groups.push(Group::new(records, items));
    batch.failed.extend(unreadable.into_iter().map(|bad| Failed {
        record: Some(bad.index),
        fault: reader.bound.fault(bad.error),
        content: bad.content,
    }));
    let mut saved = Saved { field_hashes, ..reader.take_saved() };
    if let Some(suffix) = get_published_suffix(step, reader.bound.index) {
        // After a restart the map also has the values of the checkpoint, whose names already have the suffix.
        let mut published = Published::new();
        for (name, value) in &*saved.published {
            if name.ends_with(&suffix) {
                published.entry(name).or_insert_with(|| value.clone());
            } else {
                published.insert(format!("{name}{suffix}"), value.clone());
            }
        }
        saved.published = published.into();
    }
    batch.saved.push(saved);
    Ok(())
}

/// Merged readers of one plugin publish the same names, so each name gets the number of its reader.
fn get_published_suffix(step: &Step, reader_index: usize) -> Option<String> {
    let plugin_name = &step.plugins[reader_index].description.name;
    let reader_count = step.readers().filter(|reader| reader.description.name == *plugin_name).count();
    (reader_count > 1).then(|| format!("-reader-{}", reader_index + 1))
}
