//! axum: key parts, extractors and refusals.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::{FromRequestParts, OptionalFromRequestParts, OriginalUri, Path, Query, RawQuery};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Form, Json};
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderValue, StatusCode, response};
use serde_json::Value;

use super::problem::{self, Problem};
use super::{Caller, Headers, IdempotencyKey, MissingCredentials, uri};
use crate::key::keyed_by;
use crate::{KeyPart, Rejection};

keyed_by! {
    [T: KeyPart] for Json<T> => |json| json.0;
    [T: KeyPart] for Form<T> => |form| form.0;
    [T: KeyPart] for Query<T> => |query| query.0;
    [T: KeyPart] for Path<T> => |path| path.0;
    [T: KeyPart] for Extension<T> => |extension| extension.0;
    for OriginalUri => |uri| uri.0;
    for RawQuery => |query| uri::fields(query.0.as_deref().unwrap_or_default());
}

fn caller(parts: &Parts) -> Option<Caller> {
    Caller::identify(Headers(&parts.headers), parts.extensions.get())
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = MissingCredentials;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, MissingCredentials> {
        caller(parts).ok_or(MissingCredentials)
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Option<Self>, Infallible> {
        Ok(caller(parts))
    }
}

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Rejection> {
        Self::optional(Headers(&parts.headers))?.ok_or_else(Self::missing)
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for IdempotencyKey {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Option<Self>, Rejection> {
        Self::optional(Headers(&parts.headers))
    }
}

fn status_of(problem: &Problem) -> StatusCode {
    StatusCode::from_u16(problem.status).expect("every refusal has a valid status")
}

/// Makes `head` that of a problem, and returns the body that goes with it. Unrelated headers stay.
fn describe(head: &mut response::Parts, problem: Problem) -> Bytes {
    head.status = status_of(&problem);
    if let Some(seconds) = problem.retry_after {
        head.headers.insert(RETRY_AFTER, seconds.into());
    }
    let document = problem.document(head.status.canonical_reason()).to_string();
    head.extensions.insert(problem);
    replace_content(head, problem::JSON, document)
}

fn replace_content(head: &mut response::Parts, content_type: &'static str, content: String) -> Bytes {
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    head.headers.remove(CONTENT_ENCODING);
    head.headers.remove(CONTENT_LENGTH);
    content.into()
}

/// The layer's part: restores `refusal` if it became a 500, and makes a page of a problem. Returns the new body, if any.
pub(super) fn amend(head: &mut response::Parts, refusal: Option<&Rejection>, wants_page: bool) -> Option<Bytes> {
    let lost = refusal.filter(|_| head.status == StatusCode::INTERNAL_SERVER_ERROR);
    let document = lost.map(|rejection| describe(head, rejection.into()));
    let is_shown = wants_page && head.headers.get(CONTENT_TYPE).is_some_and(|value| value == problem::JSON);
    match head.extensions.get().filter(|_| is_shown).map(Problem::page) {
        Some(page) => Some(replace_content(head, problem::HTML, page)),
        None => document,
    }
}

fn respond(problem: Problem) -> Response {
    let (mut head, ()) = http::Response::new(()).into_parts();
    let body = describe(&mut head, problem);
    Response::from_parts(head, Body::from(body))
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        respond(Problem::from(&self))
    }
}

impl IntoResponse for MissingCredentials {
    fn into_response(self) -> Response {
        respond(self.into())
    }
}

impl From<Rejection> for Response {
    fn from(rejection: Rejection) -> Self {
        rejection.into_response()
    }
}

impl From<Rejection> for StatusCode {
    fn from(rejection: Rejection) -> Self {
        status_of(&Problem::from(&rejection))
    }
}

impl From<Rejection> for (StatusCode, String) {
    fn from(rejection: Rejection) -> Self {
        let message = rejection.to_string();
        (rejection.into(), message)
    }
}

impl From<Rejection> for (StatusCode, Json<Value>) {
    fn from(rejection: Rejection) -> Self {
        let problem = Problem::from(&rejection);
        let status = status_of(&problem);
        (status, Json(problem.document(status.canonical_reason())))
    }
}

#[cfg(feature = "replay")]
impl axum::response::IntoResponseParts for super::ReplayCookies {
    type Error = Infallible;

    fn into_response_parts(
        self,
        mut parts: axum::response::ResponseParts,
    ) -> Result<axum::response::ResponseParts, Infallible> {
        parts.extensions_mut().insert(self);
        Ok(parts)
    }
}
