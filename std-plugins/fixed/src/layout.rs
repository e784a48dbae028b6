//! Where the fields are, which the reader and the writer are told in the same way.

use std::ops::Range;

use batchbox_formats::wrong;
use batchbox_sdk::{Result, Type, settings};

/// The field that says which of `records` an item is.
pub const RECORD: &str = "record";

const MAX_LENGTH: usize = 1 << 20;

#[settings]
#[derive(Clone)]
pub struct Field {
    /// Without one, it is filler.
    pub name: Option<String>,
    /// Its first position, from 1. By default, that after the last field or the prefix.
    start: Option<usize>,
    #[schemars(range(min = 1))]
    pub width: usize,
    /// By default text, or a decimal if `implied` is given.
    r#type: Option<Type>,
    /// How many of its digits stand behind a point that is not written.
    #[schemars(range(max = 38))]
    pub implied: Option<u8>,
    /// By default, numbers stand on the right and all else on the left.
    align: Option<Align>,
    /// What the writer fills it with. By default, zeros for numbers and else spaces.
    pub pad: Option<char>,
}

#[settings]
#[derive(Clone, Copy, PartialEq)]
#[schemars(inline)]
enum Align {
    Left,
    Right,
}

#[settings]
#[derive(Clone, Copy, Default, PartialEq)]
#[schemars(inline)]
pub enum Unit {
    #[default]
    Characters,
    Bytes,
}

#[settings]
#[derive(Clone, Default)]
#[serde(default)]
pub struct Kind {
    /// The value of the field `record` in its items.
    pub name: String,
    /// What its lines start with. The longest that matches decides.
    pub prefix: String,
    pub fields: Vec<Field>,
    /// Its fields that the records after it get too.
    pub carry: Vec<String>,
    /// Whether its lines give no items.
    pub ignore: bool,
}

#[settings]
#[derive(Default)]
#[serde(default)]
pub struct Layout {
    /// The fields of every line.
    fields: Vec<Field>,
    /// In place of `fields`, the kinds of line that the file has.
    records: Vec<Kind>,
    /// The length of every line. By default, where its last field ends.
    length: Option<usize>,
    /// What positions and lengths count.
    pub unit: Unit,
}

/// A kind of line, with the positions of its fields from 0.
pub struct Placed {
    pub kind: Kind,
    pub spans: Vec<Range<usize>>,
    pub length: usize,
}

impl Field {
    pub fn ty(&self) -> Type {
        self.r#type.unwrap_or(self.implied.map_or(Type::Text, |scale| Type::Decimal(Some(scale))))
    }

    /// `ty` is that of its value.
    pub fn is_right(&self, ty: Type) -> bool {
        self.align.map_or(matches!(ty, Type::Int | Type::Float | Type::Decimal(_)), |align| align == Align::Right)
    }
}

impl Unit {
    pub fn length(self, text: &str) -> usize {
        if self == Self::Bytes || text.is_ascii() { text.len() } else { text.chars().count() }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Bytes { "bytes" } else { "characters" }
    }
}

impl Layout {
    pub fn has_kinds(&self) -> bool {
        !self.records.is_empty()
    }

    pub fn placed(&self) -> Result<Vec<Placed>> {
        let kinds = match (self.fields.is_empty(), self.has_kinds()) {
            (false, false) => vec![Kind { fields: self.fields.clone(), ..Kind::default() }],
            (true, true) => self.records.clone(),
            _ => return Err(wrong("it needs either `fields` or `records`")),
        };
        kinds.into_iter().map(|kind| self.place(kind)).collect()
    }

    fn place(&self, kind: Kind) -> Result<Placed> {
        let (mut spans, mut end) = (Vec::<Range<usize>>::new(), self.unit.length(&kind.prefix));
        for field in &kind.fields {
            let start = field.start.map_or(Some(end), |start| start.checked_sub(1));
            let start = start.filter(|&start| spans.last().is_none_or(|last| start >= last.end));
            let start = start.ok_or_else(|| {
                wrong(format!(
                    "`{}` starts before the end of the field before it",
                    field.name.as_deref().unwrap_or("filler")
                ))
            })?;
            if let Some(pad) = field.pad.filter(|pad| !pad.is_ascii() || pad.is_ascii_control()) {
                return Err(wrong(format!("{pad:?} cannot be a `pad`, which is a printable character of ASCII")));
            }
            end = start.saturating_add(field.width);
            spans.push(start..end);
        }
        let is_field = |name: &&String| kind.fields.iter().any(|field| field.name.as_ref() == Some(name));
        if let Some(name) = kind.carry.iter().find(|name| !is_field(name)) {
            return Err(wrong(format!("`{}` has no field `{name}` to carry", kind.name)));
        }
        match self.length.unwrap_or(end) {
            length if length < end => Err(wrong(format!("the fields end at {end}, after the `length` of {length}"))),
            length if length > MAX_LENGTH => Err(wrong(format!("a line may have {MAX_LENGTH} positions at most"))),
            length => Ok(Placed { kind, spans, length }),
        }
    }
}
