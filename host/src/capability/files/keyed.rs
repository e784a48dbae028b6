//! An `output` with `{key}` in it, which is a file for each key. They are staged in one folder, by number.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use batchbox_items::Error;

use super::{Destination, Mark, Staged, disk, sync_folders};

pub const KEY: &str = "{key}";

/// Of the 255 bytes that a name may have, this leaves some to the pattern.
const MAX_NAME: usize = 200;

/// A disk takes many syncs at once in about the time of one.
const SYNCS: usize = 32;

pub struct Keyed {
    pattern: String,
    folder: PathBuf,
}

impl Keyed {
    /// `None` if the output is one file.
    pub fn new(output: &Path, folder: PathBuf) -> Option<Self> {
        Some(Self { pattern: output.to_str().filter(|output| output.contains(KEY))?.to_owned(), folder })
    }

    /// What stands for a key in a path. No two keys share one, and none can leave its folder or hide in it.
    pub fn name(key: &str) -> Result<String, Error> {
        let mut name = String::new();
        for (at, character) in key.char_indices() {
            if character.is_alphanumeric() || character == '_' || at > 0 && " .-".contains(character) {
                name.push(character);
            } else {
                name.extend(character.encode_utf8(&mut [0; 4]).bytes().map(percent_encoding::percent_encode_byte));
            }
        }
        match name.len() {
            0 => Err(Error::new("data.key", "it is empty, so it names no file")),
            1..=MAX_NAME => Ok(name),
            _ => Err(Error::new("data.key", format!("it makes a file name of more than {MAX_NAME} bytes"))),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.pattern.replace(KEY, name).into()
    }

    /// Lists the existing files whose paths the pattern gives for some key.
    pub fn list_existing(&self) -> Result<Vec<PathBuf>, Error> {
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let pattern = glob::Pattern::escape(&self.pattern).replace(KEY, "?*");
        let to_error = |cause: String| disk("list", Path::new(&self.pattern))(std::io::Error::other(cause));
        let matches = glob::glob_with(&pattern, options).map_err(|cause| to_error(cause.msg.to_owned()))?;
        let mut paths = matches.collect::<Result<Vec<_>, _>>().map_err(|cause| to_error(cause.error().to_string()))?;
        paths.retain(|path| path.is_file() && self.has_key_for(path));
        Ok(paths)
    }

    /// Whether one key gives `path`. A glob alone cannot require the same key for each `{key}`.
    fn has_key_for(&self, path: &Path) -> bool {
        let text = path.to_string_lossy();
        let key_count = self.pattern.matches(KEY).count();
        let key_length = (text.len() + key_count * KEY.len()).saturating_sub(self.pattern.len()) / key_count;
        let key = self.pattern.find(KEY).and_then(|start| text.get(start..start + key_length));
        key.is_some_and(|key| self.path(key) == path)
    }

    pub fn staged(&self, number: usize) -> PathBuf {
        self.folder.join(number.to_string())
    }

    /// Starts with no files.
    pub fn clear(&self) -> Result<(), Error> {
        Destination::discard(&self.folder);
        DirBuilder::new().mode(0o700).create(&self.folder).map_err(disk("write", &self.folder))
    }

    pub fn stage(&self, number: usize) -> Result<Staged, Error> {
        let file = File::create_new(self.staged(number)).map_err(disk("write", Path::new(&self.pattern)))?;
        Staged::new(self.pattern.clone().into(), file, Mark::default())
    }

    /// Makes the first `count` files survive a power cut.
    pub fn sync(&self, count: usize) -> Result<(), Error> {
        let sync =
            |first| (first..count).step_by(SYNCS).try_for_each(|number| File::open(self.staged(number))?.sync_data());
        let synced = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..count.min(SYNCS)).map(|first| scope.spawn(move || sync(first))).collect();
            threads.into_iter().try_for_each(crate::join)
        });
        synced.map_err(disk("sync", Path::new(&self.pattern)))?;
        sync_folders([&*self.staged(0), &self.folder].into_iter())
    }
}
