//! The writer. A value that does not fit is never cut.

use batchbox_formats::{concatenated, rows_with};
use batchbox_sdk::plugin::{Joiner, Plugin, Writer};
use batchbox_sdk::{
    Chunk, Column, Decimals, Error, Failure, Notation, Output, Piece, Printed, Result, Type, Value, Values, Written,
    append, settings,
};

use crate::layout::{Field, Layout, Placed, RECORD, Unit};

#[settings]
pub struct Settings {
    #[serde(flatten)]
    layout: Layout,
    /// Whether to end lines with CRLF instead of LF.
    #[serde(default)]
    crlf: bool,
}

pub struct FixedWriter {
    settings: Settings,
    kinds: Vec<Placed>,
    output: Output,
}

/// One field of every item, as it is written before padding.
struct Cells {
    printed: Printed,
    ty: Type,
    /// By row.
    faults: Vec<(usize, Error)>,
    is_ascii: bool,
}

impl Plugin for FixedWriter {
    type Settings = Settings;
    type State = ();
    const NEEDS: &'static [&'static str] = &["output"];

    fn open(settings: Settings, _: Option<()>) -> Result<Self> {
        Ok(Self { kinds: settings.layout.placed()?, settings, output: Output::new() })
    }
}

impl Writer for FixedWriter {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        let names = if self.settings.layout.has_kinds() { items.column(RECORD, false)? } else { None };
        let (mut cells, mut refused) = (Vec::from_iter(self.kinds.iter().map(|_| None)), Vec::new());
        for row in 0..items.len as usize {
            let is_its = |placed: &Placed| names.is_none_or(|names| names.get(row) == Value::Text(&placed.kind.name));
            let (out, unit) = (self.output.buffer(), self.settings.layout.unit);
            let start = out.len();
            let written = match self.kinds.iter().position(is_its) {
                Some(index) => {
                    let fields = &self.kinds[index].kind.fields;
                    let cells = match &mut cells[index] {
                        Some(cells) => cells,
                        none => none
                            .insert(fields.iter().map(|field| Cells::new(field, &items)).collect::<Result<Vec<_>>>()?),
                    };
                    line(&self.kinds[index], cells, row, unit, out)
                }
                None => Err(Error::new("data.value", "it is none of `records`").in_field(RECORD)),
            };
            match written {
                Ok(()) => append(out, if self.settings.crlf { b"\r\n" } else { b"\n" }),
                Err(error) => {
                    out.truncate(start);
                    refused.push(Failure { item: row as u32, error });
                }
            }
        }
        self.output.flush().map(|()| refused)
    }
}

impl Joiner for FixedWriter {
    fn join(&mut self, partitions: Vec<Written>) -> Result<Vec<Piece>> {
        Ok(concatenated(&partitions))
    }
}

impl Cells {
    fn new(field: &Field, items: &Chunk) -> Result<Self> {
        let Some(given) = field.name.as_ref().map(|name| items.column(name, false)).transpose()?.flatten() else {
            return Ok(Self {
                printed: Printed::blank(items.len as usize),
                ty: Type::Text,
                faults: Vec::new(),
                is_ascii: true,
            });
        };
        let mut faults = Vec::new();
        let wanted = field.implied.map_or(field.ty(), |scale| Type::Decimal(Some(scale)));
        let convert = || {
            given.convert(wanted, Notation::unstated(wanted), |row, cause| {
                faults.push((row, cause.in_field(&given.name)))
            })
        };
        let converted = (wanted != Type::Text && wanted != given.ty()).then(convert);
        let column: &Column = converted.as_ref().unwrap_or(given);
        let broken = || Error::new("data.value", "it has a line break").in_field(&column.name);
        faults.extend(rows_with(column, |byte| byte == b'\n' || byte == b'\r').into_iter().map(|row| (row, broken())));
        faults.sort_by_key(|(row, _)| *row);
        let printed = match &column.values {
            Values::Decimal(decimals) if field.implied.is_some() => {
                let units = Decimals { scales: vec![0], ..decimals.clone() };
                Column { name: String::new(), values: Values::Decimal(units), validity: column.validity.clone() }
                    .print()
            }
            _ => column.print(),
        };
        Ok(Self { printed, ty: column.ty(), faults, is_ascii: rows_with(column, |byte| byte > 127).is_empty() })
    }
}

fn line(
    Placed { kind, spans, length }: &Placed,
    cells: &[Cells],
    row: usize,
    unit: Unit,
    out: &mut Vec<u8>,
) -> Result<()> {
    let fill = |out: &mut Vec<u8>, pad: u8, count: usize| {
        (0..count).step_by(16).for_each(|done| append(out, &[pad; 16][..(count - done).min(16)]))
    };
    // A first field that covers the prefix stands in its place.
    let mut position = if spans.first().is_some_and(|first| first.start < unit.length(&kind.prefix)) {
        0
    } else {
        unit.length(&kind.prefix)
    };
    append(out, if position > 0 { kind.prefix.as_bytes() } else { b"" });
    for ((field, span), cells) in kind.fields.iter().zip(spans).zip(cells) {
        if let Ok(index) = cells.faults.binary_search_by_key(&row, |(row, _)| *row) {
            return Err(cells.faults[index].1.clone());
        }
        let mut text = cells.printed.get(row);
        let compact;
        if cells.ty == Type::Date && field.width < 10 {
            compact = text.iter().copied().filter(|&byte| byte != b'-').collect::<Vec<_>>();
            text = &compact;
        }
        let found = if cells.is_ascii { text.len() } else { unit.length(str::from_utf8(text).unwrap_or_default()) };
        let spare = field.width.checked_sub(found).ok_or_else(|| {
            let cause = format!("it has {found} {}, and there is room for {}", unit.name(), field.width);
            Error::new("data.length", cause).in_field(field.name.clone().unwrap_or_default())
        })?;
        let is_number =
            matches!(cells.ty, Type::Int | Type::Decimal(_)) && !text.is_empty() && field.is_right(cells.ty);
        let pad = field.pad.map_or(if is_number { b'0' } else { b' ' }, |pad| pad as u8);
        // Zeros go between a sign and its digits.
        let before = if !field.is_right(cells.ty) {
            text.len()
        } else {
            usize::from(is_number && pad == b'0' && text[0] == b'-')
        };
        fill(out, b' ', span.start - position);
        append(out, &text[..before]);
        fill(out, pad, spare);
        append(out, &text[before..]);
        position = span.end;
    }
    fill(out, b' ', length - position);
    Ok(())
}
