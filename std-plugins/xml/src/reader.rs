//! The reader, which holds one record's element at a time. It expands no entity that a file declares.

use std::io::BufRead;

use batchbox_formats::{Format, MAX_DEPTH, Offset, Record, Stream, Typing, broken, too_deep};
use batchbox_sdk::{Encoding, Error, Result, Text, same_name, settings, state};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::plain;
use crate::tree::{Node, Tree};

#[settings]
pub struct Settings {
    /// The name of each record's element, at any depth. By default, each child of the root is a record.
    element: Option<String>,
    /// Whether a file may have other elements and none of those. That is most often a wrong name.
    #[serde(default)]
    allow_empty: bool,
    #[serde(flatten)]
    typing: Typing,
}

#[state]
#[derive(Clone, Copy)]
pub struct Place {
    offset: Offset,
    /// How many elements are open there.
    depth: usize,
    has_root: bool,
    has_records: bool,
}

pub struct Xml {
    reader: Reader<Stream>,
    buffer: Vec<u8>,
    tree: Tree,
    /// The text of each open element of the record.
    texts: Vec<String>,
    before: Place,
    after: Place,
}

/// The parser keeps what is wrong in its error's sources.
fn malformed(error: impl std::error::Error) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    broken(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

/// What `<?xml encoding="…"?>` says. If that can be read, the file is not in UTF-16, whatever it says.
fn declared(start: &[u8]) -> Result<Option<&'static Encoding>> {
    let Ok(Event::Decl(declaration)) = Reader::from_reader(start).read_event() else { return Ok(None) };
    let label = declaration.encoding().transpose().map_err(malformed)?;
    Ok(Text::encoding(label.as_deref())?.map(Encoding::output_encoding))
}

impl Format for Xml {
    type Settings = Settings;
    type Place = Place;

    fn typing(settings: &Settings) -> Result<Typing> {
        Ok(settings.typing.clone())
    }

    fn open(_: &Settings, file: u32, place: Place, _: Option<u64>) -> Result<Self> {
        let mut reader = Reader::from_reader(Stream::open(file, place.offset, declared)?);
        // After a restart it has not seen the starts of the elements around the records.
        reader.config_mut().allow_unmatched_ends = true;
        Ok(Self {
            reader,
            buffer: Vec::new(),
            tree: Tree::default(),
            texts: vec![String::new(); MAX_DEPTH + 1],
            before: place,
            after: place,
        })
    }

    fn next(&mut self, settings: &Settings, record: &mut Record) -> Result<bool> {
        let mut other = None;
        self.before = self.after;
        let known = record.known();
        if self.plain(settings, record).is_some() {
            return Ok(true);
        }
        record.forget_after(known);
        let is_empty = loop {
            record.line = self.reader.get_mut().mark().lines + 1;
            self.buffer.clear();
            match self.reader.read_event_into(&mut self.buffer).map_err(malformed)? {
                ref event @ (Event::Start(ref tag) | Event::Empty(ref tag)) => {
                    let (name, is_empty) = (tag.local_name(), matches!(event, Event::Empty(_)));
                    self.after.has_root = true;
                    if settings.is_record(name.as_ref(), self.after.depth) {
                        self.tree.text.clear();
                        self.tree.nodes.clear();
                        start(&mut self.tree, tag)?;
                        break is_empty;
                    } else if self.after.depth == MAX_DEPTH {
                        return Err(broken(too_deep()));
                    }
                    other = other.or((self.after.depth > 0).then(|| name.as_ref().to_owned()));
                    self.after.depth += usize::from(!is_empty);
                }
                Event::End(_) => {
                    self.after.depth =
                        self.after.depth.checked_sub(1).ok_or_else(|| broken("an element ends that has not begun"))?
                }
                Event::Text(text) if self.after.depth == 0 && !text.trim().is_empty() => {
                    return Err(broken("this is not XML"));
                }
                Event::Eof if self.after.depth > 0 => return Err(broken("the file ends inside an element")),
                Event::Eof if !self.after.has_root => return Err(broken("the file is empty, or has no element")),
                Event::Eof => {
                    self.after.offset = self.reader.get_mut().mark();
                    return match other.zip(settings.element.as_ref()).filter(|_| !self.after.has_records) {
                        Some((other, wanted)) if !settings.allow_empty => Err(broken(format!(
                            "the file has no element <{wanted}>, but others such as <{other}>; `allow-empty` accepts that"
                        ))),
                        _ => Ok(false),
                    };
                }
                _ => {}
            }
        };
        if !is_empty {
            self.descend(record)?;
        }
        self.tree.fill(record)?;
        (self.after.offset, self.after.has_records) = (self.reader.get_mut().mark(), true);
        Ok(true)
    }

    fn place(&mut self, before: bool) -> Place {
        let place = if before { self.before } else { self.after };
        self.reader.get_ref().consumed(place.offset);
        place
    }
}

impl Settings {
    #[inline]
    fn is_record(&self, name: &str, depth: usize) -> bool {
        let is_it = |wanted: &String| wanted == name || same_name(wanted.rsplit(':').next().unwrap_or(wanted), name);
        self.element.as_ref().map_or(depth == 1, is_it)
    }
}

impl Xml {
    /// Reads the next record if it is a plain one, and else nothing.
    #[inline]
    fn plain(&mut self, settings: &Settings, record: &mut Record) -> Option<()> {
        let stream = self.reader.get_mut();
        let is_record = |name: &str| self.after.has_records && settings.is_record(name, self.after.depth);
        let (before, length) = plain::record(stream.rest(), is_record, record)?;
        record.line = self.after.offset.lines + 1 + before;
        stream.consume(length);
        self.after.offset = stream.mark();
        Some(())
    }

    /// Reads up to the end of the record's element.
    fn descend(&mut self, record: &mut Record) -> Result<()> {
        // A text comes in pieces, which references part. `literal` is where the last began, unless that was a
        // reference.
        let (mut open, mut unknown, mut after_tag, mut literal) = (vec![0], None, true, None);
        while let Some(&node) = open.last() {
            let text = &mut self.texts[open.len() - 1];
            self.buffer.clear();
            let event = self.reader.read_event_into(&mut self.buffer).map_err(malformed)?;
            let (is_first, before) = (after_tag, literal);
            (after_tag, literal) = match event {
                Event::Text(_) => (false, Some(text.len())),
                Event::CData(_) | Event::GeneralRef(_) => (false, None),
                _ => (true, None),
            };
            if let Some(start) = before.filter(|_| after_tag) {
                text.truncate(start + without_last_break(&text[start..]).len());
            }
            match event {
                Event::Start(_) if open.len() > MAX_DEPTH => return Err(broken(too_deep())),
                Event::Start(tag) => open.push(start(&mut self.tree, &tag)?),
                Event::Empty(tag) => _ = start(&mut self.tree, &tag)?,
                Event::Text(part) if is_first => text.push_str(without_first_break(&part.xml10_content())),
                Event::Text(part) => text.push_str(&part.xml10_content()),
                Event::CData(part) => text.push_str(&part.xml10_content()),
                Event::GeneralRef(name) => match quick_xml::escape::unescape(&format!("&{};", &*name)) {
                    Ok(part) => text.push_str(&part),
                    Err(_) => unknown = Some(format!("&{}; is no character and none of XML's own entities", &*name)),
                },
                Event::End(_) => {
                    let is_layout =
                        text.trim().is_empty() && self.tree.nodes[node + 1..].iter().any(|inner| !inner.is_attribute);
                    (self.tree.nodes[node].text, self.tree.nodes[node].end) =
                        (self.tree.store(if is_layout { "" } else { text }), self.tree.nodes.len());
                    text.clear();
                    open.pop();
                }
                Event::Eof => return Err(broken("the file ends inside the record")),
                _ => {}
            }
        }
        if let Some(cause) = unknown {
            record.reject(Error::new("data.parse", cause), String::from_utf8_lossy(self.reader.get_ref().marked()));
        }
        Ok(())
    }
}

/// Adds an element with its attributes, and returns its index.
fn start(tree: &mut Tree, tag: &BytesStart) -> Result<usize> {
    let (index, name) = (tree.nodes.len(), tree.store(tag.local_name().as_ref()));
    tree.nodes.push(Node { name, text: 0..0, is_attribute: false, end: 0 });
    for attribute in tag.attributes() {
        let attribute = attribute.map_err(malformed)?;
        let key: &str = attribute.key.as_ref();
        if !(key == "xmlns" || key.starts_with("xmlns:") || key.starts_with("xsi:")) {
            let name = tree.store(attribute.key.local_name().as_ref());
            let text = tree.store(&attribute.normalized_value(XmlVersion::Implicit1_0).map_err(malformed)?);
            tree.nodes.push(Node { name, text, is_attribute: true, end: tree.nodes.len() + 1 });
        }
    }
    tree.nodes[index].end = tree.nodes.len();
    Ok(index)
}

/// A line break at either end of a text, with the spaces around it, is only there for the eye.
fn without_first_break(text: &str) -> &str {
    if text[..text.len() - text.trim_ascii_start().len()].contains('\n') { text.trim_ascii_start() } else { text }
}

fn without_last_break(text: &str) -> &str {
    if text[text.trim_ascii_end().len()..].contains('\n') { text.trim_ascii_end() } else { text }
}
