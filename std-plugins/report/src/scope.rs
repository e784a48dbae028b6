//! What a template sees. A value is made only when a template asks for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use batchbox_sdk::serde_json::{Map, Value as Json};
use batchbox_sdk::{Chunk, Column, Value as Typed};
use minijinja::Value;
use minijinja::value::{Enumerator, Object};

use crate::Totals;

#[derive(Debug)]
pub struct Items {
    pub chunk: Chunk,
    /// By the name that a template uses, unless two share that.
    columns: BTreeMap<String, usize>,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub items: Arc<Items>,
    pub row: usize,
}

#[derive(Debug)]
pub struct Scope {
    pub item: Item,
    pub totals: Totals,
}

fn spelt(name: &str) -> String {
    name.trim().to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_")
}

fn by_spelling<'a, T>(named: impl Iterator<Item = (&'a String, T)>) -> BTreeMap<String, T> {
    let mut all = BTreeMap::new();
    named.for_each(|(name, value)| {
        _ = all.entry(spelt(name)).and_modify(|shared| *shared = None).or_insert(Some(value))
    });
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

impl Items {
    pub fn new(chunk: Chunk) -> Arc<Self> {
        let columns = by_spelling(chunk.columns.iter().map(|column| &column.name).zip(0..));
        Arc::new(Self { chunk, columns })
    }

    pub fn has(&self, name: &str) -> bool {
        self.columns.contains_key(name)
    }

    /// As a template can ask for each.
    pub fn names(&self) -> String {
        let name =
            |Column { name, .. }: &Column| if self.has(&spelt(name)) { spelt(name) } else { format!("item[{name:?}]") };
        self.chunk
            .columns
            .iter()
            .map(name)
            .reduce(|all, name| format!("{all}, {name}"))
            .unwrap_or("none, as the input is empty".into())
    }
}

impl Item {
    /// One that was saved as JSON.
    pub fn saved(fields: &Map<String, Json>) -> Self {
        let column = |(name, value): (&String, &Json)| {
            let value = match value {
                Json::String(text) => Typed::Text(text),
                Json::Bool(value) => Typed::Bool(*value),
                other => other.as_i64().map(Typed::Int).or(other.as_f64().map(Typed::Float)).unwrap_or(Typed::Null),
            };
            Column::of(name, value)
        };
        Self { items: Items::new(Chunk { len: 1, columns: fields.iter().map(column).collect() }), row: 0 }
    }

    fn field(&self, name: &str) -> Option<Value> {
        let (all, spelt) = (&self.items.chunk.columns, self.items.columns.get(name));
        let column = spelt.map(|&index| &all[index]).or_else(|| all.iter().find(|column| column.name == name))?;
        Some(match column.get(self.row) {
            Typed::Bool(value) => value.into(),
            Typed::Int(value) => value.into(),
            Typed::Float(value) if value.is_finite() => value.into(),
            // A value must not be able to forge a line.
            Typed::Text(text) | Typed::Json(text) if text.contains(char::is_control) => {
                text.replace(char::is_control, " ").into()
            }
            Typed::Text(text) => text.into(),
            value => value.to_string().into(),
        })
    }
}

impl Object for Item {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.field(name.as_str()?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.items.columns.keys().map(Value::from).collect())
    }
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.get_value_by_str(name.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        let sums = self.totals.sum.iter().map(|(name, sum)| (name, Value::from(sum.to_string())));
        match name {
            "item" => Some(Value::from_object(self.item.clone())),
            "count" => Some(self.totals.count.into()),
            "sum" => Some(
                sums.clone()
                    .map(|(name, sum)| (name.clone(), sum))
                    .chain(by_spelling(sums))
                    .collect::<BTreeMap<_, _>>()
                    .into(),
            ),
            _ => self.item.field(name),
        }
    }
}
