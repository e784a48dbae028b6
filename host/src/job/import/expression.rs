//! From `#{jobParameters['x']}?:default;` to `${x:-default}`.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::job::problems::Problems;

/// No text is longer, however often properties repeat one another.
const MAX_LENGTH: usize = 1 << 20;

/// What expressions can refer to, and what they have.
pub struct Names<'a> {
    pub problems: &'a Problems,
    /// The properties in scope, the innermost last.
    pub properties: Vec<Property>,
    /// The parameters that were met.
    pub parameters: BTreeMap<String, Usage>,
    pub partitioned: bool,
}

/// The weightiest use of a parameter.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    /// It steers the job, so a restart may give it anew.
    #[default]
    Steers,
    /// It is in a plugin's settings, so it identifies an instance.
    Setting,
    /// It is a plugin's name, so it must be given.
    Plugin,
}

pub struct Property {
    pub name: String,
    /// As a job file spells it.
    pub value: String,
    pub span: Range<usize>,
    pub used: bool,
}

impl Names<'_> {
    /// An attribute's text as a job file spells it.
    pub fn translate(&mut self, text: &str, span: &Range<usize>) -> String {
        self.translate_inside(text, span, false)
    }

    fn translate_inside(&mut self, mut text: &str, span: &Range<usize>, in_default: bool) -> String {
        let mut translated = String::new();
        while let Some((before, operator, name, after)) = next_expression(text) {
            // `?:` is a default only straight after an expression, and ends at the next `;`.
            let (default, after) =
                after.strip_prefix("?:").and_then(|rest| rest.split_once(';')).unwrap_or(("", after));
            let default = self.translate_inside(default, span, true);
            translated += &escape(before, in_default);
            translated += &self.resolve(operator, name, &default, span, in_default);
            text = after;
            if translated.len() > MAX_LENGTH {
                self.problems.add_at(span.clone(), "with its properties filled in, this value is longer than 1 MiB");
                return String::new();
            }
        }
        if text.contains("#{") {
            self.problems
                .warn(span, format!("`{text}` is not an expression such as #{{jobParameters['x']}}, so it stays text"));
        }
        translated + &escape(text, in_default)
    }

    fn resolve(&mut self, operator: &str, name: &str, default: &str, span: &Range<usize>, in_default: bool) -> String {
        let or_default =
            |name: &str| if default.is_empty() { format!("${{{name}}}") } else { format!("${{{name}:-{default}}}") };
        // Outside a fallback, `}` needs no escape.
        let default_alone = || {
            if in_default {
                default.to_owned()
            } else {
                default.replace("${$}", "\0").replace("$}", "}").replace('\0', "${$}")
            }
        };
        match (operator, name) {
            ("jobProperties", _) => {
                let Some(property) = self.properties.iter_mut().rfind(|property| property.name == name) else {
                    return default_alone();
                };
                property.used = true;
                let lone = property
                    .value
                    .strip_prefix("${")
                    .and_then(|rest| rest.strip_suffix('}'))
                    .filter(|name| !name.contains(['$', ':', '}']));
                match lone {
                    Some(name) => or_default(name),
                    None if property.value.is_empty() => default_alone(),
                    None if in_default && !property.value.contains("${") => escape(&property.value, true),
                    None => property.value.clone(),
                }
            }
            ("partitionPlan", _) if self.partitioned => format!("${{partition.{name}:-{default}}}"),
            ("partitionPlan", _) => default_alone(),
            ("systemProperties", "file.separator") => "/".to_owned(),
            ("systemProperties", "path.separator") => ":".to_owned(),
            ("systemProperties", "line.separator") => "\n".to_owned(),
            _ => {
                if operator == "systemProperties" {
                    self.problems
                        .warn(span, format!("there are no system properties, so `{name}` becomes a parameter"));
                }
                self.parameters.entry(name.to_owned()).or_default();
                or_default(name)
            }
        }
    }

    /// Notes how the parameters in translated `text` are used.
    pub fn note_usage(&mut self, text: &str, usage: Usage) {
        for name in text.split("${").skip(1).filter_map(|rest| rest.split([':', '}']).next()) {
            self.parameters.entry(name.to_owned()).and_modify(|weightiest| *weightiest = usage.max(*weightiest));
        }
    }
}

/// The text before the first `#{operator['name']}`, those two, and the text after it.
fn next_expression(text: &str) -> Option<(&str, &str, &str, &str)> {
    text.match_indices("#{").find_map(|(at, _)| {
        let inside = &text[at + 2..];
        let operator = ["jobParameters", "jobProperties", "partitionPlan", "systemProperties"]
            .into_iter()
            .find(|name| inside.starts_with(name))?;
        let (name, after) = inside[operator.len()..].strip_prefix("['")?.split_once('\'')?;
        Some((&text[..at], operator, name, after.strip_prefix("]}")?))
    })
}

/// Plain text, so that a job file reads none of it as `${…}`.
fn escape(text: &str, in_default: bool) -> String {
    let following = text.chars().skip(1).map(Some).chain([None]);
    text.chars().zip(following).fold(String::new(), |escaped, (c, next)| match (c, next) {
        ('$', None | Some('{' | '}' | '$')) => escaped + "${$}",
        ('}', _) if in_default => escaped + "$}",
        _ => escaped + c.encode_utf8(&mut [0; 4]),
    })
}
