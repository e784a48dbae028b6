//! The `http` capability.

pub mod idempotency;
pub mod proxy;
mod redirects;
pub mod retry_after;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use batchbox_items::{Error, Header, Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, http};
use url::{Origin, Url};

use self::idempotency::RequestKey;
use self::retry_after::{MAX_RESEND_COUNT, RetryAfter};
use super::bindings::batchbox::plugin::http::Host;
use super::outside::not_granted;
use super::step::StepView;
use super::{Answer, Capabilities, Grants};
use crate::lock;
use crate::repository::Level;

const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// With these a request could go elsewhere than its URL says, or carry a second one.
const OWN_HEADERS: [&str; 3] = ["host", "content-length", "transfer-encoding"];

/// This agent follows no redirect and returns any status. Each request sets its proxy from [`proxy::find_proxy`].
pub static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crate::tls_provider());
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("batchbox/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .allow_non_standard_methods(true)
        .proxy(None)
        .max_redirects(0)
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(3600)))
        .build()
        .into()
});

/// A plugin's request after validation.
struct OutgoingRequest {
    request: Request,
    url: Url,
    /// The input file that replaces `request.body`.
    file: Option<PathBuf>,
}

impl Host for Capabilities {
    async fn send(&mut self, request: Request) -> Answer<Response> {
        let mut outgoing = match validate_request(request, &self.grants) {
            Ok(outgoing) => outgoing,
            Err(error) => return Ok(Err(error)),
        };
        let key = add_idempotency_key(&mut outgoing, &self.grants.step);
        let response = send_with_delays(Arc::new(outgoing), &mut self.grants).await;
        if let Some(key) = key
            && response.as_ref().is_ok_and(|response| response.status().as_u16() < 400)
        {
            lock(&self.grants.step.request_keys).confirm_request(&key);
        }
        Ok(response.map(convert_response))
    }
}

fn build_request_error(cause: impl std::fmt::Display) -> Error {
    Error::new("job.http", cause)
}

fn validate_request(request: Request, grants: &Grants) -> Result<OutgoingRequest, Error> {
    if let Some(own) = request.headers.iter().find(|header| OWN_HEADERS.contains(&&*header.name.to_ascii_lowercase())) {
        return Err(build_request_error(format!("a plugin cannot set the header `{}`", own.name)));
    }
    let url =
        Url::parse(&request.url).map_err(|cause| build_request_error(format!("its URL is not valid: {cause}")))?;
    let find_input = |index: u32| {
        let path = lock(&grants.files.inputs).files().get(index as usize).map(|file| file.path.clone());
        path.ok_or_else(|| not_granted("the file to send", "input"))
    };
    Ok(OutgoingRequest { file: request.input.map(find_input).transpose()?, request, url })
}

/// Adds the default key unless the plugin has set the header. An empty value removes the header.
fn add_idempotency_key(outgoing: &mut OutgoingRequest, step: &StepView) -> Option<RequestKey> {
    let OutgoingRequest { request, url, file } = outgoing;
    let is_key = |header: &Header| header.name.eq_ignore_ascii_case(IDEMPOTENCY_KEY);
    if request.headers.iter().any(is_key) {
        request.headers.retain(|header| !(is_key(header) && header.value.is_empty()));
        return None;
    }
    let mut generator = lock(&step.request_keys);
    let item_names = lock(&step.items);
    let item_name = generator.current_item.and_then(|index| item_names.get(index as usize)).map(String::as_str);
    let input_name = file.as_deref().unwrap_or(Path::new("")).as_os_str().as_encoded_bytes();
    let key = generator.generate_key(&step.identity, item_name, request, url, input_name);
    request.headers.push(Header { name: IDEMPOTENCY_KEY.to_owned(), value: key.header_value.clone() });
    Some(key)
}

/// Sends the request no earlier than its origin has asked for, and again after a `Retry-After` that fits in the call.
/// A longer delay is left to the step's retry, which reads it from `Outside::origin_delays`.
async fn send_with_delays(
    outgoing: Arc<OutgoingRequest>,
    grants: &mut Grants,
) -> Result<http::Response<Vec<u8>>, Error> {
    let origin = outgoing.url.origin();
    let mut resend_count = 0;
    loop {
        wait_for_origin(&origin, grants).await?;
        // A thread of its own can be left behind when the call passes its time limit.
        let (sender, receiver) = tokio::sync::oneshot::channel();
        std::thread::spawn({
            let outgoing = outgoing.clone();
            let outside = grants.outside.clone();
            move || _ = sender.send(redirects::send_following_redirects(&outgoing, &outside.origins))
        });
        let response = receiver.await.map_err(|_| build_request_error("the HTTP client has panicked"))??;
        let Some(RetryAfter { delay, allows_resend }) = RetryAfter::parse(&response) else { return Ok(response) };
        grants.outside.origin_delays.record_delay(origin.clone(), delay);
        if !allows_resend || resend_count == MAX_RESEND_COUNT || !fits_in_call(delay, &grants.step) {
            return Ok(response);
        }
        resend_count += 1;
    }
}

/// Whether `delay` is at most half of the time that the call has left, so that the request can still finish.
fn fits_in_call(delay: Duration, step: &StepView) -> bool {
    step.call_deadline.is_none_or(|deadline| delay <= deadline.saturating_duration_since(Instant::now()) / 2)
}

async fn wait_for_origin(origin: &Origin, grants: &mut Grants) -> Result<(), Error> {
    let delay = grants.outside.origin_delays.get_remaining_delay(origin);
    if delay.is_zero() {
        return Ok(());
    }
    let message = format!("{} has asked for a delay (`Retry-After`) of {delay:.1?}", origin.ascii_serialization());
    if fits_in_call(delay, &grants.step) {
        grants.log.write(Level::Warn, &message);
        if tokio::time::timeout(delay, grants.step.stop.cancelled()).await.is_err() {
            return Ok(());
        }
    }
    Err(Error::new("transient.http", message))
}

fn convert_response(response: http::Response<Vec<u8>>) -> Response {
    let convert_header = |(name, value): (&http::HeaderName, &http::HeaderValue)| Header {
        name: name.to_string(),
        value: String::from_utf8_lossy(value.as_bytes()).into_owned(),
    };
    Response {
        status: response.status().as_u16(),
        headers: response.headers().iter().map(convert_header).collect(),
        body: response.into_body(),
    }
}
