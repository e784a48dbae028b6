//! The keys that sort, group, merge, pick and split items.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::document::Node;
use super::fields::{Fields, FromText, Size};
use super::plugins::Loader;
use super::problems::Problems;
use crate::capability::files::KEY;
use crate::engine::{By, Order, Use};
use crate::sandbox::Role;

/// A spool counts what it holds in memory in 32 bits.
const MAX_MEMORY: usize = 2 << 30;

impl FromText for By {
    const EXPECTED: &str = r#"the name of a field, with "-" before it to descend"#;

    fn from_text(text: &str) -> Option<Self> {
        let name = text.trim_prefix('-');
        (!name.is_empty()).then(|| Self { name: name.to_owned(), descending: name != text })
    }
}

fn given(table: &Node, keys: &[&str]) -> BTreeMap<String, Json> {
    keys.iter().filter_map(|&key| Some((key.to_owned(), table.get(key)?.value.to_json()))).collect()
}

/// A step's own keys. Each reader of a step that sorts gets a spool.
pub fn of_step(table: &Node, fields: &mut Fields, plugins: &mut [Use], loader: &Loader) -> Order {
    let (grouped, merged) = (fields.list("group-by"), fields.list("merge-by"));
    let fault = |key, message: &str| loader.problems.add(table.get(key).unwrap_or(table), message);
    if table.get("reader").is_some_and(|readers| readers.items().len() > 1) && merged.is_none() {
        fault("reader", "several readers need `merge-by`; to read files in turn, give one reader a list as `input`");
    } else if grouped.is_some() && merged.is_some() {
        fault("group-by", "`merge-by` keeps its groups whole, so there is no `group-by` beside it");
    }
    let order = Order {
        sort: fields.list("sort").unwrap_or_default(),
        groups: merged.or(grouped).unwrap_or_default(),
        memory: fields.get("sort-memory").map_or(Order::MEMORY, |Size(size)| size.min(MAX_MEMORY)),
    };
    let beside_output = plugins.iter().find_map(|plugin| plugin.output.clone());
    let folder = fields.node("sort-folder").and_then(|node| loader.path(node));
    let spool = folder.map(|folder| folder.join("sort")).or(beside_output).unwrap_or(loader.folder.join("sort"));
    for (index, reader) in plugins.iter_mut().take_while(|plugin| plugin.role == Role::Reader).enumerate() {
        reader.arrangement.extend(given(table, &["sort", "group-by", "merge-by"]));
        reader.spool = (!order.sort.is_empty()).then(|| spool.with_added_extension(format!("sort{index}")));
        if reader.alias.is_some() && table.get("merge-by").is_none() {
            fault("reader", "`as` names the items of a reader in a step with `merge-by`");
        } else if order.is_given() && reader.target().is_some() {
            let why = "a reader that locks or changes rows cannot read ahead to sort, group or merge";
            fault(
                "reader",
                &format!(
                    "{why}; order the rows by `key`, and for groups or a merge give the writer a `version` column"
                ),
            );
        }
    }
    order
}

/// The keys of a plugin's table.
pub fn of_plugin(table: &Node, plugin: &mut Use, problems: &Problems) {
    let mut fields = Fields::new(table, problems);
    let is_keyed = table.get("output").and_then(|output| output.value.text()).is_some_and(|path| path.contains(KEY));
    match plugin.role {
        Role::Reader => plugin.alias = fields.get("as"),
        Role::Batchlet => plugin.moves = fields.get("move").unwrap_or(false),
        Role::Writer => {
            let when = fields.node("when").filter(|when| !when.has_unknown());
            let wrong = |when| problems.add(when, r#"expected fields and values, as in { record = "entry" }"#);
            plugin.when =
                when.and_then(|when| serde_json::from_value(when.value.to_json()).map_err(|_| wrong(when)).ok());
            plugin.split_by = fields.get("split-by");
            plugin.spool = plugin.output.clone().filter(|_| is_keyed || plugin.needs_all_items());
        }
        _ => {}
    }
    plugin.arrangement = given(table, keys(plugin.role));
    if is_keyed != plugin.arrangement.contains_key("split-by") && !table.has_unknown() {
        problems
            .add(table, format!("`{KEY}` in a writer's `output` and `split-by`, which names its field, go together"));
    } else if plugin.spool.is_some() && (plugin.database.is_some() || plugin.outside.has_effects()) {
        problems.add(table, "this writer gets its items when the step ends, so it can have no effect but its `output`");
    } else if plugin.moves && table.get("input").is_none() {
        problems.add(table, "`move` deletes the `input`, and there is none");
    }
}

/// Those that [`of_plugin`] reads.
pub fn keys(role: Role) -> &'static [&'static str] {
    match role {
        Role::Reader => &["as"],
        Role::Batchlet => &["move"],
        Role::Writer => &["when", "split-by"],
        _ => &[],
    }
}
