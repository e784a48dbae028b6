//! Single values and their types.

use std::fmt;
use std::str::FromStr;

use serde_json::Value as JsonValue;

use crate::{Date, Decimal, Timestamp, append};

/// The type of a column, as a job file spells it: `int`, `decimal(2)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Text,
    Int,
    Float,
    Bool,
    /// With no scale, each value keeps the one that it was written with.
    Decimal(Option<u8>),
    Date,
    Timestamp,
    Bytes,
    Json,
}

impl Type {
    /// Whether they differ in a scale at most.
    #[inline(always)]
    pub fn is_like(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(Some(scale)) => write!(f, "decimal({scale})"),
            Self::Decimal(None) => f.write_str("decimal"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

impl serde::Serialize for Type {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.to_ascii_lowercase().replace(' ', "");
        let scale = || name.strip_circumfix("decimal(", ')')?.parse().ok().filter(|&n| n <= Decimal::DIGITS);
        Ok(match name.as_str() {
            "text" => Self::Text,
            "int" => Self::Int,
            "float" => Self::Float,
            "bool" => Self::Bool,
            "decimal" => Self::Decimal(None),
            "date" => Self::Date,
            "timestamp" => Self::Timestamp,
            "bytes" => Self::Bytes,
            "json" => Self::Json,
            _ => Self::Decimal(Some(scale().ok_or_else(|| {
                format!(
                    "`{text}` is not a type; the types are text, int, float, bool, decimal, \
                     decimal(0) to decimal(38), date, timestamp, bytes and json"
                )
            })?)),
        })
    }
}

/// One value of a column.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Value<'a> {
    Null,
    Text(&'a str),
    Int(i64),
    Float(f64),
    Bool(bool),
    Decimal(Decimal),
    Date(Date),
    Timestamp(Timestamp),
    Bytes(&'a [u8]),
    Json(&'a str),
}

impl Value<'_> {
    /// `None` for a null.
    #[inline]
    pub fn ty(self) -> Option<Type> {
        Some(match self {
            Self::Null => return None,
            Self::Text(_) => Type::Text,
            Self::Int(_) => Type::Int,
            Self::Float(_) => Type::Float,
            Self::Bool(_) => Type::Bool,
            Self::Decimal(_) => Type::Decimal(None),
            Self::Date(_) => Type::Date,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Bytes(_) => Type::Bytes,
            Self::Json(_) => Type::Json,
        })
    }

    /// Appends the value as UTF-8 text that parses back to it. A null is no text, and bytes are
    /// hexadecimal.
    #[inline(always)]
    pub fn print(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Text(text) | Self::Json(text) => append(out, text.as_bytes()),
            Self::Int(value) => Decimal::from(value).print(out),
            Self::Float(value) => out.extend(format!("{value:?}").as_bytes()),
            Self::Bool(value) => append(out, if value { b"true" } else { b"false" }),
            Self::Decimal(value) => value.print(out),
            Self::Date(value) => append(out, &value.text()),
            Self::Timestamp(value) => value.print(out),
            Self::Bytes(bytes) => out.extend(hex::encode(bytes).as_bytes()),
        }
    }

    /// The value in JSON. A decimal is a string there, so that no reader rounds it.
    pub fn to_json(self) -> JsonValue {
        match self {
            Self::Null => JsonValue::Null,
            Self::Int(value) => value.into(),
            Self::Float(value) if value.is_finite() => value.into(),
            Self::Bool(value) => value.into(),
            _ => self.to_string().into(),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.print(&mut text);
        let text = String::from_utf8_lossy(&text);
        match self {
            // A precision must not cut digits off a number, as it does off text.
            Self::Int(_) | Self::Decimal(_) => f.pad_integral(!text.starts_with('-'), "", text.trim_start_matches('-')),
            _ => f.pad(&text),
        }
    }
}

/// Makes text the form of these types in `Display`, `Debug`, `FromStr` and serde.
macro_rules! as_text {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Value::$name(*self).fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = crate::ParseError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                crate::Parse::parse(text, crate::Notation::default())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = match JsonValue::deserialize(deserializer)? {
                    JsonValue::String(text) => text,
                    // Rust prints a float with no exponent, which JSON does not promise.
                    JsonValue::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
                    other => other.to_string(),
                };
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

as_text!(Decimal, Date, Timestamp);

#[cfg(feature = "schemars")]
mod schema {
    use std::borrow::Cow;

    use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

    macro_rules! schemas {
        ($($name:ty: $json:tt),*) => {$(
            impl JsonSchema for $name {
                fn inline_schema() -> bool {
                    true
                }

                fn schema_name() -> Cow<'static, str> {
                    stringify!($name).into()
                }

                fn json_schema(_: &mut SchemaGenerator) -> Schema {
                    json_schema!($json)
                }
            }
        )*};
    }

    schemas! {
        crate::Decimal: { "type": ["string", "number"], "format": "decimal" },
        crate::Date: { "type": "string", "format": "date" },
        crate::Timestamp: { "type": "string", "format": "timestamp" },
        crate::Type: { "type": "string", "format": "type" }
    }
}

impl<'de> serde::Deserialize<'de> for Type {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
