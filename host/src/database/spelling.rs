//! Values whose text PostgreSQL reads according to its locale or time zone.

use std::sync::Arc;

use batchbox_items::{Column, Type, Value};

#[derive(Clone)]
pub enum Spelling {
    Money(Arc<MoneyFormat>),
    /// A `timestamptz` in a session whose time zone is not UTC. A time without an offset is in that zone.
    LocalTime,
}

/// The parts of `lc_monetary` that determine the value of a text.
pub struct MoneyFormat {
    pub scale: u8,
    decimal_mark: String,
    symbol: String,
}

impl MoneyFormat {
    /// `zero` is how the server prints it, such as `$0.00` or `0,00 €`.
    pub fn from_zero(zero: &str) -> Self {
        let (prefix, rest) = zero.split_once('0').unwrap_or_default();
        let (fraction, suffix) = rest.split_at(rest.rfind('0').map_or(0, |index| index + 1));
        Self {
            scale: fraction.matches('0').count() as u8,
            decimal_mark: fraction.trim_end_matches('0').to_owned(),
            symbol: format!("{prefix}{suffix}").trim().to_owned(),
        }
    }
}

impl Spelling {
    /// Returns `column` without what the conversion to its item type would not accept.
    pub fn strip_symbols(&self, column: &Column) -> Option<Column> {
        let (Self::Money(format), Type::Text) = (self, column.ty()) else { return None };
        Some(map_to_text(column, |_, text| text.replacen(&format.symbol, "", 1)))
    }

    /// Returns the text for the server, if it differs from that of `converted`, which was made from `original`.
    pub fn spell(&self, original: &Column, converted: &Column) -> Option<Column> {
        match self {
            Self::Money(format) => Some(map_to_text(converted, |_, text| text.replace('.', &format.decimal_mark))),
            Self::LocalTime if original.ty() == Type::Timestamp => None,
            Self::LocalTime => {
                let is_local = |row| !converted.is_null(row) && !has_offset(&original.get(row).to_string());
                let spell = |row, text: &str| if is_local(row) { text.trim_end_matches('Z') } else { text }.to_owned();
                (0..original.len()).any(is_local).then(|| map_to_text(converted, spell))
            }
        }
    }
}

/// `timestamp` is a text that parses as one.
fn has_offset(timestamp: &str) -> bool {
    let Some((_, time)) = timestamp.split_once(':') else { return false };
    let time = time.trim_end().to_ascii_lowercase();
    time.contains(['+', '-']) || ["z", "utc", "gmt"].iter().any(|zone| time.ends_with(zone))
}

/// `map` receives the index and the text of each value that is not null.
fn map_to_text(column: &Column, map: impl Fn(usize, &str) -> String) -> Column {
    let mut mapped = Column::new(&column.name, Type::Text, column.len());
    for row in 0..column.len() {
        match column.get(row) {
            Value::Null => mapped.push(Value::Null),
            value => mapped.push(Value::Text(&map(row, &value.to_string()))),
        }
    }
    mapped
}
