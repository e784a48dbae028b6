//! Which instance a request is for, and whether it may run.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;

use super::load::{Loaded, Values};
use super::{Execution, ExecutionId, Operator, Request, Running, Status, require_latest};
use crate::engine::{Job, written_database};
use crate::job::JobFile;
use crate::paths;
use crate::refusal::refuse;
use crate::repository::{InstanceId, Intent, Launch, Parameters, Target};
use crate::store::Store;

/// An execution that may be launched or queued.
pub(super) struct Plan {
    pub job: Job,
    file: JobFile,
    identity: String,
    parameters: Parameters,
    store: Arc<Store>,
    target: Target,
    /// The execution that it is the restart of.
    after: Option<ExecutionId>,
    is_published: bool,
    is_forced: bool,
}

/// Why a new instance needs force: it would write again what an earlier one has.
#[derive(Debug)]
pub(super) struct Unfinished {
    pub latest: ExecutionId,
    pub is_abandoned: bool,
    instance: InstanceId,
    job: String,
    pub database: String,
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { instance, job, database, .. } = self;
        write!(
            f,
            "instance {instance} of {job} is unfinished, and has committed rows to the database {database}. \
             `--new --force` leaves them there, and writes them again"
        )
    }
}

impl std::error::Error for Unfinished {}

impl Plan {
    /// With `force`, a restart accepts side inputs that have changed.
    pub fn with_force(self, force: bool) -> Self {
        Self { is_forced: force, ..self }
    }

    pub fn launch(&self) -> Launch<'_> {
        Launch {
            job: &self.job.name,
            identity: &self.identity,
            job_file: self.file.get_stored_path(),
            job_text: (!self.is_published).then(|| self.file.text()),
            parameters: &self.parameters,
            target: self.target,
            restartable: self.job.restartable,
            is_forced: self.is_forced,
        }
    }

    pub fn allows(&self, latest: &Execution) -> Result<()> {
        may_follow(latest, self.after, self.job.restartable)
    }
}

impl Operator {
    /// Starts the instance that the parameters name, or resumes it. With `new`, starts another.
    pub async fn run(&self, request: &Request, new: bool, force: bool) -> Result<Running> {
        self.launch(self.plan_run(request, Intent::of(new, force)).await?.with_force(force)).await
    }

    /// Resumes an execution's instance, with its job file as that is now.
    pub async fn restart(&self, id: ExecutionId, parameters: &[(String, String)], force: bool) -> Result<Running> {
        self.launch(self.plan_restart(id, parameters).await?.with_force(force)).await
    }

    pub(super) async fn plan_run(&self, request: &Request, intent: Intent) -> Result<Plan> {
        // Together these two are most of a small job's time, and neither needs the other.
        let (loaded, repository) =
            tokio::join!(self.load(request, Parameters::new(), Values::Required), self.repository.open());
        let (mut loaded, repository) = (loaded?, repository?);
        let identity = loaded.arguments.identity(&repository.tenant);
        let named = repository.latest_by_identity(&loaded.file.name, &identity).await?;
        let is_named = named.is_some();
        match (intent, if is_named { named } else { self.before_an_edit(&loaded).await? }) {
            (Intent::Plain, Some(latest)) if !is_named => {
                may_follow(&latest, None, true)?;
                let Execution { id, instance, job, .. } = latest;
                refuse!(
                    "instance {instance} of {job} is unfinished, and differs only in parameters that were edited in the job \
                     since. `batchbox restart {id}` resumes it, and `batchbox abandon {id}` gives it up"
                );
            }
            (Intent::Plain, Some(latest)) if latest.parameters != loaded.arguments.kept => {
                loaded = self.load(request, latest.parameters, Values::Required).await?;
            }
            (Intent::New, Some(latest)) if latest.course.status != Status::Completed => {
                for part in repository.all_parts(latest.instance).await? {
                    if let Some(database) = written_database(&part)? {
                        let (is_abandoned, Execution { id, instance, job, .. }) =
                            (latest.course.status == Status::Abandoned, latest);
                        return Err(Unfinished { latest: id, is_abandoned, instance, job, database }.into());
                    }
                }
            }
            _ => {}
        }
        self.plan(request, loaded, if intent == Intent::Plain { Target::Named } else { Target::New(intent) }, None)
    }

    /// Mending a job may add, remove or type a parameter, and then the same command no longer names the instance that failed.
    async fn before_an_edit(&self, loaded: &Loaded) -> Result<Option<Execution>> {
        let is_alike = |latest: &Execution| {
            let (status, mut values) = (latest.course.status, loaded.arguments.identifying.iter());
            let is_open = status != Status::Completed;
            status != Status::Abandoned
                && values.all(|(name, value)| {
                    latest.parameters.get(name).map_or(is_open, |kept| loaded.file.is_same(name, kept, value))
                })
        };
        if loaded.job.is_err() {
            return Ok(None);
        }
        Ok(self.repository().await?.open_or_once_cut(&loaded.file.name).await?.into_iter().find(is_alike))
    }

    pub(super) async fn plan_restart(&self, id: ExecutionId, parameters: &[(String, String)]) -> Result<Plan> {
        let repository = self.repository().await?;
        let earlier = repository.execution(id).await?;
        // The launch checks this again, but a job file that has gone should not hide it.
        may_follow(&repository.latest_of(earlier.instance).await?, Some(id), true)?;
        let request = self.request_for(&earlier, parameters);
        let loaded = self.load(&request, earlier.parameters.clone(), Values::Required).await?;
        for (name, value) in &loaded.arguments.identifying {
            if earlier.parameters.get(name).is_some_and(|kept| kept != value)
                && parameters.iter().any(|(given, _)| given == name)
            {
                refuse!("`{name}` identifies the instance, so a restart cannot change it");
            }
        }
        if loaded.job.is_ok() && loaded.file.name != earlier.job {
            refuse!(
                "{} is now the job `{}`, not `{}`",
                paths::display(&loaded.file.path),
                loaded.file.name,
                earlier.job
            );
        }
        self.plan(&request, loaded, Target::Instance(earlier.instance), Some(id))
    }

    fn plan(&self, request: &Request, loaded: Loaded, target: Target, after: Option<ExecutionId>) -> Result<Plan> {
        let Loaded { file, arguments, job, store } = loaded;
        let (identity, is_published) = (arguments.identity(&self.repository.tenant), request.text.is_none());
        Ok(Plan {
            job: job?,
            file,
            identity,
            parameters: arguments.kept,
            store,
            target,
            after,
            is_published,
            is_forced: false,
        })
    }

    async fn launch(&self, plan: Plan) -> Result<Running> {
        let fleet = self.fleet(&plan.file, &plan.store).await?;
        let owned = self.repository().await?.launch(plan.launch(), |latest| plan.allows(latest)).await?;
        Ok(Running {
            job: plan.job.into(),
            owned,
            store: plan.store,
            fleet,
            pinned: None,
            warnings: plan.file.warnings(),
        })
    }
}

/// Whether an instance whose last execution is `latest` may have another, as the restart of `after`.
fn may_follow(latest: &Execution, after: Option<ExecutionId>, restartable: bool) -> Result<()> {
    const NEW: &str = "`batchbox run --new` starts another instance";
    let Execution { id, instance, job, .. } = latest;
    if let Some(after) = after {
        require_latest(after, latest)?;
    }
    match latest.course.status {
        Status::Completed => refuse!("instance {instance} of {job} is already complete (execution {id}); {NEW}"),
        Status::Abandoned => refuse!("instance {instance} of {job} was abandoned (execution {id}); {NEW}"),
        Status::Failed | Status::Stopped if restartable => Ok(()),
        Status::Failed | Status::Stopped => {
            refuse!("{job} says restartable = false, so execution {id} cannot be resumed; {NEW}")
        }
        _ => refuse!("instance {instance} of {job} is already running, as execution {id}"),
    }
}
