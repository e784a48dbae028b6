//! What a field's value must be like, for `validate` and `select`.

use std::collections::BTreeMap;

use batchbox_sdk::serde_json::Value as Json;
use batchbox_sdk::{Chunk, Column, Error, Notation, Result, Type, Value, settings};
use regex_lite::Regex;

use crate::wrong;

/// A null, or blank text, breaks only `required`.
#[settings]
#[derive(Default)]
#[serde(default)]
pub struct Rule {
    /// Whether it must have a value.
    pub required: bool,
    /// A type that it must convert to. The other rules then see it as that.
    r#type: Option<Type>,
    /// The values that it may have.
    one_of: Option<Vec<Json>>,
    /// The values that it may not have.
    none_of: Vec<Json>,
    /// The least that it may be. Text is compared as a number, a date or a timestamp if this is one.
    min: Option<Json>,
    /// The most that it may be.
    max: Option<Json>,
    /// In characters.
    min_length: usize,
    max_length: Option<usize>,
    /// A regular expression that all of it must match.
    pattern: Option<String>,
}

pub struct Rules(Vec<(String, Rule, Option<Regex>)>);

/// The first error of each item that has any.
pub type Broken = BTreeMap<u32, Error>;

impl Rule {
    pub fn one_of(values: Vec<Json>) -> Self {
        Self { one_of: Some(values), ..Self::default() }
    }

    /// Whether, as a filter, it could only be meant for items that have a value.
    pub fn wants_a_value(&self) -> bool {
        self.one_of.as_ref().is_some_and(|values| !values.iter().any(|value| value == ""))
            || self.min.is_some()
            || self.max.is_some()
            || self.pattern.is_some()
            || self.min_length > 0
    }

    fn ty(&self, column: &Column, notation: Notation) -> Type {
        let Some(bound) = self.min.as_ref().or(self.max.as_ref()).filter(|_| self.r#type.is_none()) else {
            return self.r#type.unwrap_or(column.ty());
        };
        let has_time = [&self.min, &self.max].into_iter().flatten().any(|bound| bound.to_string().contains(':'));
        let candidates: &[Type] = match column.ty() {
            Type::Text if has_time => &[Type::Timestamp],
            Type::Text => &[Type::Decimal(None), Type::Date],
            Type::Int => &[Type::Decimal(None)],
            _ => &[],
        };
        let fits = |&ty: &Type| Column::of_job(bound, ty, notation).err().is_none_or(|cause| cause.is_ambiguous());
        candidates.iter().copied().find(fits).unwrap_or(column.ty())
    }
}

impl Rules {
    pub fn new(rules: impl IntoIterator<Item = (String, Rule)>) -> Result<Self> {
        let compile = |(name, rule): (String, Rule)| {
            let pattern = rule.pattern.as_ref().map(|pattern| Regex::new(&format!("^(?:{pattern})$"))).transpose();
            Ok((name.clone(), rule, pattern.map_err(|cause| wrong(format!("the pattern of `{name}`: {cause}")))?))
        };
        rules.into_iter().map(compile).collect::<Result<_>>().map(Self)
    }

    /// A value that does not convert is of the kind `data.parse`, and any other `data.rule`.
    pub fn check(&self, items: &Chunk, notation: Notation) -> Result<Broken> {
        let mut broken = Broken::new();
        for (name, rule, pattern) in &self.0 {
            let Some(given) = items.column(name, false)? else { continue };
            let misfit = |row: usize, cause: batchbox_sdk::ParseError| {
                _ = broken.entry(row as u32).or_insert(cause.in_field(&given.name))
            };
            let ty = rule.ty(given, notation);
            let converted = (ty != given.ty()).then(|| given.convert(ty, notation, misfit));
            let column = converted.as_ref().unwrap_or(given);
            let bound = |bound: &Json| {
                column.like(bound, notation).map_err(|cause| wrong(format!("the rule of `{name}`, a {ty}: {cause}")))
            };
            let (min, max) = (rule.min.as_ref().map(bound).transpose()?, rule.max.as_ref().map(bound).transpose()?);
            // With a type that is stated, a value of another is a slip.
            let listed = rule.one_of.iter().flatten().chain(&rule.none_of);
            listed
                .filter(|&value| rule.r#type.is_some() && value != "")
                .try_for_each(|value| bound(value).map(drop))?;
            let allowed = rule.one_of.as_ref().map(|values| column.is_one_of(values, notation)).transpose()?;
            let barred = column.is_one_of(&rule.none_of, notation)?;
            let texts = (pattern.is_some() || rule.min_length > 0 || rule.max_length.is_some()).then(|| given.print());
            for row in 0..column.len() {
                let text = texts.as_ref().and_then(|texts| str::from_utf8(texts.get(row)).ok()).unwrap_or_default();
                let why = match column.get(row) {
                    value
                        if matches!(value, Value::Null)
                            || matches!(value, Value::Text(text) if text.trim().is_empty()) =>
                    {
                        if !rule.required && !barred[row] {
                            continue;
                        }
                        "it has no value".to_owned()
                    }
                    value if barred[row] || allowed.as_ref().is_some_and(|allowed| !allowed[row]) => {
                        format!("{value} is not allowed")
                    }
                    Value::Float(value) if value.is_nan() && (min.is_some() || max.is_some()) => {
                        "NaN lies in no range".to_owned()
                    }
                    value if let Some(min) = min.as_ref().filter(|min| value < min.get(0)) => {
                        format!("{value} is less than {}", min.get(0))
                    }
                    value if let Some(max) = max.as_ref().filter(|max| value > max.get(0)) => {
                        format!("{value} is more than {}", max.get(0))
                    }
                    _ if !(rule.min_length..=rule.max_length.unwrap_or(usize::MAX)).contains(&text.chars().count()) => {
                        format!("a length of {} is not allowed", text.chars().count())
                    }
                    _ if pattern.as_ref().is_some_and(|pattern| !pattern.is_match(text)) => {
                        format!("{text:?} does not match {}", rule.pattern.as_deref().unwrap_or_default())
                    }
                    _ => continue,
                };
                broken.entry(row as u32).or_insert_with(|| Error::new("data.rule", why).in_field(&given.name));
            }
        }
        Ok(broken)
    }
}
