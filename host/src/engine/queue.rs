//! The queue between two stages. It is bounded in bytes, and hands batches on in the reader's order
//! even if several threads fill it.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::batch::{Batch, Fault};
use crate::lock;
use crate::sandbox::MemoryReservation;

/// Enough to ride out a turn of the scheduler when there are more stages than cores. A larger batch
/// passes alone.
const CAPACITY: usize = 8 << 20;

/// Waking a thread costs more than a small batch does. So a receiver that has run dry first naps for
/// this long, and is woken early only for this many bytes.
const NAP: Duration = Duration::from_millis(1);
const WORTH_WAKING: usize = 256 << 10;

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    filled: Condvar,
    drained: Condvar,
}

#[derive(Default)]
struct State {
    /// By sequence number, with their sizes.
    batches: BTreeMap<u64, (Batch, usize)>,
    next: u64,
    size: usize,
    /// This charges `size` to a tenant.
    reservation: MemoryReservation,
    /// In bytes, as of the last batch that was sent.
    capacity: usize,
    senders: Ends,
    receivers: Ends,
    /// Whether any receiver is past its nap.
    sound_asleep: bool,
}

#[derive(Default)]
struct Ends {
    alive: usize,
    waiting: bool,
}

pub struct Sender(Arc<Queue>);

pub struct Receiver(Arc<Queue>);

pub fn queue(reservation: MemoryReservation) -> (Sender, Receiver) {
    let queue = Arc::<Queue>::default();
    let mut state = lock(&queue.state);
    (state.senders.alive, state.receivers.alive) = (1, 1);
    state.reservation = reservation;
    (Sender(queue.clone()), Receiver(queue.clone()))
}

impl Sender {
    /// Returns false if nobody is listening any more. When the queue is full it waits until it is
    /// half empty, so that threads take long turns. The batch goes in first, as it may be the next.
    ///
    /// A queue holds no more than a quarter of its tenant's free memory, or one batch. A batch that does not fit the
    /// quota is replaced by that error.
    pub fn send(&self, mut batch: Batch, urgent: bool) -> bool {
        let (mut size, mut state) = (batch.size(), lock(&self.0.state));
        if let Err(error) = state.reservation.grow(size) {
            batch = Batch { sequence: batch.sequence, ..Batch::failure(Fault { stage: 0, error }) };
            size = 0;
        }
        state.size += size;
        state.batches.insert(batch.sequence, (batch, size));
        if (urgent || state.sound_asleep || state.size >= WORTH_WAKING) && std::mem::take(&mut state.receivers.waiting)
        {
            state.sound_asleep = false;
            self.0.filled.notify_all();
        }
        state.capacity = CAPACITY.min(state.reservation.get_available_bytes() / 4);
        let full = state.size > state.capacity;
        while full && state.size > state.capacity / 2 && state.receivers.alive > 0 {
            state.senders.waiting = true;
            state = self.0.drained.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state.receivers.alive > 0
    }
}

impl Receiver {
    /// Whether another batch is ready.
    pub fn has_more(&self) -> bool {
        let state = lock(&self.0.state);
        state.batches.contains_key(&state.next)
    }
}

impl Iterator for Receiver {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let (mut state, mut napped) = (lock(&self.0.state), false);
        loop {
            let next = state.next;
            if let Some((batch, size)) = state.batches.remove(&next) {
                (state.next, state.size) = (next + 1, state.size - size);
                state.reservation.shrink(size);
                if state.size <= state.capacity / 2 && std::mem::take(&mut state.senders.waiting) {
                    self.0.drained.notify_all();
                }
                return Some(batch);
            } else if state.senders.alive == 0 {
                return None;
            }
            state.receivers.waiting = true;
            state.sound_asleep |= napped;
            let time = if std::mem::replace(&mut napped, true) { Duration::MAX } else { NAP };
            state = self.0.filled.wait_timeout(state, time).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

macro_rules! counted {
    ($($end:ident, $ends:ident, $wakes:ident;)*) => {$(
        impl Clone for $end {
            fn clone(&self) -> Self {
                lock(&self.0.state).$ends.alive += 1;
                Self(self.0.clone())
            }
        }

        impl Drop for $end {
            fn drop(&mut self) {
                lock(&self.0.state).$ends.alive -= 1;
                self.0.$wakes.notify_all();
            }
        }
    )*};
}

counted! {
    Sender, senders, filled;
    Receiver, receivers, drained;
}
