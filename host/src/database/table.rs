//! A table, and a bulk write to it: which field goes to which column, and the SQL that both dialects share.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use batchbox_items::{Chunk, Column, Error, find_name};

use super::CONFLICT;
use super::fit::{Misfits, Slot};
use crate::lock;

pub struct Table {
    /// As it stands in a statement.
    pub sql: String,
    pub fields: Vec<Field>,
    /// Whether PostgreSQL's COPY does to it what INSERT would: it is no view, and has no rules or policies.
    pub copies: bool,
    pub has_triggers: bool,
    /// The field of each name that was asked for, as finding one takes a pass over all.
    pub found: Mutex<HashMap<String, usize>>,
}

pub struct Field {
    pub name: String,
    pub slot: Slot,
    /// The database computes it, so it is never written.
    pub generated: bool,
    /// It can be given to a new row, but never changed.
    pub is_constant: bool,
    /// In the primary key, from 1. Otherwise 0.
    pub key_place: i64,
}

/// An empty `key` means the primary key.
pub enum Change {
    Insert,
    Upsert { key: Vec<String> },
    Update { key: Vec<String>, version: Option<String> },
}

/// The rows of a bulk write, in the types of their columns.
pub struct Bulk<'a> {
    pub table: &'a Table,
    pub change: &'a Change,
    pub columns: Vec<(&'a Field, Cow<'a, Column>)>,
    /// These two index `columns`.
    pub key: Vec<usize>,
    version: Option<usize>,
    len: u32,
    pub misfits: Misfits,
}

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn no_table(name: &str) -> Error {
    Error::new("job.sql", format!("the database has no table or view `{name}`"))
}

impl Table {
    pub fn primary_key(&self) -> Vec<String> {
        let mut key: Vec<_> = self.fields.iter().filter(|field| field.key_place > 0).collect();
        key.sort_by_key(|field| field.key_place);
        key.into_iter().map(|field| field.name.clone()).collect()
    }

    fn field(&self, name: &str) -> Result<&Field, Error> {
        let (names, mut found) = (self.fields.iter().map(|field| field.name.as_str()), lock(&self.found));
        // A plugin may make up any number of spellings.
        if found.len() > 4 * self.fields.len() {
            found.clear();
        }
        let known = found.get(name).copied();
        known
            .or_else(|| find_name(names.clone(), name).inspect(|&index| _ = found.insert(name.to_owned(), index)))
            .map(|index| &self.fields[index])
            .ok_or_else(|| {
                let (table, names) = (&self.sql, names.collect::<Vec<_>>().join(", "));
                Error::new("job.columns", format!("the table {table} has no column `{name}`; it has: {names}"))
            })
    }
}

impl<'a> Bulk<'a> {
    pub fn new(table: &'a Table, change: &'a Change, rows: &'a Chunk) -> Result<Self, Error> {
        let (mut columns, mut misfits) = (Vec::new(), Misfits::new());
        let mut taken = HashSet::new();
        for column in &rows.columns {
            let field = table.field(&column.name)?;
            if !taken.insert(&field.name) {
                return Err(Error::new("job.columns", format!("two fields match the column `{}`", field.name)));
            }
            columns.extend((!field.generated).then(|| (field, field.slot.fit(column, &mut misfits))));
        }
        let mut bulk = Self { table, change, columns, key: Vec::new(), version: None, len: rows.len, misfits };
        match change {
            _ if rows.len == 0 => {}
            Change::Insert => {}
            Change::Upsert { key } => bulk.find_key(key, None)?,
            Change::Update { key, version } => bulk.find_key(key, version.as_ref())?,
        }
        Ok(bulk)
    }

    fn find_key(&mut self, key: &[String], version: Option<&String>) -> Result<(), Error> {
        let key = if key.is_empty() { &self.table.primary_key() } else { key };
        if key.is_empty() {
            return Err(Error::new("job.settings", format!("{} has no primary key; name a `key`", self.table.sql)));
        }
        let mut found = Vec::new();
        for name in key.iter().chain(version) {
            let field = self.table.field(name)?;
            let index = self.columns.iter().position(|(given, _)| given.name == field.name);
            let index = index.ok_or_else(|| Error::new("job.columns", format!("the items have no field `{name}`")))?;
            for row in (0..self.len).filter(|&row| self.columns[index].1.is_null(row as usize)) {
                self.misfits.entry(row).or_insert_with(|| Error::new("data.missing", "it has no value").in_field(name));
            }
            found.push(index);
        }
        (self.version, self.key) = (version.and_then(|_| found.pop()), found);
        if matches!(self.change, Change::Update { .. }) && self.assignments(|_| String::new()).is_empty() {
            return Err(Error::new("job.columns", "the items have only their key, so there is nothing to update"));
        }
        Ok(())
    }

    /// The rows to write.
    pub fn fitting(&self) -> Vec<u32> {
        (0..self.len).filter(|row| !self.misfits.contains_key(row)).collect()
    }

    fn name(&self, index: usize) -> String {
        quote(&self.columns[index].0.name)
    }

    /// What `each` makes of each column's index, with commas between.
    pub fn list(&self, each: impl Fn(usize) -> String) -> String {
        (0..self.columns.len()).map(each).collect::<Vec<_>>().join(", ")
    }

    /// As in `"t" ("a", "b")`.
    pub fn target(&self) -> String {
        format!("{} ({})", self.table.sql, self.list(|index| self.name(index)))
    }

    /// What follows the rows of an INSERT.
    pub fn on_conflict(&self) -> String {
        let key: Vec<_> = self.key.iter().map(|&index| self.name(index)).collect();
        match self.assignments(|index| format!("excluded.{}", self.name(index))) {
            _ if key.is_empty() => String::new(),
            set if set.is_empty() => format!("ON CONFLICT ({}) DO NOTHING", key.join(", ")),
            set => format!("ON CONFLICT ({}) DO UPDATE SET {set}", key.join(", ")),
        }
    }

    /// An UPDATE that takes each column's `value` from `source`.
    pub fn update(&self, source: &str, value: impl Fn(usize) -> String) -> String {
        let (table, set) = (&self.table.sql, self.assignments(&value));
        format!("UPDATE {table} AS target SET {set} {source} WHERE {}", self.build_match_condition(value))
    }

    /// Returns the condition under which the row `target` has the key and the version that `value` gives.
    pub fn build_match_condition(&self, value: impl Fn(usize) -> String) -> String {
        let compare = |&index: &usize| {
            let operator = self.columns[index].0.slot.equality_operator.as_deref().unwrap_or("=");
            format!("target.{} {operator} {}", self.name(index), value(index))
        };
        self.key.iter().chain(&self.version).map(compare).collect::<Vec<_>>().join(" AND ")
    }

    fn assignments(&self, value: impl Fn(usize) -> String) -> String {
        let assign = |index| match self.name(index) {
            name if self.version == Some(index) => format!("{name} = target.{name} + 1"),
            name => format!("{name} = {}", value(index)),
        };
        (0..self.columns.len())
            .filter(|&index| !self.key.contains(&index) && !self.columns[index].0.is_constant)
            .map(assign)
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The error of a row for which an UPDATE found nothing.
    pub fn unmatched(&self) -> Error {
        match self.version {
            Some(_) => Error::new(CONFLICT, format!("its row of {} has changed since it was read", self.table.sql)),
            None => Error::new("data.unmatched", format!("no row of {} has its key", self.table.sql)),
        }
    }
}
