//! Telling a table's header from a title above it.

use batchbox_sdk::same_name;

/// How many rows are looked at.
pub const SAMPLE: usize = 40;

pub struct Row {
    pub line: i64,
    pub cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }

    fn has_number(&self) -> bool {
        self.filled().any(|cell| cell.trim_start_matches(['-', '+']).starts_with(|c: char| c.is_ascii_digit()))
    }

    fn has_all(&self, names: &[&str]) -> bool {
        !names.is_empty() && names.iter().all(|name| self.filled().any(|cell| same_name(cell, name)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Title {
    None,
    Likely,
    Possible,
}

/// The index of the header, if the rows above it look like a title.
pub fn below_title(rows: &[Row], names: &[&str]) -> Option<(usize, Title)> {
    if let Some(index) = rows.iter().position(|row| row.has_all(names) && row.filled().count() > 1) {
        return (index > 0).then_some((index, Title::Likely));
    }
    if rows.first()?.has_all(names) {
        return None;
    }
    let alike = |width: usize| rows.iter().filter(|row| row.cells.len() == width).count();
    let width = rows.iter().map(|row| row.cells.len()).max_by_key(|&width| (alike(width), width))?;
    // A header names every column but perhaps the first, where a title fills a cell or two.
    let is_title = |row: &Row| {
        row.filled().count() <= (width / 2).clamp(1, 3)
            && row.cells.last().is_none_or(|last| row.cells.len() < width || last.is_empty())
    };
    let index = rows.iter().position(|row| !is_title(row)).filter(|&index| index > 0)?;
    let (above, header) = (&rows[index - 1], &rows[index]);
    if header.cells.len() != width || header.has_number() {
        return None;
    }
    let set_apart = header.line > above.line + 1 || above.cells.len() == width;
    let likely = set_apart || rows[index + 1..].iter().any(Row::has_number);
    Some((index, if likely { Title::Likely } else { Title::Possible }))
}
