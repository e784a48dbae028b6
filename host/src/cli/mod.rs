//! The command line.

mod accounts;
mod arguments;
mod client;
mod execute;
mod hosting;
mod kit;
mod plugin;
mod remote;
mod render;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Rlimit};
use serde::Serialize;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::operator::{self, Offered, Operator, Preview};
use crate::{sandbox, server};
use arguments::{Cli, Command};
use client::Client;
use execute::{execute, stop_on_signals};
use plugin::PluginCommand;

/// What the process tells its caller.
#[derive(Clone, Copy)]
enum Exit {
    Completed = 0,
    Failed = 1,
    Refused = 2,
    Stopped = 3,
}

pub fn main() -> ExitCode {
    if std::env::args_os().next().is_some_and(|name| name == sandbox::COMPILER_PROCESS_NAME) {
        return sandbox::run_compiler_process();
    }
    let cli = Cli::read();
    let (logs, is_service) =
        (tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false), cli.is_service());
    let logs = if is_service {
        logs.json().flatten_event(true).with_span_list(false).boxed()
    } else {
        logs.without_time().with_level(false).boxed()
    };
    // The server that a command starts for itself has nothing to tell.
    let targets = Targets::new().with_target("batchbox", Level::INFO);
    let targets = if is_service { targets } else { targets.with_target("batchbox::server", Level::ERROR) };
    tracing_subscriber::registry().with(logs).with(targets).init();

    // A step holds a lock file open for each of its outputs, of which partitions may have thousands.
    let files = rustix::process::getrlimit(Resource::Nofile);
    _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let exit = start(&cli).unwrap_or_else(|error| {
        // Whoever was reading has seen enough, as `head` does.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return Exit::Completed;
        }
        cli.report_error("REFUSED", &error);
        Exit::Refused
    });
    ExitCode::from(exit as u8)
}

/// Runs a command that needs neither the operator's file nor a repository. Returns false for any other command.
fn run_offline_command(cli: &Cli) -> Result<bool> {
    match &cli.command {
        Command::Kit(command) => kit::dispatch(cli, command)?,
        Command::Import { xml } => {
            let imported = operator::import(xml)?;
            imported.warnings.iter().for_each(|warning| text::say(&format!("warning: {}", text::printable(warning))));
            cli.print(&imported, |imported| imported.job_file.clone())?;
        }
        Command::Plugin(PluginCommand::New { dir, lang }) => plugin::create_plugin(cli, dir, *lang)?,
        Command::Plugin(PluginCommand::Build { dir, no_wasi }) => plugin::build_plugin(cli, dir, !no_wasi)?,
        _ => return Ok(false),
    }
    Ok(true)
}

fn reload_on_hangup(operator: &Operator) -> Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    let operator = operator.clone();
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            operator.reload_config();
        }
    });
    Ok(())
}

fn start(cli: &Cli) -> Result<Exit> {
    if run_offline_command(cli)? {
        return Ok(Exit::Completed);
    }
    // The runtime only serves timers, signals and the repository; plugins run on threads of their own.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let threads = if cli.is_service() { crate::cores().clamp(2, 8) } else { 1 };
    let runtime = runtime.worker_threads(threads as usize).max_blocking_threads(4096).enable_all().build()?;
    if cli.is_hosted() {
        return runtime.block_on(hosted(cli, runtime.handle()));
    }
    let operator = Operator::new(cli.options()?, runtime.handle().clone())?;
    let exit = runtime.block_on(dispatch(cli, &operator));
    runtime.block_on(operator.close());
    // The system takes the threads and the compiled code back faster than they would be dropped.
    std::mem::forget((operator, runtime));
    exit
}

async fn dispatch(cli: &Cli, operator: &Operator) -> Result<Exit> {
    if cli.is_service() {
        reload_on_hangup(operator)?;
    }
    match &cli.command {
        Command::Run { no_wait: true, .. } | Command::Restart { no_wait: true, .. } => {
            bail!("--no-wait goes with --server or --tenant")
        }
        Command::Run { job, new, force, .. } => {
            return execute(cli, operator, operator.run(&job.request(), *new, *force)).await;
        }
        Command::Restart { id, parameters, force, .. } => {
            return execute(cli, operator, operator.restart(*id, parameters, *force)).await;
        }
        Command::Stop { id, no_wait } => {
            let patience = Duration::from_secs(if *no_wait { 0 } else { 60 });
            cli.print(&operator.stop(*id, patience).await?, render::summary)?;
        }
        Command::Abandon { id } => cli.print(&operator.abandon(*id).await?, render::summary)?,
        Command::List { job, limit } => {
            cli.print(&operator.list(job.as_deref(), *limit).await?[..], render::executions)?
        }
        Command::Show { id } => cli.print(&operator.report(*id).await?, render::details)?,
        Command::Logs { id } => {
            let mut entries = Vec::new();
            let collect_entry = |entry| {
                entries.push(entry);
                Ok(())
            };
            operator.visit_log(*id, collect_entry).await?;
            cli.print(&entries[..], render::log)?;
        }
        Command::Rejects { id } => {
            let mut printer = render::RejectPrinter::new(cli.json);
            operator.rejects(*id, usize::MAX, |reject| printer.print(reject)).await?;
            printer.end()?;
        }
        Command::Purge { older_than } => {
            let purged = operator.purge(*older_than).await?;
            cli.print(&serde_json::json!({ "purged": purged }), render::purged)?;
        }
        Command::Check(job) => cli.print(&operator.check(&job.request()).await?, render::checked)?,
        Command::Preview { job, items } => return show_previews(cli, &operator.preview(&job.request(), *items).await?),
        Command::Swap { id: None, plugin } => cli.print(&operator.set_default(plugin).await?, render::pushed)?,
        Command::Swap { id: Some(id), plugin } => {
            let swapped = operator.swap(*id, Offered::Reference(plugin.clone())).await?;
            cli.print(&swapped, render::swapped)?;
        }
        Command::Plugin(command) => return plugin::dispatch(cli, operator, command).await,
        Command::Serve { listen, slots } => {
            let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
            server::serve(operator.clone(), listener, (*slots).into(), stop_on_signals()?).await?;
        }
        Command::Worker(arguments) => server::work(operator.clone(), arguments.worker(), stop_on_signals()?).await?,
        Command::Import { .. } | Command::Kit(_) => bail!("this command needs no repository"),
        Command::Hosting(_) => bail!("this command goes through the API"),
    }
    Ok(Exit::Completed)
}

/// With no server, the API is this process's own.
async fn hosted(cli: &Cli, runtime: &Handle) -> Result<Exit> {
    let (url, token, own) = match &cli.server {
        Some(url) => (url.clone(), std::env::var("BATCHBOX_TOKEN").ok(), None),
        None => {
            let operator = Operator::new(cli.options()?, runtime.clone())?;
            operator.repository().await?;
            server::serve_self(operator.clone()).await.map(|(url, token)| (url, Some(token), Some(operator)))?
        }
    };
    let follows = matches!(cli.command, Command::Run { .. } | Command::Restart { .. });
    let (client, stop) = (
        Client { url, token, tenant: cli.tenant.clone() },
        if follows { stop_on_signals()? } else { Default::default() },
    );
    let exit = remote::dispatch(cli, &client, &stop);
    if let Some(operator) = own {
        operator.account().await?;
        operator.close().await;
    }
    exit
}

fn show_previews(cli: &Cli, previews: &[Preview]) -> Result<Exit> {
    cli.print(previews, render::previews)?;
    // A later step may lack only the output of an earlier one.
    let has_failed = previews.iter().any(|preview| preview.failed && preview.step == previews[0].step);
    Ok(if has_failed { Exit::Failed } else { Exit::Completed })
}

impl Cli {
    /// Prints a result on stdout, as JSON or for a person.
    fn print<T: Serialize + ?Sized>(&self, result: &T, render: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(result)? + "\n" } else { render(result) };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    fn report_error(&self, status: &str, error: &anyhow::Error) {
        let error = format!("{error:#}");
        text::say(&format!("error: {}", text::printable_lines(&error)));
        _ = self.print(&serde_json::json!({ "status": status, "error": error }), |_| String::new());
    }
}
