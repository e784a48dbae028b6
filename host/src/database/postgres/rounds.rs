//! Parting the rows of a bulk write, as one statement can change a row only once.

use std::collections::HashMap;

use batchbox_items::{Column, Type, Value};

use super::Postgres;
use super::bulk::array;
use crate::database::Failed;
use crate::database::fit::Slot;
use crate::database::table::Bulk;
use crate::pgwire::BINARY;

const PADDED_TEXT_OID: u32 = 1042;

impl Postgres {
    /// The rows to write, in rounds that each have a key once, so that a row's changes follow one another.
    pub(super) fn rounds(&mut self, bulk: &Bulk<'_>) -> Result<Vec<Vec<u32>>, Failed> {
        let (rows, key): (_, Vec<_>) = (bulk.fitting(), bulk.key.iter().map(|&index| &bulk.columns[index]).collect());
        let is_plain = |slot: &Slot, column: &Column| {
            slot.oid != PADDED_TEXT_OID
                && slot.nondeterministic_collation.is_none()
                && slot.ty.is_some_and(|ty| !matches!(ty, Type::Float | Type::Json) && ty.is_like(column.ty()))
        };
        let repeats = if key.is_empty() {
            vec![0; rows.len()]
        } else if key.iter().all(|(field, column)| is_plain(&field.slot, column)) {
            repeats(&key.iter().map(|(_, column)| &**column).collect::<Vec<_>>(), &rows)
        } else {
            // Only the server knows which values of these are equal, as two spellings of a uuid are.
            let list = |each: &dyn Fn(usize) -> String| (0..key.len()).map(each).collect::<Vec<_>>().join(", ");
            let sql = format!(
                "SELECT row_number() OVER (PARTITION BY {} ORDER BY n) - 1
                 FROM unnest({}) WITH ORDINALITY AS given ({}, n) ORDER BY n",
                list(&|index| match &key[index].0.slot {
                    Slot { cast, nondeterministic_collation: Some(name), .. } =>
                        format!("c{index}::{cast} COLLATE {name}"),
                    Slot { cast, .. } => format!("c{index}::{cast}"),
                }),
                list(&|index| format!("${}::text[]", index + 1)),
                list(&|index| format!("c{index}")),
            );
            let arrays: Vec<_> = key.iter().map(|(_, column)| Some(array(column, &rows))).collect();
            self.wire.run_once(&sql, BINARY, &arrays)?;
            self.answer()?.into_iter().map(|[before]| before.parse().unwrap_or_default()).collect()
        };
        let mut rounds = vec![Vec::new(); repeats.iter().max().map_or(0, |most| most + 1)];
        rows.into_iter().zip(repeats).for_each(|(row, round)| rounds[round].push(row));
        Ok(rounds)
    }
}

/// For each of `rows`, how many before it have the same key.
fn repeats(key: &[&Column], rows: &[u32]) -> Vec<usize> {
    let mut seen = HashMap::new();
    let count = |&row: &u32| {
        let mut text = Vec::new();
        for column in key {
            match column.get(row as usize) {
                Value::Decimal(value) => Value::Decimal(value.normalize()).print(&mut text),
                value => value.print(&mut text),
            }
            text.push(0);
        }
        *seen.entry(text).and_modify(|count| *count += 1).or_insert(0)
    };
    rows.iter().map(count).collect()
}
