//! A key and its state in 20 bytes.

use super::budget::Term;
use crate::clock::Micros;
use crate::record::Phase;

/// The 128 bits of a digest that memory uses. They are a secret-keyed hash, so no client can aim at a shard or bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(super) id: Id,
    pub(crate) shard: u32,
}

/// What tells keys apart within a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
pub(super) struct Id {
    pub(super) hash: u64,
    rest: u32,
}

impl Key {
    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "it is split into parts")]
    pub(crate) fn of(hash: u128) -> Self {
        Self { id: Id { hash: hash as u64, rest: (hash >> 64) as u32 }, shard: (hash >> 96) as u32 }
    }
}

/// A table is at least 7/16 full as it grows and adds a byte to each slot, so a key costs at most 48 bytes.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct Slot {
    pub(super) id: Id,
    /// The deadline, above one bit for a long term, one for "has extras" and two for the phase.
    state: u64,
}

const PHASES: [Phase; 4] = [Phase::Asking, Phase::Running, Phase::Completed, Phase::Interrupted];
const HAS_EXTRAS: u64 = 0b100;
const IS_LONG: u64 = 0b1000;
const DEADLINE_SHIFT: u32 = 4;

/// The deadline of a call that has not finished.
pub(super) const NEVER: Micros = u64::MAX >> DEADLINE_SHIFT;

impl Slot {
    #[inline]
    pub(super) fn new(id: Id, term: Term, phase: Phase, deadline: Micros, has_extras: bool) -> Self {
        let extras = if has_extras { HAS_EXTRAS } else { 0 };
        let long = if term == Term::Long { IS_LONG } else { 0 };
        Self { id, state: deadline.min(NEVER) << DEADLINE_SHIFT | long | extras | phase as u64 }
    }

    #[inline]
    pub(super) fn phase(self) -> Phase {
        PHASES[(self.state & 0b11) as usize]
    }

    #[inline]
    pub(super) fn term(self) -> Term {
        if self.state & IS_LONG == 0 { Term::Short } else { Term::Long }
    }

    #[inline]
    pub(super) fn deadline(self) -> Micros {
        self.state >> DEADLINE_SHIFT
    }

    #[inline]
    pub(super) fn has_extras(self) -> bool {
        self.state & HAS_EXTRAS != 0
    }
}
