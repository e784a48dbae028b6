//! Sends a plugin's request, and follows its redirects within the granted origins.

use std::fs::File;

use base64::prelude::{BASE64_STANDARD, Engine};
use batchbox_items::{Error, Header};
use percent_encoding::percent_decode_str;
use ureq::http::{Request, Response};
use ureq::{AsSendBody, Proxy};
use url::{Origin, Position, Url};

use super::proxy::find_proxy;
use super::{AGENT, IDEMPOTENCY_KEY, OutgoingRequest, build_request_error};
use crate::capability::outside::not_granted;

const MAX_REDIRECTS: usize = 5;
const MAX_BODY_BYTES: u64 = 64 << 20;

/// A redirect to another origin keeps only these headers.
const CROSS_ORIGIN_HEADERS: [&str; 2] = ["content-type", IDEMPOTENCY_KEY];

impl OutgoingRequest {
    /// Whether this is a GET or a HEAD with no body.
    fn is_retrieval(&self) -> bool {
        ["GET", "HEAD"].contains(&&*self.request.method) && self.request.body.is_empty() && self.file.is_none()
    }
}

pub(super) fn send_following_redirects(
    outgoing: &OutgoingRequest,
    granted_origins: &[Origin],
) -> Result<Response<Vec<u8>>, Error> {
    let mut url = outgoing.url.clone();
    let mut headers = outgoing.request.headers.clone();
    for _ in 0..=MAX_REDIRECTS {
        // The rest of a URL may hold a secret, so messages name only the origin.
        let origin = url.origin().ascii_serialization();
        if !granted_origins.contains(&url.origin()) {
            return Err(not_granted(format!("the origin {origin}"), "http"));
        }
        add_basic_authorization(&url, &mut headers);
        let proxy = find_proxy(&url).map_err(build_request_error)?;
        let response = send_once(outgoing, &url, &headers, proxy).map_err(|cause| match cause {
            ureq::Error::Http(_) | ureq::Error::BodyExceedsLimit(_) => {
                build_request_error(format!("{origin}: {cause}"))
            }
            _ => Error::new("transient.http", format!("{origin}: {cause}")),
        })?;
        let is_followed = match response.status().as_u16() {
            301 | 307 | 308 => true,
            // These are followed with a GET, whose status would not say whether the original request took effect.
            302 | 303 => outgoing.is_retrieval(),
            _ => false,
        };
        let Some(location) = response.headers().get("location").filter(|_| is_followed) else { return Ok(response) };
        let next_url = url
            .join(&String::from_utf8_lossy(location.as_bytes()))
            .map_err(|cause| build_request_error(format!("{origin} redirects to an invalid URL: {cause}")))?;
        if next_url.origin() != url.origin() {
            headers.retain(|header| CROSS_ORIGIN_HEADERS.contains(&&*header.name.to_ascii_lowercase()));
        }
        url = next_url;
    }
    Err(build_request_error(format!("it was redirected more than {MAX_REDIRECTS} times")))
}

/// Turns the URL's user and password into a header. Ureq would send them without percent-decoding.
fn add_basic_authorization(url: &Url, headers: &mut Vec<Header>) {
    let has_credentials = !url.username().is_empty() || url.password().is_some();
    if has_credentials && !headers.iter().any(|header| header.name.eq_ignore_ascii_case("authorization")) {
        let encoded = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let credentials: Vec<u8> = percent_decode_str(&encoded).collect();
        let value = format!("Basic {}", BASE64_STANDARD.encode(credentials));
        headers.push(Header { name: "authorization".to_owned(), value });
    }
}

fn send_once(
    outgoing: &OutgoingRequest,
    url: &Url,
    headers: &[Header],
    proxy: Option<Proxy>,
) -> Result<Response<Vec<u8>>, ureq::Error> {
    fn run_request(request: Request<impl AsSendBody>, proxy: Option<Proxy>) -> Result<Response<Vec<u8>>, ureq::Error> {
        let (head, mut body) = AGENT.run(AGENT.configure_request(request).proxy(proxy).build())?.into_parts();
        Ok(Response::from_parts(head, body.with_config().limit(MAX_BODY_BYTES).read_to_vec()?))
    }
    let uri = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
    let head = Request::builder().method(&*outgoing.request.method).uri(uri);
    let head = headers.iter().fold(head, |head, Header { name, value }| head.header(name, value));
    match &outgoing.file {
        Some(path) => run_request(head.body(File::open(path)?)?, proxy),
        None if outgoing.is_retrieval() => run_request(head.body(())?, proxy),
        None => run_request(head.body(&outgoing.request.body[..])?, proxy),
    }
}
