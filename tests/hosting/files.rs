//! A tenant's folder, and moving files in and out of it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Hosting, ids, wait_until};

#[test]
fn an_instance_stays_complete_when_the_folder_moves() {
    let mut hosting = Hosting::new("");
    let parameters = "parameters = { input = { type = \"path\", default = \"in.csv\" } }\n[[step]]";
    hosting.place.step("").edit("job.toml", "in.csv", "${input}").edit("job.toml", "[[step]]", parameters);
    hosting.json("run job.toml").completes();
    hosting.server = None;
    fs::rename(hosting.place.path(".batchbox/tenants"), hosting.place.path("moved")).unwrap();
    hosting.place.json("file put in.csv astray.csv --tenant acme").refuses("does not see the tenant's files");
    hosting.place.json("tenant create acme").refuses("already");
    assert!(!hosting.place.has(".batchbox/tenants"));

    hosting.place.write("batchbox.toml", "folder = \"moved\"");
    hosting.start();
    hosting.json("run job.toml input=./in.csv").refuses("already complete");
    hosting.json("show 1").has("/parameters/input", "in.csv");
}

#[test]
fn folders_come_and_go_with_their_files() {
    let hosting = Hosting::new("");
    hosting.json("file put in.csv d/").refuses("d/ names a folder");
    hosting.json(&format!("file put in.csv {}f", "d/".repeat(32))).refuses("limit of 32 levels");
    hosting.json("file put . d").refuses(". is a folder");
    for line in [
        "put in.csv d/e/f.csv",
        "put in.csv d/g.csv",
        "remove d/e/f.csv",
        "get d/g.csv g.csv",
        "remove d/g.csv",
        "put in.csv d",
    ] {
        hosting.json(&format!("file {line}")).exits(0);
    }
    assert_eq!(hosting.file("d"), ids(1..=100));
}

#[test]
fn a_download_keeps_the_link_and_the_permissions_of_what_it_replaces() {
    let hosting = Hosting::new("");
    let (private, link) =
        (hosting.place.write("private.csv", "old").path("private.csv"), hosting.place.path("link.csv"));
    fs::set_permissions(&private, Permissions::from_mode(0o600)).unwrap();
    symlink(&private, &link).unwrap();
    hosting.json("file get in.csv link.csv").exits(0);
    assert_eq!(hosting.place.read("private.csv"), ids(1..=100));
    assert_eq!((link.is_symlink(), private.metadata().unwrap().permissions().mode() & 0o777), (true, 0o600));
}

#[test]
fn an_upload_has_the_mode_of_an_output_or_of_the_file_that_it_replaces() {
    let hosting = Hosting::new("");
    let get_path = |name: &str| hosting.place.path(&format!(".batchbox/tenants/acme/{name}"));
    let get_mode = |name: &str| get_path(name).metadata().unwrap().permissions().mode() & 0o777;
    hosting.publish("").exits(0);
    hosting.json("run test").completes();
    hosting.json("file put in.csv new.csv").exits(0);
    assert_eq!(get_mode("new.csv"), get_mode("out.csv"));
    fs::set_permissions(get_path("new.csv"), Permissions::from_mode(0o640)).unwrap();
    hosting.json("file put in.csv new.csv").exits(0);
    assert_eq!(get_mode("new.csv"), 0o640);
}

#[test]
fn a_large_upload_past_the_disk_quota_is_told_so() {
    let hosting = Hosting::new("--disk 20MiB");
    hosting.place.write("large", vec![0; 30 << 20]);
    hosting.json("file put large large").refuses("disk quota of 20.0 MiB");
}

#[test]
fn what_a_crash_has_left_of_an_upload_is_deleted() {
    let mut hosting = Hosting::new("");
    let [dead, alive] = ["dead", "alive"].map(|name| format!(".batchbox/tenants/acme/.upload-{name}"));
    hosting.server = None;
    let writing = fs::File::create(hosting.place.path(&alive)).unwrap();
    writing.lock().unwrap();
    hosting.place.write(&dead, "x");
    hosting.start();
    wait_until(|| !hosting.place.has(&dead));
    assert!(hosting.place.has(&alive));
}
