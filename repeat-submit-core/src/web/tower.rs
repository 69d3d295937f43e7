//! The layer for tower, which serves axum and tonic.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use tokio::runtime::Handle;
use tower_layer::Layer;
use tower_service::Service;

use super::RepeatSubmitLayer;
use super::visit::Visit;

impl<S> Layer<S> for RepeatSubmitLayer {
    type Service = RepeatSubmitService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RepeatSubmitService { inner, layer: self.clone() }
    }
}

/// A tower service inside a [`RepeatSubmitLayer`].
#[derive(Clone, Debug)]
pub struct RepeatSubmitService<S> {
    inner: S,
    layer: RepeatSubmitLayer,
}

impl<S, In, Out> Service<Request<In>> for RepeatSubmitService<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        if let Some(credentials) = &self.layer.credentials {
            request.extensions_mut().insert(credentials.clone());
        }
        ResponseFuture {
            #[cfg(feature = "axum")]
            wants_page: super::problem::wants_page(super::Headers(request.headers())),
            visit: Visit::new(&self.layer.guard, self.inner.call(request), |guard, abandoned| {
                if let Ok(runtime) = Handle::try_current() {
                    runtime.spawn(guard.adopt(abandoned));
                }
            }),
        }
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for RepeatSubmitService<S> {
    const NAME: &'static str = S::NAME;
}

/// The future of a [`RepeatSubmitService`].
pub struct ResponseFuture<F> {
    visit: Visit<F>,
    #[cfg(feature = "axum")]
    wants_page: bool,
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F> {
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (response, refusal) = ready!(Pin::new(&mut self.visit).poll(cx));
        let (mut head, body) = response?.into_parts();
        #[cfg(feature = "tonic")]
        if let Some(refusal) = &refusal {
            super::tonic::amend(&mut head.headers, refusal);
        }
        #[cfg(feature = "axum")]
        if let Some(ours) = super::axum::amend(&mut head, refusal.as_ref(), self.wants_page) {
            return Poll::Ready(Ok(Response::from_parts(head, ResponseBody { theirs: None, ours: Some(ours) })));
        }
        Poll::Ready(Ok(Response::from_parts(head, ResponseBody { theirs: Some(body), ours: None })))
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

pin_project_lite::pin_project! {
    /// The inner service's body, or the refusal that has replaced it.
    #[derive(Debug, Default)]
    pub struct ResponseBody<B> {
        #[pin]
        theirs: Option<B>,
        ours: Option<Bytes>,
    }
}

impl<B: Body<Data = Bytes>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        match this.theirs.as_pin_mut() {
            Some(body) => body.poll_frame(cx),
            None => Poll::Ready(this.ours.take().map(|bytes| Ok(Frame::data(bytes)))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.theirs.as_ref().map_or(self.ours.is_none(), B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let ours = || SizeHint::with_exact(self.ours.as_ref().map_or(0, |bytes| bytes.len() as u64));
        self.theirs.as_ref().map_or_else(ours, B::size_hint)
    }
}
