//! One record of a format that names its fields, and the columns that the records so far make.

use std::collections::{BTreeMap, HashMap};

use batchbox_sdk::{
    DateOrder, DecimalMark, Error, Notation, Result, Type, append, find_name, same_name, settings, state,
};

use crate::{MAX_COLUMNS, broken};

#[settings]
#[derive(Clone, Default)]
#[serde(default)]
pub struct Typing {
    /// The types that fields are to have, as in `{ booked = "date", amount = "decimal(2)" }`.
    pub types: BTreeMap<String, Type>,
    /// The fields to read, in order. By default, all.
    pub columns: Vec<String>,
    /// The character before the decimals, for text where `1,213` or `1.213` could mean two numbers.
    pub decimal_mark: Option<DecimalMark>,
    /// Whether `03/04/2027` starts with the day or the month.
    pub date_order: Option<DateOrder>,
}

impl Typing {
    pub fn notation(&self) -> Notation {
        Notation { decimal_mark: self.decimal_mark.unwrap_or_default(), date_order: self.date_order }
    }
}

#[state]
#[derive(Clone)]
pub struct Field {
    pub name: String,
    /// That of its last value, or of all if a wider one has been met.
    pub ty: Option<Type>,
}

pub(crate) struct Cell {
    pub column: usize,
    pub ty: Type,
    pub end: usize,
}

pub struct Record {
    /// Where it is in its file.
    pub line: i64,
    /// Why it is bad, and its text.
    pub(crate) fault: Option<(Error, String)>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) cells: Vec<Cell>,
    pub(crate) fields: Vec<Field>,
    /// For each of `fields`, what `types` says.
    pub(crate) declared: Vec<Option<Type>>,
    pub(crate) typing: Typing,
    /// Each spelling that was met, with its field unless that is not read.
    indexes: HashMap<Vec<u8>, Option<usize>>,
    /// The names of the last record in their order, which the next most likely shares.
    order: Vec<(Vec<u8>, Option<usize>)>,
    named: usize,
}

impl Record {
    pub(crate) fn new(typing: Typing, fields: Vec<Field>) -> Self {
        let listed = typing.columns.iter().map(|name| Field { name: name.clone(), ty: None });
        let fields = if fields.is_empty() { listed.collect() } else { fields };
        let (bytes, cells, declared, indexes, order) = Default::default();
        let mut record =
            Self { line: 0, fault: None, bytes, cells, fields: Vec::new(), declared, typing, indexes, order, named: 0 };
        fields.into_iter().for_each(|field| _ = record.add(field));
        record
    }

    fn add(&mut self, field: Field) -> usize {
        let types = &self.typing.types;
        self.declared.push(
            find_name(types.keys().map(String::as_str), &field.name)
                .and_then(|index| types.values().nth(index).copied()),
        );
        self.indexes.insert(field.name.clone().into(), Some(self.fields.len()));
        self.fields.push(field);
        self.fields.len() - 1
    }

    /// Starts it again.
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.cells.clear();
        (self.fault, self.named) = (None, 0);
    }

    /// How an earlier record has spelt a name.
    pub fn spelling(&self, name: &str) -> Option<&str> {
        find_name(self.fields.iter().map(|field| field.name.as_str()), name).map(|index| &*self.fields[index].name)
    }

    /// How many fields were met so far.
    pub fn known(&self) -> usize {
        self.fields.len()
    }

    /// Starts it again, as it was when it knew so many.
    pub fn forget_after(&mut self, count: usize) {
        self.clear();
        self.truncate(count);
    }

    /// Forgets the fields after the first `count`.
    pub(crate) fn truncate(&mut self, count: usize) {
        if self.fields.len() > count {
            self.fields.truncate(count);
            self.declared.truncate(count);
            self.indexes.retain(|_, index| index.is_none_or(|index| index < count));
            self.order.clear();
        }
    }

    /// The index of the field with this name, which is added if it is new. `None` if it is not to be read.
    #[inline]
    pub fn field(&mut self, name: &[u8]) -> Result<Option<usize>> {
        self.named += 1;
        match self.order.get(self.named - 1) {
            Some((last, index)) if is_same(last, name) => Ok(*index),
            _ => self.look_up(name),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, name: &[u8]) -> Result<Option<usize>> {
        let index = match self.indexes.get(name) {
            Some(&index) => index,
            None if self.indexes.len() >= MAX_COLUMNS => {
                return Err(broken(format!("the records have more than the limit of {MAX_COLUMNS} fields")));
            }
            None => {
                let text = String::from_utf8_lossy(name).into_owned();
                let index = match self.typing.columns.is_empty() {
                    true => Some(self.add(Field { name: text, ty: None })),
                    false => self.fields.iter().position(|field| same_name(&field.name, &text)),
                };
                *self.indexes.entry(name.to_owned()).or_insert(index)
            }
        };
        self.order.resize(self.order.len().max(self.named), (vec![0xff], None));
        self.order[self.named - 1] = (name.to_owned(), index);
        Ok(index)
    }

    /// Gives a field its value: UTF-8 in the usual spelling of `ty`. One that gets none is null.
    #[inline(always)]
    pub fn push(&mut self, field: Option<usize>, ty: Type, text: &[u8]) {
        if let Some(column) = field {
            append(&mut self.bytes, text);
            self.cells.push(Cell { column, ty, end: self.bytes.len() });
        }
    }

    /// Makes it a bad record, unless it is one already.
    #[cold]
    pub fn reject(&mut self, error: Error, text: impl Into<String>) {
        self.fault.get_or_insert((error, text.into()));
    }
}

/// A comparison of unknown length is a slow call in WebAssembly.
#[inline(always)]
pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    let ends = |name: &[u8]| Some((u32::from_le_bytes(*name.first_chunk()?), u32::from_le_bytes(*name.last_chunk()?)));
    a.len() == b.len()
        && if (4..=8).contains(&a.len()) { ends(a) == ends(b) } else { a.iter().zip(b).all(|(a, b)| a == b) }
}
