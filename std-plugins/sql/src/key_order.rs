//! Builds conditions on a reader's key that agree with its `ORDER BY`.
//!
//! PostgreSQL sorts by the default operator class of a type, but resolves a plain `>` through the search path, where
//! it may find the operator of another type. SQLite converts the operands of a comparison, but not those of a sort.

use batchbox_sdk::{Chunk, Column, Result, Value};

use crate::fetch;
use crate::source::{KeyPart, quoted};

/// Gives the base type of the type `:type_id`, whether that is a domain, and the schema of its sort operators.
/// Arrays, enums, ranges and composites have no operator class of their own, and use those of `pg_catalog`.
const TYPE_OPERATORS: &str = "WITH RECURSIVE types (id, depth) AS (
        SELECT :type_id::text::oid, 0
        UNION ALL SELECT typbasetype, depth + 1 FROM types JOIN pg_type ON pg_type.oid = id WHERE typtype = 'd')
    SELECT format_type(id, -1) AS name, depth > 0 AS is_domain, coalesce((
        SELECT oprnamespace::regnamespace::text FROM pg_opclass
            JOIN pg_am ON pg_am.oid = opcmethod AND amname = 'btree'
            JOIN pg_amop ON amopfamily = opcfamily AND amoplefttype = id AND amoprighttype = id AND amopstrategy = 5
            JOIN pg_operator ON pg_operator.oid = amopopr
        WHERE opcdefault AND opcintype = id), 'pg_catalog') AS schema
    FROM types ORDER BY depth DESC LIMIT 1";

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    Greater,
    LessOrEqual,
}

struct KeyColumn {
    name: String,
    /// The left operand of a comparison.
    operand: String,
    /// `None` in SQLite.
    postgres_type: Option<PostgresType>,
}

struct PostgresType {
    name: String,
    operator_schema: String,
}

pub struct KeyOrder {
    columns: Vec<KeyColumn>,
}

impl KeyColumn {
    fn format_operator(&self, symbol: &str) -> String {
        match &self.postgres_type {
            Some(PostgresType { operator_schema, .. }) => format!("OPERATOR({operator_schema}.{symbol})"),
            None => symbol.to_owned(),
        }
    }

    fn format_parameter(&self, part: &KeyPart, name: &str) -> String {
        match &self.postgres_type {
            // As a `bytea`, an empty value would be bound as a null.
            Some(ty) if ty.name == "bytea" => format!("decode(CAST(:{name} AS text), 'hex')"),
            Some(ty) => format!("CAST(:{name} AS {})", ty.name),
            // The concatenation removes the affinity of the cast.
            None if part.is_invalid_text() => format!("CAST(:{name} AS TEXT) || ''"),
            None => format!(":{name}"),
        }
    }
}

impl KeyOrder {
    pub fn for_postgres(from: &str, key: &[String]) -> Result<Self> {
        let mut columns = Vec::new();
        for (name, sql_name) in key.iter().zip(quoted(key)) {
            let type_query = format!("SELECT pg_typeof((SELECT {sql_name} FROM {from} LIMIT 0))::oid::text AS id");
            let type_id = fetch(&type_query, &Chunk::default())?;
            let values = Chunk { len: 1, columns: vec![Column::of("type_id", type_id.columns[0].get(0))] };
            let row = fetch(TYPE_OPERATORS, &values)?.columns;
            let ty = PostgresType { name: row[0].get(0).to_string(), operator_schema: row[2].get(0).to_string() };
            let is_domain = row[1].get(0) == Value::Bool(true);
            let operand = if is_domain { format!("CAST({sql_name} AS {})", ty.name) } else { sql_name };
            columns.push(KeyColumn { name: name.clone(), operand, postgres_type: Some(ty) });
        }
        Ok(Self { columns })
    }

    /// In a table, the values already have their column's affinity. In a view or a query they may not.
    pub fn for_sqlite(from: &str, key: &[String], is_table: bool) -> Result<Self> {
        let mut columns = Vec::new();
        for (name, sql_name) in key.iter().zip(quoted(key)) {
            let class_query = format!("SELECT DISTINCT typeof({sql_name}) = 'text' FROM {from} LIMIT 2");
            let is_mixed = !is_table && fetch(&class_query, &Chunk::default())?.len > 1;
            // A unary plus removes the affinity and keeps the collation, but prevents the use of an index.
            let operand = if is_mixed { format!("+{sql_name}") } else { sql_name };
            columns.push(KeyColumn { name: name.clone(), operand, postgres_type: None });
        }
        Ok(Self { columns })
    }

    /// Returns a condition that compares the key with `bound`, and appends the values of its parameters to `values`.
    /// An empty `bound` gives `None`.
    pub fn compare(&self, comparison: Comparison, bound: &[KeyPart], values: &mut Vec<Column>) -> Option<String> {
        let first_index =
            self.columns.iter().position(|column| bound.first().is_some_and(|part| part.column == column.name))?;
        let columns = &self.columns[first_index..first_index + bound.len()];
        let mut parameters = Vec::new();
        for (column, part) in columns.iter().zip(bound) {
            let name = format!("batchbox_key_{}", values.len());
            parameters.push(column.format_parameter(part, &name));
            values.push(part.value(name));
        }
        let (symbol, strict_symbol, inclusive_symbol) = match comparison {
            Comparison::Equal => ("=", "=", "="),
            Comparison::Greater => (">", ">", ">="),
            Comparison::LessOrEqual => ("<=", "<", "<="),
        };
        let compare_column = |index: usize, symbol| {
            format!("{} {} {}", columns[index].operand, columns[index].format_operator(symbol), parameters[index])
        };
        if comparison == Comparison::Equal {
            return Some((0..columns.len()).map(|index| compare_column(index, "=")).collect::<Vec<_>>().join(" AND "));
        }
        let operator = columns[0].format_operator(symbol);
        if columns.iter().all(|column| column.format_operator(symbol) == operator) {
            let operands: Vec<_> = columns.iter().map(|column| column.operand.as_str()).collect();
            return Some(format!("({}) {operator} ({})", operands.join(", "), parameters.join(", ")));
        }
        // A row comparison has one operator for all columns, so it is expanded.
        let last_index = columns.len() - 1;
        Some((0..last_index).rev().fold(compare_column(last_index, symbol), |rest, index| {
            format!(
                "{} AND ({} OR {rest})",
                compare_column(index, inclusive_symbol),
                compare_column(index, strict_symbol)
            )
        }))
    }
}
