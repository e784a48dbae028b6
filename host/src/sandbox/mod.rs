//! Plugins on wasmtime: compiling them, caching that, and calling them within limits.

mod cache;
mod compiler;
mod control;
mod digest;
mod guest;
mod instance;
mod limits;
mod memory;
mod per_item;
mod roles;
mod share;
mod sheets;
mod spares;
mod stdio;

use std::collections::HashMap;
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use tokio::runtime::Handle;
use wasmtime::component::{Component, InstancePre, Linker};
use wasmtime::{Config, Engine};

pub use compiler::{COMPILER_PROCESS_NAME, run_compiler_process};
pub use control::{CheckpointPolicy, Decider, Listener, Partitioner, Reducer};
pub use digest::Digest;
pub use instance::Instance;
pub use limits::{Limits, parse_settings_schema};
pub use memory::MemoryReservation;
pub use roles::{Batchlet, Calls, Processor, Reader, Role, Writer};

use crate::{capability, lock};
use cache::Cache;
use guest::Guest;
pub use share::{Cores, Share};
pub use spares::Lease;
use spares::Spares;

/// A plugin that the build script has compiled from `std-plugins/`.
pub struct Standard {
    pub name: &'static str,
    pub sha256: &'static str,
    pub bytes: &'static [u8],
}

pub static STANDARD: &[Standard] = include!(concat!(env!("OUT_DIR"), "/standard.rs"));

/// How often running guests let the host check their time limit.
const TICK: Duration = Duration::from_millis(10);

/// With so many in memory, those that nothing uses are left to the cache.
const MAX_LOADED: usize = 256;
/// The same applies once their compiled code has this size.
const MAX_LOADED_BYTES: usize = 256 << 20;

pub struct Sandbox {
    linker: Linker<Guest>,
    cache: Option<Cache>,
    runtime: Handle,
    plugins: Mutex<HashMap<Digest, Arc<Plugin>>>,
}

/// A compiled component whose imports the host can serve.
pub struct Plugin {
    pub digest: Digest,
    linked: InstancePre<Guest>,
    /// Only a standard plugin has them.
    spares: Option<Arc<Spares>>,
    share: Option<Arc<Share>>,
    runtime: Handle,
}

impl Sandbox {
    /// Compiled code is kept under `cache`. `runtime` times the calls, which must not be made on one
    /// of its own worker threads.
    pub fn new(cache: Option<&Path>, runtime: Handle) -> Result<Self> {
        let engine = create_engine()?;

        // A thread of its own, so that no number of spinning guests can stop the clock.
        let clock = engine.weak();
        std::thread::spawn(move || {
            while clock.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        });

        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        capability::link(&mut linker, |guest: &mut Guest| &mut guest.capabilities)?;
        let cache = cache.and_then(|folder| Cache::open(folder, &engine).map_err(warn_uncached).ok());
        Ok(Self { linker, cache, runtime, plugins: Mutex::default() })
    }

    /// Compiles a component, unless this process or the cache has it already. Only then are its `bytes`
    /// asked for. With a `share`, the compilation is charged to that tenant, unless the plugin is a standard one.
    pub fn load<B: AsRef<[u8]>>(
        &self,
        digest: &Digest,
        share: Option<&Arc<Share>>,
        bytes: impl FnOnce() -> Result<B>,
    ) -> Result<Arc<Plugin>> {
        if let Some(plugin) = self.find_compiled(digest)? {
            return Ok(plugin);
        }
        let Some(share) = share.filter(|_| !is_standard(digest)) else {
            return self.link(digest, &self.compile(bytes()?.as_ref(), digest)?);
        };
        let _compiling = lock(&share.compile_lock);
        match self.find_compiled(digest)? {
            Some(plugin) => Ok(plugin),
            None => self.link(digest, &self.compile_for_tenant(bytes()?.as_ref(), digest, share)?),
        }
    }

    fn find_compiled(&self, digest: &Digest) -> Result<Option<Arc<Plugin>>> {
        if let Some(plugin) = lock(&self.plugins).get(digest) {
            return Ok(Some(plugin.clone()));
        }
        let cached = self.cache.as_ref().and_then(|cache| cache.get(self.linker.engine(), digest));
        cached.map(|component| self.link(digest, &component)).transpose()
    }

    fn link(&self, digest: &Digest, component: &Component) -> Result<Arc<Plugin>> {
        let linked =
            self.linker.instantiate_pre(component).map_err(|cause| anyhow!("this host lacks an import: {cause:#}"))?;
        let spares = is_standard(digest).then(Arc::default);
        let plugin =
            Arc::new(Plugin { digest: digest.clone(), linked, spares, share: None, runtime: self.runtime.clone() });
        let mut plugins = lock(&self.plugins);
        let loaded_bytes: usize = plugins.values().map(|plugin| plugin.get_image_size()).sum();
        if plugins.len() >= MAX_LOADED || loaded_bytes >= MAX_LOADED_BYTES {
            plugins.retain(|_, plugin| plugin.spares.is_some() || Arc::strong_count(plugin) > 1);
        }
        plugins.insert(digest.clone(), plugin.clone());
        Ok(plugin)
    }

    fn compile(&self, bytes: &[u8], digest: &Digest) -> Result<Component> {
        check_preamble(bytes)?;
        let component = Component::from_binary(self.linker.engine(), bytes).map_err(describe_invalid_component)?;
        if let Some(cache) = &self.cache {
            cache.put(digest, &component.serialize()?[..]).unwrap_or_else(warn_uncached);
        }
        Ok(component)
    }

    fn compile_for_tenant(&self, bytes: &[u8], digest: &Digest, share: &Arc<Share>) -> Result<Component> {
        check_preamble(bytes)?;
        let mut output = compiler::compile_in_child_process(bytes, share)?;
        if let Some(cache) = &self.cache {
            cache.put(digest, &output).unwrap_or_else(warn_uncached);
            if let Some(component) = cache.get(self.linker.engine(), digest) {
                return Ok(component);
            }
        }
        // The code is in memory twice while wasmtime copies it.
        let mut reservation = MemoryReservation::new(Some(share), "the compiled plugin");
        reservation.grow(2 * output.metadata()?.len() as usize).map_err(|error| anyhow!("{error}"))?;
        let mut compiled = Vec::new();
        output.rewind()?;
        output.read_to_end(&mut compiled)?;
        // SAFETY: this binary has compiled the code, with the same configuration, into a file that has no name.
        Ok(unsafe { Component::deserialize(self.linker.engine(), compiled) }?)
    }
}

pub fn is_standard(digest: &Digest) -> bool {
    STANDARD.iter().any(|standard| standard.sha256 == digest.hex())
}

fn create_engine() -> Result<Engine> {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    if std::env::var_os("BATCHBOX_PERF_MAP").is_some() {
        config.profiler(wasmtime::ProfilingStrategy::PerfMap);
    }
    Ok(Engine::new(&config)?)
}

fn check_preamble(bytes: &[u8]) -> Result<()> {
    if bytes.starts_with(b"\0asm\x01\0\0\0") {
        bail!("it is a core WebAssembly module, not a component; `batchbox plugin build` makes one");
    }
    ensure!(bytes.starts_with(b"\0asm"), "it is not WebAssembly");
    Ok(())
}

fn describe_invalid_component(cause: wasmtime::Error) -> anyhow::Error {
    anyhow!("it is not a valid component: {cause:#}")
}

fn warn_uncached(cause: anyhow::Error) {
    tracing::warn!("compiled plugins are not cached: {cause:#}");
}
