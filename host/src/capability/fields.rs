//! The `fields` capability.

use std::collections::BTreeMap;

use batchbox_items::{Chunk, Column, Error, Failure, Notation, Type, Value};

use super::bindings::batchbox::plugin::fields::{Cells, Host, SheetColumn};
pub use super::bindings::batchbox::plugin::fields::{Field, Sheet};
use super::{Answer, Capabilities};

/// As many as any standard reader gives.
const MAX_FIELDS: usize = 16_384;

impl Host for Capabilities {
    fn select(&mut self, items: Chunk, fields: Vec<Field>) -> Answer<(Chunk, Vec<Failure>)> {
        Ok(items.check().map_err(invalid).and_then(|()| select(&items, &fields)))
    }

    fn to_sheet(&mut self, items: Chunk, fields: Option<Vec<Field>>) -> Answer<(Sheet, Vec<Failure>)> {
        Ok(items.check().map_err(invalid).and_then(|()| Sheet::of(&items, fields.as_deref())))
    }

    fn from_sheet(&mut self, items: Sheet) -> Answer<Chunk> {
        Ok(items.to_chunk())
    }
}

fn invalid(fault: impl std::fmt::Display) -> Error {
    Error::new("plugin.invalid", format!("the plugin gave malformed items: {fault}"))
}

fn select(items: &Chunk, fields: &[Field]) -> Result<(Chunk, Vec<Failure>), Error> {
    if fields.len() > MAX_FIELDS {
        return Err(invalid(format!("it asks for more than {MAX_FIELDS} fields")));
    }
    let (mut columns, mut failed, mut room) = (Vec::new(), BTreeMap::new(), 4 * items.size());
    for Field { name, type_, nullable, optional } in fields {
        let ty: Type = type_.parse().map_err(invalid)?;
        let found = items.column(name, *optional)?;
        room = room.checked_sub(found.map_or(0, Column::size)).ok_or_else(|| invalid("it repeats its fields"))?;
        let mut fail = |row: usize, error| _ = failed.entry(row as u32).or_insert(error);
        let column = match found {
            None if *optional => continue,
            None => Column::new(name, ty, 0),
            Some(found) if found.ty() == ty || (ty == Type::Decimal(None) && ty.is_like(found.ty())) => found.clone(),
            Some(found) => found.convert(ty, Notation::default(), |row, cause| fail(row, cause.in_field(&found.name))),
        };
        if !nullable && !column.validity.is_empty() {
            for row in (0..column.len()).filter(|&row| column.is_null(row)) {
                fail(row, Error::new("data.missing", "it has no value").in_field(&column.name));
            }
        }
        columns.push(Column { name: name.clone(), ..column });
    }
    Ok((Chunk { len: items.len, columns }, failed.into_iter().map(|(item, error)| Failure { item, error }).collect()))
}

impl Sheet {
    pub fn of(items: &Chunk, fields: Option<&[Field]>) -> Result<(Self, Vec<Failure>), Error> {
        let printed = |items: &Chunk| Self { len: items.len, columns: items.columns.iter().map(print).collect() };
        match fields {
            Some(fields) => select(items, fields).map(|(selected, failures)| (printed(&selected), failures)),
            None => Ok((printed(items), Vec::new())),
        }
    }

    pub fn to_chunk(&self) -> Result<Chunk, Error> {
        let chunk = Chunk { len: self.len, columns: self.columns.iter().map(parse).collect::<Result<_, _>>()? };
        chunk.check().map_err(invalid).map(|()| chunk)
    }
}

fn print(column: &Column) -> SheetColumn {
    let (printed, mut joined) = (column.print(), Vec::with_capacity(column.size()));
    for row in 0..column.len() {
        joined.extend(printed.get(row));
        joined.push(0);
    }
    let is_plain = column.validity.is_empty() && joined.iter().filter(|&&byte| byte == 0).count() == column.len();
    let cell = |row| (!column.is_null(row)).then(|| String::from_utf8_lossy(printed.get(row)).into_owned());
    let cells = match joined.pop().filter(|_| is_plain).and_then(|_| String::from_utf8(joined).ok()) {
        Some(joined) => Cells::Joined(joined),
        None => Cells::Listed((0..column.len()).map(cell).collect()),
    };
    let ty = if let Type::Decimal(_) = column.ty() { Type::Decimal(None) } else { column.ty() };
    SheetColumn { name: column.name.clone(), type_: ty.to_string(), cells }
}

fn parse(SheetColumn { name, type_, cells }: &SheetColumn) -> Result<Column, Error> {
    let ty: Type = type_.parse().map_err(invalid)?;
    let mut column = Column::new(name, ty, 0);
    let mut push = |cell: Option<&str>| {
        match cell {
            None => column.push_null(),
            Some("") if ty == Type::Bytes => column.push(Value::Bytes(&[])),
            Some(text) => column.push_parsed(text, ty, Notation::default())?,
        }
        Ok(())
    };
    let pushed: Result<(), batchbox_items::ParseError> = match cells {
        Cells::Joined(joined) => joined.split('\0').try_for_each(|cell| push(Some(cell))),
        Cells::Listed(cells) => cells.iter().try_for_each(|cell| push(cell.as_deref())),
    };
    pushed.map(|()| column).map_err(|cause| Error::new("plugin.invalid", cause).in_field(name))
}
