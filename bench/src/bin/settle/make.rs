//! Random payments. The same seed gives the same file.

use std::io::{BufWriter, Write};
use std::iter::repeat_n;

use anyhow::Result;
use fastrand::Rng;

use crate::PAYMENT_COLUMNS;

const CURRENCIES: [&str; 4] = ["EUR", "USD", "GBP", "JPY"];
const VOID_PERCENT: u8 = 5;

/// CSV fields, each with its percentage of the rows. The last four defeat a reader that only splits on commas and
/// line breaks, or a processor that only knows ASCII.
const MERCHANTS: [(&str, usize); 10] = [
    ("Station Diner", 16),
    ("City Cleaners", 16),
    ("Old Town Fruit Stalls", 16),
    ("North Bridge Tyres", 16),
    ("Lakeside Florist", 12),
    ("Parkview Hardware", 12),
    (r#""Nuts, Bolts & Sons""#, 5),
    (r#""The ""Lazy"" Oven""#, 3),
    ("Crêpes à Paris", 3),
    ("\"Ferry Tickets\nPier 2\"", 1),
];

pub fn payments(rows: u64, seed: u64, out: impl Write) -> Result<()> {
    let merchants: Vec<&str> = MERCHANTS.into_iter().flat_map(|(field, share)| repeat_n(field, share)).collect();
    let mut random = Rng::with_seed(seed);
    let mut out = BufWriter::with_capacity(1 << 16, out);

    writeln!(out, "{}", PAYMENT_COLUMNS.join(","))?;
    for id in 1..=rows {
        let account = random.u32(..100_000_000);
        let (month, day) = (random.u8(1..=12), random.u8(1..=28));
        let (units, cents) = (random.u32(1..20_000), random.u8(..100));
        let currency = CURRENCIES[random.usize(..CURRENCIES.len())];
        let merchant = merchants[random.usize(..merchants.len())];
        let status = if random.u8(..100) < VOID_PERCENT { "VOID" } else { "BOOKED" };
        writeln!(
            out,
            "{id},AC{account:08},2026-{month:02}-{day:02},{units}.{cents:02},{currency},{merchant},{status}"
        )?;
    }
    Ok(out.flush()?)
}
