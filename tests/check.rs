//! `check` opens each plugin with no effect, and lists those that it cannot.

use crate::support::{Place, Web, on_both};

#[test]
fn check_reports_every_setting_that_a_plugin_rejects() {
    let place = Place::new();
    place.step(
        r#"reader = { plugin = "csv", input = "in.csv", types = { amount = "int" } }
        processor = { plugin = "validate", totals = [{ sum = "amount" }] }
        writer = [
            { plugin = "report", output = "a-${partition}.txt", line = "{{ id | nofilter }}" },
            { plugin = "report", output = "b-${partition}.txt", footer = "{% if false %}{{ id is notest }}{% endif %}" },
        ]
        partitions = 2"#,
    );
    place
        .typed("check job.toml")
        .refuses("step work: reader csv:")
        .says("`amount`")
        .says("step work: processor validate: a total has `equals`")
        .says("the template `line` uses the unknown filter `nofilter`")
        .says("the template `footer` uses the unknown test `notest`");
    assert_eq!(std::fs::read_dir(place.path("")).unwrap().count(), 2);
}

#[test]
fn check_lists_the_plugins_that_it_cannot_open() {
    let place = Place::new();
    // The stale `out.csv` would fail the reader of `second`, but `first` replaces it.
    place.write("out.csv", "other\n1\n").job(
        r#"name = "test"
        step = [
            { name = "first", reader = { plugin = "csv", input = "in.csv" }, writer = { plugin = "csv", output = "out.csv" } },
            { name = "second", reader = { plugin = "csv", input = "out.csv", types = { id = "int" } } },
            { name = "third", reader = { plugin = "csv", input = "${steps.first.writen}.csv" } },
        ]"#,
    );
    let expected = [
        "step second: the reader csv is not checked, because the job may write its `input` first",
        "step third: the reader csv is not checked, because it uses a value that only a run can give",
    ];
    place.json("check job.toml").exits(0).has("/warnings", expected.to_vec());
    assert_eq!(place.read("out.csv"), "other\n1\n");
}

#[test]
fn check_opens_a_batchlet_with_effects_and_sends_nothing() {
    let place = Place::new();
    let receiver = Web::start(|_| "200 OK".to_owned());
    let batchlet =
        format!(r#"batchlet = {{ plugin = "http", http = ["{0}"], url = "{0}", body = "x" }}"#, receiver.origin);
    place.step(&batchlet).typed("check job.toml").exits(0);
    place.edit("job.toml", "body", "json = 1, body").typed("check job.toml").refuses("step work: batchlet http:");
    assert_eq!(receiver.requests().len(), 0);
}

#[test]
fn check_refuses_a_missing_table_unless_an_earlier_step_may_create_it() {
    on_both("CREATE TABLE other (id bigint)", |place, ledger| {
        let export = r#"{ name = "export", reader = { plugin = "sql", database = "ledger", table = "created" } }"#;
        let create = r#"{ name = "create", batchlet = { plugin = "sql", database = "ledger", run = """
            insert into other values (1); create table created (id bigint primary key)""" } }"#;
        place.job(&format!("name = \"test\"\nstep = [{export}]")).typed("check job.toml").refuses("created");
        place.job(&format!("name = \"test\"\nstep = [{create}, {export}]"));
        place.typed("check job.toml").exits(0).prints("step export: the reader sql is not checked");
        assert_eq!(ledger.number("SELECT count(*) FROM other"), 0);
        place.run().completes();
    });
}
