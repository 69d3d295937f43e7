//! axum, actix-web and tonic, over real sockets.

mod abandoned;
mod actix;
mod any_result;
mod as_sent;
mod axum_extras;
mod axum_replay;
mod axum_returns;
mod callers;
mod exact_replay;
mod format_1;
mod grpc;
mod header_values;
mod keys;
mod openapi;
mod options;
mod pages;
mod refusals;
mod retries;
mod same_request;
mod scenarios;
mod subject;
mod support;
mod whole_requests;
