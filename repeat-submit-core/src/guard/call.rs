//! Describes one call: which function, with which arguments, under which options.

use std::fmt;
use std::time::Duration;

use super::Guard;
use crate::engine::{Claim, Identity, KeyId, KeyParts, Options, Policy, Request};
use crate::key::{ClientKey, KeyPart, KeyWriter, Parts, name};
use crate::rejection::Rejection;

/// Guards code without the attribute. Describe the call, [`claim`](Self::claim) its key, do the work, and report the
/// outcome to the [`Permit`](crate::Permit). Most methods are the attribute's option of the same name.
///
/// ```
/// use repeat_submit::{Call, Reason};
///
/// # #[tokio::main] async fn main() -> Result<(), repeat_submit::Rejection> {
/// let order = |sku| Call::named("place_order").interval_ms(5000).scope(&42).key(sku).claim();
///
/// let permit = order("tea").await?;
/// assert_eq!(order("tea").await.unwrap_err().reason(), Reason::InFlight);
/// permit.succeed().await;
/// assert_eq!(order("tea").await.unwrap_err().reason(), Reason::Completed);
/// # Ok(()) }
/// ```
#[must_use = "a call guards nothing until it is claimed"]
pub struct Call<'a, S = (), K = (), T = ()> {
    options: Options<'a>,
    subject: Option<T>,
    scope: S,
    key: K,
}

/// A key part that a [`Call`] has borrowed.
pub struct Part<'a, P: ?Sized> {
    value: &'a P,
    // With the bound checked once, here, an argument that is no `KeyPart` gives one error and not two.
    write: fn(&P, &mut KeyWriter),
}

impl<P: ?Sized> KeyPart for Part<'_, P> {
    #[inline]
    fn write_key(&self, key: &mut KeyWriter) {
        (self.write)(self.value, key);
    }
}

impl Call<'_> {
    /// A call of the function `name`. Calls of different names never share a key.
    #[inline]
    pub fn named(name: &'static str) -> Self {
        Self { options: Options::new(name), subject: None, scope: (), key: () }
    }

    /// A call named after the function in which the closure is written: `Call::here(|| ())`.
    #[inline]
    pub fn here<F: Fn()>(_closure: F) -> Self {
        Self::named(name::enclosing::<F>())
    }
}

impl<'a, S, K, T> Call<'a, S, K, T> {
    /// Asks this guard, and not the [current](Guard::current) one.
    #[inline]
    pub fn guard(mut self, guard: &'a Guard) -> Self {
        self.options.engine = Some(&guard.0);
        self
    }

    /// How long duplicates are refused after the call ends: by default the guard's [`interval`](super::Builder::interval),
    /// or 24 hours with an idempotency key. It is capped at ten years. `0` only forbids overlap.
    #[inline]
    pub fn interval_ms(mut self, interval_ms: u64) -> Self {
        self.options.window = Some(Duration::from_millis(interval_ms));
        self
    }

    /// How long to wait for an identical call that is running, or for a turn on a [`subject`](Call::subject). If the key
    /// comes free meanwhile, waiters are admitted in their order of arrival.
    #[inline]
    pub fn wait_ms(mut self, wait_ms: u64) -> Self {
        self.options.wait = Some(Duration::from_millis(wait_ms));
        self
    }

    /// Whether a failed call may be retried at once. By default it may: the key is released.
    #[inline]
    pub fn on_error(mut self, policy: Policy) -> Self {
        self.options.on_error = policy;
        self
    }

    /// What becomes of the key if the call is dropped, panics or dies with its process. By default it is held.
    #[inline]
    pub fn on_interrupt(mut self, policy: Policy) -> Self {
        self.options.on_interrupt = policy;
        self
    }

    /// Adds a part to the key. A key whose parts are all JSON nulls is `InvalidKey`: that is what missing fields give.
    #[inline]
    pub fn key<P: KeyPart + ?Sized>(self, value: &'a P) -> Call<'a, S, (K, Part<'a, P>), T> {
        let mut call = self.argument(value);
        call.options.parts = KeyParts::Listed;
        call
    }

    /// For the attribute, when no `key` is given: adds an argument, whatever it holds.
    #[doc(hidden)]
    #[inline]
    pub fn argument<P: KeyPart + ?Sized>(mut self, value: &'a P) -> Call<'a, S, (K, Part<'a, P>), T> {
        self.options.parts = KeyParts::Arguments;
        let Self { options, subject, scope, key } = self;
        Call { options, subject, scope, key: (key, Part { value, write: P::write_key }) }
    }
}

impl<'a, S, K> Call<'a, S, K> {
    /// For a setter or a toggle: names the thing that is set, whoever sets it. Only its latest call is remembered, with
    /// the scope and the key parts as its fingerprint.
    ///
    /// Calls on one subject never overlap. Each waits for its turn for 10 seconds, unless [`wait_ms`](Call::wait_ms) is
    /// set. A call that also has an idempotency key or a token is refused as `InvalidKey`.
    ///
    /// ```
    /// use repeat_submit::Call;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), repeat_submit::Rejection> {
    /// let switch = |is_on: bool| Call::named("switch").subject("porch").key(&is_on).claim();
    ///
    /// for is_on in [true, false, true] {
    ///     switch(is_on).await?.succeed().await;
    /// }
    /// assert!(switch(true).await.unwrap_err().is_completed());
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn subject<P: KeyPart + ?Sized>(self, value: &'a P) -> Call<'a, S, K, Part<'a, P>> {
        let Self { options, scope, key, .. } = self;
        Call { options, subject: Some(Part { value, write: P::write_key }), scope, key }
    }
}

impl<'a, K, T> Call<'a, (), K, T> {
    /// Says whose submission this is. `&()` means everyone's. `None` is anonymous, and is never given a stored result.
    #[inline]
    pub fn scope<P: KeyPart + ?Sized>(self, value: &'a P) -> Call<'a, Part<'a, P>, K, T> {
        let Self { options, subject, key, .. } = self;
        Call { options, subject, scope: Part { value, write: P::write_key }, key }
    }
}

/// The options that need a [`scope`](Call::scope), so that one user cannot reach another's submission.
impl<'a, P: ?Sized, K, T> Call<'a, Part<'a, P>, K, T> {
    /// Identifies the call by the client's key. The key parts become its fingerprint.
    ///
    /// If the key is `None`, the parts identify the call, for at most 5 seconds. If there are none, it is admitted.
    #[inline]
    pub fn idempotency_key(mut self, key: &'a (impl ClientKey + ?Sized)) -> Self {
        self.options.identity = Identity::IdempotencyKey(key.text());
        self
    }

    /// Identifies the call by a token from [`Guard::issue_token`]. The key parts become its fingerprint.
    #[inline]
    pub fn token(mut self, token: &'a (impl ClientKey + ?Sized)) -> Self {
        self.options.identity = Identity::Token(token.text());
        self
    }

    /// Keeps the value given to [`Permit::succeed_with`](crate::Permit::succeed_with) for
    /// [`Rejection::replayed`]. Duplicates wait for it for 10 seconds, unless [`wait_ms`](Call::wait_ms) is set.
    #[cfg(feature = "replay")]
    #[inline]
    pub fn replay(mut self) -> Self {
        self.options.replay = true;
        self
    }
}

impl<S: KeyPart, K: KeyPart, T: KeyPart> Call<'_, S, K, T> {
    /// Computes the key now, and claims it when awaited. The future borrows nothing.
    #[inline(always)]
    pub fn claim(self) -> Claim {
        Claim::new(self.options.name, self.request())
    }

    /// The id of this submission, for a service that takes an idempotency key of its own. Ask before you
    /// [`claim`](Self::claim), and only once: if the key is `None`, each answer is a fresh id.
    ///
    /// ```
    /// use repeat_submit::{Call, Guard};
    ///
    /// let id = |guard, key| Call::named("pay").guard(guard).scope(&42).idempotency_key(key).key_id().unwrap();
    /// let (before_restart, after_restart) = (Guard::memory(), Guard::memory());
    /// assert_eq!(id(&before_restart, "a"), id(&after_restart, "a"));
    /// assert_ne!(id(&after_restart, "a"), id(&after_restart, "b"));
    /// ```
    ///
    /// # Errors
    ///
    /// It is `InvalidKey` if the call was given neither an idempotency key nor a token, if that is empty, or if no key
    /// can be made of the scope. A token is not checked here: the claim does that.
    pub fn key_id(&self) -> Result<KeyId, Rejection> {
        KeyId::of(&self.options, &|key| self.scope.write_key(key))
    }

    /// For the attribute's `key_id`.
    #[doc(hidden)]
    pub fn claim_with_key_id(self) -> (Claim, KeyId) {
        // A call that has no id is refused by its claim too, unless its guard is disabled.
        let id = self.key_id().unwrap_or_else(|_| KeyId::fresh());
        (self.claim(), id)
    }

    #[inline(always)]
    pub(crate) fn request(self) -> Result<Request, Rejection> {
        // Destructured, so that the optimizer still treats the options as constants although the parts are borrowed.
        let Self { options, subject, scope, key: parts } = self;
        let subject = subject.as_ref().map(|subject| |key: &mut KeyWriter| subject.write_key(key));
        let subject = subject.as_ref().map(|write| write as Parts<'_>);
        Request::new(&options, subject, &|key| scope.write_key(key), &|key| parts.write_key(key))
    }
}

impl<S, K, T> fmt::Debug for Call<'_, S, K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("name", &self.options.name).finish_non_exhaustive()
    }
}
