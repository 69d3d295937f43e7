//! What all calls of one guard share.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::Remote;
use super::queue::Queues;
use super::request::WINDOW;
use crate::clock::Clock;
use crate::key::Algorithm;
use crate::memory::Memory;
use crate::random::random;

/// What a guard's builder collects. Its methods document each field.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) namespace: String,
    pub(crate) secret: Vec<u8>,
    pub(crate) capacity: usize,
    pub(crate) result_capacity: usize,
    pub(crate) clock: Clock,
    pub(crate) interval: Duration,
    pub(crate) lease: Duration,
    pub(crate) timeout: Duration,
    pub(crate) fail_open: bool,
    pub(crate) detach_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: String::new(),
            secret: Vec::new(),
            capacity: 10_000_000,
            result_capacity: 256 << 20,
            clock: Clock::Real,
            interval: WINDOW,
            lease: Duration::from_secs(30),
            timeout: Duration::from_secs(1),
            fail_open: false,
            detach_timeout: Duration::from_secs(5 * 60),
        }
    }
}

pub(crate) struct State {
    /// If false, every call is admitted.
    pub(crate) enabled: bool,
    pub(crate) algorithm: Algorithm,
    /// Hashes a stable digest again for memory, which needs keys that no client can predict.
    pub(super) rehash: Option<Algorithm>,
    /// Makes key ids. Unlike a memory guard's `algorithm`, it is the same after a restart.
    pub(super) key_ids: Algorithm,
    /// The window of a call that names none and has no idempotency key.
    pub(super) interval: Duration,
    /// Holds every key of a memory guard, and this node's keys in front of a shared store.
    pub(crate) memory: Memory,
    pub(crate) remote: Option<Arc<dyn Remote>>,
    pub(super) queues: Queues,
    pub(super) clock: Clock,
    /// Signs tokens. `None` on a shared guard that has no secret.
    pub(super) signer: Option<Algorithm>,
    #[cfg(feature = "tokio")]
    pub(crate) work: super::work::Work,
    #[cfg(feature = "tokio")]
    pub(super) detach_timeout: Duration,
}

impl State {
    pub(crate) fn in_memory(settings: &Settings) -> Self {
        Self {
            enabled: true,
            algorithm: Algorithm::Local(random()),
            rehash: None,
            key_ids: Algorithm::stable("repeat-submit 1 key id", &settings.namespace, &settings.secret),
            interval: settings.interval,
            memory: Memory::new(settings.capacity, settings.result_capacity, settings.clock.clone()),
            remote: None,
            queues: Queues::default(),
            clock: settings.clock.clone(),
            // Never the configured secret. Memory forgets spent tokens at a restart, so they must stop being valid too.
            signer: Some(Algorithm::Stable(random())),
            #[cfg(feature = "tokio")]
            work: super::work::Work::default(),
            #[cfg(feature = "tokio")]
            detach_timeout: settings.detach_timeout,
        }
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn shared(settings: &Settings, store: impl crate::store::Store) -> Self {
        let stable = |purpose| Algorithm::stable(purpose, &settings.namespace, &settings.secret);
        Self {
            algorithm: stable("repeat-submit 1 key"),
            rehash: Some(Algorithm::Local(random())),
            signer: (!settings.secret.is_empty()).then(|| stable("repeat-submit 1 token")),
            remote: Some(super::shared::Shared::start(store, settings)),
            ..Self::in_memory(settings)
        }
    }
}

/// A cheap handle to a [`State`]. The public `Guard` wraps one.
#[derive(Clone)]
pub(crate) enum Engine {
    /// The process-wide one. Every call clones it, and without a reference count threads do not contend.
    Global(&'static State),
    Counted(Arc<State>),
}

impl From<State> for Engine {
    fn from(state: State) -> Self {
        Self::Counted(Arc::new(state))
    }
}

impl Deref for Engine {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        match self {
            Self::Global(state) => state,
            Self::Counted(state) => state,
        }
    }
}
