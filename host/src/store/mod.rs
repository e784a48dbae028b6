//! Finding the plugin that a reference names: in the binary, in a file, in the repository or in a registry.

mod host_fault;
mod oci;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::runtime::Handle;

use crate::capability::files::Folder;
use crate::refusal::refuse;
use crate::repository::{Lazy, Pushed};
use crate::sandbox::{Digest, MemoryReservation, Plugin, STANDARD, Sandbox, Share, is_standard};
use crate::suggest::suggest;
use crate::{lock, paths};
pub use host_fault::{HostFault, is_host_fault};

pub const MAX_SIZE: u64 = 256 << 20;

/// Its methods block.
pub struct Store {
    pub sandbox: Arc<Sandbox>,
    pub repository: Lazy,
    /// These charge the code that the store has loaded to its tenant.
    pub code_reservations: Mutex<HashMap<Digest, Arc<MemoryReservation>>>,
    /// This charges the job that was loaded with the store to its tenant.
    pub job_reservation: Mutex<MemoryReservation>,
    /// The first fault of the host that has kept a tenant's plugin from loading.
    pub host_fault: Mutex<Option<HostFault>>,
    /// `USER:PASSWORD`, by the registry's host.
    pub logins: BTreeMap<String, String>,
    pub runtime: Handle,
    /// Those of the tenant, if it is for one. That can reach only the registries that it has a login for.
    pub tenant: Option<(Arc<Folder>, Arc<Share>)>,
    /// If the job may run on workers or be restarted automatically: what each reference has led to, which it then keeps doing.
    pub pins: Option<Mutex<BTreeMap<String, Arc<Found>>>>,
}

/// A component, whose bytes are fetched only if they are needed.
pub struct Found {
    pub digest: Digest,
    source: Source,
}

enum Source {
    Bytes(Cow<'static, [u8]>),
    File { bytes: Vec<u8>, _reservation: MemoryReservation },
    Repository,
    Registry(oci::Image),
}

impl Found {
    pub fn of(bytes: Vec<u8>) -> Self {
        Self { digest: Digest::of(&bytes), source: Source::Bytes(bytes.into()) }
    }

    pub fn in_repository(digest: &str) -> Result<Self> {
        Ok(Self { digest: digest.parse()?, source: Source::Repository })
    }

    pub fn is_in_repository(&self) -> bool {
        matches!(self.source, Source::Repository)
    }
}

impl Store {
    /// The plugin that a job names. A path starts at `folder`.
    pub fn plugin(&self, reference: &str, folder: &Path) -> Result<Arc<Plugin>> {
        let pinned = self.pins.as_ref().and_then(|pins| lock(pins).get(reference).cloned());
        let found = pinned.map_or_else(|| self.find(reference, folder).map(Arc::new), Ok)?;
        self.pins.iter().for_each(|pins| _ = lock(pins).insert(reference.to_owned(), found.clone()));
        self.load(&found)
    }

    /// Stores the components of the pinned references that `filter` accepts in the repository, where workers and
    /// automatic restarts find them. Returns the digest of each of those references.
    pub fn share(&self, filter: impl Fn(&str) -> bool) -> Result<BTreeMap<String, String>> {
        let repository = self.runtime.block_on(self.repository.open())?;
        let mut digests = BTreeMap::new();
        for (reference, found) in self.pins.iter().flat_map(|pins| lock(pins).clone()).filter(|(name, _)| filter(name))
        {
            let digest = found.digest.to_string();
            if !found.is_in_repository() && !self.runtime.block_on(repository.touch_component(&digest))? {
                self.runtime.block_on(repository.add_component(&digest, &self.bytes(&found)?))?;
            }
            digests.insert(reference, digest);
        }
        Ok(digests)
    }

    /// Has references lead to what another store has shared.
    pub fn pin(&self, digests: &BTreeMap<String, String>) -> Result<()> {
        for (pins, (reference, digest)) in self.pins.iter().cycle().zip(digests) {
            lock(pins).insert(reference.clone(), Found::in_repository(digest)?.into());
        }
        Ok(())
    }

    /// A path starts at `folder`.
    pub fn find(&self, reference: &str, folder: &Path) -> Result<Found> {
        if let Some(standard) = STANDARD.iter().find(|standard| standard.name == reference) {
            return Ok(Found {
                digest: Digest::from_hex(standard.sha256),
                source: Source::Bytes(standard.bytes.into()),
            });
        } else if let Some(image) = reference.strip_prefix("oci://") {
            let host = image.split('/').next().unwrap_or_default();
            ensure!(self.tenant.is_none() || self.logins.contains_key(host), "the tenant has no registry {host}");
            let mut image = oci::Image::new(image, &self.logins)?;
            return Ok(Found { digest: image.component()?, source: Source::Registry(image) });
        } else if reference.contains('/') || reference.ends_with(".wasm") {
            let path = self.path(reference, folder)?;
            ensure!(
                self.tenant.is_none() || path.exists(),
                "the tenant's folder has no such file; `file put` uploads one"
            );
            return self.read_file(&path);
        } else if let Some(pushed) = self.pushed(reference)? {
            return Found::in_repository(&pushed.digest);
        }
        let beside = self.path(&format!("{reference}.wasm"), folder)?;
        if !beside.exists() {
            let pushed = self.versions(None)?;
            let names = STANDARD.iter().map(|standard| standard.name).chain(pushed.iter().map(|known| &*known.name));
            let hint = suggest(reference, names.collect::<std::collections::BTreeSet<_>>());
            refuse!(Missing: "it is neither pushed, nor {reference}.wasm beside the job, nor a standard plugin{hint}");
        }
        self.read_file(&beside)
    }

    fn read_file(&self, path: &Path) -> Result<Found> {
        let cannot_read = || format!("cannot read {}", paths::display(path));
        let size = self.record_host_fault(path.metadata().with_context(cannot_read))?.len();
        ensure!(size <= MAX_SIZE, "it is larger than {} MiB", MAX_SIZE >> 20);
        let mut reservation = self.create_reservation("the plugin's file");
        reservation.grow(size as usize).map_err(|error| anyhow!("{error} [{}]", error.kind))?;
        let bytes = self.record_host_fault(std::fs::read(path).with_context(cannot_read))?;
        Ok(Found { digest: Digest::of(&bytes), source: Source::File { bytes, _reservation: reservation } })
    }

    /// Creates an empty reservation against the memory quota of the store's tenant.
    pub fn create_reservation(&self, consumer: &'static str) -> MemoryReservation {
        MemoryReservation::new(self.tenant.as_ref().map(|(_, share)| share), consumer)
    }

    /// Loading a job turns each error into a fault of its file, which would blame the tenant for a fault of the host.
    fn record_host_fault<T>(&self, result: Result<T>) -> Result<T> {
        if let Err(error) = &result
            && self.tenant.is_some()
            && is_host_fault(error)
        {
            lock(&self.host_fault).get_or_insert_with(|| HostFault(format!("{error:#}")));
        }
        result
    }

    fn path(&self, given: &str, folder: &Path) -> Result<PathBuf> {
        match &self.tenant {
            Some((folder, _)) => folder.resolve(given.as_ref()).map_err(|why| anyhow!(why)),
            None => Ok(paths::resolve(&folder.join(given))?),
        }
    }

    /// For `NAME`, `NAME@VERSION` or `NAME@DIGEST`. Only a name alone may be unknown.
    pub fn pushed(&self, reference: &str) -> Result<Option<Pushed>> {
        let (name, pin) = reference.split_once('@').map_or((reference, None), |(name, pin)| (name, Some(pin)));
        let versions = self.versions(Some(name))?;
        let is_meant = |known: &&Pushed| pin.map_or(known.default, |pin| pin == known.version || pin == known.digest);
        let known = versions.iter().map(|known| &*known.version).collect::<Vec<_>>().join(", ");
        match (versions.iter().find(is_meant), pin) {
            (None, Some(_)) if versions.is_empty() => refuse!(Missing: "no plugin named {name} has been pushed"),
            (None, Some(pin)) => refuse!(Missing: "{name} has no {pin}; its versions are {known}"),
            (None, None) if !versions.is_empty() => bail!("{name} has no default; its versions are {known}"),
            (found, _) => Ok(found.cloned()),
        }
    }

    /// Asking creates no repository.
    pub fn versions(&self, name: Option<&str>) -> Result<Vec<Pushed>> {
        if self.repository.is_missing() {
            return Ok(Vec::new());
        }
        self.record_host_fault(self.runtime.block_on(async { self.repository.open().await?.plugins(name).await }))
    }

    pub fn load(&self, found: &Found) -> Result<Arc<Plugin>> {
        let share = self.tenant.as_ref().map(|(_, share)| share);
        let plugin = self.record_host_fault(self.sandbox.load(&found.digest, share, || self.bytes(found)))?;
        let Some(share) = share else { return Ok(plugin) };
        if !is_standard(&found.digest) {
            let reservation = share.reserve_code(&plugin).map_err(|error| anyhow!("{error} [{}]", error.kind))?;
            lock(&self.code_reservations).insert(found.digest.clone(), reservation);
        }
        Ok(plugin.within(share).into())
    }

    /// They have the digest.
    pub fn bytes<'a>(&self, Found { digest, source }: &'a Found) -> Result<Cow<'a, [u8]>> {
        let fetched = match source {
            Source::Bytes(bytes) => return Ok(bytes.as_ref().into()),
            Source::File { bytes, .. } => return Ok(bytes.into()),
            Source::Repository => {
                self.runtime.block_on(async { self.repository.open().await?.component(&digest.to_string()).await })?
            }
            Source::Registry(image) => image.blob(digest)?,
        };
        digest.verify(&fetched).map(|()| fetched.into())
    }
}
