//! Keys of many types and collations. The database's own `ORDER BY` is the reference.

use crate::sql::sql;
use crate::support::{Database, Place, ids};

const ROW_COUNT: usize = 24;

const POSTGRES_TYPES: &str = "CREATE SCHEMA hidden; CREATE EXTENSION citext SCHEMA hidden;
    CREATE EXTENSION ltree SCHEMA hidden; CREATE DOMAIN email AS hidden.citext;
    CREATE COLLATION folded (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
    CREATE COLLATION numbered (provider = icu, locale = 'de-u-kn');
    CREATE TYPE mood AS ENUM ('sad', '', 'ok', 'Happy', 'angry'); CREATE DOMAIN feeling AS mood;
    CREATE DOMAIN label AS varchar(9) COLLATE numbered; CREATE TYPE pair AS (a int, b text);";

const WORDS: &[&str] =
    &["'a'", "'A'", "'b'", "'B'", "'ä'", "'a '", "''", "'Z'", "'a10'", "'a9'", "'_'", "'é''\\'", "'10'"];
const FLOATS: &[&str] =
    &["0.1", "'-0'", "0", "1e-30", "'NaN'", "'Infinity'", "'-Infinity'", "0.30000000000000004", "-7", "3e38"];
const MOODS: &[&str] = &["'sad'", "''", "'ok'", "'Happy'", "'angry'"];
const TIMES: &[&str] =
    &["'2027-03-28 02:30:00.000001'", "'2027-03-28 02:30'", "'infinity'", "'-infinity'", "'1890-01-01'"];

struct KeyType {
    name: &'static str,
    literals: &'static [&'static str],
}

const fn define(name: &'static str, literals: &'static [&'static str]) -> KeyType {
    KeyType { name, literals }
}

const POSTGRES_KEYS: &[KeyType] = &[
    define("hidden.citext", WORDS),
    define("email", WORDS),
    define("text COLLATE folded", WORDS),
    define("text COLLATE numbered", WORDS),
    define("label", WORDS),
    define("char(4)", WORDS),
    define("name", WORDS),
    define("mood", MOODS),
    define("feeling", MOODS),
    define("real", FLOATS),
    define("double precision", FLOATS),
    define(
        "numeric",
        &["1.0", "1.00", "-0.5", "'NaN'", "1e40", "1e-45", "99999999999999999999999999999999999999", "0.001"],
    ),
    define("timestamp", TIMES),
    define("timestamptz", TIMES),
    define("date", &["'2027-01-02'", "'infinity'", "'0001-01-01'", "'-infinity'"]),
    define("interval", &["'1 day'", "'24 hours'", "'-1 mon 3 days'", "'0.000001 s'", "'1 year'"]),
    define("timetz", &["'10:00+02'", "'08:00+00'", "'24:00-05:30'", "'00:00:00.5+00'"]),
    define(
        "uuid",
        &["'ffffffff-0000-0000-0000-000000000000'", "'00000000-0000-0000-0000-00000000000a'", "gen_random_uuid()"],
    ),
    define("bytea", &["''", r"'\x00'", r"'\x0000'", r"'\xff'", "'abc'", r"'\x5c'"]),
    define("boolean", &["true", "false"]),
    define("int[]", &["'{}'", "'{1,NULL}'", "'{1,2}'", "'{10}'", "'[0:1]={1,2}'", "'{{1},{2}}'"]),
    define("hidden.citext[]", &["'{a}'", "'{B}'", "'{A,b}'", "'{\"\"}'", "'{c}'"]),
    define("double precision[]", &["'{0.1}'", "'{0.30000000000000004}'", "'{0.3}'", "'{NaN}'"]),
    define("pair", &["'(1,a)'", "'(1,B)'", "'(10,\"\")'", "'(2,\"x,y\")'"]),
    define("int4range", &["'empty'", "'[1,5)'", "'(,3)'", "'[1,)'"]),
    define("inet", &["'10.0.0.1'", "'9.0.0.1/8'", "'::1'", "'10.0.0.1/24'"]),
    define("bit varying", &["''", "'0'", "'01'", "'1'"]),
    define("bit(3)", &["'000'", "'011'", "'100'"]),
    define("jsonb", &["'1'", "'1.0'", "'null'", "'\"a\"'", "'[]'", "'{\"a\": 1}'"]),
    define("hidden.ltree", &["''", "'a'", "'a.b'", "'a_b'", "'B'"]),
    define("money", &["'1.50'", "'-2'", "'1000000'"]),
];

const SQLITE_VALUES: &[&str] = &[
    "1",
    "1.0",
    "-3",
    "10",
    "2.5",
    "0.1 + 0.2",
    "9007199254740993",
    "9007199254740992.0",
    "1e999",
    "'10'",
    "'9'",
    "''",
    "'a'",
    "'A'",
    "'a '",
    "'B'",
    "'~'",
    "x''",
    "x'00'",
    "x'61'",
    "CAST(x'61ff' AS TEXT)",
    "'a' || char(0) || 'b'",
    "'2027-01-02'",
    "'2027-01-02T08:00:00Z'",
];

const SQLITE_KEYS: &[KeyType] = &[
    define("", SQLITE_VALUES),
    define("COLLATE NOCASE", SQLITE_VALUES),
    define("TEXT COLLATE NOCASE", WORDS),
    define("TEXT COLLATE RTRIM", WORDS),
    define("TEXT", SQLITE_VALUES),
    define("INT", SQLITE_VALUES),
    define("REAL", SQLITE_VALUES),
    define("DECIMAL(9, 2)", SQLITE_VALUES),
    define("DATETIME", SQLITE_VALUES),
    define("BLOB", SQLITE_VALUES),
];

/// `KEY_SEEDS=100` tries that many seeds.
fn list_seeds() -> std::ops::Range<u64> {
    0..std::env::var("KEY_SEEDS").map_or(1, |count| count.parse().unwrap())
}

/// Fills a table for each type, and reads them all in one job: in pages, in locked chunks or in partitions.
/// The key is that type, another random type and the id, so many rows agree in their first columns.
fn check_key_types(is_postgres: bool, setup: &str, types: &[KeyType], seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (place, ledger) = Place::new().with_ledger(is_postgres, setup);
    let mut client = ledger.connect();
    let mut job = "name = \"keys\"\n".to_owned();
    let mut expected_outputs = Vec::new();
    for (index, first) in types.iter().enumerate() {
        let second = random.choice(types).unwrap();
        let format_row = |id| {
            format!("({}, {}, {id})", random.choice(first.literals).unwrap(), random.choice(second.literals).unwrap())
        };
        let rows = (1..=ROW_COUNT).map(format_row).collect::<Vec<_>>().join(", ");
        let constraint = if random.bool() { ", PRIMARY KEY (a, b, id)" } else { "" };
        let table = format!("t{index}");
        let columns = format!("a {}, b {}, id bigint{constraint}", first.name, second.name);
        client.run(&format!("CREATE TABLE {table} ({columns}); INSERT INTO {table} VALUES {rows}"));
        let expected = client.run(&format!("SELECT id FROM {table} ORDER BY a, b, id"));
        expected_outputs.push((columns, ids(expected.split(' ').map(|id| id.parse().unwrap()))));

        let is_partitioned = random.bool();
        let lock = random.bool();
        let reader = sql("reader", &format!(r#"table = "{table}", key = ["a", "b", "id"], lock = {lock}"#));
        job += &format!("[[step]]\nname = \"{table}\"\n{reader}chunk-size = {}\n", random.u32(1..4));
        job += &format!("writer = {{ plugin = \"csv\", output = \"{table}.csv\", columns = [\"id\"] }}\n");
        job += if is_partitioned { "partitions = 3\n" } else { "" };
    }
    place.job(&job).run().completes();
    for (index, (columns, expected)) in expected_outputs.iter().enumerate() {
        assert_eq!(place.read(&format!("t{index}.csv")), *expected, "seed {seed}: {columns}");
    }
}

#[test]
fn postgres_keys_of_any_type_give_each_row_once_in_order() {
    for seed in list_seeds() {
        check_key_types(true, POSTGRES_TYPES, POSTGRES_KEYS, seed);
    }
}

#[test]
fn sqlite_keys_of_any_storage_class_give_each_row_once_in_order() {
    for seed in list_seeds() {
        check_key_types(false, "", SQLITE_KEYS, seed);
    }
}

fn read_by_key(is_postgres: bool, setup: &str, chunk_size: u32) -> (Place, Database) {
    let (place, ledger) = Place::new().with_ledger(is_postgres, setup);
    place.step(&format!("chunk-size = {chunk_size}\n{}", sql("reader", r#"table = "t", key = "k""#)));
    (place, ledger)
}

#[test]
fn keys_that_differ_but_compare_as_equal_are_refused() {
    let rows = "INSERT INTO t VALUES ('a'), ('A'), ('b')";
    for (is_postgres, setup) in [
        (true, format!("{POSTGRES_TYPES} CREATE TABLE t (k hidden.citext); {rows}")),
        (true, "CREATE TABLE t (k interval); INSERT INTO t VALUES ('1 day'), ('24 hours'), ('1 year')".to_owned()),
        (false, format!("CREATE TABLE t (k text COLLATE NOCASE, PRIMARY KEY (k COLLATE BINARY)); {rows}")),
    ] {
        read_by_key(is_postgres, &setup, 10).0.run().fails("is not unique");
    }
}

#[test]
fn a_sqlite_view_of_numbers_and_text_gives_each_row_once() {
    let setup = "CREATE TABLE a (k INT); CREATE TABLE b (k TEXT); INSERT INTO a VALUES (5), (20), (300);
        INSERT INTO b VALUES ('1'), ('10'), ('4'); CREATE VIEW t AS SELECT k FROM a UNION ALL SELECT k FROM b";
    let (place, _) = read_by_key(false, setup, 1);
    place.run().completes();
    assert_eq!(place.read("out.csv"), "k\n5\n20\n300\n1\n10\n4\n");
}
