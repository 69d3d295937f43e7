//! actix-web: key parts, extractors and refusals.

mod layer;

use std::future::{Ready, ready};

use actix_web::body::BoxBody;
use actix_web::dev::Payload;
use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use actix_web::web::{Form, Json, Path, Query, ReqData};
use actix_web::{Either, FromRequest, HttpMessage, HttpRequest, HttpResponse, ResponseError};

use super::problem::{self, Problem};
use super::{Caller, Headers, IdempotencyKey, MissingCredentials};
use crate::key::keyed_by;
use crate::{KeyPart, Rejection};

keyed_by! {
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

impl FromRequest for Caller {
    type Error = MissingCredentials;
    type Future = Ready<Result<Self, MissingCredentials>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::identify(Headers(request.headers()), request.extensions().get()).ok_or(MissingCredentials))
    }
}

impl FromRequest for IdempotencyKey {
    type Error = Rejection;
    type Future = Ready<Result<Self, Rejection>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::unchecked(Headers(request.headers())).ok_or_else(Self::missing))
    }
}

fn status_of(problem: &Problem) -> StatusCode {
    StatusCode::from_u16(problem.status).expect("every refusal has a valid status")
}

/// Makes `response` that of a problem, and returns the body that goes with it. Unrelated headers stay.
fn describe<B>(response: &mut HttpResponse<B>, problem: Problem) -> BoxBody {
    *response.status_mut() = status_of(&problem);
    if let Some(seconds) = problem.retry_after {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    let document = problem.document(response.status().canonical_reason()).to_string();
    response.extensions_mut().insert(problem);
    replace_content(response, problem::JSON, document)
}

fn replace_content<B>(response: &mut HttpResponse<B>, content_type: &'static str, content: String) -> BoxBody {
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.remove(CONTENT_ENCODING);
    headers.remove(CONTENT_LENGTH);
    BoxBody::new(content)
}

fn respond(problem: Problem) -> HttpResponse {
    let mut response = HttpResponse::new(StatusCode::OK);
    let body = describe(&mut response, problem);
    response.set_body(body)
}

impl ResponseError for Rejection {
    fn status_code(&self) -> StatusCode {
        status_of(&self.into())
    }

    fn error_response(&self) -> HttpResponse {
        respond(self.into())
    }
}

impl ResponseError for MissingCredentials {
    fn status_code(&self) -> StatusCode {
        StatusCode::UNAUTHORIZED
    }

    fn error_response(&self) -> HttpResponse {
        respond((*self).into())
    }
}

impl From<Rejection> for HttpResponse {
    fn from(rejection: Rejection) -> Self {
        Self::from_error(rejection)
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
