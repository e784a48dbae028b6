//! Counts the lines of a file, and writes a receipt for it.

use batchbox_sdk::prelude::*;

#[batchlet]
fn receipt(input: &mut Input, output: &mut Output) -> Result<&'static str> {
    while !step::stop_requested() && input.line()?.is_some() {}
    let lines = input.line_number();
    writeln!(output, "Received {lines} lines.")?;
    step::publish("lines", &lines)?;
    Ok(if lines == 0 { "EMPTY" } else { "RECEIVED" })
}

#[test]
fn an_empty_file_has_an_exit_status_of_its_own() {
    batchbox_sdk::testing::set_inputs(&[""]);
    assert_eq!(receipt(&mut Input::new(), &mut Output::new()), Ok("EMPTY"));
}
