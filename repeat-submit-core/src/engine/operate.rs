//! What an operator can do: look at a key, free it, and check that the guard works.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Engine, MEMORY_IS_FULL, Request};
use crate::memory::{Claimed, Key};
use crate::observe;
use crate::random::random;
use crate::record::{Phase, Record, Source};
use crate::rejection::Rejection;
use crate::store::{StoreError, Unsupported};

/// What [`Guard::inspect`](crate::Guard::inspect) found under a key.
///
/// ```
/// use repeat_submit::{Call, Guard, KeyState};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let guard = Guard::memory();
/// let export = || Call::named("export").guard(&guard);
/// assert_eq!(guard.inspect(export()).await?, KeyState::Free);
///
/// let permit = export().claim().await?;
/// assert!(matches!(guard.inspect(export()).await?, KeyState::Running { .. }));
///
/// permit.succeed().await;
/// assert!(matches!(guard.inspect(export()).await?, KeyState::Completed { .. }));
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    /// The next call runs.
    Free,
    /// A call is running, or its process has died and its lease has not run out yet.
    #[non_exhaustive]
    Running {
        /// Whether it runs under the guard that was asked, and so is known to be alive.
        is_here: bool,
    },
    /// A call succeeded.
    #[non_exhaustive]
    Completed {
        /// How long until the key is free.
        remaining: Duration,
        /// Whether its result is stored for `replay`.
        has_result: bool,
        /// False if only a Bloom filter says so. It now and then finds a key that no call has had.
        is_certain: bool,
    },
    /// A call was cut short, or failed under `on_error = hold`, so nobody knows whether it took effect.
    #[non_exhaustive]
    Interrupted {
        /// How long until the key is free.
        remaining: Duration,
    },
}

/// Why [`inspect`](crate::Guard::inspect), [`forget`](crate::Guard::forget) or [`check`](crate::Guard::check) failed.
///
/// Its text is for an operator, and includes the store's own error.
#[non_exhaustive]
#[derive(Debug)]
pub enum OperationError {
    /// The call names no key, and would be refused for that: its token has expired, for example.
    InvalidCall(Rejection),
    /// The store is unreachable or full, or the key holds a record that this release cannot read.
    Unavailable(StoreError),
    /// The store does not implement [`Store::peek`](crate::Store::peek).
    Unsupported,
    /// The key is in a Bloom filter, which cannot forget.
    InBloomFilter,
}

pub(crate) async fn inspect(request: &Request) -> Result<KeyState, OperationError> {
    let holder = match &request.engine.remote {
        _ if !request.is_guarded => None,
        Some(remote) => remote.inspect(request).await.map_err(OperationError::of_store)?,
        None => holder_in_memory(request),
    };
    let Some(Record { phase, remaining, result, source, .. }) = holder else { return Ok(KeyState::Free) };
    Ok(match phase {
        Phase::Asking | Phase::Running => KeyState::Running { is_here: source == Source::Memory },
        Phase::Completed => {
            KeyState::Completed { remaining, has_result: result.is_some(), is_certain: source != Source::Bloom }
        }
        Phase::Interrupted => KeyState::Interrupted { remaining },
    })
}

pub(crate) async fn forget(request: &Request) -> Result<bool, OperationError> {
    let is_freed = match &request.engine.remote {
        _ if !request.is_guarded => false,
        Some(remote) => remote.forget(request).await.map_err(OperationError::of_store)?,
        None if holder_in_filter(request).is_some() => return Err(OperationError::InBloomFilter),
        None => request.memory().forget(request.memory_key(), None),
    };
    if is_freed {
        observe::warn(request.name, "forgotten", &"a finished key was freed, so its call can run again");
    }
    Ok(is_freed)
}

/// Claims a key that no call has, and frees it.
pub(crate) async fn check(engine: &Engine) -> Result<(), OperationError> {
    if !engine.enabled {
        return Ok(());
    }
    let key = Key::of(u128::from_le_bytes(random()));
    match engine.memory.claim(key, Phase::Running, None, engine.interval) {
        Claimed::Acquired => engine.memory.release(key, None),
        // A Bloom filter's false positive.
        Claimed::Held(_) => {}
        Claimed::Full => return Err(OperationError::Unavailable(MEMORY_IS_FULL.into())),
    }
    match &engine.remote {
        Some(remote) => Arc::clone(remote).check().await.map_err(OperationError::Unavailable),
        None => Ok(()),
    }
}

fn holder_in_memory(request: &Request) -> Option<Record> {
    request.memory().holder(request.memory_key()).or_else(|| holder_in_filter(request))
}

/// A call that has a fingerprint is never looked up in a filter.
fn holder_in_filter(request: &Request) -> Option<Record> {
    request.memory().holder_in_filter(request.memory_key()).filter(|_| request.fingerprint.is_none())
}

impl OperationError {
    fn of_store(cause: StoreError) -> Self {
        if cause.is::<Unsupported>() { Self::Unsupported } else { Self::Unavailable(cause) }
    }
}

impl fmt::Display for OperationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidCall(rejection) => {
                let cause: &dyn Error = rejection.source().unwrap_or(rejection);
                write!(f, "the call names no key: {cause}")
            }
            Self::Unavailable(cause) => write!(f, "the guard is unavailable: {cause}"),
            Self::Unsupported => Unsupported.fmt(f),
            Self::InBloomFilter => {
                f.write_str("the key is in a Bloom filter, which cannot forget; it comes free within twice its window")
            }
        }
    }
}

impl Error for OperationError {}
