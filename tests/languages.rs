//! What must hold of each SDK. `tests/conformance` has one plugin in every language:
//!
//! - Its processor passes on a field of each type, and acts on the texts `drop`, `twice`, `refuse`, `throw` and
//!   `crash`. At the end it gives an item with its count, its sum of fees and its setting `since`.
//! - Its reader takes lines such as `1;text`. Its writer gives lines such as `1|text`, and refuses the text `refuse`
//!   after writing it. Except in Rust, the line `end` ends the reader's file.
//! - With the setting `url`, its processor and its writer send two requests for each item.
//! - The processor's setting `does` selects the forms that `languages/forms.rs` tests.
//! - Its batchlet does what `does` says, and its other roles steer one job.

mod forms;
mod requests;

use std::fmt::Write;
use std::process::Command;

use crate::crashes::resume;
use crate::support::{Outcome, Place, ROOT, Web, guests, on_both};

const EVERY: &str = "id,text,whole,real,flag,amount,day,moment,blob,doc\n";
const TYPES: &str = r#"types = { id = "int", whole = "int", real = "float", flag = "bool", amount = "decimal", day = "date", moment = "timestamp", blob = "bytes", doc = "json" }"#;
const EXTREMES: &str = "\
    1,Crêpe 🥞 中文,9223372036854775807,0.1,true,99999999999999999999999999999999999999,9999-12-31,9999-12-31T23:59:59.999999Z,00ff10,\"{\"\"a\"\":[1.10,18446744073709551616]}\"\n\
    2,\"a\0b\nc\",-9223372036854775808,-1e300,false,-0.00000000000000000000000000000000000001,0001-01-01,0001-01-01T00:00:00Z,7f,null\n\
    3,x,9007199254740993,NaN,true,-18446744073709551616.50,1969-12-31,1969-12-31T23:59:59.000001Z,80,1\n\
    4,y,0,-inf,false,0.00,2027-01-02,2027-01-02T08:30:00Z,00,[]\n\
    5,z,-1,-0.0,false,1000,2024-02-29,2027-01-02T08:30:00.250Z,0a,{}\n";

/// A step whose `@LANG` is the plugin in this language.
fn step<'a>(place: &'a Place, language: &str, lines: &str) -> &'a Place {
    place.step(&lines.replace("LANG", language))
}

fn every_type_and_null_passes_unchanged(language: &str) {
    let place = Place::new();
    let reader = |types| format!("reader = {{ plugin = \"csv\", input = \"in.csv\", {types} }}\n");
    for (rows, total) in [(EXTREMES.to_owned(), 5), (format!("{EXTREMES}6,,,,,,,,,\n"), 6), (String::new(), 0)] {
        place.write("in.csv", format!("{EVERY}{rows}")).step(&reader(TYPES)).json("run job.toml --new").completes();
        let expected = place.read("out.csv") + &format!("0,,{total},,,0,2027-01-02,,,\n");
        // Text converts to the types that the plugin asks for.
        for types in [TYPES, ""] {
            let lines = reader(types) + r#"processor = { plugin = "@LANG", since = "2 Jan 2027" }"#;
            step(&place, language, &lines).json("run job.toml --new").completes();
            assert_eq!(place.read("out.csv"), expected);
        }
    }
}

fn an_error_fails_its_item_alone(language: &str) {
    let place = Place::new();
    let rows = "1,a,\"1,234.50\"\n2,drop,1\n3,twice,3\n4,refuse,1\n5,throw,1\n6,crash,1\n7,b,x\n,c,1\n9,d,-3\n";
    let lines = r#"reader = { plugin = "csv", input = "in.csv" }
        processor = { plugin = "@LANG", fee-rate = 0.015 }
        skip = { on = ["data", "plugin.trap"], limit = 9 }"#;
    step(place.write("in.csv", format!("ID,Text,Amount\n{rows}")), language, lines)
        .run()
        .completes()
        .counts([9, 5, 1, 5]);
    let written = "1,a,,,,1234.50,,,,\n3,twice,,,,3,,,,\n3,twice,,,,3,,,,\n9,d,,,,-3,,,,\n0,,3,,,18.52,,,,\n";
    assert_eq!(place.read("out.csv"), format!("{EVERY}{written}"));
    let expected = [
        (5, "data.refused", "column text: não 🙅"),
        (6, "data.invalid", "plain error"),
        (7, "plugin.trap", "a bug"),
        (8, "data.parse", "column Amount: \"x\""),
        (9, "data.missing", "it has no value"),
    ];
    for (reject, (line, kind, message)) in place.rejects(1).iter().zip(expected) {
        let has = |key: &str, text: &str| reject[key].as_str().unwrap().contains(text);
        assert!(has("source", &format!("line {line}")) && has("kind", kind) && has("message", message), "{reject}");
    }
    place.write("in.csv", "id\n1\n").json("run job.toml --new").fails("no column `text`");
    place
        .edit("job.toml", "fee-rate = 0.015", "fee-rat = 1")
        .typed("check job.toml")
        .refuses("did you mean `fee-rate`");
    place.edit("job.toml", "fee-rat = 1", "fee-rate = \"x\"").typed("check job.toml").refuses("\"x\"");
}

fn a_reader_a_processor_and_a_writer_go_on_from_their_state(language: &str) {
    let lines = r#"reader = { plugin = "@LANG", input = "*.txt" }
        processor = { plugin = "@LANG" }
        writer = [{ plugin = "@LANG", output = "out", when = { id = ["1", "2", "3", "4", "5"] } }]
        chunk-size = 2
        skip = { limit = 0 }"#;
    let place = Place::new();
    place.write("a.txt", "\u{feff}1;é\r\n2;b\r\n3;c").write("b.txt", b"4;d\nbad\n\xff\n5;e\n");
    step(&place, language, lines).run().fails("b.txt line 2: no semicolon");
    place.edit("job.toml", "limit = 0", "limit = 2").run().completes().totals([7, 5, 1, 2]);
    assert_eq!(place.read("out"), "début\n1|é\n2|b\n3|c\n4|d\n5|e\n5 lines\n");
    let rejects = place.rejects(2);
    assert!(rejects[0]["content"] == "bad" && rejects[1]["kind"] == "data.encoding", "{rejects:?}");
    place.typed("plugin test job.toml").exits(0).prints("7 records give the same result");
    place
        .edit("job.toml", "input =", "does = \"stick\", input =")
        .json("run job.toml --new")
        .fails("it never moves on");
}

fn what_a_refused_item_has_written_is_taken_back(language: &str) {
    on_both("CREATE TABLE lines (id bigint, text text)", |place, ledger| {
        for does in ["", "sql"] {
            let writer =
                format!(r#"writer = {{ plugin = "@LANG", output = "out", database = "ledger", does = "{does}" }}"#);
            place.write("in.csv", "id,text\n1,it's\n2,refuse\n3,é\n");
            step(place, language, &(writer + "\nskip = { limit = 1 }")).json("run job.toml --new").counts([3, 2, 0, 1]);
            assert_eq!(place.read("out"), "début\n1|it's\n3|é\n2 lines\n");
        }
        assert_eq!(ledger.run("SELECT text FROM lines ORDER BY id"), "it's é");
    });
}

fn batchlet(place: &Place, language: &str, more: &str) {
    step(place, language, &format!(r#"batchlet = {{ plugin = "@LANG", input = "in.csv", output = "out", {more} }}"#));
}

fn a_batchlet_saves_logs_publishes_and_copies(language: &str) {
    let place = Place::new();
    batchlet(&place, language, r#"does = "count""#);
    place.typed("plugin test job.toml").exits(0);
    assert_eq!(place.run_with("FAULT", "kill:3:write ").code, None);
    resume(&place);
    place
        .json("show 2")
        .has("/steps/0/exit_status", "DONE")
        .has("/steps/0/published/first", "id")
        .has("/steps/0/commits", 1);
    assert_eq!((place.read("out"), place.logged(2)), ("1\n2\n3\n".to_owned(), vec!["counted".to_owned()]));

    let bytes: Vec<_> = (0..=255).cycle().take(100_000).collect();
    batchlet(place.write("in.csv", &bytes), language, r#"does = "copy""#);
    place.json("run job.toml --new").completes();
    assert!(std::fs::read(place.path("out")).unwrap() == bytes);
}

fn sql_takes_and_gives_every_type(language: &str) {
    let table = "(id bigint, text text, whole bigint, real float8, flag boolean, amount numeric, day date, moment timestamptz, \
        blob bytea, doc text)";
    let setup = format!(
        "CREATE TABLE lines (id bigint PRIMARY KEY, text text); CREATE TABLE every {table}; CREATE TABLE copies {table};
         INSERT INTO every (id) VALUES (1);
         INSERT INTO every VALUES (2, 'é', 9007199254740993, 0.1, true, 12.25, '2027-01-02', '2027-01-02T08:30:00Z', NULL, '[1]')"
    );
    on_both(&setup, |place, ledger| {
        batchlet(place, language, r#"does = "sql", database = "ledger""#);
        place.run().completes();
        assert_eq!(
            place.read("out"),
            format!("{} 1\n1 z\n2 é\n", if ledger.is_sqlite() { "sqlite" } else { "postgresql" })
        );
        let same = "SELECT count(*) FROM (SELECT id, text, whole, real, flag, amount, day, doc FROM every
            INTERSECT SELECT id, text, whole, real, flag, amount, day, doc FROM copies) AS same";
        assert_eq!(ledger.number(same), 2);
        assert!(ledger.run("SELECT CAST(moment AS text) FROM copies WHERE id = 2").contains("08:30:00"));
    });
}

fn it_reaches_its_origins_secrets_and_commands(language: &str) {
    let (place, web) = (Place::new(), Web::start(|_| "201 Created\r\nLink: x\r\nlink: y".to_owned()));
    place.write("batchbox.toml", "secrets = { token = \"s3cr3t\" }\ncommands = { echo = [\"echo\", \"-n\"] }");
    batchlet(
        &place,
        language,
        &format!(r#"does = "{0}", http = "{0}", secrets = "token", commands = "echo""#, web.origin),
    );
    Outcome::of(place.command("run job.toml").env("NO_PROXY", "127.0.0.1")).completes();
    assert_eq!(place.read("out"), "201 x, y answer job.grant 0 a b");
    let [request] = &web.requests()[..] else { panic!() };
    assert!(
        request.contains("x-token: s3cr3t") && request.contains("x-key: ") && request.ends_with("héllo"),
        "{request}"
    );
}

fn it_reaches_its_queue(language: &str) {
    let place = Place::new();
    let _nats = crate::queues::bind(&place);
    batchlet(&place, language, r#"does = "queue", queue = "bus""#);
    place.run().completes();
    assert_eq!(place.read("out"), "1 1 1 pay.a héllo");
}

fn its_other_roles_steer_a_job(language: &str) {
    let job = r#"name = "test"
        [[step]]
        name = "work"
        reader = { plugin = "csv", input = "${partition.file}.csv" }
        processor = { plugin = "@LANG" }
        checkpoint-policy = { plugin = "@LANG" }
        listeners = [{ plugin = "@LANG" }]
        partitions = { partitioner = { plugin = "@LANG" }, reducer = { plugin = "@LANG" } }
        skip = { limit = 1 }
        [[step]]
        name = "decide"
        decider = { plugin = "@LANG" }"#;
    let place = Place::new();
    place.write("a.csv", "id,text\n1,a\n").write("b.csv", "id,text\n1,refuse\n".to_owned() + &"2,b\n".repeat(7));
    // The second partition's chunks have 3, 4 and 1 records.
    place.job(&job.replace("LANG", language)).run().completes().steps("work:1 b 3 1").has("/exit_status", "work 9 7");
    assert_eq!(place.logged(1), ["data.refused in 1"]);
}

fn f39_long_and_varied_text_passes_unchanged_in_level_memory(language: &str) {
    let (place, mut random, mut rows) = (Place::new(), fastrand::Rng::with_seed(39), String::new());
    let letters = ["a", "Z", " ", "é", "ß", "中", "🥞", "\u{1}", "\\", "e\u{301}"];
    for id in 1..=10_000 {
        let length = if id % 100 == 0 { 20_000 } else { random.usize(1..1000) };
        let text: String = (0..length).map(|_| letters[random.usize(..letters.len())]).collect();
        writeln!(rows, "{id},<{text}>,,,,,,,{},", "c3".repeat(length)).unwrap();
    }
    let lines = format!(
        "reader = {{ plugin = \"csv\", input = \"in.csv\", {TYPES} }}
         processor = {{ plugin = \"@LANG\", limits = {{ memory = \"64 MiB\" }} }}"
    );
    step(place.write("in.csv", format!("{EVERY}{rows}")), language, &lines)
        .run()
        .completes()
        .has("/steps/0/commits", 1000);
    assert!(place.read("out.csv") == format!("{EVERY}{rows}0,,10000,,,0,,,,\n"));
}

/// `LEAK_TEST_FILES=1000` passes five million items, which reveals a leak of 14 bytes for each.
fn f39_many_items_pass_under_a_memory_limit(language: &str) {
    let file_count = std::env::var("LEAK_TEST_FILES").map_or(200, |count| count.parse().unwrap());
    let place = Place::new();
    let rows = "id,account,booked,amount,currency,merchant,status\n".to_owned()
        + &"1,A,2027-01-02,1.00,EUR,m,VOID\n".repeat(4999);
    place.write("in.csv", rows + "2,B,2027-01-02,3.00,EUR,é,BOOKED\n");
    for copy in 0..file_count {
        place.write(&format!("all/{copy}.csv"), place.read("in.csv"));
    }
    let sample = format!("settle-{language}").replace("-rust", "");
    let lines = r#"reader = { plugin = "csv", input = "all/*.csv" }
        processor = { plugin = "@LANG", fee-rate = "0.015", limits = { memory = "64 MiB" } }
        chunk-size = 1000"#;
    step(&place, &sample, lines).run().completes().counts([5000 * file_count, file_count, 4999 * file_count, 0]);
}

fn a_new_plugin_builds_runs_and_passes_its_tests(language: &str) {
    let place = Place::new();
    place.typed(&format!("plugin new my-fees --lang {language}")).exits(0);
    Outcome::of(place.command("plugin build my-fees").env("CARGO_TARGET_DIR", guests())).exits(0);
    place.json("run my-fees/job.toml").completes();
    assert!(
        place
            .read("my-fees/charged.csv")
            .ends_with("amount,fee\n1,AC00731942,1250.00,18.75\n2,AC48210077,89.90,1.35\n3,AC90315568,3.00,0.04\n")
    );
    place.typed("plugin test my-fees").exits(0).prints("18.75");
    place.typed(&format!("plugin new my-fees --lang {language}")).refuses("is not empty");
    let (tests, missing) = match language {
        "rust" => ("cargo check --tests", "rustup target add"),
        "go" => ("go test", "`go` is missing: install version 1.27"),
        "js" => ("npm test", "`node` is missing: install version 26"),
        _ => (".venv/bin/python -m unittest", "`python3` is missing: install version 3.15"),
    };
    let mut shell = Command::new("sh");
    Outcome::of(shell.args(["-c", tests]).current_dir(place.path("my-fees")).env("CARGO_TARGET_DIR", guests()))
        .exits(0);
    Outcome::of(place.command("plugin build my-fees").env("PATH", "").env_remove("RUSTC")).refuses(missing);
}

#[test]
fn a_file_stays_ended_wherever_the_chunk_ends() {
    for (language, size) in
        ["rust", "go", "js", "python"].into_iter().flat_map(|language| [(language, 1), (language, 10)])
    {
        let place = Place::new();
        place.write("a.txt", "1;a\nend\n2;b\n").write("b.txt", "3;c\nend\n4;d\n");
        let lines = format!("reader = {{ plugin = \"@LANG\", input = \"*.txt\" }}\nchunk-size = {size}");
        step(&place, language, &lines).run().completes();
        assert_eq!(place.read("out.csv"), "id,text\n1,a\n3,c\n", "{language}");
    }
}

#[test]
fn in_go_an_error_that_wraps_eof_ends_no_file() {
    let place = Place::new();
    step(place.write("a.txt", "1;a\ncut\n2;b\n"), "go", r#"reader = { plugin = "@LANG", input = "a.txt" }"#)
        .run()
        .fails("no answer: EOF");
}

#[test]
fn a_policy_may_ask_for_more_records_than_the_host_counts() {
    for language in ["go", "js", "python"] {
        let place = Place::new();
        step(&place, language, r#"checkpoint-policy = { plugin = "@LANG" }"#)
            .run()
            .completes()
            .has("/steps/0/commits", 10);
    }
}

#[test]
fn a_stuck_reader_names_its_record() {
    for language in ["go", "js", "python"] {
        let place = Place::new();
        step(&place, language, r#"reader = { plugin = "@LANG", input = "in.csv", does = "stick" }"#)
            .run()
            .fails("record 1: it never moves on");
    }
}

#[test]
fn a_batchlet_copies_more_bytes_than_its_memory_holds() {
    let place = Place::new();
    // A part that is no UTF-8, and a part that is.
    let bytes: Vec<u8> = (0..=255).cycle().take(64 << 20).chain("aé".repeat(1 << 20).bytes()).collect();
    place.write("in.csv", &bytes);
    for language in ["go", "js", "python"] {
        batchlet(&place, language, r#"does = "copy", limits = { memory = "64 MiB" }"#);
        place.json("run job.toml --new").completes();
        assert!(std::fs::read(place.path("out")).unwrap() == bytes, "{language}");
    }
}

#[test]
fn a_python_batchlet_binds_more_bytes_than_its_memory_holds() {
    let (place, _) = Place::new().with_ledger(false, "CREATE TABLE unused (id bigint)");
    batchlet(&place, "python", r#"does = "blobs", database = "ledger", limits = { memory = "48 MiB" }"#);
    place.run().completes();
}

#[test]
fn python_inserts_an_int_among_decimals() {
    let (place, ledger) = Place::new().with_ledger(false, "CREATE TABLE amounts (amount numeric)");
    batchlet(&place, "python", r#"does = "mixed", database = "ledger""#);
    place.run().completes();
    assert_eq!(ledger.number("SELECT count(*) FROM amounts WHERE amount IN (1, 2.5)"), 2);
}

#[test]
fn js_names_the_field_with_half_of_a_character() {
    let place = Place::new();
    step(place.write("in.csv", "id,text\n1,a\n2,🥞\n"), "js", r#"processor = { plugin = "@LANG" }"#)
        .run()
        .fails("column text: the text has half of a character");
}

#[test]
fn the_js_and_python_sdks_pass_their_unit_tests() {
    let (mut node, mut python) = (Command::new("node"), Command::new("python3"));
    Outcome::of(node.args(["--test", "tests/conformance/js/sdk.test.js"]).current_dir(&*ROOT)).exits(0);
    python.args(["-B", "-m", "unittest", "test_sdk"]).env("PYTHONPATH", ROOT.join("guest-sdk/python"));
    Outcome::of(python.current_dir(ROOT.join("tests/conformance/python"))).exits(0);
}

macro_rules! suite {
    ($($language:ident),* => $tests:tt) => {$(
        mod $language {
            suite!($language: $tests);
        }
    )*};
    ($language:ident: [$($test:ident,)*]) => {$(
        #[test]
        fn $test() {
            super::$test(stringify!($language));
        }
    )*};
}

suite!(rust, go, js, python => [
    every_type_and_null_passes_unchanged,
    an_error_fails_its_item_alone,
    a_reader_a_processor_and_a_writer_go_on_from_their_state,
    what_a_refused_item_has_written_is_taken_back,
    a_batchlet_saves_logs_publishes_and_copies,
    sql_takes_and_gives_every_type,
    it_reaches_its_origins_secrets_and_commands,
    it_reaches_its_queue,
    its_other_roles_steer_a_job,
    f39_long_and_varied_text_passes_unchanged_in_level_memory,
    f39_many_items_pass_under_a_memory_limit,
    a_new_plugin_builds_runs_and_passes_its_tests,
]);
