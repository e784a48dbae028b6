//! Reading numbers from text.

use crate::{Decimal, DecimalMark, Notation, Parse, ParseError};

impl Parse for Decimal {
    #[inline(always)]
    fn parse(text: &str, notation: Notation) -> Result<Self, ParseError> {
        match short(text.as_bytes(), notation.decimal_mark) {
            Some((units, scale)) => Ok(Self::from_parts(units.into(), scale)),
            None => any(text, notation.decimal_mark),
        }
    }
}

impl Decimal {
    /// Parses a number and brings it to `scale`, which must not cost it a digit.
    #[inline(always)]
    pub(crate) fn parse_at(text: &str, scale: Option<u8>, notation: Notation) -> Result<Self, ParseError> {
        let value = Self::parse(text, notation)?;
        match scale {
            Some(scale) if scale != value.scale() => value.rescale(scale).ok_or_else(|| {
                let why = if scale < value.scale() { "has too many decimal places" } else { "has too many digits" };
                ParseError::new(text, format_args!("{why} for decimal({scale})"))
            }),
            _ => Ok(value),
        }
    }
}

impl Parse for i64 {
    #[inline(always)]
    fn parse(text: &str, notation: Notation) -> Result<Self, ParseError> {
        if let Some((units, 0)) = short(text.as_bytes(), notation.decimal_mark) {
            return Ok(units);
        }
        let whole = any(text, notation.decimal_mark)?.rescale(0);
        let whole = whole.ok_or_else(|| ParseError::new(text, "is not a whole number"))?;
        whole.units().try_into().map_err(|_| ParseError::new(text, "does not fit an int of 64 bits"))
    }
}

impl Parse for f64 {
    fn parse(text: &str, notation: Notation) -> Result<Self, ParseError> {
        let mark = notation.decimal_mark;
        let trimmed = text.trim();
        let value = if trimmed.contains(|c: char| c.is_ascii_alphabetic()) {
            trimmed.replacen(',', ".", 1).parse::<f64>()
        } else if !trimmed.contains(',') && short(trimmed.as_bytes(), mark).is_some() {
            trimmed.parse()
        } else {
            plain(text, mark)?.parse()
        };
        let overflowed = |value: &f64| value.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
        value.ok().filter(|value| !overflowed(value)).ok_or_else(|| not_a_number(text))
    }
}

fn not_a_number(text: &str) -> ParseError {
    ParseError::new(text, "is not a number")
}

/// The units and scale of the usual spelling: up to 18 digits, with a mark that leaves no doubt.
#[inline(always)]
fn short(text: &[u8], mark: DecimalMark) -> Option<(i64, u8)> {
    let (negative, digits) = match text {
        [b'-', rest @ ..] => (true, rest),
        _ => (false, text),
    };
    if !(1..=18).contains(&digits.len()) {
        return None;
    }
    let (mut units, mut scale) = (0, 0);
    for (at, &byte) in digits.iter().enumerate() {
        if byte.is_ascii_digit() {
            units = units * 10 + i64::from(byte - b'0');
            continue;
        }
        let places = digits.len() - at - 1;
        if !mark.admits(byte, places) || scale != 0 || places == 0 {
            return None;
        }
        scale = places as u8;
    }
    Some((if negative { -units } else { units }, scale))
}

#[inline(never)]
fn any(text: &str, mark: DecimalMark) -> Result<Decimal, ParseError> {
    let (mantissa, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i16 = exponent.parse().map_err(|_| not_a_number(text))?;
    let plain = match mantissa.len() == text.len() {
        true => plain(text, mark)?,
        false => plain(&mantissa.replacen(',', ".", 1), DecimalMark::Point).map_err(|_| not_a_number(text))?,
    };
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let scale = fraction.len() as i64 - i64::from(exponent);
    if scale < 0 {
        // As 1.23457E+11 does, which is how a spreadsheet saves a long number.
        return Err(ParseError::new(text, "does not show all of its digits"));
    }
    let value = || Decimal::checked_new([whole, fraction].concat().parse().ok()?, scale.try_into().ok()?);
    value().ok_or_else(|| ParseError::new(text, "has more than 38 digits"))
}

/// Respells a number as `-1234.5`.
fn plain(text: &str, mark: DecimalMark) -> Result<String, ParseError> {
    let signed = text.trim();
    let negative = signed
        .strip_prefix(['-', '−'])
        .or_else(|| signed.strip_suffix('-'))
        .or_else(|| signed.strip_circumfix('(', ')'));
    let digits = negative.or_else(|| signed.strip_prefix('+')).unwrap_or(signed);
    let all_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());

    let marked = match mark {
        DecimalMark::Point => digits.rsplit_once('.'),
        DecimalMark::Comma => digits.rsplit_once(','),
        _ => digits.rsplit_once(['.', ',']).filter(|(whole, _)| !whole.contains(&digits[whole.len()..][..1])),
    };
    let (whole, fraction) = marked.unwrap_or((digits, ""));
    let in_doubt = mark == DecimalMark::Unknown || mark == DecimalMark::LikelyPoint && digits.contains(',');
    let could_be_groups = (1..=3).contains(&whole.len()) && !whole.starts_with('0') && fraction.len() == 3;
    if in_doubt && could_be_groups && all_digits(whole) && all_digits(fraction) {
        return Err(ParseError::ambiguous(text, r#"decimal-mark = "." or decimal-mark = ",""#));
    }

    let separator = whole.chars().find(|c| !c.is_ascii_digit());
    let groups: Vec<&str> = whole.split(|c| Some(c) == separator).collect();
    let well_grouped = match (separator, groups.as_slice()) {
        (None, _) => !(whole.is_empty() && fraction.is_empty()),
        // India groups by two above the thousands.
        (Some(separator @ ('.' | ',' | ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’')), [first, middle @ .., last]) => {
            !digits[whole.len()..].starts_with(separator)
                && (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
        }
        _ => false,
    };
    let whole = groups.concat();
    if !(well_grouped && all_digits(&whole) && all_digits(fraction)) {
        return Err(not_a_number(text));
    }
    Ok(format!("{}0{whole}.{fraction}", if negative.is_some() { "-" } else { "" }))
}
