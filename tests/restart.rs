//! Going on from a checkpoint, and refusing to where that would be wrong.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Place, READER, WRITER, ids};

/// A step that has failed at id 35, with 30 committed.
fn failed(lines: &str) -> Place {
    let place = Place::new();
    place.edit("in.csv", "\n35\n", "\nx\n").step(lines).run().fails("line 36").counts([30, 30, 0, 0]);
    place.edit("in.csv", "\nx\n", "\n35\n");
    place
}

fn staged(place: &Place) -> String {
    let [name] = place.leftovers().try_into().unwrap();
    name
}

#[test]
fn f1_a_writer_that_fails_leaves_whole_chunks_and_a_restart_does_the_rest() {
    for (id, committed) in [(1, 0), (35, 30), (100, 90)] {
        let place = Place::new();
        let rows = (1..=100).fold("account,amount\n".to_owned(), |text, id| text + &format!("AC{id:08},{id}\n"));
        place.write("in.csv", &rows).edit("in.csv", &format!("AC{id:08}"), "short");
        place.step("reader = { plugin = \"csv\", input = \"in.csv\" }\nwriter = { plugin = \"@transfers\", output = \"out.txt\" }");
        place
            .run()
            .fails(&format!("line {}, column account", id + 1))
            .counts([committed, committed, 0, 0])
            .has("/steps/0/rollbacks", 1);

        place
            .write("in.csv", &rows)
            .json("restart 1")
            .completes()
            .counts([100 - committed, 100 - committed, 0, 0])
            .totals([100, 100, 0, 0]);
        let lines: String = (1..=100).map(|id| format!("D AC{id:08} {id:>15}\n")).collect();
        assert_eq!(place.read("out.txt"), format!("H TRANSFERS\n{lines}T        100            5050\n"));
        assert!(place.leftovers().is_empty());
    }
}

#[test]
fn f5_a_restart_keeps_the_header_and_the_line_numbers_across_quoted_line_breaks() {
    let place = Place::new();
    let note = |id| if id % 3 == 0 { "\"two\nlines\"" } else { "one" };
    let rows = (1..=100).fold("id,note\n".to_owned(), |text, id| text + &format!("{id},{}\n", note(id)));
    place.write("in.csv", &rows).step(r#"processor = { plugin = "@pure", fail = [35, 77] }"#).run().fails("line 47:");
    place.edit("job.toml", "35, ", "").run().fails("line 103:").counts([40, 40, 0, 0]);
    place.edit("job.toml", "77", "").run().completes();
    assert_eq!(place.read("out.csv"), rows);
}

#[test]
fn rule_17_with_chunks_of_7_a_failure_at_12_resumes_at_8() {
    let place = Place::new();
    place
        .step("chunk-size = 7\nprocessor = { plugin = \"@pure\", fail = [12], log = true }")
        .run()
        .fails("12 will not do");
    place
        .edit("job.toml", "[12]", "[]")
        .run()
        .completes()
        .says("has the settings")
        .has("/steps/0/plugins/0/first_chunk", 2);
    let log = place.json("logs 2").json;
    // Instances of a stateless processor log side by side, so the first line need not be of the first item.
    let lines = log.as_array().unwrap().iter().filter(|line| line["source"] != "batchbox");
    let mut ids: Vec<u32> =
        lines.map(|line| line["message"].as_str().unwrap()["at ".len()..].parse().unwrap()).collect();
    ids.sort();
    assert_eq!(ids, Vec::from_iter(8..=100));
}

#[test]
fn f9_state_of_another_layout_is_refused_by_name() {
    let place = failed(r#"processor = { plugin = "@probe" }"#);
    place
        .step(r#"processor = { plugin = "@successor" }"#)
        .run()
        .fails("cannot read the saved state: it has no place for");
    place
        .step(r#"processor = { plugin = "@itemwise" }"#)
        .run()
        .refuses("the saved state is that of the processor probe");
    place.step(r#"processor = { plugin = "@pure" }"#).run().refuses("the processor probe");
    place.step(r#"processor = { plugin = "@probe" }"#).run().completes();
    assert!(place.read("out.csv").ends_with("100,5050\n"));

    let place = failed(r#"writer = { plugin = "@probe", output = "out.txt" }"#);
    place
        .step(r#"writer = { plugin = "@successor", output = "out.txt" }"#)
        .run()
        .refuses("has state version 2, and 0.1.0 saved state version 1");
}

#[test]
fn a_stateful_processor_cannot_join_halfway_but_a_stateless_one_can() {
    let place = failed("");
    place.step(r#"processor = { plugin = "@probe" }"#).run().refuses("cannot go on from the checkpoint");
    place
        .step(r#"processor = { plugin = "@pure", filter = [2, 99] }"#)
        .run()
        .completes()
        .says("is new")
        .has("/execution", 2);
    assert_eq!(place.read("out.csv"), crate::support::all_but(&[99]));
}

#[test]
fn other_inputs_outputs_and_writer_settings_are_refused() {
    let place = failed("");
    place.write("other.csv", ids(1..=100));
    place.step(&READER.replace("in.csv", "other.csv")).run().refuses("its `input` has changed");
    place.step(&WRITER.replace("out.csv", "else.csv")).run().refuses("its `output` has changed");
    place.step(&WRITER.replace(" }", ", crlf = true }")).run().refuses("its settings have changed");
    place
        .step(&format!("{}, {{ plugin = \"csv\", output = \"b.csv\" }}]", WRITER.replace("= {", "= [{")))
        .run()
        .refuses("would miss the items");
    place.step("").json("restart 1").completes().has("/execution", 2);
    assert_eq!(place.read("out.csv"), ids(1..=100));
}

#[test]
fn anything_may_change_while_nothing_is_committed() {
    let place = Place::new();
    place.step(r#"processor = { plugin = "@probe", fail = [1] }"#).run().exits(1);
    assert!(place.leftovers().is_empty());
    place.write("in.csv", ids(5..=6)).step(&WRITER.replace("out.csv", "else.csv")).run().completes();
    assert_eq!(place.read("else.csv"), ids(5..=6));
}

#[test]
fn an_input_that_changed_before_the_checkpoint_is_refused() {
    let place = failed("");
    place.edit("in.csv", "\n12\n", "\n21\n").run().refuses("in.csv are committed, but the file has changed there");
    place.write("in.csv", ids(1..=20)).run().refuses("is now too short");
    fs::remove_file(place.path("in.csv")).unwrap();
    place.run().refuses("is missing");
    place.write("in.csv", ids((1..=30).chain(500..=502))).run().completes();
    assert_eq!(place.read("out.csv"), ids((1..=30).chain(500..=502)));
}

#[test]
fn a_last_line_that_has_grown_is_not_read_as_a_new_record() {
    let place = Place::new();
    place
        .write("in.csv", "id\n1\n2")
        .step(r#"processor = { plugin = "@probe", fail-finish = true }"#)
        .run()
        .exits(1)
        .counts([2, 2, 0, 0]);
    place.edit("job.toml", "true", "false").write("in.csv", "id\n1\n25\n").run().fails("has grown");
    place.write("in.csv", "id\n1\n2\n5\n").run().completes();
    assert_eq!(place.read("out.csv"), "id,sum\n1,1\n2,3\n5,8\n");
}

#[test]
fn an_input_that_changes_while_it_is_read_fails_the_step() {
    let place = Place::new();
    place.step(
        r#"processor = { plugin = "@pure", fail = [15], kind = "transient.busy" }
        retry = { limit = 10000, max-wait = "100ms" }"#,
    );
    let running = place.spawn("run job.toml");
    place.await_log(1, "trying again");
    std::io::Write::write_all(&mut fs::File::options().append(true).open(place.path("in.csv")).unwrap(), b"7\n")
        .unwrap();
    running.wait().fails("in.csv changed while the step was reading it");
}

#[test]
fn a_staged_file_that_is_missing_short_or_altered_is_refused() {
    let place = failed("");
    let (name, good) = (staged(&place), ids(1..=30));
    assert_eq!(place.read(&name), good);
    place.edit(&name, "12", "21").run().refuses("has changed there");
    place.write(&name, &good[..20]).run().refuses("is now too short");
    fs::remove_file(place.path(&name)).unwrap();
    place.run().refuses("is missing");
    place.write(&name, good + "torn").run().completes();
    assert_eq!(place.read("out.csv"), ids(1..=100));
}

#[test]
fn rule_24_nothing_is_published_until_the_writers_have_finished() {
    let place = Place::new();
    place.write("out.csv", "earlier");
    let writers = r#"writer = [{ plugin = "csv", output = "out.csv" }, { plugin = "@probe", output = "out.txt", fail-finish = true }]"#;
    place.step(&format!("{writers}\nskip = {{ limit = 5 }}")).run().fails("the probe says no").counts([100, 100, 0, 0]);
    assert!(place.read("out.csv") == "earlier" && !place.has("out.txt"));
}

#[test]
fn a_restart_after_the_last_commit_only_publishes() {
    let place = Place::new();
    place
        .step("start-limit = 1")
        .run_with("FAULT", &format!("broken:1:rename {}", place.path(".out").display()))
        .fails("cannot publish");
    fs::remove_file(place.path("in.csv")).unwrap();
    place.run().completes().counts([0, 0, 0, 0]).totals([100, 100, 0, 0]);
    assert_eq!(place.read("out.csv"), ids(1..=100));
}

#[test]
fn a_private_file_stays_private() {
    let place = Place::new();
    fs::set_permissions(place.write("out.csv", "earlier").path("out.csv"), fs::Permissions::from_mode(0o600)).unwrap();
    let mode = |name: &str| place.path(name).metadata().unwrap().permissions().mode() & 0o777;
    place.step(r#"processor = { plugin = "@pure", fail = [35] }"#).run().exits(1);
    assert_eq!(mode(&staged(&place)), 0o600);
    place.step("").run().completes();
    assert_eq!(mode("out.csv"), 0o600);
}

#[test]
fn a_pattern_keeps_the_files_that_it_matched() {
    let place = Place::new();
    place.write("in [1]/b.csv", ids(1..=25)).write("in [1]/c.csv", "id\nx\n").write("in [1]/d.csv", "");
    place.step(&READER.replace("in.csv", "in [1]/*.csv")).run().fails("c.csv line 2").counts([25, 25, 0, 0]);
    place.write("in [1]/a.csv", ids(900..=999)).write("in [1]/c.csv", ids(26..=30)).run().completes();
    assert_eq!(place.read("out.csv"), ids(1..=30));
}

const THREE_STEPS: &str = r#"name = "test"
    [[step]]
    name = "once"
    batchlet = { plugin = "@probe", then = "DONE" }
    start-limit = 1
    [[step]]
    name = "each-time"
    allow-start-if-complete = true
    reader = { plugin = "@probe", count = 5, fail = [2] }
    skip = { limit = 1 }
    [[step]]
    name = "last"
    start-limit = 2
    batchlet = { plugin = "@probe", then = "fail" }"#;

#[test]
fn rule_16_a_completed_step_is_passed_unless_it_asks_to_start_again() {
    let place = Place::new();
    place.job(THREE_STEPS).run().exits(1).steps("once:DONE each-time:COMPLETED last:FAILED");
    let again = place.edit("job.toml", "\"fail\"", "\"OK\"").run().completes().steps("each-time:COMPLETED last:OK");
    again.counts([5, 4, 0, 1]).has("/totals/1/read", 5);
    assert_eq!(place.rejects(2).len(), 1);
}

#[test]
fn rule_18_a_step_starts_no_more_often_than_its_limit() {
    let place = Place::new();
    place.job(THREE_STEPS).run().fails("the probe says no");
    place.run().fails("the probe says no");
    place
        .run()
        .fails("step last: it has been started 2 times, which is its `start-limit`")
        .steps("each-time:COMPLETED");
}

#[test]
fn a_parameter_that_is_added_in_mending_a_job_starts_no_second_instance() {
    let place = Place::new();
    let step = r#"processor = { plugin = "@pure", fail = [12] }"#;
    place.step(&format!("{step}\n[parameters]\nday = {{}}"));
    place.json("run job.toml day=1").fails("12 will not do");
    place.step(&format!(
        "{step}\nskip = {{ limit = \"${{skips}}\" }}\n[parameters]\nday = {{}}\nskips = {{ default = 5 }}"
    ));
    place.json("run job.toml day=1").refuses("`batchbox restart 1` resumes it");
    place.json("restart 1").completes().counts([90, 89, 0, 1]);
    place.json("run job.toml day=1").refuses("is already complete");
    place.json("run job.toml day=2").completes();
    place.json("run job.toml day=1 skips=6").completes();
}

#[test]
fn the_guard_after_an_edit_goes_by_the_newest_instance_and_by_values() {
    let place = Place::new();
    let job = |then: &str, parameters: &str| {
        place.step(&format!("batchlet = {{ plugin = \"@probe\", then = \"{then}\" }}\n[parameters]\n{parameters}"))
    };
    job("fail", "day = {}").json("run job.toml day=2027-1-2").exits(1);
    job("OK", "day = { type = \"date\" }").json("run job.toml day=2027-1-2").refuses("restart 1");
    job("OK", "day = {}").json("run job.toml day=2027-1-2 --new").completes();
    job("OK", "day = {}\nmore = { default = 1 }").json("run job.toml day=2027-1-2").completes();
    let running = job("await-stop", "day = {}").spawn("run job.toml day=other");
    place.await_log(4, "acting");
    job("OK", "day = {}\nmore = { default = 1 }").json("run job.toml day=other").refuses("is already running");
    running.kill();
}
