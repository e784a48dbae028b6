//! Checks that a stream can have the subject that a reader asks for. Current servers accept any subject.

use async_nats::jetstream;
use batchbox_items::Error;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The client's own type omits the fields that newer servers have added.
#[derive(Deserialize)]
struct StreamInfo {
    config: StreamSubjects,
}

#[derive(Deserialize)]
struct StreamSubjects {
    #[serde(default)]
    subjects: Vec<String>,
    mirror: Option<IgnoredAny>,
    sources: Option<IgnoredAny>,
    subject_transform: Option<IgnoredAny>,
}

/// Returns whether some subject matches both patterns.
fn patterns_overlap(first: &str, second: &str) -> bool {
    let mut first_tokens = first.split('.');
    let mut second_tokens = second.split('.');
    loop {
        match (first_tokens.next(), second_tokens.next()) {
            (None, None) | (Some(">"), Some(_)) | (Some(_), Some(">")) => return true,
            (Some(a), Some(b)) if a == b || a == "*" || b == "*" => {}
            _ => return false,
        }
    }
}

/// The caller has found no message for `subject`. Fails if the stream's settings admit none either.
pub async fn check_stream_subject(jetstream: &jetstream::Context, stream: &str, subject: &str) -> Result<(), Error> {
    let info = jetstream.request(format!("STREAM.INFO.{stream}"), &serde_json::json!({})).await;
    let StreamInfo { config } = info.map_err(|error| Error::new("transient.queue", error))?;
    let has_other_subjects = config.mirror.is_some() || config.sources.is_some() || config.subject_transform.is_some();
    if has_other_subjects || config.subjects.iter().any(|pattern| patterns_overlap(pattern, subject)) {
        return Ok(());
    }
    let subjects = config.subjects.join(", ");
    let message = format!("`subject` = {subject:?} matches no subject of the stream {stream}, which takes: {subjects}");
    Err(Error::new("job.queue", message))
}
