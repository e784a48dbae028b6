//! SQLite has five kinds of value. A column's declared type says which of ours they stand for.

use batchbox_items::{Decimal, Type, Value};
use rusqlite::ToSql;
use rusqlite::types::{ToSqlOutput, ValueRef};

use crate::database::fit::{Loss, Slot, is_short};

pub fn declared(name: &str) -> Slot {
    let name = name.to_ascii_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    // SQLite's own rule for the columns whose text it leaves alone.
    let keeps_text = has(&["CHAR", "CLOB", "TEXT"]) && !has(&["INT"]);
    // Any other type makes SQLite convert text that looks like a number.
    let has_numeric_affinity = has(&["INT"]) || !(keeps_text || has(&["BLOB"]) || name.is_empty());
    // INTERVAL and POINT have the affinity of integers, but other values.
    let is_integer = name
        .split(|c: char| !c.is_ascii_alphabetic())
        .any(|word| word.ends_with("INTEGER") || word.ends_with("INT") && !word.ends_with("POINT"));
    let is_text = keeps_text || has(&["UUID", "STRING"]);
    let scale = || match name.split_once('(')?.1.split_once(')')?.0.split_once(',') {
        Some((_, scale)) => scale.trim().parse().ok().filter(|&scale| scale <= Decimal::DIGITS),
        None => Some(0),
    };
    let kinds = [
        (&["BOOL"][..], Type::Bool),
        (&["TIMESTAMP", "DATETIME"], Type::Timestamp),
        (&["DATE"], Type::Date),
        (&["JSON"], Type::Json),
        (&["DEC", "NUMERIC", "NUMBER", "MONEY"], Type::Decimal(scale())),
        (if is_integer { &["INT"] } else { &[] }, Type::Int),
        (&["BLOB"], Type::Bytes),
        (&["REAL", "FLOA", "DOUB"], Type::Float),
    ];
    let ty = kinds.into_iter().find(|(parts, _)| has(parts)).map(|(_, ty)| ty).or(is_text.then_some(Type::Text));
    let loses = match ty {
        _ if !has_numeric_affinity => None,
        Some(Type::Decimal(_)) => Some(Loss::AsFloat),
        None | Some(Type::Text | Type::Json) => Some(Loss::AsNumber),
        _ => None,
    };
    Slot { ty, loses, ..Slot::default() }
}

/// A stored value as its declared type if it is one of those, and else as it is.
pub fn read(stored: ValueRef<'_>, ty: Option<Type>) -> Value<'_> {
    let plain = match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(value) => Value::Int(value),
        ValueRef::Real(value) => Value::Float(value),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map_or(Value::Bytes(bytes), Value::Text),
        ValueRef::Blob(bytes) => Value::Bytes(bytes),
    };
    let typed = match (plain, ty) {
        (Value::Int(value @ 0..=1), Some(Type::Bool)) => Some(Value::Bool(value == 1)),
        (Value::Text(text), Some(Type::Date)) => text.parse().ok().map(Value::Date),
        (Value::Text(text), Some(Type::Timestamp)) => text.parse().ok().map(Value::Timestamp),
        (Value::Text(text), Some(Type::Json)) => {
            serde_json::from_str::<serde::de::IgnoredAny>(text).ok().map(|_| Value::Json(text))
        }
        (_, Some(Type::Decimal(scale))) => decimal(plain, scale).map(Value::Decimal),
        _ => None,
    };
    typed.unwrap_or(plain)
}

fn decimal(stored: Value<'_>, scale: Option<u8>) -> Option<Decimal> {
    let exact: Decimal = match stored {
        Value::Int(value) => value.into(),
        Value::Text(text) => text.parse().ok()?,
        Value::Float(value) => {
            // Arithmetic in SQL leaves noise in the last digits, as with 0.1 + 0.2.
            let units = value * 10_f64.powi(scale.unwrap_or(0).into());
            match scale {
                Some(scale) if units.abs() < 1e15 && (units - units.round()).abs() < 1e-4 => {
                    Decimal::new(units.round() as i128, scale)
                }
                _ => format!("{value:.14e}").parse::<f64>().ok()?.to_string().parse().ok()?,
            }
        }
        _ => return None,
    };
    Some(scale.and_then(|scale| exact.rescale(scale)).unwrap_or(exact))
}

/// How the host would write a stored value of this type, if that is otherwise.
pub fn respelt(stored: &str, ty: Option<Type>) -> Option<String> {
    match Bound(read(stored.into(), ty)).to_sql() {
        Ok(ToSqlOutput::Owned(rusqlite::types::Value::Text(written))) if written != stored => Some(written),
        _ => None,
    }
}

/// A value on its way into a statement.
pub struct Bound<'a>(Value<'a>);

impl<'a> Bound<'a> {
    /// A decimal goes as text, which the column keeps or makes a number of, as it is declared.
    pub fn for_column(value: Value<'a>, slot: &Slot) -> Self {
        match value {
            Value::Decimal(decimal)
                if decimal.units().unsigned_abs() >= 10_u128.pow(15) && (slot.loses.is_some() || slot.ty.is_none()) =>
            {
                Self::for_parameter(value)
            }
            value => Self(value),
        }
    }

    /// In an expression, text would compare as greater than any number.
    pub fn for_parameter(value: Value<'a>) -> Self {
        Self(match value {
            Value::Decimal(decimal) if is_short(decimal) => match decimal.normalize() {
                whole if whole.scale() == 0 => Value::Int(whole.units() as i64),
                _ => decimal.to_string().parse().map_or(value, Value::Float),
            },
            value => value,
        })
    }
}

impl ToSql for Bound<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(match self.0 {
            Value::Null => ToSqlOutput::Borrowed(ValueRef::Null),
            Value::Text(text) | Value::Json(text) => text.into(),
            Value::Int(value) => value.into(),
            Value::Bool(value) => value.into(),
            // As a number, it would be stored as a null.
            Value::Float(value) if value.is_nan() => "NaN".into(),
            Value::Float(value) => value.into(),
            Value::Bytes(bytes) => bytes.into(),
            // The spelling of SQLite's own functions, which also sorts in time order.
            Value::Timestamp(value) => value.to_string().replace('T', " ").replace('Z', "").into(),
            value @ (Value::Decimal(_) | Value::Date(_)) => value.to_string().into(),
        })
    }
}
