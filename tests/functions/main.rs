//! The attribute on every kind of function. One that is admitted behaves exactly like its unannotated twin.
//!
//! All tests share the default guard, which also shows that no two of these functions share a key.

#![deny(unused, clippy::pedantic)]

#[forbid(unreachable_code)]
mod arguments;
mod attributes;
#[forbid(unreachable_code)]
mod bodies;
#[forbid(unreachable_code)]
mod hygiene;
#[forbid(unreachable_code)]
mod identity;

use repeat_submit::{KeyPart, Reason, Rejection};

type Result<T, E = Rejection> = std::result::Result<T, E>;

#[derive(Clone, KeyPart)]
struct Order {
    sku: &'static str,
    quantity: u32,
}

const TEA: Order = Order { sku: "tea", quantity: 1 };

/// Shared state, which is no key part.
struct Db;

#[track_caller]
fn assert_refused<T>(result: Result<T>) {
    assert_eq!(result.err().map(|refusal| refusal.reason()), Some(Reason::Completed));
}

fn assert_send<T: Send>(future: T) -> T {
    future
}
