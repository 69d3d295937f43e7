//! Where keys are kept.
//!
//! A shared store implements [`Store`]: four atomic steps on opaque bytes. What the bytes mean, and when to take each
//! step, is the guard's business.

#[cfg(any(feature = "redis", feature = "_sql"))]
mod batch;
#[cfg(feature = "testing")]
pub mod conformance;
#[cfg(feature = "tokio")]
pub(crate) mod format;
#[cfg(any(feature = "redis", feature = "_sql"))]
pub(crate) mod lazy;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "testing")]
mod reference;
#[cfg(feature = "tokio")]
pub(crate) mod runtime;
#[cfg(feature = "_sql")]
#[clippy::msrv = "1.94"] // As sqlx needs.
mod sql;

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "redis")]
pub use self::redis::{RedisOptions, RedisStore};
#[cfg(feature = "testing")]
pub use reference::ReferenceStore;
#[cfg(feature = "_sql")]
pub(crate) use sql::Table;
#[cfg(feature = "_sql")]
pub use sql::{SqlBackend, SqlDatabase, SqlStatement, SqlStore, SqlTransaction, SqlValue};

/// Why a store could not answer. Whether the step took effect is then unknown.
pub type StoreError = Box<dyn Error + Send + Sync>;

/// A map from keys to expiring values that all nodes share.
///
/// - Each step is atomic, and may be repeated after a lost reply.
/// - Expiry follows the store's own clock. An expired value is absent to every step. A live one is never evicted.
/// - A `ttl` is a whole number of milliseconds, at least one and at most twenty-one years.
/// - The guard enforces the timeout and retries. It may drop a step's future at any point.
/// - Steps are called on the runtime of a call, and on the guard's one background thread. They must not block, or
///   depend on another runtime to drive their connection.
/// - Values are compared byte for byte.
///
/// Check an implementation with the `conformance` suite (feature `testing`).
///
/// This store adds a counter to another one. The source of `ReferenceStore` shows a whole implementation.
///
/// ```
/// # #[cfg(feature = "testing")]
/// # #[tokio::main] async fn main() {
/// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
/// use std::time::Duration;
///
/// use repeat_submit::store::{Held, ReferenceStore, Store, StoreError, Ticket};
///
/// static CLAIMS: AtomicU64 = AtomicU64::new(0);
///
/// struct Counted<S>(S);
///
/// impl<S: Store> Store for Counted<S> {
///     async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
///         CLAIMS.fetch_add(1, Relaxed);
///         self.0.claim(ticket, ttl).await
///     }
///
///     async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
///         self.0.renew(ticket, ttl).await
///     }
///
///     async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
///         self.0.complete(ticket, record, ttl).await
///     }
///
///     async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
///         self.0.release(ticket).await
///     }
/// }
///
/// let guard = repeat_submit::Guard::builder().store(Counted(ReferenceStore::new()));
/// repeat_submit::Call::named("export").guard(&guard).claim().await.unwrap().succeed().await;
/// assert!(CLAIMS.load(Relaxed) > 0);
/// # }
/// # #[cfg(not(feature = "testing"))] fn main() {}
/// ```
pub trait Store: Send + Sync + 'static {
    /// If the key is absent or already holds the ticket's owner token, stores that token for `ttl` and returns `None`.
    /// Otherwise changes nothing, and returns what the key holds.
    ///
    /// If the connection breaks, fail, and leave resending to the guard. It must know that a copy may still arrive.
    fn claim(&self, ticket: &Ticket, ttl: Duration) -> impl Future<Output = Result<Option<Held>, StoreError>> + Send;

    /// If the key holds the ticket's owner token, makes it expire `ttl` from now. Returns whether it did.
    ///
    /// This step is always called on the guard's own background runtime. Give it a connection that is opened on its
    /// first use and serves nothing else, so that neither a blocked thread nor a busy pool holds up a renewal.
    fn renew(&self, ticket: &Ticket, ttl: Duration) -> impl Future<Output = Result<bool, StoreError>> + Send;

    /// If the key holds the ticket's owner token or `record`, stores `record` for `ttl`. Returns whether it did.
    /// If it holds `record` already, it may keep its expiry. Two copies of this step can be under way at once.
    ///
    /// A record is at most a little over 1 MiB. If it does not fit, fail with [`NoRoom`].
    ///
    /// Both are opaque bytes. To replace a `subject`'s latest call, or to forget a call, the guard passes that call's record
    /// as the owner token, and a new owner token as `record`.
    fn complete(
        &self,
        ticket: &Ticket,
        record: &[u8],
        ttl: Duration,
    ) -> impl Future<Output = Result<bool, StoreError>> + Send;

    /// Does what [`complete`](Self::complete) does for each of many small records, and answers in the same order.
    ///
    /// It is only a short cut, for a store that can send them all to one server. By default it does nothing and returns
    /// `None`, and the guard then calls `complete` for each.
    fn complete_all(
        &self,
        completions: &[Completion],
    ) -> impl Future<Output = Option<Vec<Result<bool, StoreError>>>> + Send {
        _ = completions;
        std::future::ready(None)
    }

    /// If the key holds the ticket's owner token, removes it.
    fn release(&self, ticket: &Ticket) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Returns what `key` holds, and changes nothing. It must see every step that has been answered.
    ///
    /// [`Guard::inspect`](crate::Guard::inspect) and [`Guard::forget`](crate::Guard::forget) need it. By default it fails
    /// with [`Unsupported`], and so do they. The guard waits for it for `timeout`.
    fn peek(&self, key: &[u8; 32], timeout: Duration) -> impl Future<Output = Result<Option<Held>, StoreError>> + Send {
        _ = (key, timeout);
        std::future::ready(Err(Unsupported.into()))
    }

    /// Which of the store's servers has `key`, if they can fail one at a time. Any number will do for each.
    ///
    /// The guard limits its pending writes, retries and renewals for each shard separately, so that one that is down
    /// does not hold up the others. This must not wait, and an answer that is out of date does no harm.
    fn shard(&self, key: &[u8; 32]) -> u16 {
        _ = key;
        0
    }
}

/// One call's claim on one key.
#[non_exhaustive]
#[derive(Clone, Debug)]
pub struct Ticket {
    /// A BLAKE3 digest.
    pub key: [u8; 32],
    /// The owner token: the value that the key holds while this call runs. No other call has the same one.
    ///
    /// It is as large as a record when the guard restores one whose claim the store has lost.
    pub owner: Arc<[u8]>,
    /// How long the guard waits for each step.
    pub timeout: Duration,
    /// Whether no caller waits for this step, so that a store may hold it back for a few milliseconds.
    #[cfg_attr(not(feature = "_sql"), allow(dead_code, reason = "only SQL stores do"))]
    pub(crate) is_deferred: bool,
}

impl Ticket {
    /// A ticket, for testing a store.
    #[must_use]
    pub fn new(key: [u8; 32], owner: impl Into<Arc<[u8]>>, timeout: Duration) -> Self {
        Self { key, owner: owner.into(), timeout, is_deferred: false }
    }
}

/// The arguments of one [`Store::complete`].
#[non_exhaustive]
#[derive(Clone, Debug)]
pub struct Completion {
    /// The claim that the record replaces.
    pub ticket: Ticket,
    /// What to store.
    pub record: Arc<[u8]>,
    /// For how long.
    pub ttl: Duration,
}

/// What a key holds when it is somebody else's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    /// An owner token or a record, exactly as it was stored.
    pub value: Vec<u8>,
    /// How long until it expires.
    pub remaining: Duration,
}

/// The [`StoreError`] of a store that is too full for a value. The guard then stores the record without its result.
#[derive(Debug)]
pub struct NoRoom(StoreError);

impl NoRoom {
    /// Wraps the store's own error, and shows its message.
    pub fn new(cause: impl Into<StoreError>) -> Self {
        Self(cause.into())
    }
}

impl fmt::Display for NoRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for NoRoom {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}

/// The [`StoreError`] of a store that does not implement [`Store::peek`].
#[derive(Clone, Copy, Debug)]
pub struct Unsupported;

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`inspect` and `forget` are not supported by this store, which does not implement `Store::peek`")
    }
}

impl Error for Unsupported {}

/// Why a guard could not connect to its store. It never shows a password.
#[derive(Debug)]
pub struct ConnectError(StoreError);

impl ConnectError {
    pub(crate) fn new(cause: impl Into<StoreError>) -> Self {
        Self(cause.into())
    }
}

impl fmt::Display for ConnectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot connect to the store: {}", self.0)
    }
}

impl Error for ConnectError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}
