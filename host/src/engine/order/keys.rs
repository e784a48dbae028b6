//! Keys, as bytes that compare as their values do. No key is the start of another.

use batchbox_items::{Chunk, Column, Decimal, Error, Type, Value};

/// A field to order by. A job file spells a descending one `-name`.
pub struct By {
    pub name: String,
    pub descending: bool,
}

/// One for each item of a chunk.
#[derive(Default)]
pub struct Keys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Keys {
    /// `types` holds what each field has been so far, as two types have no order between them.
    pub fn of(items: &Chunk, by: &[By], types: &mut Vec<Option<Type>>) -> Result<Self, Error> {
        types.resize(by.len(), None);
        let mut columns = Vec::new();
        for (By { name, descending }, known) in by.iter().zip(types) {
            let Some(column) = items.column(name, false)? else { continue };
            let is_exact = |ty| matches!(ty, Type::Int | Type::Decimal(_));
            if column.has_values()
                && let (ty, earlier) = (column.ty(), *known.get_or_insert(column.ty()))
                && !(ty.is_like(earlier) || is_exact(ty) && is_exact(earlier))
            {
                let message = format!("`{name}` is {earlier} in some items and {ty} in others; give it one in `types`");
                return Err(Error::new("job.order", message));
            }
            columns.push((column, *descending));
        }
        Ok(Self::new(items.len as usize, &columns))
    }

    /// Each column says whether it descends.
    pub fn new(len: usize, columns: &[(&Column, bool)]) -> Self {
        let mut keys = Self::default();
        for row in 0..len {
            for (column, descending) in columns {
                let start = keys.bytes.len();
                encode(column.get(row), &mut keys.bytes);
                keys.bytes[start..].iter_mut().filter(|_| *descending).for_each(|byte| *byte = !*byte);
            }
            keys.ends.push(keys.bytes.len());
        }
        keys
    }

    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }
}

/// A null comes first.
fn encode(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(0),
        Value::Text(text) | Value::Json(text) => {
            // UTF-8 leaves room above, which frees zero for the end.
            out.push(1);
            out.extend(text.bytes().map(|byte| byte + 1));
            out.push(0);
        }
        Value::Bytes(bytes) => encode(Value::Text(&hex::encode(bytes)), out),
        Value::Int(value) => encode(Value::Decimal(value.into()), out),
        Value::Decimal(value) => decimal(value, out),
        Value::Bool(value) => whole(value.into(), out),
        Value::Date(value) => whole(value.days().into(), out),
        Value::Timestamp(value) => whole(value.micros().into(), out),
        Value::Float(value) => {
            let bits = (value + 0.0).to_bits() as i64;
            whole((if bits < 0 { bits ^ i64::MAX } else { bits }).into(), out);
        }
    }
}

/// Its sign and length in one byte, and then its bytes.
fn whole(value: i128, out: &mut Vec<u8>) {
    let length = (128 - (value ^ (value >> 127)).leading_zeros()).div_ceil(8) as u8;
    out.push(if value < 0 { 0x7f - length } else { 0x80 + length });
    out.extend(&value.to_be_bytes()[16 - length as usize..]);
}

/// Its floor, and then the digits of the rest but for zeros at their end.
fn decimal(value: Decimal, out: &mut Vec<u8>) {
    let mut unit = 10_i128.pow(value.scale().into());
    let (floor, mut rest) =
        if unit == 1 { (value.units(), 0) } else { (value.units().div_euclid(unit), value.units().rem_euclid(unit)) };
    whole(floor, out);
    while rest > 0 {
        unit /= 10;
        out.push(1 + (rest / unit) as u8);
        rest %= unit;
    }
    out.push(0);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn key(values: &[Value<'_>], descending: bool) -> Vec<u8> {
        let columns: Vec<_> = values.iter().map(|&value| Column::of("", value)).collect();
        Keys::new(1, &columns.iter().map(|column| (column, descending)).collect::<Vec<_>>()).get(0).to_vec()
    }

    fn check(a: Value<'_>, b: Value<'_>) {
        // What follows a field must not matter unless it is equal.
        let (a, b) = ([a, Value::Int(7)], [b, Value::Null]);
        assert_eq!(Some(key(&a, false).cmp(&key(&b, false))), a.partial_cmp(&b), "{a:?} {b:?}");
        assert_eq!(Some(key(&b, true).cmp(&key(&a, true))), a.partial_cmp(&b), "{a:?} {b:?}");
    }

    fn decimals() -> impl Strategy<Value = Decimal> {
        let widest = 10_i128.pow(38) - 1;
        prop_oneof![(-300_i128..300, 0_u8..3), (-widest..=widest, 0_u8..=38)]
            .prop_map(|(units, scale)| Decimal::new(units, scale))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(5), cases: 2000, ..Default::default() })]

        #[test]
        fn keys_compare_as_their_values(
            (a, b) in (decimals(), decimals()),
            (c, d) in ("[\\x00aé\u{10ffff}]{0,3}", "[\\x00aé\u{10ffff}]{0,3}"),
            (e, f) in (any::<f64>(), any::<f64>()),
            (g, h) in (any::<i64>(), any::<i64>()),
        ) {
            check(Value::Decimal(a), Value::Decimal(b));
            check(Value::Null, Value::Decimal(b));
            check(Value::Text(&c), Value::Text(&d));
            check(Value::Float(e), Value::Float(f));
            check(Value::Int(g), Value::Int(h));
        }
    }
}
