//! Frees a finished key before its time.

use super::shard::Shard;
use super::{Key, Memory};
use crate::record::{Record, RecordId};

impl Memory {
    /// Notes which of a shared store's records a claimed key is about to be [finished](Self::finish) with.
    #[cfg(feature = "tokio")]
    pub(crate) fn set_original(&self, key: Key, original: RecordId) {
        self.shard(key).originals.insert_unique(key.id.hash, (key.id, original), |entry| entry.0.hash);
    }

    /// The finished call that holds the key, and the shared store's record that it is a copy of, if any.
    #[cfg(feature = "tokio")]
    pub(crate) fn copy(&self, key: Key) -> Option<(Record, Option<RecordId>)> {
        let shard = self.shard(key);
        let slot = shard.slot(key.id).filter(|slot| slot.phase().is_finished())?;
        Some((super::record_of(&shard, slot, self.remaining(&shard, slot)?), original_of(&shard, key)))
    }

    /// Frees the key if a finished call holds it in the exact table, with that `original`. Returns whether it did.
    pub(crate) fn forget(&self, key: Key, original: Option<RecordId>) -> bool {
        let mut shard = self.shard(key);
        let is_held = original_of(&shard, key) == original
            && shard
                .slot(key.id)
                .is_some_and(|slot| slot.phase().is_finished() && self.remaining(&shard, slot).is_some());
        if is_held {
            if let Some(extras) = shard.remove(key.id) {
                extras.give_back(&self.result_bytes);
            }
            self.sweeper.note_spare_room();
        }
        is_held
    }

    /// What a Bloom filter says of the key. Such a key cannot be forgotten.
    #[cfg_attr(not(feature = "bloom"), expect(unused_variables, clippy::unused_self, reason = "there is no filter"))]
    pub(crate) fn holder_in_filter(&self, key: Key) -> Option<Record> {
        #[cfg(feature = "bloom")]
        if let Some(bloom) = &self.bloom {
            return bloom.lock().holder(key, self.clock.now());
        }
        None
    }
}

fn original_of(shard: &Shard, key: Key) -> Option<RecordId> {
    shard.originals.find(key.id.hash, |entry| entry.0 == key.id).map(|entry| entry.1)
}
