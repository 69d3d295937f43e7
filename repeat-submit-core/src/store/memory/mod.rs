//! Keys in this process: all of a memory guard's, and this node's in front of a shared store.
//!
//! It needs no leases or owner tokens, because a claim is held by a value whose drop settles it.

#[cfg(feature = "bloom")]
mod bloom;
mod shard;
mod slot;
mod sweep;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

#[cfg(feature = "bloom")]
pub(crate) use bloom::Bloom;
use parking_lot::{Mutex, MutexGuard};
use shard::{Extras, Shard};
pub(crate) use slot::Key;
use slot::{NEVER, Slot};

use super::{Phase, Record};
use crate::clock::{Clock, micros};
use crate::key::Fingerprint;

/// Growing or sweeping a shard of this size takes some tens of microseconds.
const KEYS_PER_SHARD: usize = 10_000;

const MAX_RESULT_BYTES: usize = 256 << 20;

/// Set when a key leaves its phase, to what its holder learned or left behind, if anything.
pub(crate) type Signal = Arc<async_lock::OnceCell<Option<Record>>>;

pub(crate) enum Claimed {
    Acquired,
    Held(Record),
    Full,
}

pub(crate) struct Memory {
    /// A power of two of them.
    shards: Box<[Mutex<Shard>]>,
    clock: Clock,
    capacity: usize,
    /// Counts expired keys too, until they are swept.
    keys: AtomicUsize,
    result_bytes: AtomicUsize,
    sweeper: sweep::Sweeper,
    /// Locked after a shard, never before.
    #[cfg(feature = "bloom")]
    pub(crate) bloom: Option<Mutex<Bloom>>,
}

impl Memory {
    pub(crate) fn new(capacity: usize, clock: Clock) -> Self {
        let shards = (capacity / KEYS_PER_SHARD).clamp(16, 1 << 14).next_power_of_two();
        Self {
            shards: (0..shards).map(|_| Mutex::default()).collect(),
            clock,
            capacity,
            keys: AtomicUsize::new(0),
            result_bytes: AtomicUsize::new(0),
            sweeper: sweep::Sweeper::default(),
            #[cfg(feature = "bloom")]
            bloom: None,
        }
    }

    /// Takes the key, in an unfinished `phase`, if it is free. Whoever takes it must [`finish`](Self::finish) or
    /// [`release`](Self::release) it.
    #[inline]
    pub(crate) fn claim(&self, key: Key, phase: Phase, fingerprint: Option<Fingerprint>) -> Claimed {
        loop {
            match self.try_claim(key, phase, fingerprint) {
                Claimed::Full if self.reclaim() => {}
                claimed => return claimed,
            }
        }
    }

    #[inline]
    fn try_claim(&self, key: Key, phase: Phase, fingerprint: Option<Fingerprint>) -> Claimed {
        let mut shard = self.shard(key);
        let found = shard.slot(key.id).copied();
        if let Some(slot) = found {
            let now = if slot.phase().is_finished() { self.clock.now() } else { 0 };
            if slot.deadline() > now {
                let mut record = Record::new(slot.phase(), None, Duration::from_micros(slot.deadline() - now));
                if let Some(extras) = shard.extras(slot) {
                    record.fingerprint = extras.fingerprint;
                    record.result.clone_from(&extras.result);
                }
                drop(shard);
                self.sweep_if_due(now);
                return Claimed::Held(record);
            }
        }
        #[cfg(feature = "bloom")]
        if let Some(bloom) = self.bloom.as_ref().filter(|_| fingerprint.is_none())
            && let Some(refusal) = bloom.lock().refusal(key, self.clock.now())
        {
            return refusal;
        }

        let extras = Extras { fingerprint, ..Extras::default() };
        let slot = Slot::new(key.id, phase, NEVER, fingerprint.is_some());
        if let Some(expired) = found {
            self.result_bytes.fetch_sub(shard.take_extras(expired).result_bytes(), Relaxed);
            shard.remove(key.id);
        } else if !reserve(&self.keys, 1, self.capacity) {
            return Claimed::Full;
        }
        if shard.is_about_to_grow() {
            self.sweep(&mut shard, self.clock.now());
            shard.grow();
        }
        shard.insert(slot);
        shard.put_extras(key.id, extras);
        Claimed::Acquired
    }

    /// Returns the signal of the key's next change, or `None` if it is no longer in the unfinished `phase`.
    pub(crate) fn watch(&self, key: Key, phase: Phase) -> Option<Signal> {
        let mut shard = self.shard(key);
        let slot = shard.slot(key.id).filter(|slot| slot.phase() == phase)?;
        let before = std::mem::replace(slot, Slot::new(key.id, phase, NEVER, true));
        let mut extras = shard.take_extras(before);
        let signal = Arc::clone(extras.signal.get_or_insert_default());
        shard.put_extras(key.id, extras);
        Some(signal)
    }

    /// Moves a claimed key to another unfinished phase.
    pub(crate) fn advance(&self, key: Key, phase: Phase, fingerprint: Option<Fingerprint>) {
        let mut shard = self.shard(key);
        let signal = replace(&mut shard, key, phase, NEVER, Extras { fingerprint, ..Extras::default() });
        drop(shard);
        announce(signal, None);
    }

    /// Keeps a claimed key for as long as `record` says. Returns false if there was no room for its result.
    #[inline]
    pub(crate) fn finish(&self, key: Key, record: &Record) -> bool {
        let now = self.clock.now();
        let deadline = now.saturating_add(micros(record.remaining));
        let fits = |result: &Arc<[u8]>| reserve(&self.result_bytes, result.len(), MAX_RESULT_BYTES);
        let extras =
            Extras { fingerprint: record.fingerprint, result: record.result.clone().filter(fits), signal: None };
        let kept_whole = extras.result.is_some() == record.result.is_some();

        #[cfg(feature = "bloom")]
        if let Some(bloom) = self.bloom.as_ref().filter(|_| record.phase == Phase::Completed && extras.is_empty())
            && bloom.lock().insert(key, now, micros(record.remaining))
        {
            self.release(key, Some(record));
            return kept_whole;
        }

        let mut shard = self.shard(key);
        let signal = replace(&mut shard, key, record.phase, deadline, extras);
        shard.note_deadline(deadline);
        drop(shard);
        announce(signal, Some(record));
        self.sweep_if_due(now);
        kept_whole
    }

    /// Frees a claimed key, and tells those who watch it the `news`.
    #[inline]
    pub(crate) fn release(&self, key: Key, news: Option<&Record>) {
        let mut shard = self.shard(key);
        let signal = shard.slot(key.id).copied().and_then(|slot| shard.take_extras(slot).signal);
        shard.remove(key.id);
        drop(shard);
        self.keys.fetch_sub(1, Relaxed);
        announce(signal, news);
        self.sweep_if_due(self.clock.now());
    }

    /// Whether to keep a copy of what a shared store also holds. Copies get half the room, so that they never crowd
    /// out a running call.
    pub(crate) fn has_room_to_copy(&self, record: &Record) -> bool {
        let result_bytes = record.result.as_ref().map_or(0, |result| result.len());
        self.keys.load(Relaxed) <= self.capacity / 2
            && self.result_bytes.load(Relaxed) + result_bytes <= MAX_RESULT_BYTES / 2
    }

    #[inline]
    fn shard(&self, key: Key) -> MutexGuard<'_, Shard> {
        self.shards[key.shard as usize & (self.shards.len() - 1)].lock()
    }
}

/// Overwrites a claimed key, and returns the signal that its watchers wait on.
#[inline]
fn replace(shard: &mut Shard, key: Key, phase: Phase, deadline: u64, extras: Extras) -> Option<Signal> {
    let before = std::mem::replace(shard.slot(key.id)?, Slot::new(key.id, phase, deadline, !extras.is_empty()));
    let signal = shard.take_extras(before).signal;
    shard.put_extras(key.id, extras);
    signal
}

/// Called with no lock held, because it wakes tasks.
#[inline]
fn announce(signal: Option<Signal>, news: Option<&Record>) {
    if let Some(signal) = signal {
        _ = signal.try_set(news.cloned());
    }
}

/// Adds `amount` to `used` unless that would pass `limit`.
#[inline]
fn reserve(used: &AtomicUsize, amount: usize, limit: usize) -> bool {
    used.try_update(Relaxed, Relaxed, |used| used.checked_add(amount).filter(|&sum| sum <= limit)).is_ok()
}
