//! Laying out text for a terminal.

use std::io::Write;

use unicode_width::UnicodeWidthStr;

/// Writes a line on stderr. That nobody reads it is no reason to fail.
pub fn say(line: &str) {
    _ = writeln!(std::io::stderr(), "{line}");
}

/// Shows control characters as escapes, so that a file's or a plugin's text cannot drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut shown, c| {
        if c.is_control() {
            shown.extend(c.escape_debug())
        } else {
            shown.push(c)
        }
        shown
    })
}

pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// Lines up rows of cells. A column of numbers lines up on the right.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut rows: Vec<Vec<String>> =
        rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let is_number = |cell: &String| cell.chars().all(|c| c.is_ascii_digit() || ",.".contains(c));
    let numeric: Vec<_> =
        (0..header.len()).map(|column| rows.iter().filter_map(|row| row.get(column)).all(is_number)).collect();
    rows.insert(0, header.iter().map(|name| printable(name)).collect());
    let widths: Vec<_> = (0..header.len())
        .map(|column| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).zip(&numeric).map(|((cell, width), &numeric)| {
            let padding = " ".repeat(width - cell.width());
            if numeric { padding + cell } else { cell.clone() + &padding }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
