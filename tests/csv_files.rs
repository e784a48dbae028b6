//! The `csv` plugin in a job. Its parser has tests of its own, beside it.

use crate::support::{Place, ids};

const TEXT: &str = r#"reader = { plugin = "csv", input = "in.csv" }"#;

#[test]
fn f28_a_byte_order_mark_is_no_part_of_a_name_and_is_written_once() {
    let place = Place::new();
    place.write("in.csv", ids(1..=100).replace("id", "\u{feff}\"id\""));
    let writer = r#"writer = { plugin = "csv", output = "out.csv", bom = true }"#;
    place.step(&format!("{writer}\nprocessor = {{ plugin = \"@pure\", fail = [55] }}")).run().exits(1);
    place.step(writer).run().completes();
    assert_eq!(place.read("out.csv"), format!("\u{feff}{}", ids(1..=100)));
}

#[test]
fn f30_awkward_values_are_read_and_written_exactly() {
    let place = Place::new();
    place
        .write("in.csv", "a,b\n#12,\"a,b\"\n4\" pipe,NA\n007,\"line\r\nbreak\"\n =1+1 ,\n\"\",\n")
        .step(TEXT)
        .run()
        .completes();
    let written = "a,b\n#12,\"a,b\"\n\"4\"\" pipe\",NA\n007,\"line\r\nbreak\"\n =1+1 ,\n\"\",\n";
    assert_eq!(place.read("out.csv"), written);
    place.write("in.csv", written).json("run job.toml --new").completes().counts([5, 5, 0, 0]);
    assert_eq!(place.read("out.csv"), written);
}

#[test]
fn f31_no_file_fails_before_the_target_is_touched() {
    let place = Place::new();
    place.write("out.csv", "earlier");
    for (input, cause) in [("none/*.csv", "no file matches"), ("none.csv", "No such file"), (".", "not a regular file")]
    {
        place.step(&TEXT.replace("in.csv", input)).json("run job.toml --new").fails(cause);
        place.typed("check job.toml").refuses(cause);
        assert!(place.read("out.csv") == "earlier" && place.leftovers().is_empty());
    }
}

#[test]
fn f31_a_file_with_no_records_gives_no_items_and_a_known_header() {
    let place = Place::new();
    let settle = format!("{TEXT}\nprocessor = {{ plugin = \"@settle\", fee-rate = 0 }}");
    let all_filtered = "processor = { plugin = \"@pure\", filter = [1] }";
    let named = r#"writer = { plugin = "csv", output = "out.csv", columns = ["b", "a"] }"#;
    for (input, step, output) in [
        ("", "", ""),
        ("id,name", "", "id,name\n"),
        ("id,name\n1,x\n", all_filtered, "id,name\n"),
        ("", &settle, "id,account,booked,eur,fee,merchant\n"),
        ("\n\n", named, "b,a\n"),
    ] {
        place.write("in.csv", input).step(step).json("run job.toml --new").completes().has("/steps/0/written", 0);
        assert_eq!(place.read("out.csv"), output);
    }
}

#[test]
fn a_restart_finds_its_place_in_a_file_of_another_encoding() {
    let rows = (1..=20_000).fold("id;name\r\n".to_owned(), |text, id| text + &format!("{id};\"Zoë\r\n{id}\"\r\n"));
    let utf16: Vec<u8> = format!("\u{feff}{rows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, rows.chars().map(|c| c as u8).collect()] {
        let place = Place::new();
        let reader = r#"reader = { plugin = "csv", input = "in.csv", encoding = "latin1" }"#;
        place
            .write("in.csv", bytes)
            .step(&format!("{reader}\nprocessor = {{ plugin = \"@pure\", fail = [12345] }}"))
            .run()
            .fails("line 24690:");
        place.step(reader).run().completes();
        assert!(place.read("out.csv") == rows.replace(';', ",").replace("\"\r\n", "\"\n").replace("name\r", "name"));
    }
}

#[test]
fn an_ambiguous_value_is_never_skipped_and_its_message_names_the_setting() {
    let place = Place::new();
    place.write("in.csv", "Day;Amount\n03/04/2027;1.213\n");
    place.step("reader = { plugin = \"csv\", input = \"in.csv\", types = { day = \"date\", amount = \"decimal(2)\" } }\nskip = { limit = 9 }");
    place.run().fails("line 2, column Day: \"03/04/2027\" is ambiguous").says("date-order = \"dmy\"");
    place.edit("job.toml", "types", "date-order = \"dmy\", types").run().fails("decimal-mark = \",\"");
    place.edit("job.toml", "types", "decimal-mark = \",\", types").run().completes();
    assert_eq!(place.read("out.csv"), "Day,Amount\n2027-04-03,1213.00\n");
}

#[test]
fn files_of_one_step_may_order_their_columns_differently_but_must_have_the_same() {
    let place = Place::new();
    place.write("a.csv", "id,name\n1,x\n").write("b.csv", "Name;ID\ny;2\n").write("c.csv", "id,name,more\n3,z,lost\n");
    place.step(r#"reader = { plugin = "csv", input = ["a.csv", "b.csv", "a*.csv"] }"#).run().completes();
    assert_eq!(place.read("out.csv"), "id,name\n1,x\n2,y\n");
    place
        .edit("job.toml", "b.csv", "c.csv")
        .json("run job.toml --new")
        .fails("the file has the columns id, name, but the items have id, name, more");
}

#[test]
fn records_past_the_limits_are_refused() {
    let place = Place::new();
    place
        .write("in.csv", format!("a,b\n1,\"{}\"\n", "x\n".repeat(10 << 20)))
        .step(TEXT)
        .run()
        .completes()
        .counts([1, 1, 0, 0]);
    place
        .write("in.csv", format!("a,b\n1,{}\n", "x".repeat(33 << 20)))
        .json("run job.toml --new")
        .fails("line 2: the record is longer than the limit of 32 MiB");
    place
        .write("in.csv", (0..20_000).map(|n| format!("c{n},")).collect::<String>())
        .json("run job.toml --new")
        .fails("the limit is 16384");
}
