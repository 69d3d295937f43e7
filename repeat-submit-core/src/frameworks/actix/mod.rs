//! actix-web: key parts, extractors and refusals.

mod as_sent;
mod body;
mod head;
mod kind;
mod layer;
mod outcome;
mod replay;
mod reply;

use std::any::Any;
use std::borrow::Cow;
use std::future::{Ready, ready};
use std::mem::ManuallyDrop;

use actix_web::body::BoxBody;
use actix_web::dev::{Extensions, Payload};
use actix_web::http::header::HeaderValue;
use actix_web::http::{Method, StatusCode, Uri};
use actix_web::test::TestRequest;
use actix_web::web::{Bytes, Form, Json, Path, Query, ReqData};
use actix_web::{Either, FromRequest, HttpMessage, HttpRequest, HttpResponse, ResponseError};
pub use layer::RepeatSubmitMiddleware;
pub use reply::Reply;

use crate::engine::veto::Veto;
use crate::key::{ClientKey, KeyPart, keyed_by};
use crate::rejection::Rejection;
use crate::web::caller::Caller;
use crate::web::credentials::MissingCredentials;
use crate::web::headers::Headers;
use crate::web::idempotency_key::IdempotencyKey;
use crate::web::{Problem, uri};

keyed_by! {
    for Method => |method| method.as_str();
    for HeaderValue => |value| value.as_bytes();
    for Uri => |uri| uri::target(uri.path(), uri.query());
    [T: KeyPart] for Json<T> => |json| json.0;
    [T: KeyPart] for Form<T> => |form| form.0;
    [T: KeyPart] for Query<T> => |query| query.0;
    [T: KeyPart] for Path<T> => |path| **path;
    [T: KeyPart + Clone + 'static] for ReqData<T> => |data| **data;
    [L: KeyPart, R: KeyPart] for Either<L, R> => |either| match either {
        Either::Left(left) => Ok(left),
        Either::Right(right) => Err(right),
    };
}

impl<T: ClientKey> ClientKey for Path<T> {
    fn text(&self) -> Option<Cow<'_, str>> {
        T::text(self)
    }
}

impl FromRequest for Caller {
    type Error = MissingCredentials;
    type Future = Ready<Result<Self, MissingCredentials>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let extensions = request.extensions();
        let caller = Self::extract(extensions.get(), Headers(request.headers()), &*extensions);
        drop(extensions);
        // actix-web turns an optional extractor's error into `None`, which would make every user anonymous.
        if let Some(missing) = caller.err().filter(|missing| missing.is_none_named()) {
            request.extensions_mut().insert(Veto::new(Rejection::unavailable(missing)));
        }
        ready(caller)
    }
}

impl FromRequest for IdempotencyKey {
    type Error = Rejection;
    type Future = Ready<Result<Self, Rejection>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::unchecked(Headers(request.headers())).ok_or_else(Self::missing))
    }
}

/// The response whose head and body `write` gives.
fn respond(write: impl FnOnce(&mut HttpResponse) -> Bytes) -> HttpResponse {
    let mut response = HttpResponse::new(StatusCode::OK);
    let body = write(&mut response);
    response.set_body(BoxBody::new(body))
}

/// Returns `None` if the thread is ending.
fn with_blank_request<T>(respond: impl FnOnce(&HttpRequest) -> T) -> Option<T> {
    thread_local! {
        // Never dropped: its destructor uses actix's own thread-locals, which may be gone by then.
        static BLANK: ManuallyDrop<HttpRequest> = ManuallyDrop::new(TestRequest::default().to_http_request());
    }
    BLANK.try_with(|request| respond(request)).ok()
}

pub(super) fn extension<T: 'static>(extensions: &dyn Any) -> Option<&T> {
    extensions.downcast_ref::<Extensions>()?.get()
}

impl ResponseError for Rejection {
    fn status_code(&self) -> StatusCode {
        head::status(Problem::from(self).status())
    }

    fn error_response(&self) -> HttpResponse {
        respond(|head| self.write(head))
    }
}

impl ResponseError for MissingCredentials {
    fn status_code(&self) -> StatusCode {
        head::status(Problem::from(*self).status())
    }

    fn error_response(&self) -> HttpResponse {
        respond(|head| Problem::from(*self).write(head))
    }
}

impl From<Rejection> for HttpResponse {
    fn from(rejection: Rejection) -> Self {
        // A replay is no error, and is not to be logged as one.
        if rejection.has_response() { rejection.error_response() } else { Self::from_error(rejection) }
    }
}

impl From<Rejection> for StatusCode {
    fn from(rejection: Rejection) -> Self {
        rejection.status_code()
    }
}

impl From<Rejection> for (String, StatusCode) {
    fn from(rejection: Rejection) -> Self {
        (rejection.to_string(), rejection.status_code())
    }
}

impl From<Rejection> for (&'static str, StatusCode) {
    fn from(rejection: Rejection) -> Self {
        (rejection.static_message(), rejection.status_code())
    }
}
