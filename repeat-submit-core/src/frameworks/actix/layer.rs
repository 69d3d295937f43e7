//! The layer as actix-web middleware.

use std::future::{Ready, ready};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use actix_web::body::{BoxBody, EitherBody, MessageBody};
use actix_web::dev::{Service, ServiceRequest, ServiceResponse, Transform, forward_ready};
use actix_web::{Error, HttpMessage, HttpResponse};

use super::{body, head, respond};
use crate::engine::Settling;
use crate::web::head::ResponseHead;
use crate::web::headers::Headers;
use crate::web::layer::RepeatSubmitLayer;
use crate::web::page::Page;
use crate::web::replay::stored;
use crate::web::rewrite::{Replacement, rewrite};
use crate::web::submission::{Answer, Submission, WholeResponse};
use crate::web::{CustomRefusal, SaveResponse, StoredResponse};

type Answering<B> = Pin<Box<dyn Future<Output = Result<ServiceResponse<EitherBody<B>>, Error>>>>;

impl<S, B: MessageBody + 'static> Transform<S, ServiceRequest> for RepeatSubmitLayer
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
{
    type Response = ServiceResponse<EitherBody<B>>;
    type Error = Error;
    type Transform = RepeatSubmitMiddleware<S>;
    type InitError = ();
    type Future = Ready<Result<Self::Transform, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        ready(Ok(RepeatSubmitMiddleware { inner: inner.into(), layer: self.clone() }))
    }
}

/// An actix-web service inside a [`RepeatSubmitLayer`].
#[derive(Debug)]
pub struct RepeatSubmitMiddleware<S> {
    inner: Rc<S>,
    layer: RepeatSubmitLayer,
}

impl<S, B: MessageBody + 'static> Service<ServiceRequest> for RepeatSubmitMiddleware<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
{
    type Response = ServiceResponse<EitherBody<B>>;
    type Error = Error;
    type Future = Answering<B>;

    forward_ready!(inner);

    fn call(&self, request: ServiceRequest) -> Self::Future {
        let layer = &self.layer.0;
        if let Some(credentials) = &layer.credentials {
            request.extensions_mut().insert(credentials.clone());
        }
        if let Some(settings) = layer.request_settings() {
            request.extensions_mut().insert(settings);
        }
        let page = Page::wanted_by(Headers(request.headers()));
        let (head, depth) = (head::of_request(request.request()), request.extensions().get().copied());
        let submission = Submission::of(layer, head, &*request.extensions(), depth, || head::copy(request.request()));
        match submission {
            Ok(Some(submission)) => {
                let response = guard(submission, Rc::clone(&self.inner), request);
                self.finish(async { Ok(response.await?.map_into_right_body()) }, page)
            }
            Ok(None) => {
                let response = self.inner.call(request);
                self.finish(async { Ok(response.await?.map_into_left_body()) }, page)
            }
            Err(malformed) => self.finish(ready(Ok(request.error_response(malformed).map_into_right_body())), page),
        }
    }
}

impl<S> RepeatSubmitMiddleware<S> {
    fn finish<B: 'static>(
        &self,
        response: impl Future<Output = Result<ServiceResponse<EitherBody<B>>, Error>> + 'static,
        page: Option<Page>,
    ) -> Answering<B> {
        let layer = Arc::clone(&self.layer.0);
        let response = layer.wrap(response, super::kind::spawn);
        Box::pin(async move {
            let (response, last_call) = response.await;
            let mut response = response?;
            // Left by an `impl Responder`, which shows its status where nothing can be awaited.
            let settling = response.response_mut().extensions_mut().remove::<Settling>();
            if let Some(settling) = settling {
                settling.await;
            }
            Ok(match rewrite(&layer, response.response_mut(), &last_call, page.as_ref()) {
                Some(body) => response.map_body(|_, _| EitherBody::right(BoxBody::new(body.data))),
                None => response,
            })
        })
    }
}

async fn guard<S, B>(
    mut submission: Submission,
    inner: Rc<S>,
    request: ServiceRequest,
) -> Result<ServiceResponse, Error>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error>,
    B: MessageBody + 'static,
{
    let (request, mut payload) = request.into_parts();
    let mut body = body::take(&request, &mut payload);
    let permit = match submission.admit(&mut body).await {
        Ok(permit) => permit,
        Err(answer) => {
            let response = respond(|head| match answer {
                Answer::Replay(response) => stored::write(&response, head),
                Answer::Refusal(rejection) => rejection.write(head),
            });
            return Ok(ServiceResponse::new(request, response));
        }
    };
    request.extensions_mut().insert(submission.inner_depth());
    let request = ServiceRequest::from_parts(request, body::into_payload(body));
    let response = async { Ok(inner.call(request).await?.map_into_boxed_body()) };
    submission.run(permit, response, |error: &Error| head::from_status(error.as_response_error().status_code())).await
}

impl WholeResponse for ServiceResponse {
    fn head(&mut self) -> &mut impl ResponseHead {
        self.response_mut()
    }

    fn replace_body(&mut self, body: Replacement) {
        body::replace(self.response_mut(), BoxBody::new(body.data));
    }

    fn with_whole<T>(&mut self, look: impl FnOnce(&StoredResponse) -> Option<T>) -> Option<T> {
        look(&self.response_mut().save()?)
    }
}

/// Tells this impl of [`CustomRefusal`] from other frameworks'.
pub enum ActixWeb {}

impl CustomRefusal<ActixWeb> for HttpResponse {
    fn render(mut self) -> Option<StoredResponse> {
        self.save()
    }
}
