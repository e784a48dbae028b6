//! `plugin test`, `plugin inspect` and `plugin new`.

use crate::support::{Place, ids, plugin};

#[test]
fn a_plugin_is_tried_on_sample_items_and_nothing_is_written() {
    let place = Place::new();
    place.write(
        "items.csv",
        "id,account,booked,amount,currency,merchant,status\n1,A,2027-01-02,3,EUR,m,OK\n2,A,2027-01-02,3,XXX,m,OK\n",
    );
    let tried = place.typed(&format!("plugin test {:?} --items items.csv fee-rate=0.5", plugin("settle")));
    tried.exits(0).prints("1.50").prints("\"XXX\" has no rate").prints("2 records give the same result");
    place.typed(&format!("plugin test {:?} --items items.csv", plugin("settle"))).refuses("`fee-rate` is missing");
    place
        .write("t.csv", "account,amount\nAC00000001,1\n")
        .typed(&format!("plugin test {:?} --items t.csv", plugin("transfers")))
        .exits(0);
    place.typed("plugin test x.wasm").refuses("--items");
    assert!(!place.has(".batchbox") && !place.has("discarded") && place.leftovers().is_empty());
}

#[test]
fn state_that_is_not_saved_is_found() {
    let place = Place::new();
    place.stamp('1').stamp('f').typed("plugin test stamp-1.wasm --items in.csv").exits(0);
    let tried = place.typed("plugin test stamp-f.wasm --items in.csv");
    tried.fails(
        r#"gives {"id":"2","seen":2,"by":"f"} in one go, but {"id":"2","seen":1,"by":"f"} when it is restarted"#,
    );
}

#[test]
fn the_item_that_failed_is_replayed_with_the_state_that_it_met() {
    for order in ["", "sort = [\"id\"]"] {
        let place = Place::new();
        place
            .stamp('e')
            .stamp('2')
            .step(&format!("processor = {{ plugin = \"stamp-e.wasm\" }}\n{order}"))
            .run()
            .fails("line 36");
        place.json("plugin test --from 1").fails("in.csv line 36: smudged").has("/0/item/content/id", 35);
        place.json("plugin test --from 1 stamp-2.wasm").exits(0).has("/0/stages/1/items/4/seen", 35);
        place
            .edit("job.toml", "stamp-e", "stamp-2")
            .typed("plugin test --from 1")
            .exits(0)
            .prints("to resume: batchbox restart 1");
        place.run().completes().totals([100, 100, 0, 0]);
        place.typed("plugin test --from 2").refuses("no step has failed");
    }
}

#[test]
fn a_plugin_that_would_change_a_database_is_not_tried() {
    let (place, ledger) = Place::new().with_ledger(false, "CREATE TABLE t (id bigint)");
    place.stamp('1').step("processor = { plugin = \"stamp-1.wasm\" }\nwriter = { plugin = \"sql\", database = \"ledger\", table = \"t\" }");
    place.typed("plugin test").exits(0).prints("not tried from the writer sql, as it would change its database");
    assert_eq!(ledger.number("SELECT count(*) FROM t"), 0);
}

#[test]
fn inspect_tells_roles_settings_imports_and_digest() {
    let place = Place::new();
    let shown = place.typed(&format!("plugin inspect {:?}", plugin("settle"))).exits(0);
    shown
        .prints("settle 0.1.0\nsha256:")
        .prints("processor: stateless")
        .prints("fee-rate  decimal  yes")
        .prints("batchbox:plugin/log@1.0.0");
    place.json("plugin inspect csv").has("/roles/0/role", "reader").has("/roles/1/needs/0", "output");
    place.typed("plugin inspect ./in.csv").refuses("it is not WebAssembly");
}

#[test]
fn a_new_plugin_needs_a_name_that_can_be_used() {
    let place = Place::new();
    place.typed("plugin new 'My Plugin' --lang go").refuses("small letters");
    place.typed("plugin new csv --lang go").refuses("standard plugin");
    place.typed("plugin build .").refuses("has none of Cargo.toml, go.mod");
}

#[test]
fn a_step_with_writers_that_need_all_items_is_tested() {
    let place = Place::new();
    place.stamp('1').step(
        r#"processor = { plugin = "stamp-1.wasm" }
        writer = [
            { plugin = "xlsx", output = "out.xlsx" },
            { plugin = "json", output = "out.json" },
            { plugin = "parquet", output = "out.parquet" },
        ]"#,
    );
    place.typed("plugin test").exits(0).prints("records give the same result");
    assert!(!place.has("out.xlsx") && place.leftovers().is_empty());
    place.stamp('f').edit("job.toml", "stamp-1", "stamp-f").typed("plugin test").fails("when it is restarted");

    // The replayed chunk is the last, so its writers finish.
    place.stamp('e').edit("job.toml", "stamp-f", "stamp-e").write("in.csv", ids(1..=36)).run().fails("smudged");
    place.typed("plugin test --from 1 stamp-1.wasm").exits(0);
}
