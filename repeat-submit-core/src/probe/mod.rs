//! What the attribute needs to know about a function's types. Only the macro's output uses this.
//!
//! A macro sees only how a type is spelled, so it asks the compiler. Each question is a method that several ranks of
//! [`Probe`] have, under different bounds. One rank dereferences to the next, so method lookup picks the first rank
//! whose bounds hold. Trait impls could not do this: they would overlap.

#![expect(clippy::unused_self, reason = "a probe is a receiver so that method lookup can choose among ranks")]

mod convert;
pub(crate) mod detach;
pub(crate) mod judge;
pub(crate) mod kind;
pub(crate) mod pattern;
mod refuse;
#[cfg(feature = "replay")]
pub(crate) mod replay;
pub(crate) mod role;
mod send;

use std::marker::PhantomData;
use std::ops::Deref;

/// Answers questions about the type `T`.
pub struct Probe<T, const RANK: u8 = 0>(PhantomData<fn() -> T>);

/// The probe for a function's return type.
#[inline]
#[must_use]
pub fn returns<R>() -> Probe<R> {
    Probe(PhantomData)
}

impl<R> Probe<R> {
    /// Always `None`. Returning its content gives a nested `async` block the declared type, and so its coercions.
    #[inline]
    #[must_use]
    pub fn hint(self) -> Option<R> {
        None
    }
}

impl<T, const RANK: u8> Clone for Probe<T, RANK> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const RANK: u8> Copy for Probe<T, RANK> {}

macro_rules! ranks {
    ($($rank:literal => $next:literal),*) => {$(
        impl<T> Deref for Probe<T, $rank> {
            type Target = Probe<T, $next>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &Probe(PhantomData)
            }
        }
    )*};
}
ranks!(0 => 1, 1 => 2, 2 => 3, 3 => 4, 4 => 5);
