//! Runs the examples in the guide and the changelog. Those in the README, `attribute.md` and `keys.md` run with the
//! crate's own docs.

#![cfg(doctest)]

#[path = "../../src/guide.rs"]
mod guide;

#[doc = include_str!("../../CHANGELOG.md")]
mod changelog {}
