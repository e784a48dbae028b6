//! The standard `report` writer. `docs/report.md` is its manual.

mod compare;
mod numbers;
mod rewrite;
mod scope;
mod templates;

use std::collections::BTreeMap;

use batchbox_sdk::plugin::{Plugin, Writer};
use batchbox_sdk::serde::Serialize;
use batchbox_sdk::serde_json::{Map, Value as Json};
use batchbox_sdk::{Chunk, Decimal, Error, Failure, Field, Output, Result, Value, export, settings, state};

use scope::{Item, Items, Scope};
use templates::Templates;

export!(writer: Report, name = "report");

#[settings]
#[derive(Default)]
#[serde(default)]
struct Settings {
    /// Written once, with the first item's fields.
    header: String,
    /// Written for each item, with its fields.
    line: String,
    /// Written once, with the last item's fields, `count` and `sum`.
    footer: String,
    /// From the outermost in. A group ends where its field, or that of one around it, changes.
    groups: Vec<Group>,
    /// The fields to add up, as `sum.NAME`.
    sum: Vec<String>,
    /// Whether values are escaped for HTML or XML. By default, if a template has a closing tag.
    markup: Option<bool>,
}

#[settings]
struct Group {
    by: String,
    #[serde(default)]
    header: String,
    #[serde(default)]
    footer: String,
}

/// Of the report, or of an open group.
#[state]
#[derive(Clone, Debug)]
struct Totals {
    count: i64,
    sum: BTreeMap<String, Decimal>,
    /// The value that the group's items share.
    key: Option<String>,
}

#[state]
struct State {
    /// The report's, and then those of the groups. Empty before the first item.
    open: Vec<Totals>,
    last: Map<String, Json>,
}

struct Report {
    settings: Settings,
    templates: Templates,
    state: State,
    output: Output,
}

impl Plugin for Report {
    type Settings = Settings;
    type State = State;
    const NEEDS: &'static [&'static str] = &["output"];

    fn open(settings: Settings, state: Option<State>) -> Result<Self> {
        let levels = [(&settings.header, &settings.footer)]
            .into_iter()
            .chain(settings.groups.iter().map(|group| (&group.header, &group.footer)));
        let templates = Templates::new(&settings.line, levels, settings.markup)?;
        Ok(Self { settings, templates, state: state.unwrap_or_default(), output: Output::new() })
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        self.output.flush().map(|()| &self.state)
    }
}

/// The same for equal values.
fn key(value: Value<'_>) -> String {
    if let Value::Decimal(number) = value { number.normalize().to_string() } else { value.to_string() }
}

impl Writer for Report {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        let shared = Items::new(items);
        let items = self.templates.check(&shared).map(|()| &shared.chunk)?;
        let find = |name: &String| items.column(name, false).transpose();
        let keys = self.settings.groups.iter().filter_map(|group| find(&group.by)).collect::<Result<Vec<_>>>()?;
        let summed = self.settings.sum.iter().filter_map(find).collect::<Result<Vec<_>>>()?;
        let (mut refused, mut last) = (Vec::new(), None);
        for row in 0..items.len as usize {
            let amounts =
                match summed.iter().map(|column| Option::<Decimal>::get(column, row)).collect::<Result<Vec<_>>>() {
                    Ok(amounts) => amounts,
                    Err(error) => {
                        refused.push(Failure { item: row as u32, error });
                        continue;
                    }
                };
            let keys: Vec<_> = [None].into_iter().chain(keys.iter().map(|column| Some(key(column.get(row))))).collect();
            let staying = self.state.open.iter().zip(&keys).take_while(|(open, key)| open.key == **key).count();
            if staying < self.state.open.len() {
                last.take().into_iter().for_each(|last| self.state.last = items.to_json(last));
                self.close(staying)?;
            }
            let item = Item { items: shared.clone(), row };
            for (level, key) in keys.into_iter().enumerate().skip(staying) {
                let totals = Totals { key, ..self.nothing() };
                self.templates.header(
                    level,
                    Scope { item: item.clone(), totals: totals.clone() },
                    self.output.buffer(),
                )?;
                self.state.open.push(totals);
            }
            for totals in &mut self.state.open {
                totals.count += 1;
                for (name, amount) in self.settings.sum.iter().zip(&amounts) {
                    let Some(sum) = totals.sum.get_mut(name) else { continue };
                    let too_long = || Error::new("data.value", "the sum needs more than 38 digits").in_field(name);
                    *sum = sum.checked_add(amount.unwrap_or_default()).ok_or_else(too_long)?;
                }
            }
            self.templates.line(
                Scope { item, totals: self.state.open[self.state.open.len() - 1].clone() },
                self.output.buffer(),
            )?;
            last = Some(row);
        }
        last.into_iter().for_each(|last| self.state.last = items.to_json(last));
        if self.state.open.is_empty() && !items.columns.is_empty() {
            self.state.last = items.columns.iter().map(|column| (column.name.clone(), Json::Null)).collect();
        }
        Ok(refused)
    }

    fn finish(&mut self) -> Result<()> {
        if self.state.open.is_empty() {
            self.state.open.push(self.nothing());
            self.templates.header(
                0,
                Scope { item: Item::saved(&self.state.last), totals: self.nothing() },
                self.output.buffer(),
            )?;
        }
        self.close(0).and_then(|()| self.output.flush())
    }
}

impl Report {
    fn nothing(&self) -> Totals {
        Totals {
            sum: self.settings.sum.iter().map(|name| (name.clone(), Decimal::ZERO)).collect(),
            ..Totals::default()
        }
    }

    /// Writes the footers of all but the first `staying` levels.
    fn close(&mut self, staying: usize) -> Result<(), Error> {
        for (level, totals) in self.state.open.drain(staying..).enumerate().rev() {
            self.templates.footer(
                staying + level,
                Scope { item: Item::saved(&self.state.last), totals },
                self.output.buffer(),
            )?;
        }
        Ok(())
    }
}
