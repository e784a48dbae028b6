//! A plugin's table: which plugin, what it is granted, its limits and its own settings.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, ensure};
use batchbox_items::{Description, Type};

use super::document::{Node, Value};
use super::fields::{Fields, Positive, Size, convert};
use super::problems::Problems;
use super::settings::Schema;
use super::{Bounds, Host, databases, order, outputs, outside};
use crate::capability::files::Folder;
use crate::engine::{ALL_ITEMS, Use};
use crate::sandbox::{Limits, Plugin, Role};
use crate::store::Store;
use crate::{lock, paths};

/// The keys of a plugin's table that the host reads itself.
const HOST_KEYS: [&str; 11] = [
    "plugin",
    "input",
    "output",
    "if-exists",
    "stale-files",
    "database",
    "http",
    "secrets",
    "commands",
    "queue",
    "limits",
];

/// What a path means if its last component is a symbolic link.
#[derive(Clone, Copy)]
pub enum FinalLink {
    Follow,
    /// The path names the link itself, which is what `move` deletes.
    Keep,
}

/// A relative path starts at the tenant's directory if there is one, and otherwise at `base_directory`.
pub fn resolve_path(
    given: &str,
    base_directory: &Path,
    tenant_directory: Option<&Folder>,
    final_link: FinalLink,
) -> Result<PathBuf, String> {
    let resolved = match (tenant_directory, final_link) {
        (Some(directory), FinalLink::Follow) => return directory.resolve(given.as_ref()),
        (Some(directory), FinalLink::Keep) => return directory.resolve_parent(given.as_ref()),
        (None, FinalLink::Follow) => paths::resolve(&base_directory.join(given)),
        (None, FinalLink::Keep) => paths::resolve_parent(&base_directory.join(given)),
    };
    resolved.map_err(|cause| cause.to_string())
}

/// Loads each plugin of a job once, however many steps use it.
pub struct Loader {
    /// Without one, only the job's structure is checked.
    pub host: Option<Host>,
    /// What the job's relative paths start at.
    pub folder: PathBuf,
    /// Of the job's parameters.
    pub types: BTreeMap<String, Type>,
    pub problems: Arc<Problems>,
    compiled: Mutex<HashMap<String, Arc<Plugin>>>,
    described: Mutex<HashMap<(String, Role), Arc<Loaded>>>,
}

/// A plugin in one role.
pub struct Loaded {
    plugin: Arc<Plugin>,
    description: Arc<Description>,
    pub schema: Schema,
}

impl Loaded {
    pub fn new(plugin: Arc<Plugin>, role: Role, limits: Limits) -> Result<Self> {
        let description = plugin.describe(role, limits).map_err(|error| anyhow!("{error}"))?;
        ensure!(
            role != Role::Reader || !description.stateless,
            "a reader must save its position, and this one is stateless"
        );
        let schema = Schema::new(&description.settings_schema).context("its settings schema is not valid")?;
        Ok(Self { plugin, description: Arc::new(description), schema })
    }

    /// Some settings make a processor stateless.
    pub fn described(&self, role: Role, settings: &serde_json::Value) -> Arc<Description> {
        match role == Role::Processor && self.schema.is_stateless_with(settings) {
            true => Arc::new(Description { stateless: true, ..Description::clone(&self.description) }),
            false => self.description.clone(),
        }
    }
}

impl Loader {
    pub fn new(host: Option<Host>, folder: &Path, types: BTreeMap<String, Type>, problems: Arc<Problems>) -> Self {
        Self {
            host,
            folder: folder.to_owned(),
            types,
            problems,
            compiled: Mutex::default(),
            described: Mutex::default(),
        }
    }

    /// A plugin's table, or a list of them.
    pub fn plugins(&self, node: Option<&Node>, role: Role) -> Vec<Use> {
        node.map(Node::items).unwrap_or_default().iter().filter_map(|table| self.plugin(table, role)).collect()
    }

    pub fn tenant(&self) -> Option<&Bounds> {
        self.host.as_ref()?.tenant.as_deref()
    }

    /// How a name that is missing can be bound. `own` are the ways of the operator's own jobs, beside its file.
    pub fn ways(&self, own: &str) -> String {
        match self.tenant() {
            Some(_) => "by the operator, under [tenants.NAME] in batchbox.toml".to_owned(),
            None => format!("by {own} or batchbox.toml"),
        }
    }

    pub fn path(&self, node: &Node) -> Option<PathBuf> {
        self.resolve_node(node, FinalLink::Follow)
    }

    fn resolve_node(&self, node: &Node, final_link: FinalLink) -> Option<PathBuf> {
        let given: String = convert(node, &self.problems)?;
        let resolved = resolve_path(&given, &self.folder, self.tenant().map(|tenant| &*tenant.folder), final_link);
        resolved.map_err(|cause| self.problems.add(node, cause)).ok()
    }

    pub fn plugin(&self, table: &Node, role: Role) -> Option<Use> {
        let mut fields = Fields::new(table, &self.problems);
        let is_moving = role == Role::Batchlet && Fields::new(table, &self.problems).get("move") == Some(true);
        let final_link = if is_moving { FinalLink::Keep } else { FinalLink::Follow };
        let input_nodes = fields.node("input").map(Node::items).unwrap_or_default();
        let input = input_nodes.iter().filter_map(|node| self.resolve_node(node, final_link)).collect();
        let output_policy = outputs::parse_policy(table, &mut fields, &self.problems);
        let output = fields.node("output").and_then(|node| self.path(node));
        let database = databases::grant(&mut fields, role, self);
        let outside = Arc::new(outside::grant(&mut fields, role, &self.folder, self));
        fields.known(order::keys(role));
        let default = if role == Role::Batchlet { Limits::BATCHLET } else { Limits::DEFAULT };
        let limits = fields.node("limits").map_or(default, |table| limits(table, default, &self.problems));
        if let Some((tenant, table)) = self.tenant().zip(table.get("limits")) {
            tenant.check_limits(&limits, table, &self.problems);
        }
        if let Some(output) = table.get("output").filter(|_| !role.handles_items() && role != Role::Batchlet) {
            self.problems.add(output, format!("a {role} cannot have an `output`, as no commit would cover it"));
        }

        let node = fields.require_node("plugin")?;
        let reference: String = convert(node, &self.problems)?;
        let loaded = self.load(&self.host.as_ref()?.store, &reference, role, limits);
        let loaded =
            loaded.inspect_err(|cause| self.problems.add(node, format!("cannot use {reference}: {cause:#}"))).ok()?;
        for key in loaded
            .description
            .needs
            .iter()
            .filter(|&key| key != ALL_ITEMS && table.get(key).is_none_or(|node| node.items().is_empty()))
        {
            self.problems.add(table, format!("the {role} {reference} needs `{key}`"));
        }
        let own = Node { span: table.span.clone(), value: Value::Table(fields.rest().cloned().collect()) };
        let settings = loaded.schema.check(&own, &[&HOST_KEYS, order::keys(role)].concat(), &self.problems);
        let description = loaded.described(role, &settings);
        let (alias, when, split_by, moves, spool, arrangement) = Default::default();
        let mut plugin = Use {
            role,
            reference,
            plugin: loaded.plugin.clone(),
            description,
            settings,
            input,
            output,
            folder: self.tenant().map(|tenant| tenant.folder.clone()),
            database,
            outside,
            limits,
            alias,
            when,
            split_by,
            moves,
            output_policy,
            spool,
            arrangement,
            incomplete: table.has_unknown(),
        };
        order::of_plugin(table, &mut plugin, &self.problems);
        Some(plugin)
    }

    fn load(&self, store: &Store, reference: &str, role: Role, limits: Limits) -> Result<Arc<Loaded>> {
        let key = (reference.to_owned(), role);
        if let Some(loaded) = lock(&self.described).get(&key) {
            return Ok(loaded.clone());
        }
        let known = lock(&self.compiled).get(reference).cloned();
        let plugin = known.map_or_else(|| store.plugin(reference, &self.folder), Ok)?;
        lock(&self.compiled).insert(reference.to_owned(), plugin.clone());
        let loaded = Arc::new(Loaded::new(plugin, role, limits)?);
        lock(&self.described).insert(key, loaded.clone());
        Ok(loaded)
    }
}

fn limits(table: &Node, default: Limits, problems: &Problems) -> Limits {
    let mut fields = Fields::new(table, problems);
    let mut size = |key, default| fields.get(key).map_or(default, |Size(size)| size);
    let limits = Limits {
        memory: size("memory", default.memory),
        returned: size("returned", default.returned),
        state: size("state", default.state),
        log: size("log", default.log),
        time: fields.get("time").unwrap_or(default.time),
        lock_wait: fields.get("lock-wait").unwrap_or(default.lock_wait),
        handles: fields.get("handles").map_or(default.handles, |Positive(handles)| handles as usize),
    };
    fields.finish();
    limits
}
