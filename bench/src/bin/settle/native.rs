//! The job as one loop: what it costs with no framework at all.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, ReaderBuilder, StringRecord, WriterBuilder};

use crate::PAYMENT_COLUMNS;

const SETTLED_COLUMNS: [&str; 6] = ["id", "account", "booked", "eur", "fee", "merchant"];
const BUFFER_BYTES: usize = 1 << 16;

/// Rates are in ten-thousandths, so all arithmetic is exact.
const SCALE: i64 = 10_000;
const FEE_RATE: i64 = 150;

pub fn settle(input: &Path, output: &Path) -> Result<()> {
    let source = File::open(input).with_context(|| format!("cannot open {}", input.display()))?;
    let mut reader = ReaderBuilder::new().buffer_capacity(BUFFER_BYTES).from_reader(source);
    ensure!(reader.headers()? == PAYMENT_COLUMNS.as_slice(), "the header must be {}", PAYMENT_COLUMNS.join(","));

    let sink = File::create(output).with_context(|| format!("cannot create {}", output.display()))?;
    let mut writer = WriterBuilder::new().buffer_capacity(BUFFER_BYTES).from_writer(&sink);
    writer.write_record(SETTLED_COLUMNS)?;

    let mut payment = StringRecord::new();
    let mut settled = Settled::default();
    while reader.read_record(&mut payment)? {
        let line = || format!("line {}", payment.position().map_or(0, csv::Position::line));
        if let Some(record) = settled.fill(&payment).with_context(line)? {
            writer.write_byte_record(record)?;
        }
    }
    writer.flush()?;
    Ok(sink.sync_all()?)
}

/// An output record and its scratch space, reused so that no row allocates.
#[derive(Default)]
struct Settled {
    record: ByteRecord,
    field: String,
}

impl Settled {
    /// A void payment is checked like any other, and then gives no record.
    fn fill(&mut self, payment: &StringRecord) -> Result<Option<&ByteRecord>> {
        let [id, account, booked, amount, currency, merchant, status] = std::array::from_fn(|column| &payment[column]);
        let id: i64 = id.parse().with_context(|| format!("{id:?} is not an id"))?;
        ensure!(is_date(booked), "{booked:?} is not a date");
        let amount = cents(amount).with_context(|| format!("{amount:?} is not an amount"))?;
        if status == "VOID" {
            return Ok(None);
        }
        let eur = times(amount, euro_rate(currency)?)?;
        let fee = times(eur, FEE_RATE)?;

        self.record.clear();
        self.record.push_field(itoa::Buffer::new().format(id).as_bytes());
        self.record.push_field(account.as_bytes());
        self.record.push_field(booked.as_bytes());
        self.push_money(eur);
        self.push_money(fee);
        self.push_upper_case(merchant);
        Ok(Some(&self.record))
    }

    fn push_money(&mut self, cents: i64) {
        let (units, fraction) = (cents.unsigned_abs() / 100, (cents.unsigned_abs() % 100) as u8);
        self.field.clear();
        if cents < 0 {
            self.field.push('-');
        }
        self.field.push_str(itoa::Buffer::new().format(units));
        self.field.extend([b'.', b'0' + fraction / 10, b'0' + fraction % 10].map(char::from));
        self.record.push_field(self.field.as_bytes());
    }

    fn push_upper_case(&mut self, text: &str) {
        self.field.clear();
        if text.is_ascii() {
            self.field.push_str(text);
            self.field.make_ascii_uppercase();
        } else {
            self.field.extend(text.chars().flat_map(char::to_uppercase));
        }
        self.record.push_field(self.field.as_bytes());
    }
}

fn euro_rate(currency: &str) -> Result<i64> {
    Ok(match currency {
        "EUR" => 10_000,
        "USD" => 9_200,
        "GBP" => 11_700,
        "JPY" => 62,
        _ => bail!("unknown currency {currency:?}"),
    })
}

/// Rounds half to even.
fn times(cents: i64, rate: i64) -> Result<i64> {
    let exact = cents.checked_mul(rate).context("the amount is too large")?;
    let (floor, rest) = (exact.div_euclid(SCALE), exact.rem_euclid(SCALE));
    Ok(floor + i64::from(rest + (floor & 1) > SCALE / 2))
}

fn cents(amount: &str) -> Option<i64> {
    let (sign, unsigned) = amount.strip_prefix('-').map_or((1, amount), |rest| (-1, rest));
    let (units, fraction) = match unsigned.as_bytes() {
        [units @ .., b'.', tenths, hundredths] => (units, [*tenths, *hundredths]),
        [units @ .., b'.', tenths] => (units, [*tenths, b'0']),
        units => (units, *b"00"),
    };
    Some(sign * (number(units)? * 100 + number(&fraction)?))
}

fn is_date(text: &str) -> bool {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text.as_bytes() else { return false };
    let (Some(year @ 1..), Some(month @ 1..=12), Some(day @ 1..)) =
        (number(&[y1, y2, y3, y4]), number(&[m1, m2]), number(&[d1, d2]))
    else {
        return false;
    };
    day <= 28 || day <= days_in(year, month)
}

fn days_in(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// At most 16 digits, so the number still fits when it is turned into cents.
fn number(digits: &[u8]) -> Option<i64> {
    if !(1..=16).contains(&digits.len()) {
        return None;
    }
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0')))
}
