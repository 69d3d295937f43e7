//! A guard's settings.

use std::fmt;
use std::time::Duration;

use super::Guard;
use crate::clock::{Clock, TEN_YEARS, TestClock};
use crate::engine::{Settings, State};

/// A [`Guard`]'s settings. Finish by choosing the store: [`memory`](Self::memory), [`connect`](Self::connect),
/// [`connect_lazy`](Self::connect_lazy), `bloom` or `store`.
///
/// ```
/// use std::time::Duration;
///
/// use repeat_submit::{Call, Guard};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let guard = Guard::builder().namespace("shop").interval(Duration::from_secs(600)).memory();
/// let export = || Call::named("export").guard(&guard).claim();
///
/// export().await?.succeed().await;
/// assert!(export().await.unwrap_err().retry_after() > Some(Duration::from_secs(300)));
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Builder(Settings);

impl Builder {
    /// Separates applications that share a store.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.0.namespace = namespace.into();
        self
    }

    /// Signs tokens, and is mixed into the keys so that someone who reads a shared store cannot guess the arguments.
    ///
    /// Every node needs the same secret. Changing it invalidates every key and token, and changes every
    /// [`KeyId`](crate::KeyId). A memory guard uses it only for those ids.
    pub fn secret(mut self, secret: impl AsRef<[u8]>) -> Self {
        self.0.secret = secret.as_ref().to_vec();
        self
    }

    /// The window of the calls that set no `interval_ms`: 5 seconds by default, and capped at ten years.
    ///
    /// It does not change the 24 hours of an idempotency key, nor how long a token stays spent. If it is longer than a
    /// deploy takes, give the functions a `name`.
    pub fn interval(mut self, window: Duration) -> Self {
        self.0.interval = window.min(TEN_YEARS);
        self
    }

    /// How long a shared claim outlives a process that stopped renewing it: 30 seconds by default. It is renewed every
    /// third of that.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.0.lease = bounded(lease);
        self
    }

    /// How long to wait for a shared store before a call is `Unavailable`: 1 second by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = bounded(timeout);
        self
    }

    /// How many keys this process holds before new ones are refused as `Unavailable`: 10 million by default.
    ///
    /// Keys with a window under an hour can always use a quarter of this number, even if longer windows have used all
    /// of it. A shared guard keeps finished calls in half of it, and asks its store about the rest.
    pub fn capacity(mut self, keys: usize) -> Self {
        self.0.capacity = keys;
        self
    }

    /// How many bytes of results memory holds for `replay`: 256 MiB by default. Past that, duplicates are refused without
    /// the result. As with [`capacity`](Self::capacity), short windows can always have a quarter of it.
    pub fn result_capacity(mut self, bytes: usize) -> Self {
        self.0.result_capacity = bytes;
        self
    }

    /// Lets calls run while the shared store is down, guarded only by their own process. Duplicates that reach two nodes
    /// then both run. Calls with a token, an idempotency key or a subject are still refused.
    pub fn fail_open(mut self) -> Self {
        self.0.fail_open = true;
        self
    }

    /// How long a body may go on after its caller has left: 5 minutes by default. It is then interrupted.
    pub fn detach_timeout(mut self, timeout: Duration) -> Self {
        self.0.detach_timeout = bounded(timeout);
        self
    }

    /// Uses a clock that a test advances.
    pub fn clock(mut self, clock: &TestClock) -> Self {
        self.0.clock = Clock::Test(clock.clone());
        self
    }

    /// Keeps keys in this process.
    #[must_use]
    pub fn memory(self) -> Guard {
        Guard(State::in_memory(&self.0).into())
    }

    /// Keeps keys in this process, and finished ones in rotating Bloom filters: for up to `keys` calls in each very long
    /// window.
    ///
    /// No duplicate is admitted. At most a share `rate` of new calls is wrongly refused as `Completed`, and a key may
    /// stay taken for up to twice its window. Past `keys`, calls with that window are `Unavailable`.
    ///
    /// # Panics
    ///
    /// If `keys` is 0, or `rate` is not between 0 and 1.
    #[cfg(feature = "bloom")]
    #[must_use]
    pub fn bloom(self, keys: usize, rate: f64) -> Guard {
        let mut state = State::in_memory(&self.0);
        state.memory.bloom = Some(crate::memory::Bloom::new(keys, rate).into());
        Guard(state.into())
    }

    /// Shares keys through `store`. Calls must then run on a Tokio runtime.
    #[cfg(feature = "tokio")]
    #[must_use]
    pub fn store(self, store: impl crate::store::Store) -> Guard {
        Guard(State::shared(&self.0, store).into())
    }
}

fn bounded(span: Duration) -> Duration {
    span.clamp(Duration::from_millis(1), TEN_YEARS)
}

// By hand, to keep the secret out of logs.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("namespace", &self.0.namespace)
            .field("capacity", &self.0.capacity)
            .field("result_capacity", &self.0.result_capacity)
            .field("interval", &self.0.interval)
            .field("lease", &self.0.lease)
            .field("timeout", &self.0.timeout)
            .field("fail_open", &self.0.fail_open)
            .field("detach_timeout", &self.0.detach_timeout)
            .finish_non_exhaustive()
    }
}
