//! The file that an output is written to until its step completes.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use batchbox_items::Error;

use super::{Folder, Mark, disk};
use crate::lock;

/// One thread appends and rewinds, while another syncs.
pub struct Staged {
    /// Errors name this, which is the file that the user knows.
    destination: PathBuf,
    file: File,
    mark: Mutex<Mark>,
    /// Whether it has changed since it was synced.
    dirty: AtomicBool,
    /// Whether it was ever synced.
    named: AtomicBool,
    /// Whose quota it counts against.
    folder: Option<Arc<Folder>>,
}

impl Staged {
    /// Goes on from `mark`, and drops whatever a crash left after it.
    pub(super) fn new(destination: PathBuf, file: File, mark: Mark) -> Result<Self, Error> {
        let cut = || if file.metadata()?.len() == mark.length { Ok(()) } else { file.set_len(mark.length) };
        cut().map_err(disk("write", &destination))?;
        Ok(Self { destination, file, mark: Mutex::new(mark), dirty: true.into(), named: false.into(), folder: None })
    }

    pub fn within(self, folder: &Option<Arc<Folder>>) -> Arc<Self> {
        Arc::new(Self { folder: folder.clone(), ..self })
    }

    /// An output that nobody will see.
    pub fn scratch(destination: PathBuf) -> Result<Self, Error> {
        let file = tempfile::tempfile().map_err(disk("write", &std::env::temp_dir()))?;
        Self::new(destination, file, Mark::default())
    }

    /// The same, on this one's disk.
    pub fn scratch_beside(&self) -> Result<Arc<Self>, Error> {
        let file = tempfile::tempfile_in(self.destination.with_file_name(""));
        let file = file.map_err(disk("write", &self.destination))?;
        Ok(Self::new(self.destination.clone(), file, Mark::default())?.within(&self.folder))
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), Error> {
        self.file.read_exact_at(buffer, offset).map_err(disk("read", &self.destination))
    }

    pub fn mark(&self) -> Mark {
        *lock(&self.mark)
    }

    pub fn append(&self, bytes: &[u8]) -> Result<(), Error> {
        let mut mark = lock(&self.mark);
        self.folder.iter().try_for_each(|folder| folder.admit(mark.length, bytes.len() as u64))?;
        self.file.write_all_at(bytes, mark.length).map_err(disk("write", &self.destination))?;
        mark.add(bytes);
        self.dirty.store(true, SeqCst);
        Ok(())
    }

    /// Drops all that was appended since `mark`.
    pub fn rewind(&self, mark: Mark) -> Result<(), Error> {
        if std::mem::replace(&mut *lock(&self.mark), mark) == mark {
            return Ok(());
        }
        self.file.set_len(mark.length).map_err(disk("write", &self.destination))?;
        self.dirty.store(true, SeqCst);
        Ok(())
    }

    /// Appends some bytes of another file.
    pub fn copy(&self, from: &Path, bytes: Range<u64>) -> Result<(), Error> {
        const BLOCK: usize = 256 << 10;
        let file = File::open(from).map_err(disk("read", from))?;
        let mut buffer = vec![0; (bytes.end - bytes.start).min(BLOCK as u64) as usize];
        for start in bytes.clone().step_by(BLOCK) {
            let block = &mut buffer[..(bytes.end - start).min(BLOCK as u64) as usize];
            file.read_exact_at(block, start).map_err(disk("read", from))?;
            self.append(block)?;
        }
        Ok(())
    }

    /// Makes its bytes survive a power cut. Only one thread may do this at a time. The first time, it
    /// returns its destination, whose folder must be synced too.
    pub fn sync(&self) -> Result<Option<PathBuf>, Error> {
        if self.dirty.swap(false, SeqCst) {
            self.file.sync_data().map_err(disk("sync", &self.destination))?;
        }
        Ok((!self.named.swap(true, SeqCst)).then(|| self.destination.clone()))
    }
}
