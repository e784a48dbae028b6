//! Compiles a tenant's plugin in a child process, within the tenant's quotas.
//!
//! Wasmtime cannot interrupt a compilation or limit its memory, and all compilations of one process share a thread
//! pool. A child process can be paused, measured and killed. The child is this binary under another `argv[0]`: it reads
//! the component from stdin, and writes the compiled code to stdout.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

use super::{MemoryReservation, Share, TICK, create_engine, describe_invalid_component};
use crate::cores;

/// The `argv[0]` that makes the binary call [`run_compiler_process`].
pub const COMPILER_PROCESS_NAME: &str = "batchbox-compiler";

/// The child runs for this long between two measurements.
const TIME_SLICE: Duration = TICK.saturating_mul(2);

/// This much of the child's memory is not charged, so that a small plugin compiles under any quota. A tenant has
/// only one child at a time.
const UNCHARGED_BYTES: usize = 64 << 20;

const MAX_CPU_TIME: Duration = Duration::from_secs(15 * 60);

/// The child's error message must fit the buffer of a pipe, which the parent reads only after the child has exited.
const MAX_ERROR_BYTES: usize = 2 << 10;

/// The unit of the CPU times in `/proc/PID/stat`. Linux fixes `USER_HZ` at 100.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// The `main` function of the child process.
pub fn run_compiler_process() -> ExitCode {
    let Err(error) = compile_standard_input() else { return ExitCode::SUCCESS };
    let message = format!("{error:#}");
    _ = io::stderr().write_all(&message.as_bytes()[..message.floor_char_boundary(MAX_ERROR_BYTES)]);
    ExitCode::FAILURE
}

fn compile_standard_input() -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let mut component = Vec::new();
    io::stdin().read_to_end(&mut component)?;
    let compiled = create_engine()?.precompile_component(&component).map_err(describe_invalid_component)?;
    let mut output = io::stdout();
    output.write_all(&compiled).and_then(|()| output.flush()).context("cannot write the compiled code")
}

/// Returns an unnamed file with the compiled code of `component`, positioned at its start.
pub fn compile_in_child_process(component: &[u8], share: &Arc<Share>) -> Result<File> {
    let mut output = tempfile::tempfile().context("cannot create a file for the compiled code")?;
    // This path still works after an upgrade has replaced the binary. The process group keeps Ctrl-C from the child.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(COMPILER_PROCESS_NAME).process_group(0);
    command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(Stdio::piped());
    let mut compiler = CompilerProcess(command.spawn().context("cannot start the compiler")?);
    if let Some(mut input) = compiler.0.stdin.take() {
        // The write fails only if the child has exited, and then its exit status has the cause.
        _ = input.write_all(component);
    }
    compiler.run_within_quotas(share)?;

    let status = compiler.0.wait()?;
    let message = compiler.0.stderr.take().map(io::read_to_string).transpose()?.unwrap_or_default();
    ensure!(status.code() != Some(1), "{message}");
    ensure!(status.success(), "the compiler has crashed ({status})");
    output.rewind()?;
    Ok(output)
}

/// The child is killed when this is dropped.
struct CompilerProcess(Child);

struct ResourceUsage {
    cpu_time: Duration,
    /// The resident memory that no file backs.
    memory_bytes: usize,
    has_exited: bool,
}

impl CompilerProcess {
    /// Lets the child run during the tenant's time slices until it exits. It is not reaped.
    fn run_within_quotas(&self, share: &Arc<Share>) -> Result<()> {
        let pid = Pid::from_child(&self.0);
        let mut reservation = MemoryReservation::new(Some(share), "compiling the plugin");
        let mut charged_cpu_time = Duration::ZERO;
        loop {
            kill_process(pid, Signal::STOP)?;
            let turn = share.turn();
            kill_process(pid, Signal::CONT)?;
            std::thread::sleep(TIME_SLICE);
            let core_count = turn.count_available_cores();
            drop(turn);

            let usage = self.read_resource_usage().context("cannot measure the compiler")?;
            let slice_cpu_time = usage.cpu_time.saturating_sub(charged_cpu_time);
            charged_cpu_time += slice_cpu_time;
            share.cpu_nanos.fetch_add(slice_cpu_time.as_nanos() as u64, Relaxed);
            if usage.has_exited {
                return Ok(());
            }
            let charged_bytes = usage.memory_bytes.saturating_sub(UNCHARGED_BYTES);
            reservation.resize(charged_bytes).map_err(|error| anyhow!("{error} [{}]", error.kind))?;
            ensure!(
                usage.cpu_time <= MAX_CPU_TIME,
                "compiling the plugin exceeds the limit of {} minutes of CPU time",
                MAX_CPU_TIME.as_secs() / 60
            );
            // The child has a thread for each core. It pauses until its average use is down to the tenant's share.
            if core_count < cores() {
                kill_process(pid, Signal::STOP)?;
                std::thread::sleep((slice_cpu_time / core_count).saturating_sub(TIME_SLICE));
            }
        }
    }

    /// See proc_pid_stat(5) and proc_pid_status(5). Both files exist until the child is reaped.
    fn read_resource_usage(&self) -> Result<ResourceUsage> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.0.id()))?;
        let (_, after_name) = stat.rsplit_once(") ").context("`stat` has no process name")?;
        let fields: Vec<_> = after_name.split(' ').collect();
        let (Some(state), Some([user_ticks, system_ticks])) = (fields.first(), fields.get(11..13)) else {
            return Err(anyhow!("`stat` has no CPU times"));
        };
        // A process that has exited has no `RssAnon` line.
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let memory_line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap_or("0");
        Ok(ResourceUsage {
            cpu_time: CLOCK_TICK * (user_ticks.parse::<u32>()? + system_ticks.parse::<u32>()?),
            memory_bytes: memory_line.trim_end_matches("kB").trim().parse::<usize>()? << 10,
            has_exited: *state == "Z",
        })
    }
}

impl Drop for CompilerProcess {
    fn drop(&mut self) {
        // Neither call has an effect on a child that was reaped already.
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
