//! Inputs that could pass for good ones, and must give the right items or an error.

use crate::support::{Outcome, Place, with_tools};

/// Reads `input` with `reader`, and writes with `writer`. Each is a plugin's name and its settings.
fn convert(input: &str, reader: (&str, &str), writer: (&str, &str), more: &str) -> (Outcome, String) {
    let place = Place::new();
    let table = |(plugin, settings), key| format!("{{ plugin = {plugin:?}, {key} = {key:?}, {settings} }}");
    let outcome = place
        .write("input", input)
        .step(&format!("reader = {}\nwriter = {}\n{more}", table(reader, "input"), table(writer, "output")))
        .run();
    (outcome, if place.has("output") { place.read("output") } else { String::new() })
}

const CSV: (&str, &str) = ("csv", "");
const JSONL: (&str, &str) = ("jsonl", "");

#[test]
fn a_bad_line_whose_fields_are_carried_is_never_skipped() {
    let records = r#"records = [
        { prefix = "H", fields = [{ name = "t", width = 3, implied = 2 }, { name = "batch", width = 2 }], carry = ["batch"], ignore = true },
        { prefix = "D", fields = [{ name = "id", width = 2 }] }]"#;
    convert("H100AA\nD01\nH1x0BB\nD02\n", ("fixed", records), CSV, "skip = { limit = 5 }").0.fails("line 3");
}

#[test]
fn a_fixed_field_reads_its_own_padding_and_takes_no_doubtful_number() {
    let fields = r#"fields = [{ name = "n", width = 5, implied = 2, pad = "*" }]"#;
    assert_eq!(convert("**120\n", ("fixed", fields), CSV, "").1, "n\n1.20\n");
    convert("n\n1.200\n", CSV, ("fixed", fields), "").0.fails("is ambiguous");
    convert("n\n1\n", CSV, ("fixed", &fields.replace('*', "·")), "").0.fails("cannot be a `pad`");
    convert("n;m\n1.200;1\n", ("csv", "decimal-mark = \",\""), CSV, "").0.fails("`types` names, and it names none");
}

#[test]
fn xml_keeps_the_spaces_beside_a_reference_and_the_attributes_of_a_null() {
    let input = "<a><i><n>\n  Smith &amp;\n Sons &#233;\n</n><m>\n <![CDATA[ x\n]]>\n</m></i></a>";
    assert_eq!(convert(input, ("xml", ""), JSONL, "").1, "{\"n\":\"Smith &\\n Sons é\",\"m\":\" x\\n\"}\n");
    let (_, written) = convert(r#"<a><i><p cur="USD"/></i></a>"#, ("xml", r#"types = { p = "int" }"#), ("xml", ""), "");
    assert!(written.contains(r#"<item><p cur="USD"></p></item>"#), "{written}");
    convert("a €,a $\n1,2\n", CSV, ("xml", ""), "").0.fails("two fields get the name `a__`");
}

#[test]
fn a_report_compares_numbers_as_numbers() {
    let line = r#"line = "{% if a < 0 %}low{% elif a==0 %}none{% elif a >= 1000.5 %}high{% else %}a > 1{% endif %} {{ 'a<1' }}""#;
    let (_, written) =
        convert("a\n-2000.00\n0.00\n5.00\n1000.50\n", ("csv", r#"types = { a = "decimal(2)" }"#), ("report", line), "");
    assert_eq!(written, "low a<1\nnone a<1\na > 1 a<1\nhigh a<1\n");
    let number = r#"line = "{{ a | number(1) }}""#;
    convert("a\n1\nn/a\n", CSV, ("report", number), "").0.fails("input line 3: \"n/a\" is not a number [data.parse]");
}

#[test]
fn a_report_compares_fields_by_their_values() {
    for (a, b, expression, expected) in [
        ("9.00", "10.00", "a < b and not a >= item['b'] and 0 < a and b > a|float + 0.5", "true"),
        ("9007199254740993.01", "9007199254740993.02", "a < b", "true"),
        ("1.5", "1.50", "[a == b, a != b, a == '1.50', b == \\\"1.50\\\"]|join(' ')", "true false false true"),
        ("007", "7", "a == b or a < b or a != 7", "false"),
        ("2027-01-02", "2027-01-10", "a < b < '2028' and a is not none", "true"),
        ("2", "10", "'}} <' if 1 < a <= b else 'no'", "}} <"),
    ] {
        let line = format!("line = \"{{# it's a > b #}}{{{{- ({expression})|lower -}}}}\"");
        let (outcome, written) = convert(&format!("a,b\n{a},{b}\n"), CSV, ("report", &line), "");
        outcome.completes();
        assert_eq!(written.trim_end(), expected, "{expression}");
    }
    let report = |line| convert("a,b\n,1.00\n", CSV, ("report", line), "").0;
    report(r#"line = "{{ a < b }}""#).fails("[data.parse]");
    report(r#"line = "{{ c == b }}""#).fails("the fields are: a, b");
}

#[test]
fn a_reports_tests_and_filters_read_numbers_as_numbers() {
    // The expected values are those of Python's Jinja, with `a`, `b` and `c` as `decimal.Decimal`.
    let cases = [
        ("[a, b, c]|max", "10.00"),
        ("[a, b, 3]|min", "3"),
        ("[b, c, a]|sort|join(' ')", "-2.50 9.00 10.00"),
        ("[a, b, c]|sort(reverse=true)|first", "10.00"),
        ("([{'n': b}, {'n': a}]|min(attribute='n')).n", "9.00"),
        ("[a, b, c]|select('gt', 0)|join(' ')", "9.00 10.00"),
        ("a is lt(b) and a is eq 9 and c is not ge(0)", "true"),
        ("a in [9, 11] and b not in [9, 11] and b is in([10])", "true"),
        ("a is odd and b is even and c is not odd and b is divisibleby 5 and c is number", "true"),
        ("name in ['x', 'Ann'] and 'n' in name and name is not number and [name, 'B']|max == 'B'", "true"),
        ("name + '-' * 2 + name ~ a", "ann--ann9.00"),
        ("2 * -3 + a|int * 2 ** 2 - 7 // 2 + 1e+1", "37.0"),
    ];
    let lines: String = cases.iter().map(|(expression, _)| format!("{{{{ ({expression})|lower }}}}\n")).collect();
    let line = format!("line = \"\"\"{lines}{{% for n in [a, b] if n in [10] %}}{{{{ n }}}}{{% endfor %}}\"\"\"");
    let input = "a,b,c,name\n9.00,10.00,-2.50,Ann\n";
    let (outcome, written) = convert(input, CSV, ("report", &line), "");
    outcome.completes();
    let expected: Vec<_> = cases.iter().map(|(_, expected)| *expected).chain(["10.00"]).collect();
    assert_eq!(written.lines().collect::<Vec<_>>(), expected);

    for expression in ["a + b", "a * 2", "1 + 2 * c"] {
        let line = format!("line = \"{{{{ {expression} }}}}\"");
        convert(input, CSV, ("report", &line), "").0.fails("convert it with `| float`");
    }
    convert("a,b\n,1.00\n", CSV, ("report", r#"line = "{{ [a, b]|max }}""#), "").0.fails("[data.parse]");
}

#[test]
fn a_report_takes_no_field_for_another() {
    let report = |input, settings| convert(input, CSV, ("report", settings), "");
    let money = "a €,a $\n1,100\n2,200\n";
    report(money, r#"line = "{{ a__ }}""#).0.fails(r#"the fields are: item["a €"], item["a $"]"#);
    assert_eq!(report(money, r#"sum = ["a €"], line = "{{ item['a €'] }} {{ sum['a €'] }}""#).1, "1 1\n2 3\n");
    report("count\n50\n", r#"line = "{{ count }}""#).0.fails("write item.count");
    assert_eq!(report("count\n50\n", r#"line = "{{ item.count }}", footer = "{{ count }}""#).1, "50\n1\n");
    report(&format!("a\n{}\n1\n", "9".repeat(38)), r#"sum = ["a"]"#).0.fails("more than 38 digits [data.value]");
    let groups = r#"groups = [{ by = "a", footer = "{{ count }}" }]"#;
    assert_eq!(convert("a\n1.5\n1.50\n", ("csv", r#"types = { a = "decimal" }"#), ("report", groups), "").1, "2\n");
}

#[test]
fn rules_round_no_number_and_pass_no_nan() {
    let select = r#"processor = { plugin = "select", filter = { id = 9007199254740993 } }"#;
    let (_, written) =
        convert("id\n9007199254740992\n9007199254740993\n", ("csv", r#"types = { id = "int" }"#), CSV, select);
    assert_eq!(written, "id\n9007199254740993\n");
    let validate = r#"processor = { plugin = "validate", rules = { p = { type = "float", min = 0, max = 1 } } }"#;
    convert("p\nNaN\n", CSV, CSV, validate).0.fails("NaN lies in no range");
}

#[test]
fn a_file_with_no_records_decides_nothing_for_the_next() {
    for (first, rest, expected) in
        [("id;name, first, last\n", "1;Doe\n2;Roe, A, B\n3;Poe\n", 3), ("Payments,,\n", "id,a,b\n1,2,3\n4,5,6\n", 2)]
    {
        let place = Place::new();
        place.write("a1.csv", first).write("a2.csv", first.to_owned() + rest);
        place
            .step("reader = { plugin = \"csv\", input = \"a*.csv\" }\nwriter = []")
            .run()
            .completes()
            .counts([expected, expected, 0, 0]);
    }
}

#[test]
fn the_fields_of_a_group_do_not_depend_on_where_chunks_end() {
    let place = Place::new();
    let rows =
        |keys: std::ops::Range<i64>, rest: &str| keys.map(|id| format!("{id},{}{rest}\n", id / 3)).collect::<String>();
    place
        .write("a1.csv", format!("id,k\n{}", rows(0..10, "")))
        .write("a2.csv", format!("id,k,y\n{}", rows(10..20, ",y")));
    place.write("a3.csv", format!("id,k\n{}", rows(20..40, "")));
    let line = |id: i64| {
        format!(
            "{{\"id\":{id},\"k\":{}{}}}\n",
            id / 3,
            [",\"y\":null", ",\"y\":\"y\"", ""][match id {
                ..=8 => 2,
                10..20 => 1,
                _ => 0,
            }]
        )
    };
    for size in [1, 7, 1000] {
        let step = |fail: &str| {
            place.step(&format!(
                r#"reader = {{ plugin = "csv", input = "a*.csv", types = {{ id = "int", k = "int" }} }}
                processor = {{ plugin = "@probe", {fail} }}
                writer = {{ plugin = "jsonl", output = "out.jsonl" }}
                group-by = "k"
                chunk-size = {size}"#
            ))
        };
        step("fail = [35]").json("run job.toml --new").exits(1);
        step("").run().completes();
        let without_sum = place
            .read("out.jsonl")
            .lines()
            .map(|line| line.split(",\"sum\"").next().unwrap().to_owned() + "}\n")
            .collect::<String>();
        assert_eq!(without_sum, (0..40).map(line).collect::<String>(), "{size}");
    }
}

#[test]
fn a_readers_name_replaces_no_field() {
    let place = Place::new();
    let readers = r#"reader = [{ plugin = "csv", input = "a.csv", as = "a" }, { plugin = "csv", input = "a.csv" }]"#;
    place
        .write("a.csv", "k,record\n1,mine\n")
        .step(&format!("{readers}\nmerge-by = \"k\""))
        .run()
        .fails("own field `record`");
}

#[test]
fn sheets_may_spell_a_column_differently_but_must_have_it() {
    let place = Place::new();
    for (file, header) in [("a", "id,Amount\n1,2\n"), ("b", "id,amount\n3,4\n")] {
        let lines = format!(
            "reader = {{ plugin = \"csv\", input = \"x.csv\" }}\nwriter = {{ plugin = \"xlsx\", output = \"{file}.xlsx\" }}"
        );
        place.write("x.csv", header).step(&lines).json("run job.toml --new").completes();
    }
    place.step(r#"reader = { plugin = "xlsx", input = "*.xlsx" }"#).json("run job.toml --new").completes();
    assert_eq!(place.read("out.csv"), "id,Amount\n1,2\n3,4\n");
    place
        .edit("job.toml", "input", "columns = [\"amuont\"], input")
        .json("run job.toml --new")
        .fails("the header has: id, Amount");
}

#[test]
fn a_formula_is_its_stored_result_and_a_cover_sheet_is_no_data() {
    let sheet = |rows: &str| format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
    let text = |at: &str, text: &str| format!(r#"<c r="{at}" t="inlineStr"><is><t>{text}</t></is></c>"#);
    let data = format!(
        r#"<row r="1">{}{}</row>
           <row r="2"><c r="A2"><v>1</v></c><c r="B2"><f>A2*2</f><v>2</v></c></row>
           <row r="3"><c r="A3"><v>2</v></c><c r="B3"><f>A3*2</f></c></row>"#,
        text("A1", "id"),
        text("B1", "twice")
    );
    let office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link =
        |id: &str, ty: &str, to: &str| format!(r#"<Relationship Id="{id}" Type="{office}/{ty}" Target="{to}"/>"#);
    let links = link("a", "worksheet", "worksheets/a.xml") + &link("b", "worksheet", "worksheets/b.xml");
    let sheets = r#"<sheet name="Cover" sheetId="1" r:id="a"/><sheet name="Data" sheetId="2" r:id="b"/>"#;
    let place = Place::new();
    for (name, content) in [
        ("_rels/.rels", format!("<Relationships>{}</Relationships>", link("w", "officeDocument", "xl/workbook.xml"))),
        ("xl/workbook.xml", format!(r#"<workbook xmlns:r="{office}"><sheets>{sheets}</sheets></workbook>"#)),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>")),
        ("xl/worksheets/a.xml", sheet(&format!(r#"<row r="1">{}</row>"#, text("A1", "Payments")))),
        ("xl/worksheets/b.xml", sheet(&data)),
    ] {
        place.write(name, content);
    }
    let zip = ["python3", "-m", "zipfile", "--create", "in.xlsx", "_rels", "xl"];
    Outcome::of(with_tools("python").args(zip).current_dir(place.path(""))).exits(0);
    place
        .step("reader = { plugin = \"xlsx\", input = \"in.xlsx\" }\nskip = { limit = 1 }")
        .run()
        .fails("one of: Cover, Data");
    place.edit("job.toml", "input", "sheet = \"Data\", input").run().completes();
    assert_eq!(place.read("out.csv"), "id,twice\n1,2\n");
    assert!(place.rejects(2)[0].to_string().contains("a formula with no stored result"));
}
