//! SQLite converts values by a column's affinity. A stored value equals the item's, or the item fails.

use super::loading;
use crate::support::Place;

const TEXTS: &[&str] = &[
    "00501",
    "0830",
    "12e45678",
    "1.50",
    "1.5",
    "+7",
    " 7",
    "7 ",
    "1e3",
    ".5",
    "5.",
    "-0",
    "123",
    "-45",
    "0x10",
    "1 day",
    "9223372036854775808",
    "12345678901234567890.12",
    "10:30",
    "Infinity",
    "1e",
    "1_000",
];

#[test]
fn text_is_stored_unchanged_exactly_if_sqlite_keeps_it() {
    let input = TEXTS.iter().enumerate().map(|(id, text)| format!("{}\n", serde_json::json!({ "id": id, "v": text })));
    let input: String = input.collect();
    for definition in ["ENUM)", "TIME)", "UNIQUEIDENTIFIER)", "INTERVAL)", "POINT)", "ANY)", "ANY) STRICT", ")"] {
        let setup = format!("CREATE TABLE t (id INT, v {definition}; CREATE TABLE control (id INT, v {definition}");
        let (place, ledger) = Place::new().with_ledger(false, &setup);
        let mut client = ledger.connect();
        for (id, text) in TEXTS.iter().enumerate() {
            client.run(&format!("INSERT INTO control VALUES ({id}, '{text}')"));
            client.run(&format!("DELETE FROM control WHERE id = {id} AND v || '' <> '{text}'"));
        }
        let reader = "reader = { plugin = \"jsonl\", input = \"in.jsonl\" }\nskip = { limit = 99 }\n";
        place.write("in.jsonl", &input).step(&format!("{reader}{}", crate::sql::INSERTS)).run().completes();
        let [stored, expected] =
            ["t", "control"].map(|table| client.run(&format!("SELECT * FROM {table} ORDER BY id")));
        assert_eq!(stored, expected, "{definition}");
    }
}

#[test]
fn a_decimal_keeps_its_digits_in_any_numeric_column() {
    for declared_type in ["NUMBER(22, 2)", "AMOUNT"] {
        let setup = format!("CREATE TABLE t (v {declared_type})");
        let (place, ledger) = loading(false, &setup, "v\n1.50\n12345678901234567890.12\n", "table = \"t\"");
        place.edit("job.toml", "\"in.csv\"", r#""in.csv", types = { v = "decimal(2)" }"#);
        place.run().completes().counts([2, 1, 0, 1]);
        assert_eq!(ledger.run("SELECT v FROM t"), "1.5");
    }
}

#[test]
fn a_row_that_the_schema_ignores_is_not_counted_as_written() {
    let setup = "CREATE TABLE t (id int UNIQUE ON CONFLICT IGNORE, name text)";
    let (place, ledger) = loading(false, setup, "id,name\n1,a\n1,b\n2,c\n", "table = \"t\"");
    place.run().completes().counts([3, 2, 0, 1]);
    assert_eq!(place.rejects(1)[0]["kind"], "data.refused");
    assert_eq!(ledger.run("SELECT * FROM t"), "1,a 2,c");
}
