//! Runs one process to its end and reports what it used.

use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{io, mem};

use anyhow::{Context, Result, bail, ensure};

use crate::scratch;

const BYTES_PER_RSS_UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };

pub struct Usage {
    pub wall: Duration,
    /// User and system time, over all threads.
    pub cpu: Duration,
    pub peak_bytes: u64,
}

/// A process that runs until it is dropped.
pub struct Service(pub Child);

impl Service {
    pub fn start(command: &mut Command) -> Result<Self> {
        command.spawn().map(Self).with_context(|| format!("cannot start {}", command.get_program().display()))
    }

    pub fn listening(mut self, answers: impl Fn() -> bool) -> Result<Self> {
        while !answers() {
            ensure!(self.0.try_wait()?.is_none(), "a server did not start");
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(self)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// What the process prints is shown only if it fails.
pub fn measure(program: &str, arguments: &[String]) -> Result<Usage> {
    let log_path = format!("{}/process.log", scratch::FOLDER);
    let log = File::create(&log_path)?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    // A child's peak starts at that of the address space it had before exec. With posix_spawn that is this process's
    // own. A hook forces a fork, whose copy holds only the little that is on the heap now: files are always streamed.
    // SAFETY: the hook does nothing.
    unsafe { command.pre_exec(|| Ok(())) };

    let started = Instant::now();
    let child = command.spawn().with_context(|| format!("cannot start {program}"))?;
    let (status, used) = wait(child.id())?;
    let wall = started.elapsed();

    if !status.success() {
        let printed = fs::read(log_path)?;
        bail!("`{program} {}` ended with {status}\n{}", arguments.join(" "), String::from_utf8_lossy(&printed));
    }
    let cpu = duration(used.ru_utime) + duration(used.ru_stime);
    Ok(Usage { wall, cpu, peak_bytes: used.ru_maxrss as u64 * BYTES_PER_RSS_UNIT })
}

fn wait(pid: u32) -> io::Result<(ExitStatus, libc::rusage)> {
    let mut status = 0;
    // SAFETY: rusage is plain integers, for which zero is valid.
    let mut used = unsafe { mem::zeroed() };
    // SAFETY: both pointers are to live locals of the right type.
    if unsafe { libc::wait4(pid.cast_signed(), &mut status, 0, &mut used) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((ExitStatus::from_raw(status), used))
}

fn duration(time: libc::timeval) -> Duration {
    Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
}
