//! Using the instances of a standard plugin again.
//!
//! Mapping an instance's memory, faulting it in and unmapping it is most of what a small step or
//! partition costs. A standard plugin keeps nothing from one `open` to the next, so its instances can
//! be opened again. No other plugin is known to be like that.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use super::{Instance, Limits};
use crate::lock;

const MAX_SPARES: usize = 32;

#[derive(Default)]
pub struct Spares(Mutex<Vec<Box<dyn Any + Send>>>);

impl Spares {
    pub fn take<C: 'static>(&self, limits: Limits) -> Option<Box<Instance<C>>> {
        let mut spares = lock(&self.0);
        let fits = |spare: &Box<dyn Any + Send>| {
            spare.downcast_ref::<Instance<C>>().is_some_and(|spare| spare.cell.limits == limits)
        };
        let index = spares.iter().rposition(fits)?;
        spares.swap_remove(index).downcast().ok()
    }
}

/// An instance, which goes to its plugin's spares when it is dropped, if the plugin has those.
pub struct Lease<C: Send + 'static> {
    instance: Option<Box<Instance<C>>>,
    spares: Option<Arc<Spares>>,
}

impl<C: Send> Lease<C> {
    pub(super) fn new(instance: Box<Instance<C>>, spares: Option<Arc<Spares>>) -> Self {
        Self { instance: Some(instance), spares }
    }
}

impl<C: Send> Drop for Lease<C> {
    fn drop(&mut self) {
        if let (Some(mut instance), Some(spares)) = (self.instance.take(), &self.spares)
            && instance.cell.is_worth_keeping()
            && lock(&spares.0).len() < MAX_SPARES
        {
            instance.cell.regrant(Default::default(), Default::default());
            lock(&spares.0).push(instance);
        }
    }
}

impl<C: Send> Deref for Lease<C> {
    type Target = Instance<C>;

    fn deref(&self) -> &Instance<C> {
        self.instance.as_ref().expect("only `drop` takes it")
    }
}

impl<C: Send> DerefMut for Lease<C> {
    fn deref_mut(&mut self) -> &mut Instance<C> {
        self.instance.as_mut().expect("only `drop` takes it")
    }
}
