//! The layer as actix-web middleware.

use std::future::{Ready, ready};
use std::pin::Pin;

use actix_web::body::{BoxBody, EitherBody};
use actix_web::dev::{Service, ServiceRequest, ServiceResponse, Transform, forward_ready};
use actix_web::http::StatusCode;
use actix_web::http::header::CONTENT_TYPE;
use actix_web::{Error, HttpMessage, HttpResponse};

use super::{describe, replace_content};
use crate::web::Headers;
use crate::web::problem::{self, Problem};
use crate::web::visit::Visit;
use crate::{Rejection, RepeatSubmitLayer, Settling};

impl<S, B: 'static> Transform<S, ServiceRequest> for RepeatSubmitLayer
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error, Future: 'static>,
{
    type Response = ServiceResponse<EitherBody<B>>;
    type Error = Error;
    type Transform = RepeatSubmitMiddleware<S>;
    type InitError = ();
    type Future = Ready<Result<Self::Transform, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        ready(Ok(RepeatSubmitMiddleware { inner, layer: self.clone() }))
    }
}

/// An actix-web service inside a [`RepeatSubmitLayer`].
#[derive(Debug)]
pub struct RepeatSubmitMiddleware<S> {
    inner: S,
    layer: RepeatSubmitLayer,
}

impl<S, B: 'static> Service<ServiceRequest> for RepeatSubmitMiddleware<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error, Future: 'static>,
{
    type Response = ServiceResponse<EitherBody<B>>;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Error>>>>;

    forward_ready!(inner);

    fn call(&self, request: ServiceRequest) -> Self::Future {
        if let Some(credentials) = &self.layer.credentials {
            request.extensions_mut().insert(credentials.clone());
        }
        let wants_page = problem::wants_page(Headers(request.headers()));
        let visit = Visit::new(&self.layer.guard, self.inner.call(request), |guard, abandoned| {
            actix_web::rt::spawn(guard.adopt(abandoned));
        });
        Box::pin(async move {
            let (response, refusal) = visit.await;
            let mut response = response?;
            // Left by an `impl Responder`, which shows its status where nothing can be awaited.
            let settling = response.response_mut().extensions_mut().remove::<Settling>();
            if let Some(settling) = settling {
                settling.await;
            }
            Ok(match amend(response.response_mut(), refusal.as_ref(), wants_page) {
                Some(ours) => response.map_body(|_, _| EitherBody::right(ours)),
                None => response.map_into_left_body(),
            })
        })
    }
}

/// Restores `refusal` if it became a 500, and makes a page of a problem. Returns the new body, if any.
fn amend<B>(response: &mut HttpResponse<B>, refusal: Option<&Rejection>, wants_page: bool) -> Option<BoxBody> {
    let lost = refusal.filter(|_| response.status() == StatusCode::INTERNAL_SERVER_ERROR);
    let document = lost.map(|rejection| describe(response, rejection.into()));
    let is_shown = wants_page && response.headers().get(CONTENT_TYPE).is_some_and(|value| value == problem::JSON);
    let page = response.extensions().get().filter(|_| is_shown).map(Problem::page);
    page.map(|page| replace_content(response, problem::HTML, page)).or(document)
}
