//! What the binary carries for its users: a first job, the job file's schema, completions and its manual page.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, Subcommand};
use serde_json::json;

use super::arguments::Cli;

const FIRST: [(&str, &str); 2] =
    [("job.toml", include_str!("first/job.toml")), ("payments.csv", include_str!("first/payments.csv"))];

#[derive(Subcommand)]
pub enum KitCommand {
    /// Write a first job with its data, which needs no toolchain
    Init {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Print the JSON Schema of the job file, for editors
    Schema,
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man { dir: PathBuf },
}

pub fn dispatch(cli: &Cli, command: &KitCommand) -> Result<()> {
    match command {
        KitCommand::Init { dir } => {
            init(dir)?;
            let job = dir.join("job.toml");
            let shown = job.strip_prefix(".").unwrap_or(&job).to_string_lossy();
            let next = format!("to run it: batchbox run {}\n", shlex::try_quote(&shown)?);
            cli.print(&json!({ "job": job }), |_| next)
        }
        KitCommand::Schema => Ok(io::stdout().write_all(crate::job::SCHEMA.as_bytes())?),
        KitCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "batchbox", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        KitCommand::Man { dir } => fs::create_dir_all(dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), dir))
            .with_context(|| format!("cannot write in {}", dir.display())),
    }
}

fn init(dir: &Path) -> Result<()> {
    let files = FIRST.map(|(name, text)| (dir.join(name), text));
    for (path, _) in &files {
        ensure!(!path.exists(), "{} exists already; name another folder", path.display());
    }
    files.iter().try_for_each(|(path, text)| {
        let written = fs::create_dir_all(dir).and_then(|()| File::create_new(path)?.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))
    })
}
