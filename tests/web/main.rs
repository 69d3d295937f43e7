//! axum, actix-web and tonic, over real sockets.

mod actix;
mod axum_replay;
mod axum_returns;
mod grpc;
mod keys;
mod refusals;
mod scenarios;
mod support;
mod uploads;
