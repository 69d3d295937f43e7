//! Reads a body ahead of its receiver, who still gets all that it would have got.

use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{iter, mem};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::LengthLimitError;

use crate::rejection::Reason;
use crate::replay::encoding;

/// A body whose start may have been taken out to look at.
pub(crate) struct ReadAhead<B: Body> {
    /// What has been read. A single chunk, which is the usual case, is not copied.
    data: Bytes,
    /// Takes the place of `data` while further chunks arrive.
    joined: BytesMut,
    /// The trailers or the error at which reading stopped. Both are rare, and boxed to keep this small.
    last: Option<Result<Box<HeaderMap>, Box<B::Error>>>,
    rest: Option<B>,
    /// How many bytes the receiver has yet to get, if that is known.
    unsent: Option<u64>,
}

impl<B: Body<Data = Bytes>> ReadAhead<B> {
    pub(crate) fn new(body: B) -> Self {
        let unsent = body.size_hint().exact();
        Self { data: Bytes::new(), joined: BytesMut::new(), last: None, rest: Some(body), unsent }
    }

    /// A body that is all here.
    pub(crate) fn whole(data: Bytes, trailers: Option<HeaderMap>) -> Self {
        let last = trailers.map(Box::new).map(Ok);
        Self { unsent: Some(data.len() as u64), data, joined: BytesMut::new(), last, rest: None }
    }
}

impl<B: Body<Data = Bytes> + Unpin> ReadAhead<B> {
    /// All of a request's body.
    pub(crate) async fn read(&mut self, limit: usize) -> Result<Bytes, Reason>
    where
        B::Error: Error + 'static,
    {
        let read = poll_fn(|cx| self.poll_read(cx, limit)).await;
        match &self.last {
            Some(Err(error)) if is_length_limit(&**error) => Err(Reason::BodyTooLarge),
            _ => read,
        }
    }

    /// All of a response's body, if it can be stored. This never waits, so a stream reaches its client as it comes.
    ///
    /// A body of unknown size is taken for a stream and left alone, unless compression may be what hides its size.
    pub(crate) fn copy(&mut self, is_compressed: bool) -> Option<Bytes> {
        if self.unsent.is_none() && !is_compressed {
            return None;
        }
        match self.poll_read(&mut Context::from_waker(Waker::noop()), encoding::MAX_BYTES) {
            Poll::Ready(Ok(data)) if self.last.is_none() => Some(data),
            _ => None,
        }
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<Result<Bytes, Reason>> {
        if self.rest.as_ref().is_some_and(|rest| self.len() == 0 && rest.size_hint().lower() > limit as u64) {
            return Poll::Ready(Err(Reason::BodyTooLarge));
        }
        while let (Some(rest), None) = (&mut self.rest, &self.last) {
            match ready!(Pin::new(rest).poll_frame(cx)).map(|frame| frame.map(Frame::into_data)) {
                None => self.rest = None,
                Some(Ok(Ok(chunk))) => self.push(chunk),
                Some(Ok(Err(frame))) => self.last = frame.into_trailers().ok().map(Box::new).map(Ok),
                Some(Err(error)) => self.last = Some(Err(error.into())),
            }
            if self.len() > limit {
                return Poll::Ready(Err(Reason::BodyTooLarge));
            }
        }
        // Some servers end a body early, and with no error, when its HTTP/2 stream is cancelled.
        let is_short = self.unsent.is_some_and(|announced| (self.len() as u64) < announced);
        if is_short || matches!(self.last, Some(Err(_))) {
            return Poll::Ready(Err(Reason::IncompleteBody));
        }
        Poll::Ready(Ok(self.data().clone()))
    }

    fn len(&self) -> usize {
        self.data.len() + self.joined.len()
    }

    fn push(&mut self, chunk: Bytes) {
        if self.len() == 0 {
            self.data = chunk;
        } else {
            self.joined.extend_from_slice(&mem::take(&mut self.data));
            self.joined.extend_from_slice(&chunk);
        }
    }

    fn data(&mut self) -> &mut Bytes {
        if !self.joined.is_empty() {
            self.data = mem::take(&mut self.joined).freeze();
        }
        &mut self.data
    }
}

/// Whether the framework's limit, or another middleware's, cut the body off.
fn is_length_limit(error: &(dyn Error + 'static)) -> bool {
    iter::successors(Some(error), |&error| error.source()).any(<dyn Error>::is::<LengthLimitError>)
}

impl<B: Body<Data = Bytes> + Unpin> Body for ReadAhead<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = if self.len() > 0 {
            Some(Ok(Frame::data(mem::take(self.data()))))
        } else if let Some(last) = self.last.take() {
            Some(last.map(|trailers| Frame::trailers(*trailers)).map_err(|error| *error))
        } else if let Some(rest) = &mut self.rest {
            ready!(Pin::new(rest).poll_frame(cx))
        } else {
            None
        };
        let sent = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()).map_or(0, Bytes::len);
        self.unsent = self.unsent.map(|unsent| unsent.saturating_sub(sent as u64));
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.len() == 0 && self.last.is_none() && self.rest.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.unsent.map(SizeHint::with_exact).unwrap_or_default()
    }
}
