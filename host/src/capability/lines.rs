//! The `lines` capability.

use std::sync::{Arc, Mutex};

use batchbox_items::Error;
use batchbox_text::{Cursor, File, Position};

use super::bindings::batchbox::plugin::lines::{Host, Place};
use super::files::Inputs;
use super::{Abort, Answer, Capabilities};
use crate::lock;

#[derive(Default)]
pub struct Lines {
    cursor: Cursor,
    /// An error of the disk, which the cursor has taken for the end of the file.
    failure: Arc<Mutex<Option<Error>>>,
}

struct Input {
    inputs: Arc<Mutex<Inputs>>,
    index: usize,
    failure: Arc<Mutex<Option<Error>>>,
}

impl File for Input {
    fn name(&self) -> String {
        lock(&self.inputs).files()[self.index].name()
    }

    fn size(&self) -> u64 {
        lock(&self.inputs).files()[self.index].size()
    }

    fn read(&self, offset: u64, length: u32) -> Vec<u8> {
        let read = lock(&self.inputs).read(self.index, offset, length);
        read.map_err(|error| *lock(&self.failure) = Some(error)).unwrap_or_default()
    }

    fn consumed(&self, end: u64) {
        lock(&self.inputs).consume(self.index, end);
    }
}

impl Host for Capabilities {
    fn next(&mut self) -> Answer<Option<String>> {
        let (Lines { cursor, failure }, inputs) = (&mut self.lines, &self.grants.files.inputs);
        let open = |index: u32| {
            let exists = (index as usize) < lock(inputs).files().len();
            exists.then(|| Input { inputs: inputs.clone(), index: index as usize, failure: failure.clone() })
        };
        let line = cursor.line(open).map(|line| line.map(str::to_owned));
        lock(failure).take().map_or(Ok(line), |error| Err(Abort(error).into()))
    }

    fn next_file(&mut self) -> wasmtime::Result<bool> {
        let count = lock(&self.grants.files.inputs).files().len();
        Ok(self.lines.cursor.next_file(count as u32))
    }

    fn tell(&mut self) -> wasmtime::Result<Place> {
        let Position { file, offset, lines } = self.lines.cursor.position();
        Ok(Place { file, offset, lines })
    }

    fn seek(&mut self, Place { file, offset, lines }: Place) -> wasmtime::Result<()> {
        self.lines.cursor = Cursor::at(Position { file, offset, lines });
        Ok(())
    }

    fn last(&mut self) -> wasmtime::Result<Option<(String, String)>> {
        Ok(self.lines.cursor.file_name().zip(self.lines.cursor.last_line()))
    }
}
