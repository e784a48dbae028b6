//! Replaces each `{secret.NAME}` with the secret, encoded for its position.

use std::collections::BTreeMap;

use batchbox_sdk::serde_json::Value as Json;
use batchbox_sdk::{Result, secrets};

pub const FORM_TYPE: &str = "application/x-www-form-urlencoded";

/// The text around a placeholder.
struct Context<'a> {
    /// The output so far, with earlier placeholders replaced.
    before: &'a str,
    after: &'a str,
}

fn expand_placeholders(template: &str, encode: impl Fn(&str, Context<'_>) -> String) -> Result<String> {
    let mut output = String::new();
    let mut rest = template;
    while let Some((literal, placeholder)) = rest.split_once("{secret.")
        && let Some((name, after)) = placeholder.split_once('}')
    {
        output += literal;
        output += &encode(&secrets::get(name)?, Context { before: &output, after });
        rest = after;
    }
    Ok(output + rest)
}

pub fn expand_text(template: &str) -> Result<String> {
    expand_placeholders(template, |secret, _| secret.to_owned())
}

pub fn expand_json(template: &Json) -> Result<Json> {
    Ok(match template {
        Json::String(text) => expand_text(text)?.into(),
        Json::Array(elements) => elements.iter().map(expand_json).collect::<Result<_>>()?,
        Json::Object(members) => {
            members.iter().map(|(name, value)| Ok((name.clone(), expand_json(value)?))).collect::<Result<_>>()?
        }
        other => other.clone(),
    })
}

pub fn encode_form(templates: &BTreeMap<String, String>) -> Result<String> {
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (name, template) in templates {
        form.append_pair(name, &expand_text(template)?);
    }
    Ok(form.finish())
}

/// A secret at the start of the body is a whole document, and is not encoded.
pub fn expand_body(template: &str, content_type: &str) -> Result<String> {
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    expand_placeholders(template, |secret, Context { before, .. }| match &*media_type {
        _ if before.is_empty() => secret.to_owned(),
        FORM_TYPE => encode_in_query(secret, before),
        _ if media_type.ends_with("json") => escape_json(secret),
        _ if media_type.ends_with("xml") => escape_xml(secret),
        _ => secret.to_owned(),
    })
}

pub fn expand_url(template: &str) -> Result<String> {
    expand_placeholders(template, |secret, Context { before, after }| {
        let is_before_host = after.split(['/', '?', '#']).next().is_some_and(|authority| authority.contains('@'));
        match (before.split_once('?'), before.split_once("://")) {
            (Some((_, query)), _) => encode_in_query(secret, query),
            // A secret in the path may have several segments. RFC 3986 allows the other characters in a segment.
            (_, Some((_, rest))) if rest.contains('/') => percent_encode(secret, "/:@!$&'()*+,;="),
            // A secret in the credentials may be `USER:PASSWORD`.
            (_, Some(_)) if is_before_host => percent_encode(secret, ":"),
            // The secret supplies the scheme or the host, and possibly the rest of the URL.
            _ => secret.to_owned(),
        }
    })
}

/// A secret after `NAME=` is one value. Any other is a query string that is already encoded, such as a signature.
fn encode_in_query(secret: &str, query_before: &str) -> String {
    let is_value = query_before.rsplit('&').next().is_some_and(|pair| pair.contains('='));
    percent_encode(secret, if is_value { "" } else { "%/?:@!$&'()*+,;=" })
}

/// Encodes all but the unreserved characters of RFC 3986 and the ASCII characters in `kept`.
fn percent_encode(text: &str, kept: &str) -> String {
    let is_kept = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || kept.as_bytes().contains(&byte);
    text.bytes().map(|byte| if is_kept(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") }).collect()
}

/// Returns the contents of a JSON string, without its quotes.
fn escape_json(text: &str) -> String {
    let quoted = Json::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&apos;")
}
