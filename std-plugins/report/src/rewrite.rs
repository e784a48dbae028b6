//! Rewrites the operators of a template into calls of the filters and tests in [`crate::compare`].
//!
//! MiniJinja orders text by its letters, joins it with `+` and repeats it with `*`, and has no hook to change that. So
//! `a < b` becomes `(a)|compare(b, true) < 0`, `a in b` becomes `(a) is in(b)`, and `a + b` first checks its operands.

use std::mem::take;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

const QUOTED: &str = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#;

/// Matches a raw block, a comment or a tag. For a tag, the groups are its opening, its code and its closing.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!(r"(?s)\{{%[-+]? *raw.*?endraw|\{{#.*?#\}}|(\{{[{{%][-+]?)((?:{QUOTED}|.)*?)([-+]?[%}}]\}})");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Matches a token of a tag's code. A filter or a test is one token with its name, and so is the head of a `for`.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"\|\s*(?<filter>\w+)|is\s+(?:not\s+)?(?<test>\w+)|not\s+in\b|for\s[\w\s,()]*?\bin\b";
    let pattern = format!(r"(?s){QUOTED}|{words}|\d[\d.]*[eE][-+]\d+|[\w.]+|[<>=!]=|\*\*|//|.");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// The binary arithmetic operators, from the lowest precedence to the highest.
const ARITHMETIC_OPERATORS: [&[&str]; 4] = [&["+", "-"], &["~"], &["*", "/", "//", "%"], &["**"]];

/// Returns the names of the filters or of the tests that `template` uses. `kind` is `filter` or `test`.
pub fn list_names<'a>(template: &'a str, kind: &'a str) -> impl Iterator<Item = &'a str> {
    let tags = TAG.captures_iter(template).filter_map(|tag| tag.get(2));
    tags.flat_map(|code| TOKEN.captures_iter(code.as_str())).filter_map(move |token| Some(token.name(kind)?.as_str()))
}

pub fn rewrite(template: &str) -> String {
    let tag = |found: &Captures| match found.get(2) {
        Some(inside) => {
            let mut tokens = TOKEN.find_iter(inside.as_str()).map(|token| token.as_str());
            let rewritten = up_to_bracket(&mut tokens);
            format!("{}{rewritten}{}{}", &found[1], tokens.collect::<String>(), &found[3])
        }
        None => found[0].to_owned(),
    };
    TAG.replace_all(template, tag).into_owned()
}

/// Rewrites up to and with the bracket that closes, or to the end.
fn up_to_bracket<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> String {
    let mut done = String::new();
    let mut before = Vec::new();
    let mut operand = Vec::new();
    loop {
        let token = tokens.next().unwrap_or_default();
        match token.split_whitespace().next().unwrap_or(token) {
            "(" | "[" | "{" => operand.push(format!("{token}{}", up_to_bracket(tokens))),
            "not" if token != "not" => before.push((rewrite_arithmetic(&take(&mut operand)), "not in")),
            "<" | "<=" | ">" | ">=" | "==" | "!=" | "in" => {
                before.push((rewrite_arithmetic(&take(&mut operand)), token))
            }
            "," | ":" | "=" | "and" | "or" | "not" | "for" | "if" | "elif" | "else" => {
                done += &(chain(&take(&mut before), rewrite_arithmetic(&take(&mut operand))) + token);
            }
            ")" | "]" | "}" | "" => return done + &chain(&before, rewrite_arithmetic(&operand)) + token,
            _ => operand.push(token.to_owned()),
        }
    }
}

fn is_text_literal(operand: &str) -> bool {
    operand.trim_start().starts_with(['"', '\''])
}

/// Joins the tokens of a comparison's operand, with a check before each `+` and `*` that has no literal text beside it.
fn rewrite_arithmetic(tokens: &[String]) -> String {
    let is_binary = |index: usize| {
        let previous = tokens[..index].iter().rfind(|token| !token.trim().is_empty());
        previous.is_some_and(|token| !ARITHMETIC_OPERATORS.iter().any(|level| level.contains(&token.as_str())))
    };
    let find_last =
        |level: &&[&str]| (0..tokens.len()).rfind(|&index| level.contains(&&*tokens[index]) && is_binary(index));
    let Some(index) = ARITHMETIC_OPERATORS.iter().find_map(find_last) else { return tokens.concat() };
    let left = rewrite_arithmetic(&tokens[..index]);
    let right = rewrite_arithmetic(&tokens[index + 1..]);
    match tokens[index].as_str() {
        operator @ ("+" | "*") if !is_text_literal(&left) && !is_text_literal(&right) => {
            format!(" ({left})|check_operands('{operator}', {right}) {operator} {right}")
        }
        operator => format!("{left}{operator}{right}"),
    }
}

/// As in `a < b <= c`, where `before` has each operand but the last, with its operator.
fn chain(before: &[(String, &str)], last: String) -> String {
    let link = |((left, operator), right): (&(String, &str), &String)| {
        let is_ordered = operator.starts_with(['<', '>']);
        if let Some(negation) = operator.strip_suffix("in") {
            // A list of literal texts is compared as text, as a literal beside `==` is.
            if is_text_literal(right.trim_start().trim_start_matches(['[', '('])) {
                format!("{left} {operator} {right}")
            } else {
                format!("({left}) is {negation}in({right})")
            }
        } else if !is_ordered && (is_text_literal(left) || is_text_literal(right)) {
            format!("{left}{operator}{right}")
        } else {
            format!("({left})|compare({right}, {is_ordered}) {operator} 0")
        }
    };
    let links: Vec<_> =
        before.iter().zip(before.iter().skip(1).map(|(next, _)| next).chain([&last])).map(link).collect();
    if links.is_empty() { last } else { format!(" ({}) ", links.join(" and ")) }
}
