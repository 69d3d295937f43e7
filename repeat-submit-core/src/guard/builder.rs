//! A guard's settings.

use std::fmt;
use std::time::Duration;

use super::{Guard, State, random};
use crate::clock::{Clock, TEN_YEARS, TestClock};
use crate::key::Algorithm;
use crate::run::Lines;
use crate::store::memory::Memory;

/// A [`Guard`]'s settings. End with the store: [`memory`](Self::memory), [`connect`](Self::connect), `bloom` or `store`.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    namespace: String,
    secret: Vec<u8>,
    capacity: usize,
    clock: Clock,
    pub(crate) lease: Duration,
    pub(crate) timeout: Duration,
    pub(crate) fail_open: bool,
    detach_timeout: Duration,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            namespace: String::new(),
            secret: Vec::new(),
            capacity: 10_000_000,
            clock: Clock::real(),
            lease: Duration::from_secs(30),
            timeout: Duration::from_secs(1),
            fail_open: false,
            detach_timeout: Duration::from_mins(5),
        }
    }
}

impl Builder {
    /// Separates applications that share a store.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Keys the digests in a shared store, so that its readers cannot guess arguments, and signs tokens.
    ///
    /// Every node needs the same secret. Changing it forgets every key and token. A memory guard makes up its own.
    pub fn secret(mut self, secret: impl AsRef<[u8]>) -> Self {
        self.secret = secret.as_ref().to_vec();
        self
    }

    /// How long a shared claim outlives a process that stopped renewing it: 30 seconds by default. It is renewed every
    /// third of that.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = bounded(lease);
        self
    }

    /// How long to wait for a shared store before a call is `Unavailable`: 1 second by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = bounded(timeout);
        self
    }

    /// How many live keys memory holds before new ones are `Unavailable`: 10 million by default.
    pub fn capacity(mut self, keys: usize) -> Self {
        self.capacity = keys;
        self
    }

    /// While the shared store is down, guards each process by itself where it would refuse. Duplicates that reach two
    /// nodes then both run. Calls with a token or an idempotency key are still refused.
    pub fn fail_open(mut self) -> Self {
        self.fail_open = true;
        self
    }

    /// How long a body may go on after its caller has left: 5 minutes by default. It is then interrupted.
    pub fn detach_timeout(mut self, timeout: Duration) -> Self {
        self.detach_timeout = bounded(timeout);
        self
    }

    /// Uses a clock that a test advances.
    pub fn clock(mut self, clock: &TestClock) -> Self {
        self.clock = Clock::Test(clock.clone());
        self
    }

    /// Keeps keys in this process.
    #[must_use]
    pub fn memory(self) -> Guard {
        Guard::new(self.state())
    }

    /// Keeps keys in this process, and finished ones in rotating Bloom filters: for up to `keys` calls in each very long
    /// window.
    ///
    /// No duplicate is admitted. At most a share `rate` of new calls is wrongly refused as `Completed`, and a key may
    /// stay taken for up to twice its window. Past `keys`, calls are `Unavailable`.
    ///
    /// # Panics
    ///
    /// If `keys` is 0, or `rate` is not between 0 and 1.
    #[cfg(feature = "bloom")]
    #[must_use]
    pub fn bloom(self, keys: usize, rate: f64) -> Guard {
        let mut state = self.state();
        state.memory.bloom = Some(crate::store::memory::Bloom::new(keys, rate).into());
        Guard::new(state)
    }

    /// Shares keys through `store`. Calls must then run on a Tokio runtime.
    #[cfg(feature = "tokio")]
    #[must_use]
    pub fn store(self, store: impl crate::store::Store) -> Guard {
        let stable = |purpose| Algorithm::stable(purpose, &self.namespace, &self.secret);
        Guard::new(State {
            algorithm: stable("repeat-submit 1 key"),
            rehash: Some(Algorithm::Local(random())),
            signer: (!self.secret.is_empty()).then(|| stable("repeat-submit 1 token")),
            remote: Some(crate::run::Shared::start(store, &self)),
            ..self.state()
        })
    }

    pub(super) fn state(&self) -> State {
        State {
            enabled: true,
            algorithm: Algorithm::Local(random()),
            rehash: None,
            memory: Memory::new(self.capacity, self.clock.clone()),
            remote: None,
            lines: Lines::default(),
            clock: self.clock.clone(),
            // Never the configured secret: a token must not outlive the memory that knows it is spent.
            signer: Some(Algorithm::Stable(random())),
            #[cfg(feature = "tokio")]
            work: super::work::Work::default(),
            #[cfg(feature = "tokio")]
            detach_timeout: self.detach_timeout,
        }
    }
}

fn bounded(span: Duration) -> Duration {
    span.clamp(Duration::from_millis(1), TEN_YEARS)
}

// By hand, to keep the secret out of logs.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("namespace", &self.namespace)
            .field("capacity", &self.capacity)
            .field("lease", &self.lease)
            .field("timeout", &self.timeout)
            .field("fail_open", &self.fail_open)
            .field("detach_timeout", &self.detach_timeout)
            .finish_non_exhaustive()
    }
}
