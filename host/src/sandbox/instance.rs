//! One instance of a plugin, and the calls that all roles share.

use std::sync::Arc;
use std::time::Instant;

use batchbox_items::{Description, Error, Json};
use tokio_util::sync::CancellationToken;
use wasmtime::component::{ComponentExportIndex, ComponentNamedList, Lift, Lower, TypedFunc};

use super::control::{CheckpointPolicy, Decider, Listener, Partitioner, Reducer};
use super::guest::Cell;
use super::limits::Limits;
use super::roles::{Batchlet, Calls, Processor, Reader, Role, Writer};
use super::{Lease, Plugin, Share};
use crate::capability::Grants;
use crate::lock;

/// A function whose WIT result is `result<T, error>`.
pub type Fallible<Params, T> = TypedFunc<Params, (Result<T, Error>,)>;

pub struct Instance<C> {
    pub(super) cell: Cell,
    pub(super) calls: C,
    describe: TypedFunc<(), (Description,)>,
    open: Fallible<(&'static str, Option<&'static str>), ()>,
    /// Only the stages of a chunk step have it.
    checkpoint: Option<Fallible<(), Json>>,
    /// The memory that it had once it was open.
    opened_with: usize,
}

/// The functions of the interface that an instance plays its role by.
pub struct Exports<'a> {
    plugin: &'a Plugin,
    cell: &'a mut Cell,
    instance: wasmtime::component::Instance,
    index: ComponentExportIndex,
    pub interface: &'static str,
}

impl Exports<'_> {
    pub fn get<P, R>(&mut self, name: &str) -> Result<TypedFunc<P, R>, Error>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let wrong = |cause: String| Error::new("job.plugin", format!("its `{}.{name}` {cause}", self.interface));
        let index = self.instance.get_export_index(&mut self.cell.store, Some(&self.index), name);
        let function =
            self.instance.get_typed_func(&mut self.cell.store, index.ok_or_else(|| wrong("is missing".into()))?);
        function.map_err(|cause| wrong(format!("does not match the WIT: {cause:#}")))
    }

    /// A function of another interface, if the plugin exports that too.
    pub fn beside<P, R>(&mut self, interface: &'static str, name: &str) -> Result<Option<TypedFunc<P, R>>, Error>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let index = self.plugin.interface(interface);
        index.map(|index| Exports { cell: self.cell, index, interface, ..*self }.get(name)).transpose()
    }
}

impl Plugin {
    fn interface(&self, name: &str) -> Option<ComponentExportIndex> {
        self.linked.component().get_export_index(None, format!("batchbox:plugin/{name}@1.0.0"))
    }

    fn interface_for(&self, role: Role) -> Option<(&'static str, ComponentExportIndex)> {
        role.interfaces().iter().find_map(|&name| Some((name, self.interface(name)?)))
    }

    /// The same code, held to a tenant's share. No instance of it has served another tenant.
    pub fn within(&self, share: &Arc<Share>) -> Self {
        let (digest, linked, runtime) = (self.digest.clone(), self.linked.clone(), self.runtime.clone());
        Self { digest, linked, spares: None, share: Some(share.clone()), runtime }
    }

    pub fn roles(&self) -> impl Iterator<Item = Role> {
        Role::ALL.into_iter().filter(|&role| self.interface_for(role).is_some())
    }

    /// The interfaces that it imports.
    pub fn imports(&self) -> Vec<String> {
        let component = self.linked.component().component_type();
        component.imports(self.linked.engine()).map(|(name, _)| name.to_owned()).collect()
    }

    /// Whether, as a reader, it can cut its input into partitions.
    pub fn can_split(&self) -> bool {
        self.interface("splitter").is_some()
    }

    /// Whether, as a writer, it can join the files of partitions.
    pub fn can_join(&self) -> bool {
        self.interface("joiner").is_some()
    }

    /// Cancelling `interrupt` ends the call that is running, and every later one that takes a while.
    pub fn instantiate<C: Calls>(
        &self,
        grants: Grants,
        limits: Limits,
        interrupt: CancellationToken,
    ) -> Result<Lease<C>, Error> {
        let instance = match self.spares.as_ref().and_then(|spares| spares.take::<C>(limits)) {
            Some(mut spare) => {
                spare.cell.regrant(grants, interrupt);
                spare
            }
            None => Box::new(self.start(grants, limits, interrupt)?),
        };
        Ok(Lease::new(instance, self.spares.clone()))
    }

    fn start<C: Calls>(
        &self,
        grants: Grants,
        limits: Limits,
        interrupt: CancellationToken,
    ) -> Result<Instance<C>, Error> {
        let Some((interface, index)) = self.interface_for(C::ROLE) else {
            let roles = self.roles().map(|role| format!("a {role}")).reduce(|all, role| format!("{all} and {role}"));
            let roles = roles.unwrap_or("no plugin: it exports no role of batchbox:plugin@1".to_owned());
            return Err(Error::new("job.plugin", format!("it is not a {}; it is {roles}", C::ROLE)));
        };
        let mut cell = Cell::new(self, grants, limits, interrupt);
        let instance = cell.run(async |store| self.linked.instantiate_async(store).await)?;
        let mut exports = Exports { plugin: self, cell: &mut cell, instance, index, interface };
        let (describe, open) = (exports.get("describe")?, exports.get("open")?);
        let checkpoint = C::ROLE.handles_items().then(|| exports.get("checkpoint")).transpose()?;
        Ok(Instance { calls: C::find(&mut exports)?, cell, describe, open, checkpoint, opened_with: 0 })
    }

    /// Asks an instance with no grants, which also shows that the plugin can play the role.
    pub fn describe(&self, role: Role, limits: Limits) -> Result<Description, Error> {
        fn ask<C: Calls>(plugin: &Plugin, limits: Limits) -> Result<Description, Error> {
            let instance = &mut *plugin.instantiate::<C>(Grants::default(), limits, CancellationToken::new())?;
            instance.cell.run(async |store| instance.describe.call_async(store, ()).await).map(|(described,)| described)
        }
        let limits = Limits { time: limits.time.min(Limits::DEFAULT.time), ..limits };
        match role {
            Role::Reader => ask::<Reader>(self, limits),
            Role::Processor => ask::<Processor>(self, limits),
            Role::Writer => ask::<Writer>(self, limits),
            Role::Batchlet => ask::<Batchlet>(self, limits),
            Role::Decider => ask::<Decider>(self, limits),
            Role::Listener => ask::<Listener>(self, limits),
            Role::CheckpointPolicy => ask::<CheckpointPolicy>(self, limits),
            Role::Partitioner => ask::<Partitioner>(self, limits),
            Role::Reducer => ask::<Reducer>(self, limits),
        }
    }
}

impl Cell {
    pub fn call<P, T>(&mut self, function: Fallible<P, T>, params: P) -> Result<T, Error>
    where
        P: ComponentNamedList + Lower,
        T: Lift + 'static,
    {
        self.prepare_call(None);
        self.run(async |store| function.call_async(store, params).await)?.0
    }

    /// Tells the capabilities the deadline of the next call, and its item if it has exactly one.
    pub(super) fn prepare_call(&mut self, item_index: Option<u32>) {
        let step = &mut self.store.data_mut().capabilities.grants.step;
        step.call_deadline = Instant::now().checked_add(self.limits.time);
        lock(&step.request_keys).current_item = item_index;
    }
}

impl<C> Instance<C> {
    pub fn open(&mut self, settings: &str, state: Option<&str>) -> Result<(), Error> {
        self.cell.call(self.open, (settings, state)).inspect(|()| self.opened_with = self.cell.memory())
    }

    /// Whether it has taken half of the memory that its limit left it after `open`.
    pub fn may_leak(&self) -> bool {
        self.cell.memory() > self.opened_with.midpoint(self.cell.limits.memory)
    }

    pub fn checkpoint(&mut self) -> Result<Option<Arc<str>>, Error> {
        let state = self.checkpoint.map(|checkpoint| self.cell.call(checkpoint, ())).transpose()?;
        state.map(|state| self.cell.limits.state_fits(state.len()).map(|()| state.into())).transpose()
    }
}
