//! The standard `http` batchlet. `docs/batchlets.md` is its manual.

mod placeholders;

use std::collections::BTreeMap;

use batchbox_sdk::plugin::{Batchlet, Plugin};
use batchbox_sdk::serde_json::Value as Json;
use batchbox_sdk::{
    Error, Header, Output, Request, Response, Result, export, http, input_count, open_input, settings, step,
};

use self::placeholders::{FORM_TYPE, encode_form, expand_body, expand_json, expand_text, expand_url};

export!(batchlet: Http, name = "http");

#[settings]
struct Settings {
    /// Here and in the settings below, `{secret.NAME}` stands for one of the plugin's `secrets`.
    url: String,
    /// By default POST if there is something to send, and else GET.
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Added to the URL, each as one value whatever it holds.
    #[serde(default)]
    query: BTreeMap<String, String>,
    /// Text to send, in place of `input`.
    body: Option<String>,
    /// A value to send as JSON, in place of `input`.
    json: Option<Json>,
    /// Values to send as a URL-encoded form, in place of `input`.
    form: Option<BTreeMap<String, String>>,
    /// Statuses besides 200 to 299 that count as a delivery.
    #[serde(default)]
    accept: Vec<u16>,
}

struct Http {
    settings: Settings,
    /// How many requests were answered.
    sent: u32,
}

impl Plugin for Http {
    type Settings = Settings;
    type State = u32;
    const NEEDS: &'static [&'static str] = &["http"];

    fn open(settings: Settings, sent: Option<u32>) -> Result<Self> {
        let payloads = [input_count() > 0, settings.body.is_some(), settings.json.is_some(), settings.form.is_some()];
        if payloads.into_iter().filter(|&is_given| is_given).count() > 1 {
            return Err(Error::new("job.settings", "it can send only one of `input`, `body`, `json` and `form`"));
        }
        Ok(Self { settings, sent: sent.unwrap_or(0) })
    }
}

impl Settings {
    /// Returns `None` if there is nothing to send.
    fn get_default_content_type(&self) -> Option<&'static str> {
        match self {
            Self { json: Some(_), .. } => Some("application/json"),
            Self { form: Some(_), .. } => Some(FORM_TYPE),
            Self { body: Some(_), .. } => Some("text/plain; charset=utf-8"),
            _ => (input_count() > 0).then_some("application/octet-stream"),
        }
    }

    fn build_url(&self) -> Result<String> {
        let mut url = expand_url(&self.url)?;
        // A fragment is never sent, and would hide the query that is appended after it.
        url.truncate(url.find('#').unwrap_or(url.len()));
        if !self.query.is_empty() {
            url.push(if url.contains('?') { '&' } else { '?' });
            url += &encode_form(&self.query)?;
        }
        Ok(url)
    }

    fn build_request(&self, index: u32) -> Result<Request> {
        let input = (index < input_count()).then_some(index);
        let content_type = self.get_default_content_type();
        let mut headers = BTreeMap::from([("idempotency-key".to_owned(), step::effect_key(input))]);
        headers.extend(content_type.map(|content_type| ("content-type".to_owned(), content_type.to_owned())));
        for (name, value) in &self.headers {
            headers.insert(name.to_ascii_lowercase(), expand_text(value)?);
        }
        let body = match self {
            Self { json: Some(json), .. } => expand_json(json)?.to_string(),
            Self { form: Some(form), .. } => encode_form(form)?,
            Self { body: Some(body), .. } => expand_body(body, &headers["content-type"])?,
            _ => String::new(),
        };
        let default_method = if content_type.is_some() { "POST" } else { "GET" };
        Ok(Request {
            method: self.method.as_deref().unwrap_or(default_method).to_ascii_uppercase(),
            url: self.build_url()?,
            headers: headers.into_iter().map(|(name, value)| Header { name, value }).collect(),
            body: body.into_bytes(),
            input,
        })
    }
}

fn build_status_error(Response { status, headers, body }: &Response) -> Error {
    if let Some(location) = headers.iter().find(|header| header.name == "location" && (300..400).contains(status)) {
        // The query of a redirect often holds a token.
        let target = location.value.split(['?', '#']).next().unwrap_or_default();
        let advice = format!("if that confirms the delivery, set `accept = [{status}]`");
        return Error::new("job.http", format!("the server answered {status} with a redirect to {target}; {advice}"));
    }
    let kind = if matches!(status, 408 | 429 | 500..) { "transient.http" } else { "job.http" };
    let body = String::from_utf8_lossy(body);
    // The host could not mask half of a secret, so a long body is omitted and not truncated.
    let excerpt = [&*body].into_iter().chain(body.lines().next()).find(|text| text.len() <= 500).unwrap_or_default();
    Error::new(kind, format!("the server answered {status} {excerpt}").trim_end())
}

impl Batchlet for Http {
    fn run(&mut self) -> Result<Option<String>> {
        while self.sent < input_count().max(1) && !step::stop_requested() {
            let response = http::send(&self.settings.build_request(self.sent)?)?;
            if !(200..300).contains(&response.status) && !self.settings.accept.contains(&response.status) {
                return Err(build_status_error(&response));
            }
            if Output::is_granted() {
                let mut output = Output::new();
                output.write(&response.body)?;
                output.flush()?;
            }
            open_input(self.sent).into_iter().for_each(|file| file.consumed(file.size()));
            self.sent += 1;
            step::publish("code", &response.status)?;
            step::save(&self.sent)?;
        }
        Ok(None)
    }
}
