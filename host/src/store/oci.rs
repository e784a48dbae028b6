//! Pulling a component from a registry, by the OCI distribution protocol.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use ureq::Body;
use ureq::http::{Response, StatusCode};
use url::{Host, Origin, Url};

use super::MAX_SIZE;
use crate::capability::http::AGENT;
use crate::capability::http::proxy::find_proxy;
use crate::capability::http::retry_after::{MAX_RESEND_COUNT, RetryAfter};
use crate::sandbox::Digest;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const MAX_DOCUMENT: u64 = 4 << 20;
const MAX_REDIRECTS: usize = 5;

/// A pull fails if the registry asks for a longer delay.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

pub struct Image {
    /// Of its repository in the registry, as in `https://HOST/v2/NAME/`.
    base: Url,
    /// A tag, or the manifest's digest.
    version: String,
    login: Option<String>,
    authorization: Option<String>,
}

#[derive(Deserialize)]
struct Manifest {
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

impl Image {
    /// For `HOST/NAME`, with a `:TAG`, an `@DIGEST`, both or neither.
    pub fn new(reference: &str, logins: &BTreeMap<String, String>) -> Result<Self> {
        const FORM: &str = "expected oci://HOST/NAME:TAG or oci://HOST/NAME@DIGEST";
        let (host, rest) =
            reference.split_once('/').filter(|(host, _)| !host.contains(['@', '?', '#', '\\'])).context(FORM)?;
        let (rest, digest) = rest.split_once('@').map_or((rest, None), |(rest, digest)| (rest, Some(digest)));
        let (name, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        ensure!(name.split('/').chain([tag]).all(is_word), FORM);
        let version =
            digest.map_or(Ok(tag.to_owned()), |digest| digest.parse().map(|digest: Digest| digest.to_string()))?;
        let base = Url::parse(&format!("https://{host}/v2/{name}/")).context(FORM)?;
        let base = if is_local(&base) { Url::parse(&format!("http://{host}/v2/{name}/"))? } else { base };
        let login = logins
            .get(host)
            .filter(|login| !login.is_empty())
            .map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
        Ok(Self { base, version, login, authorization: None })
    }

    /// Asks the manifest for the component's digest.
    pub fn component(&mut self) -> Result<Digest> {
        let url = self.base.join(&format!("manifests/{}", self.version))?;
        let FinalResponse { mut response, origin } = fetch_url(&url, None)?;
        // The target of a redirect must not choose where the login goes.
        if response.status() == StatusCode::UNAUTHORIZED && origin == url.origin() {
            let challenge = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
            self.authorization = self.answer(challenge.unwrap_or_default())?;
            response = fetch_url(&url, self.authorization.as_deref())?.response;
        }
        let manifest = body(response, MAX_DOCUMENT)?;
        if let Ok(pinned) = self.version.parse::<Digest>() {
            pinned.verify(&manifest).context("the registry gave another manifest")?;
        }
        let Manifest { mut layers } = serde_json::from_slice(&manifest).context("it has no image manifest")?;
        layers.retain(|layer| layer.media_type.contains("wasm"));
        let [layer] = &layers[..] else { bail!("it has {} WebAssembly layers, and a plugin has one", layers.len()) };
        layer.digest.parse()
    }

    pub fn blob(&self, digest: &Digest) -> Result<Vec<u8>> {
        let url = self.base.join(&format!("blobs/{digest}"))?;
        body(fetch_url(&url, self.authorization.as_deref())?.response, MAX_SIZE)
    }

    /// The authorization for a challenge such as `Bearer realm="…",service="…",scope="…"`.
    fn answer(&self, challenge: &str) -> Result<Option<String>> {
        let Some((_, terms)) = challenge.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Ok(self.login.clone());
        };
        let term = |name: &str| terms.split_once(&format!("{name}=\""))?.1.split('"').next();
        let mut url = Url::parse(term("realm").unwrap_or_default()).context("the registry names no place to log in")?;
        ensure!(url.scheme() == "https" || is_local(&self.base), "the registry wants a login without TLS");
        let repository = self.base.path().trim_prefix("/v2/").trim_suffix('/');
        let scope = term("scope").map_or_else(|| format!("repository:{repository}:pull"), str::to_owned);
        url.query_pairs_mut()
            .extend_pairs(term("service").map(|service| ("service", service)))
            .append_pair("scope", &scope);
        let Token { token, access_token } =
            serde_json::from_slice(&body(fetch_url(&url, self.login.as_deref())?.response, MAX_DOCUMENT)?)?;
        Ok(token.or(access_token).map(|token| format!("Bearer {token}")))
    }
}

/// Only such a registry is asked without TLS.
fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        other => other == Some(Host::Domain("localhost")),
    }
}

/// The response after all redirects, with the origin that sent it.
struct FinalResponse {
    response: Response<Body>,
    origin: Origin,
}

/// Follows redirects. Only the origin of `first_url` receives `authorization`.
fn fetch_url(first_url: &Url, authorization: Option<&str>) -> Result<FinalResponse> {
    let mut url = first_url.clone();
    for _ in 0..=MAX_REDIRECTS {
        let origin = url.origin();
        ensure!(
            url.scheme() == "https" || is_local(first_url),
            "the registry refers to {}, which has no TLS",
            origin.ascii_serialization()
        );
        let response = send_request(&url, authorization.filter(|_| origin == first_url.origin()))?;
        let Some(location) = response.headers().get("location").filter(|_| response.status().is_redirection()) else {
            return Ok(FinalResponse { response, origin });
        };
        url = url
            .join(&String::from_utf8_lossy(location.as_bytes()))
            .context("the registry redirects to an invalid URL")?;
    }
    bail!("the registry redirects more than {MAX_REDIRECTS} times")
}

/// Sends a GET, and sends it again after a `Retry-After`.
fn send_request(url: &Url, authorization: Option<&str>) -> Result<Response<Body>> {
    let mut resend_count = 0;
    loop {
        let request = AGENT.get(url.as_str()).header("accept", MANIFEST);
        let request = authorization.into_iter().fold(request, |request, value| request.header("authorization", value));
        let config = request.config().proxy(find_proxy(url)?).timeout_global(Some(Duration::from_secs(600)));
        let response =
            config.build().call().with_context(|| format!("cannot reach {}", url.origin().ascii_serialization()))?;
        match RetryAfter::parse(&response) {
            Some(RetryAfter { delay, allows_resend: true })
                if delay <= MAX_RETRY_AFTER && resend_count < MAX_RESEND_COUNT =>
            {
                std::thread::sleep(delay);
                resend_count += 1;
            }
            _ => return Ok(response),
        }
    }
}

fn body(mut response: Response<Body>, limit: u64) -> Result<Vec<u8>> {
    match response.status() {
        StatusCode::OK => Ok(response.body_mut().with_config().limit(limit).read_to_vec()?),
        StatusCode::NOT_FOUND => bail!("the registry does not have it"),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            bail!("the registry refuses; `[registries]` in batchbox.toml can give it a login")
        }
        status => bail!("the registry answers {status}"),
    }
}
