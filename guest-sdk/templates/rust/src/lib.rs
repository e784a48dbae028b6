//! Charges a fee on each payment. `cargo test` runs the tests.

use batchbox_sdk::prelude::*;

#[settings]
struct Settings {
    /// The share of each payment that is charged.
    fee_rate: Decimal,
}

#[derive(Item)]
struct Payment {
    amount: Decimal,
}

#[derive(Item)]
struct Fee {
    fee: Decimal,
}

#[processor(keep)]
fn charge(payment: Payment, settings: &Settings) -> Result<Fee> {
    if payment.amount < Decimal::ZERO {
        return Err(Error::new("data.amount", "it is negative").in_field("amount"));
    }
    Ok(Fee { fee: (payment.amount * settings.fee_rate).round(2, Rounding::HalfEven) })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: Settings = Settings { fee_rate: Decimal::new(15, 3) };

    #[test]
    fn a_tie_goes_to_the_even_cent() {
        assert_eq!(charge(Payment { amount: Decimal::new(300, 2) }, &SETTINGS).unwrap().fee, Decimal::new(4, 2));
    }

    #[test]
    fn a_negative_amount_is_an_error() {
        assert!(charge(Payment { amount: Decimal::from(-1) }, &SETTINGS).is_err());
    }
}
