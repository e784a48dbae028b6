//! `sort`, `group-by` and `merge-by`.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::crashes::resume;
use crate::formats::survives_restarts;
use crate::support::{Place, ids, on_both};

fn csv(rows: &[(i64, i64)]) -> String {
    rows.iter().fold("id,key\n".to_owned(), |text, (id, key)| text + &format!("{id},{key}\n"))
}

const KEYED: &str = r#"reader = { plugin = "csv", input = "in.csv", types = { id = "int", key = "int" } }"#;

#[test]
fn a_sort_is_stable_spills_and_survives_kills() {
    let (place, mut random) = (Place::new(), fastrand::Rng::with_seed(7));
    let mut rows: Vec<_> = (1..=400_000).map(|id| (id, random.i64(-500..500))).collect();
    place
        .write("in.csv", csv(&rows))
        .step(&format!("{KEYED}\nsort = \"-key\"\nsort-memory = \"200 KiB\"\nchunk-size = 20"));
    rows.sort_by_key(|&(_, key)| -key);
    for patience in (40..).step_by(15) {
        let running = place.spawn("run job.toml");
        std::thread::sleep(std::time::Duration::from_millis(patience));
        if running.kill().code.is_some() {
            break;
        }
    }
    resume(&place).totals([400_000, 400_000, 0, 0]);
    assert!(place.read("out.csv") == csv(&rows));
    assert_eq!(place.leftovers(), [""; 0]);
}

#[test]
fn a_sort_goes_on_from_its_runs_and_names_each_source() {
    let place = Place::new();
    place.write("a.csv", ids((1..=3000).rev())).write("b.csv", "id\nx\n0\n");
    let step = |more: &str| {
        let reader = r#"reader = { plugin = "csv", input = ["a.csv", "b.csv"], types = { id = "int" } }"#;
        place.step(&format!("{reader}\nsort = \"id\"\nsort-memory = 1\n{more}")).run()
    };
    step("").fails("b.csv line 2");
    place.edit("a.csv", "3000", "3001");
    step("").refuses("has changed");
    place.edit("a.csv", "3001", "3000");
    step("skip = { limit = 2 }\nprocessor = { plugin = \"@pure\", fail = [2999] }")
        .completes()
        .totals([3002, 3000, 0, 2]);
    assert_eq!(place.read("out.csv"), ids((0..=2998).chain([3000])));
    let sources: Vec<_> = place.rejects(2).iter().map(|reject| reject["source"].as_str().unwrap().to_owned()).collect();
    assert!(sources[0].ends_with("b.csv line 2") && sources[1].ends_with("a.csv line 3"), "{sources:?}");
}

#[test]
fn a_restart_refuses_another_order_or_a_lost_spool() {
    let place = Place::new();
    let step =
        |sort: &str| place.step(&format!("sort = {sort:?}\nprocessor = {{ plugin = \"@pure\", fail = [35] }}")).run();
    step("id").fails("35 will not do");
    step("-id").refuses("what orders or picks its items has changed");
    let spool = place.leftovers().into_iter().find(|name| name.contains("spool")).unwrap();
    place.write(&spool, "");
    step("id").refuses("too short");
}

#[test]
fn a_sort_keeps_every_type_and_fields_that_come_and_go() {
    let place = Place::new();
    place.write("in.jsonl", "{\"k\":2.50,\"a\":[1],\"b\":true}\n{\"k\":-1,\"c\":\"é\"}\n{\"k\":null,\"d\":1e300}\n");
    place.step(
        r#"reader = { plugin = "jsonl", input = "in.jsonl" }
        writer = { plugin = "csv", output = "out.csv" }
        sort = "k""#,
    );
    place.run().completes();
    assert_eq!(place.read("out.csv"), "k,a,b,c,d\n,,,,1e300\n-1,,,é,\n2.50,[1],true,,\n");
}

#[test]
fn sorts_groups_and_merges_go_on_after_any_chunk() {
    let place = Place::new();
    let rows: Vec<_> = (1..=100).map(|id| (id, id / 3)).collect();
    let (odd, even): (Vec<_>, Vec<_>) = rows.iter().partition(|(id, _)| id % 2 == 1);
    place.write("in.csv", csv(&rows)).write("odd.csv", csv(&odd)).write("even.csv", csv(&even).replace("50,", "x,"));
    let two = r#"reader = [{ plugin = "csv", input = "odd.csv", as = "odd", types = { id = "int", key = "int" } },
        { plugin = "csv", input = "even.csv", as = "even", types = { id = "int", key = "int" } }]
        merge-by = "key"
        skip = { on = ["data.parse"], limit = 1 }"#;
    let sort = "sort = \"key\"\nsort-memory = 1";
    let grouped = format!("{KEYED}\ngroup-by = \"key\"");
    for lines in
        [format!("{KEYED}\n{sort}"), format!("{grouped}\n{sort}"), grouped, format!("{two}\n{sort}"), two.to_owned()]
    {
        survives_restarts(&place, &lines, &["out.csv"], 100);
    }
    assert!(
        place.read("out.csv").starts_with("id,key,record\n1,0,odd\n2,0,even\n3,1,odd\n5,1,odd\n4,1,even\n7,2,odd\n")
    );
}

proptest! {
    #![proptest_config(Config { cases: 25, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_merge_commits_whole_groups_and_each_record_once(
        records in prop::collection::vec((0..3_i64, any::<bool>(), prop::bool::weighted(0.2)), 1..60),
        runs in prop::collection::vec((1..9_u32, 1..60_i64), 1..5),
    ) {
        let (place, mut files, mut expected, mut key) = (Place::new(), [csv(&[]), csv(&[])], Vec::new(), 0);
        for (id, &(step, second, bad)) in (1..).zip(&records) {
            key += step / 2;
            files[usize::from(second)] += &format!("{id},{key}{}\n", if bad { "x" } else { "" });
            expected.extend((!bad).then_some((key, second, id)));
        }
        expected.sort();
        place.write("a.csv", &files[0]).write("b.csv", &files[1]);
        let run = |size: u32, fail: i64| {
            let reader = |name| format!(r#"{{ plugin = "csv", input = "{name}.csv", types = {{ id = "int", key = "int" }} }}"#);
            place.step(&format!(r#"reader = [{}, {}]
                merge-by = "key"
                chunk-size = {size}
                processor = {{ plugin = "@pure", fail = [{fail}] }}
                skip = {{ on = ["data.parse"], limit = 100 }}"#, reader("a"), reader("b"))).run()
        };
        let mut written = 0;
        for (size, fail) in runs.into_iter().chain([(4, 0)]) {
            let outcome = run(size, fail);
            written += outcome.number("/steps/0/written") as usize;
            if outcome.code == Some(0) {
                outcome.totals([records.len(), expected.len(), 0, records.len() - expected.len()].map(|count| count as i64));
                break;
            }
            outcome.fails("will not do");
            prop_assert!(written == 0 || expected[written - 1].0 != expected[written].0);
        }
        prop_assert_eq!(place.read("out.csv"), csv(&expected.iter().map(|&(key, _, id)| (id, key)).collect::<Vec<_>>()));
    }
}

#[test]
fn disorder_fails_with_its_line_and_can_be_mended() {
    let place = Place::new();
    place.edit("in.csv", "\n35\n", "\n3\n").step("group-by = \"id\"\nskip = { on = [\"*\"], limit = 9 }");
    place.run().fails("in.csv line 36: it is out of order by id");
    place.edit("in.csv", "\n34\n3\n", "\n34\n35\n").run().completes();
    assert_eq!(place.read("out.csv"), ids(1..=100));
}

#[test]
fn a_processor_that_traps_fails_its_whole_group() {
    let place = Place::new();
    place.write("in.csv", csv(&(1..=20).map(|id| (id, id / 4)).collect::<Vec<_>>()));
    let processor = r#"processor = { plugin = "@pure", panic = [9] }
        skip = { on = ["plugin"], limit = 9 }"#;
    place
        .step(&format!("{KEYED}\ngroup-by = \"key\"\npartitions = 4\n{processor}"))
        .run()
        .completes()
        .counts([20, 16, 0, 4]);
    assert!(place.read("out.csv").contains("\n7,1\n12,3\n"));
}

#[test]
fn a_table_may_change_behind_its_groups() {
    on_both(
        "CREATE TABLE rows (id bigint PRIMARY KEY, branch bigint); CREATE TABLE copy (id bigint, branch bigint)",
        |place, ledger| {
            let values: Vec<_> = (1..=40).map(|id| format!("({id}, {})", id / 7)).collect();
            ledger.run(&format!("INSERT INTO rows VALUES {}", values.join(",")));
            let step = |fail: &str, table: &str| {
                place
                    .step(&format!(
                        r#"reader = {{ plugin = "sql", database = "ledger", table = "rows" }}
                processor = {{ plugin = "@pure", fail = [{fail}] }}
                writer = {{ plugin = "sql", database = "ledger", table = "{table}" }}
                group-by = "branch""#
                    ))
                    .run()
            };
            step("20", "copy").fails("20 will not do").counts([13, 13, 0, 0]);
            ledger.run("DELETE FROM rows WHERE id = 12");
            step("", "copy").completes();
            assert_eq!(ledger.run("SELECT count(*) * 10000 + sum(id) FROM copy"), "400820");
            place.edit("job.toml", r#"table = "copy""#, r#"table = "rows", mode = "upsert""#);
            place.json("run job.toml --new").fails("cannot read ahead to sort, group or merge");
        },
    );
}

#[test]
fn keys_that_cannot_work_are_named() {
    let place = Place::new();
    let two = r#"reader = [{ plugin = "csv", input = "in.csv" }, { plugin = "csv", input = "in.csv", types = { id = "int" } }]"#;
    place.step(two).run().refuses("several readers need `merge-by`");
    place.step(&format!("{two}\nmerge-by = \"id\"")).run().fails("`id` is text in some items and int in others");
    place.step("sort = \"name\"").run().fails("no column `name`");
}

#[test]
fn sorted_items_reach_a_table_once() {
    on_both("CREATE TABLE copy (id bigint)", |place, ledger| {
        let step = |fail: &str| {
            place
                .write("in.csv", ids(1..=2500))
                .step(&format!(
                    r#"sort = "-id"
                sort-memory = 1
                chunk-size = 100
                processor = {{ plugin = "@pure", fail = [{fail}] }}
                writer = {{ plugin = "sql", database = "ledger", table = "copy" }}"#
                ))
                .run()
        };
        step("1234").fails("in.csv line 1235");
        assert_eq!(ledger.run("SELECT min(id) FROM copy"), "1301");
        step("").completes().totals([2500, 2500, 0, 0]);
        assert_eq!(ledger.run("SELECT sum(id) FROM copy"), "3126250");
        assert_eq!(place.leftovers(), [""; 0]);
    });
}
