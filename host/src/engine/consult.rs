//! A plugin that is asked something, outside any chunk.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use batchbox_items::{Error, PartitionOutcome};
use tokio_util::sync::CancellationToken;

use super::checkpoint::Checkpoint;
use super::workers::Crew;
use super::{Run, Step, Use, outcome, with_kind};
use crate::capability::Grants;
use crate::capability::files::{Files, InputFile, Inputs};
use crate::capability::secrets::Secrets;
use crate::capability::sql::Access;
use crate::capability::step::{Partition, StepView};
use crate::lock;
use crate::repository::{Ending, Published};
use crate::sandbox::{Calls, Instance, Lease, Reducer, Role};

/// Among the `needs` of a reducer, this makes it the reducer of the processor that the same component exports.
const PROCESSOR_STATES: &str = "processor-states";

pub struct Consultant<C: Calls> {
    label: String,
    instance: Lease<C>,
    step: StepView,
    secrets: Secrets,
}

impl<C: Calls> Consultant<C> {
    /// It logs under `name`, and can read its inputs and its database, but change neither.
    pub fn open(plugin: &Use, run: &Run, name: &str, partition: Option<Partition>) -> Result<Self> {
        let inputs = plugin.files().and_then(|paths| InputFile::note_all(&paths));
        let inputs = inputs.map_err(with_kind).with_context(|| plugin.to_string())?;
        run.destinations.record_reads(inputs.iter().map(|input| &input.path));
        Self::open_on(plugin, inputs, run, name, partition)
    }

    pub fn open_on(
        plugin: &Use,
        inputs: Arc<[InputFile]>,
        run: &Run,
        name: &str,
        partition: Option<Partition>,
    ) -> Result<Self> {
        let label = plugin.to_string();
        let log = run.log_of(plugin, name, partition.as_ref());
        let step = StepView {
            stop: run.stop.clone(),
            partition,
            identity: format!("{} {name} {label}", run.owned.instance.token).into(),
            ..StepView::default()
        };
        let files = Files { inputs: Arc::new(Mutex::new(Inputs::new(inputs, BTreeMap::new(), false))), output: None };
        let sql = plugin.database.as_ref().map(|grant| Access::new(run.pool(grant, name), grant.values.clone(), None));
        // Planning can take long, and nothing is lost if a stop cuts it short.
        let plans = matches!(plugin.role, Role::Reader | Role::Partitioner);
        let interrupt = if plans { run.stop.clone() } else { CancellationToken::new() };
        let instance = plugin.plugin.instantiate(
            Grants { files, log, sql, step: step.clone(), outside: plugin.outside.clone() },
            plugin.limits,
            interrupt,
        );
        let mut consultant = Self {
            instance: instance.map_err(with_kind).context(label.clone())?,
            label,
            step,
            secrets: plugin.outside.secrets.clone(),
        };
        consultant.call(|instance| instance.open(&plugin.settings.to_string(), None))?;
        Ok(consultant)
    }

    pub fn call<T>(&mut self, call: impl FnOnce(&mut Instance<C>) -> Result<T, Error>) -> Result<T> {
        call(&mut self.instance)
            .map_err(|error| with_kind(self.secrets.hide_in(error)))
            .with_context(|| self.label.clone())
    }

    pub fn published(&self) -> Published {
        lock(&self.step.published).as_ref().clone()
    }
}

/// Lets each processor whose reducer needs [`PROCESSOR_STATES`] check its states of all partitions together.
///
/// The reducer is opened with the processor's settings, in which a value that depends on the partition is null. Each
/// partition has the processor's settings there as its `values`, and the processor's last state as its only state.
pub fn reduce_processor_states(step: &Step, crew: &Crew, endings: &[Ending], checkpoints: &[Checkpoint]) -> Result<()> {
    for (index, plugin) in step.plugins.iter().enumerate() {
        let is_stateful_processor = plugin.role == Role::Processor && !plugin.description.stateless;
        if !is_stateful_processor || !plugin.plugin.roles().any(|role| role == Role::Reducer) {
            continue;
        }
        let description = plugin.plugin.describe(Role::Reducer, plugin.limits).map_err(with_kind);
        if !description.with_context(|| plugin.to_string())?.needs.iter().any(|need| need == PROCESSOR_STATES) {
            continue;
        }
        let partitions = crew.prepared.parts.iter().enumerate().map(|(number, part)| {
            let checkpoint = &checkpoints[number];
            PartitionOutcome {
                number: number as u32,
                values: part.step.plugins[index].settings.to_string(),
                outcome: outcome(&step.name, &endings[number], checkpoint.totals, &checkpoint.published()),
                states: vec![checkpoint.stages[index].state.as_deref().map(str::to_owned)],
            }
        });
        let mut reducer = Consultant::<Reducer>::open(plugin, crew.run, &step.name, None)?;
        reducer.call(|reducer| reducer.reduce(partitions.collect()))?;
    }
    Ok(())
}
