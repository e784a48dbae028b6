//! Values against independent arithmetic, and the fast paths against the general ones.

use batchbox_items::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn read(text: &str, ty: &str, notation: Notation) -> Result<String, String> {
    let ty = ty.parse().unwrap();
    let mut column = Column::new("", ty, 1);
    column.push_parsed(text, ty, notation).map_err(|error| error.to_string())?;
    Ok(column.get(0).to_string())
}

fn marked(decimal_mark: DecimalMark) -> Notation {
    Notation { decimal_mark, date_order: None }
}

#[test]
fn spellings_that_can_mean_one_value_are_read() {
    let cases: &[(&str, &str, &[&str])] = &[
        (
            "decimal(2)",
            "1234.50",
            &[
                "1234.5",
                " +1234.500 ",
                "1,234.50",
                "1.234,50",
                "1234,5",
                "1 234,50",
                "1'234.50",
                "1.2345E+3",
                "123450e-2",
            ],
        ),
        ("decimal(2)", "-0.50", &["-.5", "(0.50)", "0.50-", "−0,5", "-0,500"]),
        ("decimal", "1.213", &["1.213"]),
        ("int", "1234567", &["1,234,567", "1.234.567", "12,34,567", "001234567", "1234567.00"]),
        ("int", "-9223372036854775808", &["-9223372036854775808"]),
        ("float", "1500.0", &["1500", "1.5e3", "1,5E+3", "1,500.0"]),
        ("bool", "true", &["TRUE", "Yes", "y", "1"]),
        ("date", "2027-03-04", &["2027-3-4", "2027/03/04", "20270304", "4 March 2027", "04-MAR-2027", "Mar 4th, 2027"]),
        ("date", "2027-03-14", &["14.03.2027", "3/14/2027", "2027-03-14 00:00:00", "2027-03-14T00:00:00Z"]),
        ("date", "2027-03-03", &["03/03/2027"]),
        (
            "timestamp",
            "2027-03-04T19:30:00Z",
            &["2027-03-04 19:30", "2027-03-04T20:30:00+01:00", "4 Mar 2027 7:30 PM", "2027-03-05t01:00+0530"],
        ),
        ("timestamp", "0001-01-01T00:00:00.000001Z", &["0001-01-01 12:00:00.000001000 am"]),
        ("int", "", &["", "  "]),
    ];
    for (ty, value, spellings) in cases {
        for text in *spellings {
            assert_eq!(read(text, ty, Notation::default()).as_deref(), Ok(*value), "{text}");
        }
    }
}

#[test]
fn anything_else_is_an_error_that_says_why() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("decimal(2)", "too many decimal places", &["1.005", "0.001"]),
        ("decimal", "is ambiguous", &["1,213", "-999,000"]),
        (
            "decimal",
            "is not a number",
            &["-", ".", "1.2.3", "1,23,4.5", "1e", "e5", "$5", "--1", "1 2", "1,234.5,6", "١٢"],
        ),
        ("decimal", "does not show all of its digits", &["1.23457E+11"]),
        ("decimal", "more than 38 digits", &["100000000000000000000000000000000000000"]),
        ("int", "not a whole number", &["1.5"]),
        ("int", "64 bits", &["9223372036854775808"]),
        ("float", "is not a number", &["1e999", "one"]),
        ("date", "is ambiguous", &["03/04/2027", "3.4.2027"]),
        ("date", "year of four digits", &["13/04/27"]),
        (
            "date",
            "is not a date",
            &["2027-02-29", "2027-13-01", "0000-01-01", "2027-01", "46388", "-2027-01-01", "2027-01-0é"],
        ),
        ("date", "time of day", &["2027-01-02 08:00"]),
        (
            "timestamp",
            "not a timestamp",
            &["2027-01-02 24:00", "2027-01-02 8:00:00.0000001", "2027-01-02 8:00 CET", "0001-01-01 0:00+01"],
        ),
        ("json", "not JSON", &["{", "1 2"]),
    ];
    for (ty, cause, spellings) in cases {
        for text in *spellings {
            assert!(read(text, ty, Notation::default()).is_err_and(|error| error.contains(cause)), "{text}");
        }
    }
}

#[test]
fn a_stated_notation_decides() {
    assert_eq!(read("1,213", "decimal", marked(DecimalMark::Point)).unwrap(), "1213");
    assert_eq!(read("1,213", "decimal", marked(DecimalMark::Comma)).unwrap(), "1.213");
    assert_eq!(read("1.213", "float", marked(DecimalMark::Comma)).unwrap(), "1213.0");
    assert!(read("1.5", "decimal", marked(DecimalMark::Comma)).is_err());
    assert!(read("1.213", "decimal", marked(DecimalMark::Unknown)).unwrap_err().contains("ambiguous"));
    let month_first = Notation { date_order: Some(DateOrder::Mdy), ..Notation::default() };
    assert_eq!(read("03/04/2027", "date", month_first).unwrap(), "2027-03-04");
    assert!(read("14/03/2027", "date", month_first).is_err());
}

#[test]
fn every_date_agrees_with_jiff() {
    let epoch = jiff::civil::date(1970, 1, 1);
    for day in jiff::civil::date(1, 1, 1).series(jiff::Span::new().days(1)) {
        let (year, month, number) = (day.year() as u32, day.month() as u32, day.day() as u32);
        let date = Date::new(year, month, number).unwrap();
        assert_eq!(
            (i64::from(date.days()) * 24, date.parts()),
            (day.duration_since(epoch).as_hours(), (year, month, number))
        );
        assert_eq!(Date::new(year, month, number + 1).is_none(), day == day.last_of_month());
    }
}

#[test]
fn each_rounding_takes_its_side() {
    let rounded = |text: &str| {
        [Rounding::HalfEven, Rounding::HalfUp, Rounding::Down, Rounding::Up]
            .map(|way| text.parse::<Decimal>().unwrap().round(0, way).units())
    };
    assert_eq!(rounded("2.5"), [2, 3, 2, 3]);
    assert_eq!(rounded("-3.5"), [-4, -4, -3, -4]);
    assert_eq!(rounded("2.4999999999999999999999999999999999999"), [2, 2, 2, 3]);
    assert_eq!(rounded("2.5000000000000000000000000000000000001"), [3, 3, 2, 3]);
    assert_eq!(rounded("-2.0"), [-2; 4]);
}

#[test]
fn decimals_are_exact_or_fail() {
    let number = |text: &str| text.parse::<Decimal>().unwrap();
    let most = number(&"9".repeat(38));
    assert_eq!((number("0.1") + number("0.20")).to_string(), "0.30");
    assert_eq!((most.checked_add(number("1")), most.checked_mul(number("2")), most.rescale(1)), (None, None, None));
    assert!(most > number("0.5") && -most < number("0.5") && number("1.50") == number("1.5"));
    assert_eq!(number("-1").divide(number("0.03"), 2, Rounding::HalfEven).to_string(), "-33.33");
    assert_eq!(number("1").checked_divide(Decimal::ZERO, 2, Rounding::Up), None);
    assert_eq!(format!("{:>8.1}|{:08}", number("-12.345"), number("-1.5")), " -12.345|-00001.5");
}

#[test]
fn a_check_finds_an_offset_that_cuts_a_character_and_a_name_that_stands_twice() {
    let column = |offsets| Column {
        name: "a".into(),
        values: Values::Text(Texts { data: "é".into(), offsets }),
        validity: vec![],
    };
    assert!(Chunk { len: 2, columns: vec![column(vec![0, 1, 2])] }.check().unwrap_err().contains("cuts a character"));
    assert!(Chunk { len: 1, columns: vec![column(vec![0, 2]); 2] }.check().unwrap_err().contains("stands twice"));
}

fn units() -> impl Strategy<Value = i128> {
    (0..=38_u32, any::<i128>()).prop_map(|(digits, units)| units % 10_i128.pow(digits))
}

/// Mostly numbers and dates, with now and then a wrong character.
fn texts() -> impl Strategy<Value = String> {
    let wrong = prop::sample::select(vec!["", "", "", "", "", "-", ".", ",", " ", "é", "/", ":", "\0"]);
    let right = prop_oneof![
        (units(), 0..4_u8).prop_map(|(units, scale)| Decimal::new(units % 10_i128.pow(19), scale).to_string()),
        (0..10_000, 0..14, 0..33).prop_map(|(year, month, day)| format!("{year:04}-{month:02}-{day:02}")),
    ];
    (right, wrong, any::<prop::sample::Index>()).prop_map(|(mut text, wrong, at)| {
        let at = at.index(text.len());
        text.replace_range(at..at + usize::from(!wrong.is_empty()), wrong);
        text
    })
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn decimals_survive_text_and_columns(values in prop::collection::vec(prop::option::of((units(), 0..=38_u8)), 0..40), one_scale in prop::option::of(0..9_u8)) {
        let values: Vec<_> = values.iter().map(|value| value.map(|(units, scale)| Decimal::new(one_scale.map_or(units, |_| units as i64 as i128), one_scale.unwrap_or(scale)))).collect();
        let mut column = Column::new("", Type::Decimal(one_scale), 0);
        values.iter().for_each(|value| column.push(value.map_or(Value::Null, Value::Decimal)));
        let printed = column.print();
        for (row, value) in values.iter().enumerate() {
            let text = value.map_or_default(|value| value.to_string());
            prop_assert_eq!(column.get(row).to_string(), text.as_str());
            prop_assert_eq!(printed.get(row), text.as_bytes());
            prop_assert_eq!(text.parse::<Decimal>().ok().map(|read| (read.units(), read.scale())), value.map(|value| (value.units(), value.scale())));
        }
        let chunk = Chunk { len: values.len() as u32, columns: vec![column] };
        prop_assert_eq!(chunk.check(), Ok(()));
    }

    #[test]
    fn rounding_is_to_the_nearest(units in units(), places in 1..=38_u8) {
        let (rounded, unit) = (Decimal::new(units, places).round(0, Rounding::HalfEven).units(), 10_i128.pow(places.into()));
        let error = (units % unit - (rounded - units / unit) * unit).unsigned_abs() * 2;
        prop_assert!(error < unit as u128 || error == unit as u128 && rounded % 2 == 0);
    }

    #[test]
    fn timestamps_agree_with_jiff(micros in -62_135_596_800_000_000..253_402_200_000_000_000_i64) {
        let ours = Timestamp::from_micros(micros).unwrap();
        prop_assert_eq!(ours.to_string().parse::<jiff::Timestamp>().unwrap().as_microsecond(), micros);
        prop_assert_eq!(jiff::Timestamp::from_microsecond(micros).unwrap().to_string().parse(), Ok(ours));
    }

    #[test]
    fn the_bulk_parser_agrees_with_the_general_one(
        text in texts(),
        ty in prop::sample::select(vec![Type::Text, Type::Int, Type::Date, Type::Decimal(Some(1)), Type::Decimal(Some(2)), Type::Decimal(Some(3))]),
        mark in prop::sample::select(vec![DecimalMark::Point, DecimalMark::Comma, DecimalMark::LikelyPoint, DecimalMark::Unknown]),
    ) {
        let (mut fast, mut general) = (Column::new("", ty, 4), Column::new("", ty, 4));
        let padded = format!("{0}{text}{0}", "7".repeat(40));
        if fast.extend_usual(&padded, std::iter::once(40..40 + text.len()), ty, marked(mark)) == 1 {
            prop_assert_eq!(general.push_parsed(&text, ty, marked(mark)), Ok(()));
            let (printed, one_by_one) = (fast.print(), general.get(0).to_string());
            prop_assert_eq!(printed.get(0), one_by_one.as_bytes());
        }
        prop_assert_eq!(fast, general);
    }

    #[test]
    fn no_text_makes_a_parser_panic(characters in prop::collection::vec(prop::sample::select("0123456789-+.,:/ ()TZzapmMé−'".chars().collect::<Vec<_>>()), 0..30)) {
        let text: String = characters.into_iter().collect();
        for ty in ["int", "float", "decimal(2)", "date", "timestamp"] {
            if let Ok(value) = read(&text, ty, Notation::default()) {
                prop_assert_eq!(read(&value, ty, Notation::default()), Ok(value));
            }
        }
    }
}
