//! The promise between real processes, while they and their stores are killed, frozen and cut off.

#[path = "../stores/harness/events.rs"]
mod events;
mod examples;
mod ledger;
mod node;
mod outage;
mod processes;
mod protocol;
mod server;
mod trial;
