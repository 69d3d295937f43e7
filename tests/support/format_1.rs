//! Loads the records that the first release wrote.

use std::time::Duration;

use repeat_submit::store::Ticket;
use repeat_submit::{Builder, TestClock};

/// Longer than a lease and a day, so that the running call in the file is still running.
pub const TTL: Duration = Duration::from_secs(25 * 3600);

/// The settings that they were written with.
pub fn settings(builder: Builder) -> Builder {
    builder.namespace("shop").secret("s3cret").clock(&TestClock::new())
}

/// To store a record, claim its ticket.
pub fn records() -> impl Iterator<Item = Ticket> {
    let bytes = |hex: &str| -> Vec<u8> {
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
    };
    include_str!("format_1.txt").lines().filter(|line| !line.starts_with('#')).map(move |line| {
        let [_label, key, value] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
        Ticket::new(bytes(key).try_into().unwrap(), bytes(value), Duration::from_secs(60))
    })
}
