//! What identifies a [`Caller`]. The application names it: any guess would merge some users and split others.

use std::any::Any;
use std::error::Error;
use std::sync::Arc;
use std::{fmt, iter};

use http::HeaderName;

use super::caller::Caller;
use super::headers::Headers;
use crate::key::KeyPart;
use crate::rejection::Reason;

/// What identifies a request's [`Caller`]. Give it to
/// [`RepeatSubmitLayer::credentials`](crate::RepeatSubmitLayer::credentials).
///
/// Prefer [`extension`](Self::extension): a user's id stays the same when their token is refreshed or their session is
/// renewed, and a header or a cookie does not. Changing the credentials forgets the keys that hold a `Caller`.
///
/// ```
/// use repeat_submit::{Caller, Credentials};
///
/// let credentials = Credentials::cookie("session");
/// let caller = |cookies: &str| {
///     let request = http::Request::builder().header("cookie", cookies).body(()).unwrap();
///     Caller::from_headers(request.headers(), &credentials)
/// };
///
/// assert_eq!(caller("session=a; theme=dark"), caller("session=a"));
/// assert_ne!(caller("session=a"), caller("session=b"));
/// assert!(caller("theme=dark").is_err());
/// ```
#[derive(Clone)]
pub struct Credentials {
    identify: Arc<Identify>,
    /// The scheme that a 401 names in `WWW-Authenticate`.
    scheme: &'static str,
    /// For credentials that are an extension: whether a request's extensions have it.
    pub(crate) has_extension: Option<fn(&dyn Any) -> bool>,
}

/// Is given the headers, and the extensions in whichever type the framework has for them.
type Identify = dyn Fn(Headers<'_>, &dyn Any) -> Option<Caller> + Send + Sync;

impl Credentials {
    /// This cookie alone.
    #[must_use]
    pub fn cookie(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { scheme: "Cookie", ..Self::new(move |headers, _| of_values(headers.cookie_values(&name))) }
    }

    /// This header, or gRPC metadata key, alone.
    #[must_use]
    pub fn header(name: impl Into<String>) -> Self {
        let name = name.into();
        let scheme = if name.eq_ignore_ascii_case("authorization") { "Bearer" } else { "ApiKey" };
        // No request has a header whose name is not valid.
        let name = HeaderName::try_from(name).ok();
        Self { scheme, ..Self::new(move |headers, _| of_values(headers.values_of(name.as_ref()?))) }
    }

    /// Whatever `identify` returns. `None` means that the request has no credentials.
    #[must_use]
    pub fn with<K: KeyPart>(identify: impl Fn(Headers<'_>) -> Option<K> + Send + Sync + 'static) -> Self {
        Self::new(move |headers, _| Caller::of(&identify(headers)?))
    }

    pub(crate) fn new(identify: impl Fn(Headers<'_>, &dyn Any) -> Option<Caller> + Send + Sync + 'static) -> Self {
        Self { identify: Arc::new(identify), scheme: "Bearer", has_extension: None }
    }

    pub(crate) fn identify(&self, headers: Headers<'_>, extensions: &dyn Any) -> Result<Caller, MissingCredentials> {
        (self.identify)(headers, extensions).ok_or(MissingCredentials { scheme: Some(self.scheme) })
    }

    pub(super) fn lacks_extension(&self, extensions: &dyn Any) -> bool {
        self.has_extension.is_some_and(|has_extension| !has_extension(extensions))
    }
}

fn of_values<'a>(values: impl Iterator<Item = &'a [u8]>) -> Option<Caller> {
    let mut values = values.filter(|value| !value.is_empty());
    let first = values.next()?;
    Caller::of_values(iter::once(first).chain(values))
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Credentials").finish_non_exhaustive()
    }
}

/// No [`Caller`] could be made of a request.
///
/// If the request lacks the credentials, it is answered with 401, or `Unauthenticated` in gRPC. If the application has
/// named no [`Credentials`], it is answered with 500, or `Internal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingCredentials {
    /// `None` if the application has named none.
    pub(super) scheme: Option<&'static str>,
}

impl MissingCredentials {
    /// Logs the application's mistake.
    #[cold]
    pub(super) fn none_named() -> Self {
        let missing = Self { scheme: None };
        tracing::error!(target: "repeat_submit", "{missing}");
        missing
    }

    /// Whether the fault is the application's, and not the request's.
    pub(crate) fn is_none_named(self) -> bool {
        self.scheme.is_none()
    }
}

impl fmt::Display for MissingCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.scheme {
            Some(_) => Reason::MissingCredentials.message(),
            None => {
                "The application does not say what identifies a `Caller`. It must add a `RepeatSubmitLayer` with \
                 `.credentials(..)`, such as `Credentials::extension(|user: &User| user.id)`."
            }
        })
    }
}

impl Error for MissingCredentials {}
