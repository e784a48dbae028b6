//! The server settings on which the text form of values depends.
//!
//! The time zone, the order of day and month, and the currency stay the database's, so SQL means what it means
//! in psql. Output formats are fixed, so any other server reads a value back unchanged.

use std::sync::Arc;

use crate::database::spelling::MoneyFormat;
use crate::pgwire::{Error, NO_VALUES, TEXT, Wire};

const SESSION_QUERY: &str = "SELECT 0::money, quote_literal(current_setting('lc_monetary')),
    current_setting('TimeZone'), current_setting('IntervalStyle'),
    current_setting('client_connection_check_interval', true) IS NOT NULL";

const FIXED_SETTINGS: [(&str, &str); 5] = [
    ("DateStyle", "'ISO'"),
    ("IntervalStyle", "'postgres'"),
    ("extra_float_digits", "'3'"),
    ("array_nulls", "'on'"),
    ("standard_conforming_strings", "'on'"),
];

pub struct Session {
    pub money_format: Arc<MoneyFormat>,
    pub is_utc: bool,
    /// Whether the database's own IntervalStyle is `sql_standard`.
    pub has_standard_intervals: bool,
    /// Behind a pooler, the statement that applies the settings to each transaction.
    pub transaction_setup: Option<String>,
}

impl Session {
    pub fn configure(wire: &mut Wire) -> Result<Self, Error> {
        wire.queue_begin()?;
        wire.run_once(SESSION_QUERY, TEXT, NO_VALUES)?;
        let [zero_money, monetary_locale, time_zone, interval_style, can_check_client] = wire.fetch_row()?;
        let mut settings = FIXED_SETTINGS.to_vec();
        // A reload of the server's configuration must not invalidate `money_format`.
        settings.push(("lc_monetary", monetary_locale.as_str()));
        // From version 14 on, the server can end a statement whose client has disconnected.
        settings.extend((can_check_client == "t").then_some(("client_connection_check_interval", "'1s'")));
        let is_local = !wire.is_direct;
        let calls: Vec<_> =
            settings.iter().map(|(name, value)| format!("set_config('{name}', {value}, {is_local})")).collect();
        let setup = format!("SELECT {}", calls.join(", "));
        wire.run_once(&setup, TEXT, NO_VALUES)?;
        wire.run_once("END", TEXT, NO_VALUES)?;
        wire.flush()?;
        Ok(Self {
            money_format: Arc::new(MoneyFormat::from_zero(&zero_money)),
            is_utc: matches!(time_zone.as_str(), "UTC" | "Etc/UTC"),
            has_standard_intervals: interval_style == "sql_standard",
            transaction_setup: is_local.then_some(setup),
        })
    }
}
