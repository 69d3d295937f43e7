//! The whole request as a key part.

use std::error::Error;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use bytes::Bytes;
use http_body::Body;

use super::{HeadRef, RequestHasher, RequestSettings};
use crate::key::{Algorithm, Digest, keyed_by};
use crate::probe::kind::{Extractor, SharedExtractor};
use crate::probe::role::RequestContent;
use crate::rejection::Rejection;
use crate::web::body::ReadAhead;

/// Wraps a body extractor, so that the key uses the request as the client sent it: its method, host, path, query and
/// body, and the headers that change their meaning.
///
/// So the body's types need no `KeyPart`, an upload can be guarded, and what the server fills in makes no difference.
///
/// ```
/// # #[cfg(feature = "axum")] mod example {
/// use axum::{Extension, Json, response::IntoResponse};
/// use repeat_submit::{AsSent, repeat_submit};
/// # #[derive(Clone)] struct User { id: u64 }
///
/// #[derive(serde::Deserialize)]
/// struct Order {
///     sku: String,
/// }
///
/// #[repeat_submit(scope = user.id, ignore = [user])]
/// async fn place_order(user: Extension<User>, order: AsSent<Json<Order>>) -> impl IntoResponse {
///     format!("one {}", order.sku)
/// }
/// # }
/// ```
///
/// The body is read into memory first, and one past the limit is answered with 413. On axum the limit is its
/// `DefaultBodyLimit`, and on actix-web 2 MiB. The layer's [`body_limit`](crate::RepeatSubmitLayer::body_limit) and
/// [`vary`](crate::RepeatSubmitLayer::vary) apply here too.
#[derive(Clone)]
pub struct AsSent<E> {
    extractor: E,
    request: Digest,
}

impl<E> AsSent<E> {
    /// For tests that call a handler directly. Those of one `name` are the same request.
    pub fn named(name: &str, extractor: E) -> Self {
        Self { extractor, request: blake3::hash(name.as_bytes()).into() }
    }

    /// The extractor that this wraps.
    pub fn into_inner(self) -> E {
        self.extractor
    }
}

impl AsSent<()> {
    /// Begins a digest that is the same on every node, since the guard that will be given it is not known yet.
    pub(crate) fn hasher(head: HeadRef<'_>, settings: Option<&RequestSettings>) -> RequestHasher {
        static ALGORITHM: LazyLock<Algorithm> =
            LazyLock::new(|| Algorithm::stable("repeat-submit request v1", "", &[]));
        RequestHasher::new(head, settings.map_or(&[], |settings| &settings.vary), *ALGORITHM)
    }

    /// Reads `body` ahead of the extractor, which [`wrap`](Self::wrap) then takes.
    pub(crate) async fn read<B: Body<Data = Bytes, Error: Error + 'static> + Unpin>(
        hasher: RequestHasher,
        body: &mut ReadAhead<B>,
        settings: Option<&RequestSettings>,
        default_limit: usize,
    ) -> Result<Self, Rejection> {
        let body = body.read(settings.and_then(|settings| settings.body_limit).unwrap_or(default_limit)).await?;
        Ok(Self { extractor: (), request: hasher.finish(&body)? })
    }

    pub(crate) fn wrap<E>(self, extractor: E) -> AsSent<E> {
        AsSent { extractor, request: self.request }
    }
}

impl<E> Deref for AsSent<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.extractor
    }
}

impl<E> DerefMut for AsSent<E> {
    fn deref_mut(&mut self) -> &mut E {
        &mut self.extractor
    }
}

keyed_by! {
    [E] for AsSent<E> => |sent| sent.request;
}

impl<E> RequestContent for AsSent<E> {}
impl<E> SharedExtractor for AsSent<E> {}

impl<E: Extractor> Extractor for AsSent<E> {
    type Spawner = E::Spawner;
}

impl<E: fmt::Debug> fmt::Debug for AsSent<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsSent").field(&self.extractor).finish()
    }
}
