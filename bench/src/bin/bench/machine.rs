//! What the figures were measured on.

use std::process::Command;
use std::{env, fs, thread};

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

pub fn cpu() -> String {
    linux_cpu().or_else(macos_cpu).map_or(env::consts::ARCH.into(), |name| name.trim().into())
}

fn linux_cpu() -> Option<String> {
    let info = fs::read_to_string("/proc/cpuinfo").ok()?;
    let (_, name) = info.lines().find(|line| line.starts_with("model name"))?.split_once(':')?;
    Some(name.into())
}

fn macos_cpu() -> Option<String> {
    let answer = Command::new("sysctl").args(["-n", "machdep.cpu.brand_string"]).output().ok()?;
    answer.status.success().then(|| String::from_utf8_lossy(&answer.stdout).into())
}
