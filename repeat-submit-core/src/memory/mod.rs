//! Keys in this process: all of a memory guard's, and this node's in front of a shared store.
//!
//! It needs no leases or owner tokens, because a claim is held by a value whose drop settles it.

#[cfg(feature = "bloom")]
mod bloom;
mod budget;
mod forget;
mod shard;
mod slot;
mod subject;
mod sweep;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

#[cfg(feature = "bloom")]
pub(crate) use bloom::Bloom;
use budget::{Budget, Term};
use parking_lot::{Mutex, MutexGuard};
use shard::{Extras, Shard};
pub(crate) use slot::Key;
use slot::{NEVER, Slot};

use crate::clock::{Clock, Micros, micros};
use crate::key::Fingerprint;
use crate::record::{Phase, Record, Source};
use crate::saved::Saved;

/// Growing or sweeping a shard of this size takes some tens of microseconds.
const KEYS_PER_SHARD: usize = 10_000;

/// A shard reserves capacity for up to this many keys at once, so that threads seldom contend for the counter.
const LARGEST_BATCH: usize = 32;

/// Far more than [`Clock::recent`] lags. A key with less time left is checked against the precise clock.
const NEARLY_OVER: Micros = 100_000;

/// Set when a key leaves its phase. It then holds the record of the call that had the key, if there is one.
pub(crate) type Signal = Arc<async_lock::OnceCell<Option<Record>>>;

pub(crate) enum Claimed {
    Acquired,
    Held(Record),
    Full,
}

/// Unlike [`Claimed`], this is small enough to stay in registers.
pub(crate) enum PlainClaim {
    Acquired,
    Held { phase: Phase, remaining: Duration },
}

/// A shard that starts a cache line, so that its lock and the fields that most calls use share one.
#[derive(Default)]
#[repr(align(64))]
struct Aligned(Mutex<Shard>);

pub(crate) struct Memory {
    /// A power of two of them.
    shards: Box<[Aligned]>,
    clock: Clock,
    /// Counts the shards' spare room too, and expired keys, until they are swept.
    keys: Budget,
    /// How much room a shard takes at once. All spare room together stays a small share of the capacity.
    batch: usize,
    result_bytes: Budget,
    sweeper: sweep::Sweeper,
    /// Locked after a shard, never before.
    #[cfg(feature = "bloom")]
    pub(crate) bloom: Option<Mutex<Bloom>>,
}

impl Memory {
    pub(crate) fn new(capacity: usize, result_capacity: usize, clock: Clock) -> Self {
        let shards = (capacity / KEYS_PER_SHARD).clamp(16, 1 << 14).next_power_of_two();
        Self {
            shards: (0..shards).map(|_| Aligned::default()).collect(),
            clock,
            keys: Budget::new(capacity),
            batch: (capacity / shards / 64).clamp(1, LARGEST_BATCH),
            result_bytes: Budget::new(result_capacity),
            sweeper: sweep::Sweeper::default(),
            #[cfg(feature = "bloom")]
            bloom: None,
        }
    }

    /// Takes the key, in an unfinished `phase`, if it is free. Whoever takes it must [`finish`](Self::finish) or
    /// [`release`](Self::release) it. `window` is how long it will be kept after that.
    #[inline(always)]
    pub(crate) fn claim(&self, key: Key, phase: Phase, fingerprint: Option<Fingerprint>, window: Duration) -> Claimed {
        let term = Term::of(window);
        loop {
            let mut shard = self.shard(key);
            let slot = shard.slot(key.id);
            if let Some(slot) = slot
                && let Some(remaining) = self.remaining(&shard, slot)
            {
                let holder = record_of(&shard, slot, remaining);
                drop(shard);
                self.sweep_if_due(slot.deadline() - remaining);
                return Claimed::Held(holder);
            }
            #[cfg(feature = "bloom")]
            if let Some(bloom) = self.bloom.as_ref().filter(|_| fingerprint.is_none())
                && let Some(refusal) = bloom.lock().refusal(key, self.clock.now(), micros(window))
            {
                return refusal;
            }
            if (slot.is_none() && shard.has_room(term)) || self.make_room(&mut shard, key, term) {
                shard.insert(key.id, term, phase, fingerprint);
                return Claimed::Acquired;
            }
            drop(shard);
            if !self.reclaim(&self.keys, term, 1) {
                return Claimed::Full;
            }
            self.add_spare_room(key, term);
        }
    }

    /// The two usual cases of [`claim`](Self::claim), for a call without a fingerprint. In any other case it changes
    /// nothing and returns `None`.
    #[inline(always)]
    pub(crate) fn claim_plain(&self, key: Key, window: Duration) -> Option<PlainClaim> {
        #[cfg(feature = "bloom")]
        if self.bloom.is_some() {
            return None;
        }
        let (mut shard, term) = (self.shard(key), Term::of(window));
        let Some(slot) = shard.slot(key.id) else {
            return shard.has_room(term).then(|| {
                shard.insert(key.id, term, Phase::Running, None);
                PlainClaim::Acquired
            });
        };
        let remaining = self.remaining(&shard, slot).filter(|_| !slot.has_extras())?;
        drop(shard);
        self.sweep_if_due(slot.deadline() - remaining);
        Some(PlainClaim::Held { phase: slot.phase(), remaining: Duration::from_micros(remaining) })
    }

    /// The call that holds the key, if the exact table has one.
    pub(crate) fn holder(&self, key: Key) -> Option<Record> {
        let shard = self.shard(key);
        let slot = shard.slot(key.id)?;
        Some(record_of(&shard, slot, self.remaining(&shard, slot)?))
    }

    /// How long `slot` still holds its key, if it does.
    #[inline(always)]
    fn remaining(&self, shard: &Shard, slot: Slot) -> Option<Micros> {
        if !slot.phase().is_finished() {
            return Some(NEVER);
        }
        let mut now = self.clock.recent();
        if slot.deadline() < now.saturating_add(NEARLY_OVER) {
            now = self.clock.now();
        }
        // The coarse clock may read earlier than the window began, which would give more than the whole window.
        (slot.deadline() > now).then(|| slot.deadline().saturating_sub(now.max(shard.latest_start)))
    }

    /// Readies a shard for `key`, whose slot is absent or expired. Returns false at capacity.
    fn make_room(&self, shard: &mut Shard, key: Key, term: Term) -> bool {
        if let Some(extras) = shard.remove(key.id) {
            extras.give_back(&self.result_bytes);
        }
        if shard.is_about_to_grow() {
            self.sweep(shard, self.clock.recent());
            shard.grow();
        }
        let spare = &mut shard.spare[term as usize];
        if *spare == 0 {
            *spare = [self.batch, 1].into_iter().find(|&keys| self.keys.take(term, keys)).unwrap_or(0);
        }
        if *spare > 1 {
            self.sweeper.note_spare_room();
        }
        *spare > 0
    }

    /// Returns the signal of the key's next change, or `None` if it is no longer in the unfinished `phase`.
    pub(crate) fn watch(&self, key: Key, phase: Phase) -> Option<Signal> {
        let mut shard = self.shard(key);
        let slot = shard.slot(key.id).filter(|slot| slot.phase() == phase)?;
        let extras = shard.extras(slot);
        let fingerprint = extras.and_then(|extras| extras.fingerprint);
        let signal = extras.and_then(|extras| extras.signal.clone()).unwrap_or_default();
        shard.replace(key.id, phase, NEVER, Extras { fingerprint, result: None, signal: Some(Arc::clone(&signal)) });
        Some(signal)
    }

    /// Moves a claimed key to another unfinished phase.
    pub(crate) fn advance(&self, key: Key, phase: Phase, fingerprint: Option<Fingerprint>) {
        let signal = self.shard(key).replace(key.id, phase, NEVER, Extras::of(fingerprint, None));
        notify_watchers(signal, None);
    }

    /// Keeps a claimed key for as long as `record` says. Returns false if there was no room for its result.
    #[inline(always)]
    pub(crate) fn finish(&self, key: Key, record: &Record) -> bool {
        let term = Term::of(record.remaining);
        let fits = |result: &&Saved| {
            self.result_bytes.take(term, result.len()) || self.reclaim(&self.result_bytes, term, result.len())
        };
        let result = record.result.as_ref().filter(fits).map(|result| (result.clone(), term));
        let kept_whole = result.is_some() == record.result.is_some();
        let extras = Extras::of(record.fingerprint, result);
        let now = self.clock.now();
        let start = self.clock.round_up(now);
        let deadline = start.saturating_add(micros(record.remaining));

        #[cfg(feature = "bloom")]
        if let Some(bloom) = self.bloom.as_ref().filter(|_| record.phase == Phase::Completed && extras.is_empty())
            && bloom.lock().insert(key, now, start..deadline)
        {
            self.release(key, Some(record));
            return kept_whole;
        }

        let mut shard = self.shard(key);
        shard.latest_start = shard.latest_start.max(start);
        let signal = shard.replace(key.id, record.phase, deadline, extras);
        drop(shard);
        if deadline - now <= sweep::REST_WHEN_FULL {
            self.sweeper.note_spare_room();
        }
        notify_watchers(signal, Some(record));
        self.sweep_if_due(now);
        kept_whole
    }

    /// Frees a claimed key, and gives `record` to those who watch it.
    pub(crate) fn release(&self, key: Key, record: Option<&Record>) {
        let mut shard = self.shard(key);
        let before = shard.remove(key.id);
        for (term, spare) in Term::BOTH.into_iter().zip(&mut shard.spare) {
            if *spare >= 2 * self.batch - 1 {
                *spare -= self.batch;
                self.keys.give_back(term, self.batch);
            }
        }
        drop(shard);
        self.sweeper.note_spare_room();
        notify_watchers(before.and_then(|extras| extras.signal), record);
        self.sweep_if_due(self.clock.recent());
    }

    /// Whether to keep a copy of what a shared store also holds. Copies get half the room, so that they never crowd
    /// out a running call.
    pub(crate) fn has_room_to_copy(&self, record: &Record) -> bool {
        let result_bytes = record.result.as_ref().map_or(0, |result| result.len());
        self.keys.is_half_free_with(0) && self.result_bytes.is_half_free_with(result_bytes)
    }

    #[inline]
    fn shard(&self, key: Key) -> MutexGuard<'_, Shard> {
        self.shards[key.shard as usize & (self.shards.len() - 1)].0.lock()
    }
}

#[inline(always)]
fn record_of(shard: &Shard, slot: Slot, remaining: Micros) -> Record {
    let extras = shard.extras(slot);
    Record {
        phase: slot.phase(),
        fingerprint: extras.and_then(|extras| extras.fingerprint),
        result: extras.and_then(|extras| Some(extras.result.as_ref()?.0.clone())),
        remaining: Duration::from_micros(remaining),
        source: Source::Memory,
    }
}

/// Tells a key's watchers, if it has any. Called with no lock held, because it wakes tasks.
#[inline]
fn notify_watchers(signal: Option<Signal>, record: Option<&Record>) {
    if let Some(signal) = signal {
        // Only whoever takes a signal out of its shard sets it, so this is ready at once.
        _ = pin!(signal.set(record.cloned())).poll(&mut Context::from_waker(Waker::noop()));
    }
}
