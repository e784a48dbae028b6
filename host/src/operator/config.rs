//! What the operator sets up outside any job: `batchbox.toml`, and the databases that are bound.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::Deserialize;
use url::Url;

use crate::address::Address;
use crate::capability::outside::CommandSpec;
use crate::database::Database;
use crate::job::{Given, binding_name};
use crate::nats::Nats;

const USUAL: &str = "batchbox.toml";
const LEASE: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const FOLDER: &str = ".batchbox/tenants";
pub const RETENTION: &str = "90d";
const CONNECTIONS: usize = 16;

/// What a front was told.
pub struct Options {
    pub repository: String,
    /// A folder for compiled plugins.
    pub cache: Option<PathBuf>,
    /// The operator's file, if not the usual one.
    pub config: Option<PathBuf>,
    /// Names and URLs. A later one replaces an earlier one, and any in the file.
    pub databases: Vec<(String, String)>,
    /// Names and values, which replace those in the file.
    pub secrets: Vec<(String, String)>,
    /// Names and URLs of NATS servers, which replace those in the file.
    pub queues: Vec<(String, String)>,
    /// Where workers get their work.
    pub nats: Option<String>,
    /// Whether the process runs many executions, and looks for dead owners by itself.
    pub hosts: bool,
}

pub struct Config {
    pub repository: Address,
    pub lease: Duration,
    /// It has a folder for each tenant.
    pub folder: PathBuf,
    pub idle_timeout: Duration,
    pub tables: Tables,
}

/// The settings that can change without a restart, from the last version of the operator's file that had no fault.
pub struct Tables {
    stamp: Option<SystemTime>,
    tenants: BTreeMap<String, Arc<Given>>,
    /// The bindings of the operator's own jobs.
    pub own: Arc<Given>,
    /// How long a server keeps history.
    pub retention: SignedDuration,
}

impl Tables {
    /// Reads the file again if it has changed. A tenant gets nothing but its own table.
    pub fn of(&mut self, tenant: &str, options: &Options) -> Arc<Given> {
        if self.stamp != options.stamp() {
            self.reload(options);
        }
        self.tenants.get(tenant).cloned().unwrap_or_default()
    }

    /// A fault in the file is logged, and changes nothing.
    pub fn reload(&mut self, options: &Options) {
        self.stamp = options.stamp();
        match Config::read(options) {
            Ok(config) => {
                *self = config.tables;
                tracing::info!("reloaded the operator's file; `lease`, `folder` and `idle-timeout` need a restart");
            }
            Err(error) => tracing::error!("the operator's file stays as it was: {error:#}"),
        }
    }
}

/// A tenant's table has the same keys, less the first five, and with `http`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    lease: Option<SignedDuration>,
    #[serde(rename = "idle-timeout")]
    idle_timeout: Option<SignedDuration>,
    retention: Option<String>,
    folder: Option<PathBuf>,
    tenants: BTreeMap<String, File>,
    pools: BTreeMap<String, NonZeroU32>,
    databases: BTreeMap<String, Binding>,
    secrets: BTreeMap<String, String>,
    commands: BTreeMap<String, CommandEntry>,
    queues: BTreeMap<String, String>,
    registries: BTreeMap<String, String>,
    http: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a URL, or a table with `url` and `connections`")]
enum Binding {
    Url(String),
    Table { url: Option<String>, connections: Option<usize> },
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a program and its arguments, or a table with `run`, `environment` and `inherit`"
)]
enum CommandEntry {
    Words(Vec<String>),
    Table {
        run: Vec<String>,
        #[serde(default)]
        environment: BTreeMap<String, String>,
        /// The variables that it gets from the host's environment, if they are set there.
        #[serde(default)]
        inherit: Vec<String>,
    },
}

impl Options {
    /// Only the usual file may be missing.
    fn path(&self) -> Option<&Path> {
        self.config.as_deref().or(Some(Path::new(USUAL)).filter(|usual| usual.exists()))
    }

    /// Changes when the operator's file does.
    fn stamp(&self) -> Option<SystemTime> {
        self.path()?.metadata().and_then(|file| file.modified()).ok()
    }
}

impl Config {
    pub fn read(options: &Options) -> Result<Self> {
        let (stamp, path) = (options.stamp(), options.path());
        let file = path.map(|path| File::read(path).with_context(|| format!("cannot read {}", path.display())));
        let mut file = file.transpose()?.unwrap_or_default();
        let repository = Address::parse(&options.repository, Path::new("")).context("cannot use the repository")?;
        let lease = check_timeout("lease", file.lease, LEASE)?;
        let idle_timeout = check_timeout("idle-timeout", file.idle_timeout, IDLE_TIMEOUT)?;
        let retention =
            age(file.retention.as_deref().unwrap_or(RETENTION)).map_err(|why| anyhow!("`retention`: {why}"))?;
        let folder =
            file.folder.take().zip(path).map_or(FOLDER.into(), |(folder, path)| path.with_file_name("").join(folder));
        ensure!(
            file.http.is_empty(),
            "`http` belongs in a tenant's table; the operator's own jobs may name any origin"
        );
        let table =
            |(name, table): (String, File)| table.of_tenant(&name, path, &repository).map(|given| (name, given.into()));
        let tenants = std::mem::take(&mut file.tenants).into_iter().map(table).collect::<Result<_>>()?;
        let own = file.given(Some(options), path, &repository)?.into();
        Ok(Self { tables: Tables { stamp, tenants, own, retention }, repository, lease, folder, idle_timeout })
    }
}

fn check_timeout(key: &str, value: Option<SignedDuration>, default: Duration) -> Result<Duration> {
    let timeout = value.map_or(Ok(default), Duration::try_from).ok();
    timeout
        .filter(|timeout| (1..=3600).contains(&timeout.as_secs()))
        .with_context(|| format!("`{key}` must be from 1s to 1h"))
}

impl File {
    fn of_tenant(self, name: &str, path: Option<&Path>, repository: &Address) -> Result<Given> {
        let is_plain =
            self.lease.is_none() && self.retention.is_none() && self.folder.is_none() && self.tenants.is_empty();
        ensure!(is_plain, "tenant {name}: `lease`, `retention`, `folder` and `tenants` belong at the top of the file");
        ensure!(self.idle_timeout.is_none(), "tenant {name}: `idle-timeout` belongs at the top of the file");
        self.given(None, path, repository).with_context(|| format!("tenant {name}"))
    }

    fn given(self, options: Option<&Options>, path: Option<&Path>, repository: &Address) -> Result<Given> {
        let (urls, secrets, queues): (&[_], &[_], &[_]) =
            options.map_or((&[], &[], &[]), |given| (&given.databases, &given.secrets, &given.queues));
        let mut bound = BTreeMap::new();
        for (name, binding) in self.databases {
            let (url, connections) = match binding {
                Binding::Url(url) => (Some(url), None),
                Binding::Table { url, connections } => (url, connections),
            };
            bound.insert(binding_name(&name), (url.zip(path.and_then(Path::parent)), connections));
        }
        for (name, url) in urls {
            bound.entry(binding_name(name)).or_default().0 = Some((url.clone(), Path::new("")));
        }
        let mut databases = BTreeMap::new();
        for (name, ((url, folder), connections)) in
            bound.into_iter().filter_map(|(name, (url, count))| Some((name, (url?, count))))
        {
            let address = Address::parse(&url, folder);
            let address = if options.is_some() { address } else { address.map(Address::isolate_from_environment) };
            let database = address.and_then(|address| bind(&name, address, connections, repository));
            databases
                .insert(name.clone(), Arc::new(database.with_context(|| format!("cannot bind the database {name}"))?));
        }
        let secrets = self.secrets.into_iter().chain(secrets.iter().cloned()).filter(|(_, value)| !value.is_empty());
        let origin = |url: &String| Ok(Url::parse(url).with_context(|| format!("`{url}` is not an origin"))?.origin());
        let queue = |(name, url): (String, String)| {
            Ok((binding_name(&name), Nats::new(&url).with_context(|| format!("cannot bind the queue {name}"))?.into()))
        };
        Ok(Given {
            queues: self.queues.into_iter().chain(queues.iter().cloned()).map(queue).collect::<Result<_>>()?,
            pools: self.pools.into_iter().map(|(name, size)| (name, size.get())).collect(),
            databases,
            secrets: secrets.map(|(name, value)| (binding_name(&name), value)).collect(),
            commands: self
                .commands
                .into_iter()
                .map(|(name, entry)| Ok((binding_name(&name), entry.into_spec(&name, path)?)))
                .collect::<Result<_>>()?,
            registries: self.registries,
            origins: self.http.iter().map(origin).collect::<Result<_>>()?,
        })
    }
}

pub fn age(text: &str) -> Result<SignedDuration, &'static str> {
    let age = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    age.ok().filter(|age| !age.is_negative()).ok_or("expected weeks, days, hours, minutes or seconds, as in 30d")
}

impl CommandEntry {
    /// A program's path starts at the operator's `file`, as it must not depend on the job's directory.
    fn into_spec(self, name: &str, file: Option<&Path>) -> Result<CommandSpec> {
        let (words, mut environment, inherit) = match self {
            Self::Words(words) => (words, BTreeMap::new(), Vec::new()),
            Self::Table { run, environment, inherit } => (run, environment, inherit),
        };
        let (program, arguments) = words.split_first().with_context(|| format!("the command {name} has no program"))?;
        let program = match file.filter(|_| program.contains('/')) {
            Some(file) => std::path::absolute(file)?.with_file_name("").join(program).display().to_string(),
            None => program.clone(),
        };
        // The error does not quote the name, which may be a whole assignment with a password.
        let is_valid_name = |variable: &String| !variable.is_empty() && !variable.contains(['=', '\0']);
        ensure!(
            environment.keys().chain(&inherit).all(is_valid_name),
            "the command {name}: the name of a variable cannot be empty, or hold `=`"
        );
        for variable in inherit {
            let Some(value) = std::env::var_os(&variable) else { continue };
            let value = value.into_string().map_err(|_| anyhow!("the command {name}: {variable} is not UTF-8"))?;
            environment.entry(variable).or_insert(value);
        }
        Ok(CommandSpec { program, arguments: arguments.to_vec(), environment })
    }
}

fn bind(name: &str, address: Address, connections: Option<usize>, repository: &Address) -> Result<Database> {
    if let (Address::Sqlite(path), Address::Sqlite(repository)) = (&address, repository) {
        let inode = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
        ensure!(
            path != repository && inode(path).is_none_or(|ours| Some(ours) != inode(repository)),
            "it is the repository's own file"
        );
    }
    let connections = connections.unwrap_or(CONNECTIONS);
    ensure!((2..=10_000).contains(&connections), "`connections` must be from 2 to 10000");
    Database::new(name, address, connections)
}

impl File {
    /// The parser's own report would quote the line and the value, which may hold a password.
    fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)?;
        toml::from_str(&text).map_err(|error| {
            let line = 1 + text[..error.span().unwrap_or_default().start].matches('\n').count();
            match error.message().split_once('"').zip(error.message().rsplit_once('"')) {
                Some(((before, _), (_, after))) => anyhow!("line {line}: {}{after}", before.trim_end()),
                None => anyhow!("line {line}: {}", error.message()),
            }
        })
    }
}
