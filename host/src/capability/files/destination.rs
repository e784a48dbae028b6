//! The place where an output ends up: who holds it, and how a staged file takes it.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use batchbox_items::Error;
use serde::{Deserialize, Serialize};

use super::{KEY, Mark, Staged, disk};
use crate::paths;
use crate::repository::ExecutionId;

/// A path that this run alone may publish to. The hold ends when it is dropped, or the process dies.
pub struct Destination {
    path: PathBuf,
    lock: File,
}

/// An execution that could be given up while it is alive, and so names itself in its lock files.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Holder {
    /// The token of its instance.
    pub instance: String,
    pub execution: ExecutionId,
}

impl Holder {
    /// Whether the lock's holder is an earlier execution of the same instance.
    fn succeeds(&self, lock: &File) -> bool {
        serde_json::from_reader(lock)
            .is_ok_and(|other: Self| other.instance == self.instance && other.execution < self.execution)
    }
}

/// A hidden file beside `path`.
fn beside(path: &Path, suffix: &str) -> PathBuf {
    let name = path.strip_prefix(folder(path)).unwrap_or(path).to_string_lossy().replace('/', "%2F");
    folder(path).join(format!(".{name}.{suffix}"))
}

/// The innermost that does not depend on a key.
fn folder(path: &Path) -> &Path {
    path.ancestors().skip(1).find(|folder| !folder.to_string_lossy().contains(KEY)).unwrap_or(path)
}

/// Makes the names in the folder of `path` survive a power cut.
fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(folder(path))?.sync_all()
}

/// The same for several paths, once for each folder.
pub fn sync_folders<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<(), Error> {
    let by_folder: BTreeMap<_, _> = paths.map(|path| (folder(path), path)).collect();
    by_folder.values().try_for_each(|path| sync_folder(path).map_err(disk("sync", folder(path))))
}

/// With those above it, so that all survive a power cut.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(path)?;
    missing.into_iter().try_for_each(sync_folder)
}

impl Destination {
    pub fn claim(path: &Path, holder: Option<&Holder>) -> Result<Self, Error> {
        let claim = || {
            if path.metadata().is_ok_and(|found| !found.is_file()) {
                return Err(io::Error::other("it is not a regular file, so it cannot be replaced"));
            }
            create_folder(folder(path))?;
            loop {
                let lock = File::options().read(true).append(true).create(true).open(beside(path, "lock"))?;
                match lock.try_lock() {
                    Err(TryLockError::WouldBlock) if holder.is_some_and(|holder| holder.succeeds(&lock)) => {
                        fs::remove_file(beside(path, "lock"))?
                    }
                    Err(TryLockError::WouldBlock) => return Err(io::Error::other("another run is writing it")),
                    Err(TryLockError::Error(cause)) => return Err(cause),
                    // The last holder removes the file before it lets go, and then this lock means nothing.
                    Ok(()) if lock.metadata()?.nlink() == 0 => {}
                    Ok(()) => {
                        if let Some(holder) = holder {
                            lock.set_len(0).and_then(|()| (&lock).write_all(&serde_json::to_vec(holder)?))?;
                        }
                        return Ok(Self { path: path.to_owned(), lock });
                    }
                }
            }
        };
        claim().map_err(disk("write", path))
    }

    pub fn is_held_by(path: &Path, holder: &Holder) -> bool {
        let lock = File::open(beside(path, "lock"));
        lock.is_ok_and(|lock| serde_json::from_reader(lock).is_ok_and(|found: Holder| found == *holder))
    }

    /// Where the run that drew `token` stages its output for `path`.
    pub fn staged_path(path: &Path, token: &str) -> PathBuf {
        beside(path, &format!("{token}.part"))
    }

    /// Makes a durable copy of a staged file or folder, if there is one.
    pub fn copy_staged(from: &Path, to: &Path) -> Result<(), Error> {
        if let Ok(mut files) = fs::read_dir(from) {
            create_folder(to).map_err(disk("write", to))?;
            return files.try_for_each(|file| {
                let file = file.map_err(disk("read", from))?;
                Self::copy_staged(&file.path(), &to.join(file.file_name()))
            });
        }
        let copy = |mut source: File| {
            let mut target = File::options().write(true).create(true).truncate(true).mode(0o600).open(to)?;
            paths::copy_access(from, &target)?;
            io::copy(&mut source, &mut target)?;
            target.sync_data()?;
            sync_folder(to)
        };
        match File::open(from) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            source => source.and_then(copy).map_err(disk("write", to)),
        }
    }

    /// Deletes a staged file or folder. One that cannot be deleted only takes up room.
    pub fn discard(staged: &Path) {
        if fs::remove_file(staged).is_err_and(|cause| cause.kind() == io::ErrorKind::IsADirectory) {
            _ = fs::remove_dir_all(staged);
        }
    }

    /// Deletes the staged files in `directory` whose token starts with `token_prefix`.
    pub fn discard_all(directory: &Path, token_prefix: &str) {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let token = name.strip_prefix('.').and_then(|name| name.strip_suffix(".part")?.rsplit('.').next());
            if token.is_some_and(|token| token.starts_with(token_prefix)) {
                Self::discard(&entry.path());
            }
        }
    }

    /// Opens or creates a staged file that is never published, to go on from `mark`.
    pub fn private(staged: &Path, mark: Mark) -> Result<Staged, Error> {
        let open = || File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(staged);
        Staged::new(
            staged.to_owned(),
            create_folder(folder(staged)).and_then(|()| open()).map_err(disk("write", staged))?,
            mark,
        )
    }

    /// Opens or creates the staged file for a `path` that is claimed, to go on from `mark`.
    pub fn stage(path: &Path, staged: &Path, mark: Mark) -> Result<Staged, Error> {
        let open = || {
            let original = path.metadata().ok().filter(|_| !staged.exists());
            let mode = if original.is_some() { 0o600 } else { 0o666 };
            let file = File::options().write(true).create(true).truncate(false).mode(mode).open(staged)?;
            // A replacement is as private as the original from its first byte on. Its owner must be able to resume it.
            if let Some(original) = original {
                paths::copy_access(path, &file).inspect_err(|_| Self::discard(staged))?;
                file.set_permissions(Permissions::from_mode(original.mode() & 0o777 | 0o600))?;
            }
            Ok(file)
        };
        Staged::new(path.to_owned(), open().map_err(disk("write", path))?, mark)
    }

    /// Puts a staged file, whose bytes are synced, in place. Its folder must be synced afterwards.
    pub fn publish(staged: &Path, path: &Path) -> Result<(), Error> {
        let publish = || {
            match path.metadata() {
                Ok(_) => paths::copy_access(path, &File::open(staged)?)?,
                Err(_) if !folder(path).exists() => create_folder(folder(path))?,
                Err(_) => {}
            }
            fs::rename(staged, path)
        };
        publish().map_err(disk("publish", path))
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        // A successor may have put its own in its place. One that stays behind is used again by the next run.
        if self.lock.metadata().is_ok_and(|lock| lock.nlink() > 0) {
            _ = fs::remove_file(beside(&self.path, "lock"));
        }
    }
}
