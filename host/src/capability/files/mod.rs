//! The `files` capability: granted inputs to read, and a staged output to append to.

mod destination;
mod folder;
mod input;
mod keyed;
mod mark;
mod staged;

use std::path::Path;
use std::sync::{Arc, Mutex};

use batchbox_items::Error;
use wasmtime::component::Resource;

pub use destination::{Destination, Holder, create_folder, sync_folders};
pub use folder::Folder;
pub use input::{FileId, InputFile, Inputs};
pub use keyed::{KEY, Keyed};
pub use mark::Mark;
pub use staged::Staged;

use super::bindings::batchbox::plugin::files;
use super::{Abort, Capabilities};
use crate::{lock, paths};

/// The most that one call may read.
const MAX_READ: u32 = 64 << 20;

/// The files of one plugin in a step.
#[derive(Clone, Default)]
pub struct Files {
    pub inputs: Arc<Mutex<Inputs>>,
    pub output: Option<Arc<Staged>>,
}

/// The error of a file that the disk would not read or write. It is never skipped or retried.
fn disk(action: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |cause| Error::new("io.disk", format!("cannot {action} {}: {cause}", paths::display(path)))
}

/// The index of an input.
pub struct InputHandle(usize);

pub struct OutputHandle(Arc<Staged>);

impl files::Host for Capabilities {
    fn input_count(&mut self) -> wasmtime::Result<u32> {
        Ok(lock(&self.grants.files.inputs).files().len() as u32)
    }

    fn open_input(&mut self, index: u32) -> wasmtime::Result<Option<Resource<InputHandle>>> {
        let exists = index < self.input_count()?;
        Ok(exists.then(|| self.table.push(InputHandle(index as usize))).transpose()?)
    }

    fn open_output(&mut self) -> wasmtime::Result<Option<Resource<OutputHandle>>> {
        Ok(self.grants.files.output.clone().map(|staged| self.table.push(OutputHandle(staged))).transpose()?)
    }
}

impl files::HostInput for Capabilities {
    fn name(&mut self, input: Resource<InputHandle>) -> wasmtime::Result<String> {
        Ok(lock(&self.grants.files.inputs).files()[self.table.get(&input)?.0].name())
    }

    fn size(&mut self, input: Resource<InputHandle>) -> wasmtime::Result<u64> {
        Ok(lock(&self.grants.files.inputs).files()[self.table.get(&input)?.0].size())
    }

    fn read(&mut self, input: Resource<InputHandle>, offset: u64, length: u32) -> wasmtime::Result<Vec<u8>> {
        Ok(lock(&self.grants.files.inputs)
            .read(self.table.get(&input)?.0, offset, length.min(MAX_READ))
            .map_err(Abort)?)
    }

    fn consumed(&mut self, input: Resource<InputHandle>, end: u64) -> wasmtime::Result<()> {
        lock(&self.grants.files.inputs).consume(self.table.get(&input)?.0, end);
        Ok(())
    }

    fn drop(&mut self, input: Resource<InputHandle>) -> wasmtime::Result<()> {
        Ok(self.table.delete(input).map(drop)?)
    }
}

impl files::HostOutput for Capabilities {
    fn size(&mut self, output: Resource<OutputHandle>) -> wasmtime::Result<u64> {
        Ok(self.table.get(&output)?.0.mark().length)
    }

    fn append(&mut self, output: Resource<OutputHandle>, bytes: Vec<u8>) -> wasmtime::Result<()> {
        Ok(self.table.get(&output)?.0.append(&bytes).map_err(Abort)?)
    }

    fn append_text(&mut self, output: Resource<OutputHandle>, text: String) -> wasmtime::Result<()> {
        self.append(output, text.into_bytes())
    }

    fn drop(&mut self, output: Resource<OutputHandle>) -> wasmtime::Result<()> {
        Ok(self.table.delete(output).map(drop)?)
    }
}
