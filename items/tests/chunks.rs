//! Whatever a plugin returns, the check refuses it or the host can use it.

use batchbox_items::*;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

/// Mostly of the right length, which is 2.
fn some<T: Strategy>(of: T) -> impl Strategy<Value = Vec<T::Value>> {
    (prop::collection::vec(of, 3), select(vec![0, 1, 2, 2, 2, 2, 3])).prop_map(|(mut all, len)| {
        all.truncate(len);
        all
    })
}

fn wide() -> impl Strategy<Value = i64> {
    prop_oneof![
        any::<i64>(),
        -3..3_i64,
        select(vec![i64::MIN, i64::MAX, -62_135_596_800_000_000, 253_402_300_799_999_999])
    ]
}

fn texts() -> impl Strategy<Value = Texts> {
    let text = select(vec!["", "12", "é1", "{}null", "1e999[]", "\"\\ud800\"1", "漢漢"]);
    (text, 0..9_u32, prop::option::weighted(0.2, some(0..9_u32))).prop_map(|(data, cut, wild)| Texts {
        offsets: wild.unwrap_or(vec![0, cut, data.len() as u32]),
        data: data.to_owned(),
    })
}

fn values() -> impl Strategy<Value = Values> {
    let scale = prop_oneof![0..=38_i8, any::<i8>()];
    prop_oneof![
        texts().prop_map(Values::Text),
        texts().prop_map(Values::Json),
        texts().prop_map(|Texts { data, offsets }| Values::Bytes(Blobs { data: data.into(), offsets })),
        some(wide()).prop_map(Values::Int),
        some(any::<u64>().prop_map(f64::from_bits)).prop_map(Values::Float),
        some(wide()).prop_map(Values::Timestamp),
        some(prop_oneof![any::<i32>(), -719_162..=2_932_896]).prop_map(Values::Date),
        (some(wide()), some(wide()), some(scale)).prop_map(|(low, high, scales)| Values::Decimal(Decimals {
            low,
            high,
            scales
        })),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 20_000, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_panics_on_a_chunk_that_has_passed(values in values(), validity in some(any::<u32>()), len in select(vec![0, 1, 2, 2, 2])) {
        let chunk = Chunk { len, columns: vec![Column { name: "a".to_owned(), values, validity }] };
        if chunk.check().is_ok() {
            let rows: Vec<_> = (0..len).rev().collect();
            let types = ["text", "int", "float", "bool", "decimal", "decimal(2)", "date", "timestamp", "json", "bytes"];
            let converted = types.map(|ty| chunk.columns[0].convert(ty.parse().unwrap(), Notation::default(), |_, _| ()));
            let converted = converted.map(|column| Chunk { len, columns: vec![column] });
            for derived in [chunk.take(&rows), chunk.slice(len / 2..len)].iter().chain(&converted) {
                prop_assert_eq!(derived.check(), Ok(()));
                (0..derived.len as usize).for_each(|row| _ = (derived.to_json(row), derived.columns[0].get(row).to_string()));
            }
        }
    }
}
