//! The rows that a reader reads, and the queries that fetch them in the order of their key.

use batchbox_lexer::{Dialect, Token, tokens};
use batchbox_sdk::sql::chunks;
use batchbox_sdk::{Chunk, Column, Error, Notation, Result, Rows, Type, Value, find_name, state};

use crate::key_order::{Comparison, KeyOrder};
use crate::reader::Settings;
use crate::{Several, dialect, fetch, wrong};

/// In SQLite a key's text is fetched with this prefix. Text that is not UTF-8 arrives in hexadecimal, and so lacks it.
const TEXT_PREFIX: char = '~';

/// The kind of a text value that is not UTF-8.
const INVALID_TEXT: &str = "invalid text";

/// One column's value in a key, as text that converts back to it.
#[state]
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct KeyPart {
    pub column: String,
    /// SQLite's name for its kind of value. PostgreSQL converts text to the column's type.
    kind: String,
    text: String,
}

pub type Key = Vec<KeyPart>;

/// Some of the source's rows.
#[derive(Clone, Copy, Default)]
pub struct Range<'a> {
    /// An empty key is no bound.
    pub after: &'a [KeyPart],
    pub through: &'a [KeyPart],
    /// Whether only the rows with the key `through` count.
    pub only_last: bool,
    /// Only the rows count that have the first so many columns of `after`.
    pub shared: usize,
}

/// Rows in the order of their key.
pub struct Page {
    pub items: Chunk,
    /// The key's columns as they are stored, and in SQLite the kind of each value.
    stored: Vec<Column>,
}

pub struct Source {
    /// What follows FROM.
    from: String,
    conditions: Vec<String>,
    /// What `claim` sets.
    pub claimed: Vec<Column>,
    selected: String,
    pub key: Vec<String>,
    order: KeyOrder,
    /// Whether the database vouches that the key is unique and never null.
    pub is_primary: bool,
    pub is_sqlite: bool,
}

pub fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names.into_iter().map(|name| format!("\"{}\"", name.as_ref().replace('"', "\"\""))).collect()
}

/// SQL of the user's, so that a comment or a semicolon at its end does no harm.
fn enclosed(sql: &str) -> String {
    let code: String =
        tokens(sql, dialect()).filter(|&token| token != (Token::Mark, ";")).map(|(_, text)| text).collect();
    format!("(\n{code}\n)")
}

/// PostgreSQL's keys do not cover the tables that inherit from theirs, whose rows a query gives too.
fn has_heirs(table: &str) -> Result<bool> {
    let query = "SELECT 1 FROM pg_class WHERE oid = :name::text::regclass AND relkind = 'r' AND relhassubclass";
    Ok(fetch(query, &Chunk { len: 1, columns: vec![Column::of("name", Value::Text(table))] })?.len > 0)
}

impl Source {
    pub fn open(Settings { table, query, key, r#where, columns, claim }: Settings) -> Result<Self> {
        let (from, primary_key) = match (table, query) {
            (Some(table), None) => chunks::find_table(&table).map(|table| (table.sql, table.primary_key))?,
            (None, Some(query)) if claim.is_empty() => (enclosed(&query) + " AS source", Vec::new()),
            _ => return Err(wrong("it needs either `table`, or `query` with no `claim`")),
        };
        let all = fetch(&format!("SELECT * FROM {from} LIMIT 0"), &Chunk::default())?.columns;
        let find = |name: &String| {
            let names = all.iter().map(|column| column.name.as_str());
            find_name(names.clone(), name).map(|index| all[index].name.clone()).ok_or_else(|| {
                Error::new(
                    "job.columns",
                    format!("the rows have no column `{name}`; they have: {}", names.collect::<Vec<_>>().join(", ")),
                )
            })
        };
        let key = if key.is_some() {
            Several::list(key).iter().map(find).collect::<Result<_>>()?
        } else {
            primary_key.clone()
        };
        if key.is_empty() {
            return Err(wrong("it needs a `key`: one or more columns that tell each row from all others"));
        }
        let mut columns = Several::list(columns).iter().map(find).collect::<Result<Vec<_>>>()?;
        let selected = if columns.is_empty() {
            "*".to_owned()
        } else {
            columns.splice(..0, key.iter().filter(|name| !columns.contains(name)).cloned().collect::<Vec<_>>());
            quoted(columns).join(", ")
        };
        let (mut claimed, mut unclaimed) = (Vec::new(), Vec::new());
        for (name, value) in &claim {
            claimed.push(value.column(find(name)?));
            unclaimed.push(format!("{} IS DISTINCT FROM :claim_{}", quoted([find(name)?])[0], unclaimed.len()));
        }
        let unclaimed = (!unclaimed.is_empty()).then(|| unclaimed.join(" OR "));
        let is_sqlite = dialect() == Dialect::Sqlite;
        let is_primary = !primary_key.is_empty()
            && primary_key.iter().all(|name| key.contains(name))
            && (is_sqlite || !has_heirs(&from)?);
        let order = if is_sqlite {
            KeyOrder::for_sqlite(&from, &key, !primary_key.is_empty())?
        } else {
            KeyOrder::for_postgres(&from, &key)?
        };
        Ok(Self {
            from,
            order,
            conditions: r#where.iter().chain(&unclaimed).map(|condition| enclosed(condition)).collect(),
            claimed,
            selected,
            is_primary,
            key,
            is_sqlite,
        })
    }

    /// `SELECT what` from the rows in `range` that meet `condition`, and then `rest`.
    pub fn select(&self, what: &str, range: Range, condition: &str, rest: &str, max_bytes: u32) -> Result<Rows> {
        let claims =
            self.claimed.iter().enumerate().map(|(index, column)| Column::of(format!("claim_{index}"), column.get(0)));
        let mut values: Vec<_> = claims.collect();
        let mut conditions = self.build_bounds(range, &mut values);
        // Of several bounds on a column, SQLite seeks by the first.
        conditions.extend(self.conditions.iter().cloned().chain([condition.to_owned()]));
        let query = format!("SELECT {what} FROM {} WHERE {} {rest}", self.from, conditions.join(" AND "));
        chunks::query(&query, &Chunk { len: u32::from(!values.is_empty()), columns: values }, max_bytes)
    }

    /// Returns the conditions for `range`, and appends the values of their parameters to `values`.
    fn build_bounds(&self, range: Range, values: &mut Vec<Column>) -> Vec<String> {
        let (same, after) = range.after.split_at(range.shared);
        let through = if range.only_last { Comparison::Equal } else { Comparison::LessOrEqual };
        let bounds = [(Comparison::Equal, same), (Comparison::Greater, after), (through, range.through)];
        bounds.into_iter().filter_map(|(comparison, bound)| self.order.compare(comparison, bound, values)).collect()
    }

    /// Has the host check that the chunk's writes change no key, and add no row to the `unread` ranges.
    pub fn guard_key(&self, fetched: Range, unread: &[Range]) -> Result<()> {
        let mut values = Vec::new();
        let mut build_condition = |range| format!("({})", self.build_bounds(range, &mut values).join(" AND "));
        let fetched_condition = build_condition(fetched);
        let unread_condition = unread.iter().copied().map(build_condition).collect::<Vec<_>>().join(" OR ");
        let conditions: Vec<_> = self.conditions.iter().map(String::as_str).chain(["TRUE"]).collect();
        let key = quoted(&self.key).join(", ");
        let source = format!("SELECT {key} FROM {} WHERE {}", self.from, conditions.join(" AND "));
        chunks::guard_key(&source, &self.key, &fetched_condition, &unread_condition, &Chunk { len: 1, columns: values })
    }

    /// The first rows of `range`. `rest` has the limit, and any lock.
    pub fn page(&self, range: Range, rest: &str, max_bytes: u32) -> Result<Page> {
        self.ordered(&self.selected, range, "", rest, max_bytes)
    }

    /// Only the keys of all rows in `range`.
    pub fn keys(&self, range: Range) -> Result<Vec<Key>> {
        let page = self.ordered(&quoted(&self.key).join(", "), range, "", "", u32::MAX)?;
        Ok(self.keys_in(&page))
    }

    pub fn keys_in(&self, page: &Page) -> Vec<Key> {
        (0..page.items.len as usize).map(|row| self.key_at(page, row)).collect()
    }

    /// Empty if there are no rows.
    pub fn last_key(&self) -> Result<Key> {
        let page = self.ordered(&quoted(&self.key).join(", "), Range::default(), " DESC", "LIMIT 1", 1)?;
        Ok(self.keys_in(&page).pop().unwrap_or_default())
    }

    fn ordered(&self, selected: &str, range: Range, direction: &str, rest: &str, max_bytes: u32) -> Result<Page> {
        let key = quoted(&self.key);
        // SQLite compares what is stored, which a declared type such as DATE does not tell.
        let stored = key.iter().enumerate().filter(|_| self.is_sqlite);
        let format_stored = |(index, name): (usize, &String)| {
            let value = format!("CASE typeof({name}) WHEN 'text' THEN '{TEXT_PREFIX}' || {name} ELSE {name} END");
            format!(r#", {value} AS "stored {index}", typeof({name}) AS "kind {index}""#)
        };
        let stored: String = stored.map(format_stored).collect();
        let order = format!("ORDER BY {}{direction} {rest}", key.join(&format!("{direction}, ")));
        let mut items = self.select(&format!("{selected}{stored}"), range, "TRUE", &order, max_bytes)?.items;
        let stored = items.columns.split_off(items.columns.len() - if self.is_sqlite { 2 * key.len() } else { 0 });
        Ok(Page { items, stored })
    }

    /// A null sorts outside every range, so its row would be missed.
    pub fn refuse_nulls(&self) -> Result<()> {
        if self.is_primary && !self.is_sqlite {
            return Ok(());
        }
        let is_null = quoted(&self.key).iter().map(|name| format!("{name} IS NULL")).collect::<Vec<_>>().join(" OR ");
        match self.select("1", Range::default(), &enclosed(&is_null), "LIMIT 1", 1)?.items.len {
            0 => Ok(()),
            _ => Err(Error::new("job.key", format!("a row has a null in its key ({})", self.key.join(", ")))),
        }
    }

    /// A page or a restart starts after a key, so it would miss another row with that key. `after` precedes the page.
    pub fn refuse_repeats(&self, page: &Page, after: &[KeyPart]) -> Result<()> {
        let Some(last) = (page.items.len as usize).checked_sub(1) else { return Ok(()) };
        let columns = self.key_columns(page);
        // Different values of other types may be equal, as 'a' and 'A' are under a collation, or 1.0 and 1.00.
        let is_exact =
            columns.iter().all(|column| matches!(column.ty(), Type::Int | Type::Bool | Type::Date | Type::Timestamp));
        // In SQLite a primary key may have another collation than its column.
        if self.is_primary && (is_exact || !self.is_sqlite) {
            return Ok(());
        }
        let through = &self.key_at(page, last);
        let repeated_value = if is_exact {
            let is_repeated = |&row: &usize| columns.iter().all(|column| column.get(row) == column.get(row + 1));
            let mut repeated_row = (0..last).find(is_repeated);
            let range = Range { through, only_last: true, ..Range::default() };
            if repeated_row.is_none() && self.select("1", range, "TRUE", "LIMIT 2", u32::MAX)?.items.len > 1 {
                repeated_row = Some(last);
            }
            repeated_row.map(|row| self.describe(&page.items, row))
        } else {
            let key = quoted(&self.key).join(", ");
            let grouping = format!("GROUP BY {key} HAVING count(*) > 1 LIMIT 1");
            let rows = self.select(&key, Range { after, through, ..Range::default() }, "TRUE", &grouping, 1)?.items;
            (rows.len > 0).then(|| self.describe(&rows, 0))
        };
        repeated_value.map_or(Ok(()), |value| {
            let key = self.key.join(", ");
            Err(Error::new(
                "job.key",
                format!("the key ({key}) is not unique: several rows have ({value}); add a column to `key`"),
            ))
        })
    }

    fn key_columns<'a>(&self, page: &'a Page) -> Vec<&'a Column> {
        if self.is_sqlite { page.stored.iter().step_by(2).collect() } else { self.key_of(&page.items).collect() }
    }

    pub fn key_of<'a>(&self, items: &'a Chunk) -> impl Iterator<Item = &'a Column> {
        self.key.iter().filter_map(|name| items.columns.iter().find(|column| column.name == *name))
    }

    pub fn key_at(&self, page: &Page, row: usize) -> Key {
        let part = |(index, (name, column)): (usize, (&String, &Column))| {
            let mut kind = page.stored.get(2 * index + 1).map_or_default(|kinds| kinds.get(row).to_string());
            let mut text = column.get(row).to_string();
            if kind == "text" && text.starts_with(TEXT_PREFIX) {
                text.remove(0);
            } else if kind == "text" {
                // The prefix takes two hexadecimal digits.
                text = text.chars().skip(2).collect();
                kind = INVALID_TEXT.to_owned();
            }
            KeyPart { column: name.clone(), kind, text }
        };
        self.key.iter().zip(self.key_columns(page)).enumerate().map(part).collect()
    }

    pub fn describe(&self, items: &Chunk, row: usize) -> String {
        self.key_of(items).map(|column| column.get(row).to_string()).collect::<Vec<_>>().join(", ")
    }
}

impl KeyPart {
    pub fn is_invalid_text(&self) -> bool {
        self.kind == INVALID_TEXT
    }

    pub fn value(&self, name: String) -> Column {
        let ty = match self.kind.as_str() {
            "integer" => Type::Int,
            "real" => Type::Float,
            // Empty text would be parsed as a null.
            "blob" if self.text.is_empty() => return Column::of(name, Value::Bytes(&[])),
            "blob" | INVALID_TEXT => Type::Bytes,
            _ => Type::Text,
        };
        let mut column = Column::new(&name, ty, 1);
        column
            .push_parsed(&self.text, ty, Notation::default())
            .map_or_else(|_| Column::of(name, Value::Text(&self.text)), |()| column)
    }
}
