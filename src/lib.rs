//! One attribute that makes an async function safe from double clicks, retries and races.

#![cfg_attr(docsrs, feature(doc_cfg))]

pub use repeat_submit_core::*;
/// Derives [`KeyPart`](trait@KeyPart).
pub use repeat_submit_macros::KeyPart;
/// Guards an async function.
pub use repeat_submit_macros::repeat_submit;
