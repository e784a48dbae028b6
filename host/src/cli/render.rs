//! Results, for a person.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use indicatif::HumanCount;
use jiff::{Timestamp, Unit};

use super::text::{printable, table};
use crate::operator::{Checked, Counts, Course, Execution, LogEntry, Preview, Pushed, Reject, Report, Swapped};

const COUNTS: [&str; 6] = ["READ", "WRITTEN", "FILTERED", "SKIPPED", "COMMITS", "ROLLBACKS"];

fn counts(counts: &Counts) -> impl Iterator<Item = String> {
    let Counts { read, written, filtered, skipped, commits, rollbacks } = *counts;
    [read, written, filtered, skipped, commits, rollbacks].into_iter().map(|count| HumanCount(count as u64).to_string())
}

fn status(course: &Course) -> String {
    let status = course.status.to_string();
    if course.exit_status == status { status } else { format!("{status} ({})", printable(&course.exit_status)) }
}

fn started(course: &Course) -> String {
    course.started.map(|time| format!("{time:.0}")).unwrap_or_default()
}

fn took(course: &Course) -> String {
    let Some(started) = course.started else { return String::new() };
    let took = course.ended.unwrap_or_else(Timestamp::now).duration_since(started);
    match took.as_secs() {
        ..60 => format!("{:.3}s", took.as_secs_f64()),
        _ => format!("{:#}", took.round(Unit::Second).unwrap_or(took)),
    }
}

fn parameters(execution: &Execution) -> String {
    execution.parameters.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

pub fn summary(report: &Report) -> String {
    overview(report, false)
}

fn overview(report: &Report, with_partitions: bool) -> String {
    let Execution { id, job, course, .. } = &report.execution;
    let headline = format!("{job}: execution {id} is {} after {}\n", status(course), took(course));
    if report.steps.is_empty() {
        return headline;
    }
    let row = |name: String, course: &Course, done: &Counts| {
        [name, status(course)].into_iter().chain(counts(done)).chain([took(course)]).collect()
    };
    let rows = report.steps.iter().flat_map(|step| {
        let partitions = step.partitions.iter().filter(|_| with_partitions);
        let partitions = partitions.map(|partition| {
            let worker = partition.worker.as_ref().map_or_default(|worker| format!(" on {worker}"));
            row(format!("  partition {}{worker}", partition.number), &partition.course, &partition.counts)
        });
        [row(step.name.clone(), &step.course, &step.counts)].into_iter().chain(partitions)
    });
    headline + &table(&[&["STEP", "STATUS"][..], &COUNTS, &["TIME"]].concat(), rows)
}

pub fn details(report: &Report) -> String {
    let execution = &report.execution;
    let facts = [
        ("instance", Some(execution.instance.to_string())),
        ("job file", Some(execution.job_file.display().to_string())),
        ("parameters", Some(parameters(execution)).filter(|text| !text.is_empty())),
        ("started", Some(started(&execution.course))),
        ("error", execution.course.error.clone()),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some(format!("{name:<12}{}\n", printable(&value?))));
    let warnings = report.warnings.iter().map(|warning| format!("{:<12}{}\n", "warning", printable(warning)));
    let totals = report.totals.iter().map(|step| [step.name.clone()].into_iter().chain(counts(&step.counts)).collect());
    let plugins = report.steps.iter().flat_map(|step| {
        // Only a swap makes partitions differ.
        let is_mixed = step.plugins.iter().enumerate().any(|(index, plugin)| plugin.stage != index);
        let partitions = step.partitions.iter().filter(move |_| is_mixed);
        let partitions = partitions.map(|partition| (format!("  partition {}", partition.number), &partition.plugins));
        [(step.name.clone(), &step.plugins)].into_iter().chain(partitions).flat_map(|(part, plugins)| {
            plugins.iter().map(move |plugin| {
                let (name, digest) = (format!("{} {}", plugin.name, plugin.version), format!("{:.19}", plugin.digest));
                let chunks =
                    plugin.first_chunk.zip(plugin.last_chunk).map(|(first, last)| format!("{first} to {last}"));
                vec![part.clone(), plugin.role.clone(), name, digest, chunks.unwrap_or_default()]
            })
        })
    });
    let totals = table(&[&["INSTANCE TOTALS"][..], &COUNTS].concat(), totals);
    let published = report.steps.iter().flat_map(|step| {
        step.published
            .iter()
            .map(|(name, value)| vec![step.name.clone(), name.clone(), format!("{:.100}", value.to_string())])
    });
    let published = published.clone().next().map(|_| table(&["STEP", "PUBLISHED", "VALUE"], published));
    let plugins = table(&["STEP", "ROLE", "PLUGIN", "DIGEST", "CHUNKS"], plugins);
    let sections =
        [overview(report, true), facts.chain(warnings).collect(), totals].into_iter().chain(published).chain([plugins]);
    sections.collect::<Vec<_>>().join("\n")
}

pub fn executions(executions: &[Execution]) -> String {
    let row = |execution: &Execution| {
        let Execution { id, instance, job, course, .. } = execution;
        vec![
            id.to_string(),
            instance.to_string(),
            job.clone(),
            status(course),
            started(course),
            took(course),
            parameters(execution),
        ]
    };
    table(&["ID", "INSTANCE", "JOB", "STATUS", "STARTED", "TIME", "PARAMETERS"], executions.iter().map(row))
}

pub fn log(entries: &[LogEntry]) -> String {
    let line = |LogEntry { step, source, line }: &LogEntry| {
        printable(&format!("{:.3} {:<5} {step}, {source}: {}", line.time, line.level.to_string(), line.message)) + "\n"
    };
    entries.iter().map(line).collect()
}

pub fn reject(reject: &Reject) -> String {
    let Reject { step, source, stage, kind, message, content, .. } = reject;
    format!(
        "{}\n    {}\n",
        printable(&format!("{source}: {message} [{kind}] (step {step}, {stage})")),
        printable(content.get())
    )
}

pub fn format_warning(warning: &str) -> String {
    format!("warning: {}\n", printable(warning))
}

pub fn checked(checked: &Checked) -> String {
    let warnings = checked.warnings.iter().map(|warning| format_warning(warning));
    warnings.chain([format!("{} is valid; its steps: {}\n", checked.job, checked.steps.join(", "))]).collect()
}

pub fn previews(previews: &[Preview]) -> String {
    let preview = |Preview { step, stage, items, failures, warnings, error, .. }: &Preview| {
        let cell = |value: &serde_json::Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let tables = items.chunk_by(|a, b| a.keys().eq(b.keys())).map(|alike| {
            let header: Vec<_> = alike[0].keys().map(String::as_str).collect();
            table(&header, alike.iter().map(|item| item.values().map(cell).collect()))
        });
        let note = error
            .as_ref()
            .map(|error| format!("not shown: {}\n", printable(error)))
            .or(items.is_empty().then(|| "no items\n".to_owned()));
        [format!("step {step}, after the {}:\n", printable(stage))]
            .into_iter()
            .chain(tables)
            .chain(failures.iter().map(reject))
            .chain(warnings.iter().map(|warning| format_warning(warning)))
            .chain(note)
            .collect::<String>()
    };
    previews.iter().map(preview).collect::<Vec<_>>().join("\n")
}

pub fn pushed(Pushed { name, version, digest, default, .. }: &Pushed) -> String {
    format!("{name}@{version} ({digest}) is {}\n", if *default { "the default" } else { "stored" })
}

pub fn swapped(Swapped { execution, name, version, digest, in_use }: &Swapped) -> String {
    let when = if *in_use { "now uses" } else { "will check and use, at its next commit or when it is restarted," };
    printable(&format!("execution {execution} {when} {name} {version} ({digest:.19})")) + "\n"
}

pub fn purged(result: &serde_json::Value) -> String {
    format!("instances purged: {}\n", result["purged"])
}

/// There may be millions, so they are printed as they come.
pub struct RejectPrinter {
    out: BufWriter<io::Stdout>,
    /// In JSON, what stands before the next.
    before: Option<&'static str>,
}

impl RejectPrinter {
    pub fn new(is_json: bool) -> Self {
        Self { out: BufWriter::new(io::stdout()), before: is_json.then_some("[") }
    }

    pub fn print(&mut self, reject: &Reject) -> Result<()> {
        match &mut self.before {
            Some(before) => {
                Ok(write!(self.out, "{}\n{}", std::mem::replace(before, ","), serde_json::to_string(reject)?)?)
            }
            None => Ok(self.out.write_all(self::reject(reject).as_bytes())?),
        }
    }

    pub fn end(mut self) -> Result<()> {
        if let Some(before) = self.before {
            writeln!(self.out, "{}]", if before == "[" { "[" } else { "\n" })?;
        }
        Ok(self.out.flush()?)
    }
}
