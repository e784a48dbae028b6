//! `run`, `show` and `preview` list the warnings of the engine and of plugins.

use crate::support::Place;

#[test]
fn a_writer_whose_when_matches_no_item_has_a_warning() {
    let directory = Place::new();
    directory.edit("in.csv", "\n35\n", "\nxx\n").step(
        r#"writer = [
            { plugin = "csv", output = "first.csv", when = { id = 1 } },
            { plugin = "jsonl", output = "none.jsonl", when = { id = 0 } },
        ]"#,
    );
    directory.run().exits(1);
    let expected = r#"work: no item matches the `when` of the writer jsonl, which is {"id":0}"#;
    directory.edit("in.csv", "xx", "35").run().completes().says(expected).has("/warnings", vec![expected]);
    directory.typed("show 2").prints(expected);
    directory.json("show 2").has("/warnings", vec![expected]);
}

#[test]
fn a_warning_of_a_plugin_is_shown_by_run_and_by_preview() {
    let directory = Place::new();
    directory.write("in.jsonl", "{\"id\":1}\n");
    directory.step(r#"reader = { plugin = "jsonl", input = "in.jsonl", columns = ["id", "iban"] }"#);
    let expected = "`columns` names `iban`, which has no value in the first 1 records";
    directory.typed("preview job.toml").prints(expected);
    directory.json("preview job.toml").has("/0/warnings", vec![expected]);
    directory.run().completes().says(expected).has("/warnings/0", format!("work, reader jsonl: {expected}"));
}
