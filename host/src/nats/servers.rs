//! Parses the URLs of a NATS server or cluster.

use anyhow::{Context, Result, ensure};
use url::Url;

const OPTIONS: [&str; 4] = ["credentials", "ca", "cert", "key"];

pub struct ServerList {
    /// The scheme, the credentials and the options, which apply to all servers.
    pub url: Url,
    /// Each is `HOST:PORT`.
    pub addresses: Vec<String>,
}

/// Splits only at commas that precede a scheme, as a password or a path may contain others.
fn split_urls(mut text: &str) -> Vec<&str> {
    let mut urls = Vec::new();
    let precedes_scheme = |rest: &str| ["nats://", "tls://"].iter().any(|scheme| rest.trim_start().starts_with(scheme));
    while let Some((index, _)) = text.match_indices(',').find(|(index, _)| precedes_scheme(&text[index + 1..])) {
        urls.push(&text[..index]);
        text = &text[index + 1..];
    }
    urls.push(text);
    urls
}

fn parse_url(text: &str) -> Result<Url> {
    let is_valid =
        |url: &Url| ["nats", "tls"].contains(&url.scheme()) && url.host_str().is_some_and(|host| !host.contains(','));
    let url = Url::parse(text.trim()).ok().filter(is_valid);
    let url = url.context("it must be given as nats://USER:PASSWORD@HOST:PORT or tls://…, or several with commas")?;
    for (key, _) in url.query_pairs() {
        ensure!(
            OPTIONS.contains(&&*key),
            "its URL has `{key}`, and may have only `credentials`, `ca`, `cert` and `key`"
        );
    }
    Ok(url)
}

impl ServerList {
    pub fn parse(text: &str) -> Result<Self> {
        let urls = split_urls(text).into_iter().map(parse_url).collect::<Result<Vec<_>>>()?;
        let has_credentials = |url: &&Url| !url.username().is_empty();
        let mut common = urls.iter().find(has_credentials).unwrap_or(&urls[0]).clone();
        common.set_query(urls.iter().find_map(Url::query));
        let mut addresses = Vec::new();
        for url in &urls {
            ensure!(url.scheme() == common.scheme(), "its URLs mix nats:// and tls://; use one scheme");
            ensure!(
                !has_credentials(&url) || url.username() == common.username() && url.password() == common.password(),
                "its URLs have different credentials; give them once, for all servers"
            );
            ensure!(
                url.query().is_none() || url.query() == common.query(),
                "its URLs have different options; give them once, for all servers"
            );
            addresses.push(format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(4222)));
        }
        Ok(Self { url: common, addresses })
    }
}
