//! Tenants: an operator for each, their quotas, and what they use.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use tokio::sync::Semaphore;

use super::{Operator, Quotas, Rank, Tenant, Token};
use crate::capability::files::{Folder, create_folder};
use crate::refusal::refuse;
use crate::repository::UsageDay;
use crate::sandbox::{MemoryReservation, Share};
use crate::store::HostFault;
use crate::{Denial, lock, paths};

/// For loading, checking and previewing, which no queue holds back.
const THREADS: usize = 4;

const MAX_TOKENS: usize = 10_000;

#[derive(Clone)]
pub(super) struct Tenancy {
    pub quotas: Quotas,
    pub folder: Arc<Folder>,
    pub share: Arc<Share>,
    pub threads: Arc<Semaphore>,
    pub large_reports: Arc<Semaphore>,
    uploads: Arc<Semaphore>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub quotas: Quotas,
    pub running: i64,
    pub queued: i64,
    /// Bytes. Memory is that in the process that answers.
    pub disk: u64,
    pub memory: u64,
    pub days: Vec<UsageDay>,
}

/// What a tenant's plugins use in this process.
pub struct Load {
    pub tenant: String,
    pub memory: usize,
    /// Since this was last asked.
    pub cpu: Duration,
}

impl Operator {
    /// With its quotas and its table in the operator's file as they are now.
    pub async fn tenant(&self, name: &str) -> Result<Self> {
        let (platform, quotas) = (&self.platform, self.repository.open().await?.find_tenant(name).await?.quotas);
        let known = match lock(&platform.tenants).entry(name.to_owned()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(self.new_tenancy(name)?).clone(),
        };
        let (given, tenancy) = (lock(&platform.tables).of(name, &platform.options), Tenancy { quotas, ..known });
        tenancy.folder.quota.store(quotas.disk, Relaxed);
        tenancy.share.memory_quota.store(quotas.memory as usize, Relaxed);
        tenancy.share.weight.store(quotas.cpu_share, Relaxed);
        Ok(Self { platform: platform.clone(), repository: self.repository.of(name), given, tenancy: Some(tenancy) })
    }

    fn new_tenancy(&self, name: &str) -> Result<Tenancy> {
        let path = paths::resolve(&self.platform.folder.join(name))?;
        let (folder, share) = (Folder::new(path).into(), Share::new(name, self.platform.cores.clone()).into());
        Ok(Tenancy {
            quotas: Quotas::default(),
            folder,
            share,
            threads: Semaphore::new(THREADS).into(),
            large_reports: Semaphore::new(1).into(),
            uploads: Semaphore::new(1).into(),
        })
    }

    pub(super) fn tenancy(&self) -> Result<&Tenancy> {
        self.tenancy.as_ref().context("this is for a tenant; name one with --tenant")
    }

    /// Only creating the tenant makes its folder. So a process that is in the wrong place, or lacks a mount, is
    /// refused before it keeps files where no other looks for them.
    pub(super) fn folder(&self) -> Result<Arc<Folder>> {
        let folder = &self.tenancy()?.folder;
        if !folder.path.is_dir() {
            tracing::error!("there is no folder {}", folder.path.display());
            let message = "this process does not see the tenant's files; `folder` in batchbox.toml must name the same \
                           storage for every server, worker and command";
            return Err(HostFault(message.to_owned()).into());
        }
        Ok(folder.clone())
    }

    /// Returns its secret too.
    pub async fn create_token(&self, role: Rank, label: &str) -> Result<(Token, String)> {
        let repository = self.repository().await?;
        if label.len() > 200 {
            refuse!("a label has 200 bytes at most");
        } else if repository.tokens().await?.len() >= MAX_TOKENS {
            refuse!(TooMany: "there are {MAX_TOKENS} tokens already");
        }
        repository.add_token(role, label).await
    }

    /// A plugin is held in memory until it is pushed, so a tenant sends one at a time.
    pub async fn turn_to_upload(&self) -> Result<impl Sized + use<>> {
        Ok(self.tenancy()?.uploads.clone().acquire_owned().await?)
    }

    /// Creates an empty reservation against the tenant's `memory` quota.
    pub fn create_reservation(&self, consumer: &'static str) -> MemoryReservation {
        MemoryReservation::new(self.tenancy.as_ref().map(|tenancy| &tenancy.share), consumer)
    }

    pub fn quotas(&self) -> Option<Quotas> {
        self.tenancy.as_ref().map(|tenancy| tenancy.quotas)
    }

    pub async fn create_tenant(&self, name: &str, quotas: Map<String, Json>) -> Result<Tenant> {
        let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.len() <= 63
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
        if !is_name {
            refuse!("a tenant's name has up to 63 small letters and digits, and after the first also `-` and `_`");
        }
        let repository = self.repository().await?;
        let quotas = changed(Quotas::default(), quotas)?;
        // A tenant that exists has its folder somewhere.
        if repository.find_tenant(name).await.is_err_and(|error| error.is::<Denial>()) {
            create_folder(&paths::resolve(&self.platform.folder.join(name))?)
                .context("cannot create the tenant's folder")?;
        }
        repository.add_tenant(name, &quotas).await?;
        repository.find_tenant(name).await
    }

    pub async fn change_quotas(&self, name: &str, quotas: Map<String, Json>) -> Result<Tenant> {
        let repository = self.repository().await?;
        repository.set_quotas(name, &changed(repository.find_tenant(name).await?.quotas, quotas)?).await?;
        repository.find_tenant(name).await
    }

    pub async fn usage(&self) -> Result<Usage> {
        let (Tenancy { quotas, folder, share, .. }, repository) = (self.tenancy()?.clone(), self.repository().await?);
        let own = repository.waiting().await?.into_iter().find(|waiting| waiting.tenant == *repository.tenant);
        let (running, queued) = own.map_or((0, 0), |own| (own.running, own.queued));
        let disk = self.with_host(move |_| folder.measure().map_err(|error| anyhow!("{error}"))).await?;
        let memory = share.memory.load(Relaxed) as u64;
        Ok(Usage { quotas, running, queued, disk, memory, days: repository.usage().await? })
    }

    /// Adds the CPU time of each tenant that this process knows to its usage. Time that cannot be stored is logged as
    /// an error, and kept for the next call.
    pub async fn account(&self) -> Result<Vec<Load>> {
        let tenancies = lock(&self.platform.tenants).clone();
        let repository = self.repository.open().await?;
        let mut loads = Vec::new();
        for (tenant, Tenancy { share, .. }) in tenancies {
            let cpu_nanos = share.cpu_nanos.swap(0, Relaxed);
            let mut cpu = Duration::from_nanos(cpu_nanos);
            if cpu_nanos > 0
                && let Err(error) = repository.of(&tenant).count_cpu(cpu).await
            {
                tracing::error!(tenant, "cannot store {cpu:?} of CPU time in the usage: {error:#}");
                share.cpu_nanos.fetch_add(cpu_nanos, Relaxed);
                cpu = Duration::ZERO;
            }
            loads.push(Load { tenant, memory: share.memory.load(Relaxed), cpu });
        }
        Ok(loads)
    }

    /// Deletes the tenants' history and audit trails that are older than the operator's `retention`, and what
    /// crashes have left of their uploads.
    pub async fn enforce_retention(&self) -> Result<()> {
        let retention = lock(&self.platform.tables).retention;
        let (repository, before) = (self.repository().await?, Timestamp::now().saturating_sub(retention)?);
        for tenant in repository.tenants().await? {
            let repository = repository.of(&tenant.name);
            repository.purge(before).await?;
            repository.forget_deeds(before).await?;
            super::Upload::sweep(&self.platform.folder.join(&tenant.name));
        }
        Ok(())
    }
}

fn changed(quotas: Quotas, changes: Map<String, Json>) -> Result<Quotas> {
    if let Some((name, _)) = changes.iter().find(|(_, value)| value.as_u64().is_none_or(|n| !(1..1 << 60).contains(&n)))
    {
        refuse!("the quota `{name}` must be a whole number above 0");
    }
    let mut all = serde_json::to_value(quotas)?;
    for (name, value) in changes {
        all[&name] = value;
        Quotas::deserialize(&all).with_context(|| format!("cannot set the quota `{name}`"))?;
    }
    Ok(serde_json::from_value(all)?)
}
