//! The job file: from TOML or Jakarta job XML, and parameters, to a job that the engine can run.

mod databases;
mod document;
mod fields;
mod flow;
mod import;
mod order;
mod outputs;
mod outside;
mod own_table;
mod parameters;
mod partitions;
mod plugins;
mod problems;
mod settings;
mod steps;
mod swap;
mod template;
mod tenant;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};

pub use databases::binding_name;
pub use parameters::Arguments;
pub use swap::vet;
pub use tenant::Bounds;

use crate::capability::files::Folder;
use crate::capability::outside::CommandSpec;
use crate::database::Database;
use crate::engine::{Job, Pools};
use crate::refusal::refuse;
use crate::sandbox::Role;
use crate::store::Store;
use crate::{Denial, lock, paths};
use document::Node;
use fields::{Fields, Name, Positive};
use flow::Builder;
use parameters::Declaration;
use plugins::Loader;
use problems::Problems;
use tenant::MAX_VALUES;

/// Far more than any job needs, and little enough to refuse a wrong file at once.
const MAX_SIZE: u64 = 16 << 20;

/// A loaded job takes up to about this much memory for each value in its file.
const LOADED_BYTES_PER_VALUE: usize = 2 << 10;

/// A loaded job holds each text this many times: as source, in its tree, in its steps and as JSON.
const TEXT_COPY_COUNT: usize = 4;

/// A job file that parses. Its faults are collected, and reported together by [`Self::load`].
pub struct JobFile {
    pub path: PathBuf,
    pub name: String,
    root: Node,
    declared: Vec<Declaration>,
    problems: Arc<Problems>,
    /// That of its tenant.
    confined: Option<Arc<Folder>>,
}

/// What the operator gives its own jobs, or those of one tenant.
#[derive(Default)]
pub struct Given {
    pub pools: Pools,
    /// These four are by [`binding_name`].
    pub databases: BTreeMap<String, Arc<Database>>,
    pub secrets: BTreeMap<String, String>,
    pub commands: BTreeMap<String, CommandSpec>,
    pub queues: BTreeMap<String, Arc<crate::nats::Nats>>,
    pub registries: BTreeMap<String, String>,
    pub origins: Vec<url::Origin>,
}

/// What a job is loaded with.
#[derive(Clone)]
pub struct Host {
    pub store: Arc<Store>,
    pub given: Arc<Given>,
    /// On a worker, those of where the job was started.
    pub pools: Pools,
    pub tenant: Option<Arc<Bounds>>,
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self> {
        let cannot_read = || format!("cannot read the job file {}", path.display());
        if path.metadata().with_context(cannot_read)?.len() > MAX_SIZE {
            refuse!("{} is larger than the {} MiB that a job file may be", path.display(), MAX_SIZE >> 20);
        }
        Self::parse(path, &std::fs::read_to_string(path).with_context(cannot_read)?)
    }

    /// As if it stood at the top of the tenant's folder. Of `path`, only the name counts.
    pub fn of_tenant(folder: &Arc<Folder>, path: &Path, text: &str) -> Result<Self> {
        let name = Path::new(path.file_name().unwrap_or("job.toml".as_ref()));
        let file = Self::parse(name, text)?;
        let value_count = file.root.value.count_values();
        if value_count > MAX_VALUES {
            refuse!("{} has {value_count} values, and a tenant's job may have {MAX_VALUES} at most", name.display());
        }
        Ok(Self { path: folder.path.join(name), confined: Some(folder.clone()), ..file })
    }

    /// The path that an execution records. A tenant's is relative to the tenant's directory.
    pub fn get_stored_path(&self) -> &Path {
        self.confined.as_ref().and_then(|directory| self.path.strip_prefix(&directory.path).ok()).unwrap_or(&self.path)
    }

    /// With `\n` for every line break.
    pub fn text(&self) -> &str {
        &self.problems.source
    }

    /// All that it says, with no value filled in.
    pub fn definition(&self) -> serde_json::Value {
        self.root.value.to_json()
    }

    /// As if the file at `path` held `text`.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        // A text of several lines must not depend on where the file was saved.
        let problems = Arc::new(Problems::new(path, text.replace("\r\n", "\n")));
        let is_xml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"));
        let root = if is_xml { import::parse(&problems)? } else { document::parse(&problems)? };
        let mut fields = Fields::new(&root, &problems);
        let name = fields.require("name").map_or_default(|Name(name)| name);
        let declared =
            fields.node("parameters").map(|node| parameters::declare(node, &root, &problems)).unwrap_or_default();
        // The file may be a link; what it names is beside the link.
        let path = paths::resolve_parent(path)?;
        Ok(Self { path, name, root, declared, problems, confined: None })
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Checks the job and loads its plugins. Values that `arguments` lack are left unchecked, and so
    /// are plugins and pools if there is no `host`.
    pub fn load(&self, arguments: &Arguments, host: Option<Host>) -> Result<Job> {
        let store = host.as_ref().map(|host| host.store.clone());
        let reserve_memory = |size_bytes: usize| match &store {
            Some(store) => {
                lock(&store.job_reservation).grow(size_bytes).map_err(|error| Denial::TooLarge(error.message))
            }
            None => Ok(()),
        };
        reserve_memory(self.root.value.count_values() * LOADED_BYTES_PER_VALUE + self.text().len() * TEXT_COPY_COUNT)?;
        let loader = Loader::new(host, self.folder(), self.types(), self.problems.clone());
        let builder = Builder::new(loader, arguments.values.clone(), &self.root);
        let table = builder.own_keys(&self.root, &["name", "parameters", "step"]);
        let mut fields = Fields::new(&table, &self.problems);
        fields.known(&["name", "parameters"]);
        let job = Job {
            name: self.name.clone(),
            restartable: fields.get("restartable").unwrap_or(true),
            elements: fields.require_node("step").map(|steps| builder.job(steps)).unwrap_or_default(),
            listeners: builder.loader.plugins(fields.node("listeners"), Role::Listener),
            threads: fields.get("threads").map(|Positive(threads)| threads),
            locks: steps::locks(&mut fields, &self.problems),
        };
        fields.finish();
        if let Some(steps) = self.root.get("step") {
            outputs::check_clashes(&job.elements, steps, &self.problems);
            outputs::check_numbered_inputs(&job.elements, steps, &self.problems);
        }
        if let Some(fault) = store.as_ref().and_then(|store| lock(&store.host_fault).take()) {
            return Err(fault.into());
        }
        let expanded_bytes = self.problems.expanded_bytes.load(Relaxed);
        self.problems.check()?;
        reserve_memory(expanded_bytes * TEXT_COPY_COUNT)?;
        Ok(job)
    }

    /// What is doubtful in the file, though no fault, each with its line.
    pub fn warnings(&self) -> Vec<String> {
        self.problems.warnings()
    }

    /// The job as TOML, if its structure is sound. Its plugins need not exist yet.
    pub fn to_toml(&self) -> Result<String> {
        self.load(&self.arguments_unknown(), None).map(|_| import::to_toml(&self.root))
    }
}

/// For editors. The parser does not use it.
pub const SCHEMA: &str = include_str!("schema.json");
