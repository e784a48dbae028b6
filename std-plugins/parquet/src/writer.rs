//! The writer. It gathers a row group, and takes the file's types from the first.

use std::io::Write;
use std::sync::Arc;

use batchbox_formats::chosen;
use batchbox_sdk::plugin::{Plugin, Writer};
use batchbox_sdk::{Chunk, Column, Error, Failure, Notation, Output, Result, Type, Value, Values, settings};
use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types;

/// A row group ends at this many bytes of items.
const GROUP: usize = 32 << 20;

#[settings]
#[derive(Default)]
#[serde(default)]
pub struct Settings {
    /// The fields to write, in order. By default, all.
    columns: Vec<String>,
}

type File = SerializedFileWriter<Box<dyn Write + Send>>;

pub struct ParquetWriter {
    settings: Settings,
    /// By column, the parts of the row group.
    gathered: Vec<Vec<Column>>,
    size: usize,
    file: Option<(File, Vec<Type>)>,
}

impl Plugin for ParquetWriter {
    type Settings = Settings;
    type State = ();
    const NEEDS: &'static [&'static str] = &["output", "all-items"];

    fn open(settings: Settings, _: Option<()>) -> Result<Self> {
        Ok(Self { settings, gathered: Vec::new(), size: 0, file: None })
    }
}

impl Writer for ParquetWriter {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        let columns = chosen(&items, &self.settings.columns)?;
        if Output::is_granted() {
            self.gathered.resize(columns.len(), Vec::new());
            self.gathered.iter_mut().zip(columns).for_each(|(parts, column)| parts.push(column.clone()));
            self.size += items.size();
            if self.size >= GROUP {
                self.write_group()?;
            }
        }
        Ok(Vec::new())
    }

    fn finish(&mut self) -> Result<()> {
        self.write_group()?;
        Ok(self.file.take().map(|(file, _)| file.into_inner()).transpose()?.map_or(Ok(()), |mut file| file.flush())?)
    }
}

/// The type that holds all of a column's parts.
fn common_type(parts: &[Column]) -> Type {
    let filled = || parts.iter().filter(|part| part.has_values());
    let scales = parts.iter().filter_map(|part| {
        if let Values::Decimal(decimals) = &part.values { decimals.scales.iter().max() } else { None }
    });
    match filled().next().or(parts.first()).map_or(Type::Text, Column::ty) {
        _ if let Some(&scale) = scales.max()
            && filled().all(|part| matches!(part.ty(), Type::Int | Type::Decimal(_))) =>
        {
            Type::Decimal(Some(scale as u8))
        }
        ty if filled().all(|part| part.ty() == ty) => ty,
        _ => Type::Text,
    }
}

fn field(name: &str, ty: Type) -> Result<Arc<types::Type>, ParquetError> {
    let of = |physical, logical| types::Type::primitive_type_builder(name, physical).with_logical_type(logical);
    let builder = match ty {
        Type::Text => of(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Json => of(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        Type::Bytes => of(Physical::BYTE_ARRAY, None),
        Type::Int => of(Physical::INT64, None),
        Type::Float => of(Physical::DOUBLE, None),
        Type::Bool => of(Physical::BOOLEAN, None),
        Type::Date => of(Physical::INT32, Some(LogicalType::Date)),
        Type::Timestamp => of(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        Type::Decimal(scale) => {
            let scale = scale.unwrap_or(0).into();
            of(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale, 38)))
                .with_length(16)
                .with_precision(38)
                .with_scale(scale)
        }
    };
    builder.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
}

impl ParquetWriter {
    fn write_group(&mut self) -> Result<()> {
        let (file, types) = match &mut self.file {
            Some(open) => open,
            none => {
                let types: Vec<_> = self.gathered.iter().map(|parts| common_type(parts)).collect();
                let fields = self
                    .gathered
                    .iter()
                    .zip(&types)
                    .map(|(parts, &ty)| field(&parts[0].name, ty))
                    .collect::<Result<_, _>>()?;
                let schema = types::Type::group_type_builder("items").with_fields(fields).build()?;
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_statistics_enabled(EnabledStatistics::Chunk)
                    // A column of distinct values then soon stops paying for a dictionary.
                    .set_dictionary_page_size_limit(128 << 10);
                none.insert((
                    SerializedFileWriter::new(
                        Box::new(Output::writer()) as _,
                        Arc::new(schema),
                        Arc::new(properties.build()),
                    )?,
                    types,
                ))
            }
        };
        self.size = 0;
        if self.gathered.iter().flatten().all(Column::is_empty) {
            return Ok(());
        }
        let mut group = file.next_row_group()?;
        for (parts, &ty) in self.gathered.iter_mut().zip(&*types) {
            let Some(mut writer) = group.next_column()? else { break };
            parts.drain(..).try_for_each(|part| Ok::<_, Error>(write(writer.untyped(), fit(part, ty)?)?))?;
            writer.close()?;
        }
        Ok(group.close().map(drop)?)
    }
}

fn fit(column: Column, ty: Type) -> Result<Column> {
    if column.ty() == ty {
        return Ok(column);
    }
    let mut misfit = None;
    let fitted = column.convert(ty, Notation::default(), |_, cause| _ = misfit.get_or_insert(cause));
    let advice =
        |cause| format!("{cause}, which the first items made its type; give it one with `types`, and start over");
    misfit.map_or(Ok(fitted), |cause| Err(Error::new("job.columns", advice(cause)).in_field(&column.name)))
}

fn write(writer: &mut ColumnWriter<'_>, column: Column) -> Result<(), ParquetError> {
    let levels: Vec<_> = (0..column.len()).map(|row| i16::from(!column.is_null(row))).collect();
    let (rows, levels) = ((0..column.len()).filter(|&row| !column.is_null(row)), Some(&levels[..]));
    let arrays = |data: &[u8], offsets: &[u32]| {
        let data = Bytes::copy_from_slice(data);
        rows.clone()
            .map(|row| ByteArray::from(data.slice(offsets[row] as usize..offsets[row + 1] as usize)))
            .collect::<Vec<_>>()
    };
    fn present<T: Copy>(values: &[T], rows: impl Iterator<Item = usize>) -> Vec<T> {
        rows.map(|row| values[row]).collect()
    }
    match (writer, &column.values) {
        (ColumnWriter::ByteArrayColumnWriter(writer), Values::Text(texts) | Values::Json(texts)) => {
            writer.write_batch(&arrays(texts.data.as_bytes(), &texts.offsets), levels, None)
        }
        (ColumnWriter::ByteArrayColumnWriter(writer), Values::Bytes(blobs)) => {
            writer.write_batch(&arrays(&blobs.data, &blobs.offsets), levels, None)
        }
        (ColumnWriter::Int64ColumnWriter(writer), Values::Int(values) | Values::Timestamp(values)) => {
            writer.write_batch(&present(values, rows), levels, None)
        }
        (ColumnWriter::Int32ColumnWriter(writer), Values::Date(values)) => {
            writer.write_batch(&present(values, rows), levels, None)
        }
        (ColumnWriter::DoubleColumnWriter(writer), Values::Float(values)) => {
            writer.write_batch(&present(values, rows), levels, None)
        }
        (ColumnWriter::BoolColumnWriter(writer), Values::Bool(values)) => {
            writer.write_batch(&present(values, rows), levels, None)
        }
        (ColumnWriter::FixedLenByteArrayColumnWriter(writer), Values::Decimal(_)) => {
            let units = |row| if let Value::Decimal(value) = column.get(row) { value.units() } else { 0 }.to_be_bytes();
            let (data, offsets): (Vec<_>, Vec<_>) =
                ((0..column.len()).map(units).collect(), (0..=column.len() as u32).map(|row| 16 * row).collect());
            writer.write_batch(
                &arrays(data.as_flattened(), &offsets).into_iter().map(FixedLenByteArray::from).collect::<Vec<_>>(),
                levels,
                None,
            )
        }
        _ => unreachable!("the column was made to fit"),
    }
    .map(drop)
}
