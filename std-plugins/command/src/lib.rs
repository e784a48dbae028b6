//! The standard `command` batchlet. `docs/batchlets.md` is its manual.

use batchbox_sdk::plugin::{Batchlet, Plugin};
use batchbox_sdk::{Error, Result, commands, export, log, settings};

export!(batchlet: Command, name = "command");

#[settings]
struct Command {
    /// One of the plugin's `commands`.
    command: String,
    /// Each is one argument, whatever it holds.
    #[serde(default)]
    arguments: Vec<String>,
    /// Exit codes besides 0 that are no failure. Such a code becomes the step's exit status.
    #[serde(default)]
    accept: Vec<i32>,
    /// Exit codes that ask for another try.
    #[serde(default)]
    retry: Vec<i32>,
}

impl Plugin for Command {
    type Settings = Self;
    type State = ();
    const NEEDS: &'static [&'static str] = &["commands"];

    fn open(settings: Self, _: Option<()>) -> Result<Self> {
        Ok(settings)
    }
}

impl Batchlet for Command {
    fn run(&mut self) -> Result<Option<String>> {
        let exit = commands::run(&self.command, &self.arguments)?;
        exit.output.lines().for_each(log::info);
        let (kind, how) = match exit.code {
            Some(0) => return Ok(None),
            Some(code) if self.accept.contains(&code) => return Ok(Some(code.to_string())),
            Some(code) if self.retry.contains(&code) => ("transient.command", format!("exited with {code}")),
            Some(code) => ("job.command", format!("exited with {code}")),
            None => ("job.command", "was ended by a signal".to_owned()),
        };
        let last = exit.output.trim_end().lines().next_back().map_or_default(|line| format!(": {line:.500}"));
        Err(Error::new(kind, format!("`{}` {how}{last}", self.command)))
    }
}
