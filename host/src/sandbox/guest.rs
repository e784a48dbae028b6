//! A wasmtime store that holds one instance to its limits, and tells why a call ended early.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use batchbox_items::Error;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use wasmtime::component::ResourceTable;
use wasmtime::{Store, Trap};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};

use super::limits::{Limits, MemoryBudget, over_size};
use super::stdio::Printed;
use super::{Plugin, Share};
use crate::capability::sql::Access;
use crate::capability::{Abort, Capabilities, Grants};
use crate::lock;
use crate::repository::Level;

/// The host holds a plugin's published values parsed, and copies of them and of its state in checkpoints.
const HOST_BYTES_PER_STATE_BYTE: usize = 8;

/// The host's state for one instance.
pub struct Guest {
    pub capabilities: Capabilities,
    wasi: WasiCtx,
    printed: [Printed; 2],
    memory: MemoryBudget,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.capabilities.table }
    }
}

pub struct Cell {
    pub store: Store<Guest>,
    pub limits: Limits,
    runtime: Handle,
    share: Option<Arc<Share>>,
    interrupt: CancellationToken,
    /// Whether a call has ended early.
    broken: bool,
}

impl Cell {
    pub fn new(plugin: &Plugin, grants: Grants, limits: Limits, interrupt: CancellationToken) -> Self {
        let printed = [Level::Info, Level::Error].map(|level| Printed::new(grants.log.clone(), level));
        let mut wasi = WasiCtx::builder();
        wasi.stdout(printed[0].clone()).stderr(printed[1].clone());
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let table = ResourceTable::new();
        let memory =
            MemoryBudget { limit: limits.memory, used: 0, reservation: plugin.create_reservation("the plugin") };

        let state_reservation = Mutex::new(plugin.create_reservation("the plugin's state"));
        let state_fits = Box::new(move |size| {
            limits.state_fits(size)?;
            lock(&state_reservation).grow_to(size * HOST_BYTES_PER_STATE_BYTE)
        });
        let guest = Guest {
            capabilities: Capabilities { grants, table, lines: Default::default(), state_fits },
            wasi: wasi.build(),
            printed,
            memory,
        };
        let mut store = Store::new(plugin.linked.engine(), guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(limits.returned);
        store.set_max_component_handles(limits.handles);
        store.epoch_deadline_async_yield_and_update(1);
        Self { store, limits, runtime: plugin.runtime.clone(), share: plugin.share.clone(), interrupt, broken: false }
    }

    pub fn is_worth_keeping(&self) -> bool {
        !self.broken && self.store.data().memory.used <= 4 << 20
    }

    pub fn memory(&self) -> usize {
        self.store.data().memory.used
    }

    /// For a guest that prints nothing, as what it prints would go to the first log still.
    pub fn regrant(&mut self, grants: Grants, interrupt: CancellationToken) {
        (self.store.data_mut().capabilities.grants, self.interrupt) = (grants, interrupt);
    }

    /// Runs guest code on this thread until it returns, runs out of time or is interrupted. After an
    /// error the instance is of no more use.
    pub fn run<T>(&mut self, call: impl AsyncFnOnce(&mut Store<Guest>) -> wasmtime::Result<T>) -> Result<T, Error> {
        self.store.set_epoch_deadline(1);
        if let Some(sql) = &mut self.store.data_mut().capabilities.grants.sql {
            sql.begin_call(self.limits.time, self.limits.lock_wait, self.limits.returned, self.interrupt.clone());
        }
        let outcome = self.runtime.block_on(async {
            // The guest yields at each tick, which is when the other two get their turn.
            let (mut call, left) = (pin!(call(&mut self.store)), std::cell::Cell::new(self.limits.time));
            let in_turns = std::future::poll_fn(|context| {
                // The time that a tenant waits for a core is not its plugin's.
                let _turn = self.share.as_ref().map(|share| {
                    let (asked, turn) = (Instant::now(), share.turn());
                    left.set(left.get().saturating_add(asked.elapsed()));
                    turn
                });
                call.as_mut().poll(context)
            });
            let time = async {
                tokio::time::sleep(left.take()).await;
                while left.get() > super::TICK {
                    tokio::time::sleep(left.take()).await;
                }
            };
            tokio::select! {
                biased;
                outcome = in_turns => outcome,
                () = time => Err(Abort(self.limits.over_time()).into()),
                () = self.interrupt.cancelled() => Err(Abort(Error::new("job.interrupted", "interrupted")).into()),
            }
        });
        self.broken |= outcome.is_err();
        let guest = self.store.data();
        guest.printed.iter().for_each(Printed::end_line);
        let last_words = guest.capabilities.grants.log.take_last_words();
        let sound = guest.capabilities.grants.sql.as_ref().map_or(Ok(()), Access::end_call);
        match (outcome.map_err(|error| self.explain(error, last_words)), sound) {
            // A trap that follows a failed statement is most likely the plugin's answer to it.
            (Err(error), Err(_)) if !error.is("plugin") => Err(error),
            (outcome, sound) => sound.and(outcome),
        }
    }

    fn explain(&self, error: wasmtime::Error, last_words: Option<String>) -> Error {
        let cause = error.root_cause().to_string();
        if let Some(Abort(error)) = error.downcast_ref() {
            error.clone()
        } else if cause.contains("handle limit exceeded") {
            // Wasmtime gives this error and the next no public type.
            self.limits.over_handles()
        } else if cause.contains("fuel allocated for hostcalls") {
            over_size("returned", self.limits.returned)
        } else if error.is::<Trap>() || error.is::<I32Exit>() {
            Error::new("plugin.trap", last_words.unwrap_or(cause))
        } else {
            Error::new("plugin.invalid", cause)
        }
    }
}
