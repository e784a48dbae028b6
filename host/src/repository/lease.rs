//! Leases, by which a repository on PostgreSQL tells that an owner on another machine has gone.
//!
//! They go by the server's clock alone. Safety never rests on them: an owner that is wrongly given up
//! is fenced off.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Owned, Pool, Repository};
use crate::lock;

#[derive(Clone)]
pub struct Leases {
    /// A connection of their own, so that no other work can starve them.
    pub pool: Pool,
    pub length: Duration,
}

impl Repository {
    /// The server's time, as SQL. It is null where there are no leases.
    pub(super) fn clock(&self) -> &'static str {
        if self.leases.is_some() { "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint" } else { "NULL" }
    }

    /// When a lease that starts now ends, as SQL.
    pub(super) fn lease_end(&self) -> String {
        format!("{} + {}", self.clock(), self.leases.as_ref().map_or(0, |leases| leases.length.as_micros()))
    }
}

impl Owned {
    pub fn is_leased(&self) -> bool {
        self.repository.leases.is_some()
    }

    pub async fn keep_lease(&self) -> std::convert::Infallible {
        while let Some(leases) = &self.repository.leases {
            tokio::time::sleep(leases.length / 6).await;
            // Whoever next needs the lease finds out if it is lost.
            _ = self.renew(leases).await;
        }
        std::future::pending().await
    }

    pub async fn leased_while<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            done = work => done,
            never = self.keep_lease() => match never {},
        }
    }

    /// Fails if the lease is lost. It asks the server only if it may be, as after a pause.
    pub async fn check_lease(&self) -> Result<()> {
        let is_old = |leases: &&Leases| lock(&self.renewed).elapsed() > leases.length * 2 / 3;
        match self.repository.leases.as_ref().filter(is_old) {
            Some(leases) => self.renew(leases).await,
            None => Ok(()),
        }
    }

    async fn renew(&self, leases: &Leases) -> Result<()> {
        let asked = Instant::now();
        self.update(&leases.pool, &format!("lease = {}", self.repository.lease_end())).await?;
        *lock(&self.renewed) = asked;
        Ok(())
    }
}
