//! A tenant's share of this process's cores and memory.
//!
//! A guest runs in turns, each of which ends with a tick or its call. A tenant may have as many turns at once as
//! its weight earns it among the tenants that are busy, and never less than one.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use batchbox_items::Error;
use rustix::time::{ClockId, clock_gettime};

use super::{Digest, MemoryReservation, Plugin, TICK};
use crate::{cores, lock};

/// A turn that lasts longer is waiting in the host, and a tenant that has had none for so long is idle.
const PATIENCE: Duration = TICK.saturating_mul(3);

/// The tenants that are busy.
#[derive(Default)]
pub struct Cores(Mutex<HashMap<String, Busy>>);

struct Busy {
    weight: u32,
    /// Each with its ticket.
    turns: Vec<(u64, Instant)>,
    waiting: VecDeque<u64>,
    last: Instant,
    /// When a turn that used much of a tick last ended.
    last_long: Option<Instant>,
}

#[derive(Default)]
pub struct Share {
    tenant: String,
    cores: Arc<Cores>,
    changed: Condvar,
    tickets: AtomicU64,
    pub weight: AtomicU32,
    pub memory_quota: AtomicUsize,
    pub memory: AtomicUsize,
    /// The CPU time of its guests and compilers that is not in the repository yet.
    pub cpu_nanos: AtomicU64,
    /// The tenant compiles one plugin at a time.
    pub(super) compile_lock: Mutex<()>,
    code_reservations: Mutex<HashMap<Digest, Weak<MemoryReservation>>>,
}

pub struct Turn<'a> {
    share: &'a Share,
    ticket: u64,
    cpu_before: Duration,
}

fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl Share {
    pub fn new(tenant: &str, cores: Arc<Cores>) -> Self {
        Self { tenant: tenant.to_owned(), cores, ..Self::default() }
    }

    /// Waits for it. A tenant's threads get theirs in order.
    pub fn turn(&self) -> Turn<'_> {
        let (ticket, weight) = (self.tickets.fetch_add(1, Relaxed), self.weight.load(Relaxed));
        let mut all = lock(&self.cores.0);
        let idle =
            || Busy { weight, turns: Vec::new(), waiting: VecDeque::new(), last: Instant::now(), last_long: None };
        all.entry(self.tenant.clone()).or_insert_with(idle).waiting.push_back(ticket);
        loop {
            let now = Instant::now();
            all.retain(|_, busy| !busy.waiting.is_empty() || now - busy.last < PATIENCE);
            let weights: u64 = all.values().map(|busy| u64::from(busy.weight)).sum();
            let is_alone = all.len() == 1;
            let own = all.get_mut(&self.tenant).expect("one that waits is busy");
            // Short turns must overlap, or their core would be idle whenever one is handed on.
            let overlap = if is_alone || own.last_long.is_none_or(|ended| now - ended > PATIENCE) { 2 } else { 1 };
            let earned = overlap * u64::from(cores()) * u64::from(weight) / weights.max(1);
            own.turns.retain(|&(_, began)| now - began < PATIENCE);
            if own.waiting.front() == Some(&ticket) && (own.turns.len() as u64) < earned.max(1) {
                own.waiting.pop_front();
                own.turns.push((ticket, now));
                (own.last, own.weight) = (now, weight);
                self.wake(own);
                return Turn { share: self, ticket, cpu_before: thread_cpu() };
            }
            all = self.changed.wait_timeout(all, PATIENCE).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn wake(&self, own: &Busy) {
        if !own.waiting.is_empty() {
            self.changed.notify_all();
        }
    }

    /// Charges the compiled code of `plugin` once, however many of the tenant's jobs have loaded it.
    pub fn reserve_code(self: &Arc<Self>, plugin: &Plugin) -> Result<Arc<MemoryReservation>, Error> {
        let mut reservations = lock(&self.code_reservations);
        if let Some(reservation) = reservations.get(&plugin.digest).and_then(Weak::upgrade) {
            return Ok(reservation);
        }
        let mut reservation = MemoryReservation::new(Some(self), "the compiled plugin");
        reservation.grow(plugin.get_image_size())?;
        let reservation = Arc::new(reservation);
        reservations.retain(|_, reservation| reservation.strong_count() > 0);
        reservations.insert(plugin.digest.clone(), Arc::downgrade(&reservation));
        Ok(reservation)
    }
}

impl Turn<'_> {
    /// Returns how many cores the tenant's weight earns beyond those of its other turns, and at least one.
    pub fn count_available_cores(&self) -> u32 {
        let all = lock(&self.share.cores.0);
        let Some(own) = all.get(&self.share.tenant) else { return 1 };
        let weight_sum: u64 = all.values().map(|busy| u64::from(busy.weight)).sum();
        let earned_count = u64::from(cores()) * u64::from(own.weight) / weight_sum.max(1);
        let other_turn_count = own.turns.iter().filter(|&&(ticket, _)| ticket != self.ticket).count();
        earned_count.saturating_sub(other_turn_count as u64).max(1) as u32
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (share, used) = (self.share, thread_cpu().saturating_sub(self.cpu_before));
        share.cpu_nanos.fetch_add(used.as_nanos() as u64, Relaxed);
        if let Some(own) = lock(&share.cores.0).get_mut(&share.tenant) {
            own.turns.retain(|&(ticket, _)| ticket != self.ticket);
            own.last = Instant::now();
            own.last_long = (used > TICK / 4).then_some(own.last).or(own.last_long);
            share.wake(own);
        }
    }
}
