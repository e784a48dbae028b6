//! The standard file formats.

use std::fs;
use std::process::Command;

use crate::crashes::resume;
use crate::support::{Outcome, Place, ROOT};

pub const TYPES: &str = r#"types = { id = "int", amount = "decimal(2)", booked = "date" }"#;
const FIELDS: &str = r#"fields = [{ name = "id", width = 4, type = "int" }, { name = "name", width = 20 },
    { name = "amount", width = 9, implied = 2 }, { name = "booked", width = 10, type = "date" }]"#;

/// Each plugin, with the settings of its writer and of its reader.
pub const FORMATS: [(&str, &str, &str); 7] = [
    ("csv", "", TYPES),
    ("jsonl", "", TYPES),
    ("json", "", TYPES),
    ("xml", "", TYPES),
    ("fixed", FIELDS, FIELDS),
    ("xlsx", "", TYPES),
    ("parquet", "", ""),
];

pub fn table(plugin: &str, key: &str, file: &str, settings: &str) -> String {
    format!(r#"{{ plugin = "{plugin}", {key} = "{file}", {settings} }}"#)
}

pub fn reader(plugin: &str, file: &str, settings: &str) -> String {
    format!("reader = {}\n", table(plugin, "input", file, settings))
}

pub fn writer(plugin: &str, file: &str, settings: &str) -> String {
    format!("writer = {}\n", table(plugin, "output", file, settings))
}

fn anew(place: &Place, lines: &str) -> Outcome {
    place.step(lines).json("run job.toml --new")
}

/// With `count` awkward items in `in.csv`.
fn awkward(count: u32) -> Place {
    let place = Place::new();
    place.write("in.csv", awkward_rows(count));
    place
}

pub fn awkward_rows(count: u32) -> String {
    let row = |id: u32| {
        let name = ["\"a, \"\"b\"\" <c> & d\"", "René 漢", "=1+1", "007"][id as usize % 4];
        let amount = if id.is_multiple_of(7) { String::new() } else { format!("{}.{:02}", 30 - id as i32, id % 100) };
        format!("{id},{name},{amount},2027-01-{:02}\n", id % 28 + 1)
    };
    "id,name,amount,booked\n".to_owned() + &(1..=count).map(row).collect::<String>()
}

/// The restart kit. The step of `lines` is cut short after each of its chunks of 10 in turn, and must end
/// with the bytes of a run in one chunk. Its items have the ids 1 to `count`.
pub fn survives_restarts(place: &Place, lines: &str, outputs: &[&str], count: i64) {
    let bytes = || outputs.iter().map(|output| fs::read(place.path(output)).unwrap()).collect::<Vec<_>>();
    let step = |fail: &str| format!("processor = {{ plugin = \"@pure\", fail = [{fail}] }}\n{lines}");
    let whole = anew(place, &format!("chunk-size = 1000\n{}", step(""))).completes();
    let expected = bytes();
    outputs.iter().for_each(|output| fs::remove_file(place.path(output)).unwrap());
    place.lose_repository();
    let mut restarts = 0;
    for id in (5..=count).step_by(10) {
        let outcome = place.step(&step(&id.to_string())).run();
        assert!(outcome.code == Some(1) && outcome.stderr.contains("will not do"), "{lines}: {}", outcome.stderr);
        assert!(!outputs.iter().any(|output| place.has(output)), "{lines}");
        restarts += i64::from(outcome.number("/steps/0/read") > 0);
    }
    assert!(restarts >= count / 10 - 3, "{lines}: only {restarts} restarts came after a commit");
    let counts = ["read", "written", "filtered", "skipped"].map(|name| whole.number(&format!("/steps/0/{name}")));
    place.step(&step("")).run().completes().totals(counts);
    assert!(bytes() == expected, "{lines}");
    assert_eq!(place.leftovers(), [""; 0], "{lines}");
}

#[test]
fn every_writer_and_reader_goes_on_after_any_chunk_and_changes_no_value() {
    for (plugin, writing, reading) in FORMATS {
        let place = awkward(60);
        survives_restarts(
            &place,
            &(reader("csv", "in.csv", TYPES) + &writer(plugin, "there", writing)),
            &["there"],
            60,
        );
        survives_restarts(&place, &reader(plugin, "there", reading), &["out.csv"], 60);
        assert_eq!(place.read("out.csv"), place.read("in.csv"), "{plugin}");
        if !["xlsx", "parquet"].contains(&plugin) {
            Outcome::of(Command::new("gzip").arg(place.path("there"))).exits(0);
            survives_restarts(&place, &reader(plugin, "there.gz", reading), &["out.csv"], 60);
            assert_eq!(place.read("out.csv"), place.read("in.csv"), "{plugin}, gzipped");
        }
    }
    let report = r#"line = "{{ id }}", sum = ["amount"], footer = "{{ sum.amount }}", groups = [{ by = "name", footer = "{{ count }}" }]"#;
    survives_restarts(&awkward(60), &writer("report", "there", report), &["there"], 60);
}

#[test]
fn partitions_and_patterns_give_the_same_items() {
    for (plugin, writing, reading) in FORMATS {
        let (place, source) = (awkward(3000), reader("csv", "in.csv", TYPES) + "chunk-size = 100\n");
        anew(&place, &(source.clone() + &writer(plugin, "whole", writing))).completes();
        anew(&place, &(source.clone() + &writer(plugin, "part-${partition}", writing) + "partitions = 3")).completes();
        if !["xlsx", "parquet"].contains(&plugin) {
            anew(&place, &(source + &writer(plugin, "joined", writing) + "partitions = 3")).completes();
            assert!(place.read("joined") == place.read("whole"), "{plugin}");
        }
        for (input, partitions) in [("whole", 4), ("part-*", 1), ("part-*", 2)] {
            anew(&place, &format!("{}chunk-size = 100\npartitions = {partitions}", reader(plugin, input, reading)))
                .completes();
            assert!(place.read("out.csv") == place.read("in.csv"), "{plugin} {input} {partitions}");
        }
    }
}

#[test]
fn a_file_with_no_items_can_be_read_back() {
    for (plugin, writing, reading) in FORMATS {
        let place = awkward(0);
        anew(&place, &(reader("csv", "in.csv", TYPES) + &writer(plugin, "there", writing))).completes();
        anew(&place, &reader(plugin, "there", reading)).completes().counts([0; 4]);
    }
}

#[test]
fn a_file_that_is_cut_short_fails() {
    for (plugin, writing, reading) in &FORMATS[1..] {
        let place = awkward(60);
        anew(&place, &(reader("csv", "in.csv", TYPES) + &writer(plugin, "there", writing))).completes();
        let bytes = fs::read(place.path("there")).unwrap();
        place.write("there", &bytes[..bytes.len() - 15]);
        anew(&place, &reader(plugin, "there", reading)).fails("there");
    }
}

#[test]
fn nested_values_survive_a_round_trip() {
    let place = Place::new();
    let lines = "{\"id\":\"1\",\"owner\":{\"name\":\"é\",\"tags\":[\"a\",\"b\"]}}\n{\"id\":\"2\",\"owner\":{\"name\":\"<x>\"}}\n";
    place.write("in.jsonl", lines);
    for plugin in ["jsonl", "json", "xml", "parquet"] {
        anew(&place, &(reader("jsonl", "in.jsonl", "") + &writer(plugin, "there", ""))).completes();
        anew(&place, &(reader(plugin, "there", "") + &writer("jsonl", "back", ""))).completes();
        assert_eq!(place.read("back"), lines, "{plugin}");
    }
    let numbers = "{\"big\":12345678901234567890.10,\"small\":9007199254740993,\"no\":null}\n";
    anew(place.write("in.jsonl", numbers), &(reader("jsonl", "in.jsonl", "") + &writer("jsonl", "back", "")))
        .completes();
    assert_eq!(place.read("back"), numbers);
}

#[test]
fn input_past_a_limit_is_refused() {
    let place = Place::new();
    let wide: Vec<_> = (0..20_000).map(|field| format!("\"f{field}\":1")).collect();
    for (plugin, content) in [
        ("jsonl", format!("{{\"a\":{}1{}}}\n", "[".repeat(100_000), "]".repeat(100_000))),
        ("json", format!("[{{\"a\":{}1{}}}]", "[".repeat(100_000), "]".repeat(100_000))),
        ("xml", format!("<r>{}{}</r>", "<a>".repeat(100_000), "</a>".repeat(100_000))),
        ("jsonl", format!("{{{}}}\n", wide.join(","))),
        ("jsonl", format!("{{\"a\":\"{}\"}}\n", "x".repeat(40 << 20))),
        ("json", format!("[{{\"a\":\"{}\"}}]", "x".repeat(40 << 20))),
        ("xml", format!("<r><i><a>{}</a></i></r>", "x".repeat(40 << 20))),
    ] {
        anew(place.write("large", content), &reader(plugin, "large", "")).fails("limit of").says("large");
    }
}

#[test]
fn an_item_that_a_writer_of_whole_files_refuses_is_skipped_in_its_chunk() {
    let place = Place::new();
    place.write("in.csv", format!("id,text\n1,a\n2,{}\n3,c\n", "x".repeat(40_000)));
    anew(&place, &(writer("xlsx", "there", "") + "skip = { limit = 1 }")).completes().counts([3, 2, 0, 1]);
    assert!(place.rejects(1)[0]["source"].as_str().unwrap().ends_with("in.csv line 3"));
    anew(&place, &reader("xlsx", "there", "")).completes();
    assert_eq!(place.read("out.csv"), "id,text\n1,a\n3,c\n");
}

#[test]
fn f7_a_trailer_counts_what_was_written_whatever_failed_before() {
    let place = Place::new();
    let step = |fail: &str, trailer: &str| {
        let report = format!(r#"header = "begin", line = "{{{{ id }}}}", sum = ["id"], footer = "end {trailer}""#);
        let processor = format!("processor = {{ plugin = \"@pure\", fail = [17], panic = [{fail}] }}\n");
        place.step(&(processor + &writer("report", "out.txt", &report) + "skip = { limit = 1 }")).run()
    };
    let trailer = "{{ count }} {{ sum.id }}";
    step("35", trailer).fails("cannot bear 35");
    step("95", trailer).fails("cannot bear 95");
    // One chunk is left, so the second write is the trailer.
    place.edit("job.toml", "[95]", "[]").run_with("FAULT", "full:2:write").fails("No space");
    place.run().completes();
    let text = place.read("out.txt");
    assert!(
        text.starts_with("begin\n1\n") && text.ends_with("\n100\nend 99 5033\n") && text.lines().count() == 101,
        "{text}"
    );
}

#[test]
fn f8_a_json_array_is_valid_whatever_is_filtered_or_killed() {
    let place = Place::new();
    let step = |settings: &str| {
        place.step(&format!("processor = {{ plugin = \"@pure\", {settings} }}\n{}", writer("json", "out.json", "")))
    };
    let filter = format!("filter = {:?}", (1..=10).chain(41..=50).collect::<Vec<_>>());
    let running = step(&format!("{filter}, hang = 25")).spawn("run job.toml");
    place.await_log(1, "at 25");
    running.kill();
    step(&filter);
    resume(&place);
    let items: Vec<serde_json::Value> = serde_json::from_str(&place.read("out.json")).unwrap();
    assert!(items.iter().map(|item| item["id"].as_i64().unwrap()).eq((11..=40).chain(51..=100)));
    place.write("in.csv", "id\n").json("run job.toml --new").completes();
    assert_eq!(place.read("out.json"), "[]\n");
}

#[test]
fn f29_a_fixed_width_counts_bytes_or_characters_as_it_is_told() {
    let place = Place::new();
    place.write("characters", "René  12\n").write("bytes", "René 12\n");
    let layout = |unit| {
        format!(
            r#"unit = "{unit}", fields = [{{ name = "name", width = 6 }}, {{ name = "n", width = 2, type = "int" }}]"#
        )
    };
    for (unit, other) in [("characters", "bytes"), ("bytes", "characters")] {
        anew(&place, &(reader("fixed", unit, &layout(unit)) + &writer("fixed", "back", &layout(other)))).completes();
        assert_eq!(place.read("back"), place.read(other));
        anew(&place, &reader("fixed", other, &layout(unit)))
            .fails("should have 8")
            .says("`unit`")
            .says("[data.length]");
    }
}

#[test]
fn an_empty_file_is_no_json_array_and_no_xml() {
    for plugin in ["json", "xml"] {
        anew(Place::new().write("empty", ""), &reader(plugin, "empty", "")).fails("the file is empty");
    }
}

#[test]
fn a_job_saved_on_windows_writes_the_same_text() {
    let place = Place::new();
    place.write("in.csv", "id\n1\n").step(&writer("report", "out.txt", "line = \"\"\"{{ id }}\nend\"\"\""));
    place.write("job.toml", format!("\u{feff}{}", place.read("job.toml").replace('\n', "\r\n"))).run().completes();
    assert_eq!(place.read("out.txt"), "1\nend\n");
}

/// A comment in a record keeps it from the reader's short cut.
#[test]
fn xml_reads_the_same_by_its_short_cut() {
    let (place, mut random) = (Place::new(), fastrand::Rng::with_seed(3));
    let children = [
        "<a>1</a>",
        "<b-c.d>x &amp; &#233; y</b-c.d>",
        "<é> spaced </é>",
        "<a k=\"v&lt;\" l=\"\">2</a>",
        "<e></e>",
        "<e/>",
        "\n  ",
        "<p:f>3</p:f>",
        "<g><h>4</h></g>",
        "<i>\n  5\n</i>",
        "<j>&nbsp;</j>",
        "<k>a=b:c>d\"</k>",
        "<id>6</id>",
        "<m xmlns=\"u\">7</m>",
        "text",
    ];
    let mut record = |_| {
        let inner: String = (0..random.usize(1..5)).map(|_| random.choice(children).unwrap()).collect();
        format!("\n<r{}>{inner}<z>0</z></r>", random.choice(["", "", " id=\"8\"", " n='9'"]).unwrap())
    };
    let records: String = (0..3000).map(&mut record).collect();
    let read = |records: String| {
        place.write("in.xml", format!("<all>{records}</all>"));
        anew(
            &place,
            &(reader("xml", "in.xml", "") + &writer("jsonl", "out", "") + "skip = { limit = 3000, rejects = \"bad\" }"),
        )
        .completes();
        (place.read("out"), place.read("bad"))
    };
    let general = read(records.replace("</r>", "<!----></r>"));
    assert!(read(records) == (general.0, general.1.replace("<!---->", "")));
}

#[test]
fn malformed_xml_is_refused_with_its_cause() {
    let place = Place::new();
    place.write("in.xml", "<all>\n<r><a>1</a></r>\n<r><a>2</b></r></all>");
    anew(&place, &reader("xml", "in.xml", "")).fails("in.xml line 3").says("`</b>`");
}

/// pyarrow wrote both files from one table of nanosecond values, the second with `use_deprecated_int96_timestamps`.
#[test]
fn nested_parquet_timestamps_keep_all_digits() {
    let expected = r#"{"id":1,"s":{"n":1798878600123456789,"at":"A"},"l":["A",null,"B"],"m":{"a":["B"]},"t":["08:30:00.000000001"]}
{"id":2,"s":{"n":0,"at":null},"l":[],"m":null,"t":null}
{"id":3,"s":{"n":1,"at":"1969-12-31T23:59:59.999999999Z"},"l":["B"],"m":{"b":["A"]},"t":[]}
"#;
    let expected = expected.replace('A', "2027-01-02T08:30:00.123456789Z").replace('B', "2027-01-02T08:30:00.000250Z");
    for name in ["nested-nanos.parquet", "nested-int96.parquet"] {
        let place = Place::new();
        place.write(name, fs::read(ROOT.join("tests/data").join(name)).unwrap());
        let lines = reader("parquet", name, "") + &writer("jsonl", "out", "") + "chunk-size = 1\n";
        // The restart reads past the committed rows again.
        anew(&place, &format!("{lines}processor = {{ plugin = \"@pure\", fail = [3] }}")).fails("3 will not do");
        place.step(&lines).run().completes().counts([1, 1, 0, 0]);
        assert_eq!(place.read("out"), expected, "{name}");
    }
}
