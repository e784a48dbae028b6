//! Running a job in the foreground: signals, progress, and what to do next.

use std::io::IsTerminal;

use anyhow::Result;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::arguments::Cli;
use super::text::{printable_lines, say};
use super::{Exit, render};
use crate::Refusal;
use crate::operator::{Operator, Progress, Report, Running, Status};

/// Ctrl-C and SIGTERM stop the job at a commit. A second Ctrl-C exits at once, which is as safe as
/// any crash.
pub fn stop_on_signals() -> Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = CancellationToken::new();
    tokio::spawn({
        let stop = stop.clone();
        async move {
            tokio::select! {
                _ = interrupt.recv() => tracing::info!("stopping at a commit; press Ctrl-C again to exit now"),
                _ = terminate.recv() => {}
            }
            stop.cancel();
            interrupt.recv().await;
            std::process::exit(130);
        }
    });
    Ok(stop)
}

pub async fn execute(cli: &Cli, operator: &Operator, launch: impl Future<Output = Result<Running>>) -> Result<Exit> {
    let stop = stop_on_signals()?;
    let running = launch.await?;
    let mut meter = Meter::default();
    let finished = running.finish(stop, |progress| meter.show(progress)).await;
    drop(meter);
    let report = match async { operator.report(finished?).await }.await {
        Err(error) if !error.is::<Refusal>() => {
            cli.report_error("FAILED", &error);
            return Ok(Exit::Failed);
        }
        report => report?,
    };
    Ok(conclude(cli, &report))
}

/// Tells how an execution has ended, and what to do next.
pub fn conclude(cli: &Cli, report: &Report) -> Exit {
    // The exit code says how the job ended, even if nobody is left to read this.
    _ = cli.print(report, render::summary);

    let (id, course) = (report.execution.id, &report.execution.course);
    let skipped: i64 = report.totals.iter().map(|step| step.counts.skipped).sum();
    for warning in &report.warnings {
        say(render::format_warning(warning).trim_end());
    }
    if skipped > 0 && !cli.json {
        say(&format!("{} skipped; to see why: {}", HumanCount(skipped as u64), cli.command_for("rejects", id)));
    }
    if let Some(error) = &course.error {
        say(&format!("error: {}", printable_lines(error)));
    }
    if course.status != Status::Completed && report.execution.restartable {
        say(&format!("to resume: {}", cli.command_for("restart", id)));
    }
    match course.status {
        Status::Completed => Exit::Completed,
        Status::Stopped => Exit::Stopped,
        _ => Exit::Failed,
    }
}

/// The progress line, which only a terminal gets.
#[derive(Default)]
pub struct Meter {
    /// The step's bar, and its progress when the bar appeared.
    shown: Option<(ProgressBar, Progress)>,
}

impl Meter {
    pub fn is_shown() -> bool {
        std::io::stderr().is_terminal()
    }

    pub fn show(&mut self, progress: &Progress) {
        if !Self::is_shown() {
            return;
        }
        self.shown.take_if(|(_, first)| first.step != progress.step);
        let (bar, first) = self.shown.get_or_insert_with(|| {
            let template = match progress.bytes_total {
                0 => "{prefix} {spinner} {msg}",
                _ => "{prefix} [{bar:30}] {percent}%, {msg}, {eta} left",
            };
            let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
            let bar = ProgressBar::new(progress.bytes_total).with_style(style).with_prefix(progress.step.clone());
            let bar = bar.with_position(progress.bytes_done).with_finish(indicatif::ProgressFinish::AndClear);
            bar.reset_eta();
            (bar, progress.clone())
        });
        let rate = (progress.read - first.read) as f64 / bar.elapsed().as_secs_f64();
        bar.set_message(format!("{} read, {}/s", HumanCount(progress.read as u64), HumanCount(rate as u64)));
        bar.set_position(progress.bytes_done);
    }
}
