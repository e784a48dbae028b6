//! What plugins import: one module for each interface of `wit/capabilities.wit` and `wit/sdk.wit`.

mod commands;
pub mod fields;
pub mod files;
pub mod http;
mod lines;
pub mod log;
pub mod outside;
mod queue;
pub mod secrets;
pub mod sql;
pub mod step;

use std::fmt;

use batchbox_items::Error;
use wasmtime::component::{HasSelf, Linker, ResourceTable};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "sdk-capabilities",
        imports: {
            "batchbox:plugin/sql": async | trappable,
            "batchbox:plugin/http": async | trappable,
            "batchbox:plugin/commands": async | trappable,
            "batchbox:plugin/queue": async | trappable,
            default: trappable,
        },
        with: {
            "batchbox:plugin/types": super::types,
            "batchbox:plugin/files.input": super::files::InputHandle,
            "batchbox:plugin/files.output": super::files::OutputHandle,
        },
    });
}

/// `wit/types.wit` has no functions to link.
pub mod types {
    pub use batchbox_items::*;
    use wasmtime::component::{HasData, Linker};

    pub trait Host {}
    pub trait HostWithStore<T> {}

    impl<T> Host for T {}
    impl<T, D> HostWithStore<T> for D {}

    pub fn add_to_linker<T, D: HasData>(_: &mut Linker<T>, _: fn(&mut T) -> D::Data<'_>) -> wasmtime::Result<()> {
        Ok(())
    }
}

/// All that one plugin of a step may reach. It outlives the plugin's instances, which share it.
#[derive(Clone, Default)]
pub struct Grants {
    pub files: files::Files,
    pub log: log::Log,
    pub sql: Option<sql::Access>,
    pub step: step::StepView,
    pub outside: std::sync::Arc<outside::Outside>,
}

/// The capabilities' state in one instance.
pub struct Capabilities {
    pub grants: Grants,
    pub table: ResourceTable,
    pub lines: lines::Lines,
    /// Holds a number of bytes to the `state` limit.
    pub state_fits: Box<dyn Fn(usize) -> Result<(), Error> + Send>,
}

pub fn link<T: Send>(linker: &mut Linker<T>, state: fn(&mut T) -> &mut Capabilities) -> wasmtime::Result<()> {
    bindings::SdkCapabilities::add_to_linker::<_, HasSelf<_>>(linker, state)
}

/// Ends a plugin's call from the host's side, with an error that the plugin cannot catch.
#[derive(Debug)]
pub struct Abort(pub Error);

impl fmt::Display for Abort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Abort {}

/// What an import gives a plugin, unless it ends the plugin's call.
type Answer<T> = wasmtime::Result<Result<T, batchbox_items::Error>>;
