//! Compares the `equals` totals of a partitioned step, once all partitions have finished.

use batchbox_sdk::plugin::{Control, Plugin};
use batchbox_sdk::serde_json::{self, Value as Json};
use batchbox_sdk::{Error, PartitionOutcome, Result};

use crate::Settings;
use crate::totals::Running;

pub struct StepTotals {
    /// The processor's settings, with null for each value that depends on the partition.
    step_settings: Json,
}

impl Plugin for StepTotals {
    type Settings = Json;
    type State = ();
    const NEEDS: &'static [&'static str] = &["processor-states"];

    fn open(step_settings: Json, _: Option<()>) -> Result<Self> {
        Ok(Self { step_settings })
    }
}

impl StepTotals {
    /// Whether the total at `index` has one `equals` for the whole step, and not one from each partition's values.
    fn is_step_total(&self, index: usize) -> bool {
        !self.step_settings["totals"][index]["equals"].is_null()
    }
}

impl Control<Vec<PartitionOutcome>, Option<String>> for StepTotals {
    fn answer(&mut self, partitions: Vec<PartitionOutcome>) -> Result<Option<String>> {
        let mut step_totals: Vec<Running> = Vec::new();
        for (position, partition) in partitions.iter().enumerate() {
            let Settings { totals, .. } = serde_json::from_str(&partition.values)?;
            let partition_totals: Vec<Running> = partition.state(0)?.unwrap_or_default();
            Running::check_count(&partition_totals, &totals)?;
            step_totals.resize_with(step_totals.len().max(totals.len()), Running::default);
            for (index, total) in totals.iter().enumerate().filter(|(_, total)| total.has_equals()) {
                if !self.is_step_total(index) {
                    total.finish(&partition_totals[index]).map_err(|error| Error {
                        message: format!("in partition {}, {}", partition.number, error.message),
                        ..error
                    })?;
                    continue;
                }
                step_totals[index].merge(&partition_totals[index])?;
                if position + 1 == partitions.len() {
                    total.finish(&step_totals[index])?;
                }
            }
        }
        Ok(None)
    }
}
