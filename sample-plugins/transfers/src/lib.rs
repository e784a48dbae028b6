//! Writes a bank file: a header, a line for each transfer, and a trailer with the control totals.

use batchbox_sdk::prelude::*;

#[derive(Item)]
struct Transfer<'a> {
    account: &'a str,
    amount: Decimal,
}

#[state]
struct Totals {
    count: u64,
    sum: Decimal,
}

#[writer(start = header, finish = trailer)]
fn transfer(transfer: Transfer, output: &mut Output, totals: &mut Totals) -> Result<()> {
    if transfer.account.len() != 10 || !transfer.account.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(Error::new("data.account", "expected ten letters and digits").in_field("account"));
    }
    totals.count += 1;
    totals.sum += transfer.amount;
    writeln!(output, "D {} {:>15}", transfer.account, transfer.amount)
}

fn header(output: &mut Output, _: &mut Totals) -> Result<()> {
    writeln!(output, "H TRANSFERS")
}

fn trailer(output: &mut Output, totals: &mut Totals) -> Result<()> {
    writeln!(output, "T {:>10} {:>15}", totals.count, totals.sum)
}

#[test]
fn the_trailer_counts_what_was_written() {
    let (mut output, mut totals) = (Output::new(), Totals::default());
    for account in ["AC00000001", "short", "AC00000002"] {
        _ = transfer(Transfer { account, amount: Decimal::new(150, 2) }, &mut output, &mut totals);
    }
    trailer(&mut output, &mut totals).unwrap();
    assert!(output.buffer().ends_with(b"T          2            3.00\n"));
}
