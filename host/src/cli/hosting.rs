//! The commands that only hosting has. They go through the API, whether that is a server's or this process's own.

use std::path::PathBuf;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use serde_json::{Map, Value, json};

use super::accounts;
use super::arguments::{Cli, by_name, parameter};
use super::client::{Client, part};
use super::text::{printable, table};
use crate::operator::{FileEntry, Missed, Overlap, PublishedJob, Rank, Rule, Schedule};
use crate::paths;
use crate::server::api::Publication;

#[derive(Subcommand)]
pub enum HostingCommand {
    /// Publish a tenant's jobs
    #[command(subcommand)]
    Job(JobCommand),
    /// Move files in and out of a tenant's folder
    #[command(subcommand)]
    File(FileCommand),
    /// Run a tenant's jobs by the calendar
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Create tenants, and set their quotas
    #[command(subcommand)]
    Tenant(TenantCommand),
    /// Create and revoke the tokens that a server takes
    #[command(subcommand)]
    Token(TokenCommand),
    /// Show a tenant's quotas, and what it has used
    Usage,
    /// Show who has done what, the newest first
    Audit {
        #[arg(long, default_value_t = 100)]
        limit: u32,
    },
}

#[derive(Subcommand)]
pub enum JobCommand {
    /// Check a job file, and make it what its name means
    Publish { file: PathBuf },
    /// List the published jobs
    List,
    /// Print a published job
    Show { name: String },
    /// Remove a published job
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum FileCommand {
    /// Upload a file
    Put { local: PathBuf, name: String },
    /// Download a file
    Get { name: String, local: PathBuf },
    /// List the files
    List,
    /// Delete a file
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Create or replace a schedule
    Set {
        name: String,
        /// A published job. Its parameters `date` and `time` get the time that is scheduled
        job: String,
        #[arg(value_name = "NAME=VALUE", value_parser = parameter)]
        parameters: Vec<(String, String)>,
        /// As in "30 2 * * *"
        #[arg(long)]
        cron: String,
        #[arg(long, default_value = "UTC")]
        zone: String,
        /// Which of the times that have passed get a run
        #[arg(long, default_value = "all")]
        missed: Missed,
        /// What happens when the last run has not ended
        #[arg(long, default_value = "wait")]
        overlap: Overlap,
    },
    /// List the schedules
    List,
    /// Remove a schedule
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum TenantCommand {
    /// Create a tenant
    Create(TenantArguments),
    /// Change a tenant's quotas
    Set(TenantArguments),
    /// List the tenants
    List,
}

#[derive(Args)]
pub struct TenantArguments {
    pub name: String,
    /// Executions at once
    #[arg(long)]
    running: Option<u64>,
    /// Executions that may wait
    #[arg(long)]
    queued: Option<u64>,
    /// Of all its plugins, as in 2GiB
    #[arg(long)]
    memory: Option<ByteSize>,
    /// Its weight when tenants compete for cores
    #[arg(long)]
    cpu_share: Option<u64>,
    /// Of its folder
    #[arg(long)]
    disk: Option<ByteSize>,
    /// Of one file or plugin
    #[arg(long)]
    upload: Option<ByteSize>,
    /// Requests a second
    #[arg(long)]
    requests: Option<u64>,
}

impl TenantArguments {
    pub fn quotas(&self) -> Map<String, Value> {
        let sizes = [("memory", self.memory), ("disk", self.disk), ("upload", self.upload)];
        let counts = [
            ("running", self.running),
            ("queued", self.queued),
            ("cpu_share", self.cpu_share),
            ("requests", self.requests),
        ];
        let all = sizes.map(|(name, size)| (name, size.map(|size| size.0))).into_iter().chain(counts);
        all.filter_map(|(name, value)| Some((name.to_owned(), value?.into()))).collect()
    }
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Print a new token
    Create {
        #[arg(long, default_value = "admin")]
        role: Rank,
        /// Who has it, for the audit trail
        #[arg(long, default_value = "")]
        label: String,
        /// Make it one of the platform's operator, which reaches every tenant
        #[arg(long, conflicts_with = "tenant")]
        platform: bool,
    },
    /// List the tokens, with no secrets
    List,
    /// Revoke a token
    Revoke { id: String },
}

pub fn dispatch(cli: &Cli, client: &Client, command: &HostingCommand) -> Result<()> {
    match command {
        HostingCommand::Job(command) => job(cli, client, command),
        HostingCommand::File(command) => file(cli, client, command),
        HostingCommand::Schedule(command) => schedule(cli, client, command),
        HostingCommand::Tenant(command) => accounts::tenant(cli, client, command),
        HostingCommand::Token(command) => accounts::token(cli, client, command),
        HostingCommand::Usage => cli.print(&client.ask("GET /usage")?, accounts::usage),
        HostingCommand::Audit { limit } => {
            cli.print(&client.ask::<Vec<_>>(&format!("GET /audit?limit={limit}"))?[..], accounts::deeds)
        }
    }
}

fn job(cli: &Cli, client: &Client, command: &JobCommand) -> Result<()> {
    let said = |what| move |job: &PublishedJob| format!("{} is {what}\n", printable(&job.name));
    match command {
        JobCommand::Publish { file } => {
            let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
            let file = file.file_name().unwrap_or_default().display().to_string();
            cli.print(&client.tell("POST /jobs", &Publication { file, text })?, said("published"))
        }
        JobCommand::List => cli.print(&client.ask::<Vec<PublishedJob>>("GET /jobs")?, |jobs| {
            table(&["JOB", "PUBLISHED"], jobs.iter().map(|job| vec![job.name.clone(), format!("{:.0}", job.published)]))
        }),
        JobCommand::Show { name } => {
            cli.print(&client.ask::<PublishedJob>(&format!("GET /jobs/{}", part(name)))?, |job| job.text.clone())
        }
        JobCommand::Remove { name } => {
            cli.print(&client.ask(&format!("DELETE /jobs/{}", part(name)))?, said("removed"))
        }
    }
}

fn file(cli: &Cli, client: &Client, command: &FileCommand) -> Result<()> {
    let said =
        |what| move |file: &FileEntry| format!("{} ({}) is {what}\n", printable(&file.path), ByteSize(file.size));
    match command {
        FileCommand::Put { local, name } => {
            cli.print(&client.upload(&format!("PUT /files/{}", part(name)), local)?, said("stored"))
        }
        FileCommand::Get { name, local } => {
            let mut body = client.send(&format!("GET /files/{}", part(name)), || Ok(()))?;
            let size = paths::replace(local, &mut body).with_context(|| format!("cannot get {name}"))?;
            cli.print(&json!({ "file": local, "size": size }), |_| String::new())
        }
        FileCommand::List => cli.print(&client.ask::<Vec<FileEntry>>("GET /files")?, |files| {
            let row =
                |file: &FileEntry| vec![file.path.clone(), file.size.to_string(), format!("{:.0}", file.modified)];
            table(&["FILE", "BYTES", "MODIFIED"], files.iter().map(row))
        }),
        FileCommand::Remove { name } => {
            cli.print(&client.ask(&format!("DELETE /files/{}", part(name)))?, said("deleted"))
        }
    }
}

fn schedule(cli: &Cli, client: &Client, command: &ScheduleCommand) -> Result<()> {
    let row = |Schedule { name, rule, next, execution, problem }: &Schedule| {
        let (next, last) =
            (next.map(|next| next.to_string()), problem.clone().or(execution.map(|id| format!("execution {id}"))));
        vec![
            name.clone(),
            rule.job.clone(),
            rule.cron.clone(),
            rule.zone.clone(),
            next.unwrap_or_default(),
            last.unwrap_or_default(),
        ]
    };
    let listed = |all: &[Schedule]| table(&["SCHEDULE", "JOB", "CRON", "ZONE", "NEXT", "LAST"], all.iter().map(row));
    match command {
        ScheduleCommand::Set { name, job, parameters, cron, zone, missed, overlap } => {
            let (job, cron, zone, parameters) = (job.clone(), cron.clone(), zone.clone(), by_name(parameters)?);
            let rule = Rule { job, cron, zone, parameters, missed: *missed, overlap: *overlap };
            cli.print(&client.tell(&format!("PUT /schedules/{}", part(name)), &rule)?, |set| {
                listed(std::slice::from_ref(set))
            })
        }
        ScheduleCommand::List => cli.print(&client.ask::<Vec<_>>("GET /schedules")?[..], listed),
        ScheduleCommand::Remove { name } => {
            let removed: Schedule = client.ask(&format!("DELETE /schedules/{}", part(name)))?;
            cli.print(&removed, |removed| format!("{} is removed\n", printable(&removed.name)))
        }
    }
}
