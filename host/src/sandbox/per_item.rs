//! The adapter that feeds an `item-processor` from chunks.

use batchbox_items::{Chunk, Column, Error, Failure, Notation, Processed, Type, Value};
use wasmtime::component::{ComponentType, Lift, Lower};

use super::guest::Cell;
use super::instance::{Exports, Fallible};
use super::limits::over_size;
use super::roles::invalid;

#[derive(ComponentType, Lift, Lower)]
#[component(record)]
pub struct Field {
    name: String,
    value: Single,
}

#[derive(ComponentType, Lift, Lower)]
#[component(variant)]
pub enum Single {
    #[component(name = "null")]
    Null,
    #[component(name = "text")]
    Text(String),
    #[component(name = "int")]
    Int(i64),
    #[component(name = "float")]
    Float(f64),
    #[component(name = "bool")]
    Bool(bool),
    #[component(name = "decimal")]
    Decimal(String),
    #[component(name = "date")]
    Date(String),
    #[component(name = "timestamp")]
    Timestamp(String),
    #[component(name = "bytes")]
    Bytes(Vec<u8>),
    #[component(name = "json")]
    Json(String),
}

type Item = Vec<Field>;

pub struct ItemProcessor {
    process: Fallible<(Item,), Vec<Item>>,
    finish: Fallible<(), Vec<Item>>,
}

impl ItemProcessor {
    pub fn find(exports: &mut Exports<'_>) -> Result<Self, Error> {
        Ok(Self { process: exports.get("process")?, finish: exports.get("finish")? })
    }

    pub fn process(&self, cell: &mut Cell, items: &Chunk) -> Result<Vec<Processed>, Error> {
        let (mut runs, mut failures, mut size) = (Vec::new(), Vec::new(), 0);
        for row in 0..items.len {
            let field = |column: &Column| Field { name: column.name.clone(), value: column.get(row as usize).into() };
            let item = items.columns.iter().map(field).collect();
            cell.prepare_call(Some(row));
            match cell.run(async |store| self.process.call_async(store, (item,)).await)?.0 {
                Ok(outputs) => {
                    size += outputs.iter().flatten().map(Field::size).sum::<usize>();
                    outputs.iter().try_for_each(|output| push(&mut runs, output, row))?;
                }
                Err(error) => {
                    size += error.kind.len() + error.message.len();
                    failures.push(Failure { item: row, error });
                }
            }
            // The limit is on the chunk, as it is for a processor that returns one.
            if size > cell.limits.returned {
                return Err(over_size("returned", cell.limits.returned));
            }
        }
        runs.iter().try_for_each(|run| run.items.check()).map_err(invalid)?;
        runs.push(Processed { failures, ..Processed::default() });
        Ok(runs)
    }

    pub fn finish(&self, cell: &mut Cell) -> Result<Vec<Chunk>, Error> {
        let mut runs = Vec::new();
        cell.call(self.finish, ())?.iter().try_for_each(|item| push(&mut runs, item, 0))?;
        runs.into_iter().map(|run| run.items.check().map_err(invalid).map(|()| run.items)).collect()
    }
}

/// Adds an item to the last run if it has that run's columns, and else starts another.
fn push(runs: &mut Vec<Processed>, item: &Item, origin: u32) -> Result<(), Error> {
    let fits = |column: &Column, field: &Field| {
        column.name == field.name && field.value.ty().is_none_or(|ty| ty.is_like(column.ty()))
    };
    let fitting = |run: &mut Processed| {
        run.items.columns.len() == item.len()
            && run.items.columns.iter().zip(item).all(|(column, field)| fits(column, field))
    };
    let mut run = runs.pop_if(fitting).unwrap_or_else(|| {
        let columns = item.iter().map(|field| Column::new(&field.name, field.value.ty().unwrap_or(Type::Text), 1));
        Processed { items: Chunk { len: 0, columns: columns.collect() }, ..Processed::default() }
    });
    for (column, Field { value, .. }) in run.items.columns.iter_mut().zip(item) {
        match value {
            Single::Null => column.push_null(),
            Single::Int(value) => column.push(Value::Int(*value)),
            Single::Float(value) => column.push(Value::Float(*value)),
            Single::Bool(value) => column.push(Value::Bool(*value)),
            Single::Bytes(bytes) => column.push(Value::Bytes(bytes)),
            Single::Text(text)
            | Single::Decimal(text)
            | Single::Date(text)
            | Single::Timestamp(text)
            | Single::Json(text) => {
                let parsed = column.push_parsed(text, value.ty().unwrap_or(Type::Text), Notation::default());
                parsed.map_err(|cause| invalid(cause).in_field(&column.name))?;
            }
        }
    }
    run.items.len += 1;
    run.origins.push(origin);
    runs.push(run);
    Ok(())
}

impl Field {
    /// About how many bytes it takes in a column.
    fn size(&self) -> usize {
        8 + match &self.value {
            Single::Text(text) | Single::Json(text) => text.len(),
            Single::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }
}

impl Single {
    fn ty(&self) -> Option<Type> {
        Some(match self {
            Self::Null => return None,
            Self::Text(_) => Type::Text,
            Self::Int(_) => Type::Int,
            Self::Float(_) => Type::Float,
            Self::Bool(_) => Type::Bool,
            Self::Decimal(_) => Type::Decimal(None),
            Self::Date(_) => Type::Date,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Bytes(_) => Type::Bytes,
            Self::Json(_) => Type::Json,
        })
    }
}

impl From<Value<'_>> for Single {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Text(text) => Self::Text(text.to_owned()),
            Value::Int(value) => Self::Int(value),
            Value::Float(value) => Self::Float(value),
            Value::Bool(value) => Self::Bool(value),
            Value::Decimal(value) => Self::Decimal(value.to_string()),
            Value::Date(value) => Self::Date(value.to_string()),
            Value::Timestamp(value) => Self::Timestamp(value.to_string()),
            Value::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
            Value::Json(text) => Self::Json(text.to_owned()),
        }
    }
}
