//! What earlier releases stored resumes to the right output. `generate.py` records it from the jobs in `jobs/`.
//!
//! The inputs have the ids 1 to 30, and chunks have 5 records. Most jobs failed at id 24, so 20 records are committed.

mod fixture;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Nats, ids, wait_until};
use fixture::{
    Fixture, RECORDED_DIRECTORY, Replacement, TENANT_DIRECTORY, get_directory, list_recordings, restore_all,
};

fn get_branch(id: i64) -> &'static str {
    ["east", "north", "west"][(id as usize - 1) / 10]
}

/// The amount of a record is its id times 1.25.
fn format_amount(id: i64) -> String {
    format!("{}.{:02}", id * 125 / 100, id * 125 % 100)
}

fn format_lines(ids: impl IntoIterator<Item = i64>, format_line: impl Fn(i64) -> String) -> String {
    ids.into_iter().map(|id| format_line(id) + "\n").collect()
}

fn format_record(id: i64) -> String {
    format!("{id},{},{}", get_branch(id), format_amount(id))
}

fn format_csv(ids: impl IntoIterator<Item = i64>) -> String {
    "id,branch,amount\n".to_owned() + &format_lines(ids, format_record)
}

fn format_json(id: i64) -> String {
    format!(r#"{{"id":{id},"branch":"{}","amount":{}}}"#, get_branch(id), format_amount(id))
}

fn format_json_array(ids: impl IntoIterator<Item = i64>) -> String {
    format!("[\n{}\n]\n", ids.into_iter().map(format_json).collect::<Vec<_>>().join(",\n"))
}

/// The output of `count.toml`, if version 1 of its plugin processed the first `version_1_count` items.
fn format_counted(version_1_count: i64) -> String {
    "id,seen,by\n".to_owned() + &format_lines(1..=30, |id| format!("{id},{id},{}", 1 + i64::from(id > version_1_count)))
}

/// The ids of `invalid.csv` that can be read.
fn list_valid_ids() -> impl Iterator<Item = i64> {
    (1..=30).filter(|&id| id != 7)
}

#[test]
fn readers_resume_in_mid_file() {
    for fixture in restore_all() {
        let reads = "csv:10 fixed:10 gzip:10 json:10 jsonl:10 parquet:10 pattern:10 xlsx:10 xml:10";
        fixture.resume("readers", "run readers.toml failing-id=0", reads);
        for step in ["csv", "fixed", "gzip", "json", "jsonl", "parquet", "pattern", "xlsx", "xml"] {
            assert_eq!(fixture.place().read(&format!("readers/{step}.csv")), format_csv(1..=30), "{step}");
        }
        fixture.assert_no_hidden_files("readers");
    }
}

#[test]
fn writers_resume_their_staged_files_spools_and_rejects() {
    for fixture in restore_all() {
        let outcome =
            fixture.resume("writers", "run writers.toml failing-id=0", "read-parquet:29 read-xlsx:29 write:10");
        let rejects = fixture.place().rejects(outcome.totals([30, 29, 0, 1]).number("/execution") as u32);
        let read = |name: &str| fixture.place().read(&format!("writers/{name}"));
        for name in ["out.csv", "from-xlsx.csv", "from-parquet.csv"] {
            assert_eq!(read(name), format_csv(list_valid_ids()), "{name}");
        }
        assert_eq!(read("out.jsonl"), format_lines(list_valid_ids(), format_json));
        assert_eq!(read("north.jsonl"), format_lines(11..=20, format_json));
        assert_eq!(read("out.json"), format_json_array(list_valid_ids()));
        let format_fixed = |id| format!("{id:02}{:5}{:04}", get_branch(id), id * 125);
        assert_eq!(read("out.fixed"), format_lines(list_valid_ids(), format_fixed));
        let format_element = |id| {
            format!(
                "  <item><id>{id}</id><branch>{}</branch><amount>{}</amount></item>",
                get_branch(id),
                format_amount(id)
            )
        };
        let elements = format_lines(list_valid_ids(), format_element);
        assert_eq!(
            read("out.xml"),
            format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<items>\n{elements}</items>\n")
        );

        let mut report = "Report\n".to_owned();
        for branch in ["east", "north", "west"] {
            let branch_ids = || list_valid_ids().filter(|&id| get_branch(id) == branch);
            assert_eq!(read(&format!("{branch}.csv")), format_csv(branch_ids()));
            report += &format_lines(branch_ids(), |id| id.to_string());
            report += &format!("{branch} {}\n", format_amount(branch_ids().sum()));
        }
        assert_eq!(read("report.txt"), report + "29 572.50\n");

        let published_reject: Value = serde_json::from_str(&read("rejects.jsonl")).unwrap();
        assert_eq!(rejects.len(), 1);
        for reject in [&rejects[0], &published_reject] {
            assert_eq!(reject["content"], json!({ "id": "seven", "branch": "east", "amount": "8.75" }));
            assert_eq!(reject["kind"], "data.parse");
            assert!(reject["source"].as_str().unwrap().ends_with("invalid.csv line 8"), "{reject}");
        }
        fixture.assert_no_hidden_files("writers");
    }
}

#[test]
fn partitions_sorts_groups_and_merges_resume() {
    for fixture in restore_all() {
        let place = fixture.place();
        fixture.resume("partitions", "run partitions.toml failing-id=0", "count:10 list:10");
        assert_eq!(place.read("partitions/joined.csv"), format_csv(1..=30));
        assert_eq!(place.read("partitions/joined.json"), format_json_array(1..=30));
        for (name, offset) in [("a", 0), ("b", 15)] {
            let lines = format_lines(1..=15, |seen| format!("{},{seen},1", format_record(offset + seen)));
            assert_eq!(place.read(&format!("partitions/{name}.csv")), format!("id,branch,amount,seen,by\n{lines}"));
        }
        fixture.assert_no_hidden_files("partitions");

        fixture.resume("order", "run order.toml failing-id=0", "group:10 merge:18 merging:25 spilling:30");
        assert_eq!(place.read("order/merging.csv"), format_csv((1..=30).rev()));
        let by_branch_and_amount = [1..=10, 11..=20, 21..=30].into_iter().flat_map(Iterator::rev);
        assert_eq!(place.read("order/spilling.csv"), format_csv(by_branch_and_amount));
        assert_eq!(place.read("order/group.csv"), format_csv(1..=30));
        let merged = format_lines(1..=30, |id| format!("left,{id}\nright,{id}"));
        assert_eq!(place.read("order/merge.csv"), format!("record,id\n{merged}"));
        fixture.assert_no_hidden_files("order");
    }
}

#[test]
fn a_control_total_includes_the_partitions_that_the_release_completed() {
    for fixture in restore_all() {
        fixture.resume("totals", "run totals.toml failing-id=0 total=30", "count:10");
        assert_eq!(fixture.place().read("totals/a.csv"), format_csv(1..=15));
        assert_eq!(fixture.place().read("totals/b.csv"), format_csv(16..=30));
    }
}

#[test]
fn move_archives_the_files_that_the_release_read() {
    for fixture in restore_all() {
        let place = fixture.place();
        fixture.resume("archive", "run archive.toml failing-id=0", "archive:0 load:10");
        assert_eq!(place.read("archive/loaded.csv"), format_csv(1..=30));
        assert_eq!(place.read("archive/a.csv"), format_csv(1..=15));
        assert_eq!(place.read("archive/b.csv"), format_csv(16..=30));
        assert!(!place.has("inbox/a.csv") && !place.has("inbox/b.csv"));
        fixture.assert_no_hidden_files("archive");
    }
}

#[test]
fn instances_keep_their_identities_plugins_swaps_and_flows() {
    for fixture in restore_all() {
        let place = fixture.place();
        place.json("run side-input.toml day=2027-1-1").refuses("complete");
        fixture.resume("side-input", "run side-input.toml day=2027-1-2 failing-id=0", "count:10");
        let lines = format_lines(1..=30, |id| format!("{id},2027-01-02,{id},1"));
        assert_eq!(place.read("side-input/2027-01-02.csv"), format!("id,day,seen,by\n{lines}"));

        fixture.resume("swapped", "run count.toml output=count/swapped.csv failing-id=0", "count:10");
        let restart = format!("restart {} failing-id=0", fixture.manifest.executions["swap-requested"]);
        fixture.resume("swap-requested", &restart, "count:20");
        assert_eq!(place.read("count/swapped.csv"), format_counted(10));
        assert_eq!(place.read("count/swap-requested.csv"), format_counted(10));

        fixture.resume("flow", "run flow.toml failing-id=0", "report:10");
        assert_eq!(place.read("flow/30-20.csv"), format_csv(1..=30));
        assert!(place.has("flow/fallback.csv") && !place.has("flow/paid.csv"));
        fixture.assert_no_hidden_files("flow");
    }
}

#[test]
fn restart_refuses_edited_input_and_abandon_deletes_staged_files() {
    for fixture in restore_all() {
        let place = fixture.place();
        place.edit("invalid.csv", "\n3,east", "\n3,west").json("run writers.toml failing-id=0").refuses("invalid.csv");
        for name in ["writers", "partitions", "order"] {
            place.json(&format!("abandon {}", fixture.manifest.executions[name])).exits(0);
            fixture.assert_no_hidden_files(name);
        }
        // The abandoned instances are purged, and the plugins that the others need are kept.
        place.json("purge --older-than 0s").exits(0);
        place.json(&format!("show {}", fixture.manifest.executions["order"])).exits(2);
        fixture.resume("swapped", "run count.toml output=count/swapped.csv failing-id=0", "count:10");
        assert_eq!(place.read("count/swapped.csv"), format_counted(10));
    }
}

#[test]
fn tables_get_each_row_once() {
    for fixture in restore_all() {
        let place = fixture.place();
        let reads = "composite-key:10 copy:10 export:10 increment:10 load:10";
        fixture.resume("tables", "run tables.toml failing-id=0", reads);
        let select = |table: &str| {
            fixture.ledger.run(&format!("SELECT id, branch, CAST(amount * 100 AS bigint) FROM {table} ORDER BY id"))
        };
        let format_row = |id| format!("{id},{},{}", get_branch(id), id * 125);
        assert_eq!(select("loaded"), list_valid_ids().map(format_row).collect::<Vec<_>>().join(" "));
        assert_eq!(select("copied"), (1..=30).map(format_row).collect::<Vec<_>>().join(" "));
        assert_eq!(fixture.ledger.run("SELECT updates, count(*) FROM counters GROUP BY updates"), "1,30");
        let by_id = format_lines(1..=30, |id| format!("{id},{}", get_branch(id)));
        assert_eq!(place.read("tables/export.csv"), format!("id,branch\n{by_id}"));
        let by_branch = format_lines(1..=30, |id| format!("{},{id}", get_branch(id)));
        assert_eq!(place.read("tables/composite-key.csv"), format!("branch,id\n{by_branch}"));

        // The ledger's checkpoint is ahead of the repository's, so it decides where the step resumes.
        let committed_count = fixture.ledger.number("SELECT count(*) FROM crashed");
        assert!(fixture.show("crash").number("/totals/0/written") < committed_count);
        fixture
            .resume("crash", "run crash.toml rate=100000", &format!("load:{}", 30 - committed_count))
            .totals([30, 30, 0, 0]);
        let expected = format_lines(1..=30, |id| format!("{id},{id}"));
        assert_eq!(fixture.ledger.run("SELECT * FROM crashed ORDER BY id"), expected.trim_end().replace('\n', " "));
        assert_eq!(place.read("crash/out.csv"), format!("id,seen\n{expected}"));
    }
}

#[test]
fn the_nats_reader_resumes_in_mid_stream() {
    let nats = Nats::start("");
    nats.create_stream("payments");
    nats.publish("payments.new", (1..=30).map(|id| json!({ "id": id }).to_string()));
    let created = nats.with(async |jetstream| jetstream.get_stream("payments").await.unwrap().cached_info().created);
    for recording in list_recordings() {
        let recorded = recording.manifest.stream_created.to_string();
        let restored = (created.unix_timestamp_nanos() / 1000).to_string();
        let fixture = recording.restore(&[Replacement { recorded, restored }]);
        fixture.place().write("batchbox.toml", format!("queues.events = {:?}", nats.url));
        fixture.resume("queue", "run queue.toml failing-id=0", "read:10");
        assert_eq!(fixture.place().read("queue/out.csv"), ids(1..=30));
    }
}

fn join_path(directory: &str, subdirectory: &str, file: &str) -> String {
    Path::new(directory).join(subdirectory).join(file).display().to_string()
}

/// Resumes `items.toml`, whose files are in `subdirectory`. The uncommitted items must be sent again with their keys.
fn assert_item_keys_repeat(fixture: &Fixture, sender: &str, name: &str, line: &str, subdirectory: &str) {
    fixture.resume(name, line, "file:10 merge:40 nulls:10 partition:10 query:10 sorted:10 table:10 trailer:0");
    for (endpoint, repeated_count, item_count) in [
        ("file-items", 4, 30),
        ("null-items", 4, 30),
        ("partition-items-b", 4, 15),
        ("query-items", 4, 30),
        ("sorted-items", 4, 30),
        ("table-items", 4, 30),
        ("trailer-items", 1, 31),
    ] {
        let path = format!("/{sender}/{endpoint}");
        let recorded = &fixture.manifest.keys[&path];
        let sent = fixture.list_sent_keys(&path);
        assert_eq!(sent[..repeated_count], recorded[recorded.len() - repeated_count..], "{path}");
        assert_eq!(recorded.iter().chain(&sent).collect::<BTreeSet<_>>().len(), item_count, "{path}");
    }
    assert_eq!(fixture.list_sent_keys(&format!("/{sender}/partition-items-a")), [""; 0]);

    // In a merge with a table, the key of a file's record hashes the file's path. The table's row follows each record.
    let compute_record_key = |directory: &str, id: i64| {
        let fields = format!("id\0{id}\0branch\0{}\0amount\0{}\0", get_branch(id), format_amount(id));
        let source = format!("reader 1, {} line {}", join_path(directory, subdirectory, "in.csv"), id + 1);
        let checksum = crc32fast::hash(fields.as_bytes());
        fixture.compute_key(name, &format!("merge 0 0 processor caller 0 {source} {checksum} 0"))
    };
    let path = format!("/{sender}/merged-items");
    let recorded = &fixture.manifest.keys[&path];
    let sent = fixture.list_sent_keys(&path);
    assert_eq!(recorded[20], compute_record_key(RECORDED_DIRECTORY, 11), "{path}");
    assert_eq!(sent[..2], [compute_record_key(&get_directory(fixture.place()), 11), recorded[21].clone()], "{path}");
}

/// Resumes `uploads.toml`, whose files are in `subdirectory`. The refused requests must be sent again with their keys.
fn assert_file_keys_repeat(fixture: &Fixture, sender: &str, name: &str, line: &str, subdirectory: &str) {
    fixture.resume(name, line, "body:0 files:0 move:0");

    let body_path = format!("/{sender}/body");
    assert_eq!(fixture.list_sent_keys(&body_path), fixture.manifest.keys[&body_path]);
    let moved_scope = format!("move {}", join_path(RECORDED_DIRECTORY, subdirectory, "outbox/b.csv"));
    for (endpoint, scope, file) in [("files", "files 0", "halves/b.csv"), ("moved-b", &moved_scope, "outbox/b.csv")] {
        let compute_key = |directory: &str| {
            fixture
                .compute_key(name, &format!("{scope} 0 batchlet http 0 {}", join_path(directory, subdirectory, file)))
        };
        let path = format!("/{sender}/{endpoint}");
        assert_eq!(fixture.manifest.keys[&path].last(), Some(&compute_key(RECORDED_DIRECTORY)), "{path}");
        assert_eq!(fixture.list_sent_keys(&path), [compute_key(&get_directory(fixture.place()))], "{path}");
    }
    assert_eq!(fixture.list_sent_keys(&format!("/{sender}/moved-a")), [""; 0]);
    for file in ["outbox/a.csv", "outbox/b.csv"] {
        assert!(!fixture.place().path(subdirectory).join(file).exists(), "`move` left {file}");
    }
}

#[test]
fn idempotency_keys_are_sent_again() {
    for fixture in restore_all() {
        assert_item_keys_repeat(&fixture, "operator", "items", "run items.toml", "");
        assert_file_keys_repeat(&fixture, "operator", "uploads", "run uploads.toml", "");
    }
}

#[test]
fn a_server_resumes_a_tenants_queue_schedule_swaps_and_keys() {
    for mut fixture in restore_all() {
        fixture.hosting.start();
        let hosting = &fixture.hosting;
        // The crashed, the queued and the scheduled execution join the one that the release completed.
        wait_until(|| hosting.count(&["COMPLETED"]) == 4);
        for name in ["crashed", "queued", "scheduled"] {
            assert_eq!(hosting.file(&format!("count/{name}.csv")), format_counted(30), "{name}");
        }
        let crashed_instance = fixture.show("tenant-crashed").has("/status", "FAILED").number("/instance");
        let executions = hosting.executions();
        let restart = executions.iter().find(|execution| execution["instance"] == crashed_instance).unwrap();
        let restart = hosting.json(&format!("show {}", restart["execution"])).totals([30, 30, 0, 0]);
        assert!(restart.number("/steps/0/read") <= 15);
        fixture.show("tenant-queued").has("/status", "COMPLETED");
        hosting.json("run count output=count/completed.csv").refuses("complete");

        for (name, reads) in [("swapped", "count:10"), ("swap-requested", "count:20")] {
            fixture.resume(
                &format!("tenant-{name}"),
                &format!("run count output=count/{name}.csv failing-id=0"),
                reads,
            );
            assert_eq!(hosting.file(&format!("count/{name}.csv")), format_counted(10), "{name}");
        }
        fixture.assert_no_hidden_files(format!("{TENANT_DIRECTORY}/count"));

        assert_item_keys_repeat(&fixture, "tenant", "tenant-items", "run items prefix=tenant", TENANT_DIRECTORY);
        let restart_unpublished = format!("restart {}", fixture.manifest.executions["tenant-uploads"]);
        assert_file_keys_repeat(&fixture, "tenant", "tenant-uploads", &restart_unpublished, TENANT_DIRECTORY);
        assert_accounts_are_kept(&fixture);
    }
}

fn assert_accounts_are_kept(fixture: &Fixture) {
    let hosting = &fixture.hosting;
    let completed = format!("GET /api/executions/{}", fixture.manifest.executions["tenant-completed"]);
    for (label, request, expected_status) in [
        ("viewer", completed.as_str(), 200),
        ("viewer", &format!("{completed}/logs"), 200),
        ("viewer", &format!("{completed}/progress"), 200),
        ("viewer", "GET /api/usage", 200),
        ("viewer", "GET /api/tokens", 403),
        ("revoked", &completed, 401),
        ("other", &completed, 404),
        ("admin", "GET /api/tenants", 403),
        ("platform", "GET /api/tenants", 200),
    ] {
        let (status, body) = hosting.api(&fixture.manifest.tokens[label], request, "");
        assert_eq!(status, expected_status, "{request} with the token `{label}`: {body}");
    }
    let tenants = hosting.place.json("tenant list").has("/0/name", "acme").has("/1/name", "other");
    for (quota, expected) in
        [("running", 3), ("queued", 50), ("memory", 1 << 30), ("cpu_share", 2), ("disk", 3 << 30), ("requests", 9000)]
    {
        assert_eq!(tenants.number(&format!("/0/quotas/{quota}")), expected, "{quota}");
    }
    hosting
        .json("schedule list")
        .has("/0/rule/cron", fixture.manifest.cron.as_str())
        .has("/0/rule/zone", "Africa/Abidjan")
        .has("/0/rule/missed", "latest")
        .has("/0/rule/overlap", "skip");
    hosting.json("job list").has("/0/name", "count").has("/1/name", "items");
    let plugins = hosting.json("plugin list").json;
    let versions =
        plugins.as_array().unwrap().iter().map(|plugin| format!("{} {}", plugin["version"], plugin["default"]));
    assert_eq!(versions.collect::<BTreeSet<_>>(), [r#""1" true"#.to_owned(), r#""2" false"#.to_owned()].into());
    hosting.json("audit").prints("yearly");
}
