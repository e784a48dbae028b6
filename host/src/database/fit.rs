//! Converting values to the type of a database's column or parameter. Nothing is rounded or cut.

use std::borrow::Cow;
use std::collections::BTreeMap;

use batchbox_items::{Column, Decimal, Error, Notation, Type, Value};

use super::spelling::Spelling;

const REAL_OID: u32 = 700;

/// What a column or a parameter takes.
#[derive(Clone, Default)]
pub struct Slot {
    /// `None` leaves a value as it is, for the database to read.
    pub ty: Option<Type>,
    /// Why the database would not keep a value of that type exactly.
    pub loses: Option<Loss>,
    /// PostgreSQL's type, and else 0. It may have values that `ty` lacks, such as infinities.
    pub oid: u32,
    /// That type's name with no length, because a cast to a length would cut text short.
    pub cast: String,
    /// Whether empty text is a value of a type that goes as text, and so no null.
    pub has_blank: bool,
    pub spelling: Option<Spelling>,
    /// A SQL condition on the text `value` that holds if PostgreSQL would round or cut it.
    pub loss_condition: Option<String>,
    /// The qualified operator, because that of an extension's type may not be on the search path.
    pub equality_operator: Option<String>,
    /// Under such a collation, different texts can be the same key.
    pub nondeterministic_collation: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Loss {
    /// SQLite keeps a decimal as a float, unless it is whole or its column holds text.
    AsFloat,
    /// Timestamps are rounded to a multiple of so many microseconds.
    Below(i64),
    /// Decimals are rounded to a multiple of ten to this power.
    Tens(u32),
    /// What goes as text is rounded to so many places behind its point.
    Places(usize),
    /// A `time` is rounded to `places`, and drops a date or an offset.
    TimeOfDay { places: usize },
    /// An interval is rounded to microseconds. In the SQL standard's style its first sign applies to all fields.
    Interval { is_sql_standard: bool },
    /// A `varchar` drops the spaces beyond `length` characters.
    TrailingSpaces { length: usize },
    /// Text is cut to so many bytes.
    Bytes(usize),
    /// SQLite makes a number of any text that looks like one, unless its column holds text.
    AsNumber,
}

impl Loss {
    fn of(self, value: Value<'_>) -> Option<&'static str> {
        const TOO_PRECISE: &str = "is more precise than the column";
        const AS_NUMBER: &str = "would be changed into a number by SQLite; add TEXT to the column's type";
        match (self, value) {
            (_, Value::Null) => None,
            (Self::AsFloat | Self::AsNumber, Value::Decimal(value)) => (!is_short(value)).then_some(
                "has more than the 15 digits that SQLite keeps of a number; declare the column as DECIMAL TEXT",
            ),
            (Self::Below(unit), Value::Timestamp(value)) => (value.micros() % unit != 0).then_some(TOO_PRECISE),
            (Self::Tens(power), Value::Decimal(value)) => {
                (value.units().checked_rem(10_i128.saturating_pow(power)) != Some(0)).then_some(TOO_PRECISE)
            }
            (Self::Places(most), value) => {
                let text = value.to_string();
                let fraction =
                    text.rsplit_once('.').map(|(_, fraction)| fraction).filter(|rest| !rest.contains(','))?;
                fraction
                    .bytes()
                    .take_while(u8::is_ascii_digit)
                    .skip(most)
                    .any(|digit| digit != b'0')
                    .then_some(TOO_PRECISE)
            }
            (Self::TimeOfDay { places }, value) => {
                let is_clock = |c: char| c.is_ascii_digit() || ":. aApPmMtT".contains(c);
                if value.to_string().chars().all(is_clock) {
                    Self::Places(places).of(value)
                } else {
                    Some("is not a plain time of day, and the column would drop its date or its offset")
                }
            }
            (Self::Interval { is_sql_standard: true }, Value::Text(text)) if has_shared_sign(text) => {
                Some("is ambiguous where IntervalStyle is sql_standard; give each of its fields a sign")
            }
            (Self::Interval { .. }, Value::Text(text)) if text.contains(':') => Self::Places(6).of(value),
            (Self::TrailingSpaces { length }, Value::Text(text)) => {
                (text.ends_with(' ') && text.chars().count() > length).then_some("is longer than the column")
            }
            (Self::Bytes(most), Value::Text(text)) => (text.len() > most).then_some("is longer than the column"),
            (Self::AsNumber, Value::Json(text)) if text.parse().is_ok_and(is_short) => None,
            (Self::AsNumber, Value::Text(text)) if is_exact_fraction(text) => None,
            (Self::AsNumber, Value::Text(text) | Value::Json(text)) => {
                let is_number = text.contains(|c: char| c.is_ascii_digit()) && text.trim().parse::<f64>().is_ok();
                (is_number && !text.parse::<i64>().is_ok_and(|whole| whole.to_string() == text)).then_some(AS_NUMBER)
            }
            _ => None,
        }
    }
}

/// Whether `interval` starts with a minus and has further fields, none of them with a sign.
fn has_shared_sign(interval: &str) -> bool {
    let mut fields = interval.split_whitespace();
    let is_negative = fields.next().is_some_and(|first| first.starts_with('-'));
    is_negative
        && fields.clone().any(|field| field.starts_with(|c: char| c.is_ascii_digit()))
        && !fields.any(|field| field.starts_with(['+', '-']))
}

/// The first error of each row that has any.
pub type Misfits = BTreeMap<u32, Error>;

/// Whether a float, or an integer of 64 bits, holds `value` exactly.
pub fn is_short(value: Decimal) -> bool {
    let plain = value.normalize();
    plain.units().unsigned_abs() < 10_u128.pow(15) || plain.scale() == 0 && i64::try_from(plain.units()).is_ok()
}

/// Whether `text` is a number with a fraction that a float prints in the same way.
fn is_exact_fraction(text: &str) -> bool {
    text.parse().is_ok_and(is_short)
        && text.parse::<f64>().is_ok_and(|float| float.fract() != 0.0 && float.to_string() == text)
}

impl Slot {
    /// A value that does not fit becomes a null, and its row a misfit.
    pub fn fit<'a>(&self, column: &'a Column, misfits: &mut Misfits) -> Cow<'a, Column> {
        let Some(spelling) = &self.spelling else { return self.coerce(column, misfits) };
        let stripped = spelling.strip_symbols(column);
        let converted = match &stripped {
            Some(stripped) => Cow::Owned(self.coerce(stripped, misfits).into_owned()),
            None => self.coerce(column, misfits),
        };
        spelling.spell(column, &converted).map_or(converted, Cow::Owned)
    }

    fn coerce<'a>(&self, column: &'a Column, misfits: &mut Misfits) -> Cow<'a, Column> {
        let fitted = match (self.ty, column.ty()) {
            (Some(Type::Decimal(None)), Type::Decimal(_)) => Cow::Borrowed(column),
            (Some(ty), given) if ty != given => Cow::Owned(self.convert(column, ty, misfits)),
            (None, Type::Text) if self.oid != 0 && !self.has_blank => Cow::Owned(blanks_to_nulls(column)),
            _ => Cow::Borrowed(column),
        };
        for row in self.loses.iter().flat_map(|_| 0..fitted.len()) {
            let Some(why) = self.loses.and_then(|loss| loss.of(fitted.get(row))) else { continue };
            let error = || Error::new("data.value", format!("{} {why}", fitted.get(row))).in_field(&column.name);
            misfits.entry(row as u32).or_insert_with(error);
        }
        if self.oid != 0 && self.ty == Some(Type::Float) && matches!(column.ty(), Type::Int | Type::Decimal(_)) {
            self.check_float_digits(column, &fitted, misfits);
        }
        fitted
    }

    /// An exact number must read back from its float with the same digits.
    fn check_float_digits(&self, exact: &Column, floats: &Column, misfits: &mut Misfits) {
        let normalize = |text: String| text.parse().ok().map(Decimal::normalize);
        for row in 0..exact.len() {
            let Value::Float(float) = floats.get(row) else { continue };
            let stored = if self.oid == REAL_OID { (float as f32).to_string() } else { float.to_string() };
            if normalize(stored) != normalize(exact.get(row).to_string()) {
                let message = format!("{} has more digits than the floating-point column keeps", exact.get(row));
                misfits.entry(row as u32).or_insert_with(|| Error::new("data.value", message).in_field(&exact.name));
            }
        }
    }

    fn convert(&self, column: &Column, ty: Type, misfits: &mut Misfits) -> Column {
        let mut beyond = Vec::new();
        let fitted = column.convert(ty, Notation::unstated(ty), |row, cause| {
            if self.oid != 0 && is_beyond(&column.get(row).to_string(), ty) {
                beyond.push(row);
            } else {
                misfits.entry(row as u32).or_insert_with(|| cause.in_field(&column.name));
            }
        });
        if beyond.is_empty() {
            return fitted;
        }
        let mut texts = Column::new(&column.name, Type::Text, column.len());
        for row in 0..column.len() {
            texts.push_as_text(if beyond.binary_search(&row).is_ok() { column.get(row) } else { fitted.get(row) });
        }
        texts
    }
}

fn blanks_to_nulls(column: &Column) -> Column {
    let mut fitted = Column::new(&column.name, Type::Text, column.len());
    for value in (0..column.len()).map(|row| column.get(row)) {
        fitted.push(if value == Value::Text("") { Value::Null } else { value });
    }
    fitted
}

/// Whether `text` is how PostgreSQL prints a value that `ty` lacks.
fn is_beyond(text: &str, ty: Type) -> bool {
    let magnitude = text.trim_prefix('-');
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    match ty {
        Type::Date | Type::Timestamp => magnitude == "infinity",
        Type::Decimal(_) if text == "NaN" || magnitude == "Infinity" => true,
        Type::Decimal(scale) => {
            [whole, fraction].concat().bytes().all(|byte| byte.is_ascii_digit())
                && whole.len() + fraction.len() > Decimal::DIGITS.into()
                && scale.is_none_or(|scale| fraction.len() <= scale.into())
        }
        _ => false,
    }
}
