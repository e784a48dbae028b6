//! The `queue` capability.

use std::sync::Arc;
use std::time::Duration;

use batchbox_items::{Error, Extent, Incoming, Outgoing};

use super::bindings::batchbox::plugin::queue::Host;
use super::{Answer, Capabilities};
use crate::nats::Nats;

impl Capabilities {
    fn queue(&self) -> Result<Arc<Nats>, Error> {
        self.grants.outside.queue.clone().ok_or_else(|| Error::new("job.grant", "the plugin was given no `queue`"))
    }
}

impl Host for Capabilities {
    async fn inspect(&mut self, name: String) -> Answer<Extent> {
        let queue = self.queue();
        Ok(async { queue?.inspect(&name).await }.await)
    }

    async fn fetch(
        &mut self,
        name: String,
        subject: Option<String>,
        start: u64,
        most: u32,
        wait_ms: u32,
    ) -> Answer<Vec<Incoming>> {
        let (queue, wait) = (self.queue(), Duration::from_millis(wait_ms.into()));
        Ok(async { queue?.fetch(&name, subject, start, most, wait).await }.await)
    }

    async fn find_gap(&mut self, name: String, start: u64, end: u64) -> Answer<Option<u64>> {
        let queue = self.queue();
        Ok(async { queue?.find_gap(&name, start, end).await }.await)
    }

    async fn get_message_time(&mut self, name: String, sequence: u64) -> Answer<Option<i64>> {
        let queue = self.queue();
        Ok(async { queue?.get_message_time(&name, sequence).await }.await)
    }

    async fn publish(&mut self, messages: Vec<Outgoing>) -> Answer<()> {
        if self.grants.outside.only_reads {
            return Ok(Err(Error::new("job.grant", "a reader cannot publish")));
        }
        let queue = self.queue();
        Ok(async { queue?.publish(messages).await }.await)
    }
}
