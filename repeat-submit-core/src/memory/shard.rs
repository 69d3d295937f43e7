//! The keys behind one lock.

use std::hint::black_box;
use std::mem;

use hashbrown::HashTable;

use super::Signal;
use super::budget::{Budget, Term};
use super::slot::{Id, NEVER, Slot};
use crate::clock::Micros;
use crate::key::Fingerprint;
use crate::record::{Phase, RecordId};
use crate::saved::Saved;

/// What only some keys have. It is kept apart so that the others stay small.
pub(super) struct Extras {
    pub(super) fingerprint: Option<Fingerprint>,
    /// With the term under which its bytes were counted.
    pub(super) result: Option<(Saved, Term)>,
    pub(super) signal: Option<Signal>,
}

impl Extras {
    #[inline]
    pub(super) fn of(fingerprint: Option<Fingerprint>, result: Option<(Saved, Term)>) -> Self {
        Self { fingerprint, result, signal: None }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.fingerprint.is_none() && self.result.is_none() && self.signal.is_none()
    }

    /// Returns the result's bytes to their budget.
    pub(super) fn give_back(&self, result_bytes: &Budget) {
        if let Some((result, term)) = &self.result {
            result_bytes.give_back(*term, result.len());
        }
    }
}

/// A table starts with room for this many keys, to skip its first few doublings.
const FIRST_CAPACITY: usize = 28;

/// The fields that most calls use come first.
#[repr(C)]
pub(super) struct Shard {
    slots: HashTable<Slot>,
    /// No slot expires before this.
    pub(super) earliest: Micros,
    /// When the last window began.
    pub(super) latest_start: Micros,
    /// Room for this many more keys is already taken from the capacity, for each term.
    pub(super) spare: [usize; 2],
    extras: HashTable<(Id, Extras)>,
    /// Which of a shared store's records each key is a copy of. Nearly every key of a shared guard has one, and as
    /// `extras` it would take four times the room.
    pub(super) originals: HashTable<(Id, RecordId)>,
}

impl Default for Shard {
    fn default() -> Self {
        Self {
            slots: HashTable::new(),
            extras: HashTable::new(),
            originals: HashTable::new(),
            earliest: NEVER,
            latest_start: 0,
            spare: [0; 2],
        }
    }
}

impl Shard {
    #[inline]
    pub(super) fn slot(&self, id: Id) -> Option<Slot> {
        // A large table misses the cache twice, for its control bytes and then for the slot. This overlaps the two.
        let likely = usize::try_from(id.hash).unwrap_or(0) & (self.slots.num_buckets() - 1);
        black_box(self.slots.get_bucket(likely).map(|slot| slot.deadline()));
        self.slots.find(id.hash, |slot| slot.id == id).copied()
    }

    #[inline]
    pub(super) fn extras(&self, slot: Slot) -> Option<&Extras> {
        let id = slot.has_extras().then_some(slot.id)?;
        self.extras.find(id.hash, |entry| entry.0 == id).map(|entry| &entry.1)
    }

    /// Adds a key that is not here, in the spare room.
    #[inline(always)]
    pub(super) fn insert(&mut self, id: Id, term: Term, phase: Phase, fingerprint: Option<Fingerprint>) {
        self.spare[term as usize] -= 1;
        let slot = Slot::new(id, term, phase, NEVER, fingerprint.is_some());
        self.slots.insert_unique(id.hash, slot, |slot| slot.id.hash);
        if fingerprint.is_some() {
            self.extras.insert_unique(id.hash, (id, Extras::of(fingerprint, None)), |entry| entry.0.hash);
        }
    }

    /// Overwrites an unfinished key, and returns the signal that it had.
    #[inline(always)]
    pub(super) fn replace(&mut self, id: Id, phase: Phase, deadline: Micros, extras: Extras) -> Option<Signal> {
        let slot = self.slots.find_mut(id.hash, |slot| slot.id == id)?;
        let before = mem::replace(slot, Slot::new(id, slot.term(), phase, deadline, !extras.is_empty()));
        self.earliest = self.earliest.min(deadline);
        if !before.has_extras() && extras.is_empty() {
            return None;
        }
        match self.extras.find_entry(id.hash, |entry| entry.0 == id) {
            Ok(entry) if extras.is_empty() => entry.remove().0.1.signal,
            Ok(entry) => mem::replace(&mut entry.into_mut().1, extras).signal,
            Err(absent) => {
                absent.into_table().insert_unique(id.hash, (id, extras), |entry| entry.0.hash);
                None
            }
        }
    }

    /// Removes a key, whose room becomes spare, and returns the extras that it had.
    #[inline]
    pub(super) fn remove(&mut self, id: Id) -> Option<Extras> {
        let (slot, _) = self.slots.find_entry(id.hash, |slot| slot.id == id).ok()?.remove();
        self.spare[slot.term() as usize] += 1;
        take(&mut self.originals, id);
        if slot.has_extras() { take(&mut self.extras, id) } else { None }
    }

    #[inline]
    pub(super) fn has_room(&self, term: Term) -> bool {
        self.spare[term as usize] > 0 && !self.is_about_to_grow()
    }

    #[inline]
    pub(super) fn is_about_to_grow(&self) -> bool {
        self.slots.len() == self.slots.capacity()
    }

    /// Makes room for enough keys to pay for the sweep that comes before the next growth.
    pub(super) fn grow(&mut self) {
        // `reserve` would double a half-full table that has only run out of room because keys came and went.
        let capacity = (self.slots.len() * 9 / 8 + 1).max(FIRST_CAPACITY);
        for slot in mem::replace(&mut self.slots, HashTable::with_capacity(capacity)) {
            self.slots.insert_unique(slot.id.hash, slot, |slot| slot.id.hash);
        }
    }

    /// Removes expired keys, whose room becomes spare. Returns how many slots it looked at.
    pub(super) fn sweep(&mut self, now: Micros, result_bytes: &Budget) -> usize {
        if self.earliest > now {
            return 0;
        }
        let scanned = self.slots.len();
        self.earliest = NEVER;
        self.slots.retain(|slot| {
            let live = slot.deadline() > now;
            if live {
                self.earliest = self.earliest.min(slot.deadline());
            } else {
                self.spare[slot.term() as usize] += 1;
                take(&mut self.originals, slot.id);
                if slot.has_extras()
                    && let Some(extras) = take(&mut self.extras, slot.id)
                {
                    extras.give_back(result_bytes);
                }
            }
            live
        });
        scanned
    }

    /// Gives back the memory of tables that are mostly empty.
    pub(super) fn shrink(&mut self) {
        if self.slots.num_buckets() > (self.slots.len() * 4).max(FIRST_CAPACITY * 2) {
            self.slots.shrink_to(self.slots.len() * 3 / 2, |slot| slot.id.hash);
        }
        shrink(&mut self.extras);
        shrink(&mut self.originals);
    }
}

fn shrink<T>(table: &mut HashTable<(Id, T)>) {
    if table.num_buckets() > (table.len() * 4).max(4) {
        table.shrink_to(table.len() * 3 / 2, |entry| entry.0.hash);
    }
}

fn take<T>(table: &mut HashTable<(Id, T)>, id: Id) -> Option<T> {
    let ((_, value), _) = table.find_entry(id.hash, |entry| entry.0 == id).ok()?.remove();
    Some(value)
}
