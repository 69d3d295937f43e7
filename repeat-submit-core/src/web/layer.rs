//! The middleware's settings. `visit` has what it does.

use super::Credentials;
use crate::Guard;

/// Optional middleware for axum, tonic (`.layer(..)`) and actix-web (`.wrap(..)`).
///
/// - It makes its guard the current one for the application's requests.
/// - A request that has asked for a key finishes after its client has gone, within the
///   [`detach_timeout`](crate::Builder::detach_timeout), and [`drain`](Guard::drain) waits for it.
/// - It restores a refusal that a catch-all error type has made a 500.
/// - It shows browsers a plain page in place of a refusal's JSON.
///
/// Add it before other middleware, so that it is the closest to the handlers.
#[derive(Clone, Debug)]
pub struct RepeatSubmitLayer {
    pub(super) guard: Guard,
    pub(super) credentials: Option<Credentials>,
}

impl RepeatSubmitLayer {
    /// Guards the application's calls with `guard`.
    #[must_use]
    pub fn new(guard: Guard) -> Self {
        Self { guard, credentials: None }
    }

    /// Says what identifies a [`Caller`](crate::Caller), and the sender of a `tonic::Request`.
    #[must_use]
    pub fn credentials(mut self, credentials: Credentials) -> Self {
        self.credentials = Some(credentials);
        self
    }
}
