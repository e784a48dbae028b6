//! Recognises a secret in text, as it is or escaped for a URL, a form, JSON or XML.
//!
//! Encoders differ in which characters they escape, so each character may be literal or escaped.

/// Returns the rest of the text if the text starts with an escape sequence for the character.
type EscapeStripper = fn(&str, char) -> Option<&str>;

/// Each entry lists the escapes that one occurrence may mix. The last one matches a URL inside a JSON string.
const ENCODINGS: [&[EscapeStripper]; 5] = [
    &[],
    &[strip_percent_escape],
    &[strip_json_escape],
    &[strip_xml_escape],
    &[strip_percent_escape, strip_json_escape],
];

/// Returns the rest of `text` if it starts with `secret` in any of the encodings. The longest match wins.
pub fn strip_secret<'a>(text: &'a str, secret: &str) -> Option<&'a str> {
    if !text.starts_with([secret.chars().next()?, '%', '+', '\\', '&']) {
        return None;
    }
    let strip_encoded = |strippers: &[EscapeStripper]| {
        secret.chars().try_fold(text, |rest, character| {
            strippers.iter().find_map(|strip| strip(rest, character)).or_else(|| rest.strip_prefix(character))
        })
    };
    ENCODINGS.into_iter().filter_map(strip_encoded).min_by_key(|rest| rest.len())
}

/// Strips `prefix` and then `expected` as `digit_count` hexadecimal digits in either case.
fn strip_hex<'a>(text: &'a str, prefix: &str, digit_count: usize, expected: u32) -> Option<&'a str> {
    let (digits, rest) = text.strip_prefix(prefix)?.split_at_checked(digit_count)?;
    (u32::from_str_radix(digits, 16) == Ok(expected)).then_some(rest)
}

fn strip_percent_escape(text: &str, character: char) -> Option<&str> {
    if character == ' ' && text.starts_with('+') {
        return Some(&text[1..]);
    }
    character.encode_utf8(&mut [0; 4]).bytes().try_fold(text, |rest, byte| strip_hex(rest, "%", 2, byte.into()))
}

fn strip_json_escape(text: &str, character: char) -> Option<&str> {
    let short_escape = match character {
        '"' | '\\' | '/' => Some(character),
        '\u{8}' => Some('b'),
        '\u{c}' => Some('f'),
        '\n' => Some('n'),
        '\r' => Some('r'),
        '\t' => Some('t'),
        _ => None,
    };
    short_escape.and_then(|letter| text.strip_prefix('\\')?.strip_prefix(letter)).or_else(|| {
        character.encode_utf16(&mut [0; 2]).iter().try_fold(text, |rest, &unit| strip_hex(rest, "\\u", 4, unit.into()))
    })
}

fn strip_xml_escape(text: &str, character: char) -> Option<&str> {
    let entities: &[&str] = match character {
        '&' => &["&amp;"],
        '<' => &["&lt;"],
        '>' => &["&gt;"],
        '"' => &["&quot;", "&#34;"],
        '\'' => &["&apos;", "&#39;", "&#x27;"],
        _ => &[],
    };
    entities.iter().find_map(|entity| text.strip_prefix(entity))
}
