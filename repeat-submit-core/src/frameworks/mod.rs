//! One folder for each framework. Each only translates between the framework's types and those of `web`.

#![allow(clippy::unused_self, reason = "a probe is a receiver so that method lookup can choose among ranks")]

#[cfg(feature = "actix-web")]
pub(crate) mod actix;
#[cfg(feature = "axum")]
mod axum;
#[cfg(feature = "tonic")]
mod tonic;
#[cfg(feature = "tower")]
pub(crate) mod tower;

use std::any::Any;

use crate::key::KeyPart;
use crate::web::caller::Caller;
use crate::web::credentials::Credentials;

// Here, and not in `web`, because only code that knows `T` can look it up in each framework's extensions.
impl Credentials {
    /// The id of the `T` that your authentication put into the request's extensions. A request without a `T`, or whose
    /// id is `None`, has no credentials.
    ///
    /// ```
    /// use repeat_submit::{Credentials, Guard, RepeatSubmitLayer};
    ///
    /// struct User {
    ///     id: u64,
    /// }
    ///
    /// let layer = RepeatSubmitLayer::new(Guard::memory()).credentials(Credentials::extension(|user: &User| user.id));
    /// ```
    #[must_use]
    pub fn extension<T: Send + Sync + 'static, K: KeyPart>(id: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        let mut credentials = Self::new(move |_, extensions| Caller::of(&id(find(extensions)?)));
        credentials.has_extension = Some(|extensions| find::<T>(extensions).is_some());
        credentials
    }
}

fn find<T: Send + Sync + 'static>(extensions: &dyn Any) -> Option<&T> {
    #[cfg(feature = "actix-web")]
    if let Some(found) = actix::extension(extensions) {
        return Some(found);
    }
    extensions.downcast_ref::<http::Extensions>()?.get()
}

/// A request's target as it was before any router took its prefix off.
#[cfg(feature = "tower")]
fn target_of<B>(request: &http::Request<B>) -> &http::Uri {
    #[cfg(feature = "axum")]
    if let Some(original) = axum::original_uri(request.extensions()) {
        return original;
    }
    request.uri()
}

#[cfg(feature = "tower")]
fn head_of<B>(request: &http::Request<B>) -> crate::web::request::HeadRef<'_> {
    let (target, headers) = (target_of(request), crate::web::headers::Headers(request.headers()));
    let (host, path, query) = (target.host(), target.path(), target.query());
    crate::web::request::HeadRef { method: request.method().as_str(), host, path, query, headers }
}

/// Responses that are always a 2xx or 3xx. With [`Outcome`](crate::Outcome), a `Result` or an `Either` of them shows
/// its failures wherever it is nested. Only a framework's own types belong here: a feature must not change what counts as
/// a failure of any other type.
#[cfg(any(feature = "axum", feature = "actix-web"))]
macro_rules! never_fail {
    ($($(<$generic:ident>)? for $type:ty),* $(,)?) => {$(
        impl$(<$generic>)? $crate::engine::Outcome for $type {
            fn is_failure(&self) -> bool {
                false
            }
        }
    )*};
}
#[cfg(any(feature = "axum", feature = "actix-web"))]
use never_fail;
