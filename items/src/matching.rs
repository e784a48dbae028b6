//! Picking items by the values of their fields, as in `{ record = ["debit", "credit"] }`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::{Chunk, Column, Error, Notation, ParseError, Type};

/// Each field must have its value, or one of its list. The empty text stands for a null too.
#[derive(Clone, Default, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct When(BTreeMap<String, Json>);

impl When {
    pub fn matches(&self, items: &Chunk) -> Result<Vec<bool>, Error> {
        let mut matches = vec![true; items.len as usize];
        for (name, wanted) in &self.0 {
            let Some(column) = items.column(name, false)? else { continue };
            let wanted = wanted.as_array().map_or(std::slice::from_ref(wanted), Vec::as_slice);
            let is_wanted = column.is_one_of(wanted, Notation::default())?;
            matches.iter_mut().zip(is_wanted).for_each(|(matches, is_wanted)| *matches &= is_wanted);
        }
        Ok(matches)
    }
}

impl Column {
    /// A job's value, as one of this column's type. `notation` is only for text that has no meaning without it.
    pub fn like(&self, given: &Json, notation: Notation) -> Result<Self, ParseError> {
        Self::of_job(given, if let Type::Decimal(_) = self.ty() { Type::Decimal(None) } else { self.ty() }, notation)
    }

    /// The same, for any type.
    pub fn of_job(given: &Json, ty: Type, notation: Notation) -> Result<Self, ParseError> {
        let (text, mut column) = (given.as_str().map_or(given.to_string(), str::to_owned), Self::new("", ty, 1));
        column.push_parsed(&text, ty, Notation::default()).or_else(|_| column.push_parsed(&text, ty, notation))?;
        Ok(column)
    }

    /// For each row. A value of another type matches none, but a number matches any text that spells it.
    pub fn is_one_of(&self, given: &[Json], notation: Notation) -> Result<Vec<bool>, Error> {
        let mut wanted = Vec::new();
        for value in given {
            match self.like(value, notation) {
                Err(cause) if cause.is_ambiguous() => {
                    let why = format!("{cause}; write it as 2027-04-03 or 1234.5 are");
                    return Err(Error::new("job.settings", why).in_field(&self.name));
                }
                like => wanted.extend(like),
            }
        }
        let takes_null = given.iter().any(|value| value == "");
        let is_wanted =
            |row| if self.is_null(row) { takes_null } else { wanted.iter().any(|value| value.get(0) == self.get(row)) };
        let mut found: Vec<_> = (0..self.len()).map(is_wanted).collect();
        let numbers: Vec<_> = given.iter().filter(|value| value.is_number()).cloned().collect();
        if self.ty() == Type::Text && !numbers.is_empty() {
            let mut doubt = Ok(());
            let converted = self.convert(Type::Decimal(None), notation, |_, cause| {
                if doubt.is_ok() && cause.is_ambiguous() {
                    doubt = Err(cause.in_field(&self.name));
                }
            });
            let as_numbers = doubt.and_then(|()| converted.is_one_of(&numbers, notation))?;
            found.iter_mut().zip(as_numbers).for_each(|(found, as_number)| *found |= as_number);
        }
        Ok(found)
    }
}
