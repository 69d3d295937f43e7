//! The middleware's settings. `submission` has how it guards a request, and `rewrite` what it does to a response.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use http::HeaderName;

use super::credentials::Credentials;
use super::request::{RequestHead, RequestSettings};
use super::{CustomRefusal, StoredResponse};
use crate::engine::notes::Noting;
use crate::engine::{Abandoned, Detached, Policy, Scoped};
use crate::guard::Guard;
use crate::rejection::Rejection;

/// A duplicate that waits on another node needs this long to see the first response.
const SHORTEST_WINDOW: Duration = Duration::from_millis(100);

/// Middleware for axum, tonic (`.layer(..)`) and actix-web (`.wrap(..)`).
///
/// With [`idempotency_keys`](Self::idempotency_keys) or [`identical_posts`](Self::identical_posts), it guards every
/// route by itself:
///
/// ```
/// use std::time::Duration;
///
/// use repeat_submit::{Credentials, Guard, RepeatSubmitLayer};
/// # struct User { id: u64 }
///
/// let layer = RepeatSubmitLayer::new(Guard::memory())
///     .credentials(Credentials::extension(|user: &User| user.id))
///     .idempotency_keys()
///     .identical_posts(Duration::from_secs(2));
/// ```
///
/// With or without those, it helps the handlers that have the attribute:
///
/// - It makes its guard the current one for the application's requests.
/// - A request that has asked for a key finishes after its client has gone, within the
///   [`detach_timeout`](crate::Builder::detach_timeout), and [`drain`](Guard::drain) waits for it.
/// - It names the [`credentials`](Self::credentials) that make a [`Caller`](crate::Caller).
/// - It restores a handler's refusal that a catch-all error type has made a 500.
/// - It marks replays with `Idempotent-Replayed`, and sends the first response where a replay became a 409 or a 500.
/// - It shows browsers a plain page in place of a refusal's JSON.
///
/// Put it closest to the handlers, inside authentication and authorisation: a replay skips whatever is inside it.
#[derive(Clone)]
#[must_use]
pub struct RepeatSubmitLayer(pub(crate) Arc<Settings>);

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) guard: Guard,
    pub(crate) credentials: Option<Credentials>,
    pub(super) idempotency_keys: bool,
    pub(super) identical_posts: Option<Duration>,
    pub(super) on_error: Policy,
    pub(super) requests: Arc<RequestSettings>,
    pub(super) skips: Vec<Arc<Skip>>,
    pub(super) on_reject: Option<Arc<Render>>,
    pub(super) has_warned_of_place: Arc<AtomicBool>,
}

type Skip = dyn Fn(&RequestHead) -> bool + Send + Sync;
type Render = dyn Fn(Rejection) -> Option<StoredResponse> + Send + Sync;

impl RepeatSubmitLayer {
    /// Guards the application's calls with `guard`.
    pub fn new(guard: Guard) -> Self {
        Self(Arc::new(Settings {
            guard,
            credentials: None,
            idempotency_keys: false,
            identical_posts: None,
            on_error: Policy::Hold,
            requests: Arc::default(),
            skips: Vec::new(),
            on_reject: None,
            has_warned_of_place: Arc::default(),
        }))
    }

    /// Says what identifies the sender of a request: for a [`Caller`](crate::Caller), a `tonic::Request`,
    /// [`idempotency_keys`](Self::idempotency_keys) and [`identical_posts`](Self::identical_posts).
    pub fn credentials(self, credentials: Credentials) -> Self {
        self.with(|settings| settings.credentials = Some(credentials))
    }

    /// Honours the `Idempotency-Key` header on every POST, PUT, PATCH and DELETE, for 24 hours.
    ///
    /// A duplicate waits for the first response and gets it. Another request under the same key is answered with 422.
    /// Without credentials, a duplicate is refused and never replayed.
    ///
    /// # Panics
    ///
    /// If no [`credentials`](Self::credentials) have been named yet.
    #[track_caller]
    pub fn idempotency_keys(self) -> Self {
        self.require_credentials("idempotency_keys");
        self.with(|settings| settings.idempotency_keys = true)
    }

    /// Catches double clicks: a POST that its caller repeats while it runs, or within `window` after, gets the first
    /// response, with its cookies. A request without credentials is not guarded.
    ///
    /// The window is at least 100 ms. After a slow upload it is longer, by two seconds for each one that the upload took.
    ///
    /// # Panics
    ///
    /// If no [`credentials`](Self::credentials) have been named yet.
    #[track_caller]
    pub fn identical_posts(self, window: Duration) -> Self {
        self.require_credentials("identical_posts");
        self.with(|settings| settings.identical_posts = Some(window.max(SHORTEST_WINDOW)))
    }

    /// What becomes of a request's key after a 408, or a 5xx other than 503. By default it is held as `Interrupted`,
    /// since a timeout or a caught panic may follow a charge.
    pub fn on_error(self, policy: Policy) -> Self {
        self.with(|settings| settings.on_error = policy)
    }

    /// Adds headers that change what a request means, such as one that names a tenant.
    ///
    /// # Panics
    ///
    /// If one is not a valid name for a header.
    #[track_caller]
    pub fn vary(mut self, headers: impl IntoIterator<Item: AsRef<str>>) -> Self {
        for name in headers {
            let name = name.as_ref();
            let Ok(name) = HeaderName::try_from(name) else { panic!("`vary` was given {name:?}, which is no header") };
            self = self.with(|settings| Arc::make_mut(&mut settings.requests).vary.push(name));
        }
        self
    }

    /// How many bytes of a body are read into memory to compare it: by default 2 MiB.
    ///
    /// Past that, a request with an idempotency key is answered with 413, and one without streams through unguarded.
    pub fn body_limit(self, bytes: usize) -> Self {
        self.with(|settings| Arc::make_mut(&mut settings.requests).body_limit = Some(bytes))
    }

    /// Exempts requests from `idempotency_keys` and `identical_posts`: `.skip(|request| request.path() == "/search")`.
    /// Each call adds to those before.
    pub fn skip(self, is_exempt: impl Fn(&RequestHead) -> bool + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.skips.push(Arc::new(is_exempt)))
    }

    /// Renders every refusal that would be a problem document or a page, the attribute's too.
    ///
    /// `Retry-After` and `WWW-Authenticate` are added where they are due. The body must not be streamed.
    pub fn on_reject<R: CustomRefusal<Framework>, Framework>(
        self,
        render: impl Fn(Rejection) -> R + Send + Sync + 'static,
    ) -> Self {
        self.with(|settings| settings.on_reject = Some(Arc::new(move |rejection| render(rejection).render())))
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    #[track_caller]
    fn require_credentials(&self, switch: &str) {
        assert!(
            self.0.credentials.is_some(),
            "`{switch}` must know who is asking, or one user could get another's response. Call \
             `.credentials(Credentials::extension(|user: &User| user.id))`, or the like, before it."
        );
    }
}

impl Settings {
    pub(crate) fn guards_requests(&self) -> bool {
        self.idempotency_keys || self.identical_posts.is_some()
    }

    /// What `AsSent` must find in a request's extensions, unless the defaults will do.
    pub(crate) fn request_settings(&self) -> Option<Arc<RequestSettings>> {
        (self.requests.body_limit.is_some() || !self.requests.vary.is_empty()).then(|| Arc::clone(&self.requests))
    }

    /// Wraps the inner service's future. `spawn` is called if it is dropped after it has asked for a key.
    pub(crate) fn wrap<F: Future>(&self, future: F, spawn: fn(Abandoned<Noting<Scoped<F>>>)) -> Wrapped<F> {
        Detached::new(Some(self.guard.0.clone()), Noting::new(self.guard.scope(future)), spawn)
            .only_if(Noting::has_claimed)
    }
}

/// Gives the inner service's answer, and the guarded call that led to it.
pub(crate) type Wrapped<F> = Detached<Noting<Scoped<F>>>;

impl fmt::Debug for RepeatSubmitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RepeatSubmitLayer")
            .field("guard", &self.0.guard)
            .field("idempotency_keys", &self.0.idempotency_keys)
            .field("identical_posts", &self.0.identical_posts)
            .finish_non_exhaustive()
    }
}
