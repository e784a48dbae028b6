//! Comparisons, tests and filters that read text as a number where it spells one, as a template has decimals as text.

use std::cmp::Ordering;

use batchbox_sdk::{Decimal, Rounding};
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters, tests};

use crate::numbers::decimal;

type OrderingTest = fn(Ordering) -> bool;

/// Adds the filters that [`crate::rewrite`] inserts, and replaces the built-in tests and filters that order text.
pub fn register(environment: &mut Environment<'_>) {
    environment.add_filter("compare", compare);
    environment.add_filter("check_operands", check_operands);
    let comparisons: [(&[&'static str], bool, OrderingTest); 6] = [
        (&["eq", "equalto", "=="], false, Ordering::is_eq),
        (&["ne", "!="], false, Ordering::is_ne),
        (&["lt", "lessthan", "<"], true, Ordering::is_lt),
        (&["le", "<="], true, Ordering::is_le),
        (&["gt", "greaterthan", ">"], true, Ordering::is_gt),
        (&["ge", ">="], true, Ordering::is_ge),
    ];
    for (names, is_ordered, holds) in comparisons {
        for &name in names {
            environment.add_test(name, move |left: Value, right: Value| {
                compare(left, right, is_ordered).map(|sign| holds(sign.cmp(&0)))
            });
        }
    }
    environment.add_test("in", is_in);
    environment.add_test("number", |value: Value| value.is_number() || parse_text(&value).is_some());
    environment.add_test("divisibleby", is_divisible_by);
    environment.add_test("even", |value: Value| is_divisible_by(value, 2.into()));
    environment
        .add_test("odd", |value: Value| is_divisible_by(value.clone(), 1.into()) && !is_divisible_by(value, 2.into()));
    environment.add_filter("sort", |state: &State, values: Value, options: Kwargs| {
        let Some(mut sorted) = sort_numbers(&values, &options)? else { return filters::sort(state, values, options) };
        if options.get::<Option<bool>>("reverse")? == Some(true) {
            sorted.reverse();
        }
        Ok(Value::from(sorted))
    });
    environment.add_filter("min", |state: &State, values: Value, options: Kwargs| {
        sort_numbers(&values, &options)?
            .map_or_else(|| filters::min(state, values, options), |sorted| Ok(sorted[0].clone()))
    });
    environment.add_filter("max", |state: &State, values: Value, options: Kwargs| {
        let greatest = sort_numbers(&values, &options)?.and_then(|mut sorted| sorted.pop());
        greatest.map_or_else(|| filters::max(state, values, options), Ok)
    });
}

/// Returns the number that `value` spells, if it is text.
fn parse_text(value: &Value) -> Option<Decimal> {
    value.as_str()?.parse().ok()
}

/// Returns `left`, unless `operator` would join or repeat text that spells a number.
fn check_operands(left: Value, operator: &str, right: Value) -> Result<Value, Error> {
    let numeric_text_count = [&left, &right].into_iter().filter_map(parse_text).count();
    if numeric_text_count < if operator == "+" { 2 } else { 1 } {
        return Ok(left);
    }
    let message = format!(
        "`{operator}` has an operand that is a number as text; convert it with `| float` or `| int`, or join text with `~`"
    );
    Err(Error::new(ErrorKind::InvalidOperation, message))
}

fn is_in(state: &State, value: &Value, container: &Value) -> Result<bool, Error> {
    if container.kind() != ValueKind::Seq {
        return tests::is_in(state, value, container);
    }
    for element in container.try_iter()? {
        if compare(value.clone(), element, false)? == 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_divisible_by(value: Value, divisor: Value) -> bool {
    let [Ok(dividend), Ok(exact_divisor)] = [&value, &divisor].map(|operand| decimal(&operand.to_string())) else {
        return tests::is_divisibleby(&value, &divisor);
    };
    let quotient = dividend.checked_divide(exact_divisor, 0, Rounding::Down);
    quotient.and_then(|quotient| quotient.checked_mul(exact_divisor)) == Some(dividend)
}

/// Returns `values` in numeric order, if some are numbers as text and the rest are numbers or empty. An empty one is the
/// item's error, as it is for `<`.
fn sort_numbers(values: &Value, options: &Kwargs) -> Result<Option<Vec<Value>>, Error> {
    if values.as_str().is_some() {
        return Ok(None);
    }
    let attribute = options.get::<Option<&str>>("attribute")?;
    let elements: Vec<_> = values.try_iter()?.collect();
    let get_key =
        |element: &Value| attribute.map_or_else(|| element.clone(), |name| element.get_attr(name).unwrap_or_default());
    let keys: Vec<_> = elements.iter().map(get_key).collect();
    let is_numeric = |key: &Value| key.is_number() || parse_text(key).is_some() || key.as_str() == Some("");
    if !keys.iter().all(is_numeric) || !keys.iter().any(|key| parse_text(key).is_some()) {
        return Ok(None);
    }
    let numbers = keys.iter().map(|key| decimal(&key.to_string())).collect::<Result<Vec<_>, _>>()?;
    let mut numbered: Vec<_> = numbers.into_iter().zip(elements).collect();
    numbered.sort_by_key(|(number, _)| *number);
    Ok(Some(numbered.into_iter().map(|(_, element)| element).collect()))
}

/// -1, 0 or 1. Codes such as `007` and `7` are not equal, though neither is the less.
fn compare(left: Value, right: Value, is_ordered: bool) -> Result<i8, Error> {
    let sides = [&left, &right];
    if sides.iter().any(|side| side.is_undefined()) {
        return Err(ErrorKind::UndefinedError.into());
    }
    let plain = if left == right { Ordering::Equal } else { left.cmp(&right).then(Ordering::Less) };
    let numbers = sides.iter().filter(|side| side.is_number()).count();
    let texts = sides.map(Value::as_str);
    if numbers == 2 || numbers + texts.iter().flatten().count() < 2 {
        return Ok(plain as i8);
    }
    let any_text = |is: fn(&str) -> bool| texts.into_iter().flatten().any(is);
    Ok(match sides.map(|side| decimal(&side.to_string())) {
        [Ok(left), Ok(right)] if is_ordered || numbers > 0 || any_text(|text| text.contains('.')) => left.cmp(&right),
        [Ok(_), Err(cause)] | [Err(cause), Ok(_)] if is_ordered && (numbers > 0 || any_text(str::is_empty)) => {
            return Err(cause);
        }
        _ => plain,
    } as i8)
}
