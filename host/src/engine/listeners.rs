//! Telling listeners what happens.

use std::sync::Mutex;

use anyhow::{Result, ensure};
use batchbox_items::Event;

use super::consult::Consultant;
use super::{Run, Use, outcome};
use crate::lock;
use crate::repository::{Counts, Ending, Published, Status};
use crate::sandbox::{Instance, Listener};

const EVENTS: [&str; 8] =
    ["before-job", "after-job", "before-step", "after-step", "before-chunk", "after-chunk", "skip", "retry"];

/// Those of a job or a step, in file order, each with the events that it wants.
#[derive(Default)]
pub struct Listeners(Vec<(Vec<String>, Mutex<Consultant<Listener>>)>);

/// How a job or a step has ended, with what it leaves behind.
#[derive(Clone)]
pub struct Summary {
    pub ending: Ending,
    pub counts: Counts,
    pub published: Published,
}

impl From<Ending> for Summary {
    fn from(ending: Ending) -> Self {
        Self { ending, counts: Counts::default(), published: Published::new() }
    }
}

impl Listeners {
    /// Does `work` between the events `before-SCOPE` and `after-SCOPE`. If a listener fails before,
    /// the work is not done.
    pub fn around(plugins: &[Use], run: &Run, scope: &str, name: &str, work: impl FnOnce(&Self) -> Summary) -> Summary {
        let mut listeners = Self::default();
        let event = |when: &str, summary: &Summary| {
            let outcome = outcome(name, &summary.ending, summary.counts, &summary.published);
            Event { kind: format!("{when}-{scope}"), outcome, ..Event::default() }
        };
        let opened = plugins.iter().try_for_each(|plugin| listeners.open(plugin, run, name));
        let told = opened.and_then(|()| {
            listeners.tell(&format!("before-{scope}"), || event("before", &Ending::new(Status::Started).into()))
        });
        let mut summary = told.map_or_else(|error| Ending::failed(error).into(), |()| work(&listeners));

        for listener in listeners.wanting(&format!("after-{scope}")) {
            match run
                .write([])
                .and_then(|()| lock(listener).call(|listener| listener.notify(&event("after", &summary))))
            {
                Ok(exit_status) => summary.ending.exit_status = exit_status.unwrap_or(summary.ending.exit_status),
                Err(error) => summary.ending = summary.ending.and_failed(error),
            }
        }
        summary.published.extend(listeners.0.iter().flat_map(|(_, listener)| lock(listener).published()));
        summary
    }

    fn open(&mut self, plugin: &Use, run: &Run, name: &str) -> Result<()> {
        // What a listener hears of has happened for good.
        run.write([])?;
        let mut listener = Consultant::open(plugin, run, name, None)?;
        let events = listener.call(Instance::events)?;
        for event in &events {
            ensure!(
                EVENTS.contains(&event.as_str()),
                "{plugin} wants `{event}`, but the events are {}",
                EVENTS.join(", ")
            );
        }
        self.0.push((events, Mutex::new(listener)));
        Ok(())
    }

    /// The event is made only if somebody wants it. The first error ends the round.
    pub fn tell(&self, kind: &str, event: impl FnOnce() -> Event) -> Result<()> {
        let event = std::cell::LazyCell::new(event);
        self.wanting(kind)
            .into_iter()
            .try_for_each(|listener| lock(listener).call(|listener| listener.notify(&event)).map(drop))
    }

    /// Afters go in reverse, so that listeners nest.
    fn wanting(&self, kind: &str) -> Vec<&Mutex<Consultant<Listener>>> {
        let wanting =
            self.0.iter().filter(|(events, _)| events.iter().any(|event| event == kind)).map(|(_, listener)| listener);
        if kind.starts_with("after-") { wanting.rev().collect() } else { wanting.collect() }
    }
}
