//! Who is asking, for handlers that have no user id at hand.

use std::any::Any;
use std::fmt;
use std::sync::LazyLock;

use super::credentials::{Credentials, MissingCredentials};
use super::headers::Headers;
use crate::key::{self, Algorithm, Digest, KeyPart, KeyWriter, Layout};

/// Who sent a request: a hash of its [`Credentials`], which you must give to the layer. It is an extractor and a key part.
///
/// It tells users apart, but does not authenticate them. A request without credentials is answered with 401. To let it in,
/// take an `Option<Caller>`. As a `scope`, `None` is anonymous, and is never given a stored result.
///
/// ```
/// use repeat_submit::{Caller, Rejection, repeat_submit};
///
/// #[repeat_submit(scope = caller)]
/// async fn check_out(caller: Caller) -> Result<(), Rejection> {
///     Ok(())
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// check_out(Caller::named("alice")).await?;
/// assert!(check_out(Caller::named("alice")).await.is_err());
/// assert!(check_out(Caller::named("bob")).await.is_ok());
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Caller {
    digest: Digest,
    /// Set if strangers may share the id, as they do `(tenant, None)`.
    pub(super) is_anonymous: bool,
}

impl Caller {
    /// A caller for tests that call a handler directly.
    #[must_use]
    pub fn named(name: &str) -> Self {
        Self { digest: algorithm().hash(name.as_bytes()), is_anonymous: false }
    }

    /// The caller for whom [`Credentials::extension`] or [`Credentials::with`] returns `id`, so that an operator can name
    /// that user's keys. If the credentials are a header or a cookie, use [`from_headers`](Self::from_headers).
    ///
    /// # Errors
    ///
    /// If `id` is `None` or empty, which is nobody.
    pub fn from_id(id: &(impl KeyPart + ?Sized)) -> Result<Self, MissingCredentials> {
        Self::of(&id).ok_or(MissingCredentials { scheme: Some("Bearer") })
    }

    /// The sender of a request, for a framework that has no feature of its own. There are no extensions here, so
    /// [`Credentials::extension`] finds nobody.
    ///
    /// # Errors
    ///
    /// If `headers` do not hold the credentials.
    pub fn from_headers(headers: &http::HeaderMap, credentials: &Credentials) -> Result<Self, MissingCredentials> {
        credentials.identify(Headers(headers), &())
    }

    /// `credentials` is what the layer left in the request's `extensions`.
    pub(crate) fn extract(
        credentials: Option<&Credentials>,
        headers: Headers<'_>,
        extensions: &dyn Any,
    ) -> Result<Self, MissingCredentials> {
        credentials.ok_or_else(MissingCredentials::none_named)?.identify(headers, extensions)
    }

    /// Returns `None` for an id that is itself `None` or empty, which would make one caller of all anonymous requests.
    pub(crate) fn of(id: &impl KeyPart) -> Option<Self> {
        let write = |key: &mut KeyWriter| id.write_key(key);
        let digest = KeyWriter::digest(algorithm(), Layout::ByPosition, write).ok()?;
        (!key::is_nothing(&write)).then(|| Self { digest, is_anonymous: key::is_anonymous(&write) })
    }

    /// The same as [`of`](Self::of) a list of `values`. A list is always somebody, so it is written only once.
    pub(super) fn of_values<'a>(values: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let digest = KeyWriter::digest(algorithm(), Layout::ByPosition, |key| key.sequence(values)).ok()?;
        Some(Self { digest, is_anonymous: false })
    }
}

impl KeyPart for Caller {
    #[inline]
    fn write_key(&self, key: &mut KeyWriter) {
        key.options.is_anonymous |= self.is_anonymous;
        self.digest.write_key(key);
    }
}

// Without the digest, against which a guess at a weak password could be checked.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Caller").finish_non_exhaustive()
    }
}

/// The same on every node, since a caller is part of keys that leave the process.
fn algorithm() -> Algorithm {
    static ALGORITHM: LazyLock<Algorithm> = LazyLock::new(|| Algorithm::stable("repeat-submit caller v1", "", &[]));
    *ALGORITHM
}
