//! The runtime behind `#[repeat_submit]`. Depend on the `repeat-submit` crate, which re-exports all of it.
//!
//! The modules are layers, and each imports only from those below it. `docs/architecture.md` lists them in order, and
//! `tests/layers.rs` checks that order.

#![cfg_attr(docsrs, feature(doc_cfg))]
// Some of the life cycle serves only shared stores.
#![cfg_attr(not(feature = "tokio"), allow(dead_code))]
#![expect(clippy::inline_always, reason = "on the path of a call in memory, where the benchmark shows that it pays")]

mod clock;
mod engine;
#[cfg(feature = "http")]
mod frameworks;
mod guard;
mod key;
mod memory;
mod observe;
mod probe;
mod random;
mod record;
mod rejection;
#[cfg(feature = "replay")]
mod replay;
mod saved;
pub mod store;
#[cfg(feature = "http")]
#[cfg_attr(
    not(all(feature = "axum", feature = "actix-web")),
    allow(dead_code, unused_imports, reason = "each framework needs only a part of it")
)]
pub mod web;

pub use clock::TestClock;
#[cfg(feature = "tokio")]
pub use engine::Detached;
#[cfg(feature = "_sql")]
pub use engine::TransactionPermit;
pub use engine::{
    Claim, Judge, KeyId, KeyState, OperationError, Outcome, Permit, Policy, Run, Scoped, Settling, TokenError,
};
pub use guard::{Builder, Call, Guard, InstallError};
#[cfg(feature = "serde")]
pub use key::Serde;
pub use key::{ClientKey, KeyPart, KeyWriter};
pub use rejection::{Reason, Rejection};
#[cfg(feature = "replay")]
pub use replay::ReplayValue;
#[doc(inline)]
pub use store::{ConnectError, Store};
#[cfg(feature = "http")]
pub use web::{
    caller::Caller,
    credentials::{Credentials, MissingCredentials},
    headers::Headers,
    idempotency_key::IdempotencyKey,
    layer::RepeatSubmitLayer,
    replay::stored::ReplayCookies,
    request::as_sent::AsSent,
};

/// The types that a [`RepeatSubmitLayer`] makes of a framework's service.
#[cfg(any(feature = "tower", feature = "actix-web"))]
pub mod service {
    #[cfg(feature = "actix-web")]
    pub use crate::frameworks::actix::RepeatSubmitMiddleware;
    #[cfg(feature = "tower")]
    pub use crate::frameworks::tower::{RepeatSubmitService, ResponseBody, ResponseFuture};
}

/// What the macros' output uses. Not public API: it changes with the macro crate, which is pinned to this version.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "actix-web")]
    pub use crate::frameworks::actix::Reply;
    #[cfg(feature = "tokio")]
    pub use crate::probe::detach::detach;
    pub use crate::probe::pattern::{variable, whole};
    pub use crate::probe::returns;

    /// Calls a `#[key_part(with = ..)]` closure. The bound tells the closure its argument's type.
    #[inline]
    pub fn apply<'a, T, R>(with: impl FnOnce(&'a T) -> R, field: &'a T) -> R {
        with(field)
    }
}
