//! Real servers for the tests, and ways to make them fail.
//!
//! A test that only needs a store takes its URL from [`shared`]. One that harms or configures its server starts a
//! private [`Redis`], [`Sentinels`], [`Cluster`], [`Postgres`], [`PgBouncer`] or [`MariaDb`], which listens on loopback
//! and stops when it is dropped or the test's process dies.
//!
//! Everything here blocks, needs no async runtime, and panics on failure.

#![expect(clippy::missing_panics_doc, reason = "failing the test is how this crate reports trouble")]

mod certificate;
mod folder;
mod mariadb;
mod meter;
mod pgbouncer;
mod port;
mod postgres;
mod process;
mod proxy;
mod redis;
mod server;
pub mod shared;
mod watchdog;

use std::thread;
use std::time::{Duration, Instant};

pub use certificate::Certificate;
pub use folder::Folder;
pub use mariadb::MariaDb;
pub use meter::{Meter, Usage};
pub use pgbouncer::PgBouncer;
pub use port::free_port;
pub use postgres::Postgres;
pub use process::Process;
pub use proxy::Proxy;
pub use redis::{Cluster, Redis, Sentinels};
pub use server::Server;

/// How long anything may take on a heavily loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Blocks until `condition` holds, and panics if that takes longer than [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
