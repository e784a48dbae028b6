//! The streams that jobs read and publish to.

use std::time::{Duration, Instant};

use async_nats::jetstream;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::context::{GetStreamErrorKind, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{RetentionPolicy, Stream};
use batchbox_items::{Error, Extent, Incoming, Outgoing};
use futures_util::StreamExt;

use super::subjects::check_stream_subject;
use super::{Nats, PATIENCE};

/// Of one fetch, unless the server allows larger messages.
const MAX_BYTES: usize = 8 << 20;
const MAX_MESSAGES: u32 = 10_000;
const UNACKNOWLEDGED: usize = 500;

/// Room in a message for its id.
const HEADERS: usize = 256;

/// How often a fetch that waits asks whether the stream has grown.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Selects the messages for one consumer.
#[derive(Clone, Copy)]
struct Selection<'a> {
    subject: Option<&'a str>,
    start: u64,
    max_count: u32,
    headers_only: bool,
}

struct StoredMessage {
    message: Incoming,
    /// In nanoseconds since 1970.
    time: i64,
}

fn wrong(cause: impl std::fmt::Display) -> Error {
    Error::new("job.queue", cause)
}

fn passing(cause: impl std::fmt::Display) -> Error {
    Error::new("transient.queue", format!("{cause:#}"))
}

fn is_too_large(error: &dyn std::error::Error) -> bool {
    let answer = error.source().and_then(|source| source.downcast_ref::<jetstream::Error>());
    answer.is_some_and(|answer| answer.error_code() == jetstream::ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM)
}

/// Any other would reach the server's own API, or the work of workers.
fn check_subject(subject: &str) -> Result<(), Error> {
    let is_word = |word: &str| !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || c.is_control());
    let is_reserved = ["$", "_INBOX", "batchbox."].iter().any(|start| subject.starts_with(start));
    let is_allowed = subject.len() <= 1024 && subject.split('.').all(is_word) && !is_reserved;
    is_allowed.ok_or_else(|| wrong(format!("{subject:?} is no subject that a job may use")))
}

impl Nats {
    async fn stream(&self, name: &str) -> Result<Stream, Error> {
        check_subject(name)?;
        if name.contains(['.', '*', '>']) || name.starts_with("batchbox-") {
            return Err(wrong(format!("{name:?} is no stream that a job may read")));
        }
        let stream =
            self.jetstream().await.map_err(passing)?.get_stream(name).await.map_err(|error| match error.kind() {
                GetStreamErrorKind::JetStream(cause) if cause.code() == 404 => {
                    wrong(format!("there is no stream {name}"))
                }
                _ => passing(error),
            })?;
        if stream.cached_info().config.retention != RetentionPolicy::Limits {
            return Err(wrong(format!(
                "the stream {name} must have the retention `limits`, for a restart to find its messages"
            )));
        }
        Ok(stream)
    }

    pub async fn inspect(&self, name: &str) -> Result<Extent, Error> {
        let stream = self.stream(name).await?;
        let (created, state) =
            (stream.cached_info().created.unix_timestamp_nanos() / 1000, &stream.cached_info().state);
        Ok(Extent { created: created as i64, first: state.first_sequence.max(1), last: state.last_sequence })
    }

    pub async fn fetch(
        &self,
        name: &str,
        subject: Option<String>,
        start: u64,
        max_count: u32,
        timeout: Duration,
    ) -> Result<Vec<Incoming>, Error> {
        subject.iter().try_for_each(|subject| check_subject(subject))?;
        let selection = Selection { subject: subject.as_deref(), start, max_count, headers_only: false };
        let mut stream = self.stream(name).await?;
        let began = Instant::now();
        let mut last_sequence = stream.cached_info().state.last_sequence;
        let mut messages = self.read_messages(&stream, selection).await;
        // The stream may still have messages of a subject that it no longer takes.
        if let Some(subject) = selection.subject.filter(|_| !messages.as_ref().is_ok_and(|found| !found.is_empty())) {
            check_stream_subject(&self.jetstream().await.map_err(passing)?, name, subject).await?;
        }
        while messages.as_ref().is_ok_and(Vec::is_empty) && began.elapsed() < timeout {
            tokio::time::sleep(POLL_INTERVAL).await;
            let current_sequence = stream.info().await.map_err(passing)?.state.last_sequence;
            if std::mem::replace(&mut last_sequence, current_sequence) != current_sequence {
                messages = self.read_messages(&stream, selection).await;
            }
        }
        Ok(messages?.into_iter().map(|stored| stored.message).collect())
    }

    /// Returns the first sequence number in `start..=end` that has no message.
    pub async fn find_gap(&self, name: &str, start: u64, end: u64) -> Result<Option<u64>, Error> {
        let stream = self.stream(name).await?;
        let state = &stream.cached_info().state;
        let is_contiguous = state.first_sequence + state.messages == state.last_sequence + 1;
        if is_contiguous && state.first_sequence <= start && end <= state.last_sequence {
            return Ok(None);
        }
        let mut expected = start.max(1);
        while expected <= end {
            let max_count = (end - expected).saturating_add(1).min(MAX_MESSAGES.into()) as u32;
            let selection = Selection { subject: None, start: expected, max_count, headers_only: true };
            let messages = self.read_messages(&stream, selection).await?;
            let sequences = messages.iter().map(|stored| stored.message.sequence);
            let contiguous_count = sequences.zip(expected..).take_while(|(found, expected)| found == expected).count();
            expected += contiguous_count as u64;
            if messages.is_empty() || contiguous_count < messages.len() {
                return Ok(Some(expected));
            }
        }
        Ok(None)
    }

    pub async fn get_message_time(&self, name: &str, sequence: u64) -> Result<Option<i64>, Error> {
        let selection = Selection { subject: None, start: sequence, max_count: 1, headers_only: true };
        let messages = self.read_messages(&self.stream(name).await?, selection).await?;
        Ok(messages.first().filter(|stored| stored.message.sequence == sequence).map(|stored| stored.time))
    }

    /// Each call has a consumer of its own, so that the server remembers nothing that a checkpoint should.
    async fn read_messages(&self, stream: &Stream, selection: Selection<'_>) -> Result<Vec<StoredMessage>, Error> {
        // The server fills in the inactivity threshold and the request limits, within those of the stream and account.
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: selection.start.max(1) },
            ack_policy: AckPolicy::None,
            filter_subject: selection.subject.unwrap_or_default().to_owned(),
            headers_only: selection.headers_only,
            memory_storage: true,
            ..Default::default()
        };
        let consumer = stream.create_consumer(config).await.map_err(passing)?;
        let messages = self.pull_messages(&consumer, selection).await;
        _ = stream.delete_consumer(&consumer.cached_info().name).await;
        messages
    }

    async fn pull_messages(
        &self,
        consumer: &PullConsumer,
        selection: Selection<'_>,
    ) -> Result<Vec<StoredMessage>, Error> {
        let info = consumer.cached_info();
        let apply_limit =
            |requested: usize, limit: i64| if limit > 0 { requested.min(limit as usize) } else { requested };
        let count = info.num_pending.min(selection.max_count.clamp(1, MAX_MESSAGES).into()) as usize;
        let mut messages = Vec::new();
        if count == 0 {
            return Ok(messages);
        }
        let max_bytes = MAX_BYTES.max(2 * self.client().await.map_err(passing)?.max_payload());
        let request = consumer
            .batch()
            .max_messages(apply_limit(count, info.config.max_batch))
            .max_bytes(apply_limit(max_bytes, info.config.max_bytes))
            .expires(PATIENCE / 5);
        let mut deliveries = request.messages().await.map_err(passing)?;
        // What follows a message that was lost on its way is left for the next call.
        while let Ok(Some(Ok(delivery))) = tokio::time::timeout(PATIENCE, deliveries.next()).await
            && let Ok(info) = delivery.info()
            && info.consumer_sequence == messages.len() as u64 + 1
        {
            let message = Incoming {
                sequence: info.stream_sequence,
                subject: delivery.subject.to_string(),
                body: delivery.payload.to_vec(),
            };
            messages.push(StoredMessage { message, time: info.published.unix_timestamp_nanos() as i64 });
        }
        if messages.is_empty() {
            return Err(passing("the server sent none of the messages that it has"));
        }
        Ok(messages)
    }

    /// Returns once a stream has stored each, or dropped it as a repeat.
    pub async fn publish(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        let (jetstream, client) = (self.jetstream().await.map_err(passing)?, self.client().await.map_err(passing)?);
        let room = client.max_payload().saturating_sub(HEADERS);
        for Outgoing { subject, id, body } in &messages {
            check_subject(subject)?;
            if subject.contains(['*', '>']) || id.len() > HEADERS / 2 || !id.bytes().all(|byte| byte.is_ascii_graphic())
            {
                return Err(wrong(
                    "a message's subject has no `*` or `>`, and its id has up to 128 letters, digits and marks",
                ));
            } else if body.len() > room {
                return Err(Error::new(
                    "data.queue",
                    format!("its message has {} bytes, and the server takes {room}", body.len()),
                ));
            }
        }
        let mut messages = messages.into_iter();
        while messages.len() > 0 {
            let mut sent = Vec::new();
            for Outgoing { subject, id, body } in messages.by_ref().take(UNACKNOWLEDGED) {
                let message = PublishMessage::build().payload(body.into()).message_id(id);
                sent.push((jetstream.send_publish(subject.clone(), message).await.map_err(passing)?, subject));
            }
            for (acknowledgement, subject) in sent {
                acknowledgement.await.map_err(|error| match error.kind() {
                    PublishErrorKind::StreamNotFound => passing(format!("no stream takes the subject {subject}")),
                    _ if is_too_large(&error) => {
                        Error::new("data.queue", "its message is larger than the stream takes")
                    }
                    _ => passing(error),
                })?;
            }
        }
        Ok(())
    }
}
