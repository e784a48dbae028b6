//! Adds a day's interest to each account that is in credit.

use batchbox_sdk::prelude::*;

#[settings]
struct Settings {
    /// For a year of 365 days.
    rate: Decimal,
}

#[derive(Item)]
struct Account {
    balance: Decimal,
}

#[processor(keep)]
fn accrue(Account { balance }: Account, settings: &Settings) -> Option<Account> {
    let interest = (balance * settings.rate).divide(Decimal::from(365), 2, Rounding::HalfEven);
    (interest > Decimal::ZERO).then(|| Account { balance: balance + interest })
}
