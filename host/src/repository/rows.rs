//! Statements on many rows at once.

use anyhow::Result;
use sqlx::{AssertSqlSafe, query};

use super::Transaction;

/// SQLite finds each parameter by a search, so far larger statements are slower.
const CELLS_AT_ONCE: usize = 120;

pub enum Cell {
    Int(Option<i64>),
    Text(Option<String>),
}

macro_rules! cells {
    ($($from:ty => |$value:ident| $cell:expr,)*) => {$(
        impl From<$from> for Cell {
            fn from($value: $from) -> Self {
                $cell
            }
        }
    )*};
}

cells! {
    i64 => |value| Self::Int(Some(value)),
    Option<i64> => |value| Self::Int(value),
    &str => |value| Self::Text(Some(storable(value))),
    String => |value| Self::Text(Some(if value.contains('\0') { storable(&value) } else { value })),
    &String => |value| value.as_str().into(),
    Option<String> => |value| Self::Text(value.as_deref().map(storable)),
}

macro_rules! row {
    ($($value:expr),* $(,)?) => { [$($crate::repository::rows::Cell::from($value)),*] };
}

pub(super) use row;

/// PostgreSQL refuses text that holds a NUL, which a plugin's text may.
pub fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// Runs `statement` for all of `rows`, which stand in for its `?` as `($1, $2), ($3, $4)`.
pub async fn for_rows<const N: usize>(
    transaction: &mut Transaction,
    statement: &'static str,
    rows: impl Iterator<Item = [Cell; N]>,
) -> Result<()> {
    let mut rows = rows.collect::<Vec<_>>().into_iter();
    while rows.len() > 0 {
        let row = |row| (1..=N).map(|column| format!("${}", row * N + column)).collect::<Vec<_>>().join(", ");
        let places: Vec<_> = (0..rows.len().min(CELLS_AT_ONCE / N)).map(|index| format!("({})", row(index))).collect();
        let statement = query(AssertSqlSafe(statement.replace('?', &places.join(", "))));
        let bound = rows.by_ref().take(CELLS_AT_ONCE / N).flatten().fold(statement, |statement, cell| match cell {
            Cell::Int(value) => statement.bind(value),
            Cell::Text(value) => statement.bind(value),
        });
        bound.execute(&mut **transaction).await?;
    }
    Ok(())
}
