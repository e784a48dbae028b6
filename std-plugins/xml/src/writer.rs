//! The writer, which puts each record on a line of its own.

use std::collections::{HashMap, HashSet};

use batchbox_formats::{MAX_DEPTH, chosen, enclosed, rows_with, too_deep, wrong};
use batchbox_sdk::plugin::{Joiner, Plugin, Writer};
use batchbox_sdk::serde::Serialize;
use batchbox_sdk::serde_json::{self, Value as Json};
use batchbox_sdk::{
    Chunk, Column, Error, Failure, Output, Piece, Printed, Result, Value, Written, append, same_name, settings,
};

use crate::tree::TEXT;

#[settings]
#[derive(Default)]
#[serde(default)]
pub struct Settings {
    /// The name of the element around all records. `items` by default.
    root: Option<String>,
    /// The name of each record's element. `item` by default.
    element: Option<String>,
    /// The namespace of them all.
    namespace: Option<String>,
    /// The fields to write, in order. By default, all.
    columns: Vec<String>,
    /// Those of them that are attributes.
    attributes: Vec<String>,
}

pub struct XmlWriter {
    settings: Settings,
    element: String,
    /// All before the records, and all after.
    around: [String; 2],
    output: Output,
}

/// A column, with what stands around each of its values.
struct Cells<'a> {
    column: &'a Column,
    name: String,
    printed: Printed,
    /// The rows that need more than copying.
    special: Vec<usize>,
}

/// A character that no name may have becomes an underscore.
fn name(text: &str) -> String {
    let rest: String = text
        .chars()
        .map(|c| if c.is_alphabetic() && c > 'º' || c.is_ascii_alphanumeric() || "_-.".contains(c) { c } else { '_' })
        .collect();
    if rest.starts_with(|c: char| c.is_alphabetic() || c == '_') { rest } else { format!("_{rest}") }
}

fn escape(text: &str, out: &mut Vec<u8>) -> Result<()> {
    for c in text.chars() {
        match c {
            '<' => out.extend(b"&lt;"),
            '>' => out.extend(b"&gt;"),
            '&' => out.extend(b"&amp;"),
            '"' => out.extend(b"&quot;"),
            '\t' | '\n' | '\r' => out.extend(format!("&#{};", c as u8).as_bytes()),
            ..' ' | '\u{fffe}' | '\u{ffff}' => {
                return Err(Error::new("data.value", format!("XML cannot hold the character {c:?}")));
            }
            _ => append(out, c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    Ok(())
}

/// The reverse of what the reader does with nested elements.
fn nested(tag: &str, value: &Json, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    let text = |value: &Json| value.as_str().map_or(value.to_string(), str::to_owned);
    let members = match value {
        _ if depth > MAX_DEPTH => return Err(Error::new("data.value", too_deep())),
        Json::Null => return Ok(()),
        Json::Array(all) => return all.iter().try_for_each(|one| nested(tag, one, depth + 1, out)),
        Json::Object(members) => members.iter().map(|(key, value)| (key.as_str(), value)).collect(),
        plain => vec![(TEXT, plain)],
    };
    out.extend(format!("<{tag}").as_bytes());
    for (key, value) in members.iter().filter_map(|(key, value)| Some((key.strip_prefix('@')?, value))) {
        out.extend(format!(" {}=\"", name(key)).as_bytes());
        escape(&text(value), out).map(|()| out.push(b'"'))?;
    }
    out.push(b'>');
    for (key, value) in members.into_iter().filter(|(key, _)| !key.starts_with('@')) {
        if key == TEXT { escape(&text(value), out)? } else { nested(&name(key), value, depth + 1, out)? }
    }
    out.extend(format!("</{tag}>").as_bytes());
    Ok(())
}

impl<'a> Cells<'a> {
    fn new(column: &'a Column, tag: &str) -> Self {
        let special = rows_with(column, |byte| byte < b' ' || matches!(byte, b'<' | b'>' | b'&' | b'"' | 0xef));
        Self { column, name: name(tag), printed: column.print(), special }
    }

    #[inline]
    fn text(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.special.binary_search(&row).is_err() {
            append(out, self.printed.get(row));
            return Ok(());
        }
        escape(&self.column.get(row).to_string(), out).map_err(|error| error.in_field(&self.column.name))
    }
}

#[inline]
fn start_tag(tag: &str, attributes: &[Cells<'_>], row: usize, out: &mut Vec<u8>) -> Result<()> {
    out.push(b'<');
    append(out, tag.as_bytes());
    for cells in attributes.iter().filter(|cells| !cells.column.is_null(row)) {
        [b" ", cells.name.as_bytes(), b"=\""].into_iter().for_each(|part| append(out, part));
        cells.text(row, out).map(|()| out.push(b'"'))?;
    }
    out.push(b'>');
    Ok(())
}

#[inline]
fn end_tag(tag: &str, out: &mut Vec<u8>) {
    append(out, b"</");
    append(out, tag.as_bytes());
    out.push(b'>');
}

impl Plugin for XmlWriter {
    type Settings = Settings;
    /// That there is any shows that the start is written.
    type State = bool;
    const NEEDS: &'static [&'static str] = &["output"];

    fn open(settings: Settings, started: Option<bool>) -> Result<Self> {
        let (root, element) =
            (name(settings.root.as_deref().unwrap_or("items")), name(settings.element.as_deref().unwrap_or("item")));
        let namespace =
            settings.namespace.as_deref().map(|uri| format!(" xmlns=\"{}\"", quick_xml::escape::escape(uri)));
        let around = [
            format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{root}{}>\n", namespace.unwrap_or_default()),
            format!("</{root}>\n"),
        ];
        let mut output = Output::new();
        output.write(if started.is_none() { &around[0] } else { "" })?;
        Ok(Self { settings, element, around, output })
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        self.output.flush().map(|()| true)
    }
}

impl Writer for XmlWriter {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        let (columns, mut attributes, mut children) = (chosen(&items, &self.settings.columns)?, Vec::new(), Vec::new());
        self.settings.attributes.iter().try_for_each(|name| items.column(name, false).map(drop))?;
        let (names, mut owned): (HashSet<_>, _) =
            (columns.iter().map(|column| &*column.name).collect(), HashMap::new());
        for (column, (child, tag)) in columns.iter().filter_map(|&column| Some((column, column.name.split_once('@')?)))
        {
            owned.entry(child).or_insert_with(Vec::new).push(Cells::new(column, tag));
        }
        for &column in &columns {
            match column.name.split_once('@') {
                Some(("", tag)) => attributes.push(Cells::new(column, tag)),
                Some((child, _)) if names.contains(child) => {}
                _ if self.settings.attributes.iter().any(|name| same_name(name, &column.name)) => {
                    attributes.push(Cells::new(column, &column.name))
                }
                _ => children.push((Cells::new(column, &column.name), owned.remove(&*column.name).unwrap_or_default())),
            }
        }
        for all in [attributes.iter().collect::<Vec<_>>(), children.iter().map(|(cells, _)| cells).collect()] {
            let mut seen = HashSet::new();
            if let Some(twice) = all.into_iter().find(|cells| !seen.insert(&cells.name)) {
                return Err(wrong(format!("two fields get the name `{}`; rename one", twice.name)));
            }
        }
        let record = |row: usize, out: &mut Vec<u8>| {
            append(out, b"  ");
            start_tag(&self.element, &attributes, row, out)?;
            for (cells, own) in &children {
                match cells.column.get(row) {
                    Value::Null if own.iter().all(|attribute| attribute.column.is_null(row)) => {}
                    Value::Json(text) => nested(&cells.name, &serde_json::from_str(text)?, 0, out)
                        .map_err(|error| error.in_field(&cells.column.name))?,
                    _ if cells.column.name == TEXT => cells.text(row, out)?,
                    _ => start_tag(&cells.name, own, row, out)
                        .and_then(|()| cells.text(row, out))
                        .map(|()| end_tag(&cells.name, out))?,
                }
            }
            end_tag(&self.element, out);
            out.push(b'\n');
            Ok(())
        };
        let refuse = |item: u32| {
            self.output
                .all_or_nothing(|output| record(item as usize, output.buffer()))
                .err()
                .map(|error| Failure { item, error })
        };
        Ok((0..items.len).filter_map(refuse).collect())
    }

    fn finish(&mut self) -> Result<()> {
        self.output.write(&self.around[1]).and_then(|()| self.output.flush())
    }
}

impl Joiner for XmlWriter {
    fn join(&mut self, partitions: Vec<Written>) -> Result<Vec<Piece>> {
        Ok(enclosed(&partitions, self.around[0].len() as u64, self.around[1].len() as u64))
    }
}
