//! A limit that all threads share.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// Keys with long windows pile up, and one client can fill a guard with them. So they are counted apart.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Term {
    #[default]
    Short,
    Long,
}

impl Term {
    pub(super) const BOTH: [Self; 2] = [Self::Short, Self::Long];

    #[inline]
    pub(super) fn of(window: Duration) -> Self {
        if window < Duration::from_secs(3600) { Self::Short } else { Self::Long }
    }
}

/// Has a cache line to itself, so that changing it does not slow down reads of its neighbours.
#[repr(align(64))]
pub(super) struct Budget {
    limit: usize,
    /// By term.
    used: [AtomicUsize; 2],
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, used: Default::default() }
    }

    /// Takes `amount`, unless that would pass the limit. Short terms can always have a quarter of the limit, even when
    /// long ones have taken all of it.
    pub(super) fn take(&self, term: Term, amount: usize) -> bool {
        let allowed = match term {
            Term::Short => self.limit.saturating_sub(self.used(Term::Long)).max(self.limit.div_ceil(4)),
            Term::Long => self.limit.saturating_sub(self.used(Term::Short)),
        };
        let add = |used: usize| used.checked_add(amount).filter(|&sum| sum <= allowed);
        self.used[term as usize].fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    pub(super) fn give_back(&self, term: Term, amount: usize) {
        if amount > 0 {
            self.used[term as usize].fetch_sub(amount, Relaxed);
        }
    }

    /// Whether at most half would be used with `amount` more.
    pub(super) fn is_half_free_with(&self, amount: usize) -> bool {
        self.used(Term::Short) + self.used(Term::Long) + amount <= self.limit / 2
    }

    fn used(&self, term: Term) -> usize {
        self.used[term as usize].load(Relaxed)
    }
}
