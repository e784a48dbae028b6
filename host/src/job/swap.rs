//! Whether other code can stand in for a job's plugins.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::plugins::Loaded;
use crate::engine::{ALL_ITEMS, Element, Job, Use};
use crate::sandbox::{Digest, Plugin};

/// Returns the digests that `plugin` would replace: those of the readers, processors, writers and batchlets
/// that have its `name`.
pub fn vet(job: &Job, name: &str, plugin: &Arc<Plugin>) -> Result<Vec<Digest>> {
    let mut replaced = Vec::new();
    for step in Element::steps(&job.elements).into_iter().map(|step| &step.sketch) {
        for old in step.plugins.iter().filter(|old| old.description.name == name) {
            fits(old, plugin).with_context(|| format!("it cannot replace the {old} of step {}", step.name))?;
            replaced.push(old.plugin.digest.clone());
        }
    }
    ensure!(!replaced.is_empty(), "the job has no reader, processor, writer or batchlet named {name}");
    replaced.dedup();
    Ok(replaced)
}

fn fits(old: &Use, plugin: &Arc<Plugin>) -> Result<()> {
    let loaded = Loaded::new(plugin.clone(), old.role, old.limits)?;
    if let Some(fault) = loaded.schema.fault(&old.settings) {
        bail!("the settings do not fit it: {fault}");
    }
    let new = loaded.described(old.role, &old.settings);
    let [was, is] = [&old.description, &new].map(|described| match described.stateless {
        true => "no state".to_owned(),
        false => format!("state version {}", described.state_version),
    });
    ensure!(was == is, "it has {is}, and {} has {was}", old.description.version);
    let is_granted = |need: &&String| match need.as_str() {
        "input" => !old.input.is_empty(),
        "output" => old.output.is_some(),
        "database" => old.database.is_some(),
        "http" => !old.outside.origins.is_empty(),
        "commands" => !old.outside.commands.is_empty(),
        _ => old.description.needs.contains(need),
    };
    if let Some(need) = new.needs.iter().find(|need| !is_granted(need)) {
        bail!("it needs `{need}`");
    }
    ensure!(
        !old.needs_all_items() || new.needs.iter().any(|need| need == ALL_ITEMS),
        "it does not take all items at once"
    );
    Ok(())
}
