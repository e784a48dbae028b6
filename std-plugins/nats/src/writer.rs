//! The writer, which publishes each item with its key as its id.

use batchbox_formats::json::{self, print};
use batchbox_sdk::plugin::{Plugin, Writer};
use batchbox_sdk::{Chunk, Failure, Outgoing, Result, queue, settings, step};

#[settings]
pub struct Settings {
    /// Some stream must take it.
    subject: String,
    #[serde(flatten)]
    json: json::Settings,
}

pub struct Publisher(Settings);

impl Plugin for Publisher {
    type Settings = Settings;
    type State = ();
    const NEEDS: &'static [&'static str] = &["queue"];

    fn open(settings: Settings, _: Option<()>) -> Result<Self> {
        Ok(Self(settings))
    }
}

impl Writer for Publisher {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        let mut lines = Vec::new();
        let refused = print(&items, &self.0.json, [b"", b"\0"], &mut lines)?;
        let rows = (0..items.len).filter(|row| refused.binary_search_by_key(row, |failure| failure.item).is_err());
        let message = |(row, body): (u32, &[u8])| Outgoing {
            subject: self.0.subject.clone(),
            id: step::effect_key(Some(row)),
            body: body.to_vec(),
        };
        queue::publish(&rows.zip(lines.split(|&byte| byte == 0)).map(message).collect::<Vec<_>>())?;
        Ok(refused)
    }
}
