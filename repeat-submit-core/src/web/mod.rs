//! Web frameworks. What they have in common is written once, against bytes and [`Headers`]; each framework's module
//! only translates.

#[cfg(feature = "actix-web")]
mod actix;
#[cfg(feature = "axum")]
mod axum;
mod caller;
mod headers;
mod idempotency_key;
mod layer;
#[cfg(any(feature = "axum", feature = "actix-web"))]
mod problem;
#[cfg(feature = "replay")]
pub(crate) mod stored;
#[cfg(feature = "tonic")]
mod tonic;
#[cfg(any(feature = "axum", feature = "tonic"))]
mod tower;
mod uri;
pub(crate) mod visit;

pub use caller::{Caller, Credentials, MissingCredentials};
pub use headers::Headers;
pub use idempotency_key::IdempotencyKey;
pub use layer::RepeatSubmitLayer;
#[cfg(feature = "replay")]
pub use stored::ReplayCookies;

use crate::Rejection;

/// `Retry-After` in whole seconds, rounded up so that a client that obeys it is not refused again.
fn retry_after(rejection: &Rejection) -> Option<u64> {
    rejection.retry_after().map(|wait| wait.as_secs().saturating_add(u64::from(wait.subsec_nanos() > 0)))
}
