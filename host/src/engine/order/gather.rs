//! Making one chunk of items from many, whose fields may differ. What an item lacks is null.

use batchbox_items::{Chunk, Column, Type, Value, same_name};
use serde::{Deserialize, Serialize};

/// All the fields that were met, in that order.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fields(Vec<Field>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Field {
    name: String,
    ty: Type,
    /// A column of nulls says little of its type.
    has_values: bool,
    /// Whether it has had values that no one column can hold unchanged, such as numbers and text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_mixed: bool,
}

impl Fields {
    /// Returns the field of each column.
    pub fn admit(&mut self, items: &Chunk) -> Vec<usize> {
        let exact = |(index, column): (usize, &Column)| {
            let is_named = |field: &Field| field.name == column.name;
            Some(index)
                .filter(|&index| self.0.get(index).is_some_and(is_named))
                .or_else(|| self.0.iter().position(is_named))
        };
        let mut found: Vec<_> = items.columns.iter().enumerate().map(exact).collect();
        for (index, column) in items.columns.iter().enumerate() {
            let is_alike =
                |&other: &usize| same_name(&self.0[other].name, &column.name) && !found.contains(&Some(other));
            let slot = found[index].or_else(|| (0..self.0.len()).find(is_alike)).unwrap_or(self.0.len());
            found[index] = Some(slot);
            let met =
                Field { name: column.name.clone(), ty: column.ty(), has_values: column.has_values(), is_mixed: false };
            match self.0.get_mut(slot) {
                None => self.0.push(met),
                Some(field) if met.has_values => {
                    match if field.has_values { find_common_type(field.ty, met.ty) } else { Some(met.ty) } {
                        Some(ty) => field.ty = ty,
                        None => field.is_mixed = true,
                    }
                    field.has_values = true;
                }
                Some(_) => {}
            }
        }
        found.into_iter().flatten().collect()
    }

    pub fn has_mixed_field(&self) -> bool {
        self.0.iter().any(|field| field.is_mixed)
    }
}

/// Returns a type that holds the values of both unchanged. JSON holds exact numbers beside floats.
fn find_common_type(a: Type, b: Type) -> Option<Type> {
    use Type::{Decimal, Float, Int, Json};
    match (a, b) {
        _ if a == b => Some(a),
        (Int | Decimal(_), Int | Decimal(_)) => Some(Decimal(None)),
        (Int | Decimal(_) | Float | Json, Int | Decimal(_) | Float | Json) => Some(Json),
        _ => None,
    }
}

/// Pushes a value to a column of its type, or of a wider type.
#[inline(always)]
fn push(column: &mut Column, value: Value<'_>) {
    if column.takes(value) { column.push(value) } else { push_narrow(column, value) }
}

#[cold]
fn push_narrow(column: &mut Column, value: Value<'_>) {
    match value {
        Value::Int(value) if column.ty().is_like(Type::Decimal(None)) => column.push(Value::Decimal(value.into())),
        Value::Decimal(_) if column.ty() == Type::Json => column.push(Value::Json(&value.to_string())),
        _ if column.ty() == Type::Json => column.push(Value::Json(&value.to_json().to_string())),
        _ => column.push_as_text(value),
    }
}

/// Gives a column a wider type.
fn widen(column: &mut Column, ty: Type, capacity: usize) {
    let narrow = std::mem::replace(column, Column::new(&column.name, ty, capacity));
    (0..narrow.len()).for_each(|row| push(column, narrow.get(row)));
}

#[derive(Default)]
pub struct Gather(Chunk);

impl Gather {
    /// Catches up with `fields`.
    pub fn fit(&mut self, fields: &Fields, capacity: usize) {
        for (slot, Field { name, ty, is_mixed, .. }) in fields.0.iter().enumerate() {
            match self.0.columns.get_mut(slot) {
                None => self.0.columns.push(Column::new(name, *ty, capacity)),
                Some(column) if !is_mixed && !column.ty().is_like(*ty) => widen(column, *ty, capacity),
                Some(_) => {}
            }
        }
    }

    /// Makes the column of a mixed field able to hold `value`. Returns false if its earlier values rule that out.
    pub fn adapt(&mut self, fields: &Fields, slot: usize, value: Value<'_>) -> bool {
        let column = &mut self.0.columns[slot];
        let Some(ty) = value.ty().filter(|_| fields.0[slot].is_mixed && !column.takes(value)) else { return true };
        let ty = if ty.is_like(Type::Decimal(None)) { Type::Decimal(None) } else { ty };
        let common_type = if column.has_values() { find_common_type(column.ty(), ty) } else { Some(ty) };
        if let Some(common_type) = common_type.filter(|common_type| !common_type.is_like(column.ty())) {
            widen(column, common_type, 0);
        }
        common_type.is_some()
    }

    /// Of the items that have ended.
    pub fn len(&self) -> u32 {
        self.0.len
    }

    /// Sets a field of the item at hand, once.
    #[inline(always)]
    pub fn set(&mut self, slot: usize, value: Value<'_>) {
        let column = &mut self.0.columns[slot];
        (column.len()..self.0.len as usize).for_each(|_| column.push_null());
        push(column, value);
    }

    /// Returns the items before `row`, and keeps the rest.
    pub fn split_off_front(&mut self, row: u32) -> Chunk {
        let all = std::mem::take(self).finish();
        self.0 = all.slice(row..all.len);
        all.slice(0..row)
    }

    pub fn end_item(&mut self) {
        self.0.len += 1;
    }

    pub fn finish(mut self) -> Chunk {
        for column in &mut self.0.columns {
            (column.len()..self.0.len as usize).for_each(|_| column.push_null());
        }
        self.0
    }
}
