//! Printing items as objects, each on one line.

use batchbox_sdk::{Chunk, Column, Error, Failure, Printed, Result, Value, Values, append, serde_json, settings};

use crate::chosen;

#[settings]
#[derive(Default)]
#[serde(default)]
pub struct Settings {
    /// The fields to write, in order. By default, all.
    columns: Vec<String>,
    /// Whether to leave out the fields that are null.
    omit_nulls: bool,
}

/// Appends each item between `around`, and returns those that JSON cannot hold.
pub fn print(items: &Chunk, settings: &Settings, around: [&[u8]; 2], out: &mut Vec<u8>) -> Result<Vec<Failure>> {
    let columns = chosen(items, &settings.columns)?;
    let mut refused: Vec<_> = columns.iter().flat_map(|column| unprintable(column)).collect();
    refused.sort_by_key(|failure| failure.item);
    refused.dedup_by_key(|failure| failure.item);
    let field = |column: &&Column| {
        let is_quoted =
            matches!(column.values, Values::Text(_) | Values::Date(_) | Values::Timestamp(_) | Values::Bytes(_));
        let name = format!("{}:{}", serde_json::Value::from(column.name.as_str()), if is_quoted { "\"" } else { "" });
        (name, escaped(column), if is_quoted { &b"\","[..] } else { b"," })
    };
    let (fields, mut left_out): (Vec<_>, _) =
        (columns.iter().map(field).collect(), refused.iter().map(|failure| failure.item).peekable());
    for row in (0..items.len).filter(|row| left_out.next_if_eq(row).is_none()).map(|row| row as usize) {
        append(out, around[0]);
        out.push(b'{');
        for ((name, values, after), column) in fields.iter().zip(&columns) {
            if !column.is_null(row) {
                append(out, name.as_bytes());
                append(out, values.get(row));
                append(out, after);
            } else if !settings.omit_nulls {
                append(out, name.trim_suffix('"').as_bytes());
                append(out, b"null,");
            }
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
        append(out, around[1]);
    }
    Ok(refused)
}

fn unprintable(column: &Column) -> impl Iterator<Item = Failure> {
    let floats = if let Values::Float(floats) = &column.values { &floats[..] } else { &[] };
    let refuse = |(item, value): (u32, &f64)| Failure {
        item,
        error: Error::new("data.value", format!("JSON has no {value}")).in_field(&column.name),
    };
    (0..).zip(floats).filter(|(_, value)| !value.is_finite()).map(refuse)
}

fn escaped(column: &Column) -> Printed {
    let mut printed = column.print();
    match &column.values {
        Values::Text(_) => {
            for row in crate::rows_with(column, |byte| byte < b' ' || byte == b'"' || byte == b'\\') {
                let quoted = serde_json::Value::from(column.get(row).to_string()).to_string();
                printed.replace(row, |out| append(out, &quoted.as_bytes()[1..quoted.len() - 1]));
            }
        }
        // In JSON, a line break can only be a space between parts.
        Values::Json(_) => {
            for row in crate::rows_with(column, |byte| byte < b' ') {
                let Value::Json(text) = column.get(row) else { continue };
                printed.replace(row, |out| out.extend(text.bytes().filter(|&byte| byte >= b' ')));
            }
        }
        _ => {}
    }
    printed
}
