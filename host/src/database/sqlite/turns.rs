//! SQLite has one writer at a time, and no queue for the others.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OwnedMutexGuard};

/// Other programs poll for the lock, and would never get it between transactions that follow at once.
/// So after this much writing, they get a pause of a tenth of that.
const SPELL: Duration = Duration::from_millis(100);

/// The queue of this process's writers.
#[derive(Default)]
pub struct Turns {
    /// When the writing last began after a pause.
    since: Option<Instant>,
    ended: Option<Instant>,
}

impl Turns {
    pub async fn take(turns: Arc<Mutex<Self>>) -> OwnedMutexGuard<Self> {
        let mut turns = turns.lock_owned().await;
        let (rested, pause) = (turns.ended.map_or(Duration::MAX, |ended| ended.elapsed()), SPELL / 10);
        if rested >= pause || turns.since.is_none_or(|since| since.elapsed() > SPELL) {
            tokio::time::sleep(pause.saturating_sub(rested)).await;
            turns.since = Some(Instant::now());
        }
        turns
    }

    pub fn end(mut turn: OwnedMutexGuard<Self>) {
        turn.ended = Some(Instant::now());
    }
}
