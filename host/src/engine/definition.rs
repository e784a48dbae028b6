//! A job that is ready to run: its references are checked, and its plugins are loaded.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use batchbox_items::{Chunk, Description, Error, Outcome, When};
use serde_json::Value as Json;

use super::{Order, Retry, Skip};
use crate::capability::files::{Folder, InputFile};
use crate::capability::outside::Outside;
use crate::database::{Database, Rights};
use crate::repository::{Lock, Status};
use crate::sandbox::{Limits, Plugin, Role};

pub struct Job {
    pub name: String,
    pub restartable: bool,
    pub elements: Vec<Element>,
    pub listeners: Vec<Use>,
    /// How many steps and partitions may work at once.
    pub threads: Option<u32>,
    pub locks: Locks,
}

/// A step, a decision, a flow or a split.
pub struct Element {
    pub name: String,
    pub work: Work,
    pub on: Vec<Transition>,
    /// The index of the element that follows if no transition matches.
    pub next: Option<usize>,
    /// Whether it runs after a failure too.
    pub always: bool,
}

pub enum Work {
    Step(Late<Step>),
    /// The decider is missing only from a job that is being checked.
    Decision(Late<Option<Use>>),
    Flow(Vec<Element>),
    Split(Vec<Element>),
}

pub struct Transition {
    /// Of exit statuses: `*` is any run of characters, and `?` is one.
    pub pattern: wildmatch::WildMatch,
    pub goto: Goto,
}

pub enum Goto {
    /// By its index in the same scope.
    Element(usize),
    End {
        status: Status,
        exit_status: Option<String>,
        restart_at: Option<String>,
    },
}

impl Element {
    /// Where the first transition that matches leads.
    pub fn goto(&self, exit_status: &str) -> Option<&Goto> {
        self.on.iter().find(|transition| transition.pattern.matches(exit_status)).map(|transition| &transition.goto)
    }

    /// Whether none of them, or of those inside them, has a transition or runs after a failure.
    pub fn are_unconditional(elements: &[Self]) -> bool {
        elements.iter().all(|element| {
            let inner = if let Work::Flow(inner) | Work::Split(inner) = &element.work { &inner[..] } else { &[] };
            element.on.is_empty() && !element.always && Self::are_unconditional(inner)
        })
    }

    /// The steps among `elements` and inside them, in file order.
    pub fn steps(elements: &[Self]) -> Vec<&Late<Step>> {
        let inside = elements.iter().flat_map(|element| match &element.work {
            Work::Step(step) => vec![step],
            Work::Decision(_) => Vec::new(),
            Work::Flow(inner) | Work::Split(inner) => Self::steps(inner),
        });
        inside.collect()
    }
}

/// Something whose settings may use values that only a run can give.
pub struct Late<T> {
    /// With those values left out.
    pub sketch: Arc<T>,
    /// `None` if it uses none.
    pub resolve: Option<Resolve<T>>,
}

pub type Resolve<T> = Box<dyn Fn(&Bindings) -> Result<T> + Send + Sync>;

/// What `${steps.…}` and `${partition…}` stand for.
#[derive(Clone, Copy, Default)]
pub struct Bindings<'a> {
    pub steps: Option<&'a BTreeMap<String, Outcome>>,
    /// Its number and its values.
    pub partition: Option<(u32, &'a Json)>,
}

impl<T> Late<T> {
    pub fn with(&self, bindings: &Bindings) -> Result<Arc<T>> {
        self.resolve.as_ref().map_or_else(|| Ok(self.sketch.clone()), |resolve| resolve(bindings).map(Arc::new))
    }
}

pub struct Step {
    pub name: String,
    /// How many times one instance may start it.
    pub start_limit: Option<usize>,
    /// Whether a restart runs it again, from nothing, although it has completed.
    pub allow_start_if_complete: bool,
    /// A batchlet alone; or any readers, then any processors, then any writers.
    pub plugins: Vec<Use>,
    pub order: Order,
    pub chunks: Chunks,
    pub skip: Skip,
    pub retry: Retry,
    /// How long a batchlet may go on after a request to stop.
    pub stop_grace: Duration,
    pub listeners: Vec<Use>,
    pub partitions: Option<Partitions>,
    pub threads: Option<u32>,
    /// A slot of the pool that each of its workers must hold.
    pub pool: Option<Lock>,
    pub locks: Locks,
    /// Records a second, over all partitions.
    pub rate_limit: Option<u32>,
}

/// Where chunks end: at the first of these.
pub struct Chunks {
    pub size: u32,
    /// Whether the engine may choose larger chunks, as the job sets neither a size nor a rate limit.
    pub may_grow: bool,
    /// Whether the engine may choose smaller chunks, as the job sets no size.
    pub may_shrink: bool,
    pub bytes: u32,
    pub time: Option<Duration>,
    pub policy: Option<Use>,
    /// Whether the whole step is one transaction, whatever the others say.
    pub commit_step: bool,
}

pub struct Partitions {
    pub plan: Plan,
    pub reducer: Option<Use>,
    /// Whether one that fails stops the others.
    pub stop_on_failure: bool,
}

pub enum Plan {
    Count(u32),
    /// A count, from the cores and the size of the input.
    Auto,
    /// One for each input file.
    Files,
    /// The values of each.
    List(Vec<Json>),
    Partitioner(Box<Use>),
}

pub struct Locks {
    /// Sorted by name, which is the order that they are taken in.
    pub all: Vec<Lock>,
    pub wait: Duration,
}

/// A plugin as one table of the job file uses it.
pub struct Use {
    pub role: Role,
    /// As the job file spells it.
    pub reference: String,
    pub plugin: Arc<Plugin>,
    pub description: Arc<Description>,
    pub settings: Json,
    /// Paths and patterns.
    pub input: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    /// That of the job's tenant, which no path may leave.
    pub folder: Option<Arc<Folder>>,
    pub database: Option<DatabaseGrant>,
    pub outside: Arc<Outside>,
    pub limits: Limits,
    /// A reader's `as`.
    pub alias: Option<String>,
    /// The items that a writer gets, if not all.
    pub when: Option<When>,
    /// The field that gives the `{key}` of a writer's `output`.
    pub split_by: Option<String>,
    /// Whether a batchlet's inputs are deleted once its step is complete.
    pub moves: bool,
    /// `None` unless its table has an `output`.
    pub output_policy: Option<OutputPolicy>,
    /// What its spool lies beside, if its items wait in one.
    pub spool: Option<PathBuf>,
    /// The keys of the job file that say which items pass it, and in what order.
    pub arrangement: BTreeMap<String, Json>,
    /// Whether it is a sketch that lacks some value, such as its partition's.
    pub incomplete: bool,
}

/// What publishing an output does about files that exist already. A key that the job does not set is `None`.
#[derive(Clone, Copy, Default)]
pub struct OutputPolicy {
    pub if_exists: Option<IfExists>,
    pub stale_files: Option<StaleFiles>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum IfExists {
    Replace,
    Fail,
    /// The file is published under the first free name of `NAME.1.EXTENSION`, `NAME.2.EXTENSION` and so on.
    Number,
}

/// What happens to files that match a `{key}` output but are not written by the step.
#[derive(Clone, Copy, PartialEq)]
pub enum StaleFiles {
    Fail,
    Keep,
    Delete,
}

pub struct DatabaseGrant {
    pub database: Arc<Database>,
    pub rights: Rights,
    /// Whether a reader must lock its rows.
    pub locks: bool,
    /// False if the job accepts tables that a commit does not cover.
    pub requires_exactly_once: bool,
    /// Whether a reader has no `lock` key, so that it locks its rows if its step changes their table.
    pub locks_by_default: bool,
    /// One item of the job's values that its SQL names.
    pub values: Arc<Chunk>,
}

/// A writer that needs this saves no state. It gets its items in one go, when the step ends.
pub const ALL_ITEMS: &str = "all-items";

impl Use {
    /// Those that its `input` names now.
    pub fn files(&self) -> Result<Vec<PathBuf>, Error> {
        let files = InputFile::find_all(&self.input)?;
        files.iter().try_for_each(|file| self.may_reach(file)).map(|()| files)
    }

    /// For a path that a pattern or a key has made, which may lead through a link.
    pub fn may_reach(&self, path: &Path) -> Result<(), Error> {
        self.folder
            .iter()
            .try_for_each(|folder| folder.resolve(path).map(drop))
            .map_err(|why| Error::new("job.grant", why))
    }

    /// Whether it is a processor that changes its step's database.
    pub fn is_writing_processor(&self) -> bool {
        self.role == Role::Processor && self.target().is_some_and(|grant| grant.rights == Rights::Write)
    }

    pub fn needs_all_items(&self) -> bool {
        self.description.needs.iter().any(|need| need == ALL_ITEMS)
    }

    /// The database that it changes or locks rows of.
    pub fn target(&self) -> Option<&DatabaseGrant> {
        self.database.as_ref().filter(|grant| grant.rights > Rights::Read)
    }

    /// Its settings, with the values that their SQL takes.
    pub fn all_settings(&self) -> Json {
        let mut settings = self.settings.clone();
        if let (Some(all), Some(grant)) = (settings.as_object_mut(), &self.database) {
            all.extend(grant.values.to_json(0).into_iter().map(|(name, value)| (format!(":{name}"), value)));
        }
        settings
    }
}

impl Step {
    pub fn readers(&self) -> impl Iterator<Item = &Use> {
        self.plugins.iter().take_while(|plugin| plugin.role == Role::Reader)
    }

    /// Its output files whose names do not depend on items, each with its `if-exists`.
    pub fn list_outputs(&self) -> impl Iterator<Item = (&Path, Option<IfExists>)> {
        let plugins = self.plugins.iter().filter(|plugin| plugin.split_by.is_none());
        let outputs = plugins.filter_map(|plugin| Some((plugin.output.as_deref()?, plugin.output_policy?.if_exists)));
        outputs.chain(self.skip.rejects.as_deref().map(|path| (path, self.skip.if_exists)))
    }

    /// Its stages, listeners, checkpoint policy, partitioner and reducer.
    pub fn list_all_plugins(&self) -> impl Iterator<Item = &Use> {
        let partitioner = self.partitions.iter().filter_map(|partitions| match &partitions.plan {
            Plan::Partitioner(plugin) => Some(&**plugin),
            _ => None,
        });
        let reducer = self.partitions.iter().flat_map(|partitions| &partitions.reducer);
        self.plugins.iter().chain(&self.listeners).chain(&self.chunks.policy).chain(partitioner).chain(reducer)
    }

    /// Whether it reads something other than files, which may change between tries.
    pub fn is_live(&self) -> bool {
        self.readers().any(|reader| reader.input.is_empty())
    }

    /// Of the sources of the reader at `index`. Two queries, or tables of one name, would give their rows the same.
    pub fn prefix(&self, index: usize) -> String {
        if self.is_live() && self.readers().count() > 1 { format!("reader {}, ", index + 1) } else { String::new() }
    }

    /// Whether a plugin may ask for the keys of its items.
    pub fn names_items(&self) -> bool {
        self.plugins
            .iter()
            .any(|plugin| matches!(plugin.role, Role::Processor | Role::Writer) && plugin.outside.has_effects())
    }

    /// Whether a count of partitions gives it only one, as none may split a group or what is sorted.
    pub fn is_indivisible(&self) -> bool {
        self.order.is_given() && !self.plugins[0].incomplete
    }

    /// Names the plugin at `index`, whatever other plugins a restart adds or removes.
    pub fn identity(&self, index: usize) -> String {
        let name = |plugin: &Use| format!("{} {}", plugin.role, plugin.description.name);
        let own = name(&self.plugins[index]);
        format!("{own} {}", self.plugins[..index].iter().filter(|other| name(other) == own).count())
    }

    /// Whether it is one part, and all that it does waits in staged files for its commits.
    pub fn only_stages_files(&self) -> bool {
        let is_plain =
            |plugin: &Use| plugin.database.is_none() && plugin.spool.is_none() && !plugin.outside.has_effects();
        self.plugins.iter().all(|plugin| plugin.role.handles_items() && is_plain(plugin))
            && self.listeners.is_empty()
            && self.partitions.is_none()
            && self.chunks.policy.is_none()
            && self.locks.all.is_empty()
            && self.pool.is_none()
    }

    /// The database that its transactions are in, and the index of the last plugin that needs them.
    pub fn target(&self) -> Option<(usize, &DatabaseGrant)> {
        self.plugins.iter().enumerate().rev().find_map(|(index, plugin)| Some((index, plugin.target()?)))
    }

    /// Why the partitions' files of the plugin at `index` could not be joined into the bytes of an
    /// unpartitioned run.
    pub fn obstacle_to_joining(&self, index: usize) -> Option<String> {
        let plugin = &self.plugins[index];
        let stateful = self.plugins.iter().find(|other| other.role == Role::Processor && !other.description.stateless);
        let why = match stateful {
            _ if plugin.role != Role::Writer || plugin.spool.is_some() || !plugin.plugin.can_join() => {
                format!("the {plugin} cannot join files")
            }
            Some(processor) => format!("the {processor} has state, which would start anew in each partition"),
            None => return None,
        };
        Some(format!("the partitions cannot share one output, because {why}; put ${{partition}} in its name"))
    }
}

impl fmt::Display for Use {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.role, self.reference)
    }
}
