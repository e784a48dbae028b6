//! Keeping named fields out of rejects and error messages.

use batchbox_items::{Error, same_name};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

const HIDDEN: &str = "[redacted]";

/// A failed item's error and content, without the values of `fields`.
pub fn redact(fields: &[String], error: &Error, content: &str) -> (Error, Box<RawValue>) {
    if fields.is_empty() {
        // In JSON a line break is only ever spacing, and in a file of rejects it would end the line.
        let has_break = content.bytes().fold(false, |any, byte| any | matches!(byte, b'\n' | b'\r'));
        let content = if has_break { content.replace(['\n', '\r'], " ") } else { content.to_owned() };
        return (error.clone(), RawValue::from_string(content).unwrap_or_default());
    }
    let is_hidden = |name: &str| fields.iter().any(|field| same_name(field, name));
    let (mut error, mut content) = (error.clone(), serde_json::from_str(content).unwrap_or(Value::Null));
    if error.field.as_deref().is_some_and(is_hidden) {
        HIDDEN.clone_into(&mut error.message);
    }
    match &mut content {
        Value::Object(item) => {
            for (_, value) in item.iter_mut().filter(|(name, _)| is_hidden(name)) {
                let text = value.as_str().map_or(value.to_string(), str::to_owned);
                if !value.is_null() && !text.trim().is_empty() {
                    error.message = error.message.replace(text.trim(), HIDDEN);
                }
                *value = HIDDEN.into();
            }
        }
        // A record that could not be cut into fields may have them anywhere.
        _ => content = HIDDEN.into(),
    }
    (error, to_raw_value(&content).unwrap_or_default())
}
