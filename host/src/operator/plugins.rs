//! Looking into plugins, and keeping their versions.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Operator, Pushed};
use crate::job::Host;
use crate::refusal::refuse;
use crate::sandbox::{Digest, Limits, Plugin, Role, STANDARD, parse_settings_schema};
use crate::store::{Found, Store};

const MAX_VERSIONS: usize = 10_000;

/// A plugin that a front was given.
pub enum Offered {
    /// As in a job file. A path starts at the current folder.
    Reference(String),
    Bytes(Vec<u8>),
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Inspected {
    pub name: String,
    pub version: String,
    pub digest: Digest,
    pub roles: Vec<InRole>,
    pub imports: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct InRole {
    pub role: Role,
    pub needs: Vec<String>,
    /// None if it is stateless.
    pub state_version: Option<u32>,
    /// A JSON Schema.
    pub settings: Json,
}

pub(super) struct Examined {
    pub found: Found,
    pub plugin: Arc<Plugin>,
    pub about: Inspected,
}

impl Examined {
    pub fn new(offered: Offered, store: &Store) -> Result<Self> {
        let examine = |found: Found| {
            let plugin = store.load(&found)?;
            Ok(Self { about: inspect(&plugin)?, found, plugin })
        };
        match offered {
            Offered::Bytes(bytes) => examine(Found::of(bytes)),
            Offered::Reference(reference) => store
                .find(&reference, Path::new("."))
                .and_then(examine)
                .with_context(|| format!("cannot use {reference}")),
        }
    }

    /// Puts its bytes in the repository, and returns how many they are.
    pub fn keep(&self, store: &Store) -> Result<usize> {
        let bytes = store.bytes(&self.found)?;
        let add = async { store.repository.open().await?.add_component(&self.found.digest.to_string(), &bytes).await };
        store.runtime.block_on(add).map(|()| bytes.len())
    }
}

fn inspect(plugin: &Plugin) -> Result<Inspected> {
    let (mut roles, mut named) = (Vec::new(), None);
    for role in plugin.roles() {
        let described = plugin.describe(role, Limits::DEFAULT).map_err(|error| anyhow!("{error}"))?;
        let own = (described.name, described.version);
        let first = named.get_or_insert(own.clone());
        ensure!(*first == own, "its roles disagree: it is both {} {} and {} {}", first.0, first.1, own.0, own.1);
        roles.push(InRole {
            role,
            needs: described.needs,
            state_version: (!described.stateless).then_some(described.state_version),
            settings: parse_settings_schema(&described.settings_schema).context("its settings schema is not valid")?,
        });
    }
    let (name, version) = named.context("it exports no role of batchbox:plugin@1")?;
    Ok(Inspected { name, version, digest: plugin.digest.clone(), roles, imports: plugin.imports() })
}

impl Operator {
    pub async fn inspect(&self, plugin: Offered) -> Result<Inspected> {
        self.with_host(|host| Ok(Examined::new(plugin, &host.store)?.about)).await
    }

    /// Stores a plugin under its own name and version. As the `default`, it serves the next execution.
    pub async fn push(&self, plugin: Offered, default: bool) -> Result<Pushed> {
        let room = self.tenancy.as_ref().map(|tenancy| tenancy.quotas.disk);
        let keep = move |host: &Host| {
            let examined = Examined::new(plugin, &host.store)?;
            let Inspected { name, version, .. } = &examined.about;
            let is_word = |word: &str, more: &str| {
                (1..=100).contains(&word.len()) && word.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
            };
            if !is_word(name, "-_") || !is_word(version, "-_.+") {
                refuse!(
                    "{name:?} {version:?} cannot be referred to: use letters, digits, `-` and `_`, and in a version `.` and `+`"
                );
            } else if STANDARD.iter().any(|standard| standard.name == name) {
                refuse!("{name} is the name of a standard plugin");
            }
            // Nothing is stored for a push that is refused.
            let (known, digest) = (host.store.versions(None)?, examined.found.digest.to_string());
            let (same, others): (Vec<_>, Vec<_>) =
                known.iter().partition(|known| (&known.name, &known.version) == (name, version));
            same.iter().try_for_each(|known| known.require(&digest))?;
            let size = others.iter().map(|known| known.size as u64).sum::<u64>()
                + host.store.bytes(&examined.found)?.len() as u64;
            if room.is_some() && others.len() >= MAX_VERSIONS {
                refuse!(TooMany: "a tenant may push {MAX_VERSIONS} plugin versions at most");
            }
            if let Some(room) = room.filter(|&room| size > room) {
                refuse!(TooLarge: "the tenant's plugins would take more than its disk quota of {}", bytesize::ByteSize(room));
            }
            Ok((examined.keep(&host.store)?, examined.about))
        };
        let (size, Inspected { name, version, digest, roles, .. }) = self.with_host(keep).await?;
        let roles: Vec<_> = roles.iter().map(|role| role.role.to_string()).collect();
        let repository = self.repository.open().await?;
        repository.push(&name, &version, &digest.to_string(), &roles, size).await?;
        if default {
            repository.set_default(&name, &version).await?;
        }
        self.pushed(format!("{name}@{version}")).await
    }

    /// Makes `NAME@VERSION` what the name alone means.
    pub async fn set_default(&self, reference: &str) -> Result<Pushed> {
        if !reference.contains('@') || reference.contains('/') {
            refuse!("expected NAME@VERSION, to move the name's default, or an execution and a plugin");
        }
        let pushed = self.pushed(reference.to_owned()).await?;
        self.repository.open().await?.set_default(&pushed.name, &pushed.version).await?;
        Ok(Pushed { default: true, ..pushed })
    }

    async fn pushed(&self, reference: String) -> Result<Pushed> {
        self.with_host(move |host| host.store.pushed(&reference)?.context("it has not been pushed")).await
    }

    pub async fn plugins(&self, name: Option<&str>) -> Result<Vec<Pushed>> {
        self.repository.open().await?.plugins(name).await
    }
}
