//! What the commands print.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

use crate::support::{Outcome, Place, READER, ids};

#[test]
fn run_and_show_print_the_same_document_and_nothing_else() {
    let place = Place::new();
    let ran = place
        .step("")
        .run()
        .completes()
        .counts([100, 100, 0, 0])
        .has("/steps/0/commits", 10)
        .has("/steps/0/rollbacks", 0);
    let ran = ran
        .has("/execution", 1)
        .has("/instance", 1)
        .has("/job", "test")
        .has("/status", "COMPLETED")
        .has("/exit_status", "COMPLETED");
    assert_eq!(ran.stderr, "");
    assert_eq!(place.json("show 1").exits(0).json, ran.json);
    assert!(place.rejects(1).is_empty());
}

#[test]
fn history_reads_well_without_json() {
    let place = Place::new();
    place.step("processor = { plugin = \"@pure\", fail = [5, 35], log = true }\nskip = { limit = 1 }");
    place.typed("run job.toml").exits(1).prints("test: execution 1 is FAILED").says("error: step work: processor");
    place
        .typed("show 1")
        .exits(0)
        .prints("INSTANCE TOTALS")
        .prints("pure 0.1.0")
        .prints("the skip limit of 1 is used up");
    place.typed("rejects 1").exits(0).prints("in.csv line 6: 5 will not do [data.pure]").prints("{\"id\":5}");
    place.typed("logs 1").exits(0).prints(": at 17\n");
    place.edit("job.toml", "\"test\"", "\"other\"").run().exits(1);
    assert_eq!(place.typed("list").exits(0).stdout.lines().count(), 3);
    assert_eq!(place.typed("list test").prints("FAILED").stdout.lines().count(), 2);
    place.json("list job.toml").has("/0/job", "other");
    place.json("list --limit 1").has("/0/job", "other");
}

#[test]
fn the_repository_comes_from_the_option_or_the_environment_and_its_url_is_never_shown() {
    let place = Place::new();
    Outcome::of(place.step("").command("run job.toml").env("BATCHBOX_REPOSITORY", "sqlite:a/b.db")).completes();
    place.json("list --repository sqlite:a/b.db").has("/0/status", "COMPLETED");
    assert!(!place.has(".batchbox"));
    assert!(
        !place
            .json("list --repository mysql://me:hunter2@127.0.0.1/db")
            .refuses("sqlite:PATH")
            .stderr
            .contains("hunter2")
    );
    place.json("list --repository sqlite:in.csv").refuses("not a database");
    assert_eq!(place.read("in.csv"), ids(1..=100));
}

#[test]
fn check_and_preview_write_nothing() {
    let place = Place::new();
    let second = format!("[[step]]\nname = \"again\"\n{}", READER.replace("in.csv", "out.csv"));
    place.step(&format!("{READER}\nprocessor = [{{ plugin = \"@pure\", filter = [1], fail = [3] }}, {{ plugin = \"@probe\", output = \"side.txt\" }}]\n{second}"));
    place.typed("check job.toml").exits(0).prints("test is valid; its steps: work, again");
    let preview = place
        .json("preview job.toml --items 4")
        .exits(0)
        .has("/0/items/3/id", 4)
        .has("/1/failures/0/kind", "data.pure");
    preview.has("/2/items", serde_json::json!([{"id": 2, "sum": 2}, {"id": 4, "sum": 6}]));
    place.typed("preview job.toml").exits(0).prints("after the reader csv:\nid\n 1\n").prints("not shown: cannot read");
    assert_eq!(std::fs::read_dir(place.path("")).unwrap().count(), 2);
}

#[test]
fn check_does_without_a_required_parameter_and_says_so() {
    let place = Place::new();
    place.step("").edit("job.toml", "in.csv", "${from}").edit(
        "job.toml",
        "[[step]]",
        "[parameters]\nfrom = { type = \"path\" }\n[[step]]",
    );
    place.typed("check job.toml").exits(0).prints("warning: `from` has no value");
    place.typed("check job.toml from=none.csv").refuses("No such file");
}

#[test]
fn a_terminal_gets_a_progress_line() {
    let place = Place::new();
    place.step(r#"processor = { plugin = "@pure", pause = 10000 }"#);
    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: `openpty` fills in two new descriptors, which nothing else owns.
    let (mut screen, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut terminal, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(screen), File::from_raw_fd(terminal))
    };
    Outcome::of(place.command("run job.toml").env("TERM", "xterm").stderr(terminal.try_clone().unwrap())).completes();
    (&terminal).write_all(b"\0").unwrap();
    let mut shown = Vec::new();
    BufReader::new(&mut screen).read_until(0, &mut shown).unwrap();
    let shown = String::from_utf8_lossy(&shown);
    assert!(["work [", "%, ", " read, ", "/s, ", " left"].iter().all(|part| shown.contains(part)), "{shown}");
}

#[test]
fn commands_that_need_no_configuration_ignore_a_broken_one() {
    let place = Place::new();
    place.write("batchbox.toml", "[[[");
    place.write("job.xml", r#"<job id="j"><step id="s"><batchlet ref="file"/></step></job>"#);
    for line in ["completions bash", "schema", "man pages", "init first", "plugin new own --lang js", "import job.xml"]
    {
        place.typed(line).exits(0);
    }
    assert!(!place.typed("plugin build missing").exits(2).stderr.contains("batchbox.toml"));
    place.typed("list").refuses("cannot read batchbox.toml");
}
