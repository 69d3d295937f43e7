//! Bounds what waits for a store that is away, and how hard it is retried.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::sleep;

use crate::store::StoreError;

/// With this many places taken, new calls are refused: a write is never dropped to make room.
const PLACES: usize = 65_536;
/// A result takes a place for each of these, so results come to at most 256 MiB.
const BYTES_PER_PLACE: usize = 4096;

/// Retries take turns, and one that fails rests in its turn, so a store that is down is barely troubled.
const RETRIES_AT_ONCE: usize = 32;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Backlog {
    taken: AtomicUsize,
    retries: Semaphore,
    echoes: Semaphore,
}

impl Default for Backlog {
    fn default() -> Self {
        Self { taken: AtomicUsize::new(0), retries: Semaphore::new(RETRIES_AT_ONCE), echoes: Semaphore::new(PLACES) }
    }
}

impl Backlog {
    pub(super) fn is_full(&self) -> bool {
        self.taken.load(Relaxed) >= PLACES
    }

    /// Counts a write with a result of `bytes`, until it [`leave`](Self::leave)s.
    pub(super) fn enter(&self, bytes: usize) {
        self.taken.fetch_add(places(bytes), Relaxed);
    }

    pub(super) fn leave(&self, bytes: usize) {
        self.taken.fetch_sub(places(bytes), Relaxed);
    }

    /// Echoes are only a precaution, so they have places of their own, and never make a call wait.
    pub(super) fn place_for_echo(&self) -> Option<SemaphorePermit<'_>> {
        self.echoes.try_acquire().ok()
    }

    /// Waits for a turn, takes `step` in it, and returns whether that succeeded.
    pub(super) async fn retry<F: Future<Output = Result<(), StoreError>>>(&self, step: impl FnOnce() -> F) -> bool {
        let _turn = self.retries.acquire().await;
        // Boxed, so that the many who wait do not each hold room for a store's large future.
        let succeeded = Box::pin(step()).await.is_ok();
        if !succeeded {
            sleep(RETRY_PAUSE).await;
        }
        succeeded
    }
}

fn places(bytes: usize) -> usize {
    1 + bytes / BYTES_PER_PLACE
}
