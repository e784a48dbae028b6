//! The `secrets` capability.

mod matching;

use std::collections::BTreeMap;
use std::sync::Arc;

use batchbox_items::Error;

use self::matching::strip_secret;
use super::bindings::batchbox::plugin::secrets;
use super::outside::not_granted;
use super::{Answer, Capabilities};

/// A shorter line of a multi-line secret, such as `{`, is too common to be masked on its own.
const MIN_MASKED_LINE_BYTES: usize = 8;

/// Those of one plugin, by name.
#[derive(Clone, Default)]
pub struct Secrets(pub Arc<BTreeMap<String, String>>);

impl Secrets {
    /// Keeps a plugin from giving one away by accident. It cannot stop one that means to.
    pub fn hide(&self, text: &str) -> String {
        if self.0.is_empty() {
            return text.to_owned();
        }
        let patterns: Vec<_> =
            self.0.iter().flat_map(|(name, value)| list_patterns(value).map(move |pattern| (name, pattern))).collect();
        let mut masked = String::with_capacity(text.len());
        let mut rest = text;
        while let Some(character) = rest.chars().next() {
            let matches = patterns.iter().filter_map(|(name, pattern)| Some((name, strip_secret(rest, pattern)?)));
            // One secret may start with another, so the longest match wins.
            if let Some((name, after)) = matches.min_by_key(|(_, after)| after.len()) {
                masked += &format!("[secret {name}]");
                rest = after;
            } else {
                masked.push(character);
                rest = &rest[character.len_utf8()..];
            }
        }
        masked
    }

    pub fn hide_in(&self, error: Error) -> Error {
        Error { message: self.hide(&error.message), ..error }
    }
}

/// Returns `secret` and its lines, because printed output reaches the log one line at a time.
fn list_patterns(secret: &str) -> impl Iterator<Item = &str> {
    let lines =
        secret.lines().map(str::trim).filter(move |&line| line != secret && line.len() >= MIN_MASKED_LINE_BYTES);
    std::iter::once(secret).chain(lines)
}

impl secrets::Host for Capabilities {
    fn get(&mut self, name: String) -> Answer<String> {
        let secret = self.grants.outside.secrets.0.get(&name).cloned();
        Ok(secret.ok_or_else(|| not_granted(format!("the secret `{name}`"), "secrets")))
    }
}
