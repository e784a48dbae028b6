//! Instants in time.

use std::io::Write;
use std::ops::RangeInclusive;

use crate::{Date, Notation, Parse, ParseError};

/// An instant, to the microsecond, in the years 1 to 9999. Text with no offset is read as UTC.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub(crate) i64);

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

impl Timestamp {
    pub(crate) const MICROS: RangeInclusive<i64> =
        *Date::DAYS.start() as i64 * DAY..=(*Date::DAYS.end() as i64 + 1) * DAY - 1;

    /// The instant so many microseconds after 1970-01-01T00:00:00Z.
    pub fn from_micros(micros: i64) -> Option<Self> {
        Self::MICROS.contains(&micros).then_some(Self(micros))
    }

    /// Microseconds since 1970-01-01T00:00:00Z.
    pub fn micros(self) -> i64 {
        self.0
    }

    /// The date in UTC.
    pub fn date(self) -> Date {
        Date(self.0.div_euclid(DAY) as i32)
    }

    pub(crate) fn print(self, out: &mut Vec<u8>) {
        out.extend(self.date().text());
        let time = self.0.rem_euclid(DAY);
        for (before, number) in [(b'T', time / HOUR), (b':', time / MINUTE % 60), (b':', time / SECOND % 60)] {
            out.extend([before, b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]);
        }
        match time % SECOND {
            0 => Ok(()),
            micros if micros % 1000 == 0 => write!(out, ".{:03}", micros / 1000),
            micros => write!(out, ".{micros:06}"),
        }
        .expect("a vector takes all bytes");
        out.push(b'Z');
    }
}

impl Parse for Timestamp {
    fn parse(text: &str, notation: Notation) -> Result<Self, ParseError> {
        let (date, time) = split(text);
        let date = crate::date::iso(date.as_bytes()).map_or_else(|| Date::parse_spelling(date, text, notation), Ok)?;
        time.map_or(Some((0, 0)), time_of_day)
            .and_then(|(time, offset)| Self::from_micros(i64::from(date.0) * DAY + time - offset))
            .ok_or_else(|| ParseError::new(text, "is not a timestamp to the microsecond"))
    }
}

/// Cuts text into its date and, if it has one, its time of day.
pub(crate) fn split(text: &str) -> (&str, Option<&str>) {
    let text = text.trim();
    let before_time = text.split_once(':').and_then(|(start, _)| start.rfind([' ', 'T', 't']));
    before_time.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

/// The microseconds since midnight and the offset from UTC of `8:30`, `08:30:00.5+01:00` or `8:30 PM`.
pub(crate) fn time_of_day(text: &str) -> Option<(i64, i64)> {
    let number = |digits: &str, below: i64| {
        digits.parse().ok().filter(|&number| number < below && digits.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let (clock, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(text.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let mut parts = clock.splitn(3, ':');
    let (mut hour, minute) = (number(parts.next()?, 24)?, number(parts.next()?, 60)?);
    let second = parts.next().map_or(fraction.is_empty().then_some(0), |second| number(second, 60))?;
    let micros = match fraction.trim_end_matches('0') {
        "" => 0,
        digits => number(digits, SECOND)? * 10_i64.pow(6_u32.checked_sub(digits.len() as u32)?),
    };

    let mut zone = rest.trim_start();
    if let Some((half, after)) = zone.split_at_checked(2)
        && let Some(afternoon) = ["am", "pm"].iter().position(|name| half.eq_ignore_ascii_case(name))
    {
        hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * afternoon as i64)?;
        zone = after.trim_start();
    }
    let offset = if ["", "z", "utc", "gmt"].iter().any(|name| zone.eq_ignore_ascii_case(name)) {
        0
    } else {
        let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_at_checked(2)?;
        let minutes = if minutes.is_empty() { 0 } else { number(minutes.trim_prefix(':'), 60)? };
        (number(hours, 24)? * HOUR + minutes * MINUTE) * if zone.starts_with('-') { -1 } else { 1 }
    };
    Some((hour * HOUR + minute * MINUTE + second * SECOND + micros, offset))
}
