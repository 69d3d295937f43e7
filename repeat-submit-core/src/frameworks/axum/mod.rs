//! axum: key parts, extractors and refusals.

mod as_sent;
#[cfg(any(feature = "axum-extra", feature = "axum-extra-0-10"))]
mod extra;
mod kind;
mod outcome;
mod replay;

use std::borrow::Cow;

use axum::extract::{FromRequestParts, OptionalFromRequestParts, OriginalUri, Path, Query, RawQuery};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Form, Json};
use http::StatusCode;
use http::request::Parts;
use serde_json::Value;

use crate::key::{ClientKey, KeyPart, keyed_by};
use crate::rejection::Rejection;
use crate::web::caller::Caller;
use crate::web::credentials::MissingCredentials;
use crate::web::headers::Headers;
use crate::web::idempotency_key::IdempotencyKey;
use crate::web::{Problem, uri};

keyed_by! {
    [T: KeyPart] for Json<T> => |json| json.0;
    [T: KeyPart] for Form<T> => |form| form.0;
    [T: KeyPart] for Query<T> => |query| query.0;
    [T: KeyPart] for Path<T> => |path| path.0;
    [T: KeyPart] for Extension<T> => |extension| extension.0;
    for OriginalUri => |uri| uri.0;
    for RawQuery => |query| uri::fields(query.0.as_deref().unwrap_or_default().as_bytes());
}

impl<T: ClientKey> ClientKey for Path<T> {
    fn text(&self) -> Option<Cow<'_, str>> {
        self.0.text()
    }
}

pub(super) fn original_uri(extensions: &http::Extensions) -> Option<&http::Uri> {
    extensions.get::<OriginalUri>().map(|original| &original.0)
}

fn caller(parts: &Parts) -> Result<Caller, MissingCredentials> {
    Caller::extract(parts.extensions.get(), Headers(&parts.headers), &parts.extensions)
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = MissingCredentials;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, MissingCredentials> {
        caller(parts)
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for Caller {
    type Rejection = MissingCredentials;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Option<Self>, MissingCredentials> {
        match caller(parts) {
            Err(missing) if missing.is_none_named() => Err(missing),
            caller => Ok(caller.ok()),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Rejection> {
        Self::from_headers(&parts.headers)?.ok_or_else(Self::missing)
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for IdempotencyKey {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Option<Self>, Rejection> {
        Self::from_headers(&parts.headers)
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        self.into()
    }
}

impl IntoResponse for MissingCredentials {
    fn into_response(self) -> Response {
        Problem::from(self).into()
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
        (problem.status(), Json(problem.document()))
    }
}

/// An application cannot write this impl itself, because neither a tuple nor `Json` is its own type.
impl<T: From<Rejection>> From<Rejection> for (StatusCode, Json<T>) {
    fn from(rejection: Rejection) -> Self {
        (Problem::from(&rejection).status(), Json(rejection.into()))
    }
}

impl From<Rejection> for (StatusCode, &'static str) {
    fn from(rejection: Rejection) -> Self {
        let message = rejection.static_message();
        (rejection.into(), message)
    }
}
