//! Reports what happens to calls, as `tracing` events and `metrics` counters. Arguments and keys are never reported.

#![cfg_attr(not(feature = "tracing"), allow(unused_variables))]

use std::error::Error;
use std::fmt::Display;

use crate::Rejection;

/// A step in the ordinary life of a call.
#[inline]
pub(crate) fn step(function: &'static str, outcome: &'static str) {
    #[cfg(feature = "tracing")]
    tracing::debug!(target: "repeat_submit", function, outcome);
    count(function, outcome);
}

/// Something that an operator should know of.
#[cold]
pub(crate) fn trouble(function: &'static str, outcome: &'static str, cause: &dyn Display) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "repeat_submit", function, outcome, "{cause}");
    count(function, outcome);
}

#[inline]
pub(crate) fn refusal(function: &'static str, rejection: &Rejection) {
    match rejection.source() {
        None => step(function, rejection.reason().as_str()),
        Some(cause) => trouble(function, rejection.reason().as_str(), &cause),
    }
}

#[inline]
fn count(function: &'static str, outcome: &'static str) {
    #[cfg(feature = "metrics")]
    metrics::counter!("repeat_submit_total", "function" => function, "outcome" => outcome).increment(1);
}
