//! The reader, which holds a page of each column at a time.

use std::collections::BTreeMap;
use std::io::BufReader;

use batchbox_formats::{MAX_COLUMNS, broken, input, records, slices};
use batchbox_sdk::plugin::{Plugin, Reader, Splitter};
use batchbox_sdk::serde::Serialize;
use batchbox_sdk::serde_json::Value as Json;
use batchbox_sdk::{
    Chunk, Error, Records, Result, Sequential, Slice, Unreadable, find_name, glue, input_count, settings, state,
};
use bytes::Bytes;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};

use crate::columns::{Cursor, column};

#[settings]
#[derive(Default)]
#[serde(default)]
pub struct Settings {
    /// The fields to read, in order. By default, all.
    columns: Vec<String>,
}

#[state]
#[derive(Clone, Copy)]
pub struct Position {
    file: u32,
    group: usize,
    /// How many rows of that group were read.
    rows: usize,
    /// In a partition, the offset in its last file from which row groups are another's.
    end: Option<u64>,
}

/// The library wants to share it among threads, so it holds only an index.
struct Input(u32);

impl Length for Input {
    fn len(&self) -> u64 {
        input(self.0).map_or(0, |file| file.size())
    }
}

impl ChunkReader for Input {
    type T = BufReader<Sequential>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let file = input(self.0).map_err(|error| ParquetError::General(error.message))?;
        Ok(BufReader::with_capacity(1 << 10, Sequential::new(file, start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let bytes = self.get_read(start)?.get_ref().0.read(start, length as u32);
        if bytes.len() == length {
            Ok(bytes.into())
        } else {
            Err(ParquetError::EOF("a page is cut short, or larger than 64 MiB".into()))
        }
    }
}

struct File {
    reader: SerializedFileReader<Input>,
    name: String,
    /// The indexes of the fields to read.
    fields: Vec<usize>,
}

impl File {
    fn open(settings: &Settings, index: u32) -> Result<Self> {
        let name = input(index)?.name();
        let reader = SerializedFileReader::new(Input(index)).map_err(|cause| broken(format!("{name}: {cause}")))?;
        let names = reader.metadata().file_metadata().schema().get_fields().iter().map(|field| field.name());
        let find = |wanted: &String| {
            let lacks =
                || format!("{name} has no column `{wanted}`; it has: {}", names.clone().collect::<Vec<_>>().join(", "));
            find_name(names.clone(), wanted).ok_or_else(|| Error::new("job.columns", lacks()))
        };
        let fields: Vec<_> = if settings.columns.is_empty() {
            (0..names.len()).collect()
        } else {
            settings.columns.iter().map(find).collect::<Result<_>>()?
        };
        let chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
        if fields.len() > MAX_COLUMNS {
            return Err(broken(format!("{name} has more than the limit of {MAX_COLUMNS} columns")));
        } else if chunks
            .map(|chunk| chunk.compression())
            .any(|codec| matches!(codec, Compression::ZSTD(_) | Compression::BROTLI(_) | Compression::LZO))
        {
            return Err(broken(format!(
                "{name} is compressed with zstd, brotli or lzo; only snappy, gzip and lz4 can be read"
            )));
        }
        Ok(Self { reader, name, fields })
    }

    /// Where a row group starts. After the last, the end of the file.
    fn offset(&self, group: usize, index: u32) -> u64 {
        let chunks = self.reader.metadata().row_groups().get(group).map(|group| group.columns()).unwrap_or_default();
        chunks.iter().map(|chunk| chunk.byte_range().0).min().unwrap_or(Input(index).len())
    }
}

pub struct ParquetReader {
    settings: Settings,
    at: Position,
    file: File,
    /// Of the row group at hand, once it is open.
    cursors: Vec<Cursor>,
}

impl Plugin for ParquetReader {
    type Settings = Settings;
    type State = Position;
    const NEEDS: &'static [&'static str] = &["input"];

    fn open(settings: Settings, at: Option<Position>) -> Result<Self> {
        let at = at.unwrap_or_default();
        Ok(Self { file: File::open(&settings, at.file)?, settings, at, cursors: Vec::new() })
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        input(self.at.file)?.consumed(self.file.offset(self.at.group + usize::from(self.at.rows > 0), self.at.file));
        Ok(self.at)
    }
}

impl ParquetReader {
    /// Moves to a row group that has rows left, and returns how many, and about how many bytes each has.
    fn advance(&mut self) -> Result<(usize, usize)> {
        loop {
            let is_last = self.at.file + 1 == input_count();
            let is_own = !is_last || self.at.end.is_none_or(|end| self.file.offset(self.at.group, self.at.file) < end);
            match self.file.reader.metadata().row_groups().get(self.at.group).filter(|_| is_own) {
                Some(group) if self.at.rows < group.num_rows() as usize => {
                    return Ok((
                        group.num_rows() as usize - self.at.rows,
                        (group.total_byte_size() / group.num_rows()) as usize,
                    ));
                }
                Some(_) => (self.at.group, self.at.rows) = (self.at.group + 1, 0),
                None if is_last => return Ok((0, 0)),
                None => {
                    self.at = Position { file: self.at.file + 1, end: self.at.end, ..Position::default() };
                    self.file = File::open(&self.settings, self.at.file)?;
                }
            }
            self.cursors.clear();
        }
    }

    fn columns(&mut self, rows: usize) -> Result<Vec<(batchbox_sdk::Column, Vec<u32>)>, ParquetError> {
        if rows == 0 {
            let fields = self.file.reader.metadata().file_metadata().schema().get_fields();
            return Ok(self.file.fields.iter().map(|&index| (column(&fields[index], 0), Vec::new())).collect());
        } else if self.cursors.is_empty() {
            let group = self.file.reader.get_row_group(self.at.group)?;
            self.cursors =
                self.file.fields.iter().map(|&index| Cursor::new(&*group, index)).collect::<Result<_, _>>()?;
            drop(group);
            for passed in (0..self.at.rows).step_by(1000) {
                self.columns((self.at.rows - passed).min(1000))?;
            }
        }
        self.cursors.iter_mut().map(|cursor| cursor.read(rows)).collect()
    }
}

impl Reader for ParquetReader {
    fn read(&mut self, max_records: usize, max_bytes: usize) -> Result<Records> {
        let (left, size) = self.advance()?;
        let rows = left.min(max_records).min(max_bytes / size.max(8 * self.file.fields.len()).max(1) + 1);
        let (columns, misfits): (Vec<_>, Vec<_>) =
            self.columns(rows).map_err(|cause| broken(format!("{}: {cause}", self.file.name)))?.into_iter().unzip();
        if columns.iter().any(|column| column.len() != rows) {
            return Err(broken(format!("{}: a row group has fewer rows than it says", self.file.name)));
        }
        let (all, mut bad) = (Chunk { len: rows as u32, columns }, BTreeMap::new());
        for (column, index) in
            all.columns.iter().zip(misfits).flat_map(|(column, rows)| rows.into_iter().map(move |row| (column, row)))
        {
            let error = Error::new("data.parse", format!("a {} cannot hold its value exactly", column.ty()))
                .in_field(&column.name);
            bad.entry(index).or_insert(Unreadable {
                index,
                error,
                content: Json::Object(all.to_json(index as usize)).to_string(),
            });
        }
        let groups = &self.file.reader.metadata().row_groups()[..self.at.group];
        let first = groups.iter().map(|group| group.num_rows()).sum::<i64>() + self.at.rows as i64 + 1;
        self.at.rows += rows;
        Ok(records(all, bad, self.file.name.clone(), "row", (first..).take(rows).collect()))
    }
}

impl Splitter for ParquetReader {
    fn split(&mut self, count: usize) -> Result<Vec<Slice>> {
        let skip = |(file, index, group): &mut (File, u32, usize), goal| {
            *group +=
                (*group..file.reader.num_row_groups()).take_while(|&group| file.offset(group, *index) < goal).count();
            Ok((file.offset(*group, *index), *group))
        };
        let state =
            |group: Option<usize>, end| glue::save(&Position { group: group.unwrap_or(0), end, ..Position::default() });
        slices(count, |index| Ok((File::open(&self.settings, index)?, index, 0)), skip, state)
    }
}
