//! The values of one field, in flat lists. `wit/types.wit` states the layout.

use std::ops::Range;

use crate::{Date, Decimal, Notation, Parse, ParseError, Timestamp, Type, Value, append};

wit! { record,
    /// One field of every item in a chunk.
    pub struct Column {
        pub name: String,
        pub values: Values,
        pub validity: Vec<u32>,
    }
}

wit! { variant,
    /// The values of a column, one case for each type.
    pub enum Values {
        #[cfg_attr(feature = "host", component(name = "text"))]
        Text(Texts),
        #[cfg_attr(feature = "host", component(name = "int"))]
        Int(Vec<i64>),
        #[cfg_attr(feature = "host", component(name = "float"))]
        Float(Vec<f64>),
        #[cfg_attr(feature = "host", component(name = "bool"))]
        Bool(Vec<bool>),
        #[cfg_attr(feature = "host", component(name = "decimal"))]
        Decimal(Decimals),
        #[cfg_attr(feature = "host", component(name = "date"))]
        Date(Vec<i32>),
        #[cfg_attr(feature = "host", component(name = "timestamp"))]
        Timestamp(Vec<i64>),
        #[cfg_attr(feature = "host", component(name = "bytes"))]
        Bytes(Blobs),
        #[cfg_attr(feature = "host", component(name = "json"))]
        Json(Texts),
    }
}

wit! { record,
    /// Texts laid end to end.
    pub struct Texts {
        pub data: String,
        pub offsets: Vec<u32>,
    }
}

wit! { record,
    /// Byte strings laid end to end.
    pub struct Blobs {
        pub data: Vec<u8>,
        pub offsets: Vec<u32>,
    }
}

wit! { record,
    /// Exact numbers: 128-bit integers and their scales.
    pub struct Decimals {
        pub low: Vec<i64>,
        pub high: Vec<i64>,
        pub scales: Vec<i8>,
    }
}

impl Column {
    /// An empty column with room for `capacity` values.
    pub fn new(name: impl Into<String>, ty: Type, capacity: usize) -> Self {
        let offsets = || {
            let mut offsets = Vec::with_capacity(capacity + 1);
            offsets.push(0);
            offsets
        };
        let texts = || Texts { data: String::with_capacity(capacity * 16), offsets: offsets() };
        let values = match ty {
            Type::Text => Values::Text(texts()),
            Type::Int => Values::Int(Vec::with_capacity(capacity)),
            Type::Float => Values::Float(Vec::with_capacity(capacity)),
            Type::Bool => Values::Bool(Vec::with_capacity(capacity)),
            Type::Decimal(scale) => {
                let scales = vec![scale.unwrap_or(0) as i8];
                Values::Decimal(Decimals { low: Vec::with_capacity(capacity), high: Vec::new(), scales })
            }
            Type::Date => Values::Date(Vec::with_capacity(capacity)),
            Type::Timestamp => Values::Timestamp(Vec::with_capacity(capacity)),
            Type::Bytes => Values::Bytes(Blobs { data: Vec::new(), offsets: offsets() }),
            Type::Json => Values::Json(texts()),
        };
        Self { name: name.into(), values, validity: Vec::new() }
    }

    /// A column of one value.
    pub fn of(name: impl Into<String>, value: Value<'_>) -> Self {
        let mut column = Self::new(name, value.ty().unwrap_or(Type::Text), 1);
        column.push(value);
        column
    }

    #[inline]
    pub fn ty(&self) -> Type {
        match &self.values {
            Values::Text(_) => Type::Text,
            Values::Int(_) => Type::Int,
            Values::Float(_) => Type::Float,
            Values::Bool(_) => Type::Bool,
            Values::Decimal(decimals) => Type::Decimal((decimals.scales.len() == 1).then(|| decimals.scales[0] as u8)),
            Values::Date(_) => Type::Date,
            Values::Timestamp(_) => Type::Timestamp,
            Values::Bytes(_) => Type::Bytes,
            Values::Json(_) => Type::Json,
        }
    }

    pub fn len(&self) -> usize {
        match &self.values {
            Values::Text(Texts { offsets, .. })
            | Values::Json(Texts { offsets, .. })
            | Values::Bytes(Blobs { offsets, .. }) => offsets.len().saturating_sub(1),
            Values::Int(values) | Values::Timestamp(values) | Values::Decimal(Decimals { low: values, .. }) => {
                values.len()
            }
            Values::Float(values) => values.len(),
            Values::Bool(values) => values.len(),
            Values::Date(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how many bytes the column takes.
    pub fn size(&self) -> usize {
        let data = match &self.values {
            Values::Text(texts) | Values::Json(texts) => texts.data.len(),
            Values::Bytes(blobs) => blobs.data.len(),
            _ => 0,
        };
        size_of::<Self>() + self.name.len() + data + 8 * self.len()
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.validity.get(row / 32).is_some_and(|word| word >> (row % 32) & 1 == 0)
    }

    /// Whether any value is not null.
    pub fn has_values(&self) -> bool {
        (0..self.len()).any(|row| !self.is_null(row))
    }

    /// Panics if there is no such row.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'_> {
        if self.is_null(row) {
            return Value::Null;
        }
        match &self.values {
            Values::Text(texts) => Value::Text(texts.get(row)),
            Values::Int(values) => Value::Int(values[row]),
            Values::Float(values) => Value::Float(values[row]),
            Values::Bool(values) => Value::Bool(values[row]),
            Values::Decimal(decimals) => Value::Decimal(decimals.get(row)),
            Values::Date(values) => Value::Date(Date(values[row])),
            Values::Timestamp(values) => Value::Timestamp(Timestamp(values[row])),
            Values::Bytes(Blobs { data, offsets }) => {
                Value::Bytes(&data[offsets[row] as usize..offsets[row + 1] as usize])
            }
            Values::Json(texts) => Value::Json(texts.get(row)),
        }
    }

    /// Panics if the value is not null and has another type than the column.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) {
        match (value, &mut self.values) {
            (Value::Null, _) => self.push_null(),
            (Value::Text(text), Values::Text(texts)) | (Value::Json(text), Values::Json(texts)) => texts.push(text),
            (Value::Int(value), Values::Int(values)) => values.push(value),
            (Value::Float(value), Values::Float(values)) => values.push(value),
            (Value::Bool(value), Values::Bool(values)) => values.push(value),
            (Value::Decimal(value), Values::Decimal(decimals)) => decimals.push(value),
            (Value::Date(value), Values::Date(values)) => values.push(value.0),
            (Value::Timestamp(value), Values::Timestamp(values)) => values.push(value.0),
            (Value::Bytes(bytes), Values::Bytes(Blobs { data, offsets })) => {
                append(data, bytes);
                offsets.push(data.len() as u32);
            }
            _ => panic!("a value of another type was pushed to a column"),
        }
    }

    pub fn push_null(&mut self) {
        let row = self.len();
        self.validity.resize(row / 32 + 1, u32::MAX);
        self.validity[row / 32] &= !(1 << (row % 32));
        match &mut self.values {
            Values::Text(texts) | Values::Json(texts) => texts.push(""),
            Values::Int(values) | Values::Timestamp(values) => values.push(0),
            Values::Float(values) => values.push(0.0),
            Values::Bool(values) => values.push(false),
            Values::Decimal(decimals) => decimals.push(Decimal::from_parts(0, decimals.scale(row))),
            Values::Date(values) => values.push(0),
            Values::Bytes(Blobs { data, offsets }) => offsets.push(data.len() as u32),
        }
    }

    /// Pushes `text` as a value of `ty`, the type that the column was made with. Blank text is a null
    /// in every type but text. After an error nothing was pushed.
    pub fn push_parsed(&mut self, text: &str, ty: Type, notation: Notation) -> Result<(), ParseError> {
        if ty != Type::Text && text.trim_ascii_start().is_empty() {
            self.push_null();
            return Ok(());
        }
        match ty {
            Type::Text => self.push(Value::Text(text)),
            Type::Int => self.push(Value::Int(Parse::parse(text, notation)?)),
            Type::Float => self.push(Value::Float(Parse::parse(text, notation)?)),
            Type::Bool => self.push(Value::Bool(Parse::parse(text, notation)?)),
            Type::Decimal(scale) => self.push(Value::Decimal(Decimal::parse_at(text, scale, notation)?)),
            Type::Date => self.push(Value::Date(Parse::parse(text, notation)?)),
            Type::Timestamp => self.push(Value::Timestamp(Parse::parse(text, notation)?)),
            Type::Bytes => self.push(Value::Bytes(&Vec::parse(text, notation)?)),
            Type::Json => {
                serde_json::from_str::<serde::de::IgnoredAny>(text)
                    .map_err(|_| ParseError::new(text, "is not JSON"))?;
                self.push(Value::Json(text));
            }
        }
        Ok(())
    }

    /// The values in a range.
    pub fn slice(&self, rows: Range<u32>) -> Self {
        let (start, end) = (rows.start as usize, rows.end as usize);
        let values = match &self.values {
            _ if !self.validity.is_empty() => None,
            Values::Text(Texts { data, offsets }) => Some(Values::Text(Texts {
                data: data[offsets[start] as usize..offsets[end] as usize].to_owned(),
                offsets: offsets[start..=end].iter().map(|offset| offset - offsets[start]).collect(),
            })),
            Values::Int(values) => Some(Values::Int(values[start..end].to_vec())),
            Values::Date(values) => Some(Values::Date(values[start..end].to_vec())),
            _ => None,
        };
        match values {
            Some(values) => Self { name: self.name.clone(), values, validity: Vec::new() },
            None => self.take(&rows.collect::<Vec<_>>()),
        }
    }

    /// The values at `rows`, in that order.
    pub fn take(&self, rows: &[u32]) -> Self {
        fn gather<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|&row| values[row as usize]).collect()
        }
        let mut taken = Self::new(self.name.as_str(), self.ty(), rows.len());
        let has_nulls = !self.validity.is_empty();
        match (&self.values, &mut taken.values) {
            (Values::Text(all), Values::Text(texts)) if !has_nulls => {
                rows.iter().for_each(|&row| texts.push(all.get(row as usize)))
            }
            (Values::Int(all), Values::Int(values)) if !has_nulls => *values = gather(all, rows),
            (Values::Date(all), Values::Date(days)) if !has_nulls => *days = gather(all, rows),
            (Values::Decimal(all), Values::Decimal(decimals))
                if !has_nulls && all.high.is_empty() && all.scales.len() == 1 =>
            {
                decimals.low = gather(&all.low, rows)
            }
            _ => rows.iter().for_each(|&row| taken.push(self.get(row as usize))),
        }
        taken
    }
}

impl Texts {
    #[inline(always)]
    pub fn get(&self, row: usize) -> &str {
        let (start, end) = (self.offsets[row] as usize, self.offsets[row + 1] as usize);
        self.data.get(start..end).expect("offsets lie between characters")
    }

    #[inline(always)]
    pub fn push(&mut self, text: &str) {
        // SAFETY: appending UTF-8 to UTF-8 leaves UTF-8.
        append(unsafe { self.data.as_mut_vec() }, text.as_bytes());
        self.offsets.push(self.data.len() as u32);
    }
}

impl Decimals {
    #[inline(always)]
    pub fn get(&self, row: usize) -> Decimal {
        Decimal::from_parts(self.units(row), self.scale(row))
    }

    #[inline(always)]
    pub(crate) fn units(&self, row: usize) -> i128 {
        let low = self.low[row];
        self.high.get(row).map_or(low.into(), |&high| i128::from(high) << 64 | i128::from(low as u64))
    }

    /// Past the last row, the last scale.
    #[inline(always)]
    fn scale(&self, row: usize) -> u8 {
        self.scales.get(row).or(self.scales.last()).map_or(0, |&scale| scale as u8)
    }

    #[inline(always)]
    pub fn push(&mut self, value: Decimal) {
        let (low, scale) = (value.units() as i64, value.scale() as i8);
        if i128::from(low) != value.units() || !self.high.is_empty() {
            self.push_high((value.units() >> 64) as i64);
        }
        if self.scales != [scale] {
            self.push_scale(scale);
        }
        self.low.push(low);
    }

    #[inline(never)]
    fn push_high(&mut self, high: i64) {
        self.high.extend(self.low[self.high.len()..].iter().map(|low| low >> 63));
        self.high.push(high);
    }

    #[inline(never)]
    fn push_scale(&mut self, scale: i8) {
        self.scales.resize(self.low.len(), self.scale(0) as i8);
        self.scales.push(scale);
    }
}
