//! Parses the `Retry-After` header, and tracks the origins that have asked for a delay.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ureq::http::{HeaderMap, Response, StatusCode};
use url::Origin;

use crate::lock;

/// One request is sent again at most this often after a `Retry-After`.
pub const MAX_RESEND_COUNT: u32 = 3;

/// Longer delays are clamped to this one, so that adding them to an `Instant` cannot overflow.
const MAX_DELAY: Duration = Duration::from_hours(24 * 365);

pub struct RetryAfter {
    pub delay: Duration,
    /// Whether the status says that the server has not processed the request.
    pub allows_resend: bool,
}

impl RetryAfter {
    /// Returns `None` unless `response` has an error status and a valid `Retry-After` header.
    pub fn parse<Body>(response: &Response<Body>) -> Option<Self> {
        let status = response.status();
        let delay = parse_delay(response.headers()).filter(|_| status.as_u16() >= 400)?;
        let allows_resend = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        Some(Self { delay: delay.min(MAX_DELAY), allows_resend })
    }
}

/// A date is measured from the response's `Date` header, because the server's clock may differ from ours.
fn parse_delay(headers: &HeaderMap) -> Option<Duration> {
    let get_header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let parse_date = |text: &str| DateTimeParser::new().parse_timestamp(text).ok();
    let value = get_header("retry-after")?;
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let now = get_header("date").and_then(parse_date).unwrap_or_else(Timestamp::now);
    Some(parse_date(value)?.duration_since(now).try_into().unwrap_or_default())
}

/// Holds, for each origin, the time before which a plugin sends it no request.
#[derive(Default)]
pub struct OriginDelays(Mutex<HashMap<Origin, Instant>>);

impl OriginDelays {
    pub fn record_delay(&self, origin: Origin, delay: Duration) {
        let deadline = Instant::now() + delay;
        lock(&self.0).entry(origin).and_modify(|earlier| *earlier = deadline.max(*earlier)).or_insert(deadline);
    }

    pub fn get_remaining_delay(&self, origin: &Origin) -> Duration {
        lock(&self.0).get(origin).map_or_default(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Returns the remaining delay of the origin that has the longest one.
    pub fn get_longest_delay(&self) -> Duration {
        lock(&self.0).values().max().map_or_default(|deadline| deadline.saturating_duration_since(Instant::now()))
    }
}
