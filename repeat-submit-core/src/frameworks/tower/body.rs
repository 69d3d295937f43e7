//! The body of a response that has passed through the layer.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use bytes::Bytes;
use http::Response;
use http::header::CONTENT_ENCODING;
use http_body::{Body, Frame, SizeHint};

use crate::web::body::ReadAhead;
use crate::web::head::ResponseHead;
use crate::web::replay::stored::StoredResponse;
use crate::web::rewrite::Replacement;
use crate::web::submission::WholeResponse;

pin_project_lite::pin_project! {
    /// The inner service's body, or what the layer has replaced it with.
    pub struct ResponseBody<B: Body> {
        #[pin]
        kind: Kind<B>,
    }
}

pin_project_lite::pin_project! {
    #[project = KindProjection]
    enum Kind<B: Body> {
        Untouched { #[pin] body: B },
        Read { body: Box<ReadAhead<Pin<Box<B>>>> },
        Whole { data: Bytes },
    }
}

impl<B: Body<Data = Bytes>> ResponseBody<B> {
    pub(super) fn original(body: B) -> Self {
        Self { kind: Kind::Untouched { body } }
    }

    fn read(body: ReadAhead<Pin<Box<B>>>) -> Self {
        Self { kind: Kind::Read { body: body.into() } }
    }
}

/// An empty body.
impl<B: Body<Data = Bytes>> Default for ResponseBody<B> {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl<B: Body<Data = Bytes>> From<Bytes> for ResponseBody<B> {
    fn from(data: Bytes) -> Self {
        Self { kind: Kind::Whole { data } }
    }
}

impl<B: Body<Data = Bytes>> WholeResponse for Response<ResponseBody<B>> {
    fn head(&mut self) -> &mut impl ResponseHead {
        self
    }

    fn replace_body(&mut self, body: Replacement) {
        *self.body_mut() = ResponseBody::read(ReadAhead::whole(body.data, body.trailers));
    }

    fn with_whole<T>(&mut self, look: impl FnOnce(&StoredResponse) -> Option<T>) -> Option<T> {
        let (head, body) = mem::take(self).into_parts();
        let mut body = match body.kind {
            Kind::Untouched { body } => ReadAhead::new(Box::pin(body)),
            Kind::Read { body } => *body,
            Kind::Whole { data } => ReadAhead::whole(data, None),
        };
        let Some(data) = body.copy(head.headers.contains_key(CONTENT_ENCODING)) else {
            *self = Self::from_parts(head, ResponseBody::read(body));
            return None;
        };
        // The head is lent, since a copy of its headers would cost more than the rest of this.
        let whole = StoredResponse::from_parts(head, data);
        let seen = look(&whole);
        *self = whole.map(ResponseBody::from);
        seen
    }
}

impl<B: Body<Data = Bytes>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        match self.project().kind.project() {
            KindProjection::Untouched { body } => body.poll_frame(cx),
            KindProjection::Read { body } => Pin::new(body).poll_frame(cx),
            KindProjection::Whole { data } => Poll::Ready((!data.is_empty()).then(|| Ok(Frame::data(mem::take(data))))),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.kind {
            Kind::Untouched { body } => body.is_end_stream(),
            Kind::Read { body } => body.is_end_stream(),
            Kind::Whole { data } => data.is_empty(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.kind {
            Kind::Untouched { body } => body.size_hint(),
            Kind::Read { body } => body.size_hint(),
            Kind::Whole { data } => SizeHint::with_exact(data.len() as u64),
        }
    }
}

impl<B: Body> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
