//! The life cycle of a call, the same on every store: a [`Request`] is claimed, which gives a [`Permit`], which is
//! settled.

mod claim;
mod current;
#[cfg(feature = "tokio")]
mod detach;
mod hashing;
mod key_id;
#[cfg(feature = "http")]
pub(crate) mod notes;
pub(crate) mod operate;
mod outcome;
mod permit;
mod queue;
mod request;
mod run;
#[cfg(feature = "tokio")]
mod shared;
mod state;
mod subject;
mod token;
#[cfg(feature = "_sql")]
mod transaction;
#[cfg(feature = "http")]
pub(crate) mod veto;
mod wait;
#[cfg(feature = "tokio")]
mod work;

use std::pin::Pin;
use std::sync::Arc;

pub use claim::Claim;
pub use current::Scoped;
#[cfg(feature = "tokio")]
pub use detach::{Abandoned, Detached};
pub use key_id::KeyId;
pub use operate::{KeyState, OperationError};
pub use outcome::Outcome;
pub use permit::{Permit, Settling};
pub use request::Policy;
pub(crate) use request::{Identity, KeyParts, Options, Request};
pub use run::{Judge, Run};
pub(crate) use state::{Engine, Settings, State};
pub use token::TokenError;
#[cfg(feature = "_sql")]
pub use transaction::TransactionPermit;

use crate::memory::Claimed;
use crate::record::Record;
use crate::rejection::Rejection;
use crate::store::StoreError;

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

const MEMORY_IS_FULL: &str = "the guard's memory is at its capacity of live keys";

/// Identifies a claim that a shared store has granted and that is being renewed.
type LeaseId = u64;

/// The result of one try to claim a key.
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
            Claimed::Full => Self::Refused(Rejection::unavailable(MEMORY_IS_FULL)),
        }
    }
}

/// What a call remembers from one attempt to the next.
#[derive(Default)]
pub(crate) struct Waiter {
    /// Whether the shared store was last seen holding the key for another call. That forbids failing open.
    knows_key_is_held: bool,
    #[cfg(feature = "tokio")]
    turn: shared::Turn,
}

/// A shared store and its part of the life cycle, as a trait object.
pub(crate) trait Remote: Send + Sync {
    /// The store itself, so that a transaction can find its table.
    #[cfg(feature = "_sql")]
    fn store(&self) -> &(dyn std::any::Any + Send + Sync);

    /// How long a call waits for the store.
    #[cfg(feature = "_sql")]
    fn timeout(&self) -> std::time::Duration;

    /// Claims the key in memory and then in the store.
    fn attempt<'a>(self: Arc<Self>, request: &'a Request, waiter: &'a mut Waiter) -> BoxFuture<'a, Attempt>;

    /// Ends a lease, leaving `record` or else a free key, in memory and in the store.
    fn settle(self: Arc<Self>, request: Request, lease: LeaseId, record: Option<Record>) -> Settling;

    /// If memory has a copy of the key's record that is due for review, returns the work of asking the store whether the
    /// key has been forgotten, and dropping the copy if so. Otherwise that work gives the copy.
    fn review_copy<'a>(&'a self, request: &'a Request) -> Option<BoxFuture<'a, Option<Record>>>;

    /// The call that holds the key.
    fn inspect<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Option<Record>, StoreError>>;

    /// Frees the key if its call has finished, and returns whether it did.
    fn forget<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<bool, StoreError>>;

    /// Fails unless the store grants claims.
    fn check(self: Arc<Self>) -> BoxFuture<'static, Result<(), StoreError>>;
}
