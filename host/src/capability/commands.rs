//! The `commands` capability.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::process::Stdio;

use batchbox_items::{Error, Exit};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use super::bindings::batchbox::plugin::commands;
use super::outside::not_granted;
use super::{Answer, Capabilities};

/// How much of the end of what a command prints is kept.
const OUTPUT: u64 = 64 << 10;

/// A command as the operator lists it.
#[derive(Clone)]
pub struct CommandSpec {
    pub program: String,
    /// These come before the plugin's arguments.
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
}

impl commands::Host for Capabilities {
    async fn run(&mut self, name: String, arguments: Vec<String>) -> Answer<Exit> {
        let outside = &self.grants.outside;
        let Some(spec) = outside.commands.get(&name) else {
            return Ok(Err(not_granted(format!("the command `{name}`"), "commands")));
        };
        let mut command = Command::new(&spec.program);
        command
            .args(&spec.arguments)
            .args(arguments)
            .current_dir(&outside.folder)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        // A terminal's Ctrl-C goes to a whole group, and would leave it no `stop-grace`.
        command.process_group(0);
        // The host's environment holds the operator's credentials. `PATH` is needed to find the program.
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).envs(&spec.environment);
        command.env("BATCHBOX_KEY", self.grants.step.key(None));
        Ok(run(command).await.map_err(|cause| Error::new("job.command", format!("cannot run `{name}`: {cause}"))))
    }
}

/// Kills a process group when it is dropped, so that an interrupted command leaves none of its children running.
struct ProcessGroupGuard(Option<Pid>);

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            _ = kill_process_group(group, Signal::KILL);
        }
    }
}

async fn run(mut command: Command) -> io::Result<Exit> {
    // A pipe would stay open for as long as anything that the command has started.
    let (mut printed, mut output) = (tempfile::tempfile()?, Vec::new());
    let mut child = command.stdout(printed.try_clone()?).stderr(printed.try_clone()?).spawn()?;
    // The guard is dropped before `child`, so the leader is not reaped yet and the group's id is still its own.
    let mut group = ProcessGroupGuard(child.id().and_then(|id| Pid::from_raw(id as i32)));
    let status = child.wait().await;
    group.0.take();
    let status = status?;
    printed.seek(SeekFrom::Start(printed.metadata()?.len().saturating_sub(OUTPUT)))?;
    printed.take(OUTPUT).read_to_end(&mut output)?;
    Ok(Exit { code: status.code(), output: String::from_utf8_lossy_owned(output) })
}
