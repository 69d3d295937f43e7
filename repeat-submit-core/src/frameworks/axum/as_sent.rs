//! `AsSent` as an axum extractor.

use std::sync::Arc;

use axum::RequestExt;
use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::response::{IntoResponse, Response};

use crate::frameworks::head_of;
use crate::web::body::ReadAhead;
use crate::web::request::RequestSettings;
use crate::web::request::as_sent::AsSent;

impl<S: Send + Sync, E: FromRequest<S>> FromRequest<S> for AsSent<E> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let settings = request.extensions().get::<Arc<RequestSettings>>().cloned();
        let hasher = AsSent::hasher(head_of(&request), settings.as_deref());
        // axum's own limit takes the place of our default, so that an application sets it in one place.
        let mut request = request.with_limited_body().map(ReadAhead::new);
        let sent = AsSent::read(hasher, request.body_mut(), settings.as_deref(), usize::MAX).await?;
        let extractor = E::from_request(request.map(Body::new), state).await.map_err(IntoResponse::into_response)?;
        Ok(sent.wrap(extractor))
    }
}
