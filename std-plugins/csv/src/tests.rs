//! The reader and the writer against the `csv` crate, and files as people save them.

use batchbox_sdk::plugin::{Plugin, Reader, Splitter, Writer};
use batchbox_sdk::serde_json::{self, Value as Json, json};
use batchbox_sdk::{Chunk, Column, Result, Type, Value, testing};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::reader::CsvReader;
use crate::writer::CsvWriter;

type Rows = Vec<Vec<String>>;

/// The header and the records, with a new reader for each chunk. A bad record is its message.
fn read_in_chunks(bytes: &[u8], settings: &Json, chunk: usize) -> Result<Rows> {
    testing::set_inputs(&[bytes]);
    read_from(Json::Null, settings, chunk)
}

/// The same, from the files cut into partitions.
fn read_in_partitions(files: &[&[u8]], settings: &Json, count: usize) -> Result<Rows> {
    testing::set_inputs(files);
    let slices = CsvReader::open(serde_json::from_value(settings.clone())?, None)?.split(count)?;
    assert!((1..=count).contains(&slices.len()));
    let mut rows = Vec::new();
    for slice in slices {
        testing::set_inputs(&slice.spans.iter().map(|span| files[span.file as usize]).collect::<Vec<_>>());
        let header = usize::from(!rows.is_empty());
        rows.extend(read_from(slice.state.parse()?, settings, 3000)?.into_iter().skip(header));
    }
    Ok(rows)
}

fn read_from(mut state: Json, settings: &Json, chunk: usize) -> Result<Rows> {
    let mut rows = Vec::new();
    loop {
        let mut reader = CsvReader::open(serde_json::from_value(settings.clone())?, serde_json::from_value(state)?)?;
        let records = reader.read(chunk, usize::MAX)?;
        assert_eq!(records.check(chunk as u32), Ok(()));
        state = serde_json::to_value(reader.checkpoint()?)?;
        let columns = &records.items.columns;
        if rows.is_empty() {
            rows.push(columns.iter().map(|column| column.name.clone()).collect());
        }
        let first = rows.len();
        rows.extend(
            (0..records.items.len as usize)
                .map(|row| columns.iter().map(|column| column.get(row).to_string()).collect()),
        );
        for bad in records.unreadable {
            rows.insert(
                first + bad.index as usize,
                vec![format!("line {}: {}", records.places.get(bad.index as usize), bad.error)],
            );
        }
        if records.places.is_empty() {
            return Ok(rows);
        }
    }
}

fn read(text: impl AsRef<[u8]>, settings: Json) -> String {
    match read_in_chunks(text.as_ref(), &settings, 1000) {
        Ok(rows) => rows.iter().map(|row| row.join("~")).collect::<Vec<_>>().join(" / "),
        Err(error) => format!("{error}"),
    }
}

fn write(rows: &Rows, settings: Json) -> Vec<u8> {
    let column = |(index, name): (usize, &String)| {
        let mut column = Column::new(name, Type::Text, 0);
        rows[1..].iter().for_each(|row| column.push(Value::Text(&row[index])));
        column
    };
    let mut writer = CsvWriter::open(serde_json::from_value(settings).unwrap(), None).unwrap();
    writer
        .write(Chunk { len: rows.len() as u32 - 1, columns: rows[0].iter().enumerate().map(column).collect() })
        .unwrap();
    writer.finish().unwrap();
    testing::take_output()
}

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one() {
    for text in [
        "id,name,sum\n1,Ann,2.50\n2,Bo,3.00\n",
        "id,name,sum\r\n1,Ann,2.50\r\n2,Bo,3.00",
        "id,name,sum\r1,Ann,2.50\r2,Bo,3.00\r",
        "\u{feff}\"id\",\"name\",\"sum\"\n\"1\",\"Ann\",\"2.50\"\n\"2\",\"Bo\",\"3\"\n",
        "id;name;sum\n1;Ann;2,50\n2;Bo;3,00\n",
        "id\tname\tsum\n1\tAnn\t2.5\n2\tBo\t3\n",
        "id|name|sum\n1|Ann|2.5\n2|Bo|3\n",
        "sep=;\nid;name;sum\n1;Ann;2,5\n2;Bo;3\n",
        "\n\nid,name,sum\n\n1,Ann,2.50\n,,\n  \n2,Bo,3.00\n,,\n\n",
        "id, name, sum\n1, \"Ann\", 2.50\n2, Bo , 3.00\n",
        "id,name,sum,,\n1,Ann,2.50,,\n2,Bo,3.00\n",
        "Payments, March\nid,name,sum\n1,Ann,2.50\n2,Bo,3.00\n",
        "Payments;;\nExported;2027-01-02;\n;;\nid;name;sum\n1;Ann;2,50\n2;Bo;3,00\n",
    ] {
        assert_eq!(
            read(text, json!({"types": {"SUM": "decimal(2)"}})),
            "id~name~sum / 1~Ann~2.50 / 2~Bo~3.00",
            "{text:?}"
        );
    }
}

#[test]
fn a_title_is_found_with_no_types_to_go_by() {
    for title in ["Payments\n", "Payments,,,\n", "Payments\n\n", "Payments, March 2027\nAll branches\n"] {
        assert_eq!(
            read(format!("{title}a,b,c,d\n1,x,y,z\n2,x,y,z\n"), json!({})),
            "a~b~c~d / 1~x~y~z / 2~x~y~z",
            "{title:?}"
        );
    }
}

#[test]
fn a_clean_file_is_never_taken_for_one_with_a_title() {
    for (text, expected) in [
        ("name,tags\nx,a|b|c\ny,d|e|f\n", "name~tags / x~a|b|c / y~d|e|f"),
        (",a,b\nr,x,y\n", "~a~b / r~x~y"),
        ("name\nAnn\nBo\n", "name / Ann / Bo"),
        (
            "a,b\nx,y,\nz,w,\n",
            "a~b / line 2: the record has 3 fields, but the header on line 1 has 2 / line 3: the record has 3 fields, but the header on line 1 has 2",
        ),
    ] {
        assert_eq!(read(text, json!({})), expected);
    }
}

#[test]
fn what_can_be_read_in_two_ways_is_left_to_the_job() {
    assert!(read("a;b,c\n1;2,5\n", json!({})).contains("can be read in two ways; give the reader delimiter"));
    assert_eq!(read("a;b,c\n1;2,5\n", json!({"delimiter": ";"})), "a~b,c / 1~2,5");
    assert!(read("name\nSmith;John\nDoe;Jane\n", json!({})).contains("header-line = 2"));
    assert_eq!(read("name\nSmith;John\n", json!({"header-line": 1, "delimiter": ","})), "name / Smith;John");
    assert_eq!(read("1;x\n2;y\n", json!({"columns": ["id", "name"]})), "id~name / 1~x / 2~y");
}

#[test]
fn a_bad_record_or_header_is_named() {
    for (text, expected) in [
        (&b"a,b\n1\n2,3\n"[..], "line 2: the record has 1 fields"),
        (b"a,b\n\"1\"x,2\n2,3\n", "line 2: a closing quote has text after it"),
        (b"a,b,\n1,2,3\n", "line 2: the record has a value in a column that the header on line 1 does not name"),
        (b"a,b\n1,caf\xe9\n2,3\n", "line 2: column b: the text is not UTF-8; name the file's encoding"),
        (b"a,a\n1,2\n", "line 1: the header has two columns named \"a\""),
        (b"\xff\xfea\0\n\0\0\xd8\n\0", "line 2: column a: the text is not UTF-16LE"),
    ] {
        assert!(read(text, json!({})).contains(expected), "{}", read(text, json!({})));
    }
    assert!(
        read("a,b\n", json!({"types": {"c": "int"}}))
            .contains("`types` names the column `c`, but the header has: a, b")
    );
    assert!(read("a,b\n", json!({"header-line": 5})).contains("the file ends before its header"));
    assert!(read("a,b\n", json!({"encoding": "klingon"})).contains("`klingon` is not an encoding"));
}

fn tables() -> impl Strategy<Value = Rows> {
    let piece = prop::sample::select(vec![
        "a",
        "bc",
        "1",
        " ",
        ",",
        ";",
        "\t",
        "\"",
        "\n",
        "\r",
        "\r\n",
        "é",
        "漢",
        "0123456789abcdef0123456789",
    ]);
    let cell = prop::collection::vec(piece, 0..4).prop_map(|pieces| pieces.concat());
    (1..5_usize)
        .prop_flat_map(move |width| prop::collection::vec(prop::collection::vec(cell.clone(), width), 1..12))
        .prop_map(|mut rows| {
            rows.insert(0, (0..rows[0].len()).map(|index| format!("c{index}")).collect());
            rows
        })
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_is_written_reads_back_here_and_in_the_csv_crate(rows in tables(), delimiter in prop::sample::select(vec![',', ';', '\t']), crlf: bool, chunk in 1..6_usize) {
        let bytes = write(&rows, json!({"delimiter": delimiter, "crlf": crlf}));
        prop_assert_eq!(&read_in_chunks(&bytes, &json!({"delimiter": delimiter}), chunk).unwrap(), &rows);
        let mut other = csv::ReaderBuilder::new().has_headers(false).delimiter(delimiter as u8).from_reader(&bytes[..]);
        prop_assert_eq!(other.deserialize().collect::<csv::Result<Rows>>().unwrap(), rows);
    }

    /// Bad records are named by their lines, so the line numbers are compared too.
    #[test]
    fn any_bytes_read_the_same_in_any_partitions(
        bodies in prop::collection::vec(prop::collection::vec(prop::sample::select(b"aaa1,,,\"\"\n\n\r ".to_vec()), 0..150), 1..3),
        trim: bool,
        count in 1..20_usize,
    ) {
        let files: Vec<_> = bodies.iter().map(|body| [b"a,b\n", &body[..]].concat()).collect();
        let (files, settings): (Vec<_>, _) = (files.iter().map(Vec::as_slice).collect(), json!({"delimiter": ",", "header-line": 1, "trim": trim}));
        prop_assert_eq!(read_in_partitions(&files, &settings, count).ok(), read_in_partitions(&files, &settings, 1).ok());
    }

    #[test]
    fn any_bytes_read_the_same_at_any_chunk_size(bytes in prop::collection::vec(prop::sample::select(b"a1,,;\"\n\n\r \xff".to_vec()), 0..60)) {
        let [whole, piecemeal] = [1000, 1].map(|chunk| read_in_chunks(&bytes, &json!({}), chunk));
        prop_assert_eq!(whole, piecemeal);
    }
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn records_may_straddle_windows_in_any_encoding(rows in tables(), utf16: bool, chunk in 2000..9000_usize) {
        let rows: Rows = rows[..1].iter().chain(rows[1..].iter().cycle().take(20_000)).cloned().collect();
        let mut other = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).terminator(csv::Terminator::CRLF).from_writer(Vec::new());
        rows.iter().for_each(|row| other.write_record(row).unwrap());
        let text = String::from_utf8(other.into_inner().unwrap()).unwrap();
        let bytes = if utf16 { format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect() } else { text.into_bytes() };
        prop_assert!(read_in_chunks(&bytes, &json!({}), chunk).unwrap() == rows, "the rows differ");
        prop_assert!(read_in_partitions(&[&bytes], &json!({}), chunk % 9 + 2).unwrap() == rows, "the partitions' rows differ");
    }
}
