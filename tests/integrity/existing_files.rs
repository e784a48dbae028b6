//! Outputs whose names are taken: by the same step, by another step, or by an earlier run.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::{list_files, write_job};
use crate::crashes::resume;
use crate::support::{Place, ids};

const FAILING_STEP: &str = r#"{ name = "gate", batchlet = { plugin = "@probe", then = "fail" } }"#;

fn format_copy_step(name: &str, input: &str, writer_keys: &str) -> String {
    let reader = format!(r#"reader = {{ plugin = "csv", input = "{input}" }}"#);
    format!(r#"{{ name = "{name}", {reader}, writer = {{ plugin = "csv", {writer_keys} }} }}"#)
}

#[test]
fn two_keys_that_give_one_name_fail_before_any_file_is_published() {
    let directory = Place::new();
    directory.write("in.csv", "id\nacme\nacme-copy\n").step(
        r#"reader = { plugin = "csv", input = "in.csv" }
        writer = [
            { plugin = "csv", output = "out/{key}.csv", split-by = "id" },
            { plugin = "csv", output = "out/{key}-copy.csv", split-by = "id" },
        ]"#,
    );
    directory.run().fails("two of its files would both be").says("acme-copy.csv");
    assert!(list_files(&directory, "out").iter().all(|name| name.starts_with('.')));

    for number in 0..12 {
        directory.write(&format!("parts/{number:02}.csv"), ids([1, 11]));
    }
    directory.step(
        r#"partitions = "files"
        reader = { plugin = "csv", input = "parts/*.csv" }
        writer = { plugin = "csv", output = "out/{key}${partition}.csv", split-by = "id" }"#,
    );
    directory.json("run job.toml --new").fails("two of its files would both be");
    assert!(!directory.has("out/10.csv"));
}

#[test]
fn a_job_whose_steps_always_overwrite_an_unread_output_is_refused() {
    let directory = Place::new();
    directory.write("other.csv", ids([7]));
    symlink(".", directory.path("alias")).unwrap();
    let first = format_copy_step("first", "in.csv", r#"output = "out.csv""#);
    let second = format_copy_step("second", "other.csv", r#"output = "alias/out.csv""#);
    write_job(&directory, &[&first, &second]).run().refuses("would replace the output of step first");
    assert!(!directory.has("out.csv"));

    let between = format_copy_step("between", "ou?.csv", r#"output = "copy.csv""#);
    write_job(&directory, &[&first, &between, &second]).run().completes();
    assert_eq!([directory.read("copy.csv"), directory.read("out.csv")], [ids(1..=100), ids([7])]);

    let replacing = format_copy_step("second", "other.csv", r#"output = "out.csv", if-exists = "replace""#);
    write_job(&directory, &[&first, &replacing]).json("run job.toml --new").completes();
}

#[test]
fn a_clash_that_depends_on_keys_or_transitions_fails_the_later_step_even_after_a_restart() {
    let directory = Place::new();
    directory.write("in.csv", ids([1, 2])).write("other.csv", ids([7]));
    let keyed = format_copy_step("first", "in.csv", r#"output = "out/{key}.csv", split-by = "id""#);
    let plain = format_copy_step("second", "other.csv", r#"output = "out/2.csv""#);
    write_job(&directory, &[&keyed, FAILING_STEP, &plain]).run().fails("step gate");
    directory.edit("job.toml", "\"fail\"", "\"OK\"").run().fails("would replace the output of step first");
    assert_eq!(directory.read("out/2.csv"), ids([2]));

    write_job(&directory, &[&plain, &keyed]).json("run job.toml --new").fails("the output of step second");
    assert_eq!(directory.read("out/2.csv"), ids([7]));
}

#[test]
fn a_step_may_write_the_output_of_a_step_that_failed() {
    let directory = Place::new();
    let failing = r#"{ name = "first", reader = { plugin = "@probe", count = 5, fail = [3] },
        writer = { plugin = "csv", output = "out.csv" }, on = [{ status = "FAILED", to = "second" }] }"#;
    let fallback = format_copy_step("second", "in.csv", r#"output = "out.csv""#);
    write_job(&directory, &[failing, &fallback]).run().completes();
    assert_eq!(directory.read("out.csv"), ids(1..=100));
}

#[test]
fn if_exists_fail_stops_the_step_before_it_reads() {
    let directory = Place::new();
    directory
        .write("out.csv", "earlier")
        .step(r#"writer = { plugin = "csv", output = "out.csv", if-exists = "fail" }"#);
    directory.run().fails("out.csv exists already").counts([0, 0, 0, 0]);
    assert_eq!(directory.read("out.csv"), "earlier");
    std::fs::remove_file(directory.path("out.csv")).unwrap();
    directory.run().completes();
    assert_eq!(directory.read("out.csv"), ids(1..=100));
}

#[test]
fn if_exists_number_publishes_each_file_once_through_a_kill_at_any_rename() {
    for rename_number in 1..=3 {
        let directory = Place::new();
        directory.write("out/a.csv", "earlier").write("out/a.1.csv", "later").write("out/rejects", "earlier").step(
            r#"skip = { limit = 1, rejects = "out/rejects", if-exists = "number" }
            writer = [
                { plugin = "csv", output = "out/a.csv", if-exists = "number" },
                { plugin = "csv", output = "out/b.csv", if-exists = "number" },
            ]"#,
        );
        assert_eq!(directory.run_with("FAULT", &format!("kill:{rename_number}:rename")).code, None);
        resume(&directory);
        assert_eq!(list_files(&directory, "out"), ["a.1.csv", "a.2.csv", "a.csv", "b.csv", "rejects", "rejects.1"]);
        assert_eq!([directory.read("out/a.csv"), directory.read("out/a.2.csv")], ["earlier".into(), ids(1..=100)]);
    }
}

#[test]
fn a_numbered_output_cannot_be_read_by_name() {
    let directory = Place::new();
    let first = format_copy_step("first", "in.csv", r#"output = "out.csv", if-exists = "number""#);
    let second = format_copy_step("second", "out.csv", r#"output = "copy.csv""#);
    write_job(&directory, &[&first, &second]).run().refuses("could read an older file");
}

#[test]
fn stale_key_files_fail_the_step_unless_they_are_kept_or_safely_deleted() {
    let directory = Place::new();
    let write_step = |keys: &str| {
        directory.step(&format!(r#"writer = {{ plugin = "csv", output = "out/{{key}}.csv", split-by = "id"{keys} }}"#))
    };
    directory.write("in.csv", ids([1, 2, 3])).write("out/notes.txt", "unrelated");
    write_step("").run().completes();
    directory.write("in.csv", ids([1, 4])).json("run job.toml --new").fails("`stale-files`").says("2.csv");
    assert!(!directory.has("out/4.csv"));

    directory.write("out/3.csv", "edited");
    write_step(r#", stale-files = "delete""#).run().fails("3.csv");
    assert!(directory.has("out/2.csv"));
    directory.write("out/3.csv", ids([3])).run().completes();
    assert_eq!(list_files(&directory, "out"), ["1.csv", "4.csv", "notes.txt"]);

    directory.write("in.csv", ids([5]));
    write_step(r#", stale-files = "keep""#).json("run job.toml --new").completes();
    assert_eq!(list_files(&directory, "out"), ["1.csv", "4.csv", "5.csv", "notes.txt"]);
}

#[test]
fn a_replaced_file_keeps_its_group_and_acl_and_inherits_no_other() {
    // The ACL gives the owner rw, user 1 r, the group nothing, and has the mask r.
    let entries: [(u16, u16, u32); 5] = [(1, 6, !0), (2, 4, 1), (4, 0, !0), (16, 4, !0), (32, 0, !0)];
    let mut acl = 2_u32.to_le_bytes().to_vec();
    for (tag, permissions, id) in entries {
        acl.extend([&tag.to_le_bytes()[..], &permissions.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    let directory = Place::new();
    directory
        .write("out/acl.csv", "")
        .write("out/plain.csv", "")
        .step(r#"writer = [{ plugin = "csv", output = "out/acl.csv" }, { plugin = "csv", output = "out/plain.csv" }]"#);
    let is_root = rustix::process::geteuid().is_root();
    let other_group = if is_root { Some(1) } else { rustix::process::getgroups().unwrap().pop().map(|id| id.as_raw()) };
    chown(directory.path("out/plain.csv"), is_root.then_some(1), other_group).unwrap();
    set_permissions(directory.path("out/plain.csv"), Permissions::from_mode(0o640)).unwrap();
    setxattr(directory.path("out/acl.csv"), "system.posix_acl_access", &acl, XattrFlags::empty()).unwrap();
    setxattr(directory.path("out"), "system.posix_acl_default", &acl, XattrFlags::empty()).unwrap();
    let get_access = |name: &str| {
        let metadata = directory.path(name).metadata().unwrap();
        let mut buffer = [0; 256];
        let length = getxattr(directory.path(name), "system.posix_acl_access", &mut buffer[..]).unwrap_or(0);
        (metadata.uid(), metadata.gid(), metadata.mode(), buffer[..length].to_vec())
    };
    let expected = ["out/acl.csv", "out/plain.csv"].map(get_access);
    directory.run().completes();
    assert_eq!(directory.read("out/acl.csv"), ids(1..=100));
    assert_eq!(["out/acl.csv", "out/plain.csv"].map(get_access), expected);
}
