//! Plain functions as plugins: the loops that turn a call for each item into a call for each chunk.
//! The role attributes implement these traits.

mod processor;
mod reader;
mod writer;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use processor::{Outputs, Processor, last_items, process};
pub use reader::{Reader, Reading, push_read};
pub use writer::{Writer, Writing, write};

use crate::plugin::{self, Plugin};
use crate::{Input, Output, Result};

pub trait Function: Sized + 'static {
    type Settings: DeserializeOwned + JsonSchema;
    type State: Default + Serialize + DeserializeOwned + 'static;
    const STATE_VERSION: u32;
    const NEEDS: &'static [&'static str];
}

/// Everything that a function can ask for.
pub struct Context<F: Function> {
    pub settings: F::Settings,
    pub state: F::State,
    pub input: Input,
    pub output: Output,
}

impl<F: Function> Plugin for Context<F> {
    type Settings = F::Settings;
    type State = F::State;
    const STATE_VERSION: u32 = F::STATE_VERSION;
    const NEEDS: &'static [&'static str] = F::NEEDS;

    fn open(settings: F::Settings, state: Option<F::State>) -> Result<Self> {
        Ok(Self { settings, state: state.unwrap_or_default(), input: Input::new(), output: Output::new() })
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        Ok(&self.state)
    }
}

pub trait Batchlet: Function {
    fn run(context: &mut Context<Self>) -> Result<Option<String>>;
}

impl<F: Batchlet> plugin::Batchlet for Context<F> {
    fn run(&mut self) -> Result<Option<String>> {
        // Whenever the function saves its state, all that it has written is with the host.
        self.output = Output::unbuffered();
        let status = F::run(self)?;
        self.output.flush()?;
        Ok(status)
    }
}

pub trait Control<Question, Answer>: Function {
    const EVENTS: &'static [&'static str];

    fn answer(context: &mut Context<Self>, question: Question) -> Result<Answer>;
}

impl<Q, A, F: Control<Q, A>> plugin::Control<Q, A> for Context<F> {
    const EVENTS: &'static [&'static str] = F::EVENTS;

    fn answer(&mut self, question: Q) -> Result<A> {
        F::answer(self, question)
    }
}

/// What a function that may set an exit status can return.
pub trait ExitStatus {
    fn into_status(self) -> Option<String>;
}

impl ExitStatus for () {
    fn into_status(self) -> Option<String> {
        None
    }
}

impl ExitStatus for String {
    fn into_status(self) -> Option<String> {
        Some(self)
    }
}

impl ExitStatus for &str {
    fn into_status(self) -> Option<String> {
        Some(self.to_owned())
    }
}

impl<T: ExitStatus> ExitStatus for Option<T> {
    fn into_status(self) -> Option<String> {
        self?.into_status()
    }
}
