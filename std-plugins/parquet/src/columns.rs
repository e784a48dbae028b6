//! Reading one top-level field of a row group.

use std::sync::Arc;

use batchbox_sdk::{Column, Date, Decimal, Timestamp, Type, Value, serde_json};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::Result;
use parquet::file::reader::RowGroupReader;
use parquet::record::Field;
use parquet::record::reader::{ReaderIter, TreeBuilder};
use parquet::schema::types::{self, SchemaDescriptor, TypePtr};

use crate::nested::{Shape, decimal, get_extra_nanos, time_of_day};

/// What a field's stored values mean.
#[derive(Clone, Copy)]
enum Meaning {
    Plain(Type),
    Unsigned,
    Uuid,
    /// With the nanoseconds of its unit.
    Instant(i64),
    Time(i64),
}

#[expect(clippy::large_enum_variant, reason = "there is one for each column, and the large one is usual")]
enum Values {
    Plain(ColumnReader, Meaning),
    Nested(ReaderIter, Shape),
}

pub struct Cursor {
    field: TypePtr,
    values: Values,
}

fn nanos(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1_000,
        TimeUnit::NANOS => 1,
    }
}

/// `None` if it is nested.
fn meaning(field: &types::Type) -> Option<Meaning> {
    use ConvertedType::*;
    let info = field.get_basic_info();
    if field.is_group() || info.repetition() == parquet::basic::Repetition::REPEATED {
        return None;
    }
    Some(Meaning::Plain(match (info.logical_type_ref(), info.converted_type(), field.get_physical_type()) {
        (Some(LogicalType::Timestamp(stamp)), ..) => return Some(Meaning::Instant(nanos(&stamp.unit))),
        (Some(LogicalType::Time(time)), ..) => return Some(Meaning::Time(nanos(&time.unit))),
        (Some(LogicalType::Uuid), ..) => return Some(Meaning::Uuid),
        (Some(LogicalType::Float16), ..) => return None,
        (_, TIMESTAMP_MILLIS, _) => return Some(Meaning::Instant(1_000_000)),
        (_, TIMESTAMP_MICROS, _) => return Some(Meaning::Instant(1_000)),
        (_, UINT_32 | UINT_64, _) => return Some(Meaning::Unsigned),
        (_, DECIMAL, _) => {
            Type::Decimal(u8::try_from(field.get_scale()).ok().filter(|&scale| scale <= Decimal::DIGITS))
        }
        (_, DATE, _) => Type::Date,
        (_, UTF8 | ENUM, _) => Type::Text,
        (_, JSON, _) => Type::Json,
        (.., Physical::BOOLEAN) => Type::Bool,
        (.., Physical::INT32 | Physical::INT64) => Type::Int,
        (.., Physical::INT96) => Type::Timestamp,
        (.., Physical::FLOAT | Physical::DOUBLE) => Type::Float,
        (.., Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Type::Bytes,
    }))
}

/// An empty column for the field.
pub fn column(field: &types::Type, capacity: usize) -> Column {
    let ty = match meaning(field) {
        None => Type::Json,
        Some(Meaning::Plain(ty)) => ty,
        Some(Meaning::Unsigned) if field.get_physical_type() == Physical::INT32 => Type::Int,
        Some(Meaning::Unsigned) => Type::Decimal(Some(0)),
        Some(Meaning::Uuid | Meaning::Time(_)) => Type::Text,
        Some(Meaning::Instant(_)) => Type::Timestamp,
    };
    Column::new(field.name(), ty, capacity)
}

impl Cursor {
    pub fn new(group: &dyn RowGroupReader, index: usize) -> Result<Self> {
        let schema = group.metadata().schema_descr();
        let field = schema.root_schema().get_fields()[index].clone();
        let leaf = (0..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == index);
        let values = match meaning(&field).zip(leaf) {
            Some((meaning, leaf)) => Values::Plain(group.get_column_reader(leaf)?, meaning),
            None => {
                let alone = types::Type::group_type_builder(schema.name()).with_fields(vec![field.clone()]).build()?;
                let rows = TreeBuilder::new().as_iter(Arc::new(SchemaDescriptor::new(Arc::new(alone))), group)?;
                Values::Nested(rows, Shape::new(&field, group, &mut leaf.unwrap_or_default())?)
            }
        };
        Ok(Self { field, values })
    }

    /// The next values, and the rows of those that their type cannot hold.
    pub fn read(&mut self, rows: usize) -> Result<(Column, Vec<u32>)> {
        let mut out = Filling { column: column(&self.field, rows), misfits: Vec::new(), rows };
        match &mut self.values {
            Values::Nested(reader, shape) => {
                for row in reader.take(rows) {
                    match row?.get_column_iter().next() {
                        None | Some((_, Field::Null)) => out.column.push_null(),
                        Some((_, value)) => out.push(shape.format_json(value).as_deref().map(Value::Json)),
                    }
                }
            }
            Values::Plain(reader, meaning) => match (reader, *meaning) {
                (ColumnReader::BoolColumnReader(reader), _) => {
                    out.fill(reader, |out, &value| out.push(Some(Value::Bool(value))))?
                }
                (ColumnReader::Int32ColumnReader(reader), Meaning::Unsigned) => {
                    out.fill(reader, |out, &value| out.push(Some(Value::Int(value.cast_unsigned().into()))))?
                }
                (ColumnReader::Int32ColumnReader(reader), meaning) => {
                    out.fill(reader, |out, &value| out.push_int(value.into(), meaning))?
                }
                (ColumnReader::Int64ColumnReader(reader), meaning) => {
                    out.fill(reader, |out, &value| out.push_int(value, meaning))?
                }
                (ColumnReader::Int96ColumnReader(reader), _) => out.fill(reader, |out, value| {
                    out.push(
                        Timestamp::from_micros(value.to_micros())
                            .filter(|_| get_extra_nanos(value) == 0)
                            .map(Value::Timestamp),
                    )
                })?,
                // The float that has the same digits.
                (ColumnReader::FloatColumnReader(reader), _) => {
                    out.fill(reader, |out, value| out.push(value.to_string().parse().ok().map(Value::Float)))?
                }
                (ColumnReader::DoubleColumnReader(reader), _) => {
                    out.fill(reader, |out, &value| out.push(Some(Value::Float(value))))?
                }
                (ColumnReader::ByteArrayColumnReader(reader), meaning) => {
                    out.fill(reader, |out, value| out.push_bytes(value.data(), meaning))?
                }
                (ColumnReader::FixedLenByteArrayColumnReader(reader), meaning) => {
                    out.fill(reader, |out, value| out.push_bytes(value.data(), meaning))?
                }
            },
        }
        Ok((out.column, out.misfits))
    }
}

struct Filling {
    column: Column,
    misfits: Vec<u32>,
    rows: usize,
}

impl Filling {
    #[inline(always)]
    fn fill<T: DataType>(&mut self, reader: &mut ColumnReaderImpl<T>, push: impl Fn(&mut Self, &T::T)) -> Result<()> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        let (rows, ..) = reader.read_records(self.rows, Some(&mut levels), None, &mut values)?;
        let mut values = values.iter();
        for row in 0..rows {
            // A field that is required has no levels.
            match (levels.get(row) != Some(&0)).then(|| values.next()).flatten() {
                Some(value) => push(self, value),
                None => self.column.push_null(),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, value: Option<Value<'_>>) {
        self.misfits.extend(value.is_none().then(|| self.column.len() as u32));
        self.column.push(value.unwrap_or(Value::Null));
    }

    #[inline(always)]
    fn push_int(&mut self, value: i64, meaning: Meaning) {
        let micros = |nanos: i64| {
            if nanos == 1 { (value % 1000 == 0).then_some(value / 1000) } else { value.checked_mul(nanos / 1000) }
        };
        match meaning {
            Meaning::Instant(nanos) => self.push(micros(nanos).and_then(Timestamp::from_micros).map(Value::Timestamp)),
            Meaning::Time(nanos) => self.push(micros(nanos).and_then(time_of_day).as_deref().map(Value::Text)),
            Meaning::Unsigned => self.push(Some(Value::Decimal(Decimal::new(value.cast_unsigned().into(), 0)))),
            Meaning::Plain(Type::Date) => self.push(Date::from_days(value as i32).map(Value::Date)),
            Meaning::Plain(Type::Decimal(scale)) => {
                self.push(scale.map(|scale| Value::Decimal(Decimal::new(value.into(), scale))))
            }
            _ => self.push(Some(Value::Int(value))),
        }
    }

    #[inline(always)]
    fn push_bytes(&mut self, bytes: &[u8], meaning: Meaning) {
        let is_json = |text: &&str| serde_json::from_str::<batchbox_sdk::serde::de::IgnoredAny>(text).is_ok();
        match meaning {
            Meaning::Plain(Type::Text) => self.push(str::from_utf8(bytes).ok().map(Value::Text)),
            Meaning::Plain(Type::Json) => self.push(str::from_utf8(bytes).ok().filter(is_json).map(Value::Json)),
            Meaning::Plain(Type::Decimal(scale)) => {
                self.push(scale.and_then(|scale| decimal(bytes, scale.into())).map(Value::Decimal))
            }
            Meaning::Uuid => {
                let hex = Value::Bytes(bytes).to_string();
                self.push(Some(Value::Text(&[0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-"))));
            }
            _ => self.push(Some(Value::Bytes(bytes))),
        }
    }
}
