//! TOML as a tree whose values remember where they were written.

use std::ops::Range;

use anyhow::Result;
use batchbox_items::Decimal;
use serde_json::Value as Json;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::problems::Problems;

#[derive(Clone)]
pub struct Node {
    pub span: Range<usize>,
    pub value: Value,
}

#[derive(Clone)]
pub enum Value {
    Text(String),
    Int(i64),
    Float(f64),
    Bool(bool),
    List(Vec<Node>),
    Table(Vec<Entry>),
    /// A null that a step has published. Wherever text is expected, it is empty text.
    Null,
    /// Depends on something that is not known yet, or is wrong and has been reported.
    Unknown,
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub node: Node,
}

pub fn parse(problems: &Problems) -> Result<Node> {
    let value = match DeTable::parse(&problems.source) {
        Ok(table) => convert(Spanned::new(0..0, DeValue::Table(table.into_inner())), problems).value,
        Err(error) => {
            problems.add_at(error.span().unwrap_or_default(), error.message());
            problems.check().map(|()| Value::Unknown)?
        }
    };
    Ok(Node { span: 0..0, value })
}

fn convert(spanned: Spanned<DeValue<'_>>, problems: &Problems) -> Node {
    let span = spanned.span();
    let value = match spanned.into_inner() {
        DeValue::String(text) => Some(Value::Text(text.into_owned())),
        DeValue::Integer(int) => i64::from_str_radix(int.as_str(), int.radix()).ok().map(Value::Int),
        DeValue::Float(float) => float.as_str().parse().ok().map(|value| exactly(value, float.as_str())),
        DeValue::Boolean(value) => Some(Value::Bool(value)),
        DeValue::Datetime(datetime) => Some(Value::Text(datetime.to_string())),
        DeValue::Array(items) => Some(Value::List(items.into_iter().map(|item| convert(item, problems)).collect())),
        DeValue::Table(table) => {
            let entry = |(key, value): (Spanned<std::borrow::Cow<str>>, _)| Entry {
                key_span: key.span(),
                key: key.into_inner().into_owned(),
                node: convert(value, problems),
            };
            Some(Value::Table(table.into_iter().map(entry).collect()))
        }
    };
    let value = value.unwrap_or_else(|| {
        problems.add_at(span.clone(), "this number is out of range");
        Value::Unknown
    });
    Node { span, value }
}

/// A number with more digits than a float holds stays text, so that a decimal setting gets them all.
fn exactly(float: f64, written: &str) -> Value {
    let loses_digits = written.parse::<Decimal>().is_ok_and(|exact| float.to_string().parse() != Ok(exact));
    if loses_digits || !float.is_finite() { Value::Text(written.to_owned()) } else { Value::Float(float) }
}

impl Node {
    /// A list's items; anything else counts as a list of one.
    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { std::slice::from_ref(self) }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Value::Table(entries) = &self.value { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.value, Value::Unknown)
    }

    /// Whether any value in it is unknown.
    pub fn has_unknown(&self) -> bool {
        match &self.value {
            Value::List(items) => items.iter().any(Self::has_unknown),
            _ => self.is_unknown() || self.entries().iter().any(|entry| entry.node.has_unknown()),
        }
    }
}

impl Entry {
    pub fn with(&self, node: Node) -> Self {
        Self { key: self.key.clone(), key_span: self.key_span.clone(), node }
    }
}

impl Value {
    /// All that is inside gets `span`.
    pub fn from_json(json: &Json, span: &Range<usize>) -> Self {
        let node = |json| Node { span: span.clone(), value: Self::from_json(json, span) };
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => number
                .as_i64()
                .map_or_else(|| exactly(number.as_f64().unwrap_or_default(), &number.to_string()), Self::Int),
            Json::String(text) => Self::Text(text.clone()),
            Json::Array(items) => Self::List(items.iter().map(node).collect()),
            Json::Object(entries) => Self::Table(
                entries
                    .iter()
                    .map(|(key, json)| Entry { key: key.clone(), key_span: span.clone(), node: node(json) })
                    .collect(),
            ),
        }
    }

    /// A published null becomes empty text, because a plugin would take a JSON null for a setting that is absent.
    pub fn to_json(&self) -> Json {
        self.convert_to_json(&"".into())
    }

    /// A published null stays null.
    pub fn to_exact_json(&self) -> Json {
        self.convert_to_json(&Json::Null)
    }

    fn convert_to_json(&self, null: &Json) -> Json {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::Int(value) => (*value).into(),
            Self::Float(value) => (*value).into(),
            Self::Bool(value) => (*value).into(),
            Self::List(items) => items.iter().map(|item| item.value.convert_to_json(null)).collect(),
            Self::Table(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.node.value.convert_to_json(null))).collect()
            }
            Self::Null => null.clone(),
            Self::Unknown => Json::Null,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Null) || matches!(self, Self::Text(text) if text.is_empty())
    }

    /// Counts this value and all that are nested in it.
    pub fn count_values(&self) -> usize {
        1 + match self {
            Self::List(items) => items.iter().map(|item| item.value.count_values()).sum(),
            Self::Table(entries) => entries.iter().map(|entry| entry.node.value.count_values()).sum(),
            _ => 0,
        }
    }

    /// Returns the bytes that it has allocated.
    pub fn get_heap_size(&self) -> usize {
        let entry_size = |entry: &Entry| size_of::<Entry>() + entry.key.len() + entry.node.value.get_heap_size();
        match self {
            Self::Text(text) => text.len(),
            Self::List(items) => items.iter().map(|item| size_of::<Node>() + item.value.get_heap_size()).sum(),
            Self::Table(entries) => entries.iter().map(entry_size).sum(),
            _ => 0,
        }
    }

    /// A single value, as text.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Int(value) => Some(value.to_string()),
            Self::Float(value) => Some(value.to_string()),
            Self::Bool(value) => Some(value.to_string()),
            Self::Null => Some(String::new()),
            Self::List(_) | Self::Table(_) | Self::Unknown => None,
        }
    }
}
