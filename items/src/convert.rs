//! Giving a column another type.

use std::borrow::Cow;

use crate::{Column, Notation, ParseError, Type, Value, Values};

impl Column {
    /// Goes by way of text, so nothing is rounded or cut. A value that does not fit becomes a null, and `failed`
    /// hears of its row.
    pub fn convert(&self, ty: Type, notation: Notation, mut failed: impl FnMut(usize, ParseError)) -> Self {
        let mut converted = Self::new(&self.name, ty, self.len());
        loop {
            // To that, a null is an empty text like any other.
            if let (Values::Text(texts), false) = (&self.values, ty == Type::Text) {
                let spans = texts.offsets[converted.len()..].windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
                converted.extend_usual(&texts.data, spans, ty, notation);
            }
            let row = converted.len();
            if row == self.len() {
                return converted;
            }
            let (text, notation): (Cow<str>, _) = match (self.get(row), ty) {
                (Value::Null, _) => {
                    converted.push_null();
                    continue;
                }
                (Value::Text(text) | Value::Json(text), _) => (text.into(), notation),
                (value, Type::Json) => (value.to_json().to_string().into(), Notation::default()),
                (Value::Float(value), Type::Int | Type::Decimal(_)) => (value.to_string().into(), Notation::default()),
                (Value::Bool(value), Type::Int | Type::Decimal(_)) => {
                    (u8::from(value).to_string().into(), Notation::default())
                }
                (value, _) => (value.to_string().into(), Notation::default()),
            };
            if let Err(cause) = converted.push_parsed(&text, ty, notation) {
                converted.push_null();
                failed(row, cause);
            }
        }
    }

    /// Pushes a value of any type to a column of text.
    pub fn push_as_text(&mut self, value: Value<'_>) {
        match value {
            Value::Null | Value::Text(_) => self.push(value),
            value => self.push(Value::Text(&value.to_string())),
        }
    }

    /// The column takes the type of its first value. If a later one has another, they all become text.
    #[inline]
    pub fn push_any(&mut self, value: Value<'_>) {
        match value.ty() {
            Some(ty) if !ty.is_like(self.ty()) => self.push_unlike(ty, value),
            _ => self.push(value),
        }
    }

    #[cold]
    fn push_unlike(&mut self, ty: Type, value: Value<'_>) {
        let is_blank = (0..self.len()).rev().all(|row| self.is_null(row));
        if is_blank || self.ty() != Type::Text {
            let mut other = Self::new(&self.name, if is_blank { ty } else { Type::Text }, self.len());
            (0..self.len()).for_each(|row| other.push_as_text(self.get(row)));
            *self = other;
        }
        if is_blank { self.push(value) } else { self.push_as_text(value) }
    }

    /// Whether [`Self::push`] takes `value`.
    #[inline(always)]
    pub fn takes(&self, value: Value<'_>) -> bool {
        value.ty().is_none_or(|ty| ty.is_like(self.ty()))
    }
}
