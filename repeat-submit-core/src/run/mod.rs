//! The life cycle of a call, the same on every store: a [`Request`] is claimed, which gives a [`Permit`], which is
//! settled.

mod body;
mod claim;
#[cfg(feature = "tokio")]
mod detach;
mod permit;
mod request;
#[cfg(feature = "tokio")]
mod shared;
mod wait;

use std::pin::Pin;
use std::sync::Arc;

pub use body::{Judge, Run};
pub use claim::Claim;
#[cfg(feature = "tokio")]
pub use detach::Detached;
pub use permit::{Permit, Settling};
pub(crate) use request::{Identity, Options, Request};
#[cfg(feature = "_sql")]
pub(crate) use shared::BACKGROUND;
#[cfg(feature = "tokio")]
pub(crate) use shared::Shared;
pub(crate) use wait::Lines;

use crate::Rejection;
use crate::store::Record;
use crate::store::memory::Claimed;

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Identifies a claim that a shared store has granted and that is being renewed.
type LeaseId = u64;

/// The outcome of one try to claim a key.
pub(crate) enum Attempt {
    /// The key is ours. This must become a [`Permit`] before the next await.
    Admitted(Option<LeaseId>),
    Held(Record),
    Refused(Rejection),
}

impl From<Claimed> for Attempt {
    #[inline]
    fn from(claimed: Claimed) -> Self {
        match claimed {
            Claimed::Acquired => Self::Admitted(None),
            Claimed::Held(record) => Self::Held(record),
            Claimed::Full => {
                Self::Refused(Rejection::unavailable("the guard's memory is at its capacity of live keys"))
            }
        }
    }
}

/// A guard's link to its shared store, with the store's type erased.
pub(crate) trait Remote: Send + Sync {
    /// The store itself, for `claim_in` to recognise.
    #[cfg(feature = "_sql")]
    fn store(&self) -> &dyn std::any::Any;

    /// Claims the key in memory and then in the store. `known_held` forbids failing open.
    fn attempt(self: Arc<Self>, request: &Request, known_held: bool) -> BoxFuture<'_, Attempt>;

    /// Ends a lease, leaving `record` or else a free key, in memory and in the store.
    fn settle(self: Arc<Self>, request: Request, lease: LeaseId, record: Option<Record>) -> Settling;
}
