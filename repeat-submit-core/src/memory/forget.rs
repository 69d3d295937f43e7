//! Frees a finished key before its time.

use super::{Key, Memory};
use crate::record::Record;

impl Memory {
    /// Returns whether a finished call held the key in the exact table.
    pub(crate) fn forget(&self, key: Key) -> bool {
        let mut shard = self.shard(key);
        let is_held =
            shard.slot(key.id).is_some_and(|slot| slot.phase().is_finished() && self.remaining(&shard, slot).is_some());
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
