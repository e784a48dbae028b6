//! Compiled code on disk, by digest.
//!
//! An entry is mapped into memory as it is. Wasmtime's own cache would hash the component again and
//! decompress the entry, which takes as long as all the rest of a small job.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::Digest;

/// An entry that was not read for this long is deleted when another is added.
const KEEP: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Cache {
    folder: PathBuf,
    /// Stands for the version of wasmtime, its settings and the processor's features.
    compiler: u64,
}

impl Cache {
    pub fn open(folder: &Path, engine: &Engine) -> Result<Self> {
        let folder = folder.join("compiled");
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // What is in there runs outside the sandbox's checks.
        let found = folder.metadata()?;
        let is_private = found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o022 == 0;
        ensure!(is_private, "others can write to {}", folder.display());
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        Ok(Self { folder, compiler: compiler.finish() })
    }

    fn path(&self, digest: &Digest) -> PathBuf {
        self.folder.join(format!("{}-{:016x}", digest.hex(), self.compiler))
    }

    /// An entry that is cut short counts as missing.
    pub fn get(&self, engine: &Engine, digest: &Digest) -> Option<Component> {
        // SAFETY: only this user's hosts write the folder, and `put` never changes a file in place.
        unsafe { Component::deserialize_file(engine, self.path(digest)) }.ok()
    }

    pub fn put(&self, digest: &Digest, mut compiled: impl Read) -> Result<()> {
        let mut entry = tempfile::NamedTempFile::new_in(&self.folder)?;
        io::copy(&mut compiled, entry.as_file_mut())?;
        entry.as_file().sync_data()?;
        entry.persist(self.path(digest))?;

        let is_stale = |entry: &fs::DirEntry| Some(entry.metadata().ok()?.accessed().ok()?.elapsed().ok()? > KEEP);
        for stale in fs::read_dir(&self.folder)?.flatten().filter(|entry| is_stale(entry) == Some(true)) {
            // Another process may have been quicker.
            _ = fs::remove_file(stale.path());
        }
        Ok(())
    }
}
