//! How far a file was read or written, and a checksum to tell whether those bytes are still the same.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Some bytes of a file, and their CRC-32. A CRC can be continued from its value alone, so a
/// checkpoint holds no hasher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub start: u64,
    pub length: u64,
    crc: u32,
}

impl Mark {
    /// No bytes yet, from `start`.
    pub fn at(start: u64) -> Self {
        Self { start, ..Self::default() }
    }

    pub fn end(self) -> u64 {
        self.start + self.length
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(bytes);
        *self = Self { length: self.length + bytes.len() as u64, crc: hasher.finalize(), ..*self };
    }

    /// Adds the bytes of `file` from this mark up to `end`.
    pub fn extend(&mut self, file: &File, end: u64, buffer: &mut Vec<u8>) -> io::Result<()> {
        while self.end() < end {
            let length = (end - self.end()).min(128 << 10) as usize;
            buffer.resize(buffer.len().max(length), 0);
            file.read_exact_at(&mut buffer[..length], self.end())?;
            self.add(&buffer[..length]);
        }
        Ok(())
    }

    /// Whether the file at `path` has those bytes and no others.
    pub fn is_all_of(self, path: &Path) -> bool {
        path.metadata().is_ok_and(|file| file.len() == self.length) && self.matches(path).unwrap_or(false)
    }

    /// Whether the file at `path` has the bytes that this mark was taken of.
    pub fn matches(self, path: &Path) -> io::Result<bool> {
        let (file, mut found) = (File::open(path)?, Self::at(self.start));
        found.extend(&file, self.end().min(file.metadata()?.len()), &mut Vec::new())?;
        Ok(found == self)
    }
}
