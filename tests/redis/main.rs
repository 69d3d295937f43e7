//! The Redis store, against real servers.

mod conformance;
mod connecting;
mod failover;
mod failures;
mod replicas;
mod round_trips;
mod runtimes;
mod support;
