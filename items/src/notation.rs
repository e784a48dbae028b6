//! Reading values from text, as people and spreadsheets write them.
//!
//! A spelling is accepted if it can mean only one value. One that can mean two is an error that
//! names the setting which decides.

use std::fmt;

use serde::Deserialize;

use crate::{Error, Type};

/// How a source writes its numbers and dates, as far as that is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Notation {
    pub decimal_mark: DecimalMark,
    pub date_order: Option<DateOrder>,
}

impl Notation {
    /// For text of unknown origin that is to become `ty`. Where three decimals do not fit, 1.000 may well be a
    /// thousand.
    pub fn unstated(ty: Type) -> Self {
        let doubtful = matches!(ty, Type::Int | Type::Decimal(Some(..3)));
        Self { decimal_mark: if doubtful { DecimalMark::Unknown } else { DecimalMark::LikelyPoint }, date_order: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
    /// Not stated. `1.213` has a decimal point, and `1,213` is ambiguous.
    #[default]
    #[serde(skip)]
    LikelyPoint,
    /// Not stated, in a source that may well group digits with points. Both are ambiguous.
    #[serde(skip)]
    Unknown,
}

impl DecimalMark {
    /// Whether `byte`, alone in a number and with `places` digits after it, must be the mark.
    #[inline(always)]
    pub(crate) fn admits(self, byte: u8, places: usize) -> bool {
        match (byte, self) {
            (b'.', Self::Point | Self::LikelyPoint) | (b',', Self::Comma) => true,
            (b'.' | b',', Self::Unknown | Self::LikelyPoint) => places != 3,
            _ => false,
        }
    }
}

/// The order of a date that ends in its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// A type that can be read from text.
pub trait Parse: Sized {
    fn parse(text: &str, notation: Notation) -> Result<Self, ParseError>;
}

/// Why some text is not a value of the wanted type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(Box<Cause>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Cause {
    message: String,
    /// If the text is ambiguous, the settings of a reader that would decide.
    settings: Option<&'static str>,
}

impl ParseError {
    #[cold]
    pub(crate) fn new(text: &str, why: impl fmt::Display) -> Self {
        let shown: String = text.chars().take(60).collect();
        let more = if shown.len() < text.len() { "…" } else { "" };
        Self(Box::new(Cause { message: format!("{shown:?}{more} {why}"), settings: None }))
    }

    #[cold]
    pub(crate) fn ambiguous(text: &str, settings: &'static str) -> Self {
        let mut error = Self::new(text, "is ambiguous");
        error.0.settings = Some(settings);
        error
    }

    /// Whether the text could be either of two values.
    pub fn is_ambiguous(&self) -> bool {
        self.0.settings.is_some()
    }

    /// The error of an item whose `field` held the text. Ambiguity is a fault of the job, not of the
    /// item: skipping it would drop good items and keep others like them.
    #[cold]
    pub fn in_field(self, field: &str) -> Error {
        let error = match self.0.settings {
            Some(settings) => {
                Error::new("job.ambiguous", format!("{self}: have the reader type the column, with {settings}"))
            }
            None => Error::new("data.parse", self),
        };
        error.in_field(field)
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for ParseError {}

impl Parse for bool {
    fn parse(text: &str, _: Notation) -> Result<Self, ParseError> {
        let is = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
        if is(["true", "t", "yes", "y", "1"]) {
            Ok(true)
        } else if is(["false", "f", "no", "n", "0"]) {
            Ok(false)
        } else {
            Err(ParseError::new(text, "is not true or false"))
        }
    }
}

impl Parse for Vec<u8> {
    fn parse(text: &str, _: Notation) -> Result<Self, ParseError> {
        hex::decode(text.trim()).map_err(|_| ParseError::new(text, "is not hexadecimal"))
    }
}
