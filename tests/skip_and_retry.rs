//! Chunks, and what becomes of items that fail.

use serde_json::json;

use crate::support::{Place, all_but, ids};

fn sources(place: &Place, execution: u32) -> Vec<String> {
    let rejects = place.rejects(execution);
    rejects.iter().map(|reject| reject["source"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()).collect()
}

#[test]
fn rule_20_a_chunk_ends_at_its_size_or_its_bytes_and_the_last_is_short() {
    let place = Place::new();
    place.step("chunk-size = 30").run().completes().has("/steps/0/commits", 4);
    place
        .write("in.csv", ids(1000..3500))
        .edit("job.toml", "chunk-size = 30", "")
        .json("run job.toml --new")
        .has("/steps/0/commits", 3);
    place.step("chunk-size = 1000\nchunk-bytes = 500").json("run job.toml --new").has("/steps/0/commits", 25);
    assert_eq!(place.read("out.csv"), ids(1000..3500));
}

#[test]
fn rule_21_rule_22_every_record_is_written_filtered_or_skipped() {
    let place = Place::new();
    place
        .edit("in.csv", "\n5\n", "\nfive\n")
        .step("processor = { plugin = \"@pure\", filter = [1, 2, 3], fail = [50] }\nskip = { limit = 2 }");
    place.run().completes().counts([100, 95, 3, 2]);
    assert_eq!(place.read("out.csv"), all_but(&[1, 2, 3, 5, 50]));
}

#[test]
fn a_step_with_no_writer_only_validates() {
    let place = Place::new();
    place.step("writer = []").run().completes().counts([100, 100, 0, 0]);
    place
        .edit("in.csv", "\n77\n", "\n7.7\n")
        .json("run job.toml --new")
        .fails("line 78, column id: \"7.7\" is not a whole number");
}

#[test]
fn a_processor_may_return_several_items_and_last_ones() {
    let place = Place::new();
    place.write("in.csv", ids(1..=3));
    place.step(r#"processor = [{ plugin = "@pure", double = [2] }, { plugin = "@probe", total = true }, { plugin = "@pure" }]"#);
    place.run().completes().counts([3, 5, 0, 0]);
    assert_eq!(place.read("out.csv"), "id,sum\n1,1\n2,3\n2,5\n3,8\n0,8\n");
}

#[test]
fn the_per_item_interface_runs_on_the_same_engine() {
    let place = Place::new();
    let full = "1.5,true,-12.50,2027-01-02,2027-01-02T08:30:00.250Z,00ff,[1],é";
    let header = "id,f,b,d,day,at,raw,j,t";
    place.write("in.csv", format!("{header}\n1,,,,,,,,\n2,{full}\n3,{full}\n4,{full}\n5,,,,,,,,\n"));
    place.step(
        r#"chunk-size = 2
        processor = { plugin = "@itemwise" }
        [step.reader]
        plugin = "csv"
        input = "in.csv"
        types = { id = "int", f = "float", b = "bool", d = "decimal", day = "date", at = "timestamp", raw = "bytes", j = "json" }"#,
    );
    place.edit("job.toml", crate::support::READER, "").run().fails("line 4: not 3 [data.three]").counts([2, 1, 1, 0]);
    place.edit("job.toml", "chunk-size = 2", "skip = { limit = 1 }").run().completes().totals([5, 4, 1, 1]);
    assert_eq!(place.read("out.csv"), format!("{header},seen\n1,,,,,,,,,1\n4,{full},4\n4,{full},4\n5,,,,,,,,,5\n"));
}

#[test]
fn text_converts_to_an_items_types_and_a_failure_is_that_items() {
    let place = Place::new();
    place.write("in.csv", " ID ,note\n007,a\n,b\nx,c\n 9 ,d\n");
    place.step("reader = { plugin = \"csv\", input = \"in.csv\" }\nprocessor = { plugin = \"@pure\" }\nskip = { limit = 2 }").run().completes();
    assert_eq!(place.read("out.csv"), " ID ,note\n7,a\n9,d\n");
    assert_eq!(
        place.rejects(1).iter().map(|reject| &reject["kind"]).collect::<Vec<_>>(),
        ["data.missing", "data.parse"]
    );
    place
        .write("in.csv", "key\n1\n")
        .json("run job.toml --new")
        .fails("the items have no column `id`; they have: key [job.columns]");
}

#[test]
fn errors_surface_in_input_order() {
    let place = Place::new();
    place.edit("in.csv", "\n38\n", "\nx\n").edit("in.csv", "\n90\n", "\n\"\n");
    place.step(r#"processor = { plugin = "@pure", fail = [33], pause = 1000 }"#).run().fails("33 will not do");
    place
        .step(r#"writer = { plugin = "@probe", output = "out.txt", fail = [22] }"#)
        .json("run job.toml --new")
        .fails("line 23")
        .counts([20, 20, 0, 0]);
}

#[test]
fn rule_25_the_longest_prefix_decides() {
    let kinds = r#"on = ["data.*", "data.fraud.minor"], except = "data.fraud""#;
    for (kind, code) in
        [("data.parse", 0), ("data.fraud.major", 1), ("data.fraud.minor.x", 0), ("data.fraudulent", 0), ("database", 1)]
    {
        let place = Place::new();
        place
            .step(&format!(
                "processor = {{ plugin = \"@pure\", fail = [5], kind = {kind:?} }}\nskip = {{ {kinds}, limit = 1 }}"
            ))
            .run()
            .exits(code);
    }
}

#[test]
fn rule_26_errors_of_open_and_finish_are_never_skipped() {
    let place = Place::new();
    let skip = "skip = { on = \"*\", limit = 1000 }";
    place
        .step(&format!("processor = {{ plugin = \"@probe\", fail-finish = true }}\n{skip}"))
        .run()
        .fails("[data.probe]");
    place.write("in.csv", "\"id\n").step(skip).json("run job.toml --new").fails("line 1: a quote opens");
}

#[test]
fn f6_rule_27_the_skip_limit_spans_restarts_and_can_be_raised() {
    let place = Place::new();
    place.step("chunk-size = 5\nprocessor = { plugin = \"@pure\", fail = [2, 3, 7, 11] }\nskip = { limit = 3, rejects = \"rejects.jsonl\" }");
    place.run().fails("the skip limit of 3 is used up").counts([10, 7, 0, 3]);
    place.run().fails("the skip limit of 3 is used up").counts([0, 0, 0, 0]);
    place
        .edit("job.toml", "limit = 3", "limit = 4")
        .typed("restart 2")
        .completes()
        .says("4 skipped; to see why: batchbox rejects 3");
    assert_eq!(place.read("out.csv"), all_but(&[2, 3, 7, 11]));
    assert_eq!(sources(&place, 1), ["in.csv line 3", "in.csv line 4", "in.csv line 8", "in.csv line 12"]);
    let filed: Vec<serde_json::Value> = place.read("rejects.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(filed, place.rejects(3));
}

#[test]
fn rule_28_a_refused_write_drops_the_item_from_all_writers_and_runs_no_processor_again() {
    let place = Place::new();
    place.step(
        r#"processor = { plugin = "@pure", log = true }
        writer = [{ plugin = "csv", output = "out.csv" }, { plugin = "@probe", output = "out.txt", fail = [34], panic = [35] }]
        skip = { on = ["data", "plugin"], limit = 2 }"#,
    );
    place.run().completes().counts([100, 98, 0, 2]);
    assert_eq!(place.read("out.csv"), all_but(&[34, 35]));
    assert_eq!(place.read("out.txt"), all_but(&[34, 35]).replace("id", "begin") + "end 98 4981\n");
    assert_eq!(place.typed("logs 1").stdout.matches(": at ").count(), 100);
}

#[test]
fn rule_29_a_reject_has_its_source_stage_kind_message_and_content() {
    let place = Place::new();
    place.write("in.csv", "id,Card No\n1,4111\nx,4222\n3,4333,extra\n").step("skip = { limit = 9 }").run().completes();
    let source = format!("{} line 3", place.path("in.csv").display());
    let expected = json!({"step": "work", "source": source, "stage": "reader csv", "kind": "data.parse",
        "message": "column id: \"x\" is not a number", "content": {"id": "x", "Card No": "4222"}});
    assert_eq!(place.rejects(1)[0], expected);
    assert_eq!(place.rejects(1)[1]["content"], "3,4333,extra");
}

#[test]
fn rule_29_redacted_fields_reach_no_reject_message_or_repository() {
    let place = Place::with_repository(None);
    place.write(
        "in.csv",
        "id,Card No\n1,41114111\nx,42224222\n3,43334333,extra\n4,4444x4444\n77777777,1\n6,4666x4666\n",
    );
    place.step(
        r#"chunk-size = 5
        reader = { plugin = "csv", input = "in.csv", types = { id = "int", card_no = "int" } }
        processor = { plugin = "@pure", fail = [1, 77777777] }
        skip = { limit = 5, redact = ["card_no", "id"] }"#,
    );
    let failed = place.run().fails("line 7, column Card No: [redacted]").counts([5, 0, 0, 5]);
    assert_eq!(place.rejects(1)[4]["message"], "[redacted] will not do");
    let stored = String::from_utf8_lossy(&std::fs::read(place.path(".batchbox/repository.db")).unwrap()).into_owned();
    for secret in ["41114111", "42224222", "43334333", "4444x", "4666x"] {
        assert!(![&stored, &failed.stdout, &failed.stderr].iter().any(|text| text.contains(secret)), "{secret}");
    }
}

#[test]
fn rule_30_a_transient_error_is_retried_from_the_checkpoint() {
    let place = Place::new();
    let flaky: Vec<_> = (1..=100).step_by(3).collect();
    place.step(&format!(
        r#"chunk-size = 3
        processor = [{{ plugin = "@probe" }}, {{ plugin = "@pure", flaky = {flaky:?}, kind = "transient.busy" }}]
        retry = {{ limit = 60, wait = "0s" }}"#
    ));
    assert!(place.run().completes().counts([100, 100, 0, 0]).number("/steps/0/rollbacks") > 0);
    assert_eq!(
        place.read("out.csv"),
        (1..=100).fold("id,sum\n".to_owned(), |text, id| text + &format!("{id},{}\n", id * (id + 1) / 2))
    );
}

#[test]
fn rule_30_retries_are_on_by_default_bounded_and_ever_further_apart() {
    let place = Place::new();
    let failed = place
        .step(r#"batchlet = { plugin = "@probe", then = "fail", kind = "transient.busy" }"#)
        .run()
        .fails("[transient.busy]");
    let waits: Vec<_> = failed.stderr.lines().filter_map(|line| Some(line.split_once("trying again in ")?.1)).collect();
    assert_eq!(waits, ["100ms", "200ms", "400ms", "800ms", "1.6s", "3.2s"]);
}

#[test]
fn f19_an_error_that_is_both_is_retried_first_and_then_skipped() {
    let place = Place::new();
    place.step(
        r#"processor = { plugin = "@pure", fail = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], kind = "transient.busy" }
        retry = { limit = 2, wait = "1ms" }
        skip = { on = "transient", limit = 11 }"#,
    );
    place.run().completes().counts([100, 89, 0, 11]).has("/steps/0/rollbacks", 4);
    assert_eq!(place.read("out.csv"), ids(12..=100));
    assert_eq!(place.rejects(1).len(), 11);
}

#[test]
fn f21_a_file_that_ends_inside_a_quote_names_where_the_record_began() {
    let place = Place::new();
    place.edit("in.csv", "\n35\n", "\n\"35\n").step("skip = { on = \"*\", limit = 1000 }");
    place.run().fails("in.csv line 36: a quote opens in this record, and the file ends").counts([30, 30, 0, 0]);
    place
        .edit("in.csv", "\n60\n", "\n\"60\"\n")
        .run()
        .fails("line 36: a quote opens in this record and is not properly closed by line 61");
}

#[test]
fn f21_a_reader_that_errs_without_moving_on_ends_at_once() {
    for stuck in [31, 35, 40] {
        let place = Place::new();
        place.step(&format!(
            "reader = {{ plugin = \"@probe\", count = 100, stuck = {stuck} }}\nskip = {{ limit = 1000000 }}"
        ));
        place.run().fails("the probe says no").counts([30, 30, 0, 0]).says(&format!("record {stuck}:"));
    }
}

#[test]
fn f22_a_panic_is_narrowed_to_its_item_and_its_changes_to_state_are_undone() {
    let place = Place::new();
    let processor = r#"processor = { plugin = "@probe", panic = [35] }"#;
    place
        .step(processor)
        .run()
        .fails("the probe cannot bear 35 [plugin.trap]")
        .says("in.csv line 36: panicked at")
        .counts([30, 30, 0, 0]);
    place
        .step(&format!("{processor}\nskip = {{ on = \"plugin\", limit = 1 }}"))
        .run()
        .completes()
        .totals([100, 99, 0, 1]);
    assert!(place.read("out.csv").ends_with("\n100,5015\n"));
    assert_eq!(sources(&place, 2), ["in.csv line 36"]);
}

#[test]
fn many_rejects_are_all_kept_in_order() {
    let place = Place::new();
    place.write("in.csv", (0..25_000).fold("id\n".to_owned(), |text, row| text + &format!("x{row}\n")));
    place
        .step("chunk-size = 1500\npartitions = 2\nskip = { limit = 25_000, rejects = \"rejects.jsonl\" }")
        .run()
        .completes();
    let rejects = place.rejects(1);
    assert!(
        rejects
            .iter()
            .map(|reject| reject["content"]["id"].as_str().unwrap())
            .eq((0..25_000).map(|row| format!("x{row}")))
    );
    assert_eq!(place.read("rejects.jsonl").lines().count(), 25_000);
}
