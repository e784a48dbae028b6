//! Reading and printing numbers, which a template has as text.

use batchbox_sdk::{Decimal, Rounding};
use minijinja::{ErrorKind, Value};

/// It is the item's fault.
pub fn decimal(text: &str) -> Result<Decimal, minijinja::Error> {
    text.parse().map_err(|cause| minijinja::Error::new(ErrorKind::CannotDeserialize, format!("{cause}")))
}

/// As in `1,234.50`. It rounds half to even.
pub fn number(
    value: Value,
    places: Option<u8>,
    thousands: Option<String>,
    point: Option<String>,
) -> Result<String, minijinja::Error> {
    let text = value.to_string();
    if text.trim().is_empty() {
        return Ok(String::new());
    } else if places > Some(18) {
        return Err(minijinja::Error::new(ErrorKind::InvalidOperation, "`number` gives 18 places at most"));
    }
    let exact = decimal(&text)?;
    let text = places.map_or(exact, |places| exact.round(places, Rounding::HalfEven)).to_string();
    let (whole, fraction) = text
        .split_once('.')
        .map_or((&*text, String::new()), |(whole, fraction)| (whole, point.unwrap_or(".".to_owned()) + fraction));
    let (sign, digits) = whole.split_at(usize::from(whole.starts_with('-')));
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    Ok(format!("{sign}{}{fraction}", groups.join(thousands.as_deref().unwrap_or(","))))
}
