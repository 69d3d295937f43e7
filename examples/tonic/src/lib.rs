//! What `build.rs` generates from `shop.proto`.

#![allow(missing_docs, clippy::pedantic)]

tonic::include_proto!("shop");
