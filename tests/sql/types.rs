//! Values on their way into and out of databases.

use super::{INSERTS, sql};
use crate::support::{Place, on_both};

/// Copies `a` to `t` directly, by way of a file, and with each other kind of write.
fn copies(place: &Place, columns: &[&str], check: impl Fn(&str)) {
    let (names, values) =
        (columns.join(", "), columns.iter().map(|name| format!(":{name}")).collect::<Vec<_>>().join(", "));
    let statement = format!(r#"statement = "INSERT INTO t ({names}) VALUES ({values})""#);
    for (chunk, writer) in [
        (1, r#"table = "t""#),
        (100, r#"table = "t""#),
        (100, r#"table = "t", mode = "upsert""#),
        (1, &statement),
        (100, &statement),
    ] {
        place.ledger.as_ref().unwrap().run("DELETE FROM t");
        place
            .step(&format!("chunk-size = {chunk}\n{}{}", sql("reader", r#"table = "a""#), sql("writer", writer)))
            .json("run job.toml --new")
            .completes();
        check(writer);
    }
    place
        .step(&(sql("reader", r#"table = "a""#) + &sql("writer", r#"table = "t", mode = "update""#)))
        .json("run job.toml --new")
        .completes();
    check("update");
}

/// With only the usual types, COPY is binary.
#[test]
fn every_postgres_type_round_trips() {
    let columns: &[(&str, &[&str])] = &[
        ("smallint", &["-32768", "32767"]),
        ("bigint", &["-9223372036854775808", "9223372036854775807"]),
        (
            "numeric",
            &[
                "0",
                "-0.000010",
                "1e20",
                "99999999999999999999999999999999999999",
                "1e60",
                "1e-50",
                "NaN",
                "10000.0001",
                "-12345678901234567.5",
            ],
        ),
        ("numeric(12, 2)", &["0", "-0.01", "9999999999.99", "10000"]),
        ("real", &["0.1", "-Infinity", "NaN", "1e-40"]),
        ("float8", &["0.30000000000000004", "1.213", "-0", "1.7976931348623157e308", "5e-324"]),
        ("boolean", &["t", "f"]),
        ("text", &["", "\\N", "a\tb\nc\r\\", "é漢🙂 \"''", "\\."]),
        ("char(3)", &["a"]),
        ("date", &["0001-01-01", "9999-12-31", "infinity", "1969-12-31"]),
        ("timestamp", &["2027-03-28 02:30:00.000001", "-infinity"]),
        ("timestamptz", &["2027-01-02 08:30:00.5+05:45", "1800-01-01 00:00+00"]),
        ("timetz", &["08:30:00.25-03:30"]),
        ("interval", &["1 year -2 days 03:00:00.5"]),
        ("uuid", &["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
        ("json", &[r#"{"b": 1.10,  "a": [null, "\\"]}"#, "null"]),
        ("jsonb", &[r#"{"n": 12345678901234567890.10}"#, r#""text""#]),
        ("bytea", &["\\x00ff5c", ""]),
        ("int[]", &["{1,NULL}", "{}"]),
        ("inet", &["10.0.0.1", "10.0.0.0/8"]),
        ("bit(3)", &["101"]),
        ("mood", &["glad"]),
        ("code", &["abc"]),
        ("pair", &["(,)", "(1,\"x y\")"]),
    ];
    let is_usual =
        |ty: &str| !["real", "timetz", "interval", "uuid", "int[]", "inet", "bit(3)", "mood", "pair"].contains(&ty);
    round_trips(columns);
    round_trips(&columns.iter().copied().filter(|(ty, _)| is_usual(ty)).collect::<Vec<_>>());
}

fn round_trips(columns: &[(&str, &[&str])]) {
    let declared: String = columns.iter().enumerate().map(|(n, (ty, _))| format!(", c{n} {ty}")).collect();
    let row = |id: usize| {
        columns.iter().fold(format!("({id}"), |row, (_, values)| {
            row + &values.get(id).map_or(", NULL".to_owned(), |value| format!(", '{value}'"))
        }) + ")"
    };
    let (place, ledger) = Place::new().with_ledger(true, &format!(
        "CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN code AS varchar(3); CREATE TYPE pair AS (a int, b text);
         CREATE TABLE a (id int PRIMARY KEY {declared}); CREATE TABLE t (LIKE a INCLUDING ALL); INSERT INTO a VALUES {}",
        (0..10).map(row).collect::<Vec<_>>().join(", ")));
    let names: Vec<_> = (0..columns.len()).map(|n| format!("c{n}")).chain(["id".to_owned()]).collect();
    let expected = ledger.run("SELECT * FROM a ORDER BY id");
    copies(&place, &names.iter().map(String::as_str).collect::<Vec<_>>(), |how| {
        assert_eq!(ledger.run("SELECT * FROM t ORDER BY id"), expected, "{how}")
    });
}

#[test]
fn every_type_round_trips_through_sqlite() {
    let columns = "(id integer PRIMARY KEY, a text, b real, c boolean, d decimal(12, 2), e decimal text, f date, g timestamp, h blob, i json, j)";
    let (place, ledger) = Place::new().with_ledger(false, &format!(
        "CREATE TABLE a {columns}; CREATE TABLE t {columns}; INSERT INTO a (id) VALUES (3); INSERT INTO a VALUES
         (1, '007', 0.1, 1, 12.5, '12345678901234567890.120', '2027-01-02', '2027-01-02 08:30:00.000001', x'00ff', '{{\"a\": 1.10}}', 5),
         (2, '', 1e300, 0, -9999999999.99, '-1234567890123456789.1', '0001-01-01', '1969-12-31 23:59:59', x'', '[]', 6)"));
    let expected = ledger.run("SELECT *, typeof(j) FROM a");
    copies(&place, &["id", "a", "b", "c", "d", "e", "f", "g", "h", "i", "j"], |how| {
        assert_eq!(ledger.run("SELECT *, typeof(j) FROM t"), expected, "{how}")
    });
    ledger.run("UPDATE a SET d = 1000.1 - 1000 WHERE id = 2");
    place.step(&sql("reader", r#"table = "a", columns = ["c", "d", "g"]"#)).json("run job.toml --new").completes();
    assert_eq!(
        place.read("out.csv"),
        "id,c,d,g\n1,true,12.50,2027-01-02T08:30:00.000001Z\n2,false,0.10,1969-12-31T23:59:59Z\n3,,,\n"
    );
}

#[test]
fn text_converts_as_people_write_it_and_nothing_is_rounded_or_guessed() {
    on_both("CREATE TABLE t (id bigint, amount numeric(20, 2), day date, paid boolean, note text)", |place, ledger| {
        place.write("in.csv", "Id,AMOUNT,Day,paid,note\n1,\"1,234.5\",2 Jan 2027,Yes, x\n2,,,,\n3,0.005,,,\n4,1,2027-02-30,,\n5,123456789012345678.91,,,\n");
        place.step(&format!("{INSERTS}\nskip = {{ limit = 3 }}")).run().completes();
        let rows = ledger
            .run("SELECT round(amount * 100), day, CASE WHEN paid THEN 1 END, note FROM t WHERE id < 5 ORDER BY id");
        assert_eq!(rows, "123450,2027-01-02,1, x NULL,NULL,NULL,");
        let rejects = place
            .json("rejects 1")
            .has("/0/message", "column AMOUNT: \"0.005\" has too many decimal places for decimal(2)");
        assert_eq!(rejects.stdout.contains("15 digits that SQLite keeps"), ledger.is_sqlite());
        for ambiguous in ["day\n1,03/04/2027", "amount\n1,2.500"] {
            place.write("in.csv", format!("id,{ambiguous}\n")).json("run job.toml --new").fails("is ambiguous");
        }
    });
    let (place, _) = Place::new().with_ledger(
        true,
        "CREATE DOMAIN code AS varchar(3); CREATE TABLE t (id int PRIMARY KEY, a code, b timestamp(0))",
    );
    place.write("in.csv", "id,a,b\n1,abcd,\n2,,2027-01-02 08:30:00.5\n3000000000,,\n");
    place
        .step(&(sql("writer", r#"table = "t", mode = "upsert""#) + "skip = { limit = 3 }"))
        .run()
        .completes()
        .counts([3, 0, 0, 3]);
}

#[test]
fn a_jobs_values_are_bound_and_never_spliced() {
    on_both("CREATE TABLE t (a text, b text, at timestamp, n bigint)", |place, ledger| {
        let second = sql("batchlet", r#"run = "INSERT INTO t VALUES (:name, '${name}', :at, ${steps.first.changed})""#);
        place.job(&format!(
            "name = \"test\"\nparameters = {{ name = {{}}, at = {{ type = \"timestamp\" }} }}\n[[step]]\nname = \"first\"\n{}[[step]]\nname = \"second\"\n{second}",
            sql("batchlet", r#"run = "DELETE FROM t""#)));
        let name = "x'); DROP TABLE t; -- :at $1 ${at}";
        place
            .json(&format!("run job.toml name={} at=2027-01-02T09:30+01:00", shlex::try_quote(name).unwrap()))
            .completes();
        assert_eq!(ledger.run("SELECT * FROM t"), format!("{name},{name},2027-01-02 08:30:00,0"));
        place
            .edit("job.toml", "'${name}'", "'%${name}%'")
            .typed("check job.toml")
            .refuses("cannot be a name or a part of a string");
    });
}
