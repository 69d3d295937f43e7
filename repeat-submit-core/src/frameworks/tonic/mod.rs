//! tonic: the request as a key part, and refusals as statuses.

mod replay;

use std::sync::Arc;

use tonic::metadata::MetadataMap;
use tonic::server::NamedService;
use tonic::{Code, Request, Status};

use super::tower::RepeatSubmitService;
use crate::key::{KeyPart, keyed_by};
use crate::probe::detach::OnRuntime;
use crate::probe::kind::extractors;
use crate::rejection::Rejection;
use crate::web::caller::Caller;
use crate::web::credentials::{Credentials, MissingCredentials};
use crate::web::headers::Headers;
use crate::web::idempotency_key::IdempotencyKey;
use crate::web::{Problem, grpc};

// The rest of the metadata is left out: deadlines and trace ids differ between two tries of one call.
keyed_by! {
    [T: KeyPart] for Request<T> => |request| (sender(request), request.get_ref());
}

/// Unlike [`Caller::from_grpc`], this does not need the application to have named its credentials.
fn sender<T>(request: &Request<T>) -> Option<Caller> {
    request.extensions().get::<Credentials>().and_then(|_| Caller::from_grpc(request).ok())
}

extractors! {
    OnRuntime;
    content: [T] Request<T>;
    other: ;
}

impl Caller {
    /// The sender of a gRPC request (feature `tonic`): `scope = Caller::from_grpc(&request)?`.
    ///
    /// # Errors
    ///
    /// If the request has no credentials, which `?` makes `Unauthenticated`; or if the layer names none, which it makes
    /// `Internal`.
    pub fn from_grpc<T>(request: &Request<T>) -> Result<Self, MissingCredentials> {
        Self::extract(request.extensions().get(), Headers(request.metadata().as_ref()), request.extensions())
    }
}

impl IdempotencyKey {
    /// The `idempotency-key` metadata of a gRPC request (feature `tonic`):
    /// `idempotency_key = IdempotencyKey::from_grpc(&request)?`.
    ///
    /// # Errors
    ///
    /// If it is missing or malformed. `?` makes that `InvalidArgument`.
    pub fn from_grpc<T>(request: &Request<T>) -> Result<Self, Rejection> {
        Self::optional_from_grpc(request)?.ok_or_else(Self::missing)
    }

    /// Like [`from_grpc`](Self::from_grpc), for a method whose clients may send no key.
    ///
    /// # Errors
    ///
    /// If it is malformed.
    pub fn optional_from_grpc<T>(request: &Request<T>) -> Result<Option<Self>, Rejection> {
        Self::from_headers(request.metadata().as_ref())
    }
}

impl From<Problem> for Status {
    fn from(problem: Problem) -> Self {
        let metadata = MetadataMap::from_headers(grpc::metadata(&problem));
        Self::with_metadata(Code::from_i32(problem.grpc_code as i32), problem.detail, metadata)
    }
}

impl From<Rejection> for Status {
    fn from(rejection: Rejection) -> Self {
        let mut status = Self::from(Problem::from(&rejection));
        status.set_source(Arc::new(rejection));
        status
    }
}

impl From<MissingCredentials> for Status {
    fn from(missing: MissingCredentials) -> Self {
        Problem::from(missing).into()
    }
}

impl<S: NamedService> NamedService for RepeatSubmitService<S> {
    const NAME: &'static str = S::NAME;
}
