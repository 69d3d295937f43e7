//! The one conditional write that every step of the store is made of.
//!
//! A row's `expires_at` counts microseconds since 1970 on the database's clock, so `0` has always expired. A negative
//! one is a window that has not begun: the row is live, and the sweeper starts the window once it sees the row.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::clock::micros;
use crate::store::{Held, Ticket};

/// Stores `value` if the key is live and holds `owner`, or if it is free and the step `claims`. A record that an earlier copy
/// of the step has stored counts as written too, but keeps its expiry.
#[derive(Clone)]
pub struct Upsert {
    pub(super) key: [u8; 32],
    pub(super) owner: Arc<[u8]>,
    pub(super) value: Arc<[u8]>,
    /// Microseconds from now, or `0` to free the key.
    pub(super) expiry: i64,
    pub(super) claims: bool,
    /// Whether it may be held back, to share a commit with more steps.
    pub(super) is_deferred: bool,
}

/// `None` means that the step must be sent again.
pub type Answer = Option<Upserted>;

/// The steps that have an outcome, by key.
pub type Answers = HashMap<[u8; 32], Upserted>;

/// Rows that were read, by key.
pub type Rows = HashMap<[u8; 32], Stored>;

pub struct Stored {
    pub(super) value: Vec<u8>,
    /// The microseconds for which it is still live.
    pub(super) remaining: i64,
}

impl Stored {
    pub(super) fn if_live(self) -> Option<Held> {
        let remaining = Duration::from_micros(self.remaining.unsigned_abs());
        (self.remaining > 0).then_some(Held { value: self.value, remaining })
    }
}

#[derive(Clone, PartialEq, Eq)]
pub enum Upserted {
    Written,
    /// The key is not ours. A claim is told what it holds.
    Refused(Option<Held>),
}

impl Upsert {
    pub(super) fn claim(ticket: &Ticket, ttl: Duration) -> Self {
        Self { claims: true, ..Self::replace(ticket, ticket.owner.clone(), ttl) }
    }

    pub(super) fn replace(ticket: &Ticket, value: Arc<[u8]>, ttl: Duration) -> Self {
        Self {
            key: ticket.key,
            owner: ticket.owner.clone(),
            value,
            expiry: expiry(ttl),
            claims: false,
            is_deferred: false,
        }
    }

    pub(super) fn complete(ticket: &Ticket, record: &[u8], ttl: Duration) -> Self {
        // With a short timeout or window, a few milliseconds matter.
        let is_deferred = ticket.is_deferred && ticket.timeout.min(ttl) >= Duration::from_millis(100);
        Self { is_deferred, ..Self::replace(ticket, record.into(), ttl) }
    }

    pub(super) fn release(ticket: &Ticket) -> Self {
        Self::replace(ticket, ticket.owner.clone(), Duration::ZERO)
    }

    /// Whether `row` is what this step has written since it was `sent`. An earlier copy of a claim or a renewal may have
    /// stored the same value, and then its expiry must be written again.
    #[cfg(any(feature = "mysql", feature = "postgres"))]
    pub(super) fn has_written(&self, row: &Stored, sent: std::time::Instant) -> bool {
        *row.value == *self.value && (self.expiry - expiry(sent.elapsed())..=self.expiry).contains(&row.remaining)
    }

    /// The answer to a claim that was `sent` to be inserted, and then read `row`. There is none if it must update the row.
    #[cfg(any(feature = "mysql", feature = "postgres"))]
    pub(super) fn claim_answered_by(&self, row: Stored, sent: std::time::Instant) -> Answer {
        if self.has_written(&row, sent) { Some(Upserted::Written) } else { self.refused_by(row) }
    }

    /// The answer to a claim that wrote nothing, and then read `row`. There is none if the key is free or ours.
    fn refused_by(&self, row: Stored) -> Answer {
        row.if_live().filter(|held| *held.value != *self.value).map(|held| Upserted::Refused(Some(held)))
    }

    /// Works out what the step did from the `row` that it left.
    #[cfg(any(feature = "mysql", feature = "sqlite"))]
    fn outcome(&self, row: Stored) -> Answer {
        // What was written may have expired before it was read. Only a renewal finds its value without writing it.
        let may_have_lapsed = !self.claims && self.value == self.owner && row.remaining <= 0;
        if *row.value == *self.value && !may_have_lapsed {
            Some(Upserted::Written)
        } else if self.claims {
            self.refused_by(row)
        } else {
            Some(Upserted::Refused(None))
        }
    }
}

/// Makes [`Rows`] of each row's key, its value, and the microseconds for which that is still live.
#[cfg(any(feature = "mysql", feature = "sqlite"))]
pub(super) fn by_key(rows: Vec<(Vec<u8>, Vec<u8>, i64)>) -> Rows {
    rows.into_iter()
        .filter_map(|(key, value, remaining)| Some((key.try_into().ok()?, Stored { value, remaining })))
        .collect()
}

/// Works out what `steps` did from the `rows` that they left.
#[cfg(any(feature = "mysql", feature = "sqlite"))]
pub(super) fn outcomes(steps: &[&Upsert], mut rows: Rows) -> Answers {
    let answer = |step: &&Upsert| match rows.remove(&step.key) {
        Some(row) => Some((step.key, step.outcome(row)?)),
        None => (!step.claims).then_some((step.key, Upserted::Refused(None))),
    };
    steps.iter().filter_map(answer).collect()
}

/// The answers to steps that were all written.
pub(super) fn all_written(steps: &[&Upsert]) -> Answers {
    steps.iter().map(|step| (step.key, Upserted::Written)).collect()
}

/// The steps that have no answer yet.
#[cfg(any(feature = "mysql", feature = "postgres"))]
pub(super) fn unanswered<'a>(steps: &[&'a Upsert], answers: &Answers) -> Vec<&'a Upsert> {
    steps.iter().copied().filter(|step| !answers.contains_key(&step.key)).collect()
}

impl Upserted {
    pub(super) fn holder(self) -> Option<Held> {
        match self {
            Self::Written => None,
            Self::Refused(holder) => holder,
        }
    }
}

/// A span in microseconds. Half the range leaves room to add the time.
pub(super) fn expiry(span: Duration) -> i64 {
    micros(span).min(i64::MAX.cast_unsigned() / 2).cast_signed()
}

/// The key's advisory lock on PostgreSQL. Every node must derive the same one.
pub(super) fn lock_id(key: &[u8; 32]) -> i64 {
    i64::from_le_bytes(key.as_chunks().0[0])
}
