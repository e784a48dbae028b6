//! Calendar dates.

use std::ops::RangeInclusive;

use crate::digits::{ASCII, are_digits, pairs, unpair};
use crate::{DateOrder, Notation, Parse, ParseError};

/// A day of the Gregorian calendar, in the years 1 to 9999.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(pub(crate) i32);

// The arithmetic counts years from March, so that a leap day is the last of its year.
const DAYS_BEFORE_1970: u32 = 719_468;
const DAYS_IN_400_YEARS: u32 = 146_097;
const DAYS_IN_4_YEARS: u32 = 1_461;

// The first eight bytes of `2027-01-02`, as a word.
const DASHES: u64 = u64::from_le_bytes(*b"\0\0\0\0-\0\0-");
const MONTH: u64 = 0x00ff_ff00_0000_0000;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

impl Date {
    pub(crate) const DAYS: RangeInclusive<i32> = -719_162..=2_932_896;

    /// `None` if the calendar has no such day.
    #[inline(always)]
    pub fn new(year: u32, month: u32, day: u32) -> Option<Self> {
        let leap = || year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let last = || if month == 2 { 28 + u32::from(leap()) } else { 30 + (month + month / 8) % 2 };
        if !(1..=9999).contains(&year) || !(1..=12).contains(&month) || day == 0 || day > 28 && day > last() {
            return None;
        }
        let early = u32::from(month < 3);
        let (year, month) = (year - early, month + 12 * early - 3);
        let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 1;
        Some(Self(days as i32 - DAYS_BEFORE_1970 as i32))
    }

    /// The date so many days after 1970-01-01.
    pub fn from_days(days: i32) -> Option<Self> {
        Self::DAYS.contains(&days).then_some(Self(days))
    }

    /// Days since 1970-01-01.
    pub fn days(self) -> i32 {
        self.0
    }

    /// The year, the month from 1 and the day from 1.
    #[inline(always)]
    pub fn parts(self) -> (u32, u32, u32) {
        let quarters = 4 * DAYS_BEFORE_1970.wrapping_add_signed(self.0) + 3;
        let (century, quarters) = (quarters / DAYS_IN_400_YEARS, (quarters % DAYS_IN_400_YEARS) | 3);
        let (year, day) = (100 * century + quarters / DAYS_IN_4_YEARS, quarters % DAYS_IN_4_YEARS / 4);
        let month = (5 * day + 2) / 153;
        let early = u32::from(month >= 10);
        (year + early, month + 3 - 12 * early, day - (153 * month + 2) / 5 + 1)
    }

    /// As in `2027-01-02`.
    #[inline(always)]
    pub(crate) fn text(self) -> [u8; 10] {
        let (year, month, day) = self.parts();
        let lanes = u64::from((year / 100) | ((year % 100) << 16)) | u64::from(month | day << 16) << 32;
        let digits = unpair(lanes) ^ ASCII;
        let mut text = [0; 10];
        text[..8].copy_from_slice(&(digits & 0xffff_ffff | DASHES | (digits << 8) & MONTH).to_le_bytes());
        text[8..].copy_from_slice(&((digits >> 48) as u16).to_le_bytes());
        text
    }

    /// Any spelling of a date, with no time of day. `whole` is the text to show in an error.
    pub(crate) fn parse_spelling(text: &str, whole: &str, notation: Notation) -> Result<Self, ParseError> {
        let not_a_date = || ParseError::new(whole, "is not a date");
        let number = |word: &str| word.parse::<u32>().ok().filter(|_| word.bytes().all(|byte| byte.is_ascii_digit()));
        let named = |word: &str| {
            let word = word.to_ascii_lowercase();
            MONTHS.iter().position(|month| word.len() >= 3 && month.starts_with(&word)).map(|index| index as u32 + 1)
        };
        let date = |year, month, day: &str| {
            let day = ["st", "nd", "rd", "th"].iter().find_map(|suffix| day.strip_suffix(suffix)).unwrap_or(day);
            Self::new(number(year)?, named(month).or(number(month))?, number(day)?)
        };

        let words: Vec<&str> = text.split(['-', '/', '.', ',', ' ']).filter(|word| !word.is_empty()).collect();
        let found = match words[..] {
            _ if !text.trim_start().starts_with(|c: char| c.is_ascii_alphanumeric()) => None,
            [packed] if packed.len() == 8 && packed.is_ascii() => date(&packed[..4], &packed[4..6], &packed[6..]),
            [year, month, day] if year.len() == 4 && number(year).is_some() => date(year, month, day),
            [_, _, year] if year.len() == 2 && number(year).is_some() => {
                return Err(ParseError::new(whole, "needs a year of four digits"));
            }
            [first, second, year] if year.len() == 4 => {
                let (day_first, month_first) = (date(year, second, first), date(year, first, second));
                match (notation.date_order, day_first, month_first) {
                    _ if named(first).or(named(second)).is_some() => day_first.or(month_first),
                    (Some(DateOrder::Dmy), ..) => day_first,
                    (Some(DateOrder::Mdy), ..) => month_first,
                    (None, Some(one), Some(other)) if one != other => {
                        return Err(ParseError::ambiguous(whole, r#"date-order = "dmy" or date-order = "mdy""#));
                    }
                    _ => day_first.or(month_first),
                }
            }
            _ => None,
        };
        found.ok_or_else(not_a_date)
    }
}

impl Parse for Date {
    #[inline(always)]
    fn parse(text: &str, notation: Notation) -> Result<Self, ParseError> {
        iso(text.as_bytes()).map_or_else(|| spelt(text, notation), Ok)
    }
}

#[inline(always)]
pub(crate) fn iso(text: &[u8]) -> Option<Date> {
    let (start, &[tens, ones]) = text.split_first_chunk::<8>()? else { return None };
    let start = u64::from_le_bytes(*start);
    let digits =
        (start & 0xffff_ffff | (start & MONTH) >> 8 | u64::from(u16::from_le_bytes([tens, ones])) << 48) ^ ASCII;
    if start & !(0xffff_ffff | MONTH) != DASHES || !are_digits(digits) {
        return None;
    }
    let lane = |index: u32| u32::from((pairs(digits) >> (16 * index)) as u8);
    Date::new(lane(0) * 100 + lane(1), lane(2), lane(3))
}

/// Spreadsheets and databases often write a date with the time of day at midnight.
#[inline(never)]
fn spelt(text: &str, notation: Notation) -> Result<Date, ParseError> {
    let (date, time) = crate::timestamp::split(text);
    let date = Date::parse_spelling(date, text, notation)?;
    match time.map(crate::timestamp::time_of_day) {
        None | Some(Some((0, _))) => Ok(date),
        _ => Err(ParseError::new(text, "has a time of day, so it is not a date")),
    }
}
