//! Calling a server's API.

use std::fs::File;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{Request, Response, StatusCode};
use ureq::{AsSendBody, BodyReader};

use crate::Refusal;
use crate::capability::http::AGENT;
use crate::capability::http::proxy::find_proxy;
use crate::server::TENANT_HEADER;

pub struct Client {
    pub url: String,
    pub token: Option<String>,
    pub tenant: Option<String>,
}

/// Makes text one part of a URL.
pub fn part(text: &str) -> String {
    const SPECIAL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, SPECIAL).to_string()
}

impl Client {
    /// `line` is a method and a path under `/api`, as in `GET /jobs`. Any status is a response.
    fn exchange(&self, line: &str, body: impl AsSendBody) -> Result<Response<ureq::Body>> {
        let (method, path) = line.split_once(' ').unwrap_or_default();
        let url = url::Url::parse(&format!("{}/api{path}", self.url.trim_end_matches('/')));
        let url =
            url.ok().filter(|url| url.has_host()).context("--server must be a URL, as in http://127.0.0.1:7420")?;
        let headers = [
            ("authorization", self.token.as_ref().map(|token| format!("Bearer {}", token.trim()))),
            (TENANT_HEADER, self.tenant.clone()),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        // A server that will refuse a large upload can say so before it is sent.
        let headers = headers.chain(body_is_large(line).then(|| ("expect", "100-continue".to_owned())));
        let request = headers
            .fold(Request::builder().method(method).uri(url.as_str()), |head, (name, value)| head.header(name, value));
        let config = AGENT.configure_request(request.body(body)?).timeout_global(None);
        let is_local = url.host_str().is_some_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host));
        // A proxy would see the token in plain text, and cannot reach this machine's loopback interface.
        let config = config.proxy(if is_local { None } else { find_proxy(&url)? });
        let origin = url.origin().ascii_serialization();
        AGENT.run(config.build()).map_err(|cause| match cause {
            ureq::Error::Io(cause) if body_is_large(line) && matches!(cause.kind(), BrokenPipe | ConnectionReset) => {
                anyhow!(
                    "{origin} has cut the upload short, most likely as it is over the tenant's `upload` or `disk` quota"
                )
            }
            cause => anyhow!(cause).context(format!("cannot reach {origin}")),
        })
    }

    /// Returns the body of a success, or a [`Refusal`] if another try would not help.
    /// `body` is asked for again if the tenant must slow down.
    pub fn send<B: AsSendBody>(&self, line: &str, body: impl Fn() -> Result<B>) -> Result<BodyReader<'static>> {
        for pause in (0..4).map(|tries| Some(Duration::from_millis(100 << tries))).chain([None]) {
            let response = self.exchange(line, body()?)?;
            match (response.status(), pause) {
                (StatusCode::OK, _) => return Ok(response.into_body().into_reader()),
                (StatusCode::TOO_MANY_REQUESTS, Some(pause)) => std::thread::sleep(pause),
                (status, _) => {
                    let told: serde_json::Value =
                        serde_json::from_reader(response.into_body().into_reader()).unwrap_or_default();
                    let why = told["error"].as_str().map_or(format!("the server answers {status}"), str::to_owned);
                    let is_final = status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
                    return Err(if is_final { Refusal(why).into() } else { anyhow!(why) });
                }
            }
        }
        bail!("the server is busy")
    }

    pub fn upload<T: DeserializeOwned>(&self, line: &str, file: &Path) -> Result<T> {
        ensure!(!file.is_dir(), "{} is a folder", file.display());
        parse(self.send(line, || File::open(file).with_context(|| format!("cannot read {}", file.display())))?)
    }

    pub fn ask<T: DeserializeOwned>(&self, line: &str) -> Result<T> {
        parse(self.send(line, || Ok(()))?)
    }

    pub fn tell<T: DeserializeOwned>(&self, line: &str, body: &impl Serialize) -> Result<T> {
        parse(self.send(line, || Ok(serde_json::to_vec(body)?))?)
    }
}

fn body_is_large(line: &str) -> bool {
    line.starts_with("PUT /files/") || line.starts_with("POST /plugins?")
}

fn parse<T: DeserializeOwned>(body: impl Read) -> Result<T> {
    serde_json::from_reader(std::io::BufReader::new(body)).context("the server's answer cannot be read")
}
