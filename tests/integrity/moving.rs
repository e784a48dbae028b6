//! `move` deletes only what has been processed, and never destroys an only copy.

use std::os::unix::fs::symlink;

use super::{list_files, write_job};
use crate::support::{Place, ids};

const ARCHIVE_STEP: &str = r#"{ name = "archive", partitions = "files",
    batchlet = { plugin = "file", input = "in/*.csv", output = "done/${partition.file}", move = true } }"#;

#[test]
fn an_archived_file_is_not_replaced_by_another_of_its_name() {
    let directory = Place::new();
    write_job(&directory, &[ARCHIVE_STEP]).write("in/a.csv", "monday").run().completes();
    directory.write("in/a.csv", "monday").json("run job.toml --new").completes();
    directory.write("in/a.csv", "tuesday").json("run job.toml --new").fails("may be the only copy");
    assert_eq!([directory.read("done/a.csv"), directory.read("in/a.csv")], ["monday", "tuesday"]);

    directory.edit("job.toml", "move = true", r#"move = true, if-exists = "number""#).run().completes();
    assert_eq!([directory.read("done/a.csv"), directory.read("done/a.1.csv")], ["monday", "tuesday"]);
    assert!(!directory.has("in/a.csv"));
}

#[test]
fn a_file_that_changed_after_it_was_read_stays_however_its_path_is_spelled() {
    for corrected in [ids([2]), ids([1, 2])] {
        let directory = Place::new();
        directory.write("in/acme.csv", ids([1]));
        symlink("in", directory.path("alias")).unwrap();
        let acme = r#"{ name = "acme", reader = { plugin = "csv", input = "a[l]ias/acme.csv" } }"#;
        let bolt = r#"{ name = "bolt", reader = { plugin = "csv", input = "in/bolt.csv" } }"#;
        write_job(&directory, &[acme, bolt, ARCHIVE_STEP]).run().fails("step bolt");
        directory.write("in/acme.csv", &corrected).write("in/bolt.csv", ids([3]));
        directory.run().completes().says("acme.csv changed after this step completed").says("acme.csv stays");
        assert_eq!([list_files(&directory, "in"), list_files(&directory, "done")], [["acme.csv"], ["bolt.csv"]]);
    }
}

#[test]
fn a_file_that_changes_before_the_move_is_restarted_stays() {
    let directory = Place::new();
    let load = r#"{ name = "load", reader = { plugin = "csv", input = "in/*.csv" } }"#;
    write_job(&directory, &[load, ARCHIVE_STEP]).write("in/a.csv", ids([1])).write("in/b.csv", ids([2]));
    assert_eq!(directory.run_with("FAULT", "kill:1:.b.csv").code, None);
    directory.write("in/b.csv", ids([2, 3])).run().completes().says("b.csv stays");
    assert_eq!(list_files(&directory, "in"), ["b.csv"]);
}

#[test]
fn moving_a_link_deletes_only_the_link() {
    for input in ["in/*.csv", "in/rates.csv", "${file}"] {
        let directory = Place::new();
        directory.write("master.csv", "rates").write("in/.keep", "").job(&format!(
            r#"name = "test"
            parameters = {{ file = {{ type = "path", default = "in/rates.csv" }} }}
            step = [{{ name = "move", batchlet = {{ plugin = "file", input = "{input}", output = "done.csv", move = true }} }}]"#
        ));
        symlink("../master.csv", directory.path("in/rates.csv")).unwrap();
        directory.run().completes();
        assert_eq!([directory.read("master.csv"), directory.read("done.csv")], ["rates", "rates"]);
        assert_eq!(list_files(&directory, "in"), [".keep"], "{input}");
    }
}
