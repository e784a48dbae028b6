//! The stream that delivers work.
//!
//! A message only says where to look: the repository decides who gets the work, and whoever offered it
//! offers it again until it is claimed. So a message that is lost, repeated or late costs only time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind, GetStreamErrorKind, PublishError};
use async_nats::jetstream::stream::{self, RetentionPolicy, StorageType, Stream};
use async_nats::jetstream::{self, ErrorCode};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Nats, PATIENCE};
use crate::repository::ExecutionId;

pub const DEFAULT_POOL: &str = "default";

/// How long a worker with nothing to do waits on one of its pools.
const IDLE: Duration = Duration::from_millis(200);

/// An offer that has not been renewed for so long is of work that has gone.
const MAX_AGE: Duration = Duration::from_secs(600);

/// The stream reserves this much of its account's quota. That holds thousands of offers, and any that it drops is
/// published again.
const MAX_STREAM_BYTES: i64 = 1 << 20;

/// With three replicas, the stream survives the loss of one node.
const REPLICA_COUNT: usize = 3;

/// How long a cluster may take to elect new leaders after it has lost a node.
const ELECTION_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub tenant: String,
    pub execution: ExecutionId,
    /// A step and the number of its partition. With none, it is of a queued execution.
    pub part: Option<(String, u32)>,
}

/// Each has slots of its own, so that executions cannot keep their own partitions waiting.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Execution,
    Partition,
}

/// The stream of one repository.
pub struct Bus {
    nats: Arc<Nats>,
    name: String,
}

/// Any text, as one word of a subject.
fn word(text: &[u8]) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

fn is_storage_failure(error: &PublishError) -> bool {
    let response = std::error::Error::source(error).and_then(|source| source.downcast_ref::<jetstream::Error>());
    response.is_some_and(|response| response.error_code() == ErrorCode::STREAM_STORE_FAILED)
}

/// Whether JetStream has not answered, as opposed to refusing the stream's settings.
fn is_unavailable(error: &CreateStreamError) -> bool {
    match error.kind() {
        CreateStreamErrorKind::JetStream(cause) => cause.error_code() == ErrorCode::CLUSTER_NOT_AVAILABLE,
        _ => true,
    }
}

impl Bus {
    /// How often an offer that stands is published again.
    pub const RENEWAL: Duration = Duration::from_secs(1);

    pub async fn open(nats: Arc<Nats>, repository: i64) -> Result<Self> {
        let bus = Self { nats, name: format!("{repository:x}") };
        // A cluster does not answer during an election, and a server may refuse one of two concurrent creations.
        let timeout = if bus.is_clustered().await? { ELECTION_TIMEOUT } else { IDLE };
        let deadline = Instant::now() + timeout;
        let stream = loop {
            let is_last_attempt = Instant::now() >= deadline;
            match bus.stream().await {
                Err(_) if !is_last_attempt => tokio::time::sleep(IDLE).await,
                result => break result?,
            }
        };
        bus.add_replicas(&stream).await?;
        Ok(bus)
    }

    fn stream_name(&self) -> String {
        format!("batchbox-{}", self.name)
    }

    /// Creates it again if it has gone.
    async fn stream(&self) -> Result<Stream> {
        match self.nats.jetstream().await?.get_stream(self.stream_name()).await {
            Err(error) if matches!(error.kind(), GetStreamErrorKind::JetStream(cause) if cause.code() == 404) => {
                self.create().await
            }
            found => found.context("cannot use JetStream"),
        }
    }

    async fn is_clustered(&self) -> Result<bool> {
        Ok(self.nats.client().await?.server_info().cluster.is_some())
    }

    /// Creates the stream with the first settings that the cluster's size and the account's limits allow.
    ///
    /// Offers need not survive a restart. A stream in memory also has no files that the server could still be
    /// deleting for an earlier stream of the same name.
    async fn create(&self) -> Result<Stream> {
        let jetstream = self.nats.jetstream().await?;
        let replica_counts: &[usize] = if self.is_clustered().await? { &[REPLICA_COUNT, 1] } else { &[1] };
        let mut errors = Vec::new();
        for &num_replicas in replica_counts {
            for storage in [StorageType::Memory, StorageType::File] {
                let config = stream::Config {
                    name: self.stream_name(),
                    subjects: vec![format!("batchbox.{}.>", self.name)],
                    retention: RetentionPolicy::WorkQueue,
                    // An offer replaces its last copy.
                    max_messages_per_subject: 1,
                    max_age: MAX_AGE,
                    max_bytes: MAX_STREAM_BYTES,
                    num_replicas,
                    storage,
                    ..Default::default()
                };
                match jetstream.get_or_create_stream(config).await {
                    Ok(stream) => return Ok(stream),
                    Err(error) if is_unavailable(&error) => return Err(error).context("cannot use JetStream"),
                    Err(error) => errors.push(error.to_string()),
                }
            }
        }
        errors.dedup();
        bail!("cannot use JetStream: cannot create the stream {}: {}", self.stream_name(), errors.join("; "))
    }

    /// A stream has one replica if it was created while fewer than three nodes were up.
    async fn add_replicas(&self, stream: &Stream) -> Result<()> {
        let config = &stream.cached_info().config;
        if config.num_replicas >= REPLICA_COUNT || !self.is_clustered().await? {
            return Ok(());
        }
        let config = stream::Config { num_replicas: REPLICA_COUNT, ..config.clone() };
        if let Err(error) = self.nats.jetstream().await?.update_stream(config).await {
            tracing::warn!(%error, "the work stream has fewer than {REPLICA_COUNT} replicas, so it needs all its nodes");
        }
        Ok(())
    }

    fn subject(&self, pool: &str, kind: Kind) -> String {
        format!("batchbox.{}.{}.{kind:?}", self.name, word(pool.as_bytes()))
    }

    pub async fn publish(&self, pool: &str, offer: &Offer) -> Result<()> {
        let (kind, payload) =
            (offer.part.as_ref().map_or(Kind::Execution, |_| Kind::Partition), serde_json::to_vec(offer)?);
        let subject = format!("{}.{}", self.subject(pool, kind), word(&payload));
        let jetstream = self.nats.jetstream().await?;
        let publish = async || jetstream.publish(subject.clone(), payload.clone().into()).await?.await;
        if let Err(error) = publish().await {
            // A stream whose storage is damaged refuses every message, and only a new one works.
            if is_storage_failure(&error) {
                _ = jetstream.delete_stream(self.stream_name()).await;
            }
            self.stream().await?;
            publish().await?;
        }
        Ok(())
    }

    pub fn inbox(self: &Arc<Self>, pools: &[String], kind: Kind) -> Inbox {
        let pools = pools.iter().map(|pool| (self.subject(pool, kind), None)).collect();
        Inbox { bus: self.clone(), pools, turn: 0, misses: 0 }
    }
}

/// The offers of one kind for a worker's pools, which take turns.
pub struct Inbox {
    bus: Arc<Bus>,
    /// Their subjects. A consumer is looked up anew after any error, as its stream may have gone.
    pools: Vec<(String, Option<PullConsumer>)>,
    turn: usize,
    misses: usize,
}

impl Inbox {
    /// Asks one pool for one offer. It waits a little only if the others have had none.
    pub async fn next(&mut self) -> Result<Option<Offer>> {
        self.turn = (self.turn + 1) % self.pools.len();
        let wait = if self.misses + 1 >= self.pools.len() { IDLE } else { Duration::from_millis(1) };
        let (subject, known) = &mut self.pools[self.turn];
        let consumer = match known.take() {
            Some(consumer) => consumer,
            None => {
                let (name, filter_subject) = (word(subject.as_bytes()), format!("{subject}.*"));
                let config = pull::Config { durable_name: Some(name.clone()), filter_subject, ..Default::default() };
                self.bus.stream().await?.get_or_create_consumer(&name, config).await?
            }
        };
        let pull = async {
            let mut messages = consumer.batch().max_messages(1).expires(wait).messages().await?;
            let Some(message) = messages.next().await.transpose()? else { return Ok(None) };
            message.ack().await?;
            Ok::<_, async_nats::Error>(serde_json::from_slice(&message.payload).ok())
        };
        let offer = tokio::time::timeout(IDLE + PATIENCE / 4, pull).await.context("NATS does not answer")?;
        let offer = offer.map_err(anyhow::Error::from_boxed)?;
        (*known, self.misses) = (Some(consumer), if offer.is_some() { 0 } else { self.misses + 1 });
        Ok(offer)
    }
}
