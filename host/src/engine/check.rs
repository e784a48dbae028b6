//! Opens a plugin with no lasting effect, to find the settings that only the plugin itself can reject.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use batchbox_items::Error;
use serde_json::Value as Json;
use tokio_util::sync::CancellationToken;

use super::Use;
use crate::capability::Grants;
use crate::capability::files::{Files, InputFile, Inputs, Staged};
use crate::capability::sql::Access;
use crate::sandbox::{
    Batchlet, Calls, CheckpointPolicy, Decider, Limits, Listener, Partitioner, Processor, Reader, Reducer, Role, Writer,
};

pub enum PluginCheck {
    Passed,
    /// A run would fail with this error.
    Failed(Error),
    /// Only a run can tell, for this reason.
    Inconclusive(String),
}

/// Opens `plugin` with its inputs, a scratch output and read-only SQL, and with no right to send or run anything.
///
/// `is_database_modified` says that an earlier step writes to the plugin's database, so its tables may not exist yet.
pub fn check_plugin(plugin: &Use, is_database_modified: bool) -> PluginCheck {
    // A writer can be opened without the name of its output, which is all that most partitioned steps lack.
    if plugin.incomplete && (plugin.role != Role::Writer || contains_null(&plugin.settings)) {
        return PluginCheck::Inconclusive("it uses a value that only a run can give".to_owned());
    }
    let Err(error) = open_plugin(plugin) else { return PluginCheck::Passed };
    let error = plugin.outside.secrets.hide_in(error);
    let has_fewer_grants = plugin.incomplete || plugin.outside.has_effects() || plugin.target().is_some();
    let source_may_change = is_database_modified || plugin.outside.queue.is_some();
    let is_temporary = ["transient", "limit", "io"].iter().any(|kind| error.is(kind));
    if error.is("job.settings") || !(has_fewer_grants || source_may_change || is_temporary) {
        return PluginCheck::Failed(error);
    }
    PluginCheck::Inconclusive(format!("it does not open outside a run: {error}"))
}

fn contains_null(value: &Json) -> bool {
    match value {
        Json::Array(items) => items.iter().any(contains_null),
        Json::Object(entries) => entries.values().any(contains_null),
        other => other.is_null(),
    }
}

fn open_plugin(plugin: &Use) -> Result<(), Error> {
    let inputs = Inputs::new(InputFile::note_all(&plugin.files()?)?, BTreeMap::new(), false);
    let output = match plugin.output.clone().or_else(|| plugin.incomplete.then(|| "output".into())) {
        Some(path) => Some(Staged::scratch(path)?.within(&plugin.folder)),
        None => None,
    };
    let grants = Grants {
        files: Files { inputs: Arc::new(Mutex::new(inputs)), output },
        sql: plugin
            .database
            .as_ref()
            .map(|grant| Access::new(grant.database.pool("check"), grant.values.clone(), None)),
        outside: if plugin.outside.has_effects() { Arc::default() } else { plugin.outside.clone() },
        ..Grants::default()
    };
    let open = match plugin.role {
        Role::Reader => open_as::<Reader>,
        Role::Processor => open_as::<Processor>,
        Role::Writer => open_as::<Writer>,
        Role::Batchlet => open_as::<Batchlet>,
        Role::Decider => open_as::<Decider>,
        Role::Listener => open_as::<Listener>,
        Role::CheckpointPolicy => open_as::<CheckpointPolicy>,
        Role::Partitioner => open_as::<Partitioner>,
        Role::Reducer => open_as::<Reducer>,
    };
    open(plugin, grants)
}

fn open_as<C: Calls>(plugin: &Use, grants: Grants) -> Result<(), Error> {
    // A batchlet's own time limit covers all of its work, and is far too long to wait for here.
    let limits = Limits { time: plugin.limits.time.min(Limits::DEFAULT.time), ..plugin.limits };
    plugin.plugin.instantiate::<C>(grants, limits, CancellationToken::new())?.open(&plugin.settings.to_string(), None)
}
