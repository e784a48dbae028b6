//! Sorting, grouping, splitting and partitioning change no value.

use serde_json::{Value, json};

use crate::support::Place;

const JSON_READER: &str = r#"reader = { plugin = "jsonl", input = "in.jsonl" }"#;

fn format_lines(items: impl IntoIterator<Item = Value>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

#[test]
fn a_field_with_several_types_keeps_each_value_through_a_sort_a_group_and_a_spool() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let values = [json!(7), json!(-1.5), json!("n/a"), json!("12"), json!(true), json!([1]), json!(null)];
        let mut items: Vec<_> =
            (0..60).map(|id| json!({ "id": id, "all": "x", "value": random.choice(&values).unwrap() })).collect();
        let expected = format_lines(items.clone());
        let directory = Place::new();
        let assert_unchanged = |step_lines: &str, output: &str| {
            let writer = format!(r#"writer = {{ plugin = "jsonl", output = {output} }}"#);
            directory.step(&format!("{JSON_READER}\n{writer}\n{step_lines}")).json("run job.toml --new").completes();
            assert_eq!(directory.read("out/x.jsonl"), expected, "seed {seed}: {step_lines}");
        };
        directory.write("in.jsonl", &expected);
        assert_unchanged("", r#""out/x.jsonl""#);
        assert_unchanged(r#"group-by = "id""#, r#""out/x.jsonl""#);
        assert_unchanged("", r#""out/{key}.jsonl", split-by = "all""#);
        random.shuffle(&mut items);
        directory.write("in.jsonl", format_lines(items));
        assert_unchanged(r#"sort = "id""#, r#""out/x.jsonl""#);
        assert_unchanged("sort = \"id\"\ngroup-by = \"id\"", r#""out/x.jsonl""#);
    }
}

#[test]
fn two_types_of_a_field_in_one_group_fail_and_name_the_setting() {
    let directory = Place::new();
    directory.write("in.jsonl", format_lines([json!({ "id": 1, "value": 5 }), json!({ "id": 1, "value": "n/a" })]));
    directory.step(&format!("{JSON_READER}\ngroup-by = \"id\"")).run().fails("line 2: `value` is text").says("`types`");
}

#[test]
fn an_edit_of_a_committed_record_is_refused_under_group_by() {
    let directory = Place::new();
    let rows = (1..=100).map(|id| format!("{},{id}\n", (id - 1) / 7));
    let input = "key,id\n".to_owned() + &rows.collect::<String>();
    directory.step("group-by = \"key\"\nreader = { plugin = \"csv\", input = \"in.csv\", types = { key = \"int\", id = \"int\" } }");
    directory.write("in.csv", input.replace(",35\n", ",xx\n")).run().fails("line 36").counts([28, 28, 0, 0]);
    for id in [21, 28] {
        let edited = input.replace(&format!(",{id}\n"), ",99\n");
        directory.write("in.csv", edited).run().fails("records that are committed have changed").counts([0, 0, 0, 0]);
    }
    directory.write("in.csv", input.replace(",29\n", ",99\n")).run().completes();
    assert_eq!(directory.read("out.csv"), input.replace(",29\n", ",99\n"));
}

#[test]
fn a_field_that_only_one_partition_meets_fails_the_join_unless_columns_lists_it() {
    let directory = Place::new();
    let items = (0..4000).map(|id| if id == 1500 { json!({ "id": id, "refund": 5 }) } else { json!({ "id": id }) });
    directory.write("in.jsonl", format_lines(items));
    let write_step = |partition_count: u32, reader: &str| {
        let writer = r#"writer = { plugin = "jsonl", output = "out.jsonl" }"#;
        directory.step(&format!("partitions = {partition_count}\nchunk-size = 500\n{reader}\n{writer}"))
    };
    write_step(2, JSON_READER).run().fails("`columns`");
    let reader = JSON_READER.replace(" }", r#", columns = ["id", "refund"] }"#);
    write_step(1, &reader).json("run job.toml --new").completes();
    let expected = directory.read("out.jsonl");
    write_step(2, &reader).json("run job.toml --new").completes();
    assert_eq!(directory.read("out.jsonl"), expected);
}
