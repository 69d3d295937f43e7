//! Decides for how long memory may answer from its copy of a record without asking the store.
//!
//! Any node can forget a record, and tells no other. It leaves a mark in the store instead, which names that record, and a
//! node looks for the mark before it answers from a copy that has not been confirmed lately. Only that mark makes it drop
//! the copy. A record that is merely gone may have been lost with the store's data, and then the copy is all that stops a
//! duplicate.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::clock::micros;
use crate::memory::{Key, Memory};
use crate::record::{Record, RecordId};

/// So every node agrees within a second of a `forget`.
const TRUSTED_FOR: Duration = Duration::from_millis(900);

/// How many confirmations are remembered at most. Losing one only makes a duplicate ask the store a little sooner.
const PLACES: usize = 8192;

pub(super) struct Copies {
    start: Instant,
    /// When a key was last known not to have been forgotten. Every call writes one, so they take no lock, and a key
    /// simply replaces whichever had its place.
    confirmed: Box<[AtomicU64]>,
}

impl Default for Copies {
    fn default() -> Self {
        let confirmed = (0..PLACES).map(|_| AtomicU64::new(0)).collect();
        Self { start: Instant::now(), confirmed }
    }
}

impl Copies {
    pub(super) fn is_trusted(&self, key: Key) -> bool {
        let confirmed = self.place(key).load(Relaxed);
        // Another key's confirmation differs in its upper bits, so then the difference is huge.
        u128::from(stamp(key, self.start.elapsed()).wrapping_sub(confirmed)) < TRUSTED_FOR.as_millis()
    }

    /// Notes that the key's record had not been forgotten `at` that time.
    pub(super) fn confirm(&self, key: Key, at: Instant) {
        self.place(key).store(stamp(key, at - self.start), Relaxed);
    }

    /// Finishes a claimed key with a copy of `record`, which had not been forgotten `at` that time.
    pub(super) fn keep(&self, memory: &Memory, key: Key, record: &Record, id: RecordId, at: Instant) {
        self.confirm(key, at);
        memory.set_original(key, id);
        memory.finish(key, record);
    }

    fn place(&self, key: Key) -> &AtomicU64 {
        &self.confirmed[key.shard as usize % PLACES]
    }
}

/// A confirmation: the milliseconds since the `start`, under some bits of the key's hash.
fn stamp(key: Key, since_start: Duration) -> u64 {
    (u64::from(key.shard >> 8) << 40) | (micros(since_start) / 1000)
}
