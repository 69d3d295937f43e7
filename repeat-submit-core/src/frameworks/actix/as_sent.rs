//! `AsSent` as an actix-web extractor.

use std::pin::Pin;
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::{Error, FromRequest, HttpMessage, HttpRequest};

use super::{body, head};
use crate::web::request::as_sent::AsSent;
use crate::web::request::{DEFAULT_BODY_LIMIT, RequestSettings};

impl<E: FromRequest + 'static> FromRequest for AsSent<E> {
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self, Error>>>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, mut body) = (request.clone(), body::take(request, payload));
        let settings = request.extensions().get::<Arc<RequestSettings>>().cloned();
        let hasher = AsSent::hasher(head::of_request(&request), settings.as_deref());
        Box::pin(async move {
            let sent = AsSent::read(hasher, &mut body, settings.as_deref(), DEFAULT_BODY_LIMIT).await?;
            let extractor = E::from_request(&request, &mut body::into_payload(body)).await.map_err(Into::into)?;
            Ok(sent.wrap(extractor))
        })
    }
}
