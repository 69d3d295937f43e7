//! The runtime behind `#[repeat_submit]`. Depend on the `repeat-submit` crate, which re-exports all of it.

#![cfg_attr(docsrs, feature(doc_cfg))]
// Some of the life cycle serves only shared stores.
#![cfg_attr(not(feature = "tokio"), allow(dead_code))]
#![expect(clippy::inline_always, reason = "on the path of a call in memory, where the benchmark shows that it pays")]

mod call;
mod clock;
mod connect;
mod guard;
mod key;
mod observe;
mod rejection;
mod returns;
mod run;
pub mod store;
#[cfg(feature = "web")]
mod web;

pub use call::{Call, Policy};
pub use clock::TestClock;
pub use connect::ConnectError;
pub use guard::{Builder, Guard, InstallError, Scoped, TokenError};
#[cfg(feature = "serde")]
pub use key::Serde;
pub use key::{ClientKey, KeyPart, KeyWriter};
pub use rejection::{Reason, Rejection};
pub use returns::Outcome;
#[cfg(feature = "tokio")]
pub use run::Detached;
pub use run::{Claim, Judge, Permit, Run, Settling};
#[doc(inline)]
pub use store::Store;
#[cfg(all(feature = "replay", any(feature = "axum", feature = "actix-web", feature = "tonic")))]
pub use web::ReplayCookies;
#[cfg(any(feature = "axum", feature = "actix-web", feature = "tonic"))]
pub use web::{Caller, Credentials, Headers, IdempotencyKey, MissingCredentials, RepeatSubmitLayer};

/// What the macros' output uses. Not public API: it changes with the macro crate, which is pinned to this version.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "tokio")]
    pub use crate::returns::detach::Detach;
    pub use crate::returns::detach::{InPlace, argument};
    pub use crate::returns::opaque::{converted, map};
    pub use crate::returns::returns;
    #[cfg(feature = "actix-web")]
    pub use crate::returns::web::reply::Reply;

    /// Calls a `#[key_part(with = ..)]` closure. The bound tells the closure its argument's type.
    #[inline]
    pub fn apply<'a, T, R>(with: impl FnOnce(&'a T) -> R, field: &'a T) -> R {
        with(field)
    }
}
