//! Frees expired keys without a thread: calls take turns, and each turn is short however many keys there are.

use std::mem;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::Memory;
use super::budget::{Budget, Term};
use super::shard::Shard;
use crate::clock::Micros;

/// The rest between two laps over all shards.
const REST: Micros = 1_000_000;

/// A turn ends once it has scanned this many slots.
const TURN: usize = 8192;

#[derive(Default)]
pub(super) struct Sweeper {
    due: AtomicU64,
    /// How many shards have been visited, ever.
    visits: AtomicUsize,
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
        // Starting at a different shard each time finds the one with the most to give.
        let (before, after) = self.shards.split_at(usize::try_from(now).unwrap_or(0) % self.shards.len());
        after.iter().chain(before).any(|shard| {
            self.sweep(&mut shard.0.lock(), now);
            budget.take(term, amount)
        })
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
