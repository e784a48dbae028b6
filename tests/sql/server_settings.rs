//! The locale, time zone and isolation level of a PostgreSQL database, and definitions that change values.

use super::{INSERTS, filled, sql};
use crate::support::{Place, SHARED, wait_until};

const TEXT_READER: &str = "reader = { plugin = \"csv\", input = \"in.csv\" }\n";

#[test]
fn money_keeps_its_amount_in_every_locale() {
    let (place, ledger) = Place::new().with_ledger(true, "CREATE TABLE t (id int PRIMARY KEY, amount money)");
    ledger.set_default("lc_monetary", &SHARED.install_monetary_locale("de_DE"));
    place.write("in.csv", "id,amount\n1,12.34\n2,-1000.50\n3,\"1.000,25 €\"\n4,7\n");
    for writer in [INSERTS, &sql("writer", r#"statement = "INSERT INTO t VALUES (:id, :amount)""#)] {
        ledger.run("TRUNCATE t");
        place.step(&format!("{TEXT_READER}{writer}")).json("run job.toml --new").completes();
        assert_eq!(ledger.run("SELECT amount::numeric FROM t ORDER BY id"), "12.34 -1000.50 1000.25 7.00");
    }
    place.step(&sql("reader", r#"table = "t""#)).json("run job.toml --new").completes();
    assert_eq!(place.read("out.csv"), "id,amount\n1,12.34\n2,-1000.50\n3,1000.25\n4,7.00\n");

    // The Icelandic króna has no minor unit.
    ledger.set_default("lc_monetary", &SHARED.install_monetary_locale("is_IS"));
    ledger.run("TRUNCATE t");
    place.step(&format!("{TEXT_READER}{INSERTS}\nskip = {{ limit = 3 }}")).json("run job.toml --new").completes();
    assert_eq!(ledger.run("SELECT id, amount::numeric FROM t"), "4,7");
}

#[test]
fn sql_and_local_times_use_the_time_zone_of_the_database() {
    let columns = "id int PRIMARY KEY, at timestamptz, zone text DEFAULT current_setting('TimeZone')";
    let (place, ledger) = Place::new().with_ledger(true, &format!("CREATE TABLE t ({columns})"));
    ledger.set_default("TimeZone", "Europe/Berlin");
    place.write("in.csv", "id,at\n1,2027-01-14 00:30\n2,2027-01-14T00:30Z\n3,14 Jan 2027\n4,2027-01-15 00:30+01\n");
    place.step(&format!("{TEXT_READER}{INSERTS}")).run().completes();
    let reader = sql("reader", r#"table = "t", where = "at::date = date '2027-01-14'""#);
    place.step(&format!("{reader}chunk-size = 1")).json("run job.toml --new").completes();
    assert_eq!(
        place.read("out.csv"),
        "id,at,zone\n1,2027-01-13T23:30:00Z,Europe/Berlin\n2,2027-01-14T00:30:00Z,Europe/Berlin\n\
         3,2027-01-13T23:00:00Z,Europe/Berlin\n"
    );
}

#[test]
fn a_serializable_default_disturbs_neither_jobs_nor_the_repository() {
    let mut place = Place::with_repository(Some(SHARED.database()));
    place.ledger = place.repository.clone();
    let ledger = place.history();
    ledger.run(super::TABLE);
    ledger.set_default("default_transaction_isolation", "serializable");
    // While this transaction is open, the server keeps the predicate locks of all that overlap it.
    let mut other = ledger.connect();
    other.run("BEGIN; TABLE t");
    let writer = sql("writer", r#"statement = "INSERT INTO t VALUES (:id)""#);
    place.step(&format!("{writer}partitions = 4\nthreads = 4")).run().completes().has("/steps/0/rollbacks", 0);
    ledger.holds(1..=100);
}

#[test]
fn a_column_whose_type_changes_during_a_step_keeps_its_values() {
    for writer in [r#"table = "u""#, r#"statement = "INSERT INTO u VALUES (:id, :n)""#] {
        let setup = filled(100) + "UPDATE t SET n = 100; CREATE TABLE u (id bigint, n bigint)";
        let (place, ledger) = Place::new().with_ledger(true, &setup);
        // A row lock stops the reader in the fourth chunk, until the types have changed.
        let mut other = ledger.connect();
        other.run("BEGIN; SELECT FROM t WHERE id = 35 FOR UPDATE");
        let reader = sql("reader", r#"table = "t", columns = "n", lock = true, limits = { lock-wait = "50ms" }"#);
        let retry = "retry = { limit = 1000, wait = \"20ms\", max-wait = \"20ms\" }";
        let running = place.step(&format!("{reader}{}{retry}", sql("writer", writer))).spawn("run job.toml");
        wait_until(|| ledger.number("SELECT count(*) FROM u") == 30);
        other.run("ALTER TABLE t ALTER n TYPE real; ALTER TABLE u ALTER n TYPE double precision; COMMIT");
        running.wait().completes();
        assert_eq!(ledger.run("SELECT n, count(*) FROM u GROUP BY n"), "100,100", "{writer}");

        // Only the target changes, so the step's connection meets it in a write.
        ledger.run("TRUNCATE u; ALTER TABLE u ALTER n TYPE bigint");
        other.run("BEGIN; SELECT FROM t WHERE id = 35 FOR UPDATE");
        let running = place.spawn("run job.toml --new");
        wait_until(|| ledger.number("SELECT count(*) FROM u") == 30);
        other.run("ALTER TABLE u ALTER n TYPE double precision; COMMIT");
        running.wait().completes();
        assert_eq!(ledger.run("SELECT n, count(*) FROM u GROUP BY n"), "100,100", "{writer}");
    }
}

#[test]
fn a_value_that_its_column_would_change_fails_its_item() {
    let cases = [
        ("interval day", "2 days", "1 day 23 hours"),
        ("interval hour to minute", "01:02:00", "01:02:59"),
        ("interval", "-1 days -02:00:00", "-1 2:00:00"),
        ("varchar(3)", "ab ", "abc   "),
        ("time", "08:30:00", "08:30:00+05"),
        ("time", "08:30:00.000001", "08:30:00.0000001"),
        ("numeric(5, 2)[]", "{1.50}", "{1.505}"),
        ("varchar(2)[]", "{ab}", "{\"ab \"}"),
    ];
    let columns: Vec<_> = cases.iter().enumerate().map(|(index, (ty, ..))| format!("c{index} {ty}")).collect();
    let (place, ledger) = Place::new().with_ledger(true, &format!("CREATE TABLE t ({})", columns.join(", ")));
    ledger.set_default("IntervalStyle", "sql_standard");
    // Row N has a bad value in column N, and the last row has none.
    let mut input = (0..cases.len()).map(|index| format!("c{index}")).collect::<Vec<_>>().join(",");
    for row in 0..=cases.len() {
        let values = cases.iter().enumerate().map(|(index, (_, good, bad))| if index == row { bad } else { good });
        input += &format!(
            "\n{}",
            values.map(|value| format!("\"{}\"", value.replace('"', "\"\""))).collect::<Vec<_>>().join(",")
        );
    }
    place.write("in.csv", input).step(&format!("{TEXT_READER}{INSERTS}\nskip = {{ limit = 99 }}")).run().completes();
    assert_eq!(ledger.run("SET IntervalStyle = postgres; TABLE t"), cases.map(|(_, good, _)| good).join(","));

    ledger.run("DROP TABLE t; CREATE TABLE t (id real)");
    place.write("in.csv", "id\n16777216\n16777217\n").step(INSERTS);
    place.json("run job.toml --new").fails("16777217 has more digits than the floating-point column keeps");
}

#[test]
fn an_update_that_a_trigger_suppresses_has_matched_its_row() {
    let trigger =
        "CREATE TRIGGER z BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()";
    let (place, ledger) = Place::new().with_ledger(true, &(filled(2) + trigger));
    place.write("in.csv", "id,n\n1,0\n2,5\n3,5\n");
    let writer = sql("writer", r#"table = "t", mode = "update""#);
    place.step(&format!("{writer}skip = {{ limit = 9 }}")).run().completes().counts([3, 2, 0, 1]);
    assert_eq!(ledger.run("SELECT n FROM t ORDER BY id"), "0 5");
}

#[test]
fn keys_that_differ_only_in_case_are_one_row_where_the_column_says_so() {
    let (place, ledger) = Place::new().with_ledger(
        true,
        "CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
         CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions",
    );
    place.write("in.csv", "id,name\nab,first\naB,second\nAb,last\n");
    for ty in ["text COLLATE any_case", "extensions.citext"] {
        for mode in ["update", "upsert"] {
            let create = format!("CREATE TABLE t (id {ty} PRIMARY KEY, name text)");
            ledger.run(&format!("DROP TABLE IF EXISTS t; {create}; INSERT INTO t VALUES ('AB', '')"));
            let writer = sql("writer", &format!("table = \"t\", mode = {mode:?}"));
            place.step(&format!("{TEXT_READER}{writer}")).json("run job.toml --new").completes();
            assert_eq!(ledger.run("TABLE t"), "AB,last", "{ty}, {mode}");
        }
    }
}

#[test]
fn a_value_inside_a_composite_or_an_array_of_a_domain_is_not_rounded() {
    let (directory, ledger) = Place::new().with_ledger(
        true,
        "CREATE DOMAIN cents AS numeric(10, 2); CREATE TYPE price AS (amount numeric(10, 2), currency text);
         CREATE TABLE t (id int, price price, fees cents[], history price[])",
    );
    directory.write(
        "in.csv",
        r#"id,price,fees,history
1,"(10.5,EUR)","{1, 2.500,100}","{""(1.25,EUR)""}"
2,"(10.005,EUR)",,
3,,{1.999},
4,,,"{""(0.001,EUR)""}"
"#,
    );
    directory.step(&format!("{TEXT_READER}{INSERTS}\nskip = {{ limit = 3 }}")).run().completes().counts([4, 1, 0, 3]);
    assert_eq!(ledger.run("SELECT price::text || fees::text FROM t"), "(10.50,EUR){1.00,2.50,100.00}");
}
