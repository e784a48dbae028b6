//! The verbs on jobs, executions and plugins, as a server does them. They block.

use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::arguments::{Cli, Command, JobArguments, by_name};
use super::client::{Client, part};
use super::execute::{Meter, conclude};
use super::plugin::{self, PluginCommand, Test};
use super::text::say;
use super::{Exit, hosting, render};
use crate::Refusal;
use crate::operator::{Execution, ExecutionId, LogEntry, Preview, Pushed, Report, Sample, Status};
use crate::server::api::{Queued, Restart, Submission};

/// How long an execution may go on while its server does not answer.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn dispatch(cli: &Cli, client: &Client, stop: &CancellationToken) -> Result<Exit> {
    match &cli.command {
        Command::Run { job, new, force, no_wait } => {
            let queued =
                client.tell("POST /executions", &Submission { new: *new, force: *force, ..submission(job)? })?;
            return follow(cli, client, queued, *no_wait, stop);
        }
        Command::Restart { id, parameters, force, no_wait } => {
            let parameters = by_name(parameters)?;
            return follow(
                cli,
                client,
                client.tell(&format!("POST /executions/{id}/restart"), &Restart { parameters, force: *force })?,
                *no_wait,
                stop,
            );
        }
        Command::Stop { id, no_wait } => {
            let (mut report, began) =
                (client.tell::<Report>(&format!("POST /executions/{id}/stop"), &json!({}))?, Instant::now());
            while !no_wait && report.execution.course.status.is_running() && began.elapsed().as_secs() < 60 {
                std::thread::sleep(Duration::from_millis(50));
                report = client.ask(&format!("GET /executions/{id}"))?;
            }
            cli.print(&report, render::summary)?;
        }
        Command::Abandon { id } => {
            cli.print(&client.tell(&format!("POST /executions/{id}/abandon"), &json!({}))?, render::summary)?
        }
        Command::List { job, limit } => {
            let job = job.as_ref().map_or_default(|job| format!("&job={}", part(job)));
            cli.print(
                &client.ask::<Vec<Execution>>(&format!("GET /executions?limit={limit}{job}"))?[..],
                render::executions,
            )?;
        }
        Command::Show { id } => cli.print(&client.ask(&format!("GET /executions/{id}"))?, render::details)?,
        Command::Logs { id } => {
            cli.print(&client.ask::<Vec<LogEntry>>(&format!("GET /executions/{id}/logs"))?[..], render::log)?
        }
        Command::Rejects { id } => {
            let mut printer = render::RejectPrinter::new(cli.json);
            // A pager can block the output for longer than the server's `idle-timeout`.
            let mut download = tempfile::spooled_tempfile(1 << 20);
            io::copy(&mut client.send(&format!("GET /executions/{id}/rejects"), || Ok(()))?, &mut download)?;
            download.rewind()?;
            for line in BufReader::new(download).lines() {
                if let line @ [b'{', ..] = line?.trim_end_matches(',').as_bytes() {
                    printer.print(&serde_json::from_slice(line)?)?;
                }
            }
            printer.end()?;
        }
        Command::Purge { older_than } => {
            cli.print(&client.tell("POST /purge", &json!({ "older_than": older_than.to_string() }))?, render::purged)?
        }
        Command::Check(job) => cli.print(&client.tell("POST /check", &submission(job)?)?, render::checked)?,
        Command::Preview { job, items } => {
            let previews: Vec<Preview> =
                client.tell("POST /preview", &Submission { items: Some(*items), ..submission(job)? })?;
            return super::show_previews(cli, &previews);
        }
        Command::Swap { id: None, plugin } => {
            cli.print(&client.tell(&format!("PUT /plugins/{}/default", part(plugin)), &json!({}))?, render::pushed)?
        }
        Command::Swap { id: Some(id), plugin } => cli.print(
            &client.tell(&format!("POST /executions/{id}/swap"), &json!({ "plugin": plugin }))?,
            render::swapped,
        )?,
        Command::Plugin(command) => return plugins(cli, client, command),
        Command::Hosting(command) => hosting::dispatch(cli, client, command)?,
        Command::Import { .. } | Command::Kit(_) | Command::Serve { .. } | Command::Worker(_) => {
            bail!("this command is not for a server")
        }
    }
    Ok(Exit::Completed)
}

fn plugins(cli: &Cli, client: &Client, command: &PluginCommand) -> Result<Exit> {
    match command {
        PluginCommand::Inspect { plugin } => {
            cli.print(&client.ask(&format!("GET /plugins/{}", part(plugin)))?, plugin::inspected)?
        }
        PluginCommand::List { name } => {
            let query = name.as_ref().map_or_default(|name| format!("?name={}", part(name)));
            cli.print(&client.ask::<Vec<Pushed>>(&format!("GET /plugins{query}"))?[..], plugin::versions)?;
        }
        PluginCommand::Push { plugin, no_default } => {
            let line = format!("POST /plugins?default={}", !no_default);
            let pushed = match plugin.starts_with("oci://") {
                true => client.tell(&format!("{line}&from={}", part(plugin)), &json!({}))?,
                false => client.upload(&line, plugin.as_ref())?,
            };
            cli.print(&pushed, render::pushed)?;
        }
        PluginCommand::Test(Test { from: Some(id), subject, .. }) => {
            let trials = client.tell(&format!("POST /executions/{id}/replay"), &json!({ "plugin": subject }))?;
            return plugin::report(cli, trials, Some(*id));
        }
        _ => bail!("this command is not for a server"),
    }
    Ok(Exit::Completed)
}

/// A job file is sent as it is. Any other name is that of a published job.
fn submission(arguments: &JobArguments) -> Result<Submission> {
    let request = arguments.request();
    let is_file = request.job.extension().is_some_and(|extension| extension == "toml" || extension == "xml")
        && request.job.is_file();
    let job = if is_file { request.job.file_name().map_or(&*request.job, Path::new) } else { &request.job };
    let parameters = by_name(&request.parameters)?;
    let text = is_file.then(|| std::fs::read_to_string(&request.job)).transpose()?;
    Ok(Submission { job: job.display().to_string(), text, parameters, ..Submission::default() })
}

/// Waits for the end, through any restarts that the server makes by itself.
fn follow(cli: &Cli, client: &Client, queued: Queued, no_wait: bool, stop: &CancellationToken) -> Result<Exit> {
    if no_wait {
        return cli
            .print(&queued, |queued| format!("execution {} is queued\n", queued.execution))
            .map(|()| Exit::Completed);
    }
    let (mut id, mut meter, began) = (queued.execution, Meter::default(), Instant::now());
    let (mut answered, mut is_stopping, mut told) = (began, false, false);
    loop {
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(500)));
        if stop.is_cancelled() && !is_stopping {
            is_stopping = client.tell::<Report>(&format!("POST /executions/{id}/stop"), &json!({})).is_ok();
        }
        let report: Report = match client.ask(&format!("GET /executions/{id}")) {
            Err(error) if error.is::<Refusal>() || answered.elapsed() > PATIENCE => {
                cli.report_error("UNKNOWN", &error.context(format!("execution {id} may still be running")));
                return Ok(Exit::Failed);
            }
            Err(_) => continue,
            Ok(report) => report,
        };
        answered = Instant::now();
        match (report.execution.course.status, report.resumed_as) {
            (_, Some(next)) => id = next,
            (Status::Queued, _) if began.elapsed().as_secs() > 2 && !std::mem::replace(&mut told, true) => {
                let cause = if report.lacks_worker {
                    "as no worker is alive"
                } else {
                    "for the tenant's quota or for a server or worker to be free"
                };
                say(&format!("execution {id} waits in the queue, {cause}"));
            }
            (status, _) if status.is_running() => show_progress(client, id, &mut meter),
            _ => {
                drop(meter);
                return Ok(conclude(cli, &report));
            }
        }
    }
}

fn show_progress(client: &Client, id: ExecutionId, meter: &mut Meter) {
    let samples = Meter::is_shown().then(|| client.ask::<Vec<Sample>>(&format!("GET /executions/{id}/progress")).ok());
    samples.flatten().and_then(|mut samples| samples.pop()).iter().for_each(|sample| meter.show(&sample.progress));
}
