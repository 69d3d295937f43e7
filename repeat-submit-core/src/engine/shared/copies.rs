//! Decides for how long memory may answer from its copy of a record without asking the store.
//!
//! Any node can forget a key, and tells no other. It leaves a mark in the store instead, and a node looks for that mark
//! before it answers from a copy that has not been confirmed lately. Only a mark makes it drop the copy. A record that is
//! merely gone may have been lost with the store's data, and then the copy is all that stops a duplicate.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::clock::micros;
use crate::memory::{Key, Memory};

/// So every node agrees within a second of a `forget`.
const TRUSTED_FOR: Duration = Duration::from_millis(900);

/// How many confirmations are remembered at most. Losing one only makes a duplicate ask the store a little sooner.
const PLACES: usize = 8192;

pub(super) struct Copies {
    start: Instant,
    /// When a key was last known not to have been forgotten. Every call writes one, so they take no lock, and a key
    /// simply replaces whichever had its place.
    confirmed: Box<[AtomicU64]>,
    /// How many records of each key are on their way to the store. Meanwhile the copy is the only record there is.
    /// Locked before memory, never after.
    writes: Mutex<HashMap<Key, usize>>,
}

impl Default for Copies {
    fn default() -> Self {
        let confirmed = (0..PLACES).map(|_| AtomicU64::new(0)).collect();
        Self { start: Instant::now(), confirmed, writes: Mutex::default() }
    }
}

impl Copies {
    pub(super) fn is_trusted(&self, key: Key) -> bool {
        let confirmed = self.place(key).load(Relaxed);
        // Another key's confirmation differs in its upper bits, so then the difference is huge.
        u128::from(stamp(key, self.start.elapsed()).wrapping_sub(confirmed)) < TRUSTED_FOR.as_millis()
            || self.is_being_written(key)
    }

    /// Notes that the key had not been forgotten this long `ago`.
    pub(super) fn confirm(&self, key: Key, ago: Duration) {
        self.place(key).store(stamp(key, self.start.elapsed().saturating_sub(ago)), Relaxed);
    }

    /// Comes before memory gets the record of a call that has ended here, `at` that time.
    pub(super) fn begin_write(&self, key: Key, at: Instant) {
        self.place(key).store(stamp(key, at - self.start), Relaxed);
        *self.writes.lock().entry(key).or_default() += 1;
    }

    pub(super) fn end_write(&self, key: Key) {
        match self.writes.lock().entry(key) {
            Entry::Occupied(writes) if *writes.get() == 1 => _ = writes.remove(),
            writes => _ = writes.and_modify(|writes| *writes -= 1),
        }
    }

    pub(super) fn is_being_written(&self, key: Key) -> bool {
        self.writes.lock().contains_key(&key)
    }

    /// Drops the copy, unless the store does not have its record yet. That can be a later call's.
    pub(super) fn discard(&self, key: Key, memory: &Memory) {
        let writes = self.writes.lock();
        if !writes.contains_key(&key) {
            memory.forget(key);
        }
    }

    fn place(&self, key: Key) -> &AtomicU64 {
        &self.confirmed[key.shard as usize % PLACES]
    }
}

/// A confirmation: the milliseconds since the `start`, under some bits of the key's hash.
fn stamp(key: Key, since_start: Duration) -> u64 {
    (u64::from(key.shard >> 8) << 40) | (micros(since_start) / 1000)
}
