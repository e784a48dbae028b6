//! Batchbox runs restartable batch jobs whose business logic is sandboxed WebAssembly.
//!
//! Each module imports only those below it:
//!
//! - [`cli`]: the command line.
//! - `server`: the HTTP API, the console, the chores of a host, and workers.
//! - [`operator`]: start, stop, restart, abandon and queries, for every front.
//! - `job`: the job file, its parameters, and job XML.
//! - `engine`: flows, steps, partitions, the chunk pipeline and the commit order.
//! - `store`: finding plugins, in files, the repository and registries.
//! - `toolchain`: `plugin new` and `plugin build`.
//! - `sandbox`: wasmtime, with its limits and its cache.
//! - `capability`: what plugins import.
//! - `nats`: JetStream, for workers and for queues.
//! - `database`: the databases that jobs read and write.
//! - `repository`: the record of what has run.
//! - `pgwire`: the PostgreSQL client of those two.

mod address;
mod capability;
pub mod cli;
mod database;
mod engine;
mod job;
mod nats;
pub mod operator;
mod paths;
mod pgwire;
mod refusal;
mod repository;
mod sandbox;
mod server;
mod store;
mod suggest;
mod toolchain;

pub use refusal::{Denial, Refusal};

/// Locks a mutex. Poison only says that another thread has panicked, which ends the run anyway.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Asking reads several files, so it is done once.
fn cores() -> u32 {
    static CORES: std::sync::LazyLock<u32> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32));
    *CORES
}

/// Waits for a thread, and passes on its panic.
fn join<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[expect(deprecated, reason = "sqlx has it too, and the provider with post-quantum keys takes minutes to build")]
fn tls_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
