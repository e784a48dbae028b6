//! Reading a table's keys into types. A key that nobody asked for is a fault.

use std::time::Duration;

use bytesize::ByteSize;
use jiff::SignedDuration;

use super::document::{Entry, Node, Value};
use super::problems::Problems;
use crate::suggest::suggest;

pub struct Fields<'a> {
    table: &'a Node,
    problems: &'a Problems,
    known: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn new(table: &'a Node, problems: &'a Problems) -> Self {
        if !matches!(table.value, Value::Table(_) | Value::Unknown) {
            problems.add(table, "expected a table, as in { key = value }");
        }
        Self { table, problems, known: Vec::new() }
    }

    pub fn known(&mut self, keys: &[&'static str]) {
        self.known.extend(keys);
    }

    pub fn node(&mut self, key: &'static str) -> Option<&'a Node> {
        self.known.push(key);
        self.table.get(key)
    }

    pub fn require_node(&mut self, key: &'static str) -> Option<&'a Node> {
        if self.table.get(key).is_none() && matches!(self.table.value, Value::Table(_)) {
            self.problems.add(self.table, format!("`{key}` is missing"));
        }
        self.node(key)
    }

    /// `None` if the key is absent, its value unknown, or its fault reported.
    pub fn get<T: FromText>(&mut self, key: &'static str) -> Option<T> {
        convert(self.node(key)?, self.problems)
    }

    pub fn require<T: FromText>(&mut self, key: &'static str) -> Option<T> {
        convert(self.require_node(key)?, self.problems)
    }

    /// One value or a list of them.
    pub fn list<T: FromText>(&mut self, key: &'static str) -> Option<Vec<T>> {
        Some(self.node(key)?.items().iter().filter_map(|item| convert(item, self.problems)).collect())
    }

    /// The entries that nobody has asked for.
    pub fn rest(&self) -> impl Iterator<Item = &'a Entry> {
        self.table.entries().iter().filter(|entry| !self.known.contains(&entry.key.as_str()))
    }

    pub fn finish(self) {
        for Entry { key, key_span, .. } in self.rest() {
            self.problems
                .add_at(key_span.clone(), format!("unknown key `{key}`{}", suggest(key, self.known.iter().copied())));
        }
    }
}

pub fn convert<T: FromText>(node: &Node, problems: &Problems) -> Option<T> {
    let value = node.value.text().as_deref().and_then(T::from_text);
    if value.is_none() && !node.is_unknown() {
        let found = node.value.text().map_or_default(|text| format!(", not {text:?}"));
        problems.add(node, format!("expected {}{found}", T::EXPECTED));
    }
    value
}

/// A single value. It may always be written as text, because a parameter may have put it there.
pub trait FromText: Sized {
    const EXPECTED: &str;

    fn from_text(text: &str) -> Option<Self>;
}

macro_rules! from_text {
    ($($ty:ty, $expected:literal, |$text:ident| $parse:expr;)*) => {$(
        impl FromText for $ty {
            const EXPECTED: &str = $expected;

            fn from_text($text: &str) -> Option<Self> {
                $parse
            }
        }
    )*};
}

/// The name of a job or a step.
pub struct Name(pub String);

/// A whole number above zero.
pub struct Positive(pub u32);

/// A number of bytes.
pub struct Size(pub usize);

from_text! {
    String, "text", |text| (!text.is_empty()).then(|| text.to_owned());
    bool, "true or false", |text| text.to_ascii_lowercase().parse().ok();
    u32, "a whole number from 0 to 4294967295", |text| text.parse().ok();
    i64, "a whole number from 0 up", |text| text.parse().ok().filter(|&number| number >= 0);
    Positive, "a whole number from 1 to 4294967295", |text| text.parse().ok().filter(|&number| number > 0).map(Self);
    Size, r#"a size such as "64 MiB""#, |text| {
        text.parse::<ByteSize>().ok()?.0.try_into().ok().filter(|&size| size > 0).map(Self)
    };
    Duration, r#"a time such as "500ms", "30s" or "2h""#, |text| text.parse::<SignedDuration>().ok()?.try_into().ok();
    Name, "a name of up to 200 characters", |text| {
        let fits = (1..=200).contains(&text.trim().chars().count());
        (fits && !text.contains(char::is_control)).then(|| Self(text.to_owned()))
    };
}
