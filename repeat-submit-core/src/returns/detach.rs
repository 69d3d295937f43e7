//! Does the function finish when its caller goes away? By default, if it takes one of axum's extractors.
//!
//! The answer is a type, so that only detached functions have to be `Send + 'static`.

use super::{Probe, returns};
use crate::Claim;

/// The probe for an argument's type.
#[inline]
#[must_use]
pub fn argument<T>() -> Probe<T> {
    returns()
}

/// The function is dropped with its caller.
pub struct InPlace;

impl InPlace {
    /// Leaves the decision to the next argument.
    #[inline]
    pub fn or<Other>(self, other: Other) -> Other {
        other
    }

    /// Needs no guard.
    #[inline]
    #[must_use]
    pub fn for_claim(self, _: &Claim) -> Self {
        self
    }

    /// Leaves the future as it is.
    #[inline]
    pub fn run<F>(self, future: F) -> F {
        future
    }
}

impl<T> Probe<T, 4> {
    #[inline]
    #[must_use]
    pub fn detaches(self) -> InPlace {
        InPlace
    }
}

/// The function outlives its caller.
#[cfg(feature = "tokio")]
#[derive(Default)]
pub struct Detach(Option<crate::Guard>);

#[cfg(feature = "tokio")]
impl Detach {
    /// One argument is enough to decide.
    #[inline]
    #[must_use]
    pub fn or<Other>(self, _: Other) -> Self {
        self
    }

    /// Takes the call's guard, whose `drain` must wait for it.
    #[inline]
    #[must_use]
    pub fn for_claim(self, claim: &Claim) -> Self {
        Self(claim.guard().cloned())
    }

    /// To be detached, a function must be `Send + 'static`. If yours cannot be, add `detach = false`.
    #[inline]
    pub fn run<F: Future + Send + 'static>(self, future: F) -> crate::Detached<F> {
        crate::Detached::new(self.0, future)
    }
}
