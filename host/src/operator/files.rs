//! The files in a tenant's folder.

use std::fs::{Metadata, Permissions};
use std::io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use batchbox_items::Error;
use bytesize::ByteSize;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use super::Operator;
use crate::capability::files::{Destination, Folder, sync_folders};
use crate::refusal::refuse;
use crate::{Denial, Refusal};

/// What starts the name of an upload. It is locked for as long as it is written.
const STAGED: &str = ".upload-";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FileEntry {
    pub path: String,
    pub size: u64,
    #[schemars(with = "String")]
    pub modified: Timestamp,
}

impl FileEntry {
    fn new(folder: &Folder, path: &Path, metadata: &Metadata) -> Result<Self> {
        let path = path.strip_prefix(&folder.path)?.display().to_string();
        Ok(Self { path, size: metadata.len(), modified: metadata.modified()?.try_into()? })
    }
}

fn convert_file_error(error: Error) -> anyhow::Error {
    if error.is("io.quota") || error.is("limit.quota") {
        Denial::TooLarge(error.message).into()
    } else {
        Refusal(error.message).into()
    }
}

/// A file on its way in. Nobody sees it before [`Self::finish`].
pub struct Upload {
    folder: Arc<Folder>,
    path: PathBuf,
    staged: TempPath,
    file: File,
    size: u64,
    most: u64,
}

impl Upload {
    /// Refuses a file of this size.
    pub fn allow(&self, size: u64) -> Result<()> {
        self.check_size(size)?;
        tokio::task::block_in_place(|| self.folder.check_room(0, size)).map_err(convert_file_error)
    }

    fn check_size(&self, size: u64) -> Result<()> {
        if size > self.most {
            refuse!(TooLarge: "it is larger than the tenant's upload quota of {}", ByteSize(self.most));
        }
        Ok(())
    }

    /// Deletes those in `folder` that no process is writing any more.
    pub(super) fn sweep(folder: &Path) {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_staged = entry.file_name().as_encoded_bytes().starts_with(STAGED.as_bytes());
            if is_staged && std::fs::File::open(entry.path()).is_ok_and(|file| file.try_lock_shared().is_ok()) {
                _ = std::fs::remove_file(entry.path());
            }
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.check_size(self.size + bytes.len() as u64)?;
        let admit = || self.folder.admit(self.size, bytes.len() as u64);
        tokio::task::block_in_place(admit).map_err(convert_file_error)?;
        self.size += bytes.len() as u64;
        Ok(self.file.write_all(bytes).await?)
    }

    pub async fn finish(mut self) -> Result<FileEntry> {
        self.file.flush().await?;
        self.file.sync_data().await?;
        let Self { folder, path, staged, file: _locked, .. } = self;
        let publish = move || {
            let published = folder.admit(0, 512).and_then(|()| Destination::claim(&path, None)).and_then(|_held| {
                Destination::publish(&staged, &path).and_then(|()| sync_folders([&*path].into_iter()))
            });
            published.map_err(convert_file_error)?;
            FileEntry::new(&folder, &path, &path.metadata()?)
        };
        tokio::task::spawn_blocking(publish).await?
    }
}

impl Operator {
    fn file(&self, name: &str) -> Result<(Arc<Folder>, PathBuf)> {
        let folder = self.folder()?;
        Ok((folder.clone(), folder.resolve(name.as_ref()).map_err(Refusal)?))
    }

    fn existing_file(&self, name: &str) -> Result<(PathBuf, FileEntry)> {
        let (folder, path) = self.file(name)?;
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => FileEntry::new(&folder, &path, &metadata).map(|entry| (path, entry)),
            Err(error) if !matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => {
                Err(error).with_context(|| format!("cannot read {name}"))
            }
            _ => refuse!(Missing: "there is no file {name}"),
        }
    }

    /// Passes the tenant's files to `consume`, sorted by path. They count against its `memory` quota meanwhile.
    pub async fn list_files<T: Send + 'static>(
        &self,
        consume: impl FnOnce(Vec<FileEntry>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.folder()?;
        let mut reservation = self.create_reservation("the list of files");
        self.with_host(move |_| {
            let mut files = Vec::new();
            let add_file = |path: PathBuf, metadata: Metadata| {
                if metadata.is_file() && folder.resolve(&path).is_ok() {
                    let entry =
                        FileEntry::new(&folder, &path, &metadata).map_err(|error| Error::new("io.disk", error))?;
                    // The vector may have twice the capacity that it needs.
                    reservation.grow(2 * size_of::<FileEntry>() + entry.path.len())?;
                    files.push(entry);
                }
                Ok(())
            };
            folder.visit_entries(add_file).map_err(convert_file_error)?;
            files.sort_unstable_by(|a, b| Path::new(&a.path).cmp(Path::new(&b.path)));
            consume(files)
        })
        .await
    }

    pub async fn open_file(&self, name: &str) -> Result<File> {
        Ok(File::open(self.existing_file(name)?.0).await?)
    }

    pub async fn remove_file(&self, name: &str) -> Result<FileEntry> {
        let (path, entry) = self.existing_file(name)?;
        tokio::fs::remove_file(&path).await?;
        // No command could delete an empty folder.
        let top = self.folder()?;
        _ = path.ancestors().skip(1).take_while(|folder| *folder != top.path).try_for_each(std::fs::remove_dir);
        Ok(entry)
    }

    pub fn upload(&self, name: &str) -> Result<Upload> {
        if name.ends_with('/') {
            refuse!("{name} names a folder; give the file a name in it");
        }
        let ((folder, path), most) = (self.file(name)?, self.tenancy()?.quotas.upload);
        // The umask applies to a new file. A replacement is private until it takes on the access of the old file.
        let permissions = Permissions::from_mode(if path.exists() { 0o600 } else { 0o666 });
        let staged = tempfile::Builder::new().prefix(STAGED).permissions(permissions).tempfile_in(&folder.path);
        let (file, staged) = staged.context("cannot stage the file")?.into_parts();
        file.lock()?;
        Ok(Upload { folder, path, staged, file: file.into(), size: 0, most })
    }
}
