//! actix-web's headers and responses, which are built on an older version of `http`.

use actix_web::http::StatusCode;
use actix_web::http::header::{HeaderMap, HeaderName, HeaderValue};
use actix_web::{HttpRequest, HttpResponse};

use crate::rejection::{Reason, Rejection};
use crate::web::head::ResponseHead;
use crate::web::headers::{HeaderSource, Headers, Values};
use crate::web::request::HeadRef;
use crate::web::{Problem, RequestHead};

const SAME_RULES: &str = "both versions of `http` accept the same statuses and headers";

pub(super) fn status(status: http::StatusCode) -> StatusCode {
    StatusCode::from_u16(status.as_u16()).expect(SAME_RULES)
}

pub(super) fn from_status(status: StatusCode) -> http::StatusCode {
    http::StatusCode::from_u16(status.as_u16()).expect(SAME_RULES)
}

pub(super) fn of_request(request: &HttpRequest) -> HeadRef<'_> {
    let (target, headers) = (request.uri(), Headers(request.headers()));
    let (host, path, query) = (target.host(), target.path(), target.query());
    HeadRef { method: request.method().as_str(), host, path, query, headers }
}

/// Fails if the newer version of `http` does not accept some part of it, such as a path that is not UTF-8.
pub(super) fn copy(request: &HttpRequest) -> Result<RequestHead, Rejection> {
    let mut head = http::Request::builder().method(request.method().as_str()).uri(request.uri().to_string());
    for (name, value) in request.headers() {
        head = head.header(name.as_str(), value.as_bytes());
    }
    let malformed = |_| Rejection::new(Reason::InvalidKey, "The address or a header of this request is malformed.");
    let (http::request::Parts { method, uri, headers, .. }, ()) = head.body(()).map_err(malformed)?.into_parts();
    Ok(RequestHead { method, uri, headers })
}

impl HeaderSource for HeaderMap {
    fn raw_values(&self, name: &str) -> Values<'_> {
        self.get_all(name).map(HeaderValue::as_bytes).collect()
    }

    fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a str, &'a [u8])) {
        self.iter().for_each(|(name, value)| visit(name.as_str(), value.as_bytes()));
    }
}

impl<B> ResponseHead for HttpResponse<B> {
    fn status(&self) -> http::StatusCode {
        from_status(self.status())
    }

    fn set_status(&mut self, new: http::StatusCode) {
        *self.status_mut() = status(new);
    }

    fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers().get(name).map(HeaderValue::as_bytes)
    }

    fn append_header(&mut self, name: &http::HeaderName, value: &http::HeaderValue) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name.as_str()), HeaderValue::from_bytes(value.as_bytes()))
        {
            self.headers_mut().append(name, value);
        }
    }

    fn remove_header(&mut self, name: &str) {
        self.headers_mut().remove(name);
    }

    fn problem(&self) -> Option<Problem> {
        self.extensions().get().cloned()
    }

    fn set_problem(&mut self, problem: Problem) {
        self.extensions_mut().insert(problem);
    }
}
