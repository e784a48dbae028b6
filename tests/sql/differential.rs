//! Copies tables between two PostgreSQL databases with random settings. The server compares copy and source.
//!
//! `DIFFERENTIAL=FIRST..END` selects other seeds.

use fastrand::Rng;

use crate::support::{Database, PgBouncer, Place, PoolMode, SHARED};

const DEFAULT_SEEDS: &str = "0..6";
const ROW_COUNT: usize = 24;

const CREATE_TYPES: &str = "CREATE TYPE mood AS ENUM ('sad', '', 'Glad', 'a,b');
    CREATE DOMAIN price AS numeric(12, 2); CREATE DOMAIN code AS varchar(3);
    CREATE TYPE event AS (day date, at timestamptz, length interval, ratio float8, note text);
    CREATE TYPE floatrange AS RANGE (subtype = float8);
    CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE COLLATION natural_order (provider = icu, locale = 'und-u-kn');
    CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions";

/// The session in which the test writes and compares values. Its client has fixed the date style and the zone.
const CANONICAL_SETTINGS: &str = "SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex;
    SET array_nulls = on; SET standard_conforming_strings = on; SET xmloption = content;";

/// Each type with its values, which `;;` separates. One that starts with `=` is an expression.
const VALUES: &[(&str, &str)] = &[
    ("bool", "t;;f"),
    ("int2", "-32768;;32767"),
    ("int4", "-2147483648;;=random() * 2e9"),
    ("int8", "-9223372036854775808;;9223372036854775807"),
    ("numeric", "0;;-0.000010;;1e60;;1e-50;;NaN;;=round((random() * 1e9)::numeric, (random() * 30)::int)"),
    ("numeric(12, 2)", "-0.01;;9999999999.99;;=random() * 1e6"),
    ("float4", "0.1;;-Infinity;;NaN;;1e-40;;=random()"),
    ("float8", "0.30000000000000004;;-0;;1.7976931348623157e308;;5e-324;;=random() * 1e3"),
    ("text", ";;\\N;;NULL;;a\tb\nc\r\\;;é漢🙂 \"'{,};;\\."),
    ("varchar(5)", ";;ab ;;é漢🙂12"),
    ("bpchar(3)", ";;a"),
    ("\"char\"", ";;x"),
    ("name", ";;Name"),
    ("bytea", ";;\\x00ff5c"),
    ("date", "0001-01-01;;9999-12-31;;infinity;;2027-03-04"),
    ("time", "24:00;;08:30:00.000001"),
    ("timetz", "08:30:00.25-03:30;;00:00+14"),
    ("timestamp", "2027-03-28 02:30:00.000001;;-infinity;;2027-04-03 00:00"),
    (
        "timestamptz",
        "2027-10-31 00:30+00;;2027-10-31 01:30+00;;1800-01-01 00:00+00;;infinity;;=to_timestamp(random() * 4e9)",
    ),
    (
        "interval",
        "-1 day -2 hours;;-1 day +2 hours;;-1 year -2 mons;;1 year -2 days 03:00:00.5;;=(random() - 0.5) * interval '900 days'",
    ),
    ("interval day to minute", "-3 days -01:02"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("json", r#"{"b": 1.10,  "a": [null, "\\"]};;null;;"""#),
    ("jsonb", r#"{"n": 12345678901234567890.10};;"text";;null"#),
    ("jsonpath", "$.a[*] ? (@ > 1)"),
    ("xml", "<a b=\"1\">é&amp;</a>;;text <b/>;;"),
    ("inet", "10.0.0.1;;::1/64"),
    ("cidr", "10.0.0.0/8"),
    ("macaddr", "08:00:2b:01:02:03"),
    ("macaddr8", "08:00:2b:01:02:03:04:05"),
    ("bit(3)", "101"),
    ("varbit", ";;10"),
    ("point", "=point(random(), random())"),
    ("line", "{0.30000000000000004,1,2}"),
    ("lseg", "=lseg(point(random(), 0), point(1, random()))"),
    ("box", "=box(point(random(), 0), point(1, random()))"),
    ("path", "[(0,0),(0.30000000000000004,1)];;((0,0),(1,1))"),
    ("polygon", "((0,0),(1,0.30000000000000004),(2,0))"),
    ("circle", "=circle(point(1, 2), random())"),
    ("tsvector", ";;a:1A 'b c'"),
    ("tsquery", "a & !b:*"),
    ("int4range", "empty;;[1,)"),
    ("int8range", "(,5]"),
    ("numrange", "[1.10,2.5)"),
    ("daterange", "[2027-03-04,2027-04-03);;[0044-03-15 BC,infinity]"),
    ("tsrange", "[2027-03-04 02:30,)"),
    ("tstzrange", "[2027-10-31 00:30+00,2027-10-31 01:30+00]"),
    ("oid", "4294967295"),
    ("oidvector", ";;1 2"),
    ("int2vector", ";;1 2"),
    ("tid", "(1,2)"),
    ("xid", "7"),
    ("xid8", "7"),
    ("cid", "7"),
    ("pg_lsn", "16/B374D848"),
    ("pg_snapshot", "10:20:12,14"),
    ("txid_snapshot", "10:20:12,14"),
    ("aclitem", "postgres=r/postgres"),
    ("refcursor", ";;name"),
    ("regclass", "pg_class"),
    ("regcollation", "\"C\""),
    ("regconfig", "english"),
    ("regdictionary", "simple"),
    ("regnamespace", "public"),
    ("regoper", "||/"),
    ("regoperator", "+(int4,int4)"),
    ("regproc", "now"),
    ("regprocedure", "abs(int4)"),
    ("regrole", "postgres"),
    ("regtype", "int4"),
    ("mood", ";;Glad;;a,b"),
    ("price", "-12.30"),
    ("code", ";;abc"),
    ("event", "(,,,,);;(2027-03-04,2027-10-31 01:30+00,-1 day -2 hours,0.30000000000000004,\"x y\")"),
    ("floatrange", "[0.30000000000000004,1)"),
    ("hstore", ";;a=>NULL,\"b c\"=>1"),
    ("ltree", ";;a.b"),
    ("extensions.citext", ";;MiXed"),
];

/// Each type of key, with an expression that gives distinct values for the numbers `n`.
const KEYS: &[(&str, &str)] = &[
    ("int2", "n - 9"),
    ("numeric", "(n - 9) / 7.0"),
    ("float4", "n / 7.0"),
    ("float8", "n / 7.0"),
    ("money", "(n * 1001 - 9000)::numeric"),
    ("text COLLATE \"C\"", MIXED_CASE),
    ("text COLLATE \"de-x-icu\"", MIXED_CASE),
    ("text COLLATE any_case", MIXED_CASE),
    ("extensions.citext", MIXED_CASE),
    ("text COLLATE natural_order", "'a' || n"),
    ("char(8)", MIXED_CASE),
    ("bytea", "sha256(n::text::bytea)"),
    ("uuid", "md5(n::text)"),
    ("date", "date '2027-01-01' + n * 32"),
    ("time", "time '00:00' + n * interval '1.000001 seconds'"),
    ("timestamp", "timestamp '2027-03-28 00:00' + n * interval '10 minutes'"),
    ("timestamptz", "timestamptz '2027-10-30 23:00+00' + n * interval '10 minutes'"),
    ("interval", "(n - 12) * interval '1 day 1 hour'"),
    ("inet", "inet '10.0.0.250' + n"),
    ("jsonb", "jsonb_build_object('n', n)"),
    ("date[]", "ARRAY[date '2027-01-01' + n * 32]"),
    ("floatrange", "floatrange(n / 7.0, NULL)"),
    ("price", "n / 4.0"),
];

const MIXED_CASE: &str = "(ARRAY['a', 'B', 'ä', 'A', 'b'])[n % 5 + 1] || n";

const SETTINGS: &[(&str, &[&str])] = &[
    ("TimeZone", &["UTC", "Europe/Berlin", "Asia/Kolkata", "America/St_Johns"]),
    ("DateStyle", &["ISO, MDY", "SQL, DMY", "German", "Postgres, MDY"]),
    ("IntervalStyle", &["postgres", "sql_standard", "iso_8601", "postgres_verbose"]),
    ("default_transaction_isolation", &["read committed", "repeatable read", "serializable"]),
    ("extra_float_digits", &["1", "0", "-5"]),
    ("bytea_output", &["hex", "escape"]),
    ("array_nulls", &["on", "off"]),
    ("standard_conforming_strings", &["on", "off"]),
];

/// `C` and the euro have two decimal places, and the Icelandic króna has none.
const MONETARY_LOCALES: [&str; 3] = ["C", "de_DE", "is_IS"];

struct Table {
    name: String,
    key_type: &'static str,
    key_expression: &'static str,
    columns: Vec<Column>,
}

struct Column {
    ty: String,
    expressions: Vec<String>,
}

/// Returns a column of the type and one of arrays of it.
fn create_columns(ty: &str, values: &str) -> [Column; 2] {
    let build_expression = |value: &str| match value.strip_prefix('=') {
        Some(expression) => format!("({expression})::{ty}"),
        None => format!("$value${value}$value$::{ty}"),
    };
    let scalars: Vec<_> = values.split(";;").map(build_expression).chain([format!("NULL::{ty}")]).collect();
    let array = if ty.ends_with("vector") && ty != "tsvector" {
        "NULL".to_owned()
    } else {
        format!("ARRAY[{}]", scalars.join(", "))
    };
    let arrays = vec![array, "'{}'".to_owned(), "NULL".to_owned()];
    [Column { ty: ty.to_owned(), expressions: scalars }, Column { ty: format!("{ty}[]"), expressions: arrays }]
}

impl Table {
    fn with_columns(name: &str, columns: Vec<Column>) -> Self {
        Self { name: name.to_owned(), key_type: "int", key_expression: "n", columns }
    }

    fn list_columns(&self, format: impl Fn(usize, &Column) -> String) -> String {
        self.columns.iter().enumerate().map(|(index, column)| format!(", {}", format(index, column))).collect()
    }

    fn build_create_sql(&self) -> String {
        let columns = self.list_columns(|index, column| format!("c{index} {}", column.ty));
        format!("DROP TABLE IF EXISTS {0}; CREATE TABLE {0} (id {1} PRIMARY KEY{columns});", self.name, self.key_type)
    }

    fn build_keys_sql(&self) -> String {
        let Self { name, key_type, key_expression, .. } = self;
        format!("INSERT INTO {name} (id) SELECT ({key_expression})::{key_type} FROM generate_series(1, {ROW_COUNT}) n;")
    }

    /// Every expression of a column is used, starting at a random row.
    fn build_fill_sql(&self, random: &mut Rng) -> String {
        if self.columns.is_empty() {
            return self.build_keys_sql();
        }
        let offsets: Vec<_> = self.columns.iter().map(|_| random.usize(..ROW_COUNT)).collect();
        let build_row = |row: usize| {
            let pick = |index: usize, column: &Column| {
                column.expressions[(row + offsets[index]) % column.expressions.len()].clone()
            };
            format!("({row}{})", self.list_columns(pick))
        };
        format!("INSERT INTO {} VALUES {};", self.name, (1..=ROW_COUNT).map(build_row).collect::<Vec<_>>().join(", "))
    }

    /// Amounts of money are compared as numbers, as their text depends on the locale.
    fn assert_equal(&self, source: &Database, target: &Database) {
        let print = |name: &str, ty: &str| match ty {
            "money" => format!("{name}::numeric::numeric(30, 2)"),
            "money[]" => format!("{name}::numeric[]::numeric(30, 2)[]"),
            _ => name.to_owned(),
        };
        let columns = self.list_columns(|index, column| print(&format!("c{index}"), &column.ty));
        let select = format!("SELECT ROW({}{columns}) FROM {} ORDER BY id", print("id", self.key_type), self.name);
        let [expected, actual] =
            [source, target].map(|database| database.run(&format!("{CANONICAL_SETTINGS}{select}")));
        let common_length = expected.chars().zip(actual.chars()).take_while(|(left, right)| left == right).count();
        let excerpt = |text: &str| text.chars().skip(common_length.saturating_sub(60)).take(160).collect::<String>();
        assert!(expected == actual, "{} {}:\n{}\n{}", self.name, self.key_type, excerpt(&expected), excerpt(&actual));
    }

    fn build_step(&self, mode: &str, random: &mut Rng) -> String {
        let name = &self.name;
        let writer = match mode {
            "statement" => {
                format!(
                    "statement = 'INSERT INTO {name} VALUES (:id{})'",
                    self.list_columns(|index, _| format!(":c{index}"))
                )
            }
            _ => format!("table = '{name}', mode = '{mode}'"),
        };
        format!(
            "[[step]]\nname = '{name}'\nchunk-size = {}\nreader = {{ plugin = 'sql', database = 'source', table = '{name}' }}\n\
             writer = {{ plugin = 'sql', database = 'ledger', {writer} }}\n",
            random.usize(5..16)
        )
    }
}

/// Returns the monetary locale that it has chosen.
fn randomize_settings(database: &Database, random: &mut Rng) -> &'static str {
    let locale = *random.choice(&MONETARY_LOCALES).unwrap();
    let locale_name = if locale == "C" { locale.to_owned() } else { SHARED.install_monetary_locale(locale) };
    let chosen = SETTINGS.iter().map(|(name, values)| (*name, *random.choice(*values).unwrap()));
    let statements: String = chosen
        .chain([("lc_monetary", locale_name.as_str())])
        .map(|(name, value)| format!("ALTER DATABASE {} SET {name} = '{value}';", database.name()))
        .collect();
    println!("{statements}");
    database.run(&statements);
    locale
}

/// Returns the columns of all types, after checking that the server has no other type that can be stored.
fn create_all_columns(database: &Database) -> Vec<Column> {
    let mut columns: Vec<_> = VALUES.iter().flat_map(|(ty, values)| create_columns(ty, values)).collect();
    // Multiranges exist from version 14 on.
    for ty in database.run("SELECT typname FROM pg_type WHERE typtype = 'm'").split_whitespace() {
        let (_, ranges) = VALUES.iter().find(|(range, _)| *range == ty.replace("multi", "")).unwrap();
        columns.extend(create_columns(ty, &format!("{{}};;{{{}}}", ranges.replace(";;", ","))));
    }
    let covered: Vec<_> = columns.iter().map(|column| format!("'{}'::regtype", column.ty)).collect();
    let uncovered = database.run(&format!(
        "SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm')
            AND typname !~ '^_' AND typcategory <> 'Z' AND oid <> ALL (ARRAY[{}]::oid[])
            AND typname NOT IN ('money', 'gtsvector', 'pg_node_tree', 'pg_ndistinct', 'pg_dependencies', 'pg_mcv_list')",
        covered.join(", ")
    ));
    assert_eq!(uncovered, "", "VALUES lacks these types");
    columns
}

fn check_seed(seed: u64, place: &Place, source: &Database, target: &Database) {
    let mut random = Rng::with_seed(seed);
    let pool_mode = [None, Some(PoolMode::Transaction), Some(PoolMode::Session)][seed as usize % 3];
    let mode = ["insert", "upsert", "update", "statement"][seed as usize % 4];
    println!("seed {seed}: {mode}, pooling {pool_mode:?}");
    let [source_locale, target_locale] = [source, target].map(|database| randomize_settings(database, &mut random));

    let mut tables = vec![Table::with_columns("all_types", create_all_columns(source))];
    // The default seeds cover each key twice.
    for (index, (key_type, key_expression)) in
        KEYS.iter().enumerate().filter(|(index, _)| index % 3 == seed as usize / 2 % 3)
    {
        tables.push(Table { name: format!("key{index}"), key_type, key_expression, columns: Vec::new() });
    }
    // These two come last, because a different currency may fail them.
    let [amounts, amount_arrays] =
        create_columns("money", "=-1234567.89::numeric;;=round(random() * 1e6)::numeric / 100");
    tables.push(Table::with_columns("amounts", vec![amounts]));
    tables.push(Table::with_columns("amount_arrays", vec![amount_arrays]));

    let mut source_sql = format!("{CANONICAL_SETTINGS} SELECT setseed({});", random.f64());
    let mut target_sql = CANONICAL_SETTINGS.to_owned();
    let mut job = format!("name = 'seed{seed}'\n");
    for table in &tables {
        let mode = if mode == "update" && table.columns.is_empty() { "upsert" } else { mode };
        source_sql += &(table.build_create_sql() + &table.build_fill_sql(&mut random));
        target_sql += &table.build_create_sql();
        if mode == "update" {
            target_sql += &table.build_keys_sql();
        }
        job += &table.build_step(mode, &mut random);
    }
    // The settings must be in effect before the server parses the other statements.
    for (database, sql) in [(source, source_sql), (target, target_sql)] {
        let mut client = database.connect();
        client.run(CANONICAL_SETTINGS);
        client.run(&sql);
    }

    let pgbouncer = pool_mode.map(PgBouncer::start);
    let [source_url, target_url] = [source, target]
        .map(|database| pgbouncer.as_ref().map_or(database.url.clone(), |pooler| pooler.get_url(database)));
    let line = format!("run job.toml --database source={source_url} --database ledger={target_url}");
    let outcome = place.write("job.toml", job).json(&line);
    let steps = outcome.json["steps"].as_array().expect(&outcome.stderr);
    let completed_count = steps.iter().filter(|step| step["status"] == "COMPLETED").count();
    for table in &tables[..completed_count] {
        table.assert_equal(source, target);
    }
    match tables.get(completed_count).map(|table| table.name.as_str()) {
        None => outcome.completes(),
        Some("amounts") if target_locale == "is_IS" && source_locale != "is_IS" => outcome.fails("decimal places"),
        Some("amount_arrays") if source_locale != target_locale => outcome.fails("invalid input syntax"),
        Some(name) => panic!("the copy of {name} failed: {}", outcome.stderr),
    };
}

#[test]
fn a_copy_equals_its_source_or_fails_with_the_cause() {
    let (place, target) = Place::with_repository(None).with_ledger(true, CREATE_TYPES);
    let (_source_owner, source) = Place::with_repository(None).with_ledger(true, CREATE_TYPES);
    let seeds = std::env::var("DIFFERENTIAL").unwrap_or(DEFAULT_SEEDS.to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        check_seed(seed, &place, &source, &target);
    }
}
