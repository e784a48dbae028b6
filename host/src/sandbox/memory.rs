//! Charges memory to a tenant's `memory` quota, both that of its plugins and that which the host holds for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use batchbox_items::Error;
use bytesize::ByteSize;

use super::{Plugin, Share};

/// A number of bytes that count against a tenant's `memory` quota until this is dropped.
///
/// The default reservation belongs to no tenant, and grows without limit.
#[derive(Default)]
pub struct MemoryReservation {
    share: Option<Arc<Share>>,
    /// The subject of the error message, as in "the sort buffer".
    consumer: &'static str,
    size_bytes: usize,
}

impl MemoryReservation {
    /// Creates an empty reservation. `share` is `None` for the operator's own jobs, which have no quota.
    pub fn new(share: Option<&Arc<Share>>, consumer: &'static str) -> Self {
        Self { share: share.cloned(), consumer, size_bytes: 0 }
    }

    /// Creates an empty reservation against the same quota.
    pub fn create_sibling(&self, consumer: &'static str) -> Self {
        Self::new(self.share.as_ref(), consumer)
    }

    /// Adds `extra_bytes`. After an error the reservation is unchanged.
    pub fn grow(&mut self, extra_bytes: usize) -> Result<(), Error> {
        self.resize(self.size_bytes.saturating_add(extra_bytes))
    }

    /// Grows to `size_bytes`, unless the reservation is that large already.
    pub fn grow_to(&mut self, size_bytes: usize) -> Result<(), Error> {
        self.resize(self.size_bytes.max(size_bytes))
    }

    /// Sets the size. Shrinking never fails, and after an error the reservation is unchanged.
    pub fn resize(&mut self, size_bytes: usize) -> Result<(), Error> {
        let Some(share) = &self.share else { return Ok(()) };
        if size_bytes <= self.size_bytes {
            share.memory.fetch_sub(self.size_bytes - size_bytes, Relaxed);
        } else {
            let quota_bytes = share.memory_quota.load(Relaxed);
            let extra_bytes = size_bytes - self.size_bytes;
            let add = |used_bytes: usize| used_bytes.checked_add(extra_bytes).filter(|&sum| sum <= quota_bytes);
            if let Err(used_bytes) = share.memory.try_update(Relaxed, Relaxed, add) {
                let message = format!(
                    "{} needs at least {}, and {} is in use elsewhere; together they exceed the tenant's memory quota \
                     of {}",
                    self.consumer,
                    ByteSize(size_bytes as u64),
                    ByteSize(used_bytes.saturating_sub(self.size_bytes) as u64),
                    ByteSize(quota_bytes as u64),
                );
                return Err(Error::new("limit.quota", message));
            }
        }
        self.size_bytes = size_bytes;
        Ok(())
    }

    pub fn shrink(&mut self, freed_bytes: usize) {
        if let Some(share) = &self.share {
            self.size_bytes -= freed_bytes;
            share.memory.fetch_sub(freed_bytes, Relaxed);
        }
    }

    /// Shrinks to zero bytes.
    pub fn release(&mut self) {
        self.shrink(self.size_bytes);
    }

    /// Returns how much of the quota no reservation holds.
    pub fn get_available_bytes(&self) -> usize {
        let Some(share) = &self.share else { return usize::MAX };
        share.memory_quota.load(Relaxed).saturating_sub(share.memory.load(Relaxed))
    }
}

impl Drop for MemoryReservation {
    fn drop(&mut self) {
        self.release();
    }
}

impl Plugin {
    /// Creates an empty reservation against the quota of the tenant that this plugin was loaded for.
    pub fn create_reservation(&self, consumer: &'static str) -> MemoryReservation {
        MemoryReservation::new(self.share.as_ref(), consumer)
    }

    /// Returns the size of the compiled code and its data.
    pub fn get_image_size(&self) -> usize {
        let image = self.linked.component().image_range();
        image.end.addr() - image.start.addr()
    }
}
