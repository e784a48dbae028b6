//! A plugin at work in a step: an instance that can be put back to its last snapshot.

use std::sync::{Arc, Mutex};

use batchbox_items::Error;
use tokio_util::sync::CancellationToken;

use super::Use;
use super::batch::{Fault, Group};
use super::checkpoint::Saved;
use super::swap::Swap;
use super::target::Target;
use crate::capability::Grants;
use crate::capability::files::{Files, InputFile, Inputs, Staged};
use crate::capability::http::idempotency::{KeyGenerator, KeyScope};
use crate::capability::log::Log;
use crate::capability::sql::{Access, Share};
use crate::capability::step::{Partition, StepView};
use crate::database::{Pool, StageMonitor};
use crate::lock;
use crate::sandbox::{Calls, Instance, Lease, Plugin, Role};

/// A plugin with what its step has opened for it. It lasts through retries.
#[derive(Clone)]
pub struct Bound<'a> {
    /// Among the step's plugins.
    pub index: usize,
    pub plugin: &'a Use,
    /// The code that stands in for the plugin's own.
    pub swap: Option<Swap>,
    pub inputs: Arc<[InputFile]>,
    pub output: Option<Arc<Staged>>,
    pub spool: Option<Arc<Staged>>,
    pub log: Log,
    /// Tells its effects from those of all other plugins, parts and instances.
    pub identity: Arc<str>,
    /// Of its own database.
    pub pool: Option<Pool>,
    pub target: Option<Arc<Target>>,
    pub stop: CancellationToken,
    pub partition: Option<Partition>,
}

impl Bound<'_> {
    pub fn code(&self) -> &Plugin {
        self.swap.as_ref().map_or(&self.plugin.plugin, |swap| &swap.plugin)
    }

    pub fn version(&self) -> &str {
        self.swap.as_ref().map_or(&self.plugin.description.version, |swap| &swap.version)
    }

    pub fn fault(&self, error: Error) -> Fault {
        Fault { stage: self.index, error: self.plugin.outside.secrets.hide_in(error) }
    }

    /// `None` unless it works inside the chunk's transaction.
    pub fn share(&self) -> Option<Share> {
        self.target.as_ref()?.share(self.plugin)
    }

    pub fn get_source_monitor(&self) -> Option<StageMonitor> {
        self.target.as_ref()?.source_protection.as_ref()?.get_stage_monitor(self.index)
    }

    /// Whether it must not run ahead of the chunk that is being committed.
    pub fn is_inside(&self) -> bool {
        self.share().is_some() || self.plugin.role != Role::Reader && self.plugin.outside.has_effects()
    }

    /// For one stage, which goes on from `saved`.
    pub fn grants(&self, saved: &Saved) -> Grants {
        let inputs = Inputs::new(self.inputs.clone(), saved.inputs.clone(), self.plugin.role == Role::Reader);
        let files = Files { inputs: Arc::new(Mutex::new(inputs)), output: self.output.clone() };
        let step = StepView {
            stop: self.stop.clone(),
            partition: self.partition.clone(),
            identity: self.identity.clone(),
            ..StepView::default()
        };
        if self.plugin.role == Role::Batchlet {
            *lock(&step.items) = self.inputs.iter().map(|input| input.path.display().to_string()).collect();
        }
        let database = self.pool.clone().zip(self.plugin.database.as_ref());
        let sql = database.map(|(pool, grant)| Access::new(pool, grant.values.clone(), self.share()));
        let sql = sql.map(|access| access.with_monitor(self.get_source_monitor()));
        Grants { files, log: self.log.fork(), sql, step, outside: self.plugin.outside.clone() }
    }

    /// An instance in the state of `saved`, with the output cut back to match.
    fn start<C: Calls>(
        &self,
        grants: &Grants,
        saved: &Saved,
        interrupt: &CancellationToken,
    ) -> Result<Lease<C>, Error> {
        lock(&grants.files.inputs).rewind();
        *lock(&grants.step.published) = saved.published.clone();
        let key_scope = (self.plugin.role != Role::Reader).then(|| KeyScope::from_state(saved.state.as_deref()));
        *lock(&grants.step.request_keys) = KeyGenerator::new(key_scope);
        self.output.iter().try_for_each(|output| output.rewind(saved.output))?;
        let mut instance = self.code().instantiate(grants.clone(), self.plugin.limits, interrupt.clone())?;
        instance.open(&self.plugin.settings.to_string(), saved.state.as_deref())?;
        Ok(instance)
    }
}

pub struct Stage<'a, C: Calls> {
    pub bound: &'a Bound<'a>,
    grants: Grants,
    instance: Lease<C>,
    interrupt: CancellationToken,
    /// The last snapshot.
    saved: Saved,
}

impl<'a, C: Calls> Stage<'a, C> {
    pub fn open(bound: &'a Bound<'a>, saved: &Saved, interrupt: CancellationToken) -> Result<Self, Fault> {
        Self::open_with(bound, bound.grants(saved), saved, interrupt)
    }

    pub fn open_with(
        bound: &'a Bound<'a>,
        grants: Grants,
        saved: &Saved,
        interrupt: CancellationToken,
    ) -> Result<Self, Fault> {
        let instance = bound.start(&grants, saved, &interrupt).map_err(|error| bound.fault(error))?;
        let mut stage = Self { bound, grants, instance, interrupt, saved: Saved::default() };
        // What `open` did, such as writing a header, must not be done again by `restore`.
        stage.snapshot()?;
        Ok(stage)
    }

    pub fn call<T>(&mut self, call: impl FnOnce(&mut Instance<C>) -> Result<T, Error>) -> Result<T, Fault> {
        call(&mut self.instance).map_err(|error| self.bound.fault(error))
    }

    /// Says which items the next call is for.
    pub fn announce(&self, group: &Group) {
        lock(&self.grants.step.items).clone_from(&group.names);
        let has_names = group.names.len() == group.items.len as usize;
        *lock(&self.grants.step.request_keys) =
            KeyGenerator::new(has_names.then(|| KeyScope::from_items(&group.names)));
    }

    pub fn snapshot(&mut self) -> Result<(), Fault> {
        if !self.bound.plugin.description.stateless {
            self.saved.state = self.call(Instance::checkpoint)?;
        }
        self.grants.sql.iter().for_each(Access::mark);
        self.mark_effects()?;
        // Only saved state need survive, so a new instance sheds whatever this one has leaked.
        if self.instance.may_leak() { self.restore() } else { Ok(()) }
    }

    /// The part of a snapshot that is left after `finish`, when no state is needed any more.
    pub fn mark_effects(&mut self) -> Result<(), Fault> {
        self.saved
            .inputs
            .extend(lock(&self.grants.files.inputs).take_marks().map_err(|error| self.bound.fault(error))?);
        self.saved.published = lock(&self.grants.step.published).clone();
        self.saved.output = self.bound.output.as_deref().map(Staged::mark).unwrap_or_default();
        Ok(())
    }

    /// Undoes all since the last snapshot, with a new instance.
    pub fn restore(&mut self) -> Result<(), Fault> {
        self.grants.sql.iter().for_each(Access::undo);
        self.instance =
            self.bound.start(&self.grants, &self.saved, &self.interrupt).map_err(|error| self.bound.fault(error))?;
        Ok(())
    }

    pub fn state(&self) -> Option<Arc<str>> {
        self.saved.state.clone()
    }

    /// The last snapshot, for a chunk's checkpoint.
    pub fn take_saved(&mut self) -> Saved {
        self.saved.take()
    }
}
