//! What is known of the call that holds a key.

use std::time::Duration;

use crate::key::Fingerprint;
use crate::saved::Saved;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// This node is waiting for the shared store to say or learn what the key holds. Never stored there.
    Asking,
    Running,
    Completed,
    Interrupted,
}

impl Phase {
    #[inline]
    pub(crate) fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Interrupted)
    }
}

/// Where a record was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Memory,
    Store,
    /// A Bloom filter, which now and then finds a key that it was never given.
    #[cfg_attr(not(feature = "bloom"), allow(dead_code))]
    Bloom,
}

/// Tells a record in a shared store from any other that its key has had.
pub(crate) type RecordId = [u8; 8];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) phase: Phase,
    pub(crate) fingerprint: Option<Fingerprint>,
    /// The encoded result, for replay.
    pub(crate) result: Option<Saved>,
    /// How long a finished call still holds the key.
    pub(crate) remaining: Duration,
    pub(crate) source: Source,
}

impl Record {
    #[inline]
    pub(crate) fn new(phase: Phase, fingerprint: Option<Fingerprint>, remaining: Duration) -> Self {
        Self { phase, fingerprint, result: None, remaining, source: Source::Memory }
    }
}
