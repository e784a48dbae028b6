//! One SQL statement with named parameters, and which statements a plugin may run.

use batchbox_items::Error;

use super::{CHECKPOINT_TABLE, Dialect, Rights, Token, off_limits, read_only, tokens};
use crate::repository;

const QUERIES: [&str; 6] = ["select", "with", "values", "table", "show", "explain"];
const CHANGES: [&str; 6] = ["insert", "update", "delete", "merge", "replace", "call"];

/// With the two lists above, all that stays inside a transaction and leaves its connection as it was.
const OTHERS: [&str; 14] = [
    "alter", "analyze", "cluster", "comment", "create", "do", "drop", "grant", "lock", "notify", "refresh", "reindex",
    "revoke", "truncate",
];

#[derive(Default)]
pub struct Statement {
    /// The text before each parameter, and the parameter's index in `names`.
    pieces: Vec<(String, usize)>,
    tail: String,
    pub names: Vec<String>,
    /// Its keywords and names, in lower case. One in quotes starts with `"`, so it is never taken for a keyword.
    words: Vec<String>,
}

impl Statement {
    /// The statements of a script, which semicolons part.
    pub fn all(sql: &str, dialect: Dialect) -> Vec<Self> {
        let (mut all, mut next) = (Vec::new(), Self::default());
        // The body of a trigger or a function has semicolons of its own, between BEGIN and END.
        let (mut brackets, mut blocks) = (0, 0);
        for (token, text) in tokens(sql, dialect) {
            match (token, text) {
                (Token::Mark, ";") if brackets <= 0 && blocks <= 0 => {
                    all.push(std::mem::take(&mut next));
                    continue;
                }
                (Token::Parameter(name), _) => {
                    let known = next.names.iter().position(|known| known == name);
                    next.pieces.push((std::mem::take(&mut next.tail), known.unwrap_or(next.names.len())));
                    next.names.extend(known.is_none().then(|| name.to_owned()));
                    continue;
                }
                (Token::Mark, "(") => brackets += 1,
                (Token::Mark, ")") => brackets -= 1,
                (Token::Name(name), _) => next.words.push(format!("\"{}", name.to_lowercase())),
                (Token::Word, _) => {
                    let word = text.to_lowercase();
                    let has_body = |word: &String| ["trigger", "function", "procedure"].contains(&&**word);
                    if brackets == 0 && next.verb() == "create" && next.words.iter().take(5).any(has_body) {
                        blocks += i32::from(word == "begin" || word == "case") - i32::from(word == "end");
                    }
                    next.words.push(word);
                }
                _ => {}
            }
            next.tail += text;
        }
        all.push(next);
        all.retain(|statement| !statement.words.is_empty() || !statement.names.is_empty());
        all
    }

    pub fn one(sql: &str, dialect: Dialect) -> Result<Self, Error> {
        let [statement] = Self::all(sql, dialect).try_into().map_err(|all: Vec<_>| {
            Error::new("job.sql", format!("expected one statement, and there are {}", all.len()))
        })?;
        Ok(statement)
    }

    fn verb(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    /// Whether the rows that PostgreSQL counts for it are rows that it has changed.
    pub fn counts_changes(&self) -> bool {
        CHANGES.contains(&self.verb()) || self.verb() == "with" && self.hides_a_change()
    }

    /// Whether it may alter tables, and not only their rows.
    pub fn defines(&self) -> bool {
        OTHERS.contains(&self.verb())
    }

    /// The database holds a plugin to its rights too. This refuses early, and with a better reason.
    pub fn permit(&self, rights: Rights) -> Result<(), Error> {
        let verb = self.verb();
        let is_local = verb == "set" && self.words.get(1).is_some_and(|word| word == "local" || word == "constraints");
        if self.words.iter().any(|word| [CHECKPOINT_TABLE, repository::SCHEMA].contains(&word.trim_start_matches('"')))
        {
            Err(off_limits())
        } else if !(QUERIES.contains(&verb) || CHANGES.contains(&verb) || self.defines() || is_local) {
            let start = if verb.is_empty() { "a value".to_owned() } else { verb.to_uppercase() };
            let rule = "the host begins and ends transactions, and owns the connection";
            Err(Error::new("job.sql", format!("a plugin's statement cannot start with {start}: {rule}")))
        } else if rights < Rights::Write && (!QUERIES.contains(&verb) || self.hides_a_change()) {
            Err(read_only())
        } else {
            Ok(())
        }
    }

    /// PostgreSQL cannot let a transaction lock rows but not change them.
    fn hides_a_change(&self) -> bool {
        self.words.windows(2).any(|pair| match (pair[0].as_str(), pair[1].as_str()) {
            (_, "into") | ("delete", "from") => true,
            (before, "update") => before != "for" && before != "key" && self.words.iter().any(|word| word == "set"),
            _ => false,
        })
    }

    /// Its text, with what `parameter` gives for each index in `names`.
    pub fn render(&self, parameter: impl Fn(usize) -> String) -> String {
        let pieces = self.pieces.iter().map(|(text, index)| format!("{text}{}", parameter(*index)));
        pieces.chain([self.tail.clone()]).collect()
    }
}
