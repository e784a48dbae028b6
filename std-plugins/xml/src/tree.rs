//! One record's elements, and the fields that they make.

use std::ops::Range;

use batchbox_formats::Record;
use batchbox_sdk::serde_json::{Map, Value as Json};
use batchbox_sdk::{Result, Type};

/// The name of an element's own text, where it has attributes or children too.
pub const TEXT: &str = "#text";

/// An element or an attribute. Its name and its text are in [`Tree::text`].
pub struct Node {
    pub name: Range<usize>,
    pub text: Range<usize>,
    pub is_attribute: bool,
    /// The index after its last descendant.
    pub end: usize,
}

/// The nodes in document order, from the record's own.
#[derive(Default)]
pub struct Tree {
    pub text: String,
    pub nodes: Vec<Node>,
}

impl Tree {
    pub fn store(&mut self, text: &str) -> Range<usize> {
        self.text.push_str(text);
        self.text.len() - text.len()..self.text.len()
    }

    pub fn name(&self, node: usize) -> &str {
        &self.text[self.nodes[node].name.clone()]
    }

    fn value(&self, node: usize) -> &str {
        &self.text[self.nodes[node].text.clone()]
    }

    fn children(&self, parent: usize) -> impl Iterator<Item = usize> + Clone {
        let end = self.nodes[parent].end;
        std::iter::successors(Some(parent + 1).filter(|&first| first < end), move |&node| {
            Some(self.nodes[node].end).filter(|&next| next < end)
        })
    }

    /// A child that repeats or has children is JSON. The attribute `b` of any other child `a` is the field `a@b`.
    pub fn fill(&self, record: &mut Record) -> Result<()> {
        let mut put = |name: &str, ty, text: &str| {
            record.field(name.as_bytes()).map(|field| record.push(field, ty, text.as_bytes()))
        };
        let mut names: Vec<_> = self.children(0).map(|child| (self.name(child).len(), self.name(child))).collect();
        names.sort_unstable();
        let count = |name: &str| {
            names[names.partition_point(|other| *other < (name.len(), name))..]
                .iter()
                .take(2)
                .filter(|other| other.1 == name)
                .count()
        };
        let (has_repeats, mut nested) = (names.windows(2).any(|pair| pair[0] == pair[1]), None);
        for child in self.children(0) {
            let name = self.name(child);
            if self.nodes[child].is_attribute && has_repeats && count(name) > 1 {
                put(&format!("@{name}"), Type::Text, self.value(child))?;
            } else if has_repeats && count(name) > 1
                || self.children(child).any(|inner| !self.nodes[inner].is_attribute)
            {
                match nested.get_or_insert_with(|| self.members(0)).swap_remove(name) {
                    Some(Json::String(text)) => put(name, Type::Text, &text)?,
                    Some(value) => put(name, Type::Json, &value.to_string())?,
                    None => {}
                }
            } else {
                put(name, Type::Text, self.value(child))?;
                self.children(child).try_for_each(|inner| {
                    put(&format!("{name}@{}", self.name(inner)), Type::Text, self.value(inner))
                })?;
            }
        }
        if !self.value(0).is_empty() {
            put(TEXT, Type::Text, self.value(0))?;
        }
        Ok(())
    }

    fn members(&self, parent: usize) -> Map<String, Json> {
        let mut members = Map::new();
        for child in self.children(parent) {
            let value = if self.nodes[child].end == child + 1 {
                self.value(child).into()
            } else {
                Json::Object(self.members(child))
            };
            let name = format!("{}{}", if self.nodes[child].is_attribute { "@" } else { "" }, self.name(child));
            match members.entry(name).or_insert(Json::Null) {
                first @ Json::Null => *first = value,
                Json::Array(all) => all.push(value),
                second => *second = Json::Array(vec![second.take(), value]),
            }
        }
        members.extend(
            Some(self.value(parent)).filter(|text| !text.is_empty()).map(|text| (TEXT.to_owned(), text.into())),
        );
        members
    }
}
