//! The life cycle of a request that the layer guards by itself, in any framework.

use std::any::Any;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::StatusCode;
use http::header::{CONTENT_TYPE, UPGRADE};
use http_body::Body;

use super::StoredResponse;
use super::body::ReadAhead;
use super::caller::Caller;
use super::head::ResponseHead;
use super::headers::{Headers, items};
use super::idempotency_key::IdempotencyKey;
use super::layer::Settings;
use super::request::{DEFAULT_BODY_LIMIT, HeadRef, RequestHasher, RequestHead};
use super::rewrite::{self, Replacement};
use super::vary::SentHeaders;
use crate::engine::notes::Noting;
use crate::engine::{Claim, Outcome, Permit, Settling};
use crate::guard::{Call, Part};
use crate::key::{ClientKey, Digest, KeyPart, KeyWriter};
use crate::observe;
use crate::rejection::{Reason, Rejection};

// The names of the layer's calls. They are part of its stored keys.
const IDEMPOTENCY_KEYS: &str = "repeat_submit::idempotency_keys";
const IDENTICAL_POSTS: &str = "repeat_submit::identical_posts";

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
const LONGEST_UPLOAD_SECONDS: u64 = 300;

impl<'a> Call<'a> {
    /// The call that [`RepeatSubmitLayer::idempotency_keys`](super::layer::RepeatSubmitLayer::idempotency_keys) makes of
    /// `caller`'s request with `key`, for [`Guard::inspect`](crate::Guard::inspect) and
    /// [`Guard::forget`](crate::Guard::forget). The key is the header's value without its quotes. It needs the feature
    /// `http`.
    ///
    /// ```
    /// use repeat_submit::{Call, Caller, Guard, KeyState};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (guard, caller) = (Guard::memory(), Caller::from_id(&42)?);
    /// assert_eq!(guard.inspect(Call::of_layer(&caller, "7f3a")).await?, KeyState::Free);
    /// # Ok(()) }
    /// ```
    pub fn of_layer(caller: &'a Caller, key: &'a (impl ClientKey + ?Sized)) -> Call<'a, Part<'a, Caller>> {
        Self::named(IDEMPOTENCY_KEYS).scope(caller).idempotency_key(key)
    }
}

/// A request that the layer guards.
pub(crate) struct Submission {
    layer: Arc<Settings>,
    /// `None` once the body has been hashed too.
    hasher: Option<RequestHasher>,
    headers: SentHeaders,
    identity: Identity,
    depth: Depth,
    /// Whether the credentials are an extension, and the request has none.
    lacks_extension: bool,
}

enum Identity {
    /// The request is only its fingerprint.
    Key(Caller, IdempotencyKey),
    /// With the request, since two strangers may choose the same key.
    AnonymousKey(IdempotencyKey),
    /// With the request. It has a key only if `idempotency_keys` is off, and another key then means another submission.
    Post(Caller, Option<IdempotencyKey>),
}

/// How many layers further out are guarding the request. It is in the key, so that no layer waits for another's claim.
#[derive(Clone, Copy, Default)]
pub(crate) struct Depth(u8);

impl KeyPart for Depth {
    fn write_key(&self, key: &mut KeyWriter) {
        // The usual case writes nothing, so that its keys can be named from a user's id alone.
        if self.0 > 0 {
            self.0.write_key(key);
        }
    }
}

/// What the layer answers by itself.
pub(crate) enum Answer {
    Replay(Box<StoredResponse>),
    Refusal(Rejection),
}

/// A framework's response, with its body.
pub(crate) trait WholeResponse {
    fn head(&mut self) -> &mut impl ResponseHead;

    fn replace_body(&mut self, body: Replacement);

    /// Shows the whole response to `look`, if the body is all there. The response stays as it is.
    fn with_whole<T>(&mut self, look: impl FnOnce(&StoredResponse) -> Option<T>) -> Option<T>;
}

impl Submission {
    /// Returns `None` if the request is not guarded. `copy_head` is called only if `skip` needs it.
    pub(crate) fn of<E>(
        layer: &Arc<Settings>,
        head: HeadRef<'_>,
        extensions: &dyn Any,
        depth: Option<Depth>,
        copy_head: impl FnOnce() -> Result<RequestHead, E>,
    ) -> Result<Option<Self>, E> {
        let Some(identity) = Identity::of(layer, head.method, head.headers, extensions) else { return Ok(None) };
        if !layer.skips.is_empty() {
            let head = copy_head()?;
            if layer.skips.iter().any(|skip| skip(&head)) {
                return Ok(None);
            }
        }
        Ok(Some(Self {
            layer: Arc::clone(layer),
            // The guard's own algorithm, which in memory is faster than one that every node must share.
            hasher: Some(RequestHasher::new(head, &layer.requests.vary, layer.guard.0.algorithm)),
            headers: SentHeaders::copy(head.headers),
            identity,
            depth: depth.unwrap_or_default(),
            lacks_extension: layer.credentials.as_ref().is_some_and(|named| named.lacks_extension(extensions)),
        }))
    }

    /// For the request's extensions, where a layer further in finds it.
    pub(crate) fn inner_depth(&self) -> Depth {
        Depth(self.depth.0.saturating_add(1))
    }

    /// Reads the body and only then claims the key, so that a slow upload holds none. `None` lets it pass unguarded.
    pub(crate) async fn admit<B: Body<Data = Bytes, Error: Error + 'static> + Unpin>(
        &mut self,
        body: &mut ReadAhead<B>,
    ) -> Result<Option<Permit>, Answer> {
        let arrived = matches!(self.identity, Identity::Post(..)).then(Instant::now);
        let request = self.read(body).await.map_err(|rejection| {
            observe::refusal(self.name(), &rejection);
            Answer::Refusal(rejection)
        })?;
        let Some(request) = request else {
            observe::debug(self.name(), "unguarded");
            return Ok(None);
        };
        let upload = arrived.map_or(Duration::ZERO, |arrived| arrived.elapsed());
        self.claim(&request, upload).await.map(Some).map_err(|rejection| self.answer(&rejection))
    }

    async fn read<B: Body<Data = Bytes, Error: Error + 'static> + Unpin>(
        &mut self,
        body: &mut ReadAhead<B>,
    ) -> Result<Option<Digest>, Rejection> {
        if let Identity::Key(_, key) | Identity::AnonymousKey(key) = &self.identity {
            key.check()?;
        }
        match body.read(self.layer.requests.body_limit.unwrap_or(DEFAULT_BODY_LIMIT)).await {
            Ok(body) => self.hasher.take().expect("a request is read once").finish(&body).map(Some),
            // A client that sent no key was promised nothing.
            Err(Reason::BodyTooLarge) if matches!(self.identity, Identity::Post(..)) => Ok(None),
            Err(reason) => Err(reason.into()),
        }
    }

    fn name(&self) -> &'static str {
        if matches!(self.identity, Identity::Post(..)) { IDENTICAL_POSTS } else { IDEMPOTENCY_KEYS }
    }

    fn claim(&self, request: &Digest, upload: Duration) -> Claim {
        let call = Call::named(self.name()).guard(&self.layer.guard).on_error(self.layer.on_error).key(request);
        match &self.identity {
            Identity::Key(caller, key) => call.scope(&(caller, self.depth)).idempotency_key(key).replay().claim(),
            Identity::AnonymousKey(key) => call.scope(&self.depth).key(key).interval_ms(DAY_MS).claim(),
            Identity::Post(caller, key) => {
                // A second click is recognised only once its own upload has ended, and that takes about as long.
                let allowance = Duration::from_secs(2 * upload.as_secs().min(LONGEST_UPLOAD_SECONDS));
                let window = self.layer.identical_posts.unwrap_or_default().saturating_add(allowance).as_millis();
                call.scope(&(caller, self.depth))
                    .key(key)
                    .interval_ms(window.try_into().unwrap_or(u64::MAX))
                    .replay()
                    .claim()
            }
        }
    }

    fn answer(&self, rejection: &Rejection) -> Answer {
        let fitting = |stored| self.headers.check(stored, self.layer.guard.0.algorithm);
        match rejection.response().and_then(fitting) {
            Some(stored) => Answer::Replay(stored.into()),
            None => Answer::Refusal(rejection.without_result()),
        }
    }

    /// Awaits the inner service, and settles the permit by what it gives. `status_of` tells how an error will be sent.
    #[expect(clippy::manual_async_fn, reason = "its future would hold each argument twice")]
    pub(crate) fn run<R: WholeResponse, E>(
        &self,
        mut permit: Option<Permit>,
        inner: impl Future<Output = Result<R, E>>,
        status_of: fn(&E) -> StatusCode,
    ) -> impl Future<Output = Result<R, E>> {
        async move {
            if permit.is_none() {
                return inner.await;
            }
            let (mut result, last_call) = Noting::new(inner).await;
            let settling = match (permit.take(), &mut result) {
                (None, _) => Settling::DONE,
                (Some(permit), Ok(response)) => {
                    // First, so that a handler's refusal is not taken for the 500 that its error type made of it.
                    if let Some(body) = rewrite::restore(response.head(), &last_call) {
                        response.replace_body(body);
                    }
                    self.settle(permit, response)
                }
                (Some(permit), Err(error)) if had_no_effect(status_of(error)) => permit.decline(),
                (Some(permit), Err(_)) => permit.fail(),
            };
            settling.await;
            result
        }
    }

    fn settle(&self, permit: Permit, response: &mut impl WholeResponse) -> Settling {
        let status = response.head().status();
        if had_no_effect(status) {
            return permit.decline();
        }
        if status.is_failure() {
            return permit.fail();
        }
        if self.lacks_extension && !self.layer.has_warned_of_place.swap(true, Relaxed) {
            tracing::warn!(
                target: "repeat_submit",
                "a request with an idempotency key succeeded without the extension that the credentials name, so its \
                 response will not be replayed. The `RepeatSubmitLayer` may be outside authentication; it goes inside."
            );
        }
        // A browser threw the first response away, with its cookies, when it sent the second request.
        let with_cookies = matches!(self.identity, Identity::Post(..));
        let save = |whole: &StoredResponse| self.headers.save(whole, with_cookies, self.layer.guard.0.algorithm);
        permit.succeed_saving(|| response.with_whole(save))
    }
}

impl Identity {
    fn of(layer: &Settings, method: &str, headers: Headers<'_>, extensions: &dyn Any) -> Option<Self> {
        if !layer.guards_requests() || !matches!(method, "POST" | "PUT" | "PATCH" | "DELETE") {
            return None;
        }
        let key = IdempotencyKey::unchecked(headers);
        let is_keyed = layer.idempotency_keys && key.is_some();
        if !(is_keyed || method == "POST" && layer.identical_posts.is_some()) || is_stream(headers) {
            return None;
        }
        let caller = layer.credentials.as_ref().and_then(|named| named.identify(headers, extensions).ok());
        Some(match (caller.filter(|caller| !caller.is_anonymous), key) {
            (Some(caller), Some(key)) if is_keyed => Self::Key(caller, key),
            (None, Some(key)) if is_keyed => Self::AnonymousKey(key),
            (caller, key) => Self::Post(caller?, key),
        })
    }
}

/// Whether the status tells the client to send the request again, or to mend it. A 408 or another 5xx says neither: it
/// may come from a timeout or a caught panic after the work was done.
fn had_no_effect(status: StatusCode) -> bool {
    matches!(status.as_u16(), 307 | 308 | 503) || status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT
}

/// Whether this is gRPC or an upgrade, whose bodies may never end.
fn is_stream(headers: Headers<'_>) -> bool {
    let is_grpc = |media_type: &[u8]| media_type.starts_with(b"application/grpc");
    // Some clients offer `h2c` with every ordinary request, and servers answer those as usual.
    let mut upgrades = headers.values_of(&UPGRADE).flat_map(|line| items(line, b','));
    headers.values_of(&CONTENT_TYPE).any(is_grpc) || upgrades.any(|protocol| !protocol.eq_ignore_ascii_case(b"h2c"))
}
