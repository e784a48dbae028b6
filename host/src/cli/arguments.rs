//! The commands and their options.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand};
use jiff::SignedDuration;

use super::hosting::HostingCommand;
use super::kit::KitCommand;
use super::plugin::PluginCommand;
use crate::nats::DEFAULT_POOL;
use crate::operator::{ExecutionId, Options, RETENTION, Request, Worker, age};

pub const DEFAULT_REPOSITORY: &str = "sqlite:.batchbox/repository.db";

/// Restartable batch jobs with sandboxed WebAssembly plugins.
#[derive(Parser)]
#[command(version, after_help = "Exit codes: 0 completed, 1 failed, 2 refused before anything ran, 3 stopped.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Where executions and checkpoints are kept, as sqlite:PATH or postgres://…
    #[arg(long, global = true, value_name = "URL", env = "BATCHBOX_REPOSITORY", hide_env_values = true)]
    #[arg(default_value = DEFAULT_REPOSITORY)]
    pub repository: String,

    /// Binds a database that jobs name, as the variable BATCHBOX_DATABASE_NAME does
    #[arg(long = "database", global = true, value_name = "NAME=URL")]
    databases: Vec<String>,

    /// The folder for compiled plugins [default: batchbox in the user's cache folder]
    #[arg(long, global = true, value_name = "DIR", env = "BATCHBOX_CACHE")]
    pub cache: Option<PathBuf>,

    /// The operator's file, with databases, secrets and more [default: batchbox.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", env = "BATCHBOX_CONFIG")]
    pub config: Option<PathBuf>,

    /// Act on this server, with the token in BATCHBOX_TOKEN
    #[arg(long, global = true, value_name = "URL", env = "BATCHBOX_SERVER")]
    pub server: Option<String>,

    /// Hand partitions and queued executions to the workers of this NATS server
    #[arg(long, global = true, value_name = "URL", env = "BATCHBOX_NATS", hide_env_values = true)]
    pub nats: Option<String>,

    /// Act for this tenant, as the platform's operator
    #[arg(long, global = true, value_name = "NAME")]
    pub tenant: Option<String>,

    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a job, or resume it if its last execution did not complete
    Run {
        #[command(flatten)]
        job: JobArguments,
        /// Start another instance, although one has these parameters
        #[arg(long)]
        new: bool,
        /// Resume although a processor's or a writer's input has changed; with --new, start although the other instance
        /// is unfinished and has committed rows to a database
        #[arg(long)]
        force: bool,
        /// Return once a tenant's job is queued
        #[arg(long)]
        no_wait: bool,
    },
    /// Resume a failed or stopped execution
    Restart {
        id: ExecutionId,
        /// New values for parameters that are not identifying
        #[arg(value_name = "NAME=VALUE", value_parser = parameter)]
        parameters: Vec<(String, String)>,
        /// Resume although a processor's or a writer's input has changed
        #[arg(long)]
        force: bool,
        /// Return once a tenant's job is queued
        #[arg(long)]
        no_wait: bool,
    },
    /// Stop a running execution at a commit
    Stop {
        id: ExecutionId,
        /// Return at once, and don't wait up to a minute for it to end
        #[arg(long)]
        no_wait: bool,
    },
    /// Give up a failed or stopped execution, and delete its staged files
    Abandon { id: ExecutionId },
    /// List executions, the newest first
    List {
        /// A job's name, or its file
        job: Option<String>,
        /// How many to list
        #[arg(long, default_value_t = 100)]
        limit: u32,
    },
    /// Show an execution with its steps and counts
    Show { id: ExecutionId },
    /// Print an execution's log
    Logs { id: ExecutionId },
    /// Print the items that an execution's instance has skipped
    Rejects { id: ExecutionId },
    /// Delete the history of instances that have completed or were abandoned
    Purge {
        /// How long ago they must have ended, as in 30d or 12h
        #[arg(long, value_name = "AGE", default_value = RETENTION, value_parser = age)]
        older_than: SignedDuration,
    },
    /// Check every reference in a job without running it
    Check(JobArguments),
    /// Show the first items after each stage, writing nothing
    Preview {
        #[command(flatten)]
        job: JobArguments,
        /// How many records to read
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
        items: u32,
    },
    /// Print the job file for a Jakarta Batch job XML
    Import { xml: PathBuf },
    /// Move an execution to another version of a plugin at its next commit, or move a name's default
    #[command(allow_missing_positional = true)]
    Swap {
        /// Without one, PLUGIN becomes what its name alone means
        id: Option<ExecutionId>,
        /// NAME@VERSION; for an execution, also a file or oci://…
        plugin: String,
    },
    /// Work on plugins
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Host tenants: the API, the console, their queue and their schedules
    Serve {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420")]
        listen: String,
        /// How many executions it runs at once, over all tenants
        #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u16).range(..=200))]
        slots: u16,
    },
    /// Run the partitions and queued executions that `run` and `serve` offer through NATS
    Worker(WorkerArguments),
    #[command(flatten)]
    Hosting(HostingCommand),
    #[command(flatten)]
    Kit(KitCommand),
}

#[derive(Args)]
pub struct WorkerArguments {
    /// What `show` calls it [default: the machine's name and the process id]
    #[arg(long)]
    name: Option<String>,
    /// Work for the steps with this `pool`; steps with none, and queued executions, are in `default`
    #[arg(long = "pool", value_name = "NAME", value_delimiter = ',', default_value = DEFAULT_POOL)]
    pools: Vec<String>,
    /// How many partitions it works on at once [default: its cores]
    #[arg(long, value_parser = clap::value_parser!(u16).range(..=200))]
    slots: Option<u16>,
    /// How many queued executions it takes at once
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u16).range(..=200))]
    executions: u16,
}

impl WorkerArguments {
    pub fn worker(&self) -> Worker {
        let own = || format!("{}-{}", whoami::hostname().unwrap_or_default(), std::process::id());
        let (name, slots) = (self.name.clone().unwrap_or_else(own), self.slots.unwrap_or(crate::cores() as u16));
        Worker { name, pools: self.pools.clone(), slots, executions: self.executions }
    }
}

#[derive(Args)]
pub struct JobArguments {
    /// The job file, or a Jakarta Batch job XML; for a tenant, also a published name
    job: PathBuf,
    /// Values for the job's parameters
    #[arg(value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, String)>,
}

impl JobArguments {
    pub fn request(&self) -> Request {
        Request { job: self.job.clone(), text: None, parameters: self.parameters.clone() }
    }
}

/// Clap's own errors would repeat the URL, and a URL with no name may hold an equals sign too.
fn binding(text: &str) -> Option<(String, String)> {
    parameter(text).ok().filter(|(name, _)| !name.contains(':'))
}

pub fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

/// Parameters as the API takes them.
pub fn by_name<T: From<String>>(parameters: &[(String, String)]) -> Result<BTreeMap<String, T>> {
    let mut all = BTreeMap::new();
    for (name, value) in parameters {
        ensure!(all.insert(name.clone(), value.clone().into()).is_none(), "the parameter `{name}` is given twice");
    }
    Ok(all)
}

impl Cli {
    /// A variable that is empty counts as unset.
    pub fn read() -> Self {
        let (cli, given) = (Self::parse(), |url: Option<String>| url.filter(|url| !url.is_empty()));
        Self { server: given(cli.server), nats: given(cli.nats), ..cli }
    }

    pub fn options(&self) -> Result<Options> {
        let variables = |prefix: &'static str| {
            std::env::vars_os().filter_map(move |(name, value)| {
                Some((
                    name.to_str()?.strip_prefix(prefix)?.to_owned(),
                    value.into_string().ok().filter(|value| !value.is_empty())?,
                ))
            })
        };
        let given = self.databases.iter().map(|text| binding(text).context("expected --database NAME=URL"));
        Ok(Options {
            repository: self.repository.clone(),
            secrets: variables("BATCHBOX_SECRET_").collect(),
            queues: variables("BATCHBOX_QUEUE_").collect(),
            nats: self.nats.clone(),
            hosts: self.is_service(),
            cache: self.cache(),
            config: self.config.clone(),
            databases: variables("BATCHBOX_DATABASE_").map(Ok).chain(given).collect::<Result<_>>()?,
        })
    }

    pub fn is_service(&self) -> bool {
        matches!(self.command, Command::Serve { .. } | Command::Worker(_))
    }

    /// Whether the command goes through the API.
    pub fn is_hosted(&self) -> bool {
        match &self.command {
            Command::Import { .. } | Command::Kit(_) | Command::Serve { .. } | Command::Worker(_) => false,
            Command::Plugin(command) if command.is_local() => false,
            Command::Hosting(_) => true,
            _ => self.server.is_some() || self.tenant.is_some(),
        }
    }

    fn cache(&self) -> Option<PathBuf> {
        let users = std::env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        self.cache
            .clone()
            .or_else(|| Some(users.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("batchbox")))
    }

    /// The command for a verb on an execution of this repository, ready to paste into a shell. A server's
    /// URL may hold a password, so it stands there as `URL`.
    pub fn command_for(&self, verb: &str, id: ExecutionId) -> String {
        let implied = std::env::var("BATCHBOX_REPOSITORY").unwrap_or(DEFAULT_REPOSITORY.to_owned());
        let shown = |url: &str| if url.starts_with("sqlite:") { url.to_owned() } else { "URL".to_owned() };
        let repository = (self.repository != implied).then(|| ("repository", shown(&self.repository)));
        let config = self.config.iter().map(|path| ("config", path.display().to_string()));
        let databases = self
            .databases
            .iter()
            .filter_map(|text| binding(text))
            .map(|(name, url)| ("database", format!("{name}={}", shown(&url))));
        let server = self.server.clone().filter(|url| std::env::var("BATCHBOX_SERVER").as_ref() != Ok(url));
        let hosted =
            server.map(|url| ("server", url)).into_iter().chain(self.tenant.clone().map(|name| ("tenant", name)));
        let nats = self
            .nats
            .iter()
            .filter(|url| std::env::var("BATCHBOX_NATS").as_ref() != Ok(url))
            .map(|url| ("nats", shown(url)));
        let options = repository
            .into_iter()
            .chain(hosted)
            .chain(config.chain(databases).chain(nats).filter(|_| verb == "restart"));
        let options =
            options.map(|(option, value)| format!(" --{option} {}", shlex::try_quote(&value).unwrap_or_default()));
        format!("batchbox {verb} {id}{}", options.collect::<String>())
    }
}
