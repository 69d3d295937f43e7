//! Claims a subject's key, which a finished call holds only against its own duplicates.

use std::time::Duration;

use super::budget::Term;
use super::{Claimed, Key, Memory};
use crate::key::Fingerprint;
use crate::record::Phase;

impl Memory {
    /// As [`claim`](Self::claim), but a finished call with another fingerprint loses the key. That is one step, so no
    /// duplicate of that call can find the key free in between.
    #[inline(never)]
    pub(crate) fn claim_subject(&self, key: Key, fingerprint: Option<Fingerprint>, window: Duration) -> Claimed {
        loop {
            if let Some(claimed) = self.take_over(key, fingerprint, Term::of(window)) {
                return claimed;
            }
            match self.claim(key, Phase::Running, fingerprint, window) {
                // That call finished between the two steps.
                Claimed::Held(holder) if holder.phase.is_finished() && holder.fingerprint != fingerprint => {}
                claimed => return claimed,
            }
        }
    }

    /// Returns `None` unless a finished call with another fingerprint has the key.
    fn take_over(&self, key: Key, fingerprint: Option<Fingerprint>, term: Term) -> Option<Claimed> {
        let mut shard = self.shard(key);
        let slot = shard.slot(key.id).filter(|slot| slot.phase().is_finished())?;
        if shard.extras(slot)?.fingerprint == fingerprint {
            return None;
        }
        // The earlier call's room will do, unless it was counted under the other term.
        if slot.term() != term && shard.spare[term as usize] == 0 {
            drop(shard);
            if !self.keys.take(term, 1) && !self.reclaim(&self.keys, term, 1) {
                return Some(Claimed::Full);
            }
            self.add_spare_room(key, term);
            return self.take_over(key, fingerprint, term);
        }
        if let Some(extras) = shard.remove(key.id) {
            extras.give_back(&self.result_bytes);
        }
        shard.insert(key.id, term, Phase::Running, fingerprint);
        if slot.term() != term {
            self.sweeper.note_spare_room();
        }
        Some(Claimed::Acquired)
    }
}
