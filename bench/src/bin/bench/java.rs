//! The installed JVM, and the flags that get the most out of it.

use std::env;
use std::process::Command;

use anyhow::{Context, Result};

pub struct Java {
    pub program: String,
    pub name: String,
}

#[derive(Clone, Copy)]
pub enum Profile {
    SerialGc,
    ParallelGc,
    /// For a job that ends before the optimising compiler would pay for itself.
    QuickStart,
}

impl Java {
    pub fn find() -> Result<Self> {
        let home = env::var("JAVA_HOME").ok().filter(|home| !home.is_empty());
        let program = home.map_or("java".into(), |home| format!("{home}/bin/java"));
        let answer = Command::new(&program).arg("--version").output();
        let answer = String::from_utf8(answer.with_context(|| format!("cannot start {program}"))?.stdout)?;
        let version = answer.split_whitespace().nth(1).with_context(|| format!("{program} gave no version"))?;
        Ok(Self { program, name: format!("Java {version}") })
    }
}

impl Profile {
    /// Flags for a run that leaves its loaded classes and its method profiles in `cache`.
    pub fn training(self, cache: &str) -> Vec<String> {
        self.flags().chain([format!("-XX:AOTCacheOutput={cache}")]).collect()
    }

    /// Flags for a run that starts from `cache`, and fails if it can't: a silent fallback would be unfair.
    pub fn trained(self, cache: &str) -> Vec<String> {
        self.flags().chain([format!("-XX:AOTCache={cache}"), "-XX:AOTMode=on".into()]).collect()
    }

    fn flags(self) -> impl Iterator<Item = String> {
        let own: &[_] = match self {
            Self::SerialGc => &["-XX:+UseSerialGC"],
            Self::ParallelGc => &["-XX:+UseParallelGC"],
            Self::QuickStart => &["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"],
        };
        let common = ["-XX:-UsePerfData", "-XX:+UseTransparentHugePages", "-XX:+UseCompactObjectHeaders"];
        own.iter().copied().chain(common).map(String::from)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::SerialGc => "serial GC",
            Self::ParallelGc => "parallel GC",
            Self::QuickStart => "serial GC, C1 only",
        }
    }
}
