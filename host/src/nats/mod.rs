//! NATS JetStream, which delivers work to workers and holds the messages of queues.

mod identity;
mod queue;
mod servers;
mod subjects;
mod work;

use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::{Client, ConnectOptions, jetstream};
use percent_encoding::percent_decode_str;
use tokio::sync::OnceCell;
use url::Url;

pub use identity::AccountIdentity;
use servers::ServerList;
pub use work::{Bus, DEFAULT_POOL, Inbox, Kind, Offer};

/// How long a server has to answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// One server or cluster, which is connected to when it is first needed. No error repeats its URL.
pub struct Nats {
    /// The scheme, the credentials and the options.
    url: Url,
    addresses: Vec<String>,
    client: OnceCell<Client>,
}

impl Nats {
    pub fn new(url: &str) -> Result<Self> {
        let ServerList { url, addresses } = ServerList::parse(url)?;
        Ok(Self { url, addresses, client: OnceCell::new() })
    }

    /// Once it has connected, the client reconnects by itself.
    async fn client(&self) -> Result<&Client> {
        let connect = || async { anyhow::Ok(self.options().await?.connect(&self.addresses).await?) };
        let describe_failure = || format!("cannot connect to NATS at {}", self.addresses.join(", "));
        self.client.get_or_try_init(connect).await.with_context(describe_failure)
    }

    async fn options(&self) -> Result<ConnectOptions> {
        // The client builds its TLS from the process's provider, which can be set only once.
        _ = (*crate::tls_provider()).clone().install_default();
        let text = |encoded| percent_decode_str(encoded).decode_utf8_lossy().into_owned();
        let file = |name| self.url.query_pairs().find(|(key, _)| key == name).map(|(_, path)| path.into_owned());
        let mut options = match (self.url.username(), self.url.password()) {
            ("", None) => ConnectOptions::new(),
            (token, None) => ConnectOptions::with_token(text(token)),
            (user, Some(password)) => ConnectOptions::with_user_and_password(text(user), text(password)),
        };
        if let Some(path) = file("credentials") {
            options = options.credentials_file(&path).await.with_context(|| format!("cannot read {path}"))?;
        }
        if let Some(path) = file("ca") {
            options = options.add_root_certificates(path.into());
        }
        if let Some((cert, key)) = file("cert").zip(file("key")) {
            options = options.add_client_certificate(cert.into(), key.into());
        }
        let is_secure = self.url.scheme() == "tls" || file("ca").or(file("cert")).is_some();
        Ok(options.name("batchbox").require_tls(is_secure).connection_timeout(PATIENCE))
    }

    async fn jetstream(&self) -> Result<jetstream::Context> {
        let mut context = jetstream::new(self.client().await?.clone());
        context.set_timeout(PATIENCE);
        Ok(context)
    }
}
