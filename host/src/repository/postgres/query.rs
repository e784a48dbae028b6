//! Converting sqlx's arguments, rows and errors to and from PostgreSQL's messages.

use std::borrow::Cow;
use std::error::Error as StdError;
use std::io;
use std::sync::Arc;

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DataRowBody, Message, RowDescriptionBody};
use sqlx::any::{AnyQueryResult, AnyRow, AnyTypeInfo, AnyTypeInfoKind as Kind, AnyValue};
use sqlx::error::{DatabaseError, ErrorKind};
use sqlx::{Any, Execute, SqlStr};
use sqlx_core::any::{AnyColumn, AnyValueKind as Value};

use crate::pgwire::{self, ServerError, Wire};

/// The oid of each type that a query can use.
const TYPES: [(Kind, u32); 8] = [
    (Kind::Bool, 16),
    (Kind::Blob, 17),
    (Kind::BigInt, 20),
    (Kind::SmallInt, 21),
    (Kind::Integer, 23),
    (Kind::Text, 25),
    (Kind::Real, 700),
    (Kind::Double, 701),
];

pub struct Query {
    sql: SqlStr,
    oids: Vec<u32>,
    values: Vec<Option<Vec<u8>>>,
}

impl Query {
    pub fn new<'q>(mut query: impl Execute<'q, Any>) -> sqlx::Result<Self> {
        let arguments = query.take_arguments().map_err(sqlx::Error::Encode)?.unwrap_or_default();
        let (oids, values) = arguments.values.0.iter().map(encode_value).collect::<sqlx::Result<_>>()?;
        Ok(Self { sql: query.sql(), oids, values })
    }

    pub(super) fn queue(&self, wire: &mut Wire) -> Result<(), pgwire::Error> {
        Ok(wire.run_typed(self.sql.as_str(), &self.oids, &self.values)?)
    }
}

/// Returns the oid of its type, and its binary form.
fn encode_value(value: &Value) -> sqlx::Result<(u32, Option<Vec<u8>>)> {
    let (kind, bytes) = match value {
        Value::Null(kind) => (*kind, None),
        Value::Bool(value) => (Kind::Bool, Some(vec![u8::from(*value)])),
        Value::SmallInt(value) => (Kind::SmallInt, Some(value.to_be_bytes().into())),
        Value::Integer(value) => (Kind::Integer, Some(value.to_be_bytes().into())),
        Value::BigInt(value) => (Kind::BigInt, Some(value.to_be_bytes().into())),
        Value::Real(value) => (Kind::Real, Some(value.to_be_bytes().into())),
        Value::Double(value) => (Kind::Double, Some(value.to_be_bytes().into())),
        Value::Text(text) => (Kind::Text, Some(text.as_bytes().into())),
        Value::TextSlice(text) => (Kind::Text, Some(text.as_bytes().into())),
        Value::Blob(bytes) => (Kind::Blob, Some(bytes.to_vec())),
        _ => return Err(sqlx::Error::Encode("an argument has a type that the repository does not support".into())),
    };
    // With the oid 0, the server infers the type.
    Ok((TYPES.iter().find(|(known, _)| *known == kind).map_or(0, |(_, oid)| *oid), bytes))
}

fn decode_value(kind: Kind, bytes: &[u8]) -> Option<Value> {
    Some(match kind {
        Kind::Null => Value::Null(kind),
        Kind::Bool => Value::Bool(bytes == [1]),
        Kind::SmallInt => Value::SmallInt(i16::from_be_bytes(bytes.try_into().ok()?)),
        Kind::Integer => Value::Integer(i32::from_be_bytes(bytes.try_into().ok()?)),
        Kind::BigInt => Value::BigInt(i64::from_be_bytes(bytes.try_into().ok()?)),
        Kind::Real => Value::Real(f32::from_be_bytes(bytes.try_into().ok()?)),
        Kind::Double => Value::Double(f64::from_be_bytes(bytes.try_into().ok()?)),
        Kind::Text => Value::Text(Arc::new(str::from_utf8(bytes).ok()?.to_owned())),
        Kind::Blob => Value::Blob(Arc::new(bytes.to_vec())),
    })
}

#[derive(Default)]
pub struct QueryOutput {
    pub rows: Vec<AnyRow>,
    pub result: AnyQueryResult,
}

impl QueryOutput {
    /// Of the queued statements only the query is described, which distinguishes its responses.
    pub(super) fn receive(wire: &mut Wire) -> Result<Self, pgwire::Error> {
        let mut output = Self::default();
        let mut template = None;
        let mut is_current = false;
        wire.exchange(|message| {
            match (message, &template) {
                (Message::ParameterDescription(_), _) => is_current = true,
                (Message::RowDescription(description), _) => template = Some(create_empty_row(&description)?),
                (Message::DataRow(row), Some(template)) => output.rows.push(decode_row(template, &row)?),
                (Message::CommandComplete(completion), _) if is_current => {
                    let count = completion.tag()?.rsplit(' ').next().and_then(|count| count.parse().ok());
                    output.result.rows_affected = count.unwrap_or(0);
                    is_current = false;
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(output)
    }
}

fn invalid_column_error(name: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the repository cannot decode the column `{name}`"))
}

fn create_empty_row(description: &RowDescriptionBody) -> io::Result<AnyRow> {
    let columns = description.fields().enumerate().map(|(ordinal, field)| {
        let known_type = TYPES.iter().find(|(_, oid)| *oid == field.type_oid());
        let (kind, _) = *known_type.ok_or_else(|| invalid_column_error(field.name()))?;
        Ok(AnyColumn { ordinal, name: field.name().to_owned().into(), type_info: AnyTypeInfo { kind } })
    });
    let columns: Vec<_> = columns.collect()?;
    let column_names = Arc::new(columns.iter().map(|column| (column.name.clone(), column.ordinal)).collect());
    Ok(AnyRow { column_names, columns, values: Vec::new() })
}

fn decode_row(template: &AnyRow, data: &DataRowBody) -> io::Result<AnyRow> {
    let mut row = template.clone();
    let mut ranges = data.ranges();
    for AnyColumn { name, type_info, .. } in &template.columns {
        let kind = match ranges.next()?.flatten() {
            Some(range) => decode_value(type_info.kind, &data.buffer()[range]),
            None => Some(Value::Null(type_info.kind)),
        };
        row.values.push(AnyValue { kind: kind.ok_or_else(|| invalid_column_error(name))? });
    }
    Ok(row)
}

pub(super) fn convert_error(error: pgwire::Error) -> sqlx::Error {
    match error {
        pgwire::Error::Server(error) => sqlx::Error::Database(error),
        error if error.is_transient() => sqlx::Error::Io(io::Error::other(error.to_string())),
        error => sqlx::Error::InvalidArgument(error.to_string()),
    }
}

impl DatabaseError for ServerError {
    fn message(&self) -> &str {
        &self.message
    }

    fn code(&self) -> Option<Cow<'_, str>> {
        Some(self.code.as_str().into())
    }

    fn kind(&self) -> ErrorKind {
        match self.code.as_str() {
            "23502" => ErrorKind::NotNullViolation,
            "23503" => ErrorKind::ForeignKeyViolation,
            "23505" => ErrorKind::UniqueViolation,
            "23514" => ErrorKind::CheckViolation,
            _ => ErrorKind::Other,
        }
    }

    fn as_error(&self) -> &(dyn StdError + Send + Sync + 'static) {
        self
    }

    fn as_error_mut(&mut self) -> &mut (dyn StdError + Send + Sync + 'static) {
        self
    }

    fn into_error(self: Box<Self>) -> Box<dyn StdError + Send + Sync + 'static> {
        self
    }
}
