//! Typed items, and how their fields are read from columns.

use std::borrow::Cow;

use crate::{Chunk, Column, Date, Decimal, Decimals, Error, Notation, Parse, Result, Timestamp, Type, Value, Values};

/// A struct whose fields are columns. Derive it.
///
/// A field finds its column whatever the letter case and spacing of its name, and text converts to
/// the field's type. A `&str` field borrows from the chunk, which saves a copy.
pub trait Item<'a>: Sized {
    #[doc(hidden)]
    type Columns;

    #[doc(hidden)]
    fn find(chunk: &'a Chunk) -> Result<Self::Columns>;

    #[doc(hidden)]
    fn get(columns: &Self::Columns, row: usize) -> Result<Self>;

    #[doc(hidden)]
    fn columns(capacity: usize) -> Vec<Column>;

    #[doc(hidden)]
    fn push(&self, columns: &mut [Column]);
}

/// A type that an item's field can have.
pub trait Field<'a>: Sized {
    /// The type of the column that it is written to.
    const TYPE: Type;

    /// Reads it from a column of any type. An error fails the item.
    fn get(column: &'a Column, row: usize) -> Result<Self>;

    /// A value of [`Self::TYPE`], or null.
    fn value(&self) -> Value<'_>;
}

/// A field that holds one JSON document.
#[derive(Clone, Debug, PartialEq)]
pub struct JsonText(pub String);

#[cold]
fn missing(column: &Column) -> Error {
    Error::new("data.missing", "it has no value").in_field(&column.name)
}

/// Converts a value of another type by way of its text, so that nothing is rounded or cut.
#[inline(never)]
fn convert<T: Parse>(column: &Column, row: usize) -> Result<T> {
    let parse = |text, notation| T::parse(text, notation).map_err(|error| error.in_field(&column.name));
    match column.get(row) {
        value if is_blank(value) => Err(missing(column)),
        Value::Text(text) => parse(text, Notation::default()),
        Value::Float(float) => parse(&float.to_string(), Notation::default()),
        value => parse(&value.to_string(), Notation::default()),
    }
}

#[inline(always)]
fn is_blank(value: Value<'_>) -> bool {
    matches!(value, Value::Null) || matches!(value, Value::Text(text) if text.trim_ascii_start().is_empty())
}

macro_rules! scalars {
    ($($scalar:ty: $case:ident, $ty:expr, $read:expr;)*) => {$(
        impl Field<'_> for $scalar {
            const TYPE: Type = $ty;

            #[inline(always)]
            fn get(column: &Column, row: usize) -> Result<Self> {
                if let Values::$case(values) = &column.values
                    && !column.is_null(row)
                    && let Some(value) = $read(values, row)
                {
                    return Ok(value);
                }
                convert(column, row)
            }

            #[inline(always)]
            fn value(&self) -> Value<'_> {
                Value::$case(*self)
            }
        }
    )*};
}

scalars! {
    i64: Int, Type::Int, at;
    f64: Float, Type::Float, at;
    bool: Bool, Type::Bool, at;
    Decimal: Decimal, Type::Decimal(None), |values: &Decimals, row| Some(values.get(row));
    Date: Date, Type::Date, |days, row| Date::from_days(at(days, row)?);
    Timestamp: Timestamp, Type::Timestamp, |micros, row| Timestamp::from_micros(at(micros, row)?);
}

#[inline(always)]
fn at<T: Copy>(values: &[T], row: usize) -> Option<T> {
    values.get(row).copied()
}

macro_rules! narrow_ints {
    ($($int:ty),*) => {$(
        impl Field<'_> for $int {
            const TYPE: Type = Type::Int;

            #[inline(always)]
            fn get(column: &Column, row: usize) -> Result<Self> {
                let wide = i64::get(column, row)?;
                let range = concat!("is out of range for ", stringify!($int));
                wide.try_into().map_err(|_| Error::new("data.parse", format!("{wide} {range}")).in_field(&column.name))
            }

            #[inline(always)]
            fn value(&self) -> Value<'_> {
                Value::Int((*self).into())
            }
        }
    )*};
}

narrow_ints!(i32, u32, i16, u16);

impl<'a> Field<'a> for &'a str {
    const TYPE: Type = Type::Text;

    #[inline(always)]
    fn get(column: &'a Column, row: usize) -> Result<Self> {
        match &column.values {
            _ if column.is_null(row) => Err(missing(column)),
            Values::Text(texts) | Values::Json(texts) => Ok(texts.get(row)),
            _ => {
                Err(Error::new("job.columns", "it is not text; a `String` field would convert it")
                    .in_field(&column.name))
            }
        }
    }

    #[inline(always)]
    fn value(&self) -> Value<'_> {
        Value::Text(self)
    }
}

impl<'a> Field<'a> for Cow<'a, str> {
    const TYPE: Type = Type::Text;

    #[inline]
    fn get(column: &'a Column, row: usize) -> Result<Self> {
        match column.get(row) {
            Value::Null => Err(missing(column)),
            Value::Text(text) | Value::Json(text) => Ok(text.into()),
            value => Ok(value.to_string().into()),
        }
    }

    #[inline(always)]
    fn value(&self) -> Value<'_> {
        Value::Text(self)
    }
}

impl Field<'_> for String {
    const TYPE: Type = Type::Text;

    #[inline]
    fn get(column: &Column, row: usize) -> Result<Self> {
        Cow::get(column, row).map(Cow::into_owned)
    }

    #[inline(always)]
    fn value(&self) -> Value<'_> {
        Value::Text(self)
    }
}

impl Field<'_> for Vec<u8> {
    const TYPE: Type = Type::Bytes;

    fn get(column: &Column, row: usize) -> Result<Self> {
        if let Value::Bytes(bytes) = column.get(row) { Ok(bytes.to_vec()) } else { convert(column, row) }
    }

    fn value(&self) -> Value<'_> {
        Value::Bytes(self)
    }
}

impl Field<'_> for JsonText {
    const TYPE: Type = Type::Json;

    fn get(column: &Column, row: usize) -> Result<Self> {
        match column.get(row) {
            value if is_blank(value) => Err(missing(column)),
            Value::Json(text) => Ok(Self(text.to_owned())),
            Value::Text(text) => Self::parse_text(text).map_err(|error| error.in_field(&column.name)),
            value => Ok(Self(value.to_json().to_string())),
        }
    }

    fn value(&self) -> Value<'_> {
        Value::Json(&self.0)
    }
}

impl JsonText {
    fn parse_text(text: &str) -> Result<Self> {
        serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|error| Error::new("data.parse", error))?;
        Ok(Self(text.to_owned()))
    }
}

/// `None` is a null. So is blank text, unless the field is text.
impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    const TYPE: Type = T::TYPE;

    #[inline(always)]
    fn get(column: &'a Column, row: usize) -> Result<Self> {
        let null = column.is_null(row) || T::TYPE != Type::Text && is_blank(column.get(row));
        if null { Ok(None) } else { T::get(column, row).map(Some) }
    }

    #[inline(always)]
    fn value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::value)
    }
}
