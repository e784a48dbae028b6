//! The reader, which keeps its place in a stream as a sequence number.

use std::collections::VecDeque;

use batchbox_formats::json::Parser;
use batchbox_formats::{Format, Record, Typing, broken};
use batchbox_sdk::{Extent, Incoming, Result, queue, settings, state, step};

const AT_ONCE: u32 = 5000;

#[settings]
pub struct Settings {
    stream: String,
    /// Read only the messages of this subject, which may have `*` and `>`.
    subject: Option<String>,
    /// The sequence number to start at. By default, the oldest that the stream has.
    from: Option<u64>,
    /// End after so many seconds with no message. By default it ends with the last that the stream had at the start.
    idle: Option<u16>,
    /// Go on although messages have gone before they were read.
    #[serde(default)]
    allow_gaps: bool,
    #[serde(flatten)]
    typing: Typing,
}

#[state]
#[derive(Clone, Copy)]
pub struct Place {
    created: i64,
    /// The sequence number that is read next, or 0 before the start.
    next: u64,
    /// The stream's last at the start.
    last: u64,
    /// The newest message that was fetched.
    #[serde(default)]
    anchor: Option<Anchor>,
}

/// A server that loses its last messages gives their sequence numbers to new ones, which have other times.
#[state]
#[derive(Clone, Copy)]
struct Anchor {
    sequence: u64,
    /// In nanoseconds since 1970.
    time: i64,
}

pub struct Messages {
    place: Place,
    /// What `next` was before the last record.
    before: u64,
    fetched: VecDeque<Incoming>,
    /// Whether the last fetch took all that there was.
    has_caught_up: bool,
}

impl Messages {
    fn fetch(&mut self, settings: &Settings) -> Result<()> {
        let Settings { stream, subject, idle, .. } = settings;
        if idle.is_none() && self.place.next > self.place.last {
            return Ok(());
        }
        let wait = idle.map_or(0, |seconds| u32::from(seconds) * 1000);
        let mut fetched = queue::fetch(stream, subject.as_deref(), self.place.next, AT_ONCE, wait)?;
        let extent = queue::inspect(stream)?;
        self.check_history(stream, &extent)?;
        let Extent { first, last, .. } = extent;
        self.has_caught_up = idle.is_some()
            && fetched.last().is_none_or(|newest| newest.sequence >= last || fetched.len() < AT_ONCE as usize);
        let reached = fetched.first().map_or(first, |oldest| oldest.sequence.min(first));
        self.pass(settings, if idle.is_some() { reached } else { reached.min(self.place.last + 1) })?;
        fetched.retain(|message| idle.is_some() || message.sequence <= self.place.last);
        let newest_sequence = fetched.last().map(|newest| newest.sequence);
        if subject.is_some() || newest_sequence.is_none() {
            self.check_gaps(settings, newest_sequence.unwrap_or(if idle.is_some() { last } else { self.place.last }))?;
        }
        if let Some(sequence) = newest_sequence {
            let time = queue::get_message_time(stream, sequence)?;
            self.place.anchor = time.map(|time| Anchor { sequence, time }).or(self.place.anchor);
        } else if idle.is_none() {
            self.place.next = self.place.next.max(self.place.last + 1);
        }
        self.fetched = fetched.into();
        Ok(())
    }

    /// Fails unless the stream is still the one whose messages were read.
    fn check_history(&mut self, stream: &str, extent: &Extent) -> Result<()> {
        let Place { created, next, anchor, .. } = self.place;
        let anchor_time = anchor.map(|anchor| queue::get_message_time(stream, anchor.sequence)).transpose()?.flatten();
        let is_anchor_intact = anchor.zip(anchor_time).map(|(anchor, time)| anchor.time == time);
        // Some servers change the creation time when they restart, so an intact anchor takes precedence.
        if extent.created != created && is_anchor_intact != Some(true) || extent.last + 1 < next {
            return Err(broken(format!("the stream was replaced or has gone back, and has no message {}", next - 1)));
        }
        self.place.created = extent.created;
        if let Some(Anchor { sequence, .. }) = anchor.filter(|_| is_anchor_intact == Some(false)) {
            return Err(broken(format!(
                "the server has lost message {sequence} and given its sequence number to another, so new messages may \
                 precede {next}; start a new instance, with `from` at the first of them"
            )));
        }
        Ok(())
    }

    /// Fails if a message from `next` through `end` is missing. Its subject is unknown, so it may have been the reader's.
    fn check_gaps(&self, settings: &Settings, end: u64) -> Result<()> {
        if settings.allow_gaps || end < self.place.next {
            return Ok(());
        }
        queue::find_gap(&settings.stream, self.place.next, end)?.map_or(Ok(()), |sequence| {
            Err(broken(format!(
                "message {sequence} expired or was deleted before it was read; `allow-gaps = true` goes on without it"
            )))
        })
    }

    /// Moves on to `sequence`, over messages that are not there.
    fn pass(&mut self, settings: &Settings, sequence: u64) -> Result<()> {
        let next = self.place.next;
        if sequence > next && !settings.allow_gaps {
            let cause = format!(
                "messages {next} to {} expired or were deleted before they were read; `allow-gaps = true` goes on without them",
                sequence - 1
            );
            return Err(broken(cause));
        }
        self.place.next = next.max(sequence);
        Ok(())
    }
}

impl Format for Messages {
    type Settings = Settings;
    type Place = Place;
    const UNIT: &str = "message";
    const NEEDS: &[&str] = &["queue"];

    fn typing(settings: &Settings) -> Result<Typing> {
        Ok(settings.typing.clone())
    }

    fn source(settings: &Settings, _: u32) -> Result<String> {
        Ok(settings.stream.clone())
    }

    fn open(settings: &Settings, _: u32, mut place: Place, _: Option<u64>) -> Result<Self> {
        if place.next == 0 {
            let Extent { created, first, last } = queue::inspect(&settings.stream)?;
            place = Place { created, next: settings.from.unwrap_or(first).max(1), last, anchor: None };
            if place.next > last + 1 {
                let cause = format!("`from` is {}, but the stream's last message is {last}", place.next);
                return Err(broken(cause));
            }
        }
        Ok(Self { place, before: place.next, fetched: VecDeque::new(), has_caught_up: false })
    }

    fn is_ready(&self) -> bool {
        !self.fetched.is_empty() || !self.has_caught_up
    }

    fn next(&mut self, settings: &Settings, record: &mut Record) -> Result<bool> {
        record.line = self.place.next as i64;
        if self.fetched.is_empty() {
            self.fetch(settings)?;
        }
        let Some(Incoming { sequence, body, .. }) = self.fetched.pop_front() else { return Ok(false) };
        // With a subject, the messages between are those of others.
        if settings.subject.is_none() {
            self.pass(settings, sequence)?;
        }
        (record.line, self.before, self.place.next) = (sequence as i64, sequence, sequence + 1);
        if let Err(error) = Parser::whole(body.trim_ascii(), "message", record)? {
            record.reject(error, String::from_utf8_lossy_owned(body));
        }
        Ok(true)
    }

    fn place(&mut self, before: bool) -> Place {
        let place = Place { next: if before { self.before } else { self.place.next }, ..self.place };
        // Each partition has met the end of the stream at another time.
        let suffix = step::this_partition().filter(|of| of.count > 1).map(|of| format!("-{}", of.number));
        _ = step::publish(&format!("next{}", suffix.unwrap_or_default()), &place.next);
        place
    }
}
