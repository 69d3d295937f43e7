//! One attribute that makes an async function safe from double clicks, retries and races.
//!
//! ```
//! use repeat_submit::{Reason, Rejection, repeat_submit};
//!
//! #[repeat_submit(interval_ms = 5000)]
//! async fn place_order(user_id: u64, sku: &str) -> Result<(), Rejection> {
//!     Ok(())
//! }
//!
//! # #[tokio::main] async fn main() {
//! assert!(place_order(1, "teapot").await.is_ok());
//! assert_eq!(place_order(1, "teapot").await.unwrap_err().reason(), Reason::Completed);
//! assert!(place_order(2, "teapot").await.is_ok());
//! # }
//! ```
//!
//! Calls with the same arguments are duplicates. A duplicate is refused while the first call runs, and for `interval_ms`
//! after it ends, unless the first call failed. That works in one process with no set-up, and across a cluster on Redis
//! or SQL.
//!
//! # Where to start
//!
//! **[The tutorial](guide::tutorial)** takes one axum handler from a double click to a cluster, and then to exactly-once.
//! **[The guide](guide)** covers web frameworks, stores, transactions and running in production.
//!
//! - [`repeat_submit`] describes every option of the attribute, with an example.
//! - [`KeyPart`](derive@KeyPart) decides what makes two calls the same.
//! - [`Guard`] remembers the calls: in memory, or in Redis or SQL.
//! - [`Rejection`] says why a call did not run.
//! - [`Call`] guards code without the attribute.
//!
//! No feature is on by default. Most applications need one for their framework (`axum`, `actix-web` or `tonic`), and a
//! cluster needs one for its store (`redis`, `postgres`, `mysql` or `sqlite`).

#![cfg_attr(docsrs, feature(doc_cfg))]

// The guide's examples need most of the features, so `tests/manual` runs them.
#[cfg(all(doc, not(doctest)))]
pub mod guide;

pub use repeat_submit_core::*;

// The glob covers these too. They are named because rustdoc shows a type's feature only if this crate states it.
#[cfg(feature = "tokio")]
pub use repeat_submit_core::Detached;
#[cfg(feature = "replay")]
pub use repeat_submit_core::ReplayValue;
#[cfg(feature = "serde")]
pub use repeat_submit_core::Serde;
#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
pub use repeat_submit_core::TransactionPermit;
#[cfg(feature = "http")]
pub use repeat_submit_core::{
    AsSent, Caller, Credentials, Headers, IdempotencyKey, MissingCredentials, RepeatSubmitLayer, ReplayCookies,
};

/// The stores in which the nodes of a cluster share their keys, and the [`Store`] trait for writing another.
///
/// Most applications need only [`Guard::connect`], which chooses the store by its URL.
pub mod store {
    #[cfg(feature = "testing")]
    pub use repeat_submit_core::store::ReferenceStore;
    pub use repeat_submit_core::store::*;
    #[cfg(feature = "redis")]
    pub use repeat_submit_core::store::{RedisOptions, RedisStore};
    #[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
    pub use repeat_submit_core::store::{SqlBackend, SqlDatabase, SqlStatement, SqlStore, SqlTransaction, SqlValue};
}

// The summaries and links are left out of doctests, so that a failure names the right line of the page.
#[cfg_attr(not(doctest), doc = "Lets a type be part of a call's key.", doc = "", doc = include_str!("links.md"))]
#[doc = include_str!("../docs/keys.md")]
pub use repeat_submit_macros::KeyPart;
#[cfg_attr(not(doctest), doc = "Keeps an `async fn` from running twice.", doc = "", doc = include_str!("links.md"))]
#[doc = include_str!("../docs/attribute.md")]
pub use repeat_submit_macros::repeat_submit;

/// Runs the README's examples.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
