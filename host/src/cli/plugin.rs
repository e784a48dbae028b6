//! `batchbox plugin …`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::json;

use super::arguments::{Cli, parameter};
use super::text::{printable, printable_lines, say, table};
use super::{Exit, render};
use crate::operator::{ExecutionId, Inspected, Offered, Operator, Pushed, Request, Trial};
use crate::toolchain::{self, Language};

/// How many items of each stage `test` shows to a person.
const SHOWN: usize = 5;

#[derive(Subcommand)]
pub enum PluginCommand {
    /// Write a working plugin, with a test, some data and a job
    New {
        dir: PathBuf,
        #[arg(long)]
        lang: Language,
    },
    /// Build a plugin in Rust, Go, JavaScript or Python into DIR/NAME.wasm
    Build {
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Build Rust for wasm32-unknown-unknown, even if wasm32-wasip2 is installed
        #[arg(long)]
        no_wasi: bool,
    },
    /// Run a plugin on sample items and check that restarts change nothing, writing nothing
    Test(Test),
    /// Show a plugin's roles, settings, imports and digest
    Inspect { plugin: String },
    /// Store a version in the repository, where it serves the next execution
    Push {
        /// A file, or oci://…
        plugin: String,
        /// Leave the name's default as it is
        #[arg(long)]
        no_default: bool,
    },
    /// List the versions that were pushed
    List { name: Option<String> },
}

impl PluginCommand {
    /// Whether it is about files on this machine, wherever jobs run.
    pub fn is_local(&self) -> bool {
        match self {
            Self::New { .. } | Self::Build { .. } | Self::Test(Test { from: None, .. }) => true,
            Self::Inspect { plugin } => Path::new(plugin).is_file(),
            _ => false,
        }
    }
}

#[derive(Args)]
pub struct Test {
    /// A job, or a folder with a job.toml [default: .]; with --items or --from, a plugin
    #[arg(value_name = "JOB|PLUGIN")]
    pub subject: Option<String>,
    /// The job's parameters; with --items, the plugin's settings
    #[arg(value_name = "NAME=VALUE", value_parser = parameter, conflicts_with = "from")]
    values: Vec<(String, String)>,
    /// A file of sample items, or a reader's input
    #[arg(long, value_name = "FILE", requires = "subject", conflicts_with = "from")]
    items: Option<PathBuf>,
    /// Replay the chunk with the item that failed this execution
    #[arg(long, value_name = "ID")]
    pub from: Option<ExecutionId>,
    /// How many records to try
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    records: u32,
}

pub fn create_plugin(cli: &Cli, directory: &Path, language: Language) -> Result<()> {
    toolchain::create(directory, language)?;
    let dir = shlex::try_quote(&directory.to_string_lossy())?.into_owned();
    let next = format!("next:\n  batchbox plugin build {dir}\n  batchbox run {dir}/job.toml\n");
    cli.print(&json!({ "folder": dir }), |_| next)
}

pub fn build_plugin(cli: &Cli, directory: &Path, may_use_wasi: bool) -> Result<()> {
    let path = toolchain::build(directory, may_use_wasi)?;
    cli.print(&json!({ "file": path }), |_| format!("{}\n", path.display()))
}

pub async fn dispatch(cli: &Cli, operator: &Operator, command: &PluginCommand) -> Result<Exit> {
    match command {
        PluginCommand::New { .. } | PluginCommand::Build { .. } => bail!("this command needs no repository"),
        PluginCommand::Test(test) => return report(cli, try_out(operator, test).await?, test.from),
        PluginCommand::Inspect { plugin } => {
            cli.print(&operator.inspect(Offered::Reference(plugin.clone())).await?, inspected)?
        }
        PluginCommand::Push { plugin, no_default } => {
            cli.print(&operator.push(Offered::Reference(plugin.clone()), !no_default).await?, render::pushed)?
        }
        PluginCommand::List { name } => cli.print(&operator.plugins(name.as_deref()).await?[..], versions)?,
    }
    Ok(Exit::Completed)
}

async fn try_out(operator: &Operator, Test { subject, values, items, from, records }: &Test) -> Result<Vec<Trial>> {
    let (given, records) = (subject.clone().unwrap_or(".".to_owned()), *records as usize);
    match (from, items) {
        (Some(id), _) => operator.replay(*id, subject.clone().map(Offered::Reference)).await,
        (None, Some(items)) => operator.try_plugin(given, values.clone(), items, records).await,
        (None, None) => {
            ensure!(!given.ends_with(".wasm"), "a plugin takes sample items, as in --items payments.csv");
            let job = Path::new(&given);
            let job = if job.is_dir() { job.join("job.toml") } else { job.to_owned() };
            operator.try_job(&Request { job, text: None, parameters: values.clone() }, records).await
        }
    }
}

pub fn report(cli: &Cli, mut trials: Vec<Trial>, from: Option<ExecutionId>) -> Result<Exit> {
    let shown = if from.is_some() { 0 } else { SHOWN };
    for stage in trials.iter_mut().flat_map(|trial| &mut trial.stages).filter(|_| !cli.json) {
        stage.items.truncate(shown);
    }
    let one = |Trial { step, records, stages, log, untried, fault, item }: &Trial| {
        let verdict = match (fault, from) {
            (Some(_), _) => item.as_ref().map(render::reject).unwrap_or_default(),
            _ if untried.is_some() && stages.is_empty() => String::new(),
            (None, Some(id)) => {
                format!("step {step}: its next {records} records pass; to resume: {}\n", cli.command_for("restart", id))
            }
            (None, None) => format!("step {step}: {records} records give the same result whenever it is restarted\n"),
        };
        let log = log.iter().map(|line| format!("log: {}\n", printable(line)));
        let untried = untried.iter().map(|untried| format!("step {step}: not tried from {} on\n", printable(untried)));
        let stages = render::previews(if from.is_some() { &[] } else { stages });
        [stages].into_iter().chain(log).chain([verdict]).chain(untried).collect::<String>()
    };
    cli.print(&trials[..], |trials| trials.iter().map(one).collect())?;
    let faults =
        trials.iter().filter_map(|trial| Some(format!("error: step {}: {}", trial.step, trial.fault.as_ref()?)));
    Ok(if faults.inspect(|fault| say(&printable_lines(fault))).count() > 0 { Exit::Failed } else { Exit::Completed })
}

pub fn inspected(Inspected { name, version, digest, roles, imports }: &Inspected) -> String {
    let roles = roles.iter().map(|role| {
        let state = role.state_version.map_or("stateless".to_owned(), |number| format!("state version {number}"));
        let needs = role.needs.iter().map(|need| format!(", needs {}", printable(need))).collect::<String>();
        let settings = role.settings["properties"].as_object().into_iter().flatten().map(|(key, schema)| {
            let text = |value: &serde_json::Value| value.as_str().or(value[0].as_str()).unwrap_or_default().to_owned();
            let is_required = role.settings["required"].as_array().is_some_and(|keys| keys.contains(&json!(key)));
            let ty = text(schema.get("format").unwrap_or(&schema["type"]));
            vec![key.clone(), ty, if is_required { "yes" } else { "no" }.to_owned(), text(&schema["description"])]
        });
        let settings: Vec<_> = settings.collect();
        let settings =
            if settings.is_empty() { String::new() } else { table(&["SETTING", "TYPE", "REQUIRED", ""], settings) };
        format!("\n{}: {state}{needs}\n{settings}", role.role)
    });
    let imports: String = imports.iter().map(|import| format!("  {}\n", printable(import))).collect();
    format!("{}\n{digest}\n{}\nimports:\n{imports}", printable(&format!("{name} {version}")), roles.collect::<String>())
}

pub fn versions(all: &[Pushed]) -> String {
    let row = |Pushed { name, version, digest, roles, size, pushed, default }: &Pushed| {
        let (mark, size) =
            (if *default { "default" } else { "" }.to_owned(), bytesize::ByteSize(*size as u64).to_string());
        vec![
            name.clone(),
            version.clone(),
            mark,
            roles.join(", "),
            format!("{digest:.19}"),
            size,
            format!("{pushed:.0}"),
        ]
    };
    table(&["NAME", "VERSION", "", "ROLES", "DIGEST", "SIZE", "PUSHED"], all.iter().map(row))
}
