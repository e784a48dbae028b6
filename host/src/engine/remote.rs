//! Having workers run a step's partitions. The execution's owner still plans, joins and publishes.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use batchbox_items::Outcome;
use serde::{Deserialize, Serialize};
use tokio::sync::SemaphorePermit;

use super::locks::{self, Held};
use super::prepare::{Part, Prepared};
use super::{Bindings, Pools, Progress, Run, Step, with_kind};
use crate::database::Database;
use crate::lock;
use crate::nats::{AccountIdentity, Bus, DEFAULT_POOL, Offer};
use crate::repository::{Ending, Record, Standing};
use crate::store::Store;

const POLL: Duration = Duration::from_millis(25);

/// How many partitions of a step are on offer or at work, unless its `threads` say otherwise.
const AT_ONCE: u32 = 256;

/// The way to the workers.
pub struct Fleet {
    pub bus: Arc<Bus>,
    /// That which the job was loaded from.
    pub store: Arc<Store>,
    pub brief: Brief,
}

/// What a worker needs to load the very job that the owner runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Brief {
    pub file: PathBuf,
    pub text: String,
    pub pools: Pools,
    /// The digest of each reference.
    pub plugins: BTreeMap<String, String>,
    /// The fingerprint of each of the step's databases.
    pub databases: BTreeMap<String, String>,
    /// The account of each plugin's queue, by the plugin's index in the step.
    #[serde(default)]
    pub queues: BTreeMap<usize, AccountIdentity>,
    pub steps: BTreeMap<String, Outcome>,
    pub partitions: u32,
    /// How many items the step had skipped when this execution began.
    #[serde(default)]
    pub initial_skip_count: i64,
}

/// Returns the parts as the workers have left them, or as they are if the step is one to run here.
pub fn delegate(step: &Step, bindings: Bindings, run: &Run, mut prepared: Prepared) -> Result<Prepared> {
    let Some(fleet) = run.fleet.as_ref().filter(|_| prepared.is_partitioned() && !prepared.is_concluded()) else {
        return Ok(prepared);
    };
    if !step.listeners.is_empty() || step.rate_limit.is_some() {
        run.note(&step.name, "its partitions share listeners or a rate limit, so they run here and not on workers");
        return Ok(prepared);
    }
    let (plugins, steps) = (fleet.store.share(|_| true)?, bindings.steps.cloned().unwrap_or_default());
    let brief = serde_json::to_string(&Brief {
        plugins,
        databases: fingerprints(step, run)?,
        queues: identify_queues(step, run)?,
        steps,
        partitions: prepared.parts.len() as u32,
        initial_skip_count: prepared.count_skips(),
        ..fleet.brief.clone()
    })?;
    run.write([Record::Brief { step: step.name.clone(), brief }])?;
    Foreman::new(step, run, &fleet.bus, &prepared.parts).see_through()?;

    let owned = &run.owned;
    let stored = run.runtime.block_on(owned.repository.parts(owned.instance.id, &step.name))?;
    // Had the execution been given up, those could be the files of its successor.
    run.runtime.block_on(owned.persist(|| owned.check()))?;
    for (part, stored) in prepared.parts.iter_mut().zip(stored) {
        (part.setup, part.checkpoint) = super::setup::decode(&stored)?;
    }
    let mut endings: Vec<_> = prepared.parts.iter().map(|part| part.checkpoint.ending()).collect();
    for (number, error) in run.runtime.block_on(owned.failures(&step.name))? {
        endings[number as usize] = Ending::failed(error);
    }
    let verdict = if endings.iter().any(|ending| ending.error.is_some()) { Ok(()) } else { check(&prepared) };
    Ok(Prepared { endings: Some(verdict.map(|()| endings).map_err(|error| format!("{error:#}"))), ..prepared })
}

/// By name, what tells each of the step's databases from others.
pub fn fingerprints(step: &Step, run: &Run) -> Result<BTreeMap<String, String>> {
    let databases = step.plugins.iter().filter_map(|plugin| Some(&plugin.database.as_ref()?.database));
    let of = |database: &Arc<Database>| {
        let fingerprint = run.persist(&step.retry, &run.stop, || database.fingerprint());
        Ok((database.name.clone(), fingerprint.map_err(with_kind)?))
    };
    databases.map(of).collect()
}

/// Returns the account of each plugin's queue, by the plugin's index in the step.
pub fn identify_queues(step: &Step, run: &Run) -> Result<BTreeMap<usize, AccountIdentity>> {
    let mut identities = BTreeMap::new();
    for (index, plugin) in step.plugins.iter().enumerate() {
        let Some(queue) = &plugin.outside.queue else { continue };
        let identity = run.persist(&step.retry, &run.stop, || run.runtime.block_on(queue.get_account_identity()));
        let context = || format!("{plugin}: cannot list the streams of its queue; workers need $JS.API.STREAM.LIST");
        identities.insert(index, identity.map_err(with_kind).with_context(context)?);
    }
    Ok(identities)
}

/// What no worker can tell from its own partition.
fn check(prepared: &Prepared) -> Result<()> {
    let keyed = prepared.parts.iter().flat_map(|part| part.setup.list_keyed_files(&part.checkpoint));
    prepared.check_free(keyed.map(|(path, _)| path)).map_err(with_kind)
}

/// Keeps a step's partitions on offer until they have all ended.
struct Foreman<'a> {
    step: &'a Step,
    run: &'a Run,
    bus: &'a Bus,
    parts: &'a [Part],
    ahead: VecDeque<u32>,
    open: BTreeMap<u32, Open<'a>>,
    progress: Progress,
    /// Why offers are not taken up, as the user was last told.
    trouble: Option<String>,
}

struct Open<'a> {
    /// When it was last published, unless a worker has had it since.
    published: Option<Instant>,
    _room: (Option<SemaphorePermit<'a>>, Held<'a>),
}

impl<'a> Foreman<'a> {
    fn new(step: &'a Step, run: &'a Run, bus: &'a Bus, parts: &'a [Part]) -> Self {
        let ahead: VecDeque<_> =
            (0..).zip(parts).filter(|(_, part)| part.checkpoint.finished.is_none()).map(|(n, _)| n).collect();
        let bytes_total: u64 = parts.iter().map(Part::input_bytes).sum();
        let progress = Progress {
            step: step.name.clone(),
            read: parts.iter().map(|part| part.checkpoint.totals.read).sum(),
            bytes_done: bytes_total - ahead.iter().map(|&number| parts[number as usize].input_bytes()).sum::<u64>(),
            bytes_total,
        };
        Self { step, run, bus, parts, ahead, open: BTreeMap::new(), progress, trouble: None }
    }

    fn see_through(mut self) -> Result<()> {
        let (run, step, mut is_stopping) = (self.run, self.step, false);
        let stops_on_failure = step.partitions.as_ref().is_some_and(|partitions| partitions.stop_on_failure);
        while !self.ahead.is_empty() || !self.open.is_empty() {
            self.offer_more()?;
            let standing = run.runtime.block_on(run.owned.persist(|| run.owned.standing(&step.name)))?;
            self.follow(&standing);
            if !is_stopping && (run.stop.is_cancelled() || stops_on_failure && standing.has_failure) {
                (is_stopping, self.ahead) = (true, VecDeque::new());
                let parts = self.open.keys().map(|&number| (number, None)).collect();
                run.write([Record::Offers { step: step.name.clone(), parts }])?;
            }
            if !is_stopping {
                self.publish(&standing.waiting);
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn offer_more(&mut self) -> Result<()> {
        let mut parts = Vec::new();
        while self.open.len() < self.step.threads.unwrap_or(AT_ONCE) as usize
            && let Some(&number) = self.ahead.front()
            && let Ok(permit) = self.run.threads.as_ref().map(|(_, permits)| permits.try_acquire()).transpose()
            && let Some(slot) = locks::try_slot(self.run, self.step, number)?
        {
            self.ahead.pop_front();
            self.open.insert(number, Open { published: None, _room: (permit, slot) });
            parts.push((number, Some(self.parts[number as usize].describe_inputs())));
        }
        if parts.is_empty() { Ok(()) } else { self.run.write([Record::Offers { step: self.step.name.clone(), parts }]) }
    }

    fn follow(&mut self, Standing { waiting, working, orphaned, read, .. }: &Standing) {
        for (number, worker) in orphaned {
            self.run.note(&self.step.name, &format!("partition {number} has lost its worker {worker}"));
        }
        self.open.retain(|number, open| {
            let (is_waiting, is_working) =
                (waiting.binary_search(number).is_ok(), working.binary_search(number).is_ok());
            open.published.take_if(|_| is_working);
            if !is_waiting && !is_working {
                self.progress.bytes_done += self.parts[*number as usize].input_bytes();
            }
            is_waiting || is_working
        });
        *lock(&self.run.progress) = Progress { read: self.progress.read + read, ..self.progress.clone() };
    }

    /// Trouble here only delays the step, so the user is told and it goes on.
    fn publish(&mut self, waiting: &[u32]) {
        let (owned, pool) = (&self.run.owned, self.step.pool.as_ref().map_or(DEFAULT_POOL, |pool| &pool.name));
        let mut due = Vec::new();
        for (&number, open) in self.open.iter_mut().filter(|(number, _)| waiting.binary_search(number).is_ok()) {
            if open.published.is_none_or(|last| last.elapsed() > Bus::RENEWAL) {
                open.published = Some(Instant::now());
                due.push(number);
            }
        }
        if due.is_empty() {
            return;
        }
        let publish = async {
            for number in due {
                let (tenant, part) = (owned.repository.tenant.to_string(), Some((self.step.name.clone(), number)));
                let offer = Offer { tenant, execution: owned.execution, part };
                self.bus.publish(pool, &offer).await.context("NATS takes no work")?;
            }
            let is_served =
                owned.repository.workers().await?.iter().flat_map(|worker| &worker.pools).any(|of| of == pool);
            ensure!(is_served, "no worker of the pool `{pool}` is alive");
            Ok(())
        };
        let trouble = self.run.runtime.block_on(publish).err().map(|error| error.to_string());
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != self.trouble) {
            self.run.note(&self.step.name, &format!("waiting, as {trouble}"));
        }
        self.trouble = trouble;
    }
}
