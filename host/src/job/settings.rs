//! Checking a plugin's own settings against the JSON Schema that it declares.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Result, anyhow};
use batchbox_items::{Date, Decimal, Timestamp, Type};
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value as Json;

use super::document::{Node, Value};
use super::problems::Problems;
use crate::sandbox::parse_settings_schema;
use crate::suggest::suggest;

pub struct Schema {
    json: Json,
    validator: Validator,
}

/// Gives a text its usual spelling, or says why it does not have the format.
type Spell = fn(&str) -> Result<String, String>;

/// The `format`s of text that Batchbox's types give meaning to.
const FORMATS: [(&str, Spell); 5] = [
    ("int", spell::<i64>),
    ("decimal", spell::<Decimal>),
    ("date", spell::<Date>),
    ("timestamp", spell::<Timestamp>),
    ("type", spell::<Type>),
];

fn spell<T: FromStr<Err: Display> + Display>(text: &str) -> Result<String, String> {
    text.parse::<T>().map(|value| value.to_string()).map_err(|cause| cause.to_string())
}

fn speller(format: &str) -> Option<Spell> {
    FORMATS.iter().find(|(name, _)| *name == format).map(|&(_, spell)| spell)
}

impl Schema {
    pub fn new(text: &str) -> Result<Self> {
        let json = parse_settings_schema(text)?;
        let options = jsonschema::options().should_validate_formats(true);
        let options = FORMATS
            .into_iter()
            .fold(options, |options, (name, spell)| options.with_format(name, move |text| spell(text).is_ok()));
        Ok(Self { validator: options.build(&json).map_err(|cause| anyhow!("{cause}"))?, json })
    }

    /// The settings as the plugin gets them. `host_keys` are suggested for unknown keys too.
    pub fn check(&self, table: &Node, host_keys: &[&str], problems: &Problems) -> Json {
        let given = table.value.to_json();
        let mut settings = given.clone();
        // A parameter cannot know which type a setting has, so `"5"` serves for 5, and 5 for `"5"`.
        for error in self.validator.iter_errors(&given).filter(|error| matches!(error.kind(), Kind::Type { .. })) {
            if let Some(value) = settings.pointer_mut(error.instance_path().as_str()) {
                *value = respell(value).unwrap_or(value.take());
            }
        }
        for error in self.validator.iter_errors(&settings) {
            self.report(&error, table, host_keys, problems);
        }
        normalize(&mut settings, &self.json);
        // A setting that takes any JSON keeps the nulls that steps have published.
        for entry in table.entries().iter().filter(|entry| matches!(entry.node.value, Value::List(_) | Value::Table(_)))
        {
            let schema = &self.json["properties"][&entry.key];
            if !schema.is_null() && ["type", "$ref", "anyOf", "oneOf"].iter().all(|key| schema.get(key).is_none()) {
                settings[&entry.key] = entry.node.value.to_exact_json();
            }
        }
        settings
    }

    /// What is wrong with settings that another schema has passed. A null is a value that is not known yet.
    pub fn fault(&self, settings: &Json) -> Option<String> {
        let error = self.validator.iter_errors(settings).find(|error| !error.instance().is_null())?;
        Some(format!("{} {error}", error.instance_path().as_str().trim_start_matches('/')).trim_start().to_owned())
    }

    /// Whether the plugin has state only for some settings, and these have none of them.
    pub fn is_stateless_with(&self, settings: &Json) -> bool {
        let is_absent = |key: &Json| key.as_str().is_some_and(|key| settings.get(key).is_none());
        self.json["stateless-without"].as_array().is_some_and(|keys| keys.iter().all(is_absent))
    }

    fn report(&self, error: &ValidationError<'_>, table: &Node, host_keys: &[&str], problems: &Problems) {
        let steps =
            error.instance_path().as_str().split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
        let node = steps.fold(table, |node, step| {
            node.get(&step).or_else(|| node.items().get(step.parse::<usize>().ok()?)).unwrap_or(node)
        });
        let schema = self
            .json
            .pointer(error.schema_path().as_str().rsplit_once('/').unwrap_or_default().0)
            .unwrap_or(&Json::Null);
        let message = match error.kind() {
            _ if node.is_unknown() => return,
            Kind::AdditionalProperties { .. } | Kind::FalseSchema if matches!(node.value, Value::Table(_)) => {
                let own = schema["properties"]
                    .as_object()
                    .into_iter()
                    .flat_map(|properties| properties.keys().map(String::as_str));
                let known: Vec<_> =
                    own.chain(host_keys.iter().copied().filter(|_| std::ptr::eq(node, table))).collect();
                for entry in node.entries().iter().filter(|entry| !known.contains(&entry.key.as_str())) {
                    problems.add_at(
                        entry.key_span.clone(),
                        format!("unknown setting `{}`{}", entry.key, suggest(&entry.key, known.iter().copied())),
                    );
                }
                return;
            }
            Kind::Required { property } => {
                format!("the setting `{}` is missing", property.as_str().unwrap_or_default())
            }
            Kind::Format { format } => {
                let explained = speller(format).and_then(|spell| spell(error.instance().as_str()?).err());
                explained.unwrap_or(error.to_string())
            }
            // An optional setting is "this or null", and the first says what is wrong.
            Kind::AnyOf { context } => context.iter().flatten().next().unwrap_or(error).to_string(),
            _ => error.to_string(),
        };
        problems.add(node, message);
    }
}

/// Text as the JSON that it spells, and a number or a truth value as text.
fn respell(value: &Json) -> Option<Json> {
    match value {
        Json::String(text) => serde_json::from_str(text).ok().filter(|value: &Json| !value.is_null()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// Makes each value that has one of the [`FORMATS`] a text in its usual spelling, so that an SDK need read no other.
fn normalize(value: &mut Json, schema: &Json) {
    let text = match &mut *value {
        Json::Object(entries) => {
            let of = |key: &str| schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
            return entries.iter_mut().for_each(|(key, value)| normalize(value, of(key)));
        }
        Json::Array(items) => return items.iter_mut().for_each(|item| normalize(item, &schema["items"])),
        Json::String(text) => text.clone(),
        // Rust prints a float with no exponent.
        Json::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    };
    let may_be_text =
        schema["type"].as_array().is_some_and(|types| types.contains(&"string".into())) || value.is_string();
    if let Some(Ok(usual)) =
        schema["format"].as_str().and_then(speller).filter(|_| may_be_text).map(|spell| spell(&text))
    {
        *value = usual.into();
    }
}
