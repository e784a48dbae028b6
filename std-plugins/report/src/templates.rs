//! The templates, and what they can use.

use batchbox_formats::wrong;
use batchbox_sdk::{Error, Result};
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior, Value};

use crate::compare;
use crate::numbers::number;
use crate::rewrite::{list_names, rewrite};
use crate::scope::{Items, Scope};

pub struct Templates(Environment<'static>);

fn name(part: &str, level: usize) -> String {
    if level == 0 { part.to_owned() } else { format!("{part} of group {level}") }
}

impl Templates {
    /// `levels` has the header and the footer of the report, and then of each group.
    pub fn new<'a>(
        line: &'a String,
        levels: impl Iterator<Item = (&'a String, &'a String)>,
        markup: Option<bool>,
    ) -> Result<Self> {
        let around = levels
            .enumerate()
            .flat_map(|(level, (header, footer))| [(name("header", level), header), (name("footer", level), footer)]);
        let sources: Vec<_> = around.chain([(name("line", 0), line)]).collect();
        let is_markup = markup.unwrap_or(sources.iter().any(|(_, source)| source.contains("</")));
        let mut environment = Environment::new();
        environment.set_auto_escape_callback(move |_| if is_markup { AutoEscape::Html } else { AutoEscape::None });
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.add_filter("left", |value: Value, width: usize| {
            let text = value.to_string();
            let padding = padding(&text, width);
            text + &padding
        });
        environment.add_filter("right", |value: Value, width: usize| {
            let text = value.to_string();
            padding(&text, width) + &text
        });
        environment.add_filter("number", number);
        compare::register(&mut environment);
        for (name, source) in sources {
            environment.add_template_owned(name.clone(), rewrite(source)).map_err(wrong)?;
            check_names(&environment, &name, source)?;
        }
        Ok(Self(environment))
    }

    /// In `line`, where the fields are what is mostly meant, none may hide behind one of the report's own names.
    pub fn check(&self, items: &Items) -> Result<()> {
        let is_used =
            |name: &str| self.0.get_template("line").is_ok_and(|line| line.undeclared_variables(true).contains(name));
        ["item", "count", "sum"].into_iter().find(|name| items.has(name) && is_used(name)).map_or(Ok(()), |name| {
            Err(wrong(format!("`{name}` is a field, and the report's own too; write item.{name}, or rename the field")))
        })
    }

    pub fn header(&self, level: usize, scope: Scope, out: &mut Vec<u8>) -> Result<()> {
        self.render(&name("header", level), scope, out)
    }

    pub fn line(&self, scope: Scope, out: &mut Vec<u8>) -> Result<()> {
        self.render("line", scope, out)
    }

    pub fn footer(&self, level: usize, scope: Scope, out: &mut Vec<u8>) -> Result<()> {
        self.render(&name("footer", level), scope, out)
    }

    /// Whatever it gives ends with a line break.
    fn render(&self, name: &str, scope: Scope, out: &mut Vec<u8>) -> Result<()> {
        let template = self.0.get_template(name).map_err(wrong)?;
        if template.source().is_empty() {
            return Ok(());
        }
        let items = scope.item.items.clone();
        let text = template.render(Value::from_object(scope)).map_err(|cause| match cause.kind() {
            ErrorKind::UndefinedError => wrong(format!("{cause}; the fields are: {}", items.names())),
            ErrorKind::CannotDeserialize => Error::new("data.parse", cause.detail().unwrap_or_default()),
            _ => wrong(cause),
        })?;
        out.extend(text.as_bytes());
        out.extend((!text.is_empty()).then_some(b'\n'));
        Ok(())
    }
}

/// Checks that the filters and tests of a template exist. MiniJinja looks one up only when it renders that expression.
fn check_names(environment: &Environment<'_>, template_name: &str, source: &str) -> Result<()> {
    for kind in ["filter", "test"] {
        for name in list_names(source, kind) {
            let query = format!("{name:?} is {kind}");
            if !environment.compile_expression(&query).and_then(|query| query.eval(())).map_err(wrong)?.is_true() {
                return Err(wrong(format!("the template `{template_name}` uses the unknown {kind} `{name}`")));
            }
        }
    }
    Ok(())
}

fn padding(text: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(text.chars().count()))
}
