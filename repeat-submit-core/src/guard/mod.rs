//! The guard: the stores that calls are checked against, and their settings.

mod builder;
mod current;
mod token;
#[cfg(feature = "tokio")]
mod work;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

pub use builder::Builder;
pub use current::{InstallError, Scoped};
pub use token::TokenError;
#[cfg(feature = "tokio")]
pub(crate) use work::Job;

use crate::clock::Clock;
use crate::key::Algorithm;
use crate::run::{Lines, Remote};
use crate::store::memory::Memory;

/// Decides which calls run. Clones share one guard.
///
/// With no set-up, calls use a guard in memory. To guard a cluster, [`connect`](Self::connect) to a store and
/// [`install`](Self::install) the result.
#[derive(Clone)]
pub struct Guard(Handle);

#[derive(Clone)]
enum Handle {
    /// The process-wide guard, which every call clones: threads need not contend for a reference count.
    Global(&'static State),
    Counted(Arc<State>),
}

pub(crate) struct State {
    pub(crate) enabled: bool,
    pub(crate) algorithm: Algorithm,
    /// Hashes a stable digest again for memory, which needs keys that no client can predict.
    pub(crate) rehash: Option<Algorithm>,
    /// Holds every key of a memory guard, and this node's keys in front of a shared store.
    pub(crate) memory: Memory,
    pub(crate) remote: Option<Arc<dyn Remote>>,
    pub(crate) lines: Lines,
    clock: Clock,
    /// `None` on a shared guard that has no secret.
    signer: Option<Algorithm>,
    #[cfg(feature = "tokio")]
    pub(crate) work: work::Work,
    #[cfg(feature = "tokio")]
    pub(crate) detach_timeout: std::time::Duration,
}

impl Deref for Handle {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        match self {
            Self::Global(state) => state,
            Self::Counted(state) => state,
        }
    }
}

impl Guard {
    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A guard for this process alone. It works on any executor and frees expired keys by itself.
    #[must_use]
    pub fn memory() -> Self {
        Self::builder().memory()
    }

    /// A guard that admits every call and accepts any token, for tests of something else.
    #[must_use]
    pub fn disabled() -> Self {
        Self::new(State { enabled: false, ..Self::builder().capacity(0).state() })
    }

    /// Waits for detached bodies and pending writes. Call it at shutdown, once the server has stopped.
    ///
    /// It waits for a body for at most the [`detach_timeout`](Builder::detach_timeout), and for a store that does not
    /// answer for at most a [`lease`](Builder::lease). Behind a `RepeatSubmitLayer` it also waits for guarded requests
    /// whose clients are still there.
    #[cfg_attr(not(feature = "tokio"), expect(clippy::unused_async, reason = "nothing runs in the background"))]
    pub async fn drain(&self) {
        #[cfg(feature = "tokio")]
        self.0.work.finished().await;
    }

    fn new(state: State) -> Self {
        Self(Handle::Counted(Arc::new(state)))
    }

    #[inline]
    pub(crate) fn state(&self) -> &State {
        &self.0
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard")
            .field("enabled", &self.0.enabled)
            .field("shared", &self.0.remote.is_some())
            .finish_non_exhaustive()
    }
}

/// Bytes from the operating system's generator.
pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has no source of randomness");
    bytes
}
