//! Converts each payment to euros and charges a fee on it.

use batchbox_sdk::prelude::*;

#[settings]
struct Settings {
    /// The share of each payment that is charged.
    fee_rate: Decimal,
}

#[derive(Item)]
struct Payment<'a> {
    id: i64,
    account: &'a str,
    booked: Date,
    amount: Decimal,
    currency: &'a str,
    merchant: &'a str,
    status: &'a str,
}

#[derive(Item)]
struct Settled<'a> {
    id: i64,
    account: &'a str,
    booked: Date,
    eur: Decimal,
    fee: Decimal,
    merchant: String,
}

#[processor]
fn settle<'a>(payment: Payment<'a>, settings: &Settings) -> Result<Option<Settled<'a>>> {
    let Payment { id, account, booked, amount, currency, merchant, status } = payment;
    if status == "VOID" {
        return Ok(None);
    }
    let rate = match currency {
        "EUR" => Decimal::new(1, 0),
        "USD" => Decimal::new(92, 2),
        "GBP" => Decimal::new(117, 2),
        "JPY" => Decimal::new(62, 4),
        _ => return Err(Error::new("data.currency", format!("{currency:?} has no rate")).in_field("currency")),
    };
    let eur = (amount * rate).round(2, Rounding::HalfEven);
    let fee = (eur * settings.fee_rate).round(2, Rounding::HalfEven);
    Ok(Some(Settled { id, account, booked, eur, fee, merchant: merchant.to_uppercase() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(amount: &str, currency: &'static str) -> Result<(String, String)> {
        let (amount, booked) = (amount.parse()?, "2027-01-02".parse()?);
        let payment = Payment { id: 1, account: "A", booked, amount, currency, merchant: "m", status: "BOOKED" };
        let settled = settle(payment, &Settings { fee_rate: "0.015".parse()? })?.unwrap();
        Ok((settled.eur.to_string(), settled.fee.to_string()))
    }

    #[test]
    fn ties_go_to_the_even_cent() {
        assert_eq!(run("3.00", "EUR"), Ok(("3.00".into(), "0.04".into())));
        assert_eq!(run("0.50", "GBP"), Ok(("0.58".into(), "0.01".into())));
    }

    #[test]
    fn an_unknown_currency_is_the_items_error() {
        assert_eq!(run("1.00", "XXX").unwrap_err().kind, "data.currency");
    }
}
