//! The layer as a tower service.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use axum_core::BoxError;
use axum_core::body::Body as AnyBody;
use bytes::Bytes;
use futures_util::TryFutureExt;
use http::{Request, Response, StatusCode};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use super::ResponseBody;
use crate::engine::Abandoned;
use crate::frameworks::{head_of, target_of};
use crate::web::RequestHead;
use crate::web::body::ReadAhead;
use crate::web::headers::Headers;
use crate::web::layer::{RepeatSubmitLayer, Settings, Wrapped};
use crate::web::page::Page;
use crate::web::rewrite::rewrite;
use crate::web::submission::{Answer, Submission, WholeResponse};

impl<S> Layer<S> for RepeatSubmitLayer {
    type Service = RepeatSubmitService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RepeatSubmitService { inner, layer: self.clone() }
    }
}

/// A tower service inside a [`RepeatSubmitLayer`].
///
/// It takes a request with any body. The inner service is given axum's `Body`, which can hold one that has been read.
#[derive(Clone, Debug)]
pub struct RepeatSubmitService<S> {
    inner: S,
    layer: RepeatSubmitLayer,
}

impl<S, In, Out> Service<Request<In>> for RepeatSubmitService<S>
where
    S: Service<Request<AnyBody>, Response = Response<Out>, Error: Send, Future: Send> + Clone + Send + 'static,
    In: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    Out: Body<Data = Bytes, Error: Send> + Send + 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, Out, S::Error>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (layer, mut request) = (Arc::clone(&self.layer.0), request.map(AnyBody::new));
        if let Some(credentials) = &layer.credentials {
            request.extensions_mut().insert(credentials.clone());
        }
        if let Some(settings) = layer.request_settings() {
            request.extensions_mut().insert(settings);
        }
        let page = Page::wanted_by(Headers(request.headers()));
        let submission = layer.guards_requests().then(|| submission_of(&layer, &request)).flatten();
        let inner = match submission {
            None => Inner::Passed { future: self.inner.call(request) },
            Some(submission) => {
                // The service that is ready goes with the request, and its clone stays.
                let clone = self.inner.clone();
                Inner::Guarded { future: Box::pin(guard(submission, mem::replace(&mut self.inner, clone), request)) }
            }
        };
        ResponseFuture { inner: layer.wrap(inner, Abandoned::spawn), layer, page }
    }
}

fn submission_of(layer: &Arc<Settings>, request: &Request<AnyBody>) -> Option<Submission> {
    let copy_head = || {
        let (method, uri, headers) = (request.method().clone(), target_of(request).clone(), request.headers().clone());
        Ok::<_, Infallible>(RequestHead { method, uri, headers })
    };
    let extensions = request.extensions();
    let Ok(submission) = Submission::of(layer, head_of(request), extensions, extensions.get().copied(), copy_head);
    submission
}

// Not an `async fn`, whose future would hold each argument twice.
fn guard<S, B>(
    mut submission: Submission,
    mut inner: S,
    request: Request<AnyBody>,
) -> impl Future<Output = Answered<B, S::Error>>
where
    S: Service<Request<AnyBody>, Response = Response<B>>,
    B: Body<Data = Bytes>,
{
    let mut request = request.map(ReadAhead::new);
    async move {
        let permit = match submission.admit(request.body_mut()).await {
            Ok(permit) => permit,
            Err(Answer::Replay(response)) => return Ok(response.map(ResponseBody::from)),
            Err(Answer::Refusal(rejection)) => return Ok(rejection.into()),
        };
        request.extensions_mut().insert(submission.inner_depth());
        let response = Box::pin(inner.call(request.map(AnyBody::new))).map_ok(|sent| sent.map(ResponseBody::original));
        submission.run(permit, response, |_| StatusCode::INTERNAL_SERVER_ERROR).await
    }
}

type Answered<B, E> = Result<Response<ResponseBody<B>>, E>;

pin_project_lite::pin_project! {
    #[project = InnerProjection]
    enum Inner<F, B: Body, E> {
        Passed { #[pin] future: F },
        Guarded { future: Pin<Box<dyn Future<Output = Answered<B, E>> + Send>> },
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B: Body<Data = Bytes>, E> Future for Inner<F, B, E> {
    type Output = Answered<B, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            InnerProjection::Passed { future } => {
                future.poll(cx).map_ok(|response| response.map(ResponseBody::original))
            }
            InnerProjection::Guarded { future } => future.as_mut().poll(cx),
        }
    }
}

/// The future of a [`RepeatSubmitService`], whose inner service has the future `F`, the body `B` and the error `E`.
pub struct ResponseFuture<F, B: Body, E> {
    inner: Wrapped<Inner<F, B, E>>,
    layer: Arc<Settings>,
    page: Option<Page>,
}

impl<F: Future<Output = Result<Response<B>, E>>, B: Body<Data = Bytes>, E> Future for ResponseFuture<F, B, E> {
    type Output = Answered<B, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (response, last_call) = ready!(Pin::new(&mut self.inner).poll(cx));
        let mut response = response?;
        if let Some(body) = rewrite(&self.layer, &mut response, &last_call, self.page.as_ref()) {
            response.replace_body(body);
        }
        Poll::Ready(Ok(response))
    }
}

impl<F, B: Body, E> fmt::Debug for ResponseFuture<F, B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
