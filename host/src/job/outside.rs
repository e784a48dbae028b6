//! A plugin's `http`, `secrets`, `commands` and `queue`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use url::{Origin, Url};

use super::binding_name;
use super::document::Node;
use super::fields::{Fields, FromText, convert};
use super::plugins::Loader;
use crate::capability::http::retry_after::OriginDelays;
use crate::capability::outside::Outside;
use crate::capability::secrets::Secrets;
use crate::sandbox::Role;
use crate::suggest::suggest;

impl FromText for Origin {
    const EXPECTED: &str = r#"an origin with no path, such as "https://example.com" or "http://localhost:8080""#;

    fn from_text(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
        (url.as_str() == url.origin().ascii_serialization() + "/").then(|| url.origin())
    }
}

pub fn grant(fields: &mut Fields, role: Role, folder: &Path, loader: &Loader) -> Outside {
    let given = loader.host.as_ref().map(|host| &host.given);
    let unknown = |name: &str| {
        let variable = binding_name(name).to_uppercase();
        format!("the secret `{name}` is not set ({})", loader.ways(&format!("BATCHBOX_SECRET_{variable}")))
    };
    let secrets = listed(fields.node("secrets"), given.map(|given| &given.secrets), unknown, loader);
    let unknown = |name: &str| format!("the operator's batchbox.toml has no command `{name}`");
    let (origins, node): (Vec<Origin>, _) = (fields.list("http").unwrap_or_default(), fields.node("http"));
    if let Some((tenant, node)) = loader.tenant().zip(node) {
        for origin in origins.iter().filter(|origin| !tenant.origins.contains(origin)) {
            loader
                .problems
                .add(node, format!("the operator has not given the tenant {}", origin.ascii_serialization()));
        }
    }
    let unbound = |name: &str| {
        let variable = binding_name(name).to_uppercase();
        format!("the queue `{name}` is not bound ({})", loader.ways(&format!("BATCHBOX_QUEUE_{variable}")))
    };
    let queues = listed(fields.node("queue"), given.map(|given| &given.queues), unbound, loader);
    if let Some(node) = fields.node("queue").filter(|node| node.items().len() > 1) {
        loader.problems.add(node, "a plugin has one `queue`");
    }
    Outside {
        queue: queues.into_values().next(),
        only_reads: role == Role::Reader,
        origins,
        origin_delays: OriginDelays::default(),
        secrets: Secrets(Arc::new(secrets)),
        commands: listed(fields.node("commands"), given.map(|given| &given.commands), unknown, loader),
        folder: folder.to_owned(),
    }
}

/// Those of the operator's that `names` lists.
fn listed<T: Clone>(
    names: Option<&Node>,
    all: Option<&BTreeMap<String, T>>,
    unknown: impl Fn(&str) -> String,
    loader: &Loader,
) -> BTreeMap<String, T> {
    let find = |node: &Node| {
        let (name, all): (String, _) = (convert(node, &loader.problems)?, all?);
        let found = all.get(&binding_name(&name)).cloned();
        if found.is_none() {
            let hint = if all.is_empty() { String::new() } else { suggest(&name, all.keys().map(String::as_str)) };
            loader.problems.add(node, unknown(&name) + &hint);
        }
        Some((name, found?))
    };
    names.map(Node::items).unwrap_or_default().iter().filter_map(find).collect()
}
