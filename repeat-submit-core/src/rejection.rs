//! Why a call did not run.

use std::borrow::Cow;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use crate::saved::{Encoding, Saved};

/// Why a call was refused.
///
/// ```
/// use repeat_submit::{Call, Reason};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let _running = Call::named("export").claim().await?;
///
/// let reason = Call::named("export").claim().await.unwrap_err().reason();
/// assert_eq!(reason, Reason::InFlight);
/// assert_eq!(reason.as_str(), "in_flight");
/// # Ok(()) }
/// ```
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// An identical call is running, or the wait for a turn on a `subject` ran out.
    InFlight,
    /// An identical call succeeded within the window, or a Bloom filter says so. See [`Rejection::is_completed`].
    Completed,
    /// An identical call was cut short, or failed under `on_error = hold`, so nobody knows whether it took effect.
    Interrupted,
    /// The idempotency key or token was already used with other arguments.
    Mismatch,
    /// The idempotency key is missing or malformed, or no key can be made of the arguments.
    InvalidKey,
    /// The form token is forged, expired or somebody else's.
    InvalidToken,
    /// The store is unreachable or full, so the call could not be checked.
    Unavailable,
    /// A web request lacks the credentials that say who is asking.
    MissingCredentials,
    /// A web request's body is past the limit, so it could not be compared with others.
    BodyTooLarge,
    /// A web request's body broke off.
    IncompleteBody,
}

impl Reason {
    /// The snake-case name that HTTP refusals and metrics carry, such as `in_flight`.
    #[must_use]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InFlight => "in_flight",
            Self::Completed => "completed",
            Self::Interrupted => "interrupted",
            Self::Mismatch => "mismatch",
            Self::InvalidKey => "invalid_key",
            Self::InvalidToken => "invalid_token",
            Self::Unavailable => "unavailable",
            Self::MissingCredentials => "missing_credentials",
            Self::BodyTooLarge => "body_too_large",
            Self::IncompleteBody => "incomplete_body",
        }
    }

    pub(crate) fn message(self) -> &'static str {
        match self {
            Self::InFlight => "This request is already being processed.",
            Self::Completed => "This request has already been processed.",
            Self::Interrupted => {
                "An identical request failed or was interrupted. Check whether it took effect before you retry."
            }
            Self::Mismatch => "This key was already used for a different request.",
            Self::InvalidKey => "The idempotency key is missing or not valid.",
            Self::InvalidToken => "This form has expired or is not valid. Open a new form and try again.",
            Self::Unavailable => "The request could not be checked and was not processed. Try again shortly.",
            Self::MissingCredentials => "This request has no credentials. Sign in and try again.",
            Self::BodyTooLarge => "This request is too large, and was not processed.",
            Self::IncompleteBody => "Only a part of this request arrived, and it was not processed. Send it again.",
        }
    }
}

/// The error of a call that was refused. Its body did not run.
///
/// Its `Display` text is safe to show to a client. A store's own error is only in [`Error::source`].
///
/// ```
/// use repeat_submit::{Rejection, repeat_submit};
///
/// #[repeat_submit]
/// async fn place_order(user_id: u64) -> Result<(), Rejection> {
///     Ok(())
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// place_order(7).await?;
///
/// let rejection = place_order(7).await.unwrap_err();
/// assert!(rejection.is_completed());
/// assert_eq!(rejection.status(), 409);
/// assert_eq!(rejection.to_string(), "This request has already been processed.");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Rejection {
    reason: Reason,
    retry_after: Option<Duration>,
    message: Cow<'static, str>,
    source: Option<Arc<dyn Error + Send + Sync>>,
    /// The first call's encoded result.
    result: Option<Saved>,
    /// Set for a `Completed` that may be wrong.
    is_unsure: bool,
    /// Set if the client's key or token identifies the call, so that a retry cannot become a second submission.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    has_client_key: bool,
    /// Set for an `InFlight` that may be due to a different call on the same subject.
    is_busy: bool,
}

impl Rejection {
    /// Why the call was refused.
    #[must_use]
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// Whether an identical call is known to have succeeded. Nothing else means that the work was done.
    ///
    /// It is false for a Bloom filter's `Completed`, which may be a false positive.
    #[must_use]
    pub fn is_completed(&self) -> bool {
        self.reason == Reason::Completed && !self.is_unsure
    }

    /// Whether an identical call came first: `InFlight`, `Completed` or `Interrupted`. That call may yet fail, or may
    /// have failed, so use [`is_completed`](Self::is_completed) before you tell anyone that their order is in.
    ///
    /// It is false for a call that got no turn on its `subject`, if a different call or another waiter was ahead of it.
    #[must_use]
    pub fn is_duplicate(&self) -> bool {
        matches!(self.reason, Reason::InFlight | Reason::Completed | Reason::Interrupted) && !self.is_busy
    }

    /// How long until the key is free again, and the same call would run a second time. Unknown while the first runs.
    #[must_use]
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The HTTP status for this refusal.
    #[must_use]
    pub fn status(&self) -> u16 {
        match self.reason {
            Reason::InFlight | Reason::Completed | Reason::Interrupted => 409,
            Reason::Mismatch => 422,
            Reason::InvalidKey | Reason::InvalidToken | Reason::IncompleteBody => 400,
            Reason::MissingCredentials => 401,
            Reason::BodyTooLarge => 413,
            Reason::Unavailable => 503,
        }
    }

    /// Finds a rejection in `error` or its chain of sources.
    #[must_use]
    pub fn find<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Self> {
        iter::successors(Some(error), |&error| error.source()).find_map(<dyn Error>::downcast_ref)
    }

    /// Replaces the text of a duplicate's `InFlight` and `Completed`. Other refusals keep theirs: "we have your order" may
    /// be false of them.
    #[must_use]
    pub fn with_message(mut self, message: impl Into<Cow<'static, str>>) -> Self {
        if matches!(self.reason, Reason::InFlight | Reason::Completed) && !self.is_busy {
            self.message = message.into();
        }
        self
    }

    #[inline]
    pub(crate) fn new(reason: Reason, message: &'static str) -> Self {
        let message = message.into();
        Self {
            reason,
            retry_after: None,
            message,
            source: None,
            result: None,
            is_unsure: false,
            has_client_key: false,
            is_busy: false,
        }
    }

    #[inline]
    pub(crate) fn in_flight(has_client_key: bool) -> Self {
        Self { has_client_key, ..Reason::InFlight.into() }
    }

    #[inline]
    pub(crate) fn finished(reason: Reason, retry_after: Option<Duration>, result: Option<Saved>) -> Self {
        Self { retry_after, result, ..reason.into() }
    }

    #[cold]
    pub(crate) fn subject_is_busy() -> Self {
        let message = "An earlier change is still in progress, so this one was not made. Try again shortly.";
        Self { is_busy: true, ..Self::new(Reason::InFlight, message) }
    }

    pub(crate) fn probably_completed(retry_after: Option<Duration>) -> Self {
        let message = "This request looks like a repeat of an earlier one, and was not processed.";
        Self { retry_after, is_unsure: true, ..Self::new(Reason::Completed, message) }
    }

    pub(crate) fn unavailable(source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { source: Some(source.into().into()), ..Reason::Unavailable.into() }
    }

    #[cfg(feature = "replay")]
    pub(crate) fn result(&self) -> Option<&Saved> {
        self.result.as_ref()
    }

    #[cfg(feature = "http")]
    pub(crate) fn without_result(&self) -> Self {
        Self { result: None, ..self.clone() }
    }

    /// Whether it carries the response that the first call sent.
    #[inline]
    pub(crate) fn has_response(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.encoding == Encoding::Response)
    }

    /// Whether a client should send the request again. If it waited out a finished call's window, or a running call
    /// that only its arguments identify, its retry would be a second submission.
    #[cfg(feature = "http")]
    pub(crate) fn invites_retry(&self) -> bool {
        self.reason == Reason::Unavailable || self.reason == Reason::InFlight && self.has_client_key
    }

    /// The message, or the default one if that was made at run time.
    #[allow(dead_code, reason = "only some frameworks have such a return type")]
    pub(crate) fn static_message(&self) -> &'static str {
        if let Cow::Borrowed(message) = self.message { message } else { self.reason.message() }
    }
}

/// A rejection with the default message, for example to test an error type.
impl From<Reason> for Rejection {
    #[inline]
    fn from(reason: Reason) -> Self {
        Self::new(reason, reason.message())
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// By hand, to keep the first call's result out of logs.
impl fmt::Debug for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejection")
            .field("reason", &self.reason)
            .field("retry_after", &self.retry_after)
            .field("message", &self.message)
            .field("source", &self.source)
            .field("has_result", &self.result.is_some())
            .finish_non_exhaustive()
    }
}

impl Error for Rejection {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
