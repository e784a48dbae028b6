//! A processor that sends a request for each item, or gives a secret away.

use batchbox_sdk::plugin::{Plugin, Processor};
use batchbox_sdk::{Chunk, Error, Header, Processed, Request, Result, export, http, log, secrets, settings, step};

export!(processor: Caller);

#[settings]
struct Caller {
    url: Option<String>,
    /// The name of a secret.
    blurt: Option<String>,
    #[serde(default)]
    key: KeySource,
    /// How often it sends an item's request until the status is 200. The default is once.
    attempts: Option<u32>,
    /// The kind of the error for another status. The default is `job.caller`.
    error_kind: Option<String>,
}

/// Where a request's `Idempotency-Key` comes from.
#[derive(Default, batchbox_sdk::serde::Deserialize, batchbox_sdk::schemars::JsonSchema)]
#[serde(crate = "batchbox_sdk::serde", rename_all = "kebab-case")]
#[schemars(crate = "batchbox_sdk::schemars")]
enum KeySource {
    /// The plugin sets the header.
    #[default]
    EffectKey,
    /// The host derives it from the item.
    Item,
    /// The host derives it from the whole chunk.
    Chunk,
}

impl Caller {
    /// Returns the status of the response.
    fn post_item(&self, item: u32) -> Result<u16> {
        let url = self.url.clone().unwrap_or_default();
        let mut request = Request { method: "POST".to_owned(), url, ..Request::default() };
        let response = match self.key {
            KeySource::EffectKey => {
                request
                    .headers
                    .push(Header { name: "idempotency-key".to_owned(), value: step::effect_key(Some(item)) });
                http::send(&request)
            }
            KeySource::Item => http::send_for_item(item, &request),
            KeySource::Chunk => http::send(&request),
        };
        Ok(response?.status)
    }
}

impl Plugin for Caller {
    type Settings = Self;
    type State = ();

    fn open(settings: Self, _: Option<()>) -> Result<Self> {
        Ok(settings)
    }
}

impl Processor for Caller {
    fn process(&mut self, items: Chunk) -> Result<Processed> {
        if let Some(name) = &self.blurt {
            let message = format!("it is {}", secrets::get(name)?);
            log::info(&message);
            return Err(Error::new("job.caller", message));
        }
        for item in 0..items.len {
            let mut status = self.post_item(item)?;
            for _ in 1..self.attempts.unwrap_or(1) {
                if status != 200 {
                    status = self.post_item(item)?;
                }
            }
            if status != 200 {
                return Err(Error::new(self.error_kind.as_deref().unwrap_or("job.caller"), status));
            }
        }
        Ok(Processed { origins: (0..items.len).collect(), items, failures: Vec::new(), keep: false })
    }
}
