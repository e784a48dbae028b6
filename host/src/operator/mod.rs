//! The one API under every front: start, restart, stop and abandon, and what has run.

mod calendar;
mod config;
mod files;
mod fleet;
mod history;
mod inspect;
mod jobs;
mod launch;
mod load;
mod plugins;
mod queue;
mod schedule;
mod supervise;
mod swap;
mod tenants;
mod trial;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use config::{Config, Tables};
pub use config::{Options, RETENTION, age};
pub use files::{FileEntry, Upload};
pub use history::{Report, Sample};
pub use inspect::{Checked, Imported, import};
pub use jobs::Definition;
pub use load::Request;
pub use plugins::{Inspected, Offered};
pub use queue::Claimed;
pub use schedule::{Missed, Overlap, Rule, Schedule};
pub use supervise::Running;
pub use swap::Swapped;
use tenants::Tenancy;
pub use tenants::{Load, Usage};

use crate::engine;
pub use crate::engine::{Preview, Progress, Trial};
use crate::job::{Bounds, Given, Host};
use crate::lock;
use crate::nats::{Bus, Nats};
use crate::refusal::refuse;
pub use crate::repository::{
    Counts, Course, Deed, Execution, ExecutionId, Intent, LogEntry, PluginRecord, PublishedJob, Pushed, Quotas, Rank,
    Reject, Status, StepExecution, StepTotals, Tenant, Token, Waiting, Worker,
};
use crate::repository::{Lazy, Repository};
use crate::sandbox::{Cores, Sandbox};
use crate::store::Store;

/// How often an owner looks for a request to stop, and stores its logs.
const POLL: Duration = Duration::from_millis(100);

/// What all of a process's operators share.
struct Platform {
    options: Options,
    runtime: Handle,
    /// Made on the thread that first needs it.
    sandbox: OnceLock<Result<Arc<Sandbox>>>,
    cores: Arc<Cores>,
    folder: PathBuf,
    idle_timeout: Duration,
    tables: Mutex<Tables>,
    tenants: Mutex<HashMap<String, Tenancy>>,
    /// If there are workers.
    nats: Option<(Arc<Nats>, OnceCell<Arc<Bus>>)>,
}

/// For the operator's own jobs, or for those of one tenant.
#[derive(Clone)]
pub struct Operator {
    platform: Arc<Platform>,
    repository: Lazy,
    given: Arc<Given>,
    tenancy: Option<Tenancy>,
}

impl Operator {
    /// The repository, the sandbox and each database are opened when they are first needed.
    pub fn new(options: Options, runtime: Handle) -> Result<Self> {
        let Config { repository, lease, folder, idle_timeout, tables } = Config::read(&options)?;
        let given = tables.own.clone();
        let repository = Lazy::new(repository, lease, if options.hosts { 10 } else { 1 });
        let (sandbox, cores, tenants) = Default::default();
        let nats = options.nats.as_deref().map(Nats::new).transpose().context("cannot use --nats")?;
        let nats = nats.map(|nats| (nats.into(), OnceCell::new()));
        let tables = Mutex::new(tables);
        let platform =
            Arc::new(Platform { options, runtime, sandbox, cores, folder, idle_timeout, tables, tenants, nats });
        Ok(Self { platform, repository, given, tenancy: None })
    }

    /// Reads the operator's file again. Running executions keep the bindings that they have.
    pub fn reload_config(&self) {
        lock(&self.platform.tables).reload(&self.platform.options);
    }

    /// Returns how long a server waits for a client that neither sends nor receives.
    pub fn get_idle_timeout(&self) -> Duration {
        self.platform.idle_timeout
    }

    /// It blocks.
    fn host(&self) -> Result<Host> {
        let Platform { options, runtime, sandbox, tables, .. } = &*self.platform;
        let given = if self.tenancy.is_some() { self.given.clone() } else { lock(tables).own.clone() };
        let sandbox = sandbox.get_or_init(|| Sandbox::new(options.cache.as_deref(), runtime.clone()).map(Arc::new));
        let store = Store {
            sandbox: sandbox.as_ref().map_err(|cause| anyhow!("{cause:#}"))?.clone(),
            repository: self.repository.clone(),
            code_reservations: Mutex::default(),
            job_reservation: self.create_reservation("the loaded job").into(),
            host_fault: Mutex::default(),
            logins: given.registries.clone(),
            runtime: runtime.clone(),
            pins: (self.platform.nats.is_some() || self.tenancy.is_some()).then(Mutex::default),
            tenant: self.tenancy.as_ref().map(|tenancy| (tenancy.folder.clone(), tenancy.share.clone())),
        };
        let bounds = |Tenancy { folder, quotas, .. }: &Tenancy| {
            Arc::new(Bounds { folder: folder.clone(), origins: given.origins.clone(), memory: quotas.memory as usize })
        };
        Ok(Host { store: store.into(), pools: given.pools.clone(), tenant: self.tenancy.as_ref().map(bounds), given })
    }

    /// Does work that blocks, on a thread of its own. A tenant gets only a few of those at a time.
    async fn with_host<T: Send + 'static>(&self, work: impl FnOnce(&Host) -> Result<T> + Send + 'static) -> Result<T> {
        let operator = self.clone();
        let permit = match &self.tenancy {
            Some(tenancy) => Some(tenancy.threads.clone().acquire_owned().await?),
            None => None,
        };
        tokio::task::spawn_blocking(move || (work(&operator.host()?), permit).0).await?
    }

    /// Nobody is shown, or held up by, an execution whose owner has died.
    pub(crate) async fn repository(&self) -> Result<Repository> {
        let repository = self.repository.open().await?;
        if !self.platform.options.hosts {
            repository.fail_orphans().await?;
        }
        Ok(repository)
    }

    pub async fn close(&self) {
        self.given.databases.values().for_each(|database| database.close(None));
        self.repository.close().await;
    }

    /// Asks an execution to stop, and waits up to `patience` for it to end.
    pub async fn stop(&self, id: ExecutionId, patience: Duration) -> Result<Report> {
        let status = || async move { anyhow::Ok(self.repository().await?.execution(id).await?.course.status) };
        if !self.repository().await?.request_stop(id).await? {
            refuse!("execution {id} is not running: it is {}", status().await?);
        }
        let deadline = tokio::time::Instant::now() + patience;
        while tokio::time::Instant::now() < deadline && status().await?.is_running() {
            tokio::time::sleep(POLL / 4).await;
        }
        self.report(id).await
    }

    /// Gives up an instance for good, and deletes its staged files.
    pub async fn abandon(&self, id: ExecutionId) -> Result<Report> {
        let repository = self.repository().await?;
        let instance = repository.execution(id).await?.instance;
        let may_abandon = |latest: &Execution| {
            require_latest(id, latest)?;
            match latest.course.status {
                Status::Failed | Status::Stopped | Status::Abandoned => Ok(()),
                Status::Completed => refuse!("execution {id} is complete, so there is nothing to abandon"),
                Status::Queued => refuse!("execution {id} is queued; stop it first"),
                _ => refuse!("execution {id} is running; stop it first"),
            }
        };
        let abandoned = repository.abandon(instance, may_abandon).await?;
        engine::discard_staged(&abandoned.token, &repository.all_parts(instance).await?)?;
        self.report(id).await
    }
}

fn require_latest(id: ExecutionId, latest: &Execution) -> Result<()> {
    if latest.id != id {
        refuse!("execution {id} is not the latest of its instance; execution {} is", latest.id);
    }
    Ok(())
}
