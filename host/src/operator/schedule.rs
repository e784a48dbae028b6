//! Running a tenant's job by the calendar.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::calendar::Calendar;
use super::launch::{Plan, Unfinished};
use super::load::Values;
use super::{ExecutionId, Intent, Operator, Request};
use crate::Denial;
use crate::refusal::refuse;
use crate::repository::{Firing, Parameters, StoredSchedule, has_failed};

const MAX_SCHEDULES: usize = 1000;

/// The limit on a rule as JSON. A server reads the rules of all due schedules at once.
const MAX_RULE_BYTES: usize = 16 << 10;

/// A time that is taken up later than this has been missed.
const GRACE: SignedDuration = SignedDuration::from_secs(60);

/// How long a time whose job cannot start waits for its next try.
const RETRY: std::time::Duration = std::time::Duration::from_secs(5);

/// It is stored as JSON, so its fields are a released format.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A published job. If it has the parameters `date` or `time`, they get the time that is scheduled.
    pub job: String,
    /// Five fields, or six with the seconds first.
    pub cron: String,
    /// As in `Europe/Berlin`.
    #[serde(default = "utc")]
    pub zone: String,
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
    #[serde(default)]
    pub missed: Missed,
    #[serde(default)]
    pub overlap: Overlap,
}

fn utc() -> String {
    "UTC".to_owned()
}

/// Which of the times that have passed get a run.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    #[default]
    All,
    Latest,
    None,
}

/// What happens when the last run has not ended.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    #[default]
    Wait,
    Skip,
    Allow,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    pub name: String,
    pub rule: Rule,
    #[schemars(with = "Option<String>")]
    pub next: Option<Timestamp>,
    /// The last that it has started.
    pub execution: Option<ExecutionId>,
    /// Why its last time started none, or its next waits.
    pub problem: Option<String>,
}

impl Schedule {
    fn of(StoredSchedule { name, rule, next, execution, problem, .. }: StoredSchedule) -> Result<Self> {
        Ok(Self { name, rule: serde_json::from_str(&rule)?, next, execution, problem })
    }
}

impl Operator {
    pub async fn schedules(&self) -> Result<Vec<Schedule>> {
        self.repository().await?.schedules().await?.into_iter().map(Schedule::of).collect()
    }

    pub async fn set_schedule(&self, name: &str, rule: Rule) -> Result<Schedule> {
        let schedules = self.schedules().await?;
        let rule_json = serde_json::to_string(&rule)?;
        if !(1..=100).contains(&name.len()) || name.contains(char::is_control) {
            refuse!("a schedule's name is one line of up to 100 bytes");
        } else if rule_json.len() > MAX_RULE_BYTES {
            refuse!(TooLarge: "a schedule with its parameters may have {} KiB at most", MAX_RULE_BYTES >> 10);
        } else if schedules.iter().filter(|other| other.name != name).count() >= MAX_SCHEDULES {
            refuse!(TooMany: "a tenant may have {MAX_SCHEDULES} schedules at most");
        }
        let earlier = schedules.iter().find(|schedule| schedule.name == name);
        let keeps_position =
            earlier.is_some_and(|earlier| earlier.rule.cron == rule.cron && earlier.rule.zone == rule.zone);
        if !keeps_position
            && rule.missed != Missed::None
            && let Some(due) = earlier.and_then(|earlier| earlier.next)
            && Timestamp::now().duration_since(due) > GRACE
        {
            refuse!(
                "the schedule {name} has not run for {due} yet, and another `cron` or `zone` would drop that time; \
                 let it run first, or drop it with `schedule remove {name}`"
            );
        }
        let calendar = Calendar::new(&rule.cron, &rule.zone)?;
        let next =
            calendar.after(Timestamp::now()).with_context(|| format!("`{}` names no time to come", rule.cron))?;
        let (request, _) = self.request_at(&rule, &calendar, next).await?;
        self.load(&request, Parameters::new(), Values::Required).await?.job?;
        Schedule::of(self.repository().await?.set_schedule(name, &rule_json, next, keeps_position).await?)
    }

    pub async fn remove_schedule(&self, name: &str) -> Result<Schedule> {
        Schedule::of(self.repository().await?.remove_schedule(name).await?)
    }

    /// Unless the time names its instance, a job gets a new one for each.
    async fn request_at(&self, rule: &Rule, calendar: &Calendar, due: Timestamp) -> Result<(Request, Intent)> {
        let mut request = Request { job: rule.job.clone().into(), text: None, parameters: Vec::new() };
        let (read, mut intent) = (self.job_file(&request).await?, Intent::New);
        let file = self.with_host(|_| read()).await?;
        let date = calendar.date(due);
        for (name, time) in [("date", date.to_string()), ("time", due.to_string())] {
            let Some(is_identifying) = file.is_identifying(name) else { continue };
            if rule.parameters.contains_key(name) {
                refuse!("the schedule gives `{name}` itself, as the time that is scheduled");
            }
            request.parameters.push((name.to_owned(), time));
            intent = if is_identifying { Intent::Plain } else { intent };
        }
        request.parameters.extend(rule.parameters.clone());
        Ok((request, intent))
    }

    async fn plan_at(&self, rule: &Rule, calendar: &Calendar, due: Timestamp) -> Result<Plan> {
        let (request, intent) = self.request_at(rule, calendar, due).await?;
        match self.plan_run(&request, intent).await.map_err(anyhow::Error::downcast) {
            Err(Ok(Unfinished { is_abandoned: true, .. })) => self.plan_run(&request, Intent::Forced).await,
            Err(Ok(Unfinished { latest, database, .. })) => {
                refuse!(
                    "execution {latest} has committed some of its rows to the database {database}; restart or abandon it"
                )
            }
            Err(Err(error)) => Err(error),
            Ok(plan) => Ok(plan),
        }
    }

    /// Deals with one time of a schedule that is due, unless that must wait. Any number of hosts may try at once.
    pub async fn fire(&self, stored: StoredSchedule, now: Timestamp) -> Result<()> {
        let (Schedule { name, rule, next, execution, problem }, repository) =
            (Schedule::of(stored)?, self.repository().await?);
        let (calendar, due) = (Calendar::new(&rule.cron, &rule.zone)?, next.context("it has no next time")?);
        let mut firing = Firing { schedule: name.clone(), due, next: calendar.after(due) };
        let is_busy = match execution.filter(|_| rule.overlap != Overlap::Allow) {
            // History may have been purged since.
            Some(id) => match repository.execution(id).await {
                Err(error) if error.is::<Denial>() => false,
                found => repository.latest_of(found?.instance).await?.course.status.is_running(),
            },
            None => false,
        };
        let is_superseded = firing.next.is_some_and(|next| next <= now);
        let outcome = match (rule.missed, rule.overlap) {
            (_, Overlap::Wait) if is_busy => return Ok(()),
            _ if is_busy => Err(anyhow!("its last run has not ended")),
            (Missed::None, _) if now.duration_since(due) > GRACE => {
                firing.next = calendar.after(now.checked_sub(GRACE)?).max(firing.next);
                Err(anyhow!("it was missed, as were any others before {}", now.checked_sub(GRACE)?))
            }
            (Missed::Latest, _) if is_superseded => {
                firing.next = calendar.latest(now).max(firing.next);
                Err(anyhow!("it was missed, as were any others before the latest"))
            }
            _ => match self.plan_at(&rule, &calendar, due).await {
                Ok(plan) => self.enqueue(plan, Some(&firing)).await,
                // The cause may pass, or be mended, so the time is kept.
                Err(error) if !has_failed(&error) => {
                    let why = format!("waits to run {} for {due}: {error:#}", rule.job);
                    if problem.as_ref() != Some(&why) {
                        repository.advance_alone(&Firing { next: Some(due), ..firing }, &why).await?;
                    }
                    tokio::time::sleep(RETRY).await;
                    return Ok(());
                }
                Err(error) => Err(error),
            },
        };
        let did = match outcome {
            Ok(id) => format!("queued {} for {due} as execution {id}", rule.job),
            // Neither a full queue nor a fault of the repository is a reason to lose the time.
            Err(error) if matches!(error.downcast_ref(), Some(Denial::TooMany(_))) => return Ok(()),
            Err(error) if has_failed(&error) => return Err(error),
            Err(error) => {
                let did = format!("did not run {} for {due}: {error:#}", rule.job);
                if !repository.advance_alone(&firing, &did).await? {
                    return Ok(());
                }
                did
            }
        };
        repository.audit(&format!("schedule {name}"), &did).await
    }
}
