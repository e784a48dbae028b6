//! The writer: a bulk write to a table, or a statement for each item.

use batchbox_lexer::{Token, tokens};
use batchbox_sdk::plugin::{Plugin, Writer};
use batchbox_sdk::sql::chunks;
use batchbox_sdk::{Chunk, Error, Failure, Result, settings};

use crate::{Several, dialect, wrong};

#[settings]
pub struct Settings {
    /// The table or view to write to.
    table: Option<String>,
    /// What is done with each item. `update` if there is a `version`, and else `insert`.
    mode: Option<Mode>,
    /// The columns by which `upsert` and `update` find a row. By default, the primary key.
    key: Option<Several>,
    /// A column of whole numbers that every update of a row raises. If it has changed since the row was read, the
    /// chunk is read again.
    version: Option<String>,
    /// The fields to write, beside the key and the version. By default, all.
    columns: Option<Several>,
    /// In place of `table`, a statement to run for each item, which takes its fields as `:name`.
    statement: Option<String>,
    /// Whether an item may update or delete no row. Otherwise it fails as `data.unmatched`.
    #[serde(default)]
    allow_unmatched: bool,
}

#[settings]
#[derive(Clone, Copy, PartialEq)]
#[schemars(inline)]
enum Mode {
    Insert,
    Upsert,
    Update,
}

enum Work {
    Table { table: String, mode: Mode },
    Statement { statement: String, must_match: bool },
}

pub struct SqlWriter {
    work: Work,
    key: Vec<String>,
    version: Option<String>,
    columns: Vec<String>,
    allow_unmatched: bool,
}

/// Whether it is an UPDATE or a DELETE, after any WITH.
fn seeks_rows(statement: &str) -> bool {
    let mut brackets = 0;
    let mut outermost = tokens(statement, dialect()).filter_map(|(token, text)| {
        brackets += i32::from(text == "(") - i32::from(text == ")");
        (token == Token::Word && brackets == 0).then(|| text.to_lowercase())
    });
    let verb = outermost.find(|word| ["select", "insert", "replace", "merge", "update", "delete"].contains(&&**word));
    verb.is_some_and(|verb| verb == "update" || verb == "delete")
}

impl Plugin for SqlWriter {
    type Settings = Settings;
    type State = ();
    const NEEDS: &'static [&'static str] = &["database"];

    fn open(
        Settings { table, mode, key, version, columns, statement, allow_unmatched }: Settings,
        _: Option<()>,
    ) -> Result<Self> {
        let work = match (table, statement) {
            (Some(table), None) => match mode.unwrap_or(if version.is_some() { Mode::Update } else { Mode::Insert }) {
                Mode::Insert | Mode::Upsert if version.is_some() => {
                    return Err(wrong(r#"`version` needs mode = "update""#));
                }
                Mode::Insert if key.is_some() => {
                    return Err(wrong(r#"`key` needs mode = "upsert" or mode = "update""#));
                }
                mode => Work::Table { table, mode },
            },
            (None, Some(statement)) if mode.is_none() && key.is_none() && columns.is_none() => {
                Work::Statement { must_match: version.is_some() || seeks_rows(&statement), statement }
            }
            _ => return Err(wrong("it needs either `table`, or `statement` with no `mode`, `key` or `columns`")),
        };
        if version.is_some() {
            chunks::declare_version_check();
        }
        Ok(Self { work, key: Several::list(key), version, columns: Several::list(columns), allow_unmatched })
    }
}

impl Writer for SqlWriter {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        let mut refused = match &self.work {
            Work::Statement { .. } if items.len == 0 => Vec::new(),
            Work::Statement { statement, must_match } => {
                let refusal = |(item, changed)| match changed {
                    Ok(0) if *must_match => Some(Failure { item, error: self.unmatched() }),
                    Ok(_) => None,
                    Err(error) => Some(Failure { item, error }),
                };
                (0..).zip(chunks::execute(statement, &items)?).filter_map(refusal).collect()
            }
            Work::Table { table, mode } => {
                let items = self.chosen(items, table, *mode)?;
                match mode {
                    Mode::Insert => chunks::insert(table, &items),
                    Mode::Upsert => chunks::upsert(table, &self.key, &items),
                    Mode::Update => chunks::update(table, &self.key, self.version.as_deref(), &items),
                }?
            }
        };
        refused.retain(|failure| !(self.allow_unmatched && failure.error.is("data.unmatched")));
        Ok(refused)
    }
}

impl SqlWriter {
    fn unmatched(&self) -> Error {
        match self.version {
            Some(_) => Error::new("transient.conflict", "its row has changed since it was read"),
            None => Error::new("data.unmatched", "the statement changed no row"),
        }
    }

    /// The items with only the fields to write.
    fn chosen(&self, mut items: Chunk, table: &str, mode: Mode) -> Result<Chunk> {
        if self.columns.is_empty() {
            return Ok(items);
        }
        let key = if mode != Mode::Insert && self.key.is_empty() {
            chunks::find_table(table)?.primary_key
        } else {
            self.key.clone()
        };
        let mut wanted = Vec::new();
        for name in self.columns.iter().chain(&key).chain(&self.version) {
            wanted.extend(items.column(name, false)?.map(|column| column.name.clone()));
        }
        items.columns.retain(|column| wanted.contains(&column.name));
        Ok(items)
    }
}
