//! The keys behind one lock.

use std::sync::Arc;

use hashbrown::HashTable;

use super::Signal;
use super::slot::{Id, NEVER, Slot};
use crate::clock::Micros;
use crate::key::Fingerprint;

/// What only some keys have. It is kept apart so that the others stay small.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) fingerprint: Option<Fingerprint>,
    pub(super) result: Option<Arc<[u8]>>,
    pub(super) signal: Option<Signal>,
}

impl Extras {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.fingerprint.is_none() && self.result.is_none() && self.signal.is_none()
    }

    #[inline]
    pub(super) fn result_bytes(&self) -> usize {
        self.result.as_ref().map_or(0, |result| result.len())
    }
}

/// What a sweep looked at and gave back.
#[derive(Default)]
pub(super) struct Swept {
    pub(super) scanned: usize,
    pub(super) keys: usize,
    pub(super) result_bytes: usize,
}

/// A table starts with room for this many keys, to skip its first few doublings.
const FIRST_CAPACITY: usize = 28;

pub(super) struct Shard {
    slots: HashTable<Slot>,
    extras: HashTable<(Id, Extras)>,
    /// No slot expires before this.
    earliest: Micros,
}

impl Default for Shard {
    fn default() -> Self {
        Self { slots: HashTable::new(), extras: HashTable::new(), earliest: NEVER }
    }
}

impl Shard {
    #[inline]
    pub(super) fn slot(&mut self, id: Id) -> Option<&mut Slot> {
        self.slots.find_mut(id.hash, |slot| slot.id == id)
    }

    #[inline]
    pub(super) fn extras(&self, slot: Slot) -> Option<&Extras> {
        let id = slot.has_extras().then_some(slot.id)?;
        self.extras.find(id.hash, |entry| entry.0 == id).map(|entry| &entry.1)
    }

    #[inline]
    pub(super) fn take_extras(&mut self, slot: Slot) -> Extras {
        take(&mut self.extras, slot)
    }

    /// Stores the extras of a slot that has none stored.
    #[inline]
    pub(super) fn put_extras(&mut self, id: Id, extras: Extras) {
        if !extras.is_empty() {
            self.extras.insert_unique(id.hash, (id, extras), |entry| entry.0.hash);
        }
    }

    #[inline]
    pub(super) fn is_about_to_grow(&self) -> bool {
        self.slots.len() == self.slots.capacity()
    }

    /// Makes room for enough keys to pay for the sweep that comes before the next growth.
    pub(super) fn grow(&mut self) {
        let room = if self.slots.is_empty() { FIRST_CAPACITY } else { self.slots.len() / 8 + 1 };
        self.slots.reserve(room, |slot| slot.id.hash);
    }

    #[inline]
    pub(super) fn insert(&mut self, slot: Slot) {
        self.slots.insert_unique(slot.id.hash, slot, |slot| slot.id.hash);
    }

    #[inline]
    pub(super) fn remove(&mut self, id: Id) {
        if let Ok(entry) = self.slots.find_entry(id.hash, |slot| slot.id == id) {
            entry.remove();
        }
    }

    #[inline]
    pub(super) fn note_deadline(&mut self, deadline: Micros) {
        self.earliest = self.earliest.min(deadline);
    }

    /// Removes expired keys.
    pub(super) fn sweep(&mut self, now: Micros) -> Swept {
        let mut swept = Swept::default();
        if self.earliest <= now {
            swept.scanned = self.slots.len();
            self.earliest = NEVER;
            self.slots.retain(|slot| {
                let live = slot.deadline() > now;
                if live {
                    self.earliest = self.earliest.min(slot.deadline());
                } else {
                    swept.keys += 1;
                    swept.result_bytes += take(&mut self.extras, *slot).result_bytes();
                }
                live
            });
        }
        swept
    }

    /// Gives back the memory of tables that are mostly empty.
    pub(super) fn shrink(&mut self) {
        if self.slots.num_buckets() > (self.slots.len() * 4).max(FIRST_CAPACITY * 2) {
            self.slots.shrink_to(self.slots.len() * 3 / 2, |slot| slot.id.hash);
        }
        if self.extras.num_buckets() > (self.extras.len() * 4).max(4) {
            self.extras.shrink_to(self.extras.len() * 3 / 2, |entry| entry.0.hash);
        }
    }
}

#[inline]
fn take(extras: &mut HashTable<(Id, Extras)>, slot: Slot) -> Extras {
    let id = slot.id;
    let entry = slot.has_extras().then(|| extras.find_entry(id.hash, |entry| entry.0 == id).ok());
    entry.flatten().map(|entry| entry.remove().0.1).unwrap_or_default()
}
