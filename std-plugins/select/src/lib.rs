//! The standard `select` processor. `docs/processors.md` is its manual.

use std::collections::BTreeMap;

use batchbox_formats::rules::{Rule, Rules};
use batchbox_formats::{Typing, chosen};
use batchbox_sdk::plugin::{Plugin, Processor};
use batchbox_sdk::serde_json::Value as Json;
use batchbox_sdk::{Chunk, Column, Error, Failure, Processed, Result, Value, export, settings};

export!(processor: Select, name = "select");

#[settings]
#[derive(Default)]
#[serde(default)]
struct Settings {
    /// Old names and new, as in `{ "Amount (EUR)" = "amount" }`. All other settings use the new ones.
    rename: BTreeMap<String, String>,
    /// Fields of text that every item gets.
    set: BTreeMap<String, String>,
    /// What the fields of an item must be for it to pass: a value, a list of them, or a rule of `validate`.
    filter: BTreeMap<String, Filter>,
    /// The fields to leave out.
    drop: Vec<String>,
    #[serde(flatten)]
    typing: Typing,
}

#[settings]
#[serde(untagged)]
enum Filter {
    List(Vec<Json>),
    Rule(Box<Rule>),
    Text(String),
    Whole(i64),
    Number(f64),
    Bool(bool),
}

struct Select {
    settings: Settings,
    filter: Rules,
}

impl Plugin for Select {
    type Settings = Settings;
    type State = ();

    fn open(mut settings: Settings, _: Option<()>) -> Result<Self> {
        let rule = |(name, filter)| {
            let mut rule = match filter {
                Filter::Rule(rule) => *rule,
                Filter::List(values) => Rule::one_of(values),
                Filter::Text(text) => Rule::one_of(vec![text.into()]),
                Filter::Number(number) => Rule::one_of(vec![number.into()]),
                Filter::Whole(number) => Rule::one_of(vec![number.into()]),
                Filter::Bool(value) => Rule::one_of(vec![value.into()]),
            };
            rule.required |= rule.wants_a_value();
            (name, rule)
        };
        Ok(Self { filter: Rules::new(std::mem::take(&mut settings.filter).into_iter().map(rule))?, settings })
    }
}

fn index(items: &Chunk, name: &str) -> Result<Option<usize>> {
    items.column(name, false).map(|_| items.find(name))
}

impl Processor for Select {
    fn process(&mut self, mut items: Chunk) -> Result<Processed> {
        let (Settings { rename, set, drop, typing, .. }, mut failed) = (&self.settings, BTreeMap::new());
        for (index, name) in
            rename.iter().map(|(old, new)| Ok((index(&items, old)?, new))).collect::<Result<Vec<_>>>()?
        {
            index.into_iter().for_each(|index| items.columns[index].name.clone_from(name));
        }
        for (name, text) in set {
            let column = Column::of(name, Value::Text(text)).take(&vec![0; items.len as usize]);
            match items.find(name) {
                Some(index) => items.columns[index] = column,
                None => items.columns.push(column),
            }
        }
        for (name, &ty) in &typing.types {
            let Some(index) = index(&items, name)? else { continue };
            items.columns[index] = items.columns[index].convert(ty, typing.notation(), |row, cause| {
                _ = failed.entry(row as u32).or_insert(cause.in_field(name))
            });
        }
        let (mut filtered, broken) = (vec![false; items.len as usize], self.filter.check(&items, typing.notation())?);
        for (row, error) in broken {
            if error.is("data.rule") { filtered[row as usize] = true } else { _ = failed.entry(row).or_insert(error) }
        }
        let dropped = drop.iter().map(|name| index(&items, name)).collect::<Result<Vec<_>>>()?;
        let is_kept =
            |column: &&Column| !dropped.iter().flatten().any(|&index| items.columns[index].name == column.name);
        let origins: Vec<_> =
            (0..items.len).filter(|row| !filtered[*row as usize] && !failed.contains_key(row)).collect();
        let pass = |column: &Column| if origins.len() == column.len() { column.clone() } else { column.take(&origins) };
        let items = Chunk {
            len: origins.len() as u32,
            columns: chosen(&items, &typing.columns)?.into_iter().filter(is_kept).map(pass).collect(),
        };
        items.check().map_err(|fault| Error::new("job.columns", fault))?;
        Ok(Processed {
            items,
            origins,
            failures: failed.into_iter().map(|(item, error)| Failure { item, error }).collect(),
            keep: false,
        })
    }
}
