//! tonic: the request as a key part, and refusals as statuses.

use std::sync::Arc;

use tonic::metadata::MetadataValue;
use tonic::{Code, Request, Status};

use super::{Caller, Headers, IdempotencyKey, MissingCredentials, retry_after};
use crate::key::keyed_by;
use crate::{KeyPart, Reason, Rejection};

// The rest of the metadata is left out: deadlines and trace ids differ between two tries of one call.
keyed_by! {
    [T: KeyPart] for Request<T> => |request| (Caller::from_grpc(request).ok(), request.get_ref());
}

impl Caller {
    /// The sender of a gRPC request: `scope = Caller::from_grpc(&request)?`.
    ///
    /// # Errors
    ///
    /// If the request has no credentials. `?` makes that `Unauthenticated`.
    pub fn from_grpc<T>(request: &Request<T>) -> Result<Self, MissingCredentials> {
        Self::identify(Headers(request.metadata().as_ref()), request.extensions().get()).ok_or(MissingCredentials)
    }
}

impl IdempotencyKey {
    /// The `idempotency-key` metadata of a gRPC request: `idempotency_key = IdempotencyKey::from_grpc(&request)?`.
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
        Self::optional(Headers(request.metadata().as_ref()))
    }
}

impl From<Rejection> for Status {
    fn from(rejection: Rejection) -> Self {
        let code = match rejection.reason() {
            Reason::InFlight | Reason::Interrupted => Code::Aborted,
            Reason::Completed => Code::AlreadyExists,
            Reason::Mismatch => Code::FailedPrecondition,
            Reason::InvalidKey | Reason::InvalidToken => Code::InvalidArgument,
            Reason::Unavailable => Code::Unavailable,
        };
        let mut status = refusal(code, rejection.reason().as_str(), rejection.to_string());
        if let Some(seconds) = retry_after(&rejection) {
            status.metadata_mut().insert("retry-after", seconds.into());
        }
        status.set_source(Arc::new(rejection));
        status
    }
}

impl From<MissingCredentials> for Status {
    fn from(missing: MissingCredentials) -> Self {
        refusal(Code::Unauthenticated, MissingCredentials::REASON, missing.to_string())
    }
}

fn refusal(code: Code, reason: &'static str, message: String) -> Status {
    let mut status = Status::new(code, message);
    status.metadata_mut().insert("repeat-submit-reason", MetadataValue::from_static(reason));
    status
}

/// The layer's part: restores `refusal` if it became gRPC's counterpart of a 500. A failed call is only headers.
pub(super) fn amend(headers: &mut http::HeaderMap, refusal: &Rejection) {
    let code = headers.get(Status::GRPC_STATUS).map(|code| Code::from_bytes(code.as_bytes()));
    if matches!(code, Some(Code::Internal | Code::Unknown)) {
        headers.remove(Status::GRPC_STATUS_DETAILS);
        // It fails only on a message that is not percent-encoded, which it sees to itself.
        _ = Status::from(refusal.clone()).add_header(headers);
    }
}
