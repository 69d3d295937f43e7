//! A refusal over HTTP: a problem document (RFC 9457) for programs. `page` shows it to people.

use std::error::Error;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Response, StatusCode};
use serde::ser::{Serialize, SerializeStruct, Serializer};
use serde_json::{Value, json};

use super::credentials::MissingCredentials;
use super::grpc::Code;
use super::head::ResponseHead;
use crate::rejection::{Reason, Rejection};

pub(super) const JSON: &str = "application/problem+json";

const RETRY_AFTER_SECONDS: u64 = 1;

/// What a client is told of a [`Rejection`] or of [`MissingCredentials`].
///
/// For a framework that has no feature of its own, convert it to an [`http::Response`]:
///
/// ```
/// use repeat_submit::web::Problem;
/// use repeat_submit::{Reason, Rejection};
///
/// let problem = Problem::from(&Rejection::from(Reason::InFlight));
/// assert_eq!(problem.document()["reason"], "in_flight");
///
/// let response: http::Response<Vec<u8>> = problem.into();
/// assert_eq!(response.status(), 409);
/// assert_eq!(response.headers()["content-type"], "application/problem+json");
/// ```
#[derive(Clone, Debug)]
pub struct Problem {
    status: StatusCode,
    pub(crate) grpc_code: Code,
    pub(super) reason: &'static str,
    pub(crate) detail: String,
    /// In seconds.
    pub(super) retry_after: Option<u64>,
    /// For `WWW-Authenticate`, which every 401 must have.
    auth_scheme: Option<&'static str>,
    /// For the page, and the layer's `on_reject`. `None` if the fault is the application's.
    pub(super) rejection: Option<Rejection>,
}

impl From<&Rejection> for Problem {
    fn from(rejection: &Rejection) -> Self {
        if let Some(&missing) = rejection.source().and_then(<dyn Error>::downcast_ref::<MissingCredentials>) {
            return missing.into();
        }
        let grpc_code = match rejection.reason() {
            Reason::InFlight | Reason::Interrupted => Code::Aborted,
            Reason::Completed => Code::AlreadyExists,
            Reason::Mismatch => Code::FailedPrecondition,
            Reason::InvalidKey | Reason::InvalidToken | Reason::BodyTooLarge | Reason::IncompleteBody => {
                Code::InvalidArgument
            }
            Reason::MissingCredentials => Code::Unauthenticated,
            Reason::Unavailable => Code::Unavailable,
        };
        Self {
            status: StatusCode::from_u16(rejection.status()).expect("every refusal has a valid status"),
            grpc_code,
            reason: rejection.reason().as_str(),
            detail: rejection.to_string(),
            retry_after: rejection.invites_retry().then_some(RETRY_AFTER_SECONDS),
            auth_scheme: None,
            rejection: Some(rejection.without_result()),
        }
    }
}

impl From<MissingCredentials> for Problem {
    fn from(missing: MissingCredentials) -> Self {
        let (status, grpc_code, reason) = match missing.scheme {
            Some(_) => (StatusCode::UNAUTHORIZED, Code::Unauthenticated, "missing_credentials"),
            None => (StatusCode::INTERNAL_SERVER_ERROR, Code::Internal, "no_credentials_named"),
        };
        let (detail, auth_scheme) = (missing.to_string(), missing.scheme);
        let rejection = missing.scheme.map(|_| Reason::MissingCredentials.into());
        Self { status, grpc_code, reason, detail, retry_after: None, auth_scheme, rejection }
    }
}

impl Problem {
    /// The HTTP status.
    #[must_use]
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The problem document (RFC 9457), for programs.
    #[must_use]
    pub fn document(&self) -> Value {
        json!(Document(self))
    }

    /// Makes `head` that of the document, and returns the body that goes with it. Unrelated headers stay.
    pub(crate) fn write(self, head: &mut impl ResponseHead) -> Bytes {
        head.set_status(self.status);
        if let Some(seconds) = self.retry_after {
            head.set_header(&RETRY_AFTER, &seconds.into());
        }
        if let Some(scheme) = self.auth_scheme {
            head.set_header(&WWW_AUTHENTICATE, &HeaderValue::from_static(scheme));
        }
        let body = replace_body(
            head,
            JSON,
            serde_json::to_string(&Document(&self)).expect("a problem has only text and a number"),
        );
        head.set_problem(self);
        body
    }
}

/// Written straight to text, since a `Value` would take an allocation for each name and value.
struct Document<'a>(&'a Problem);

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Problem { status, reason, detail, .. } = self.0;
        let mut document = serializer.serialize_struct("Problem", 4)?;
        document.serialize_field("detail", detail)?;
        document.serialize_field("reason", reason)?;
        document.serialize_field("status", &status.as_u16())?;
        // A problem without a `type` takes its status's phrase as its `title`.
        document.serialize_field("title", &status.canonical_reason())?;
        document.end()
    }
}

impl Rejection {
    /// The response that the first call sent, if this refusal carries it.
    pub(super) fn response(&self) -> Option<super::StoredResponse> {
        super::replay::stored::decode(self.result().filter(|_| self.has_response())?)
    }

    /// Makes `head` that of the first call's response if this carries it, and otherwise that of the problem document.
    pub(crate) fn write(&self, head: &mut impl ResponseHead) -> Bytes {
        if let Some(stored) = self.response() {
            return super::replay::stored::write(&stored, head);
        }
        Problem::from(self).write(head)
    }
}

/// The response whose head and body `write` gives.
pub(crate) fn respond<B: From<Bytes>>(write: impl FnOnce(&mut Response<()>) -> Bytes) -> Response<B> {
    let mut head = Response::new(());
    let body = write(&mut head);
    head.map(|()| body.into())
}

impl<B: From<Bytes>> From<Problem> for Response<B> {
    fn from(problem: Problem) -> Self {
        respond(|head| problem.write(head))
    }
}

/// The first call's response if the refusal carries it, and otherwise the problem document.
impl<B: From<Bytes>> From<Rejection> for Response<B> {
    fn from(rejection: Rejection) -> Self {
        respond(|head| rejection.write(head))
    }
}

impl From<Rejection> for StatusCode {
    fn from(rejection: Rejection) -> Self {
        Problem::from(&rejection).status
    }
}

/// The problem, if `head` is that of one of our problem documents.
pub(super) fn find(head: &impl ResponseHead) -> Option<Problem> {
    head.problem().filter(|_| head.header(CONTENT_TYPE.as_str()) == Some(JSON.as_bytes()))
}

pub(super) fn replace_body(head: &mut impl ResponseHead, content_type: &'static str, body: String) -> Bytes {
    head.forget_body();
    head.append_header(&CONTENT_TYPE, &HeaderValue::from_static(content_type));
    body.into()
}
