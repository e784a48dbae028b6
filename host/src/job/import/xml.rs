//! XML as a tree of elements that remember where they were written.

use std::ops::Range;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

/// Far deeper than flows and splits are ever nested.
const MAX_DEPTH: usize = 64;

pub struct Tag {
    /// Without its namespace's prefix.
    pub name: String,
    pub attributes: Vec<(String, String)>,
    pub children: Vec<Tag>,
    /// Of the start tag.
    pub span: Range<usize>,
}

/// The root element, or where and why there is none.
pub fn parse(source: &str) -> Result<Tag, (Range<usize>, String)> {
    let text = source.trim_start_matches('\u{feff}');
    let at = |position: u64| source.floor_char_boundary(position as usize + source.len() - text.len());
    let (mut reader, mut open, mut root) = (Reader::from_str(text), Vec::<Tag>::new(), None);
    reader.config_mut().expand_empty_elements = true;
    loop {
        let start = at(reader.buffer_position());
        let event = reader.read_event().map_err(|cause| {
            (at(reader.error_position())..at(reader.error_position()), format!("{:#}", anyhow::Error::new(cause)))
        })?;
        let span = start..at(reader.buffer_position());
        match event {
            Event::Start(_) if open.len() == MAX_DEPTH => {
                return Err((span, format!("elements may nest {MAX_DEPTH} deep at most")));
            }
            Event::Start(_) if root.is_some() => return Err((span, "a file has one root element".to_owned())),
            Event::Start(tag) => open.push(
                Tag::new(&tag, span.clone()).map_err(|cause| (span, format!("{:#}", anyhow::Error::new(cause))))?,
            ),
            Event::End(_) => match (open.pop(), open.last_mut()) {
                (Some(tag), Some(parent)) => parent.children.push(tag),
                (tag, _) => root = tag,
            },
            Event::Eof => {
                let unclosed = open.pop().map(|tag| (tag.span, format!("<{}> is not closed", tag.name)));
                return root.ok_or(unclosed.unwrap_or((0..0, "there is no <job> in the file".to_owned())));
            }
            _ => {}
        }
    }
}

impl Tag {
    fn new(tag: &BytesStart, span: Range<usize>) -> quick_xml::Result<Self> {
        let attributes = tag.attributes().map(|attribute| {
            let attribute = attribute?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0)?.into_owned();
            Ok((text(attribute.key), value))
        });
        Ok(Self {
            name: text(tag.local_name()),
            attributes: attributes.collect::<quick_xml::Result<_>>()?,
            children: Vec::new(),
            span,
        })
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn child<'a>(&'a self, name: &'a str) -> Option<&'a Self> {
        self.all(name).next()
    }
}

fn text(name: impl AsRef<str>) -> String {
    name.as_ref().to_owned()
}
