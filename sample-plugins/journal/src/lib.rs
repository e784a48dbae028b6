//! Reads a journal with one entry a line, as in `2026-11-03 AC00731942 1250.00 Rent for November`.

use batchbox_sdk::prelude::*;

#[derive(Item)]
struct Entry {
    booked: Date,
    account: String,
    amount: Decimal,
    memo: String,
}

#[reader]
fn entry(input: &mut Input) -> Result<Option<Entry>> {
    while let Some(line) = input.line()? {
        match line.trim().splitn(4, ' ').collect::<Vec<_>>()[..] {
            [""] | ["#", ..] => {}
            [booked, account, amount, memo] => {
                let (account, memo) = (account.to_owned(), memo.to_owned());
                return Ok(Some(Entry { booked: booked.parse()?, account, amount: amount.parse()?, memo }));
            }
            _ => return Err(Error::new("data.parse", "expected a date, an account, an amount and a memo")),
        }
    }
    Ok(None)
}

#[test]
fn passes_over_comments_and_blank_lines() {
    batchbox_sdk::testing::set_inputs(&["# November\n\n2026-11-03 AC1 12.50 Two words\n"]);
    let mut input = Input::new();
    assert_eq!(entry(&mut input).unwrap().unwrap().memo, "Two words");
    assert!(entry(&mut input).unwrap().is_none());
}
