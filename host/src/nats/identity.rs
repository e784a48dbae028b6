//! Tells whether two URLs lead to the same JetStream account.
//!
//! NATS has no id for an account that is the same on all nodes and survives restarts, so its streams identify it.

use std::collections::BTreeSet;

use batchbox_items::Error;
use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::Nats;

const MAX_STREAMS: usize = 256;

/// Each entry has a stream's name and creation time.
#[derive(Clone, Serialize, Deserialize)]
pub struct AccountIdentity(BTreeSet<String>);

impl AccountIdentity {
    /// Streams may have been created or deleted since `self` was taken, so one common stream is enough.
    pub fn matches(&self, later: &Self) -> bool {
        self.0.is_empty() || !self.0.is_disjoint(&later.0)
    }
}

impl Nats {
    pub async fn get_account_identity(&self) -> Result<AccountIdentity, Error> {
        let list_streams = async {
            let streams = self.jetstream().await?.streams().take(MAX_STREAMS);
            let streams =
                streams.map_ok(|info| format!("{} {}", info.config.name, info.created.unix_timestamp_nanos()));
            anyhow::Ok(streams.try_collect().await?)
        };
        list_streams.await.map(AccountIdentity).map_err(|error| Error::new("transient.queue", format!("{error:#}")))
    }
}
