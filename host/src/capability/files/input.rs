//! Input files, and the checksum of what a plugin has consumed of them.

use std::collections::{BTreeMap, HashSet};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use batchbox_items::Error;
use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};

use super::{Mark, disk};
use crate::paths;

/// How many files the `input` of one plugin may name.
const MAX_INPUT_FILES: usize = 1_000_000;

/// Identifies a file however its path is spelled, and through any link.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    /// Returns `None` if there is no file at `path`.
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|metadata| Self { device: metadata.dev(), inode: metadata.ino() })
    }
}

/// An input as it was when its step started.
pub struct InputFile {
    pub path: PathBuf,
    stamp: Stamp,
}

#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: Option<SystemTime>,
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        Self { inode: metadata.ino(), size: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl InputFile {
    /// One line, which is the same on each machine that shares the file.
    pub fn describe(&self) -> String {
        let modified = self.stamp.modified.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        format!("{} {}", self.stamp.size, modified.unwrap_or_default().as_micros())
    }

    pub fn new(path: &Path) -> Result<Self, Error> {
        let metadata = path.metadata().map_err(disk("read", path))?;
        if !metadata.is_file() {
            return Err(disk("read", path)(io::Error::other(
                "it is not a regular file, so it could not be read again",
            )));
        }
        Ok(Self { path: path.to_owned(), stamp: metadata.into() })
    }

    /// The files that a path or pattern names, sorted. A file's own name is never a pattern.
    pub fn find(pattern: &Path) -> Result<Vec<PathBuf>, Error> {
        let folder = pattern.ancestors().find(|start| start.exists()).unwrap_or(pattern);
        let rest = pattern.strip_prefix(folder).unwrap_or(pattern).to_string_lossy();
        if !rest.contains(['*', '?', '[']) {
            return Self::new(pattern).map(|file| vec![file.path]);
        }
        let failed = |cause: String| disk("read", pattern)(io::Error::other(cause));
        // Staged files are hidden, and must never be taken for input.
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = glob::glob_with(&format!("{}/{rest}", glob::Pattern::escape(&folder.to_string_lossy())), options);
        let matches = matches.map_err(|cause| failed(cause.msg.to_owned()))?;
        let matches = matches.take(MAX_INPUT_FILES + 1).collect::<Result<Vec<_>, _>>();
        let mut paths = matches.map_err(|cause| failed(cause.to_string()))?;
        check_file_count(paths.len(), pattern)?;
        paths.retain(|path| !path.is_dir());
        if paths.is_empty() { Err(failed("no file matches".to_owned())) } else { Ok(paths) }
    }

    /// The files that a plugin's `input` names. One that it names twice is still read once.
    pub fn find_all(patterns: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
        let mut paths = Vec::new();
        let mut seen = HashSet::new();
        for pattern in patterns {
            let matches = Self::find(pattern)?.into_iter();
            paths.extend(matches.filter(|path| FileId::of(path).is_none_or(|id| seen.insert(id))));
            check_file_count(paths.len(), pattern)?;
        }
        Ok(paths)
    }

    pub fn note_all(paths: &[PathBuf]) -> Result<Arc<[Self]>, Error> {
        paths.iter().map(|path| Self::new(path)).collect()
    }

    pub fn size(&self) -> u64 {
        self.stamp.size
    }

    /// The path as plugins and messages show it.
    pub fn name(&self) -> String {
        paths::display(&self.path).to_string()
    }

    /// Reads the whole file to compute its checksum.
    pub fn compute_checksum(&self) -> Result<Mark, Error> {
        let file = File::open(&self.path).map_err(disk("read", &self.path))?;
        let mut checksum = Mark::default();
        let result = checksum.extend(&file, self.size(), &mut Vec::new());
        self.check_unchanged(&file)?;
        result.map(|()| checksum).map_err(disk("read", &self.path))
    }

    /// A file that is still being written, or is edited now, would be read half old and half new.
    fn check_unchanged(&self, file: &File) -> Result<(), Error> {
        if Stamp::from(file.metadata().map_err(disk("read", &self.path))?) == self.stamp {
            return Ok(());
        }
        Err(Error::new("io.changed", format!("{} changed while the step was reading it", self.name())))
    }
}

fn check_file_count(file_count: usize, pattern: &Path) -> Result<(), Error> {
    if file_count <= MAX_INPUT_FILES {
        return Ok(());
    }
    let message =
        format!("with {}, `input` names more than the limit of {MAX_INPUT_FILES} files", paths::display(pattern));
    Err(Error::new("job.input", message))
}

/// The inputs of one plugin.
#[derive(Default)]
pub struct Inputs {
    files: Arc<[InputFile]>,
    marks: BTreeMap<usize, Mark>,
    /// How far each file is consumed, where that is news since the marks were taken.
    consumed: BTreeMap<usize, u64>,
    /// Whether reading counts as consuming, as it does for a reader that has not said otherwise.
    reading_consumes: bool,
    /// Only one is open at a time, so that any number of files fits the limit on open ones.
    open: Option<(usize, File)>,
    buffer: Vec<u8>,
}

impl Inputs {
    pub fn new(files: Arc<[InputFile]>, marks: BTreeMap<usize, Mark>, reading_consumes: bool) -> Self {
        Self { files, marks, reading_consumes, ..Self::default() }
    }

    pub fn files(&self) -> &[InputFile] {
        &self.files
    }

    pub fn read(&mut self, index: usize, offset: u64, length: u32) -> Result<Vec<u8>, Error> {
        let input = &self.files[index];
        let (offset, length) = (offset.min(input.size()), input.size().saturating_sub(offset).min(length.into()));
        let file = open(&mut self.open, index, input)?;
        let (mut bytes, mut got) = (Vec::with_capacity(length as usize), 1);
        while got > 0 && (bytes.len() as u64) < length {
            let at = offset + bytes.len() as u64;
            let read = retry_on_intr(|| pread(file, spare_capacity(&mut bytes), at));
            got = read.map_err(io::Error::from).map_err(disk("read", &input.path))?;
        }
        bytes.truncate(length as usize);
        input.check_unchanged(file)?;
        if self.reading_consumes {
            self.reach(index, offset + length);
        }
        Ok(bytes)
    }

    pub fn consume(&mut self, index: usize, end: u64) {
        if std::mem::take(&mut self.reading_consumes) {
            self.consumed.clear();
        }
        self.reach(index, end.min(self.files[index].size()));
    }

    fn reach(&mut self, index: usize, end: u64) {
        let furthest = self.consumed.entry(index).or_default();
        *furthest = end.max(*furthest);
    }

    /// Moves the marks up to what is consumed, and returns those that may have moved.
    pub fn take_marks(&mut self) -> Result<BTreeMap<usize, Mark>, Error> {
        let mut moved = BTreeMap::new();
        while let Some((index, end)) = self.consumed.pop_first() {
            let (input, mark) = (&self.files[index], self.marks.entry(index).or_default());
            if end > mark.end() {
                let file = open(&mut self.open, index, input)?;
                let extended = mark.extend(file, end, &mut self.buffer);
                input.check_unchanged(file).and(extended.map_err(disk("read", &input.path)))?;
            }
            moved.insert(index, *mark);
        }
        Ok(moved)
    }

    /// Forgets what was consumed since the marks were taken.
    pub fn rewind(&mut self) {
        self.consumed.clear();
    }
}

fn open<'a>(open: &'a mut Option<(usize, File)>, index: usize, input: &InputFile) -> Result<&'a File, Error> {
    let file = match open.take() {
        Some((current, file)) if current == index => file,
        _ => File::open(&input.path).map_err(disk("read", &input.path))?,
    };
    Ok(&open.insert((index, file)).1)
}
