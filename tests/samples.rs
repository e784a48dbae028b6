//! The samples, as they are shipped.

use std::process::Command;

use crate::support::{Outcome, Place, ROOT, plugin, tool};

fn sample(place: &Place, name: &str, parameters: &str) -> Outcome {
    plugin(name);
    place
        .json(&format!("run {:?} output=out.txt {parameters}", ROOT.join("sample-plugins").join(name).join("job.toml")))
}

/// Writes generated payments to `payments.csv`, and returns what a native loop makes of them.
pub fn payments(place: &Place, rows: u32) -> String {
    let settle = |arguments: &[&str]| {
        Outcome::of(Command::new(tool("settle")).args(arguments).current_dir(place.path(""))).exits(0)
    };
    place.write("payments.csv", settle(&["make", &rows.to_string()]).stdout);
    settle(&["native", "payments.csv", "expected.csv"]);
    place.read("expected.csv")
}

#[test]
fn settle_gives_the_bytes_of_the_native_loop_at_any_chunk_size() {
    let place = Place::new();
    let expected = payments(&place, 30_000);
    for chunk in [1, 7, 1000, 1_000_000] {
        sample(&place, "settle", &format!("input=payments.csv chunk={chunk} --new")).completes();
        assert!(place.read("out.txt") == expected, "chunks of {chunk}");
    }
}

#[test]
fn settle_gives_those_bytes_in_every_language() {
    let place = Place::new();
    let expected = payments(&place, 30_000);
    for name in ["settle-go", "settle-js", "settle-python"] {
        sample(&place, name, "input=payments.csv --new").completes();
        assert!(place.read("out.txt") == expected, "{name}");
    }
}

#[test]
fn mask_needs_no_sdk() {
    let place = Place::new();
    sample(&place, "mask", "").completes();
    assert!(place.read("out.txt").contains("\n2,******0077,2026-11-03,89.90,USD,"));
}

#[test]
fn settle_on_its_own_data() {
    let place = Place::new();
    sample(&place, "settle", "").completes().counts([5, 4, 1, 0]).has("/steps/0/commits", 1);
    let expected = "id,account,booked,eur,fee,merchant\n\
        1,AC00731942,2026-11-03,1250.00,18.75,CANAL CYCLES\n\
        2,AC48210077,2026-11-03,82.71,1.24,\"NUTS, BOLTS & CO\"\n\
        4,AC90315568,2026-11-21,95.48,1.43,CRÊPERIE DU PORT\n\
        5,AC48210077,2026-11-28,0.58,0.01,\"THE \"\"OLD\"\" MILL\"\n";
    assert_eq!(place.read("out.txt"), expected);
}

#[test]
fn a_bad_row_is_named_and_the_command_shown_resumes_once_it_is_mended() {
    let place = Place::new();
    let expected = payments(&place, 5000);
    let good = place.read("payments.csv");
    let (index, row) = good.lines().enumerate().find(|(_, line)| line.starts_with("3456,")).unwrap();
    let mut fields: Vec<_> = row.split(',').collect();
    fields[3] = "12.3x";
    place.edit("payments.csv", row, &fields.join(","));

    let place_and_cause = format!("payments.csv line {}, column amount: \"12.3x\" is not a number", index + 1);
    let failed =
        sample(&place, "settle", "input=payments.csv --repository 'sqlite:my jobs/a?b%41.db'").fails(&place_and_cause);
    assert!(!place.has("out.txt") && place.has("my jobs/a?b%41.db"));
    place.write("payments.csv", good);
    let resume = failed.stderr.split_once("to resume: batchbox ").unwrap().1;
    assert_eq!(place.json(resume.trim()).completes().number("/steps/0/read"), 2000);
    assert!(place.read("out.txt") == expected);
}

#[test]
fn journal_reads_lines_and_names_a_bad_one() {
    let place = Place::new();
    sample(&place, "journal", "").completes().counts([3, 3, 0, 0]);
    assert!(place.read("out.txt").contains("2026-11-14,AC48210077,-89.90,\"Refund, order 5512\"\n"));
    place.write("bad.journal", "# Title\r\n\r\n2026-11-31 AC1 1.00 Memo\r\n");
    sample(&place, "journal", "input=bad.journal").fails("bad.journal line 3: \"2026-11-31\" is not a date");
}

#[test]
fn transfers_totals_only_what_it_wrote() {
    let place = Place::new();
    sample(&place, "transfers", "").completes().counts([3, 2, 0, 1]);
    let expected =
        "H TRANSFERS\nD AC00731942         1250.00\nD AC90315568           17.25\nT          2         1267.25\n";
    assert_eq!(place.read("out.txt"), expected);
}

#[test]
fn receipt_writes_a_file_and_sets_its_exit_status() {
    let place = Place::new();
    sample(&place, "receipt", "").completes().steps("receipt:RECEIVED");
    assert_eq!(place.read("out.txt"), "Received 6 lines.\n");
}

#[test]
fn month_end_totals_its_partitions_and_stops_for_a_review() {
    let place = Place::new();
    plugin("transfers");
    let stopped = sample(&place, "month-end", "review-above=1000").exits(3).has("/exit_status", "REVIEW");
    stopped
        .steps("total:COMPLETED WITH SKIPS")
        .has("/steps/0/published", serde_json::json!({"EUR": "1267.25", "USD": "89.90"}));
    place.json("restart 1").completes();
    assert!(
        place.read("out.txt/EUR-1267.25.txt").ends_with("2         1267.25\n") && place.has("out.txt/USD-89.90.txt")
    );
}

/// Copies a sample that has no plugin of its own.
fn copied(place: &Place, name: &str) {
    for file in std::fs::read_dir(ROOT.join("sample-plugins").join(name)).unwrap().map(Result::unwrap) {
        if file.path().is_file() {
            place.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
        }
    }
}

#[test]
fn nacha_is_loaded_only_if_its_trailers_agree() {
    crate::support::on_both("", |place, ledger| {
        copied(place, "nacha");
        place
            .edit("payroll.ach", "0000185040", "0000185041")
            .run()
            .fails("is 2771.15, and it is 2771.16")
            .says("line 6");
        assert!(!place.has("entries.jsonl"));
        place.edit("payroll.ach", "0000185041", "0000185040").run().completes();
        let loaded = "SELECT count(*) FROM ach_entries WHERE company = 'EXAMPLE PAYROLL' AND effective = '270104'";
        assert_eq!(ledger.run(loaded), "3");
        assert_eq!(ledger.run("SELECT holder FROM ach_entries WHERE amount = 920.75"), "CANAL CYCLES");
    });
}

#[test]
fn statements_are_sorted_grouped_and_split() {
    let place = Place::new();
    copied(&place, "statements");
    place.run().completes().counts([6, 6, 0, 0]);
    let expected = "Branch North

Account 1001
  2027-01-02  Card takings            2,400.00
  2027-01-05  Flour                    -310.25
  Total                               2,089.75

Account 1002
  2027-01-02  Invoice 17              1,800.00
  2027-01-04  Rent                     -950.00
  Total                                 850.00

4 postings, 2,939.75 in all
";
    assert_eq!(place.read("statements/North.txt"), expected);
    assert!(place.read("statements/South.txt").ends_with("2 postings, 770.40 in all\n"));
}

#[test]
fn match_keeps_what_has_no_partner() {
    let place = Place::new();
    copied(&place, "match");
    place.run().completes();
    let expected = "9 Harbour Bakery\n  -310.25\n  2400.00\n  = 2,089.75\n10 Canal Cycles\n  = 0.00\n\
        11 NO MASTER\n  75.00\n  = 75.00\n12 Corner Books\n  19.90\n  = 19.90\n";
    assert_eq!(place.read("matched.txt"), expected);
}
