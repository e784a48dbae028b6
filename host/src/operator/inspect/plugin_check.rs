//! Checks the inputs and settings of a job's plugins in file order, allowing for what earlier steps will change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use glob::Pattern;

use crate::capability::files::{InputFile, KEY};
use crate::engine::{self, Element, Job, PluginCheck, Step, Use, Work};
use crate::refusal::refuse;
use crate::sandbox::Role;

#[derive(Default)]
struct Checker {
    /// The outputs of the steps so far.
    outputs: Vec<PathBuf>,
    /// Whether one of those steps has an output whose name only a run can give, which could be any later input.
    has_unknown_output: bool,
    /// The names of the databases that those steps write to.
    modified_databases: BTreeSet<String>,
    errors: Vec<String>,
    unchecked: Vec<String>,
}

/// Refuses the job with all errors that it finds. Otherwise returns a warning for each plugin that it could not check.
pub fn check_plugins(job: &Job) -> Result<Vec<String>> {
    let mut checker = Checker::default();
    for listener in &job.listeners {
        checker.check_plugin(&format!("job {}", job.name), listener);
    }
    checker.check_elements(&job.elements);
    if !checker.errors.is_empty() {
        refuse!("{}", checker.errors.join("\n"));
    }
    Ok(checker.unchecked)
}

impl Checker {
    fn check_elements(&mut self, elements: &[Element]) {
        for element in elements {
            match &element.work {
                Work::Step(step) => self.check_step(&step.sketch),
                Work::Decision(decider) => {
                    if let Some(decider) = &*decider.sketch {
                        self.check_plugin(&format!("decision {}", element.name), decider);
                    }
                }
                Work::Flow(children) | Work::Split(children) => self.check_elements(children),
            }
        }
    }

    fn check_step(&mut self, step: &Step) {
        for plugin in step.list_all_plugins() {
            self.check_plugin(&format!("step {}", step.name), plugin);
        }
        self.has_unknown_output |= step.plugins.iter().any(|plugin| plugin.incomplete && plugin.role != Role::Reader);
        self.outputs.extend(step.plugins.iter().filter_map(|plugin| plugin.output.clone()));
        self.outputs.extend(step.skip.rejects.clone());
        self.modified_databases.extend(step.target().map(|(_, grant)| grant.database.name.clone()));
    }

    /// `location` names the step, decision or job that has the plugin.
    fn check_plugin(&mut self, location: &str, plugin: &Use) {
        let is_produced = |input: &&PathBuf| self.outputs.iter().any(|output| may_name_same_file(output, input));
        let existing_inputs = plugin.input.iter().filter(|input| !is_produced(input));
        let missing: Vec<_> = existing_inputs.filter_map(|input| InputFile::find(input).err()).collect();
        // A listener or a reducer may read what its own step or job writes.
        let may_be_produced =
            self.has_unknown_output || !(plugin.role.handles_items() || plugin.role == Role::Batchlet);
        if !missing.is_empty() && !may_be_produced {
            self.errors.extend(missing.iter().map(|error| format!("{location}: {error}")));
            return;
        }
        let result = if !missing.is_empty() || plugin.input.iter().any(|input| is_produced(&input)) {
            PluginCheck::Inconclusive("the job may write its `input` first".to_owned())
        } else {
            let database = plugin.database.as_ref().map(|grant| &grant.database.name);
            engine::check_plugin(plugin, database.is_some_and(|name| self.modified_databases.contains(name)))
        };
        match result {
            PluginCheck::Passed => {}
            PluginCheck::Failed(error) => self.errors.push(format!("{location}: {plugin}: {error} [{}]", error.kind)),
            PluginCheck::Inconclusive(reason) => {
                self.unchecked.push(format!("{location}: the {plugin} is not checked, because {reason}"));
            }
        }
    }
}

/// `output` may hold `{key}`, and `input` may be a pattern.
fn may_name_same_file(output: &Path, input: &Path) -> bool {
    let output_pattern = Pattern::escape(&output.to_string_lossy()).replace(KEY, "*");
    Pattern::new(&output_pattern).is_ok_and(|pattern| pattern.matches_path(input))
        || Pattern::new(&input.to_string_lossy()).is_ok_and(|pattern| pattern.matches_path(output))
}
