//! The forms of a plugin that the SDKs' manual pages list, beyond those that the main processor has.
//!
//! A Rust processor's form is fixed by its type, so the samples cover Rust's other forms: `month-end` returns `bool`,
//! `settle` an `Option`, and the template a plain item with `keep`.

use std::collections::BTreeSet;

use super::{EVERY, step};
use crate::support::{Place, plugin};

const LANGUAGES: [&str; 4] = ["rust", "go", "js", "python"];

#[test]
fn a_boolean_filter_keeps_all_fields_of_the_accepted_items() {
    for language in ["go", "js", "python"] {
        let place = Place::new();
        // The chunks have some, all and none of their items accepted.
        place.write("in.csv", "id,text\n1,a\n2,b\n4,c\n6,d\n7,e\n9,f\n");
        let lines = "processor = { plugin = \"@LANG\", does = \"filter\" }\nchunk-size = 2";
        let outcome = step(&place, language, lines).run().completes().counts([6, 3, 3, 0]);
        assert_eq!(place.read("out.csv"), "id,text\n2,b\n4,c\n6,d\n", "{language}");
        if language != "go" {
            outcome.has("/steps/0/published/finished", true);
        }
    }
}

#[test]
fn an_untyped_item_with_nested_settings_and_state_gives_a_list_and_last_items_with_other_fields() {
    let lines = r#"processor = { plugin = "@LANG", does = "label",
            rules = { prefix = "é", codes = [7, 8], names = { a = "A", b = "B" } } }
        writer = { plugin = "jsonl", output = "out" }"#;
    let mut expected = String::new();
    for (id, text, count) in [(1, "a", 1), (2, "b", 1), (3, "a", 2)] {
        for code in [7, 8] {
            let label = format!("é{} {code} {count}", text.to_uppercase());
            expected += &format!("{}\n", serde_json::json!({ "id": id, "text": text, "the label": label }));
        }
    }
    expected += "{\"distinct\":2}\n";
    for language in ["js", "python"] {
        let place = Place::new();
        step(place.write("in.csv", "id,text\n1,a\n2,b\n3,a\n"), language, lines).run().completes();
        assert_eq!(place.read("out"), expected, "{language}");
        place.typed("plugin test job.toml").exits(0).prints("3 records give the same result");
    }
}

#[test]
fn a_role_declares_its_state_version() {
    for language in LANGUAGES {
        let outcome = Place::new().json(&format!("plugin inspect {:?}", plugin(language))).exits(0);
        let roles = outcome.json["roles"].as_array().unwrap();
        let get_version = |name: &str| &roles.iter().find(|role| role["role"] == name).unwrap()["state_version"];
        assert_eq!([get_version("reader"), get_version("writer")], [1, 2], "{language}");
    }
}

#[test]
fn a_returned_item_keeps_its_values_when_the_plugin_changes_what_they_refer_to() {
    for language in ["go", "js", "python"] {
        let place = Place::new();
        place.write("in.csv", "id,text\n1,alias\n2,alias\n");
        step(&place, language, r#"processor = { plugin = "@LANG" }"#).run().completes();
        let rows = "1,alias,1,,,,,1970-01-01T00:00:01Z,01,\n2,alias,2,,,,,1970-01-01T00:00:02Z,02,\n0,,2,,,0,,,,\n";
        assert_eq!(place.read("out.csv"), format!("{EVERY}{rows}"), "{language}");
    }
}

#[test]
fn random_numbers_are_uniform_and_differ_between_instances_and_runs() {
    for language in LANGUAGES {
        let place = Place::new();
        // The trap between the two halves makes the host replace the instance.
        let half = "1,random\n".repeat(500);
        place.write("in.csv", format!("id,text\n{half}1,crash\n{half}"));
        let lines =
            "processor = { plugin = \"@LANG\" }\nskip = { on = [\"plugin.trap\"], limit = 1 }\nchunk-size = 500";
        let mut numbers = Vec::new();
        for _ in 0..2 {
            step(&place, language, lines).json("run job.toml --new").completes();
            numbers
                .extend(place.read("out.csv").lines().filter_map(|line| line.split(',').nth(3)?.parse::<f64>().ok()));
        }
        assert_eq!(numbers.iter().map(|number| number.to_bits()).collect::<BTreeSet<_>>().len(), 2000, "{language}");
        assert!(numbers.iter().all(|number| (0.0..1.0).contains(number)), "{language}");
        // The bound is more than seven standard deviations of the mean.
        assert!((numbers.iter().sum::<f64>() / 2000.0 - 0.5).abs() < 0.05, "{language}");
    }
}
