//! A plugin's `database`: what it may do there, and the values of its SQL.

use std::collections::BTreeMap;
use std::sync::Arc;

use batchbox_items::{Chunk, Column, Notation, Type, Value as Typed};

use super::document::{Entry, Node, Value};
use super::fields::{Fields, convert};
use super::plugins::Loader;
use super::problems::Problems;
use super::template::Scope;
use crate::database::{Dialect, Rights, Token, tokens};
use crate::engine::DatabaseGrant;
use crate::sandbox::Role;
use crate::suggest::suggest;

/// Beside `database`, these settings are SQL. Nothing is spliced into them.
pub const SQL_KEYS: [&str; 4] = ["query", "where", "statement", "run"];

/// Where [`bind`] leaves the values for [`grant`].
const VALUES: &str = "${}";

/// The values that the SQL in a plugin's table names, as one more entry of that table.
pub fn bind(table: &Node, scope: &Scope, problems: &Problems) -> Entry {
    let mut values = BTreeMap::new();
    for node in SQL_KEYS.iter().filter_map(|key| table.get(key)).flat_map(Node::items) {
        let sql = node.value.text().unwrap_or_default();
        let mut add = |name: &str, template: String| {
            let node = scope.substitute(&Node { span: node.span.clone(), value: Value::Text(template) }, problems);
            values.insert(name.to_owned(), Entry { key: name.to_owned(), key_span: node.span.clone(), node });
        };
        for token in tokens(&sql, Dialect::Postgres).chain(tokens(&sql, Dialect::Sqlite)) {
            match token {
                (Token::Parameter(name), _) if name.starts_with('$') => add(name, name.to_owned()),
                (Token::Parameter(name), _) if scope.has_parameter(name) => add(name, format!("${{{name}}}")),
                (Token::Literal | Token::Name(_), text) if text.contains("${") => problems.add(
                    node,
                    "in SQL, `${…}` is a bound value, so it cannot be a name or a part of a string; join strings with ||",
                ),
                _ => {}
            }
        }
    }
    let node = Node { span: table.span.clone(), value: Value::Table(values.into_values().collect()) };
    Entry { key: VALUES.to_owned(), key_span: table.span.clone(), node }
}

pub fn grant(fields: &mut Fields, role: Role, loader: &Loader) -> Option<DatabaseGrant> {
    let (node, problems) = (fields.node("database")?, &*loader.problems);
    let values = fields.node(VALUES).map(Node::entries).unwrap_or_default();
    let locks = role == Role::Reader && fields.get("lock").unwrap_or(false);
    let writes = match role {
        Role::Writer => true,
        Role::Reader | Role::Processor | Role::Batchlet => fields.get("writes").unwrap_or(role == Role::Batchlet),
        _ => {
            let refuse = |node| problems.add(node, format!("a {role} cannot write, as no commit would cover it"));
            fields.node("writes").into_iter().for_each(refuse);
            false
        }
    };
    let requires_exactly_once = !writes || fields.get("exactly-once").unwrap_or(true);
    let (name, host): (String, _) = (convert(node, problems)?, loader.host.as_ref()?);
    let Some(database) = host.given.databases.get(&binding_name(&name)) else {
        let (variable, known) = (binding_name(&name).to_uppercase(), host.given.databases.keys().map(String::as_str));
        let hint = if host.given.databases.is_empty() { String::new() } else { suggest(&name, known) };
        let ways = loader.ways(&format!("--database {name}=URL, BATCHBOX_DATABASE_{variable}"));
        problems.add(node, format!("the database `{name}` is not bound ({ways}){hint}"));
        return None;
    };
    let rights = if writes {
        Rights::Write
    } else if locks {
        Rights::Lock
    } else {
        Rights::Read
    };
    let values = Chunk { len: 1, columns: values.iter().map(|entry| typed(entry, &loader.types)).collect() };
    let locks_by_default = role == Role::Reader && fields.node("lock").is_none();
    let values = Arc::new(values);
    Some(DatabaseGrant { database: database.clone(), rights, locks, locks_by_default, requires_exactly_once, values })
}

/// One spelling for the names that a variable of the environment cannot tell apart.
pub fn binding_name(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

/// A parameter has its declared type.
fn typed(Entry { key, node, .. }: &Entry, types: &BTreeMap<String, Type>) -> Column {
    match &node.value {
        Value::Int(value) => Column::of(key, Typed::Int(*value)),
        Value::Float(value) => Column::of(key, Typed::Float(*value)),
        Value::Bool(value) => Column::of(key, Typed::Bool(*value)),
        Value::Null => Column::of(key, Typed::Null),
        Value::Text(text) => {
            let name = key.trim_start_matches("${").trim_end_matches('}');
            let ty = types.get(name.split_once(":-").map_or(name, |(name, _)| name)).copied().unwrap_or(Type::Text);
            let mut column = Column::new(key, ty, 1);
            column
                .push_parsed(text, ty, Notation::default())
                .map_or_else(|_| Column::of(key, Typed::Text(text)), |()| column)
        }
        other => Column::of(key, Typed::Json(&other.to_exact_json().to_string())),
    }
}
