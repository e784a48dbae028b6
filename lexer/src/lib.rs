//! Telling the words and parameters of SQL from its strings and comments, for the host and the sql plugin.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Postgres,
    Sqlite,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword, a name or a number.
    Word,
    /// A name in quotes.
    Name(&'a str),
    Literal,
    /// `:name` without its colon, or all of `${…}`.
    Parameter(&'a str),
    /// Spaces or a comment.
    Blank,
    Mark,
}

/// Each token with its text. Together they are all of `sql`, and what is not closed reaches its end.
pub fn tokens(sql: &str, dialect: Dialect) -> impl Iterator<Item = (Token<'_>, &str)> + Clone {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (token, length) = next(&sql[at..], sql[..at].chars().next_back(), dialect)?;
        at += length;
        Some((token, &sql[at - length..at]))
    })
}

fn is_wordy(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}

fn next(rest: &str, before: Option<char>, dialect: Dialect) -> Option<(Token<'_>, usize)> {
    let run =
        |from: usize, goes_on: fn(char) -> bool| rest[from..].find(|c| !goes_on(c)).map_or(rest.len(), |n| from + n);
    let through = |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |n| from + n + end.len());
    let name = |length: usize| (Token::Name(rest.get(1..length - 1).unwrap_or_default()), length);
    let (first, second, postgres) = (rest.chars().next()?, rest.chars().nth(1), dialect == Dialect::Postgres);
    Some(match (first, second) {
        ('-', Some('-')) if postgres => (Token::Blank, run(2, |c| c != '\n' && c != '\r')),
        ('-', Some('-')) => (Token::Blank, run(2, |c| c != '\n')),
        ('/', Some('*')) if postgres => (Token::Blank, nested(rest, "/*", "*/")),
        ('/', Some('*')) => (Token::Blank, through(2, "*/")),
        ('e' | 'E', Some('\'')) if postgres => (Token::Literal, 1 + quoted(&rest[1..], true)),
        ('\'', _) => match &rest[..quoted(rest, false)] {
            // A value is bound, so quotes around it mean nothing.
            text if text.starts_with("'${") && text[1 + nested(&text[1..], "${", "}")..] == *"'" => {
                (Token::Parameter(&text[1..text.len() - 1]), text.len())
            }
            text => (Token::Literal, text.len()),
        },
        ('"', _) => name(quoted(rest, false)),
        ('`', _) if !postgres => name(quoted(rest, false)),
        ('[', _) if !postgres => name(through(1, "]")),
        ('$', Some('{')) => (Token::Parameter(&rest[..nested(rest, "${", "}")]), nested(rest, "${", "}")),
        ('$', _) if postgres && rest[run(1, is_wordy)..].starts_with('$') => {
            let tag = &rest[..=run(1, is_wordy)];
            (Token::Literal, through(tag.len(), tag))
        }
        (':', Some(':')) => (Token::Mark, 2),
        // After a value, a colon belongs to a slice such as `a[1:n]`.
        (':', Some(c)) if is_wordy(c) && !c.is_ascii_digit() && !before.is_some_and(|c| is_wordy(c) || c == ')') => {
            (Token::Parameter(&rest[1..run(1, is_wordy)]), run(1, is_wordy))
        }
        (c, _) if is_wordy(c) => {
            let word = &rest[..run(0, |c| is_wordy(c) || c == '$')];
            (Token::Word, word.len() - usize::from(rest[word.len()..].starts_with('{') && word.ends_with('$')))
        }
        (c, _) if c.is_whitespace() => (Token::Blank, 1),
        _ => (Token::Mark, 1),
    })
}

/// The length of what `text` quotes with its first character, in which that stands doubled.
fn quoted(text: &str, backslashes: bool) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while at < bytes.len() {
        match bytes[at] {
            b'\\' if backslashes => at += 2,
            byte if byte != bytes[0] => at += 1,
            _ if bytes.get(at + 1) == Some(&bytes[0]) => at += 2,
            _ => return at + 1,
        }
    }
    bytes.len()
}

/// The length up to the `close` that matches the `open` which `text` starts with.
fn nested(text: &str, open: &str, close: &str) -> usize {
    let (mut depth, mut rest) = (1, &text.as_bytes()[open.len()..]);
    while depth > 0 && !rest.is_empty() {
        (depth, rest) = match (rest.strip_prefix(open.as_bytes()), rest.strip_prefix(close.as_bytes())) {
            (Some(after), _) => (depth + 1, after),
            (_, Some(after)) => (depth - 1, after),
            _ => (depth, &rest[1..]),
        };
    }
    text.len() - rest.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn parameters(sql: &str, dialect: Dialect) -> Vec<&str> {
        tokens(sql, dialect)
            .filter_map(|token| if let (Token::Parameter(name), _) = token { Some(name) } else { None })
            .collect()
    }

    #[test]
    fn finds_parameters_only_in_code() {
        let sql = r#"select :a::int, b[1:n], "x:y", E'\':no', $f$ :no $f$, /* /* */ :no */ '${c}', ${d:-${e}} -- :no"#;
        assert_eq!(parameters(sql, Dialect::Postgres), ["a", "${c}", "${d:-${e}}"]);
        assert_eq!(parameters(r"select [ :no], ` :no`, '\', :a /* /* */ :größe", Dialect::Sqlite), ["a", "größe"]);
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_is_cut_without_loss(sql in r#"[-/*'"`\[\]${}:;Ee\\aé1 \n]{0,24}"#) {
            for dialect in [Dialect::Postgres, Dialect::Sqlite] {
                prop_assert_eq!(tokens(&sql, dialect).map(|(_, text)| text).collect::<String>(), &*sql);
            }
        }

        #[test]
        fn nothing_in_quotes_is_code(text in r#"[-/*'"$:;\\aé \n]{0,16}"#) {
            let sql = format!("'{}' :a \"{}\" :b", text.replace('\'', "''"), text.replace('"', "\"\""));
            for dialect in [Dialect::Postgres, Dialect::Sqlite] {
                prop_assert_eq!(parameters(&sql, dialect), ["a", "b"]);
            }
        }
    }
}
