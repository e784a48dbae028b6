//! The standard `validate` processor. `docs/processors.md` is its manual.

mod reducer;
mod totals;

use std::collections::BTreeMap;

use batchbox_formats::rules::{Rule, Rules};
use batchbox_sdk::plugin::{Plugin, Processor};
use batchbox_sdk::serde::Serialize;
use batchbox_sdk::{Chunk, DateOrder, DecimalMark, Failure, Notation, Processed, Result, When, export, settings, step};

use reducer::StepTotals;
use totals::{Running, Total};

export!(processor: Validate, name = "validate");
export!(reducer: StepTotals, name = "validate");

#[settings]
#[derive(Default)]
#[serde(default)]
#[schemars(extend("stateless-without" = ["totals"]))]
struct Settings {
    /// What each field must be like.
    rules: BTreeMap<String, Rule>,
    /// The items that the rules are for. By default, all.
    when: When,
    /// Counts and sums that must come to what the input says.
    totals: Vec<Total>,
    /// The character before the decimals, where `1,213` or `1.213` could mean two numbers.
    decimal_mark: Option<DecimalMark>,
    /// Whether `03/04/2027` starts with the day or the month.
    date_order: Option<DateOrder>,
}

struct Validate {
    settings: Settings,
    rules: Rules,
    running: Vec<Running>,
}

impl Plugin for Validate {
    type Settings = Settings;
    type State = Vec<Running>;

    fn open(mut settings: Settings, running: Option<Vec<Running>>) -> Result<Self> {
        settings.totals.iter().try_for_each(Total::check)?;
        let running = running.unwrap_or_else(|| settings.totals.iter().map(|_| Running::default()).collect());
        Running::check_count(&running, &settings.totals)?;
        Ok(Self { rules: Rules::new(std::mem::take(&mut settings.rules))?, settings, running })
    }

    fn checkpoint(&mut self) -> Result<impl Serialize> {
        Ok(&self.running)
    }
}

impl Processor for Validate {
    fn process(&mut self, items: Chunk) -> Result<Processed> {
        let notation = Notation {
            decimal_mark: self.settings.decimal_mark.unwrap_or_default(),
            date_order: self.settings.date_order,
        };
        let (mut broken, applies) = (self.rules.check(&items, notation)?, self.settings.when.matches(&items)?);
        broken.retain(|&row, _| applies[row as usize]);
        for (total, running) in self.settings.totals.iter().zip(&mut self.running) {
            total.add(&items, notation, running, &mut broken)?;
        }
        let origins: Vec<_> = (0..items.len).filter(|row| !broken.contains_key(row)).collect();
        let failures = broken.into_iter().map(|(item, error)| Failure { item, error }).collect();
        Ok(Processed { items: Chunk { len: origins.len() as u32, columns: Vec::new() }, origins, failures, keep: true })
    }

    fn finish(&mut self) -> Result<Chunk> {
        let is_partition = step::this_partition().is_some();
        for (total, running) in self.settings.totals.iter().zip(&self.running) {
            // `StepTotals` compares `equals` once all partitions have finished.
            if !(is_partition && total.has_equals()) {
                total.finish(running)?;
            }
        }
        Ok(Chunk::default())
    }
}
