//! actix-web's bodies as those of `http-body`, so that they can be read ahead, and back.

use std::error::Error;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::Payload;
use actix_web::error::PayloadError;
use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use futures_util::Stream;
use http_body::{Body, Frame, SizeHint};

use crate::web::body::ReadAhead;
use crate::web::headers::Headers;

pub(super) struct RequestBody {
    payload: Payload,
    content_length: u64,
}

pub(super) fn take(request: &HttpRequest, payload: &mut Payload) -> ReadAhead<RequestBody> {
    let content_length = Headers(request.headers()).get("content-length").and_then(|length| length.parse().ok());
    ReadAhead::new(RequestBody { payload: payload.take(), content_length: content_length.unwrap_or(0) })
}

pub(super) fn into_payload(body: ReadAhead<RequestBody>) -> Payload {
    Payload::Stream { payload: Box::pin(Chunks(body)) }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = PayloadError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, PayloadError>>> {
        Pin::new(&mut self.payload).poll_next(cx).map_ok(Frame::data)
    }

    /// Not exact, since other middleware may have replaced the payload and left the header.
    fn size_hint(&self) -> SizeHint {
        let mut hint = SizeHint::new();
        hint.set_lower(self.content_length);
        hint
    }
}

struct ResponseBody(BoxBody);

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Box<dyn Error>;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.0).poll_next(cx).map_ok(Frame::data)
    }

    fn size_hint(&self) -> SizeHint {
        if let BodySize::Sized(size) = self.0.size() { SizeHint::with_exact(size) } else { SizeHint::new() }
    }
}

/// The bytes of a response's body, if they can be stored. The response still gives what it would have given.
pub(super) fn copy(response: &mut HttpResponse) -> Option<Bytes> {
    if response.body().size() == BodySize::None {
        return Some(Bytes::new());
    }
    let mut body = ReadAhead::new(ResponseBody(replace(response, BoxBody::new(()))));
    let data = body.copy(response.headers().contains_key("content-encoding"));
    replace(response, data.clone().map_or_else(|| BoxBody::new(Chunks(body)), BoxBody::new));
    data
}

/// Returns the body that the response had.
pub(super) fn replace(response: &mut HttpResponse, body: BoxBody) -> BoxBody {
    let (head, old) = mem::replace(response, HttpResponse::new(StatusCode::OK)).into_parts();
    *response = head.set_body(body);
    old
}

/// A body as actix-web wants it, which is without trailers.
struct Chunks<B>(B);

impl<B: Body<Data = Bytes> + Unpin> Stream for Chunks<B> {
    type Item = Result<Bytes, B::Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let frame = ready!(Pin::new(&mut self.0).poll_frame(cx));
        Poll::Ready(frame.and_then(|frame| frame.map(|frame| frame.into_data().ok()).transpose()))
    }
}

impl MessageBody for Chunks<ReadAhead<ResponseBody>> {
    type Error = Box<dyn Error>;

    fn size(&self) -> BodySize {
        self.0.size_hint().exact().map_or(BodySize::Stream, BodySize::Sized)
    }

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Stream::poll_next(self, cx)
    }
}
