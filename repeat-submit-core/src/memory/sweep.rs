//! Frees expired keys without a thread: calls take turns, and each turn is short however many keys there are.

use std::mem;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::budget::{Budget, Term};
use super::shard::Shard;
use super::{Key, Memory};
use crate::clock::Micros;

/// The rest between two laps over all shards.
const REST: Micros = 1_000_000;

/// A turn ends once it has scanned this many slots.
const TURN: usize = 8192;

/// After a lap that found no room, how long a full guard goes without another.
pub(super) const REST_WHEN_FULL: Micros = 1000;

#[derive(Default)]
pub(super) struct Sweeper {
    due: AtomicU64,
    /// Until then no shard has anything to give back, so a full guard refuses without locking them all.
    ///
    /// While a lap looks for room, this holds that lap's mark, which is far beyond any time. Spare room resets it to
    /// zero, and so a lap that may have missed that room finds its mark gone.
    nothing_until: AtomicU64,
    /// How many laps have looked for room.
    laps: AtomicU64,
    /// How many shards have been visited, ever.
    visits: AtomicUsize,
}

impl Sweeper {
    /// Must follow whatever leaves a shard with spare room, or with a key that expires within [`REST_WHEN_FULL`].
    #[inline]
    pub(super) fn note_spare_room(&self) {
        if self.nothing_until.load(Relaxed) != 0 {
            self.nothing_until.store(0, Relaxed);
        }
    }
}

impl Memory {
    /// `about_now` may be a little off.
    #[inline]
    pub(super) fn sweep_if_due(&self, about_now: Micros) {
        if about_now >= self.sweeper.due.load(Relaxed) {
            self.take_turn();
        }
    }

    #[cold]
    fn take_turn(&self) {
        let now = self.clock.now();
        let mut scanned = 0;
        while scanned < TURN {
            let index = self.sweeper.visits.fetch_add(1, Relaxed) % self.shards.len();
            let mut shard = self.shards[index].0.lock();
            scanned += self.sweep(&mut shard, now) + 1;
            shard.shrink();
            if index == self.shards.len() - 1 {
                self.sweeper.due.store(now.saturating_add(REST), Relaxed);
                #[cfg(feature = "bloom")]
                if let Some(bloom) = &self.bloom {
                    bloom.lock().retire(now);
                }
                return;
            }
        }
    }

    /// Sweeps until `amount` can be taken from a budget that has run out. Returns whether it was taken.
    #[cold]
    pub(super) fn reclaim(&self, budget: &Budget, term: Term, amount: usize) -> bool {
        let now = self.clock.now();
        let mut nothing_until = now.saturating_add(REST_WHEN_FULL);
        let known = self.sweeper.nothing_until.load(Relaxed);
        if now < known && known <= nothing_until {
            return budget.take(term, amount);
        }
        let mark = u64::MAX - self.sweeper.laps.fetch_add(1, Relaxed);
        self.sweeper.nothing_until.store(mark, Relaxed);
        // Starting at a different shard each time finds the one with the most to give.
        let (before, after) = self.shards.split_at(usize::try_from(now).unwrap_or(0) % self.shards.len());
        for shard in after.iter().chain(before) {
            let mut shard = shard.0.lock();
            self.sweep(&mut shard, now);
            if budget.take(term, amount) {
                return true;
            }
            nothing_until = nothing_until.min(shard.earliest);
        }
        _ = self.sweeper.nothing_until.compare_exchange(mark, nothing_until, Relaxed, Relaxed);
        false
    }

    /// Gives `key`'s shard the room for one key, which has been taken from the capacity.
    pub(super) fn add_spare_room(&self, key: Key, term: Term) {
        self.shard(key).spare[term as usize] += 1;
        self.sweeper.note_spare_room();
    }

    /// Gives back a shard's spare room, and what its expired keys held. Returns how many slots it looked at.
    pub(super) fn sweep(&self, shard: &mut Shard, now: Micros) -> usize {
        let scanned = shard.sweep(now, &self.result_bytes);
        for term in Term::BOTH {
            self.keys.give_back(term, mem::take(&mut shard.spare[term as usize]));
        }
        scanned
    }
}
