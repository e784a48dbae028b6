//! Values that are no plain column, as JSON.

use std::collections::VecDeque;

use batchbox_sdk::serde_json::Value as Json;
use batchbox_sdk::{Date, Decimal, Timestamp, Value};
use parquet::basic::{LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReaderImpl, get_typed_column_reader};
use parquet::data_type::{Int96, Int96Type};
use parquet::errors::Result;
use parquet::file::reader::RowGroupReader;
use parquet::record::Field;
use parquet::schema::types;

/// A decimal from its bytes in two's complement.
pub fn decimal(bytes: &[u8], scale: i32) -> Option<Decimal> {
    let sign = if *bytes.first()? > 127 { -1 } else { 0 };
    let units = bytes.iter().try_fold(sign, |units: i128, &byte| units.checked_mul(256)?.checked_add(byte.into()))?;
    Decimal::checked_new(units, scale.try_into().ok()?)
}

pub fn time_of_day(micros: i64) -> Option<String> {
    Some(strip_date(&Timestamp::from_micros(micros)?.to_string()))
}

fn strip_date(timestamp: &str) -> String {
    timestamp[11..].trim_end_matches('Z').to_owned()
}

/// Returns the nanoseconds of an INT96 timestamp that `to_micros` drops.
pub fn get_extra_nanos(value: &Int96) -> i64 {
    (((u64::from(value.data()[1]) << 32) + u64::from(value.data()[0])) % 1000) as i64
}

/// Formats a timestamp with all of its digits. `extra_nanos` is from 0 to 999.
fn format_timestamp(micros: i64, extra_nanos: i64) -> Option<String> {
    if extra_nanos == 0 {
        return Some(Timestamp::from_micros(micros)?.to_string());
    }
    let fraction_micros = micros.rem_euclid(1_000_000);
    let seconds = Timestamp::from_micros(micros - fraction_micros)?.to_string();
    Some(format!("{}.{fraction_micros:06}{extra_nanos:03}Z", seconds.trim_end_matches('Z')))
}

/// What the row reader of the `parquet` crate does not tell of a field's leaves. A group with one child is that child.
pub enum Shape {
    Group(Vec<Shape>),
    /// The row reader gives these two as plain integers.
    TimestampNanos,
    TimeNanos,
    /// The row reader truncates these to milliseconds, so `reader` reads the same values again.
    Int96 {
        reader: Box<ColumnReaderImpl<Int96Type>>,
        pending: VecDeque<Int96>,
    },
    Other,
}

impl Shape {
    /// `leaf_index` is the index of the field's first leaf column, and advances past its last.
    pub fn new(field: &types::Type, group: &dyn RowGroupReader, leaf_index: &mut usize) -> Result<Self> {
        if field.is_group() {
            let children = field.get_fields().iter().map(|child| Self::new(child, group, leaf_index));
            let mut children = children.collect::<Result<Vec<_>>>()?;
            return Ok(if children.len() == 1 { children.remove(0) } else { Self::Group(children) });
        }
        *leaf_index += 1;
        Ok(match field.get_basic_info().logical_type_ref() {
            Some(LogicalType::Timestamp(timestamp)) if timestamp.unit == TimeUnit::NANOS => Self::TimestampNanos,
            Some(LogicalType::Time(time)) if time.unit == TimeUnit::NANOS => Self::TimeNanos,
            _ if field.get_physical_type() == Physical::INT96 => {
                let reader = get_typed_column_reader(group.get_column_reader(*leaf_index - 1)?);
                Self::Int96 { reader: Box::new(reader), pending: VecDeque::new() }
            }
            _ => Self::Other,
        })
    }

    /// Returns the shape of the child at `index`, in a struct or map entry of `child_count` children.
    fn get_child(&mut self, index: usize, child_count: usize) -> &mut Self {
        match (self, child_count) {
            (Self::Group(children), 2..) => &mut children[index],
            (only_child, _) => only_child,
        }
    }

    /// Returns `None` if a value in `field` is out of range. It must get each row once, in order.
    pub fn format_json(&mut self, field: &Field) -> Option<String> {
        // All parts are formatted before any is checked, so that the INT96 readers keep pace with the rows.
        let join = |parts: Vec<Option<String>>| Some(parts.into_iter().collect::<Option<Vec<_>>>()?.join(","));
        match field {
            Field::Group(row) => {
                let members = row.get_column_iter().enumerate().map(|(index, (name, value))| {
                    Some(format!("{}:{}", quote(name), self.get_child(index, row.len()).format_json(value)?))
                });
                Some(format!("{{{}}}", join(members.collect())?))
            }
            Field::ListInternal(list) => {
                Some(format!("[{}]", join(list.elements().iter().map(|element| self.format_json(element)).collect())?))
            }
            Field::MapInternal(map) => {
                let members = map.entries().iter().map(|(key, value)| {
                    let key_json = self.get_child(0, 2).format_json(key);
                    let value_json = self.get_child(1, 2).format_json(value)?;
                    let name = key_json.map(|json| if json.starts_with('"') { json } else { quote(&json) })?;
                    Some(format!("{name}:{value_json}"))
                });
                Some(format!("{{{}}}", join(members.collect())?))
            }
            leaf => self.format_leaf(leaf),
        }
    }

    fn format_leaf(&mut self, field: &Field) -> Option<String> {
        let format_nanos = |nanos: i64| format_timestamp(nanos.div_euclid(1000), nanos.rem_euclid(1000));
        Some(match (self, field) {
            (Self::TimestampNanos, Field::Long(nanos)) => quote(&format_nanos(*nanos)?),
            (Self::TimeNanos, Field::Long(nanos)) => quote(&strip_date(&format_nanos(*nanos)?)),
            (Self::Int96 { reader, pending }, Field::TimestampMillis(_)) => {
                let value = read_next_int96(reader, pending)?;
                quote(&format_timestamp(value.to_micros(), get_extra_nanos(&value))?)
            }
            (_, Field::Str(text)) => quote(text),
            (_, Field::Bytes(bytes)) => quote(&Value::Bytes(bytes.data()).to_string()),
            (_, Field::Float16(value)) => Value::Float(value.to_f64()).to_json().to_string(),
            (_, Field::Float(value)) => Value::Float(value.to_string().parse().ok()?).to_json().to_string(),
            (_, Field::Double(value)) => Value::Float(*value).to_json().to_string(),
            (_, Field::Decimal(value)) => decimal(value.data(), value.scale())?.to_string(),
            (_, Field::Date(days)) => quote(&Date::from_days(*days)?.to_string()),
            (_, Field::TimeMillis(millis)) => quote(&time_of_day(i64::from(*millis) * 1000)?),
            (_, Field::TimeMicros(micros)) => quote(&time_of_day(*micros)?),
            (_, Field::TimestampMillis(millis)) => quote(&format_timestamp(millis.checked_mul(1000)?, 0)?),
            (_, Field::TimestampMicros(micros)) => quote(&format_timestamp(*micros, 0)?),
            // Nulls, truth values and integers.
            (_, plain) => plain.to_string(),
        })
    }
}

fn quote(text: &str) -> String {
    Json::from(text).to_string()
}

/// Returns the column's next value that is not null.
fn read_next_int96(reader: &mut ColumnReaderImpl<Int96Type>, pending: &mut VecDeque<Int96>) -> Option<Int96> {
    const RECORDS_PER_READ: usize = 256;
    while pending.is_empty() {
        let mut values = Vec::new();
        let read = reader.read_records(RECORDS_PER_READ, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut values);
        read.ok().filter(|&(.., level_count)| level_count > 0)?;
        pending.extend(values);
    }
    pending.pop_front()
}
