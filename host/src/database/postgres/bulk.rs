//! Writing many rows with one statement.

use std::collections::HashSet;

use batchbox_items::{Column, Error, Printed, Value};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::{self, CopyData};

use super::Postgres;
use super::binary::Encoder;
use super::statements::text;
use crate::database::table::Bulk;
use crate::database::{Change, Failed};
use crate::pgwire::{BINARY, NO_VALUES, TEXT};

/// A COPY buffers its rows, and setting that up costs the server more than it saves on this many.
const TOO_FEW_TO_BUFFER: usize = 3_000;

/// The server starts on so many rows while the rest are encoded.
const HEAD_START: usize = 200;

const BINARY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TEXT_OID: i32 = 25;

impl Postgres {
    pub(in crate::database) fn write(&mut self, bulk: &mut Bulk<'_>) -> Result<(), Failed> {
        self.suspect |= bulk.table.has_triggers || !bulk.table.copies;
        self.check_table(&bulk.table.sql)?;
        self.find_losses(bulk)?;
        if bulk.table.copies && matches!(bulk.change, Change::Insert) {
            self.copy(bulk)
        } else {
            self.write_from_arrays(bulk)
        }
    }

    /// The definition is verified by the next exchange.
    fn check_table(&mut self, table: &str) -> Result<(), Failed> {
        let checks = &self.table_checks[table];
        if let Some(error) = checks.durability_error.as_ref().filter(|_| self.requires_exactly_once) {
            return Err(error.clone().into());
        }
        let query = checks.query.clone();
        let description = checks.description.clone();
        Ok(self.queue_verified_parse(&query, &description)?)
    }

    /// Asks the server which values it would round or cut, for the types that only it can parse.
    fn find_losses(&mut self, bulk: &mut Bulk<'_>) -> Result<(), Failed> {
        for (field, column) in &bulk.columns {
            let Some(condition) = &field.slot.loss_condition else { continue };
            let rows = bulk.fitting();
            let sql =
                format!("SELECT n - 1 FROM unnest($1::text[]) WITH ORDINALITY AS given (value, n) WHERE {condition}");
            self.wire.run_once(&sql, BINARY, &[Some(array(column, &rows))])?;
            for row in self.answer()?.into_iter().filter_map(|[index]| rows.get(index.parse::<usize>().ok()?)) {
                let message = format!("{} would be changed by the column's type", column.get(*row as usize));
                bulk.misfits.insert(*row, Error::new("data.value", message).in_field(&column.name));
            }
        }
        Ok(())
    }

    fn write_from_arrays(&mut self, bulk: &mut Bulk<'_>) -> Result<(), Failed> {
        let (arrays, names) =
            (bulk.list(|index| format!("${}::text[]", index + 1)), bulk.list(|index| format!("c{index}")));
        let source = format!("FROM unnest({arrays}) WITH ORDINALITY AS given ({names}, n)");
        let value = |index: usize| format!("given.c{index}::{}", bulk.columns[index].0.slot.cast);
        let updates = matches!(bulk.change, Change::Update { .. });
        let sql = match updates {
            // A trigger can suppress the update of a row that exists, such as one that would not change.
            true if bulk.table.has_triggers
                && bulk.table.copies
                && matches!(bulk.change, Change::Update { version: None, .. }) =>
            {
                format!(
                    "WITH updated AS ({} RETURNING given.n) SELECT n FROM updated
                 UNION SELECT given.n {source} JOIN {} AS target ON {}",
                    bulk.update(&source, value),
                    bulk.table.sql,
                    bulk.build_match_condition(value)
                )
            }
            true => bulk.update(&source, value) + " RETURNING given.n",
            false => format!(
                "INSERT INTO {} OVERRIDING SYSTEM VALUE SELECT {} {source} {}",
                bulk.target(),
                bulk.list(value),
                bulk.on_conflict()
            ),
        };
        for rows in self.rounds(bulk)? {
            let arrays: Vec<_> = bulk.columns.iter().map(|(_, column)| Some(array(column, &rows))).collect();
            self.wire.run_once(&sql, BINARY, &arrays)?;
            let matched: HashSet<u32> = self.answer()?.into_iter().filter_map(|[n]| n.parse().ok()).collect();
            for (_, row) in (1..).zip(rows).filter(|(n, _)| updates && !matched.contains(n)) {
                bulk.misfits.insert(row, bulk.unmatched());
            }
        }
        Ok(())
    }

    /// Where the server says which row it has refused, the others go in without the host having to search.
    fn copy(&mut self, bulk: &mut Bulk<'_>) -> Result<(), Failed> {
        let encoders: Option<Vec<_>> =
            bulk.columns.iter().map(|(field, column)| Encoder::new(field.slot.oid, column)).collect();
        let (all, mut refused) = (bulk.fitting(), Vec::new());
        // The savepoint that this takes is not worth its cost until a row has been refused.
        if !self.has_refused {
            let copied = self.queue_copy(bulk, encoders.as_deref(), &all).and_then(|()| self.flush());
            self.has_refused = copied.is_err();
            return copied;
        }
        // The `sound` rows were taken back only because of the one after them.
        let (mut sound, mut rows) = (&all[..0], &all[..]);
        while !(sound.is_empty() && rows.is_empty()) {
            self.queue_copy(bulk, encoders.as_deref(), sound)?;
            self.script("SAVEPOINT copy")?;
            let mut before_rows = self.wire.queued;
            self.queue_copy(bulk, encoders.as_deref(), rows)?;
            self.script("RELEASE copy")?;
            let copied = self.exchange(|message| {
                before_rows = before_rows.saturating_sub(matches!(message, Message::CommandComplete(_)).into());
                Ok(())
            });
            let Err(Failed(error)) = copied else { break };
            match refused_row(&self.error_context) {
                Some(index) if error.is("data") && before_rows == 0 && index < rows.len() => {
                    refused.push((rows[index], error));
                    (sound, rows) = (&rows[..index], &rows[index + 1..]);
                    self.script("ROLLBACK TO copy;RELEASE copy")?;
                }
                _ => return Err(error.into()),
            }
        }
        bulk.misfits.extend(refused);
        Ok(())
    }

    fn queue_copy(&mut self, bulk: &Bulk<'_>, encoders: Option<&[Encoder<'_>]>, rows: &[u32]) -> Result<(), Failed> {
        if rows.is_empty() {
            return Ok(());
        }
        let (format, mut data) =
            if encoders.is_some() { ("binary", BINARY_HEADER.to_vec()) } else { ("text", Vec::new()) };
        // A volatile condition keeps it from buffering.
        let condition = if rows.len() < TOO_FEW_TO_BUFFER { "WHERE random() >= 0" } else { "" };
        self.wire.run_once(
            &format!("COPY {} FROM STDIN (FORMAT {format}) {condition}", bulk.target()),
            TEXT,
            NO_VALUES,
        )?;
        let (head, rest) = rows.split_at(HEAD_START.min(rows.len()));
        for (rows, is_last) in [(head, false), (rest, true)] {
            match encoders {
                Some(encoders) => binary(encoders, rows, is_last, &mut data),
                None => lines(bulk, rows, &mut data),
            }
            CopyData::new(&data[..])?.write(&mut self.wire.out);
            data.clear();
            if !is_last && !rest.is_empty() {
                // The exchange meets any error again.
                _ = self.wire.send();
            }
        }
        frontend::copy_done(&mut self.wire.out);
        Ok(())
    }
}

/// From an error's context, such as `COPY accounts, line 35, column id`. A server that speaks another language
/// gives none.
fn refused_row(context: &str) -> Option<usize> {
    // A value in the context could look the same, so only one with no other is believed.
    let [(at, mark)] = context.match_indices(", line ").collect::<Vec<_>>()[..] else { return None };
    let is_copy = context[..at].lines().last()?.starts_with("COPY ");
    let digits = context[at + mark.len()..].split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse::<usize>().ok()?.checked_sub(1).filter(|_| is_copy)
}

fn put(value: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend(value.map_or(-1, |value| value.len() as i32).to_be_bytes());
    out.extend(value.unwrap_or_default());
}

/// Some values of a column, as an array of text in the binary format.
pub fn array(column: &Column, rows: &[u32]) -> Vec<u8> {
    let [dimensions, may_have_nulls, first_index] = [1; 3];
    let mut array =
        [dimensions, may_have_nulls, TEXT_OID, rows.len() as i32, first_index].map(i32::to_be_bytes).concat();
    rows.iter().for_each(|&row| put(text(column.get(row as usize)).as_deref(), &mut array));
    array
}

fn binary(encoders: &[Encoder<'_>], rows: &[u32], is_last: bool, out: &mut Vec<u8>) {
    for &row in rows {
        out.extend((encoders.len() as i16).to_be_bytes());
        encoders.iter().for_each(|encoder| encoder.encode(row as usize, out));
    }
    if is_last {
        out.extend((-1_i16).to_be_bytes());
    }
}

fn lines(bulk: &Bulk<'_>, rows: &[u32], out: &mut Vec<u8>) {
    let mut columns: Vec<_> = bulk.columns.iter().map(|(_, column)| (escaped(&column.take(rows)), b'\t')).collect();
    columns.last_mut().into_iter().for_each(|(_, after)| *after = b'\n');
    Printed::interleave(columns, out);
}

/// A column in COPY's text format.
fn escaped(column: &Column) -> Printed {
    let mut printed = column.print();
    for row in 0..column.len() {
        match column.get(row) {
            Value::Null => printed.replace(row, |out| out.extend(br"\N")),
            Value::Text(text) | Value::Json(text) if text.bytes().any(|byte| byte == b'\\' || byte < b' ') => {
                let text = text.replace('\\', r"\\").replace('\t', r"\t").replace('\n', r"\n").replace('\r', r"\r");
                printed.replace(row, |out| out.extend(text.as_bytes()));
            }
            value @ Value::Bytes(_) => printed.replace(row, |out| out.extend(format!(r"\\x{value}").as_bytes())),
            _ => {}
        }
    }
    printed
}
