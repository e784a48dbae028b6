//! Reading job files, and refusing wrong ones.

use crate::support::{Place, READER, WRITER, ids};

#[test]
fn rule_7_all_faults_are_shown_at_once_with_their_lines_and_nothing_runs() {
    let place = Place::new();
    place.job(
        r#"name = "test"
        [parameters]
        day = { type = "date" }
        [[step]]
        name = "a"
        batchlet = { plugin = "@receipt", input = "in.csv", output = "ran.txt" }
        [[step]]
        name = "a"
        chunksize = 5
        reader = { plugin = "csv", input = "${inptu}", delimeter = ";", types = { id = "integer" } }
        processor = [{ plugin = "csv" }, { plugin = "@settle" }, { plugin = "@settle", fee-rate = "much" }]
        writer = [{ plugin = "cvs" }, { plugin = "csv", bom = "perhaps", limits = { time = 5 } }]
        skip = { on = ["io"] }"#,
    );
    let refused = place.run().exits(2).has("/status", "REFUSED");
    let faults: Vec<_> = refused.stderr.split("\nerror: ").skip(1).collect();
    let expected = [
        (3, "the parameter `day` has no default; give it as day=VALUE"),
        (8, "there is a step named `a` already"),
        (9, "unknown key `chunksize`; did you mean `chunk-size`?"),
        (10, "unknown parameter `inptu`"),
        (10, "unknown setting `delimeter`; did you mean `delimiter`?"),
        (10, "`integer` is not a type"),
        (11, "it is not a processor; it is a reader and a writer"),
        (11, "the setting `fee-rate` is missing"),
        (11, "\"much\" is not a number"),
        (12, "nor a standard plugin"),
        (12, "the writer csv needs `output`"),
        (12, "\"perhaps\" is not of type \"boolean\""),
        (12, "expected a time such as"),
        (13, "`limit` is missing"),
        (13, "`io` errors are never skipped or retried"),
    ];
    assert_eq!(faults.len(), expected.len(), "{}", refused.stderr);
    for (fault, (line, message)) in faults.iter().zip(expected) {
        assert!(fault.contains(message) && fault.contains(&format!("job.toml:{line}:")), "{fault}");
    }
    assert!(!place.has("ran.txt"));
    place.json("list").has("", serde_json::json!([]));
}

#[test]
fn each_wrong_file_has_its_message() {
    let place = Place::new();
    let step = |lines: &str| format!("name = \"j\"\n[[step]]\nname = \"s\"\n{lines}");
    for (text, message) in [
        ("name = \"j\"\nname = \"k\"".to_owned(), "job.toml:2:1"),
        (String::new(), "`name` is missing"),
        ("name = \"j\"\nstep = []".to_owned(), "at least one step"),
        ("name = \"j\"\nstep = 5".to_owned(), "expected a table"),
        (format!("a = {}", "[".repeat(100_000)), "job.toml:1:"),
        (step(""), "a step needs a `reader` or a `batchlet`"),
        (step(&format!("{READER}\nbatchlet = {{ plugin = \"csv\" }}")), "a batchlet step has no `reader`"),
        (step(&format!("{READER}\nchunk-size = 0")), "expected a whole number from 1"),
        (step(&format!("{READER}\nchunk-size = 99999999999999999999")), "out of range"),
        (step(&format!("{READER}\nchunk-size = \"${{oops\"")), "`${` is not closed"),
        (step(&READER.replace("input", "inptu")), "did you mean `input`?"),
        (step(&READER.replace("types", "date-order = \"ydm\", types")), "\"ydm\" is not one of"),
        (
            step(&format!("{READER}\n{WRITER}\nskip = {{ limit = 1, rejects = \"out.csv\" }}")),
            "another output of this step",
        ),
    ] {
        place.write("job.toml", text).typed("check job.toml").refuses(message);
    }
    place.write("job.toml", vec![b'#'; 17 << 20]).typed("check job.toml").refuses("larger than the 16 MiB");
    place.typed("check none.toml").refuses("cannot read the job file none.toml");
}

const ECHO: &str = r#"name = "test"
    [parameters]
    text = { default = "" }
    n = { type = "int", default = 1 }
    amount = { type = "decimal", default = "${n}.50" }
    [[step]]
    name = "work"
    batchlet = { plugin = "@probe", then = "${text}|${n}|${amount}|$${n}", count = "${n}", kind = "${n}" }"#;

#[test]
fn a_parameter_is_normalised_and_stays_text() {
    let place = Place::new();
    place.job(ECHO).json("run job.toml n=007").completes().steps("work:|7|7.5|${n}");
    place
        .json(r#"run job.toml 'text=${n}", fail = [1] } # =' amount=1,234.50"#)
        .completes()
        .steps(r#"work:${n}", fail = [1] } # =|1|1234.5|${n}"#);
    place.json("run job.toml n=x").refuses("the parameter `n`: \"x\" is not a number");
    place.json("run job.toml txet=1").refuses("no parameter `txet`; did you mean `text`?");
    place.json("run job.toml n=1 n=2").refuses("is given twice");
}

#[test]
fn paths_in_the_file_start_at_the_file_and_those_on_the_command_line_at_the_current_folder() {
    let place = Place::new();
    let job = "name = \"j\"\r\n[parameters]\r\nfrom = { type = \"path\", default = \"in.csv\" }\r\n[[step]]\r\nname = \"s\"\r\n";
    place
        .write("jobs/job.toml", format!("\u{feff}{job}{}\r\n{WRITER}\r\n", READER.replace("in.csv", "${from}")))
        .write("jobs/in.csv", ids(1..=2));
    place.json("run jobs/job.toml").completes();
    assert_eq!(place.read("jobs/out.csv"), ids(1..=2));
    place.json("run jobs/job.toml from=in.csv").completes();
    assert_eq!(place.read("jobs/out.csv"), ids(1..=100));
}

#[test]
fn a_decimal_setting_keeps_digits_that_a_float_would_lose() {
    let place = Place::new();
    place.write("in.csv", "id,account,booked,amount,currency,merchant,status\n1,a,2027-01-02,1.00,EUR,m,BOOKED\n");
    place.step(r#"processor = { plugin = "@settle", fee-rate = 0.00500000000000000000001 }"#).run().completes();
    assert!(place.read("out.csv").contains(",1.00,0.01,"));
}

#[test]
fn a_published_null_stays_null_in_sql_and_in_json() {
    let web = crate::support::Web::start(|_| "200 OK".into());
    crate::support::on_both("CREATE TABLE t (x bigint, note text)", |place, ledger| {
        place.job(&format!(
            r#"name = "test"
            [[step]]
            name = "sum"
            batchlet = {{ plugin = "sql", database = "ledger", query = "SELECT max(x) AS x, max(note) AS note FROM t" }}
            [[step]]
            name = "store"
            batchlet = {{ plugin = "sql", database = "ledger", run = "INSERT INTO t VALUES (${{steps.sum.x}}, ${{steps.sum.note}})" }}
            [[step]]
            name = "send"
            batchlet = {{ plugin = "http", http = "{0}", url = "{0}", json = {{ x = "${{steps.sum.x}}" }} }}"#,
            web.origin
        ));
        place.run().completes();
        assert_eq!(ledger.number("SELECT count(*) FROM t WHERE x IS NULL AND note IS NULL"), 1);
    });
    assert!(web.requests().len() == 2 && web.requests().iter().all(|request| request.ends_with(r#"{"x":null}"#)));
}

#[test]
fn a_published_null_is_empty_text_unless_it_has_a_fallback() {
    let (place, _ledger) = Place::new().with_ledger(false, "CREATE TABLE t (x int)");
    place.write("in.csv", ids([1])).job(&format!(
        r#"name = "test"
        [[step]]
        name = "sum"
        batchlet = {{ plugin = "sql", database = "ledger", query = "SELECT sum(x) AS total FROM t" }}
        [[step]]
        name = "write"
        {READER}
        writer = {{ plugin = "csv", output = "a${{steps.sum.total}}b${{steps.sum.total:-0}}.csv" }}"#
    ));
    place.run().completes();
    assert_eq!(place.read("ab0.csv"), ids([1]));
    place.edit("job.toml", "total}b", "missing}b").json("run job.toml --new").fails("has published no `missing`");
}
