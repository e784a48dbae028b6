//! A place in the lines of several files.

use serde::{Deserialize, Serialize};

use crate::{Error, File, Lines, Result};

#[derive(Default)]
pub struct Cursor {
    at: Position,
    /// The current file, once it is open.
    open: Option<Lines>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Position {
    pub file: u32,
    pub offset: u64,
    pub lines: i64,
}

impl Cursor {
    pub fn at(at: Position) -> Self {
        Self { at, open: None }
    }

    /// The next line without its line break, or `None` at the end of the current file.
    pub fn line<F: File>(&mut self, open: impl FnOnce(u32) -> Option<F>) -> Result<Option<&str>> {
        let lines = match &mut self.open {
            Some(open) => open,
            closed => {
                let file = open(self.at.file);
                let file = file.ok_or_else(|| Error::new("job.settings", "the plugin was given no `input`"))?;
                closed.insert(Lines::open(file, None, self.at.offset, None, self.at.lines)?)
            }
        };
        let more = lines.advance()?;
        self.at.lines = lines.number;
        more.then(|| lines.line()).transpose()
    }

    /// The number of the line that was read last, from 1.
    pub fn line_number(&self) -> i64 {
        self.at.lines
    }

    /// Moves to the next of `count` files, if there is one.
    pub fn next_file(&mut self, count: u32) -> bool {
        let more = self.at.file.saturating_add(1) < count;
        if more {
            *self = Self::at(Position { file: self.position().file + 1, ..Position::default() });
        }
        more
    }

    /// Also tells the file what is consumed.
    pub fn position(&mut self) -> Position {
        if let Some(lines) = &mut self.open {
            self.at.offset = lines.consume();
        }
        self.at
    }

    pub fn file_name(&self) -> Option<String> {
        self.open.as_ref().map(Lines::name)
    }

    pub fn last_line(&self) -> Option<String> {
        self.open.as_ref().map(Lines::lossy)
    }
}
