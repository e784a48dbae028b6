//! The bytes of an input, unpacked if it is gzipped.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::Encoding;

use crate::{Error, File, Result};

/// Its offsets count the bytes that it gives. Unless it is plain, going back costs reading from the start.
pub struct Source {
    file: Arc<dyn File>,
    is_gzip: bool,
    encoding: Option<&'static Encoding>,
    pipe: Option<Pipe>,
}

struct Pipe {
    reader: Box<dyn Read + Send>,
    /// How far the reader has come in the file.
    taken: Arc<AtomicU64>,
    /// What it has given from `start` on.
    kept: Vec<u8>,
    start: u64,
}

/// A file, with the offset that is read next.
pub struct Sequential(pub Arc<dyn File>, pub Arc<AtomicU64>);

impl Sequential {
    pub fn new(file: impl File, offset: u64) -> Self {
        Self(Arc::new(file), Arc::new(offset.into()))
    }
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.0.read(self.1.load(Relaxed), buffer.len() as u32);
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.1.fetch_add(bytes.len() as u64, Relaxed);
        Ok(bytes.len())
    }
}

impl Source {
    pub fn new(file: impl File) -> Self {
        Self { is_gzip: file.read(0, 3) == [0x1f, 0x8b, 8], file: Arc::new(file), encoding: None, pipe: None }
    }

    /// Has it give UTF-8 for text in `encoding`.
    pub fn decode(&mut self, encoding: &'static Encoding) {
        (self.encoding, self.pipe) = (Some(encoding).filter(|&encoding| encoding != encoding_rs::UTF_8), None);
    }

    pub fn name(&self) -> String {
        self.file.name()
    }

    /// Only a plain one knows it.
    pub fn size(&self) -> Option<u64> {
        (!self.is_gzip && self.encoding.is_none()).then(|| self.file.size())
    }

    /// Returns `length` bytes from `offset`, or fewer at the end.
    pub fn read(&mut self, offset: u64, length: u32) -> Result<Vec<u8>> {
        if self.size().is_some() {
            return Ok(self.file.read(offset, length));
        }
        let pipe = self.pipe.take().filter(|pipe| pipe.start <= offset).unwrap_or_else(|| self.pipe());
        let read = self.pipe.insert(pipe).read(offset, length);
        read.map_err(|cause| Error::new("job.input", format!("it is not a whole gzip file: {cause}")))
    }

    /// Says that the bytes before `end` are dealt with.
    pub fn consumed(&self, end: u64) {
        self.file.consumed(if self.size().is_some() {
            end
        } else {
            self.pipe.as_ref().map_or(0, |pipe| pipe.taken.load(Relaxed))
        });
    }

    fn pipe(&self) -> Pipe {
        let taken = Arc::<AtomicU64>::default();
        let file = BufReader::with_capacity(64 << 10, Sequential(self.file.clone(), taken.clone()));
        let mut reader: Box<dyn Read + Send> =
            if self.is_gzip { Box::new(flate2::bufread::MultiGzDecoder::new(file)) } else { Box::new(file) };
        if self.encoding.is_some() {
            reader = Box::new(encoding_rs_io::DecodeReaderBytesBuilder::new().encoding(self.encoding).build(reader));
        }
        Pipe { reader, taken, kept: Vec::new(), start: 0 }
    }
}

impl Pipe {
    fn read(&mut self, offset: u64, length: u32) -> io::Result<Vec<u8>> {
        let gap = offset - std::mem::replace(&mut self.start, offset);
        let dropped = self.kept.drain(..gap.min(self.kept.len() as u64) as usize).len();
        io::copy(&mut self.reader.by_ref().take(gap - dropped as u64), &mut io::sink())?;
        self.reader
            .by_ref()
            .take(u64::from(length).saturating_sub(self.kept.len() as u64))
            .read_to_end(&mut self.kept)?;
        Ok(self.kept[..self.kept.len().min(length as usize)].to_vec())
    }
}
