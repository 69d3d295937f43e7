//! The public handle to the engine: a [`Guard`], its settings, and the calls that are made on it.

mod builder;
mod call;
#[cfg(feature = "_sql")]
mod claim_in;
mod connect;
mod operate;

use std::error::Error;
use std::fmt;
use std::time::Duration;

pub use builder::Builder;
pub use call::Call;
#[cfg(feature = "http")]
pub(crate) use call::Part;

#[cfg(feature = "tokio")]
use crate::engine::{Abandoned, Detached};
use crate::engine::{Engine, Scoped, Settings, State, TokenError};
use crate::key::KeyPart;
use crate::store::ConnectError;

/// Remembers calls, and decides which ones run. Its clones share the same keys.
///
/// With no set-up, calls use a default guard in memory. To guard a cluster, [`connect`](Self::connect) to a store at
/// start-up, and [`install`](Self::install) that guard.
///
/// ```
/// use repeat_submit::{Guard, Rejection, repeat_submit};
///
/// #[repeat_submit]
/// async fn place_order(user_id: u64) -> Result<(), Rejection> {
///     Ok(())
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let guard = Guard::connect("memory:").await?; // or "redis://..", "postgres://.."
/// guard.install()?;
///
/// assert!(place_order(7).await.is_ok());
/// assert!(place_order(7).await.is_err());
///
/// guard.drain().await; // at shutdown
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Guard(pub(crate) Engine);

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

    /// Connects to the store at `url` with the default settings. See [`Builder::connect`].
    ///
    /// # Errors
    ///
    /// If the URL is not valid, its scheme's feature is off, or the store cannot be used.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, ConnectError> {
        Self::builder().connect(url).await
    }

    /// A guard that admits every call and accepts any token, for tests that are not about duplicates.
    #[must_use]
    pub fn disabled() -> Self {
        let mut state = State::in_memory(&Settings { capacity: 0, ..Settings::default() });
        state.enabled = false;
        Self(state.into())
    }

    /// The guard of the enclosing [`scope`](Self::scope), else the [installed](Self::install) one, else the default
    /// one in memory.
    #[inline]
    #[must_use]
    pub fn current() -> Self {
        Self(Engine::current())
    }

    /// Makes this the current guard while `future` runs. Tasks that it spawns do not inherit it.
    pub fn scope<F: IntoFuture>(&self, future: F) -> Scoped<F::IntoFuture> {
        Scoped::new(Some(self.0.clone()), future.into_future())
    }

    /// Makes this the current guard outside every [`scope`](Self::scope).
    ///
    /// # Errors
    ///
    /// If a guard is already installed, or a call has used the default one: that call was guarded by the wrong store.
    pub fn install(&self) -> Result<(), InstallError> {
        if self.0.install() { Ok(()) } else { Err(InstallError(())) }
    }

    /// Makes a token for a hidden form field, to be checked by the `token` option. It runs one successful call, for
    /// this `scope` only, within `ttl`. Nothing is stored until it is used.
    ///
    /// A memory guard's tokens end with its process, as does its knowledge of which ones are spent.
    ///
    /// # Errors
    ///
    /// If the guard is shared and has no [`secret`](Builder::secret), or no key can be made of `scope`.
    pub fn issue_token(&self, scope: &(impl KeyPart + ?Sized), ttl: Duration) -> Result<String, TokenError> {
        self.0.issue_token(&|key| scope.write_key(key), ttl)
    }

    /// Polls `future` in place. If it is dropped once it has begun, it moves to the Tokio runtime and finishes there,
    /// within the [`detach_timeout`](Builder::detach_timeout). [`drain`](Self::drain) waits for it.
    ///
    /// Once moved, it keeps the current guard but loses task-locals.
    #[cfg(feature = "tokio")]
    pub fn detach<F: Future + Send + 'static>(&self, future: F) -> Detached<F> {
        Detached::new(Some(self.0.clone()), future, Abandoned::spawn)
    }

    /// Waits for detached bodies, guarded requests behind a `RepeatSubmitLayer`, and pending writes. Call it at
    /// shutdown, once the server has stopped.
    ///
    /// It waits for a body until it ends, or for the [`detach_timeout`](Builder::detach_timeout) after its caller has
    /// gone. It waits for a store that does not answer for at most a [`lease`](Builder::lease).
    #[cfg_attr(not(feature = "tokio"), expect(clippy::unused_async, reason = "nothing runs in the background"))]
    pub async fn drain(&self) {
        #[cfg(feature = "tokio")]
        self.0.work.finished().await;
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

/// [`Guard::install`] was called twice, or after a call had used the default guard.
#[derive(Clone, Debug)]
pub struct InstallError(());

impl fmt::Display for InstallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "a guard is already installed, or a call has used the default one; \
             install once, before the first guarded call, or use `Guard::scope`",
        )
    }
}

impl Error for InstallError {}
