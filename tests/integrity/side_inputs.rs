//! A restart does not mix two versions of a file that a processor, a writer or a batchlet uses.

use crate::support::{Hosting, Place, ids};

/// Fails a step with `stage_lines` at id 35, and then fixes that line.
fn fail_and_fix(directory: &Place, stage_lines: &str) {
    directory.write("rates.txt", "0.90").step(stage_lines).edit("in.csv", "\n35\n", "\nxx\n");
    directory.run().fails("line 36");
    directory.write("in.csv", ids(1..=100));
}

#[test]
fn a_changed_side_input_is_refused_by_name_unless_the_restart_is_forced() {
    for stage_lines in [
        r#"processor = { plugin = "@pure", input = "rates.txt" }"#,
        r#"processor = { plugin = "@probe", input = "rates.t?t" }"#,
        r#"writer = { plugin = "@probe", input = "rates.txt", output = "out.csv" }"#,
        "partitions = 2\nprocessor = { plugin = \"@pure\", input = \"rates.txt\" }",
    ] {
        let directory = Place::new();
        fail_and_fix(&directory, stage_lines);
        for changed in ["0.50", "0.90\n0.50"] {
            directory.write("rates.txt", changed).run().refuses("rates.txt, an `input` of the").says("--force");
        }
        directory.json("restart 1 --force").completes().says("rates.txt").totals([100, 100, 0, 0]);
    }
}

#[test]
fn a_side_input_that_was_written_again_unchanged_is_accepted() {
    let directory = Place::new();
    fail_and_fix(&directory, r#"processor = { plugin = "@pure", input = "rates.txt" }"#);
    directory.write("rates.txt", "0.90").run().completes().has("/warnings", serde_json::json!([]));
}

#[test]
fn a_batchlet_with_saved_state_keeps_to_its_input() {
    let directory = Place::new();
    directory.step(r#"batchlet = { plugin = "@probe", input = "in.csv", count = 5, fail = [3] }"#).run().exits(1);
    directory.edit("job.toml", "[3]", "[]").write("in.csv", ids([1])).run().refuses("in.csv, an `input` of the");
    directory.json("run job.toml --force").completes();
}

#[test]
fn a_tenant_can_force_a_restart() {
    let hosting = Hosting::new("");
    hosting.push(&["pure"]).place.write("rates.txt", "0.90");
    hosting.json("file put rates.txt rates.txt").exits(0);
    hosting.publish(r#"processor = { plugin = "pure", input = "rates.txt", fail = [35] }"#).exits(0);
    hosting.json("run test").exits(1);
    hosting.json("file put in.csv rates.txt").exits(0);
    hosting.publish(r#"processor = { plugin = "pure", input = "rates.txt" }"#).exits(0);
    hosting.json("restart 1").fails("rates.txt, an `input` of the");
    hosting.json("restart 2 --force").completes().totals([100, 100, 0, 0]);
}
