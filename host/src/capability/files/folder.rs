//! A tenant's folder: which paths lie in it, and how much it may hold.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use batchbox_items::Error;
use bytesize::ByteSize;

use super::disk;
use crate::paths;

/// A walk of the directory holds a file descriptor for each level.
const MAX_DEPTH: usize = 32;

pub struct Folder {
    /// With no links in it.
    pub path: PathBuf,
    pub quota: AtomicU64,
    /// What it held when it was last measured, and all that was added since.
    used: AtomicU64,
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        paths::register_tenant_directory(&path);
        // Taken for full, it is measured when it is first written to.
        Self { path, quota: 0.into(), used: (u64::MAX / 2).into() }
    }

    /// The path that `given` means, if that is inside. Hidden names are the host's own, such as those of staged files.
    /// The error does not say where else a link leads.
    pub fn resolve(&self, given: &Path) -> Result<PathBuf, String> {
        let is_allowed = |path: &PathBuf| {
            path.strip_prefix(&self.path).is_ok_and(|inner| {
                let is_plain = |name: &[u8]| !name.starts_with(b".") && !name.contains(&0);
                *path != self.path && inner.iter().all(|name| is_plain(name.as_encoded_bytes()))
            })
        };
        let resolved = paths::resolve(&self.path.join(given)).ok().filter(is_allowed);
        let resolved =
            resolved.ok_or_else(|| format!("{} is outside the tenant's folder, or hidden", paths::display(given)))?;
        if resolved.iter().count() > self.path.iter().count() + MAX_DEPTH {
            return Err(format!("{} has more than the limit of {MAX_DEPTH} levels", paths::display(given)));
        }
        Ok(resolved)
    }

    /// Like [`Self::resolve`], but the result names a final symbolic link itself, which must be inside too.
    pub fn resolve_parent(&self, given: &Path) -> Result<PathBuf, String> {
        self.resolve(given)?;
        let entry = paths::resolve_parent(&self.path.join(given)).ok().filter(|entry| entry.starts_with(&self.path));
        entry.ok_or_else(|| format!("{} is outside the tenant's folder", paths::display(given)))
    }

    /// Calls `visit` for each file and directory in it, hidden ones too. No link is followed.
    pub fn visit_entries(&self, mut visit: impl FnMut(PathBuf, Metadata) -> Result<(), Error>) -> Result<(), Error> {
        let mut open_directories = Vec::from_iter(skip_missing(self.path.read_dir(), &self.path)?);
        while let Some(directory) = open_directories.last_mut() {
            let Some(entry) = skip_missing(directory.next().transpose(), &self.path)?.flatten() else {
                open_directories.pop();
                continue;
            };
            let path = entry.path();
            let Some(metadata) = skip_missing(entry.metadata(), &path)? else { continue };
            if metadata.is_dir() {
                open_directories.extend(skip_missing(path.read_dir(), &path)?);
            }
            visit(path, metadata)?;
        }
        Ok(())
    }

    /// An empty file or a folder takes room too.
    pub fn measure(&self) -> Result<u64, Error> {
        let mut used_bytes = 0;
        self.visit_entries(|_, metadata| {
            used_bytes += metadata.len().max(512);
            Ok(())
        })?;
        self.used.store(used_bytes, Relaxed);
        Ok(used_bytes)
    }

    /// Before `more` bytes are added to a file of `length`, which may have no name in the folder.
    pub fn admit(&self, length: u64, more: u64) -> Result<(), Error> {
        self.check_room(length, more).map(|()| _ = self.used.fetch_add(more, Relaxed))
    }

    /// The same, with nothing counted.
    pub fn check_room(&self, length: u64, more: u64) -> Result<(), Error> {
        let quota = self.quota.load(Relaxed);
        if length + more > quota || self.used.load(Relaxed) + more > quota && self.measure()? + more > quota {
            return Err(Error::new("io.quota", format!("the tenant's disk quota of {} is used up", ByteSize(quota))));
        }
        Ok(())
    }
}

/// An entry may be deleted during the walk, or be private to another user, as `lost+found` is. Any other error would
/// make a listing or a measurement wrong.
fn skip_missing<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>, Error> {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => Ok(None),
        result => result.map(Some).map_err(disk("read", path)),
    }
}
