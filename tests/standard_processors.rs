//! `select` and `validate`.

use crate::support::{Background, Nats, Place, SHARED, all_but, ids};

#[test]
fn select_renames_converts_filters_and_picks() {
    let place = Place::new();
    place
        .write("in.csv", "ID;Amount (EUR);State;Note\n1;1.250,50;open;a\n2;9,00;open;b\n3;700,00;void;c\n4;x;open;d\n");
    place.step(
        r#"processor = { plugin = "select", rename = { "Amount (EUR)" = "amount" }, types = { amount = "decimal(2)" }, decimal-mark = ",",
            filter = { state = "open", amount = { min = 10 } }, set = { source = "bank" }, columns = ["id", "amount", "source"] }
        skip = { limit = 1 }"#,
    );
    place.run().completes().counts([4, 1, 2, 1]);
    assert_eq!(place.read("out.csv"), "ID,amount,source\n1,1250.50,bank\n");
}

#[test]
fn validate_fails_items_by_rule_and_works_in_partitions() {
    let place = Place::new();
    place.step(
        r#"processor = { plugin = "validate", rules = { id = { min = 2, max = 99, none-of = [50], pattern = "[0-9]|[1-8].|9[^5]" } } }
        skip = { limit = 4 }
        partitions = 2"#,
    );
    place.run().completes();
    assert_eq!(place.read("out.csv"), all_but(&[1, 50, 95, 100]));
    assert_eq!(place.rejects(1)[0]["message"], "column id: 1 is less than 2");
}

#[test]
fn f32_a_trailer_that_disagrees_fails_with_both_figures_and_is_never_skipped() {
    let place = Place::new();
    let details: String = (1..=99).map(|id| format!("D{id:03}\n")).collect();
    place.step(
        r#"reader = { plugin = "fixed", input = "in.txt", records = [
            { name = "detail", prefix = "D", fields = [{ name = "id", width = 3, type = "int" }] },
            { name = "trailer", prefix = "T", fields = [{ name = "count", width = 3, type = "int" }] }] }
        processor = { plugin = "validate", totals = [{ trailer = { record = "trailer" }, field = "count" }] }
        writer = { plugin = "csv", output = "out.csv", when = { record = "detail" }, columns = ["id"] }
        skip = { on = ["*"], limit = 10 }"#,
    );
    place.write("in.txt", details.clone() + "T100\n").run().fails("there are 100 records, and there are 99");
    place.write("in.txt", &details).run().fails("there is no trailer");
    assert!(!place.has("out.csv"));
    place.write("in.txt", details + "T099\n").json("run job.toml --new").completes().counts([100, 99, 1, 0]);
    assert_eq!(place.read("out.csv"), ids(1..=99));
}

#[test]
fn a_rule_reads_its_values_as_the_items_are_read() {
    let filtered = |values: &str, settings: &str| {
        let place = Place::new();
        place.write(
            "in.csv",
            format!("id;v\n{}", values.split('|').zip(1..).map(|(v, id)| format!("{id};{v}\n")).collect::<String>()),
        );
        let outcome =
            place.step(&format!(r#"processor = {{ plugin = "select", columns = ["id"], {settings} }}"#)).run();
        (outcome, if place.has("out.csv") { place.read("out.csv") } else { String::new() })
    };
    let dates = "20.12.2026|03.04.2027";
    for (values, settings) in [
        (dates, r#"date-order = "dmy", filter = { v = { min = "15.01.2027" } }"#),
        (dates, r#"date-order = "dmy", types = { v = "date" }, filter = { v = "03.04.2027" }"#),
        ("2027-01-02T10:00:00+05:00|2027-01-02 09:00:00", "filter = { v = { min = 2027-01-02T08:00:00Z } }"),
        ("6000|900", r#"decimal-mark = ".", filter = { v = { max = "5,000" } }"#),
        ("n/a|100.00", "filter = { v = 100.00 }"),
        ("A|B", r#"filter = { v = { min = "B" } }"#),
    ] {
        assert_eq!(filtered(values, settings).1, ids([2]), "{settings}");
    }
    filtered("1,000", "filter = { v = 1000 }").0.fails("is ambiguous");
    filtered("2027-04-03", r#"types = { v = "date" }, filter = { v = "03.04.2027" }"#).0.fails("is ambiguous");
    filtered("2027-04-03", r#"filter = { v = { min = "03.04.2027" } }"#).0.fails("is ambiguous");
    filtered("2027-04-03", r#"filter = { v = { type = "date", none-of = ["2027-14-03"] } }"#).0.fails("2027-14-03");
}

/// Writes a job that checks `totals` in the partitions of `plan`, whose reader has `input`.
fn write_partitioned_job(place: &Place, plan: &str, input: &str, totals: &str) {
    place.step(&format!(
        r#"partitions = {plan}
        reader = {{ plugin = "csv", input = "{input}" }}
        processor = {{ plugin = "validate", totals = [{totals}] }}
        writer = {{ plugin = "csv", output = "out-${{partition}}.csv" }}"#
    ));
}

#[test]
fn equals_is_the_total_over_all_partitions() {
    let place = Place::new();
    place.write("a.csv", ids(1..=50)).write("b.csv", ids(51..=100));
    let run = |totals: &str| {
        write_partitioned_job(&place, "\"files\"", "[ab].csv", totals);
        place.run()
    };
    run("{ equals = 50 }, { sum = \"id\", equals = 5050 }")
        .fails("there are 50 records, and there are 100 [job.total]");
    run("{ equals = 100 }, { sum = \"id\", equals = 5051 }").fails("the sum of `id` is 5051, and it is 5050");
    assert!(!place.has("out-0.csv"));
    run("{ equals = 100 }, { sum = \"id\", equals = 50, digits = 2 }").completes().totals([100, 100, 0, 0]);
    assert_eq!(place.read("out-1.csv"), ids(51..=100));
}

#[test]
fn equals_from_a_partitions_value_is_that_partitions_total() {
    let place = Place::new();
    place.write("a.csv", ids(1..=50)).write("b.csv", ids(51..=100));
    let run = |second_count: u32| {
        let plan = format!(r#"[{{ name = "a", count = 50 }}, {{ name = "b", count = {second_count} }}]"#);
        write_partitioned_job(
            &place,
            &plan,
            "${partition.name}.csv",
            r#"{ equals = "${partition.count}" }, { equals = 100 }"#,
        );
        place.json("run job.toml --new")
    };
    run(50).completes();
    run(49).fails("in partition 1, the job says that there are 49 records, and there are 50");
}

#[test]
fn equals_is_the_total_over_all_workers() {
    let place = Place::with_repository(Some(SHARED.database()));
    let nats = Nats::start("");
    let _worker = Background::of(&mut place.command(&format!("worker --nats {}", nats.url)));
    let run = |totals: &str| {
        write_partitioned_job(&place, "4", "in.csv", totals);
        place.json(&format!("run job.toml --new --nats {}", nats.url))
    };
    run("{ equals = 99 }").fails("there are 99 records, and there are 100");
    let outcome = run("{ equals = 100 }").completes();
    assert!(outcome.json["steps"][0]["partitions"][3]["worker"].is_string(), "{}", outcome.stdout);
}
