//! Several writers with `when`, and a file for each `{key}`.

use std::process::Command;

use crate::crashes::resume;
use crate::formats::survives_restarts;
use crate::support::{BINARY, Outcome, Place, ids};

const SPLIT: &str = r#"writer = { plugin = "csv", output = "out/{key}.csv", split-by = "key" }"#;

fn keyed(count: i64, keys: i64) -> Place {
    let place = Place::new();
    place.write("in.csv", (1..=count).fold("id,key\n".to_owned(), |text, id| text + &format!("{id},{}\n", id % keys)));
    place
}

fn names(place: &Place, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(place.path(folder)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn each_writer_gets_what_its_when_picks() {
    let place = keyed(9, 3);
    place.step(
        r#"writer = [
            { plugin = "csv", output = "a.csv", columns = ["id"], when = { key = [0, 1] } },
            { plugin = "@probe", output = "b.txt", fail = [4], when = { key = 1 } },
        ]
        skip = { limit = 1 }"#,
    );
    place.run().completes().counts([9, 5, 3, 1]);
    assert_eq!((place.read("a.csv"), place.read("b.txt")), (ids([1, 3, 6, 7, 9]), "begin\n1\n7\nend 2 8\n".to_owned()));
}

#[test]
fn a_split_goes_on_after_any_chunk() {
    let place = keyed(60, 2);
    let writer = r#"writer = { plugin = "@probe", output = "{key}/list.txt", split-by = "key" }"#;
    survives_restarts(&place, writer, &["0/list.txt", "1/list.txt"], 60);
    assert!(
        place.read("1/list.txt").starts_with("begin\n1\n3\n") && place.read("1/list.txt").ends_with("end 30 900\n")
    );
}

#[test]
fn five_thousand_keys_need_few_open_files() {
    let place = keyed(15_000, 5000);
    place.step(&format!("{SPLIT}\nchunk-size = 1000"));
    let (template, mut limited) = (place.command(""), Command::new("sh"));
    limited.args(["-c", "ulimit -n 256 && exec \"$0\" run job.toml --json", BINARY]).current_dir(place.path(""));
    Outcome::of(limited.envs(template.get_envs().filter_map(|(name, value)| Some((name, value?))))).completes();
    assert_eq!(names(&place, "out").len(), 5000);
    assert_eq!(place.read("out/17.csv"), "id,key\n17,17\n5017,17\n10017,17\n");
}

#[test]
fn a_key_stays_a_name_in_its_folder() {
    let place = Place::new();
    place.write("in.csv", format!("id,key\n1,../up\n2,a/b\n3,a%2Fb\n4,Zürich 1\n5,\n6,-rf\n7,{}\n", "x".repeat(300)));
    place.step(&format!("{SPLIT}\nskip = {{ limit = 2 }}")).run().completes().counts([7, 5, 0, 2]);
    assert_eq!(names(&place, "out"), ["%2Drf.csv", "%2E.%2Fup.csv", "Zürich 1.csv", "a%252Fb.csv", "a%2Fb.csv"]);

    place.write("in.csv", "id,key\n1,in\n").step(&SPLIT.replace("out/", ""));
    place.json("run job.toml --new").fails("an input or another output");
    place.step(&SPLIT.replace(", split-by = \"key\"", "")).run().refuses("`split-by`");
}

#[test]
fn a_sort_and_a_split_survive_a_fault_at_each_call() {
    let job = || {
        let place = keyed(30, 3);
        place.step(&format!("{SPLIT}\nsort = \"-id\"\nprocessor = {{ plugin = \"@pure\", pause = 2500 }}"));
        place
    };
    let files = |place: &Place| ["0", "1", "2"].map(|key| place.read(&format!("out/{key}.csv")));
    let undisturbed = job();
    undisturbed.run().completes();
    for effect in ["kill", "power"] {
        let strike = |nth: &usize| {
            let place = job();
            let struck = place.run_with("FAULT", &format!("{effect}:{nth}:")).code != Some(0);
            resume(&place).totals([30, 30, 0, 0]);
            assert_eq!(files(&place), files(&undisturbed), "{effect} at call {nth}");
            struck
        };
        assert!((1..).take_while(strike).count() > 20);
    }
}
